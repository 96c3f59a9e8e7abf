// The kernel of examples/composite.

#include <cugl.cuh>

// The camera, the cloud's half depth (`reach`) and the length of a ray's step. main.rs defines the camera's values.
struct View {
    float distance, near, far, zoom, reach, step, time;
};

// The cloud's density: an ellipsoid, roughened by five octaves of waves, each rotated against the one before.
__device__ __noinline__ float density(float x, float y, float z, float time) {
    float body = 0.8f - sqrtf(0.3f * x * x + 1.5f * y * y + 1.2f * z * z), weight = 0.2f;
    float3 at = make_float3(x, y, z);
#pragma unroll 1
    for (int octave = 0; octave < 5; octave++, weight *= 0.65f) {
        body += weight * __sinf(3 * at.x + 0.4f * time) * __sinf(3 * at.y + 1) * __cosf(3 * at.z + 2);
        at = make_float3(1.6f * at.y + 1.2f * at.z, 0.96f * at.z - 0.72f * at.y - 1.6f * at.x,
                         1.28f * at.z - 0.96f * at.y + 1.2f * at.x);
    }
    return __saturatef(12 * body);
}

// Marches a ray until it meets a solid. Writes the light that it gathered in RGB, and the transmittance in alpha.
__global__ void march(cugl::Texture<float> depths, cugl::Surface<float4> mist, View view) {
    const auto [column, row] = cugl::index2();
    if (!mist.contains(column, row)) return;

    // OpenGL's depth runs from 0 to 1, and is linear in the reciprocal of the distance ahead.
    const float depth = depths.read(column, row), width = mist.width(), height = mist.height();
    const float end =
        fminf(view.near * view.far / (view.far - depth * (view.far - view.near)), view.distance + view.reach);
    const float right = (2.0f * column + 1 - width) / (height * view.zoom);
    const float up = (2.0f * row + 1 - height) / (height * view.zoom);

    float4 sum = make_float4(0, 0, 0, 1);
    for (float ahead = view.distance - view.reach; ahead < end && sum.w > 0.005f; ahead += view.step) {
        const float x = right * ahead, y = up * ahead, z = view.distance - ahead;
        const float here = density(x, y, z, view.time);
        if (here == 0) continue;
        // Two samples towards the sun estimate how much of the cloud shades this point.
        const float shade = density(x - 0.09f, y + 0.1f, z + 0.06f, view.time)
                          + density(x - 0.24f, y + 0.28f, z + 0.16f, view.time);
        const float sun = __expf(-1.5f * shade);
        const float taken = sum.w * (1 - __expf(-2.6f * here * fminf(view.step, end - ahead)));
        sum = make_float4(sum.x + taken * (0.05f + 1.9f * sun), sum.y + taken * (0.07f + 1.7f * sun),
                          sum.z + taken * (0.15f + 1.5f * sun), sum.w - taken);
    }
    mist.write(column, row, sum);
}
