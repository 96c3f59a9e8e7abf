// The plain pipeline of 3D Gaussian Splatting, which the tests and the benchmark compare splats.cu with. It bounds each
// splat by a square, sorts all the entries by tile and depth, and blends every entry of a tile into each of its pixels.

#include <cugl.cuh>

#include "splats.cuh"

// Projects each splat, and finds the tiles around it: the first column and row, and those past the last.
__global__ void preprocess(
    Camera camera, const Splat *splats, const float3 *harmonics, int len, int degree, Ellipse *ellipses, ushort4 *bounds,
    unsigned *counts
) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i > len) return;
    counts[i] = 0;
    if (i == len) return;
    const Splat splat = splats[i];
    Ellipse ellipse = {};
    float3 covariance;
    if (!project(splat, camera, ellipse, covariance)) return;
    const float middle = 0.5f * (covariance.x + covariance.z), gap = covariance.x - middle;
    const float radius = 3 * sqrtf(middle + sqrtf(gap * gap + covariance.y * covariance.y));
    const float2 none = {0, 0}, all = cugl::convert<float2>((camera.size + (TILE - 1)) / TILE);
    const uint2 low = cugl::convert<uint2>(clamp((ellipse.centre - radius) / TILE, none, all));
    const uint2 high = cugl::convert<uint2>(clamp((ellipse.centre + radius) / TILE + 1, none, all));
    const unsigned count = (high.x - low.x) * (high.y - low.y);
    if (count == 0) return;
    ellipse.colour = colour_of(harmonics + i, len, degree, normalize(splat.position - camera.position));
    ellipses[i] = ellipse;
    bounds[i] = make_ushort4(low.x, low.y, high.x, high.y);
    counts[i] = count;
}

// Writes an entry for each tile of each splat. Its key has the tile in the upper half, and the depth in the lower.
__global__ void duplicate(
    int len, unsigned columns, const Ellipse *ellipses, const ushort4 *bounds, const unsigned *firsts,
    unsigned long long *keys, unsigned *splats
) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= len || firsts[i] == firsts[i + 1]) return;
    const ushort4 own = bounds[i];
    const unsigned depth = __float_as_uint(ellipses[i].depth);
    unsigned entry = firsts[i];
    for (unsigned y = own.y; y < own.w; ++y) {
        for (unsigned x = own.x; x < own.z; ++x) {
            keys[entry] = (unsigned long long)(y * columns + x) << 32 | depth;
            splats[entry++] = i;
        }
    }
}

// Finds the first entry of each tile that has any, and the one past its last.
__global__ void find_ranges(unsigned entries, const unsigned long long *keys, uint2 *ranges) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= entries) return;
    const unsigned tile = keys[i] >> 32;
    if (i == 0 || keys[i - 1] >> 32 != tile) ranges[tile].x = i;
    if (i + 1 == entries || keys[i + 1] >> 32 != tile) ranges[tile].y = i + 1;
}

__global__ void __launch_bounds__(TILE * TILE) render(
    Camera camera, const Ellipse *__restrict__ ellipses, const unsigned *__restrict__ splats, const uint2 *ranges,
    cugl::Surface<const float> mesh_depth, cugl::Surface<uchar4> picture
) {
    __shared__ Ellipse batch[TILE * TILE];
    const uint2 at = cugl::index2(), range = ranges[blockIdx.y * gridDim.x + blockIdx.x];
    const unsigned thread = threadIdx.y * TILE + threadIdx.x;
    const bool is_inside = picture.contains(at.x, at.y);
    Pixel pixel(at, is_inside ? mesh_depth.read(at.x, at.y) : 1, camera);
    bool is_finished = false;
    for (unsigned start = range.x; start < range.y && !__syncthreads_and(is_finished); start += TILE * TILE) {
        if (start + thread < range.y) batch[thread] = ellipses[splats[start + thread]];
        __syncthreads();
        const int len = min(range.y - start, TILE * TILE);
        for (int i = 0; i < len && !is_finished; ++i) {
            pixel.add(batch[i]);
            is_finished = pixel.is_finished(batch[i].depth);
        }
    }
    if (is_inside) picture.write(at.x, at.y, pixel.texel());
}
