// The kernel of examples/postprocess, where lens.rs has its CPU twin.

__device__ unsigned short to_half(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

// Averages a disc around each texel. Its radius is `blur` in the top and bottom rows, and 0 in the middle one.
extern "C" __global__ void defocus(
    cudaTextureObject_t sharp, cudaSurfaceObject_t blurred, unsigned width, unsigned height, float blur
) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;

    const float radius = blur * fabsf(2.0f * y / height - 1.0f);
    const int reach = ceilf(radius);
    float3 sum = make_float3(0, 0, 0);
    float total = 0;
    for (int dy = -reach; dy <= reach; dy++) {
#pragma unroll 1
        for (int dx = -reach; dx <= reach; dx++) {
            const float weight = __saturatef(radius + 1.0f - sqrtf(dx * dx + dy * dy));
            // The texture object turns halves into floats, and clamps at the edges.
            const float4 texel = tex2D<float4>(sharp, x + dx + 0.5f, y + dy + 0.5f);
            sum = make_float3(sum.x + weight * texel.x, sum.y + weight * texel.y, sum.z + weight * texel.z);
            total += weight;
        }
    }

    // A surface object converts nothing, and counts x in bytes.
    const ushort4 mean =
        make_ushort4(to_half(sum.x / total), to_half(sum.y / total), to_half(sum.z / total), to_half(1));
    surf2Dwrite(mean, blurred, x * sizeof(ushort4), y);
}
