// Kernels that go astray on request, for the tests of safe launches. The tests pass views that are part of a larger
// array, so on a GPU these could neither fault nor hang even with no guards.

#include <cugl.cuh>
#include <stdio.h>

__device__ __noinline__ unsigned fetch(const unsigned *words, int index) {
    return words[index];
}

__global__ void shift(const unsigned *from, unsigned *to, int read_by, int write_by) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    to[i + write_by] = fetch(from, i + read_by);
}

__global__ void count_at(cugl::Slice<unsigned> counts, int at) {
    atomicAdd(&counts[at], 1);
}

__global__ void cast_away_const(const unsigned *words) {
    *const_cast<unsigned *>(words) = 7;
}

// The second warp waits for a flag that the first sets after its write, and gives up after about a second.
__global__ void write_then_signal(unsigned *words, int at, unsigned *gave_up) {
    __shared__ volatile unsigned flag;
    if (threadIdx.x == 0) flag = 0;
    __syncthreads();
    if (threadIdx.x == 0) {
        words[at] = 1;
        flag = 1;
    } else if (threadIdx.x == 32) {
        const long long start = clock64();
        while (!flag) {
            if (clock64() - start > 2000000000) {
                *gave_up = 1;
                return;
            }
        }
    }
}

// It keeps `N` sums in registers, so that some `N` is close to the most that a block of 1,024 threads can have.
template <int N>
__global__ void keep_sums(const float *a, const float *b, const float *c, float *out, int rounds) {
    float sums[N] = {};
    for (int round = 0; round < rounds; ++round) {
#pragma unroll
        for (int i = 0; i < N; ++i) sums[i] = sums[i] * a[round] + b[i * round] + c[threadIdx.x];
    }
#pragma unroll
    for (int i = 0; i < N; ++i) out[i * blockDim.x + threadIdx.x] = sums[i];
}
template __global__ void keep_sums<32>(const float *, const float *, const float *, float *, int);
template __global__ void keep_sums<40>(const float *, const float *, const float *, float *, int);
template __global__ void keep_sums<48>(const float *, const float *, const float *, float *, int);

__global__ void print_word(unsigned *words) {
    printf("The word is %u.\n", words[0]++);
}

__device__ unsigned table[4];

__global__ void set_table(unsigned value) {
    table[threadIdx.x % 4] = value;
}

__global__ void follow(unsigned *const *pointers) {
    **pointers = 1;
}
