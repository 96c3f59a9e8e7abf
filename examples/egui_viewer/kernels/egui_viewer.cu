// The kernel of examples/egui_viewer.

#include <cugl.cuh>

constexpr int ITERATIONS = 400;

// The colour of a point: black inside the Julia set of `c`, and elsewhere set by how long its orbit takes to escape.
__device__ float3 color(float x, float y, float2 c) {
#pragma unroll 1
    for (int i = 0; i < ITERATIONS; i++) {
        const float square = x * x + y * y;
        if (square > 256.0f) {
            const float time = fmaxf(i + 4.0f - __log2f(__log2f(square)), 0.0f);
            const float hue = 0.42f * sqrtf(time), glow = time / (time + 14.0f);
            const auto wave = [&](float shift) { return glow * (0.55f + 0.45f * __cosf(hue + shift)); };
            return make_float3(wave(1.9f), wave(2.6f), wave(3.5f));
        }
        const float next_x = x * x - y * y + c.x;
        y = 2 * x * y + c.y;
        x = next_x;
    }
    return make_float3(0, 0, 0);
}

// Adds one sample to each pixel's running mean, which has `samples` samples so far. `jitter` is the sample's position
// within the pixel, and `pixel` is the width of a pixel in the complex plane.
__global__ void add_sample(
    cugl::Slice<float3> means, uint2 size, unsigned samples, float2 jitter, float pixel, float2 c
) {
    const auto [x, y] = cugl::index2();
    if (x >= size.x || y >= size.y) return;

    const float3 sample = color((x + jitter.x - 0.5f * size.x) * pixel, (y + jitter.y - 0.5f * size.y) * pixel, c);
    float3 &mean = means[y * size.x + x];
    const float3 old = samples ? mean : sample;
    const float share = 1.0f / (samples + 1);
    mean = make_float3(
        old.x + (sample.x - old.x) * share, old.y + (sample.y - old.y) * share, old.z + (sample.z - old.z) * share
    );
}
