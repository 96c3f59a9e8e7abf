// The kernels of examples/cloud.

#include <cugl.cuh>
#include <cugl_math.cuh>

struct alignas(16) Point {
    float3 position;
    float intensity;  // The strength of the reflection, from 0 to 1.
};

// A tile's bounding sphere, and the range of its points in the pool.
struct Chunk {
    float3 centre;
    float radius;
    unsigned first, count;
};

// A camera that looks along z, pitched downwards.
struct Camera {
    float3 eye;
    float2 pitch;  // The cosine and the sine of the pitch.
    float2 zoom;
};

// Converts a position to the camera's coordinates: right, up and ahead.
__device__ float3 to_camera(Camera camera, float3 at) {
    const auto [x, y, z] = at - camera.eye;
    return make_float3(x, camera.pitch.x * y + camera.pitch.y * z, camera.pitch.x * z - camera.pitch.y * y);
}

// Writes an indirect draw command for each chunk. A chunk whose sphere is outside the view gets a count of 0.
__global__ void cull(cugl::Slice<const Chunk> chunks, Camera camera, cugl::Slice<uint4> draws) {
    const size_t i = cugl::index();
    if (i >= chunks.len() || i >= draws.len()) return;
    const Chunk chunk = chunks[i];
    const float3 at = to_camera(camera, chunk.centre);
    const auto within = [&](float side, float zoom) {
        return fabsf(side) * zoom - at.z < chunk.radius * hypotf(zoom, 1);
    };
    draws[i] =
        make_uint4(within(at.x, camera.zoom.x) && within(at.y, camera.zoom.y) ? chunk.count : 0, 1, chunk.first, 0);
}

// Finds the drawn point that is nearest to the cursor. `nearest` has the distance in its high 32 bits and the point's
// index in its low 32 bits, so that one atomicMin keeps both. Each row of threads handles one draw command.
__global__ void pick(
    cugl::Slice<const Point> points, cugl::Slice<const uint4> draws, Camera camera, float2 cursor,
    unsigned long long *nearest
) {
    const auto [i, draw] = cugl::index2();
    if (draw >= draws.len() || i >= draws[draw].x) return;
    const unsigned index = draws[draw].z + i;
    const float3 at = to_camera(camera, points[index].position);
    const float distance = hypotf(at.x * camera.zoom.x / at.z - cursor.x, at.y * camera.zoom.y / at.z - cursor.y);
    if (at.z > 0 && distance < 0.02f) atomicMin(nearest, (unsigned long long)__float_as_uint(distance) << 32 | index);
}

// Copies the point that `pick` found, or writes a negative intensity if it found none.
__global__ void fetch(cugl::Slice<const Point> points, const unsigned long long *nearest, Point *picked) {
    if (cugl::index() == 0) {
        *picked = unsigned(*nearest) < points.len() ? points[unsigned(*nearest)] : Point{{0, 0, 0}, -1};
    }
}
