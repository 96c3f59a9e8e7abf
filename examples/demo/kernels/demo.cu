// The kernel of examples/demo.

#include <cugl.cuh>

// Rotates each point about the centre of its small spiral. A point has that centre in x and y, and its offset from the
// centre in z and w. `sine` is the sine of the angle, and `tangent` is the tangent of half the angle.
__global__ void swirl(cugl::Slice<float4> points, float tangent, float sine, float reach) {
    const unsigned i = cugl::index();
    if (i >= points.len()) return;
    float4 p = points[i];

    // Rotate by three shears. A matrix of rounded sines and cosines would slowly grow or shrink the spiral.
    p.z -= tangent * p.w;
    p.w += sine * p.z;
    p.z -= tangent * p.w;

    // The spiral looks the same at half the size, so a point that has left the picture can be moved back inside.
    if (p.x * p.x + p.y * p.y > reach * reach) {
        const int octaves = 2 + __ffs(i | 64);
        const float shrink = 1.0f / (1 << octaves);
        p = make_float4(p.x * shrink, p.y * shrink, p.z * shrink, p.w * shrink);
    }
    points[i] = p;
}
