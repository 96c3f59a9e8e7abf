// The kernels of examples/cloud, where sight.rs explains these structs.

#include <cugl.cuh>

struct Chunk {
    float3 centre;
    float radius;
    unsigned first, count;
};

struct Camera {
    float3 eye;
    float2 pitch, zoom;
};

// Right, up and ahead.
__device__ float3 seen(Camera camera, float3 at) {
    const float x = at.x - camera.eye.x, y = at.y - camera.eye.y, z = at.z - camera.eye.z;
    return make_float3(x, camera.pitch.x * y + camera.pitch.y * z, camera.pitch.x * z - camera.pitch.y * y);
}

// Writes a draw for each chunk, of no points if its sphere is outside the view.
__global__ void cull(cugl::Slice<const Chunk> chunks, Camera camera, cugl::Slice<uint4> draws) {
    const size_t i = cugl::index();
    if (i >= chunks.len() || i >= draws.len()) return;
    const Chunk chunk = chunks[i];
    const float3 at = seen(camera, chunk.centre);
    const auto within = [&](float side, float zoom) { return fabsf(side) * zoom - at.z < chunk.radius * hypotf(zoom, 1); };
    draws[i] = make_uint4(within(at.x, camera.zoom.x) && within(at.y, camera.zoom.y) ? chunk.count : 0, 1, chunk.first, 0);
}

// Among the points that are drawn, lowers `nearest` to the distance from the cursor and then the index of the nearest.
// Each row of threads takes one draw.
__global__ void pick(
    cugl::Slice<const float4> points, cugl::Slice<const uint4> draws, Camera camera, float2 cursor, unsigned long long *nearest
) {
    const auto [i, draw] = cugl::index2();
    if (draw >= draws.len() || i >= draws[draw].x) return;
    const unsigned index = draws[draw].z + i;
    const float3 at = seen(camera, make_float3(points[index].x, points[index].y, points[index].z));
    const float distance = hypotf(at.x * camera.zoom.x / at.z - cursor.x, at.y * camera.zoom.y / at.z - cursor.y);
    if (at.z > 0 && distance < 0.02f) atomicMin(nearest, (unsigned long long)__float_as_uint(distance) << 32 | index);
}

__global__ void fetch(cugl::Slice<const float4> points, const unsigned long long *nearest, float4 *picked) {
    if (cugl::index() == 0) *picked = unsigned(*nearest) < points.len() ? points[unsigned(*nearest)] : make_float4(0, 0, 0, -1);
}
