// The kernels of benches/cpu. Most take blocks of 256 threads, with a thread for each of n elements.

#include <cugl.cuh>

#define KERNEL(name) extern "C" __global__ void name(float *y, const float *x, int n)

__device__ int number() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL(saxpy) {
    const int i = number();
    if (i < n) y[i] = 0.5f * x[i] + y[i];
}

// The pictures are 1,024 wide and high.
KERNEL(julia) {
    const int i = number();
    if (i >= n) return;
    float a = (i & 1023) * (3.f / 1024) - 1.5f, b = (i >> 10) * (3.f / 1024) - 1.5f;
    int steps = 0;
    for (; steps < 200 && a * a + b * b < 4; ++steps) {
        const float next = a * a - b * b - 0.8f;
        b = 2 * a * b + 0.156f;
        a = next;
    }
    y[i] = steps;
}

KERNEL(stencil) {
    const int i = number(), column = i & 1023, row = i >> 10;
    if (i >= n) return;
    float sum = 0;
    for (int down = -1; down <= 1; ++down)
        for (int across = -1; across <= 1; ++across)
            sum += x[min(max(row + down, 0), 1023) * 1024 + min(max(column + across, 0), 1023)];
    y[i] = sum * (1.f / 9);
}

// Here and below, n is a multiple of 256.
KERNEL(nbody) {
    __shared__ float tile[256 * 3];
    const int i = number();
    const float px = x[3 * i], py = x[3 * i + 1], pz = x[3 * i + 2];
    float pull = 0;
    for (int start = 0; start < n; start += 256) {
        for (int axis = 0; axis < 3; ++axis) tile[3 * threadIdx.x + axis] = x[3 * (start + threadIdx.x) + axis];
        __syncthreads();
        for (int j = 0; j < 256; ++j) {
            const float dx = tile[3 * j] - px, dy = tile[3 * j + 1] - py, dz = tile[3 * j + 2] - pz;
            const float nearness = rsqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
            pull += (dx + dy + dz) * nearness * nearness * nearness;
        }
        __syncthreads();
    }
    y[i] = pull;
}

KERNEL(reduce) {
    __shared__ float sums[256];
    const int t = threadIdx.x;
    sums[t] = x[blockIdx.x * 256 + t];
    __syncthreads();
    for (int half = 128; half; half >>= 1) {
        if (t < half) sums[t] += sums[t + half];
        __syncthreads();
    }
    if (t == 0) y[blockIdx.x] = sums[0];
}

// The same seven-point stencil on a cube of numbers, in two kinds of memory. These two take blocks of any shape.
__device__ bool is_interior(uint3 at, unsigned side) {
    return at.x && at.y && at.z && at.x < side - 1 && at.y < side - 1 && at.z < side - 1;
}

__global__ void on_slice(cugl::Slice<const float> from, cugl::Slice<float> to, unsigned side) {
    const uint3 at = cugl::index3();
    if (!is_interior(at, side)) return;
    const unsigned i = (at.z * side + at.y) * side + at.x, slice = side * side;
    const float around = from[i - 1] + from[i + 1] + from[i - side] + from[i + side] + from[i - slice] + from[i + slice];
    to[i] = around - 6 * from[i];
}

__global__ void on_surface(cugl::Surface<const float, cugl::Volume> from, cugl::Surface<float, cugl::Volume> to,
                           unsigned side) {
    const uint3 at = cugl::index3();
    if (!is_interior(at, side)) return;
    const int x = at.x, y = at.y, z = at.z;
    const float around = from.read(x - 1, y, z) + from.read(x + 1, y, z) + from.read(x, y - 1, z) +
                         from.read(x, y + 1, z) + from.read(x, y, z - 1) + from.read(x, y, z + 1);
    to.write(x, y, z, around - 6 * from.read(x, y, z));
}
