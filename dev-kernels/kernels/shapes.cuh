// What bound.cu and tables.cu have in common.
#pragma once

#include <cugl.cuh>

/// Where something is, and how it looks.
struct Particle {
    float3 position;
    float4 color;  // After four bytes of padding.
};
