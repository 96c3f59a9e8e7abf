// The sum over all earlier tiles, within one launch, and with the same additions whatever order the blocks run in.
//
// The sums form a tree with 32 branches at each node, and each is written once, by the last tile under it. A tile adds
// the earlier siblings of each of its ancestors. So it waits only for earlier tiles, which `take_tile` has started.
#pragma once

#include "common.cuh"

// Enough for 2^20 tiles.
constexpr unsigned LEVELS = 4;

// Each 32 bits of a sum are stored with a flag, so that no fence is needed. The scratch memory starts as zeroes: a word
// for `take_tile`, and then the nodes.
template <class T> class Tree {
    static constexpr unsigned WORDS = sizeof(T) / 4;
    volatile u64 *words_;
    unsigned tile_;

    // Each level has room for one node more than are ever whole.
    __device__ volatile u64 *node(unsigned level, unsigned index) const {
#pragma unroll
        for (unsigned below = 0; below < LEVELS - 1; ++below) index += below < level ? (gridDim.x >> 5 * below) + 1 : 0;
        return words_ + index * WORDS;
    }

public:
    // Every thread must call it, as it has a barrier.
    __device__ Tree(void *scratch) : words_(static_cast<u64 *>(scratch) + 1), tile_(take_tile(static_cast<unsigned *>(scratch))) {}

    // The tile that this block works on.
    __device__ unsigned tile() const { return tile_; }

    // Publishes the sum of this tile's ancestor on that level.
    __device__ void write(unsigned level, T sum) const {
        unsigned halves[WORDS];
        memcpy(halves, &sum, sizeof sum);
#pragma unroll
        for (unsigned i = 0; i < WORDS; ++i) node(level, tile_ >> 5 * level)[i] = 1ull << 32 | halves[i];
    }

    __device__ T wait_for(unsigned level, unsigned index) const {
        volatile u64 *const words = node(level, index);
        unsigned halves[WORDS];
        for (bool is_written = false; !is_written;) {
            is_written = true;
#pragma unroll
            for (unsigned i = 0; i < WORDS; ++i) {
                const u64 word = words[i];
                is_written &= word != 0;
                halves[i] = word;
            }
        }
        T sum;
        memcpy(&sum, halves, sizeof sum);
        return sum;
    }

    // Every thread calls it with the block's own sum, after one has written that on level 0. It has a barrier.
    __device__ T before(T own) const {
        __shared__ T siblings[LEVELS];
        const unsigned level = threadIdx.x / 32, lane = threadIdx.x % 32;
        if (level < LEVELS) {
            const unsigned ancestor = tile_ >> 5 * level;
            const T sum = scan_warp(lane < ancestor % 32 ? wait_for(level, ancestor / 32 * 32 + lane) : T(0));
            if (lane == 31) siblings[level] = sum;
            // After the barrier, each node of this level would wait for the one before it.
            if (threadIdx.x == 31 && ancestor % 32 == 31) write(1, sum + own);
        }
        __syncthreads();
        if (threadIdx.x == 0 && ~tile_ % 1024 == 0) {
            const T sum = siblings[1] + (siblings[0] + own);
            write(2, sum);
            if (~tile_ % 32768 == 0) write(3, siblings[2] + sum);
        }
        return siblings[3] + siblings[2] + siblings[1] + siblings[0];
    }
};

// Sums one value from each warp: `before` is over the earlier warps, and `all` over the block. It has a barrier.
template <class T, unsigned WARPS> struct WarpSums {
    T before, all;

    // `own` is taken from each warp's last lane.
    __device__ __forceinline__ WarpSums(T own) {
        __shared__ T sums[WARPS];
        const unsigned warp = threadIdx.x / 32, lane = threadIdx.x % 32;
        if (lane == 31) sums[warp] = own;
        __syncthreads();
        const T through = scan_warp(lane < WARPS ? sums[lane] : T(0)), previous = __shfl_sync(ALL_LANES, through, (warp + 31) % 32);
        before = warp > 0 ? previous : T(0), all = __shfl_sync(ALL_LANES, through, WARPS - 1);
    }
};
