// What the algorithms' kernels share. src/algorithms/ launches them, and has the same sizes of blocks and tiles.
#pragma once

typedef unsigned long long u64;

constexpr unsigned ALL_LANES = ~0u;

// Reports a value that is beyond a limit. `report` is a word of mapped host memory, which src/host/reports.rs reads.
__device__ __forceinline__ void write_report(u64 *report, unsigned value, unsigned limit) {
    *static_cast<volatile u64 *>(report) = u64(value) << 32 | 1u << 31 | limit;
}

// Reports that a list is too small, unless the host has yet to read a report that asks for more.
__device__ __forceinline__ void report_overflow(u64 *report, unsigned wanted, unsigned capacity) {
    if (wanted > *static_cast<volatile u64 *>(report) >> 32) write_report(report, wanted, capacity);
}

// The number of elements to work on: a list's count, or the capacity if `count` is null. A count above the capacity is
// cut down to it, and reported in `overflow`.
__device__ __forceinline__ unsigned length(unsigned capacity, const unsigned *count, u64 *overflow) {
    if (!count) return capacity;
    const unsigned wanted = *count;
    if (wanted > capacity && blockIdx.x == 0 && threadIdx.x == 0) report_overflow(overflow, wanted, capacity);
    return min(wanted, capacity);
}

// Maps a number's bits to an unsigned key that compares as the number should, and back. src/algorithms/number.rs fills
// it in. `nans` is how many NaNs there are of each sign. Subtracting it wraps those at the bottom round to the top.
template <class Bits> struct Order {
    Bits flip, flip_if_negative, nans;

    __device__ __forceinline__ Bits of_sign(Bits bits) const { return (0 - (bits >> (8 * sizeof(Bits) - 1))) & flip_if_negative; }
    __device__ __forceinline__ Bits key(Bits bits) const { return (bits ^ of_sign(bits) ^ flip) - nans; }
    __device__ __forceinline__ bool is_nan(Bits key) const { return key > ~(2 * nans); }

    __device__ __forceinline__ Bits bits(Bits key) const {
        // `flip_if_negative` never includes the sign bit, so this already has the number's sign.
        const Bits unflipped = (key + nans) ^ flip;
        return unflipped ^ of_sign(unflipped);
    }
};

// Gives each block a tile in the order in which the blocks start, which need not be that of blockIdx. A block may then
// wait for any earlier tile, because that one is running. `counter` starts at zero. Every thread must call this.
__device__ __forceinline__ unsigned take_tile(unsigned *counter) {
    __shared__ unsigned tile;
    if (threadIdx.x == 0) tile = atomicAdd(counter, 1);
    __syncthreads();
    return tile;
}

// Starts moving the byte at `address` to the L2 cache. Each block does this for tile blockIdx.x while it waits for
// `take_tile`, since whichever block gets that tile starts at about the same time.
__device__ __forceinline__ void prefetch(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

// What one 16-byte access moves.
template <class T> struct alignas(16) Vector {
    static constexpr unsigned LANES = 16 / sizeof(T);
    T at[LANES];
};

__device__ __forceinline__ bool is_aligned(const void *start) { return reinterpret_cast<size_t>(start) % 16 == 0; }

// The elements from `first` on, with `padding` for those from `len` on. They need no alignment.
template <class T> __device__ __forceinline__ Vector<T> load_each(const T *values, unsigned first, unsigned len, T padding) {
    Vector<T> vector;
#pragma unroll
    for (unsigned i = 0; i < vector.LANES; ++i) vector.at[i] = first + i < len ? values[first + i] : padding;
    return vector;
}

// The sum over this lane and those before it.
template <class T> __device__ __forceinline__ T scan_warp(T value) {
#pragma unroll
    for (unsigned apart = 1; apart < 32; apart *= 2) {
        const T other = __shfl_up_sync(ALL_LANES, value, apart);
        if (threadIdx.x % 32 >= apart) value += other;
    }
    return value;
}
