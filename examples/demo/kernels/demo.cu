// The kernel of examples/demo.

#include <cugl.cuh>

// Each point is the centre of its small spiral in x and y, and its offset from there in z and w.
__global__ void swirl(cugl::Slice<float4> points, float tangent, float sine, float reach) {
    const unsigned i = cugl::index();
    if (i >= points.len()) return;
    float4 p = points[i];

    // A rotation as three shears. Unlike a rounded sine and cosine, they never grow or shrink the spiral.
    p.z -= tangent * p.w;
    p.w += sine * p.z;
    p.z -= tangent * p.w;

    // The spiral is the same at half the size, so a point that has left the picture fits in again further inside.
    if (p.x * p.x + p.y * p.y > reach * reach) {
        const int octaves = 2 + __ffs(i | 64);
        const float shrink = 1.0f / (1 << octaves);
        p = make_float4(p.x * shrink, p.y * shrink, p.z * shrink, p.w * shrink);
    }
    points[i] = p;
}
