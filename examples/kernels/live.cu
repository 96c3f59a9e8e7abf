// Edit and save this file while the example runs. If it does not compile, the error is printed and the old kernel runs.

#include <cugl.cuh>

// Folds the plane repeatedly about a drifting point, and lights up the pixels whose orbits pass near a ring.
__device__ float3 color(float x, float y, float time) {
    float3 light = make_float3(0.01f, 0.01f, 0.03f);
    for (int fold = 0; fold < 7; fold++) {
        const float square = x * x + y * y + 1e-3f;
        x = fabsf(x) / square - 0.85f - 0.08f * sinf(0.3f * time);
        y = fabsf(y) / square - 0.62f;
        const float glow = 0.012f / (0.012f + fabsf(sqrtf(x * x + y * y) - 0.6f)), hue = 0.9f * fold + 0.2f * time;
        light.x += glow * (0.5f + 0.5f * cosf(hue));
        light.y += glow * (0.4f + 0.4f * cosf(hue + 1.1f));
        light.z += glow * (0.5f + 0.5f * cosf(hue + 2.4f));
    }
    return light;
}

__global__ void paint(cugl::Surface<float4> picture, float time) {
    const auto [x, y] = cugl::index2();
    if (!picture.contains(x, y)) return;
    const float scale = 2.4f / picture.height();
    const float3 light = color((x - 0.5f * picture.width()) * scale, (y - 0.5f * picture.height()) * scale, time);
    picture.write(x, y, make_float4(light.x * light.x, light.y * light.y, light.z * light.z, 1));
}
