// Kernels for the tests and the benchmark of `kernels!`. Each stays within its views whatever it is launched with.

#include <cugl.cuh>

struct Body {
    float position[3];
    unsigned id;
};

enum Mode { KEEP, NEGATE };

__constant__ float weights[3] = {1, 2, 3};
namespace stats {
__device__ unsigned launches;
}

// Writes what it was given, so that a test can see each argument arrive.
extern "C" __global__ void echo(double *seen, size_t len, int count, float factor) {
    if (cugl::index() == 0 && len >= 3) seen[0] = len, seen[1] = count, seen[2] = factor;
}

__global__ void mixed(cugl::Slice<Body> bodies, bool flag, signed char small, Body body, Mode mode, float4 shift, cugl::Half half) {
    if (cugl::index() >= bodies.len()) return;
    body.position[0] += shift.w + half + (flag ? small : 0);
    body.position[1] *= mode == NEGATE ? -1 : 1;
    bodies[cugl::index()] = body;
}

namespace linear {
template <class T> __global__ void axpy(T a, cugl::Slice<const T> x, cugl::Slice<T> y) {
    const size_t i = cugl::index();
    if (i < x.len() && i < y.len()) y[i] += a * x[i];
}
template __global__ void axpy(float, cugl::Slice<const float>, cugl::Slice<float>);
template __global__ void axpy(unsigned, cugl::Slice<const unsigned>, cugl::Slice<unsigned>);
}  // namespace linear

template <unsigned STEP> __global__ void advance(cugl::Slice<unsigned> values) {
    if (cugl::index() < values.len()) values[cugl::index()] += STEP;
}
template __global__ void advance<1>(cugl::Slice<unsigned>);
template __global__ void advance<2>(cugl::Slice<unsigned>);

// One kernel in both forms.
__global__ void add_to_slice(cugl::Slice<unsigned> values, unsigned amount) {
    if (cugl::index() < values.len()) values[cugl::index()] += amount;
}
extern "C" __global__ void add_to_pointer(unsigned *values, size_t len, unsigned amount) {
    if (cugl::index() < len) values[cugl::index()] += amount;
}

__global__ void swap_ends(float4 *vectors, size_t len) {
    if (cugl::index() >= len) return;
    const float4 v = vectors[cugl::index()];
    vectors[cugl::index()] = make_float4(v.w, v.y, v.z, v.x);
}

__global__ void weigh(cugl::Slice<float> values) {
    if (cugl::index() == 0) ++stats::launches;
    if (cugl::index() < values.len()) values[cugl::index()] *= weights[cugl::index() % 3];
}

__global__ void set_launches(unsigned value) { stats::launches = value; }

// Takes its time, so that whatever does not wait for it comes first.
__global__ void count_slowly(long long cycles, cugl::Slice<unsigned> seen) {
    for (const long long start = clock64(); clock64() - start < cycles;) {}
    if (cugl::index() == 0 && seen.len() > 0) seen[0] = ++stats::launches;
}

// Only for their signatures.
struct Matrix {
    float rows[4][4];
};
__global__ void transform(Matrix) {}
namespace reference {
__global__ void transform(float) {}
}

// Writes the grid and the block, and then the last word of its shared memory if it is given `words` of that.
__global__ void __launch_bounds__(128) geometry(cugl::Slice<unsigned> seen, unsigned words) {
    extern __shared__ unsigned scratch[];
    unsigned bytes;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
    const uint3 at = cugl::index3();
    if (at.x + at.y + at.z > 0 || seen.len() < 7) return;
    seen[0] = gridDim.x, seen[1] = gridDim.y, seen[2] = gridDim.z, seen[3] = blockDim.x, seen[4] = blockDim.y, seen[5] = blockDim.z;
    if (words == 0 || words > bytes / 4) return;
    volatile unsigned &last = scratch[words - 1];
    last = words;
    seen[6] = last;
}

__global__ void spin(long long cycles, cugl::Slice<unsigned> then, unsigned value) {
    for (const long long start = clock64(); clock64() - start < cycles;) {}
    if (cugl::index() < then.len()) then[cugl::index()] = value;
}

// Adds each texel's coordinates to it. It relies on a surface ignoring what is outside it.
template <class Shape> __global__ void number(cugl::Surface<uchar4, Shape> image) {
    const auto [x, y, z] = cugl::index3();
    if (z >= image.depth()) return;
    const uchar4 old = image.read(x, y, z);
    image.write(x, y, z, make_uchar4(old.x + x, old.y + y, old.z + z, image.width() * image.height()));
}
template __global__ void number(cugl::Surface<uchar4>);
template __global__ void number(cugl::Surface<uchar4, cugl::Layered>);
template __global__ void number(cugl::Surface<uchar4, cugl::Volume>);

__global__ void widen(cugl::Surface<const cugl::Half2> from, cugl::Surface<float2> to) {
    const auto [x, y] = cugl::index2();
    if (!to.contains(x, y)) return;
    const cugl::Half2 texel = from.read(x, y);
    to.write(x, y, make_float2(texel.x, texel.y));
}

template <class T, class Shape> __global__ void look_up(cugl::Texture<T, Shape> image, float4 at, cugl::Slice<T> seen) {
    if (cugl::index() < seen.len()) seen[0] = image.levels() > 1 ? image.sample_level(at.w, at.x, at.y, at.z) : image.sample(at.x, at.y, at.z);
}
template __global__ void look_up(cugl::Texture<float4>, float4, cugl::Slice<float4>);
template __global__ void look_up(cugl::Texture<uchar4>, float4, cugl::Slice<uchar4>);
template __global__ void look_up(cugl::Texture<uchar4, cugl::Layered>, float4, cugl::Slice<uchar4>);
template __global__ void look_up(cugl::Texture<uchar4, cugl::Volume>, float4, cugl::Slice<uchar4>);

// As code that knows nothing of cugl has it.
__global__ void copy_texel(cudaTextureObject_t from, cudaSurfaceObject_t to) {
    surf2Dwrite(tex2D<uchar4>(from, 0.5f, 0.5f), to, 0, 0, cudaBoundaryModeZero);
}
