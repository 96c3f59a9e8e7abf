#pragma once
#include <cugl.cuh>

namespace sim {

enum class Mode : short { Frozen = -1, Falling = 7 };

struct Base {
    int id;
};

/// A struct with a base, padding and bit-fields.
struct alignas(16) Particle : Base {
    Mode mode;
    unsigned char age : 3, kind : 5;
    float4 position;
};

}  // namespace sim
