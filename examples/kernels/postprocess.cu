// The kernel of examples/postprocess.

#include <cugl.cuh>
#include <cugl_math.cuh>

// Averages a disc around each texel. The disc's radius is `blur` in the top and bottom rows, and 0 in the middle one.
__global__ void disc_means(cugl::Texture<float4> sharp, cugl::Surface<cugl::Half4> blurred, float blur) {
    const int x = cugl::index2().x, y = cugl::index2().y;
    if (!blurred.contains(x, y)) return;

    const float radius = blur * fabsf(2.0f * y / blurred.height() - 1.0f);
    const int reach = ceilf(radius);
    float3 sum = make_float3(0, 0, 0);
    float total = 0;
    for (int dy = -reach; dy <= reach; dy++) {
#pragma unroll 1
        for (int dx = -reach; dx <= reach; dx++) {
            const float weight = __saturatef(radius + 1.0f - sqrtf(dx * dx + dy * dy));
            // The texture object converts half floats to floats, and clamps the coordinates at the edges.
            sum += weight * cugl::convert<float3>(sharp.read(x + dx, y + dy));
            total += weight;
        }
    }
    blurred.write(x, y, {sum.x / total, sum.y / total, sum.z / total, 1.0f});
}
