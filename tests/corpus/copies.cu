// Four ways to take four tiles through shared memory, which give the same sums. Each kernel has 4 blocks of 128 threads.

#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda/barrier>
#include <cuda/pipeline>

namespace cg = cooperative_groups;

#define KERNEL(name) extern "C" __global__ void name(const unsigned *in, unsigned *out)

constexpr int TILES = 4;
constexpr int WORDS = 128;
using TileBytes = cuda::aligned_size_t<16>;

__device__ const unsigned *source(const unsigned *in, int tile) { return in + WORDS * (TILES * blockIdx.x + tile); }

// A thread reads what a thread of another warp has copied.
__device__ void accumulate(unsigned *out, const unsigned *tile) {
    unsigned &sum = out[WORDS * blockIdx.x + threadIdx.x];
    sum = 3 * sum + tile[WORDS - 1 - threadIdx.x];
}

KERNEL(plainly) {
    for (int tile = 0; tile < TILES; ++tile) accumulate(out, source(in, tile));
}

KERNEL(by_group) {
    alignas(16) __shared__ unsigned words[WORDS];
    const auto block = cg::this_thread_block();
    for (int tile = 0; tile < TILES; ++tile) {
        cg::memcpy_async(block, words, source(in, tile), TileBytes(sizeof words));
        cg::wait(block);
        accumulate(out, words);
        block.sync();
    }
}

KERNEL(by_barrier) {
    alignas(16) __shared__ unsigned words[WORDS];
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (threadIdx.x == 0) init(&barrier, WORDS);
    __syncthreads();
    for (int tile = 0; tile < TILES; ++tile) {
        cuda::memcpy_async(words + threadIdx.x, source(in, tile) + threadIdx.x, cuda::aligned_size_t<4>(4), barrier);
        barrier.arrive_and_wait();
        accumulate(out, words);
        barrier.arrive_and_wait();
    }
}

KERNEL(by_pipeline) {
    alignas(16) __shared__ unsigned words[2][WORDS];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    const auto block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    for (int tile = 0; tile <= TILES; ++tile) {
        if (tile < TILES) {
            pipeline.producer_acquire();
            cuda::memcpy_async(block, words[tile % 2], source(in, tile), TileBytes(sizeof words[0]), pipeline);
            pipeline.producer_commit();
        }
        if (tile > 0) {
            pipeline.consumer_wait();
            accumulate(out, words[(tile - 1) % 2]);
            pipeline.consumer_release();
        }
    }
}
