// Kernels for the tests and the benchmark. None of them uses the library's code.

typedef unsigned long long u64;

__device__ u64 thread_index() { return (u64)blockIdx.x * blockDim.x + threadIdx.x; }

#define EACH(i, len) for (u64 i = thread_index(); i < (len); i += (u64)gridDim.x * blockDim.x)

extern "C" __global__ void add(unsigned *values, u64 len, unsigned amount) {
    EACH(i, len) values[i] += amount;
}

// Waits for `cycles` and only then writes, so that a reader who does not wait for it sees old values.
extern "C" __global__ void slow_stamp(unsigned *values, u64 len, unsigned stamp, long long cycles) {
    for (const long long start = clock64(); clock64() - start < cycles;) {}
    EACH(i, len) values[i] = stamp;
}

// Index `i` gets the bit pattern `i` modulo 2^32.
extern "C" __global__ void every_pattern(unsigned *values, u64 len) {
    EACH(i, len) values[i] = (unsigned)i;
}

// Counts the patterns that are not what the multiplier makes of them within [first, last), or that changed outside.
extern "C" __global__ void count_wrongly_doubled(const unsigned *values, u64 len, u64 first, u64 last, u64 *counts) {
    u64 wrong = 0, seen = 0;
    EACH(i, len) {
        const float before = __uint_as_float((unsigned)i);
        const bool doubled = first <= i && i < last && before == before;
        wrong += values[i] != (doubled ? __float_as_uint(__fmul_rn(before, 2.0f)) : (unsigned)i);
        ++seen;
    }
    atomicAdd(counts, wrong);
    atomicAdd(counts + 1, seen);
}

// Floats in [1, 2) with random mantissas.
extern "C" __global__ void randomise(unsigned *values, u64 len) {
    EACH(i, len) {
        u64 x = (i + 1) * 0x9e3779b97f4a7c15ull;
        x = (x ^ x >> 29) * 0xbf58476d1ce4e5b9ull;
        values[i] = 0x3f800000u | (unsigned)(x >> 41);
    }
}

// A simulation step that is bound by arithmetic: `rounds` steps of a congruential generator on each word.
extern "C" __global__ void churn(const unsigned *from, unsigned *to, u64 len, unsigned rounds, unsigned factor) {
    EACH(i, len) {
        unsigned x = from[i];
        for (unsigned round = 0; round < rounds; ++round) x = x * factor + 1;
        to[i] = x;
    }
}

// Adds to every byte of a surface, one thread a row. `shape` is 0 for 2D, 1 for layered and 2 for 3D.
extern "C" __global__ void add_to_bytes(cudaSurfaceObject_t surface, unsigned shape, unsigned row_bytes, unsigned amount) {
    const unsigned y = blockIdx.x, z = blockIdx.y;
    for (unsigned x = 0; x < row_bytes; ++x) {
        typedef unsigned char byte;
        if (shape == 0) surf2Dwrite((byte)(surf2Dread<byte>(surface, x, y) + amount), surface, x, y);
        if (shape == 1) surf2DLayeredwrite((byte)(surf2DLayeredread<byte>(surface, x, y, z) + amount), surface, x, y, z);
        if (shape == 2) surf3Dwrite((byte)(surf3Dread<byte>(surface, x, y, z) + amount), surface, x, y, z);
    }
}

// Writes a pattern into an RGBA8 surface, after `cycles`.
extern "C" __global__ void paint(cudaSurfaceObject_t surface, unsigned width, unsigned height, unsigned seed, long long cycles) {
    for (const long long start = clock64(); clock64() - start < cycles;) {}
    const unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) surf2Dwrite((x + y * width) * 2654435761u + seed, surface, x * 4, y);
}

// Reads and rewrites an RGBA32F surface.
extern "C" __global__ void negate(cudaSurfaceObject_t surface) {
    const unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    const float4 v = surf2Dread<float4>(surface, x * 16, y);
    surf2Dwrite(make_float4(-v.x, -v.y, -v.z, -v.w), surface, x * 16, y);
}

extern "C" __global__ void sample(cudaTextureObject_t texture, float x, float y, float *result) {
    *result = tex2D<float4>(texture, x, y).x;
}

extern "C" __global__ void sample_integer(cudaTextureObject_t texture, float x, float y, int layer, unsigned *result) {
    *result = tex2DLayered<unsigned>(texture, x, y, layer);
}
