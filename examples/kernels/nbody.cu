// The kernel of examples/nbody.

#include <cugl.cuh>
#include <cugl_math.cuh>

// The number of threads in a block, and of bodies that it loads into shared memory at a time.
constexpr unsigned TILE = 256;

// Advances each body under the gravity of all the others. A body has its position in x, y and z, and its mass in w.
// Every thread reads all of `before`, so the new positions go to a second buffer.
__global__ void __launch_bounds__(TILE) attract(
    cugl::Slice<const float4> before, cugl::Slice<float4> after, cugl::Slice<float4> velocities, float softening,
    float dt
) {
    __shared__ float4 tile[TILE];
    const unsigned i = cugl::index(), len = before.len();
    const float4 massless = make_float4(0, 0, 0, 0), body = i < len ? before[i] : massless;

    float3 pull = make_float3(0, 0, 0);
    for (unsigned start = 0; start < len; start += TILE) {
        tile[threadIdx.x] = start + threadIdx.x < len ? before[start + threadIdx.x] : massless;
        __syncthreads();
#pragma unroll 4
        for (unsigned j = 0; j < TILE; j++) {
            const float4 other = tile[j];
            const float3 offset = cugl::convert<float3>(other - body);
            const float nearness = rsqrtf(dot(offset, offset) + softening * softening);
            const float strength = other.w * nearness * nearness * nearness;
            pull += offset * strength;
        }
        __syncthreads();
    }
    if (i >= len) return;

    float4 v = velocities[i];
    v = make_float4(v.x + pull.x * dt, v.y + pull.y * dt, v.z + pull.z * dt, v.w);
    velocities[i] = v;
    after[i] = make_float4(body.x + v.x * dt, body.y + v.y * dt, body.z + v.z * dt, body.w);
}
