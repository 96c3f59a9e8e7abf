#include <cugl.cuh>

struct Vertex {
    float2 position;
    float3 color;
};

/// Arranges the vertices like the seeds of a sunflower, inside the unit circle.
__global__ void place_seeds(cugl::Slice<Vertex> vertices, float time) {
    const size_t i = cugl::index();
    if (i >= vertices.len()) return;

    const float golden_angle = 2.3999632f;
    const float radius = sqrtf((i + 0.5f) / vertices.len());
    const float angle = i * golden_angle + 0.2f * time;
    const float green = 0.6f + 0.3f * sinf(12.0f * radius - 2.0f * time);

    vertices[i].position = make_float2(radius * cosf(angle), radius * sinf(angle));
    vertices[i].color = make_float3(1.0f, green, 0.0f);
}
