// Kernels that synchronise their whole grid.

#include <cooperative_groups.h>
#include <cugl.cuh>

// In each round, every value becomes the sum of itself and the one opposite, plus its index. A block therefore needs
// what other blocks wrote in the round before.
__global__ void fold(cugl::Slice<unsigned> values, cugl::Slice<unsigned> spare, int rounds) {
    const cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    for (int round = 0; round < rounds; ++round) {
        for (size_t i = cugl::index(); i < values.len(); i += cugl::threads())
            spare[i] = values[i] + values[values.len() - 1 - i] + i;
        grid.sync();
        for (size_t i = cugl::index(); i < values.len(); i += cugl::threads()) values[i] = spare[i];
        grid.sync();
    }
}

// Every thread of block 1 writes the word at `at` before the grid synchronises.
__global__ void write_then_sync(unsigned *words, int at) {
    if (blockIdx.x == 1) words[at] = 1;
    cooperative_groups::this_grid().sync();
    if (cugl::index() == 0) words[0] = 2;
}

// Uses the grid's group, but does not synchronise it.
__global__ void rank_in_grid(cugl::Slice<unsigned> ranks) {
    __shared__ unsigned offset[100];
    if (threadIdx.x == 0) offset[blockIdx.x % 100] = 1;
    __syncthreads();
    const size_t rank = cooperative_groups::this_grid().thread_rank();
    if (rank < ranks.len()) ranks[rank] = rank + offset[blockIdx.x % 100];
}
