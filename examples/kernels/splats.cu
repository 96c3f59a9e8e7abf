// The kernels of examples/splats, which list the splats of each tile from front to back, and blend them.

#include <cugl.cuh>

#include "splats.cuh"

// Returns the tiles, from x up to y, whose pixels lie between two coordinates. The picture is `pixels` long.
__device__ uint2 tiles_between(float low, float high, unsigned pixels) {
    const float tiles = (pixels + TILE - 1) / TILE;
    return make_uint2(clamp(low / TILE, 0.0f, tiles), clamp(ceilf(high / TILE), 0.0f, tiles));
}

// Calls `visit` with each row of tiles that an ellipse touches, and the columns that it touches in that row. A square
// around the ellipse would have about twice as many tiles.
template <class Visit> __device__ void for_rows(const Ellipse &ellipse, uint2 size, Visit visit) {
    const float a = ellipse.conic.x, b = ellipse.conic.y, c = ellipse.conic.z;
    const float determinant = fmaxf(a * c - b * b, 1e-7f * a * c);
    const float half_height = sqrtf(ellipse.cutoff * a / determinant);
    // The height, from the centre, at which the ellipse reaches furthest to the right.
    const float widest = -b / c * sqrtf(ellipse.cutoff * c / determinant);
    const auto right_edge = [&](float low, float high) {
        const float y = clamp(widest, low, high);
        return (sqrtf(fmaxf(a * ellipse.cutoff - determinant * y * y, 0)) - b * y) / a;
    };
    const uint2 rows = tiles_between(ellipse.centre.y - half_height, ellipse.centre.y + half_height, size.y);
    for (unsigned row = rows.x; row < rows.y; ++row) {
        const float low = row * TILE - ellipse.centre.y, high = low + TILE;
        // The ellipse is symmetric about its centre.
        const float left = ellipse.centre.x - right_edge(-high, -low), right = ellipse.centre.x + right_edge(low, high);
        const uint2 columns = tiles_between(left, right, size.x);
        if (columns.x < columns.y) visit(row, columns);
    }
}

// Projects each splat, and counts its tiles. `depths` and `order` are the keys and values of the sort by depth.
// `harmonics` has the first coefficient of every splat, then the second, and so on.
__global__ void project_all(
    Camera camera, cugl::Slice<const Splat> splats, cugl::Slice<const float3> harmonics, int degree,
    cugl::Slice<Ellipse> ellipses, cugl::Slice<unsigned> tile_counts, cugl::Slice<float> depths,
    cugl::Slice<unsigned> order
) {
    const size_t i = cugl::index();
    if (i >= splats.len()) return;
    const Splat splat = splats[i];
    Ellipse ellipse = {};
    float3 covariance;
    unsigned count = 0;
    if (project(splat, camera, ellipse, covariance))
        for_rows(ellipse, camera.size, [&](unsigned, uint2 columns) { count += columns.y - columns.x; });
    tile_counts[i] = count;
    depths[i] = ellipse.depth;
    order[i] = i;
    if (count == 0) return;
    ellipse.colour = colour_of(&harmonics[i], splats.len(), degree, normalize(splat.position - camera.position));
    ellipses[i] = ellipse;
}

// Writes an entry for each tile of each splat, with the splats in `order`. Each splat's entries end at its element of
// `ends`. Those that do not fit are dropped.
__global__ void list_tiles(
    uint2 size, cugl::Slice<const Ellipse> ellipses, cugl::Slice<const unsigned> order, cugl::Slice<const unsigned> ends,
    cugl::Slice<unsigned> entry_tiles, cugl::Slice<unsigned> entry_splats
) {
    const size_t i = cugl::index();
    if (i >= order.len()) return;
    const unsigned end = min(size_t(ends[i]), entry_tiles.len()), splat = order[i];
    unsigned entry = i == 0 ? 0 : ends[i - 1];
    if (entry >= end) return;
    const auto add = [&](unsigned tile) {
        entry_tiles[entry] = tile;
        entry_splats[entry++] = splat;
    };
    const uint2 tiles = (size + (TILE - 1)) / TILE;
    for_rows(ellipses[splat], size, [&](unsigned row, uint2 columns) {
        for (unsigned column = columns.x; column < columns.y && entry < end; ++column) add(row * tiles.x + column);
    });
    // The count was rounded in another kernel, and may be one too many. Spare entries go to a tile past the last.
    while (entry < end) add(tiles.x * tiles.y);
}

// Whether an ellipse reaches into the rectangle between two corners.
__device__ bool touches(const Ellipse &ellipse, float2 low, float2 high) {
    low -= ellipse.centre;
    high -= ellipse.centre;
    // The falloff is least at the centre, or else on one of the two edges that face it.
    const float2 nearest = clamp(make_float2(0, 0), low, high);
    const float y = clamp(__fdividef(-ellipse.conic.y * nearest.x, ellipse.conic.z), low.y, high.y);
    const float x = clamp(__fdividef(-ellipse.conic.y * nearest.y, ellipse.conic.x), low.x, high.x);
    return fminf(falloff(ellipse, {nearest.x, y}), falloff(ellipse, {x, nearest.y})) <= ellipse.cutoff;
}

// Blends the entries of one tile in each block. Each warp has a patch of 8 × 4 pixels. Its lanes test 32 splats against
// the patch at once, and it then blends only those that touch.
__global__ void __launch_bounds__(TILE * TILE) blend(
    Camera camera, cugl::Slice<const Ellipse> ellipses, cugl::Slice<const unsigned> entry_splats,
    cugl::Slice<const unsigned> starts, cugl::Surface<const float> mesh_depth, cugl::Surface<uchar4> picture
) {
    constexpr unsigned BATCH = TILE * TILE, WARP = 32, ALL_LANES = ~0u;
    __shared__ Ellipse batch[BATCH];

    const unsigned thread = threadIdx.x % BATCH, warp = thread / WARP, lane = thread % WARP;
    const uint2 patch = make_uint2(blockIdx.x * TILE + warp % 2 * 8, blockIdx.y * TILE + warp / 2 * 4);
    const uint2 at = patch + make_uint2(lane % 8, lane / 8);
    const float2 low = cugl::convert<float2>(patch) + 0.5f, high = low + make_float2(7, 3);
    const bool is_inside = picture.contains(at.x, at.y);
    Pixel pixel(at, is_inside ? mesh_depth.read(at.x, at.y) : 1, camera);

    const unsigned tile = blockIdx.y * gridDim.x + blockIdx.x, end = starts[tile + 1];
    bool is_patch_finished = false;
    for (unsigned start = starts[tile]; start < end && !__syncthreads_and(is_patch_finished); start += BATCH) {
        if (start + thread < end) batch[thread] = ellipses[entry_splats[start + thread]];
        __syncthreads();
#pragma unroll 1
        for (unsigned first = 0; first < BATCH && start + first < end; first += WARP) {
            const Ellipse *next = batch + first % BATCH;
            is_patch_finished = __all_sync(ALL_LANES, pixel.is_finished(next->depth));
            if (is_patch_finished) break;
            const unsigned touching = __ballot_sync(ALL_LANES, start + first + lane < end && touches(next[lane], low, high));
#pragma unroll
            for (unsigned i = 0; i < WARP; ++i)
                if (touching >> i & 1) pixel.add(next[i]);
        }
    }
    if (is_inside) picture.write(at.x, at.y, pixel.texel());
}
