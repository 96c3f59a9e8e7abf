// Computes the sum over all earlier tiles within one launch, as decoupled look-back does, but deterministically.
//
// Decoupled look-back adds whichever partial sums happen to be ready, so a sum of floats varies from run to run. Here
// the sums form a fixed tree, in which the tiles are the leaves and each node has 32 children. A node is written once,
// by the last tile under it. A tile's prefix is the sum of the earlier siblings of itself and of each of its ancestors.
// A tile therefore waits only for earlier tiles, and `take_tile` guarantees that those have started.
#pragma once

#include "common.cuh"

// The tree's height, which is enough for 2^20 tiles.
constexpr unsigned LEVELS = 4;

// The tree of sums, in scratch memory that must start as zeroes. The first word is the counter for `take_tile`, and the
// nodes follow. Each 32 bits of a sum share a 64-bit word with a "written" flag, so no fence is needed.
template <class T> class LookBackTree {
    static constexpr unsigned WORDS = sizeof(T) / 4;
    volatile u64 *words_;
    unsigned tile_;

    // A level has one node more than can ever be complete. `tree_bytes` in src/algorithms/scan.rs counts them alike.
    __device__ volatile u64 *node(unsigned level, unsigned index) const {
#pragma unroll
        for (unsigned below = 0; below < LEVELS - 1; ++below) index += below < level ? (gridDim.x >> 5 * below) + 1 : 0;
        return words_ + index * WORDS;
    }

public:
    // Takes a tile for this block. Every thread must call the constructor, as it has a barrier.
    __device__ LookBackTree(void *scratch)
        : words_(static_cast<u64 *>(scratch) + 1), tile_(take_tile(static_cast<unsigned *>(scratch))) {}

    // The tile that this block works on.
    __device__ unsigned tile() const { return tile_; }

    // Publishes the sum of this tile's ancestor on `level`. Level 0 is the tile itself.
    __device__ void write(unsigned level, T sum) const {
        unsigned halves[WORDS];
        memcpy(halves, &sum, sizeof sum);
#pragma unroll
        for (unsigned i = 0; i < WORDS; ++i) node(level, tile_ >> 5 * level)[i] = 1ull << 32 | halves[i];
    }

    // Spins until a node has been written, and returns its sum.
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

    // Returns the sum over all earlier tiles, and publishes each node that this tile completes. One thread must have
    // written the tile's sum on level 0 already. Every thread must call this function with that sum, as it has a
    // barrier. Warp i gathers level i.
    __device__ T exclusive_prefix(T tile_sum) const {
        __shared__ T siblings[LEVELS];
        const unsigned level = threadIdx.x / 32;
        const unsigned lane = threadIdx.x % 32;
        if (level < LEVELS) {
            const unsigned ancestor = tile_ >> 5 * level;
            const T sum = warp_inclusive_sum(lane < ancestor % 32 ? wait_for(level, ancestor / 32 * 32 + lane) : T(0));
            if (lane == 31) siblings[level] = sum;
            // Level 1 is written before the barrier. After it, each node on level 1 would wait for the previous one.
            if (threadIdx.x == 31 && ancestor % 32 == 31) write(1, sum + tile_sum);
        }
        __syncthreads();
        // The last of every 1,024 tiles completes a node on level 2, and the last of every 32,768 one on level 3.
        if (threadIdx.x == 0 && ~tile_ % 1024 == 0) {
            const T sum = siblings[1] + (siblings[0] + tile_sum);
            write(2, sum);
            if (~tile_ % 32768 == 0) write(3, siblings[2] + sum);
        }
        return siblings[3] + siblings[2] + siblings[1] + siblings[0];
    }
};

// A block-wide scan of one value from each warp. `before` is the sum over the earlier warps, and `total` is the sum
// over the block. Every thread must call the constructor, as it has a barrier.
template <class T, unsigned WARPS> struct WarpSums {
    T before, total;

    // `warp_sum` is taken from each warp's last lane.
    __device__ __forceinline__ WarpSums(T warp_sum) {
        __shared__ T sums[WARPS];
        const unsigned warp = threadIdx.x / 32;
        const unsigned lane = threadIdx.x % 32;
        if (lane == 31) sums[warp] = warp_sum;
        __syncthreads();
        const T inclusive = warp_inclusive_sum(lane < WARPS ? sums[lane] : T(0));
        const T previous = __shfl_sync(FULL_MASK, inclusive, (warp + 31) % 32);
        before = warp > 0 ? previous : T(0);
        total = __shfl_sync(FULL_MASK, inclusive, WARPS - 1);
    }
};
