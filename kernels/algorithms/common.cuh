// Device functions that the algorithms' kernels share. src/algorithms/ launches the kernels, and repeats their block
// and tile sizes.
//
// As in CUB, a tile is the run of elements that one block works on at a time. A kernel's `job` is its first parameter,
// which holds its sizes and options.
#pragma once

typedef unsigned long long u64;

constexpr unsigned FULL_MASK = ~0u;

// Reports a deferred error: a value that is beyond a limit. `report` is a word of mapped host memory, which
// src/host/deferred_errors.rs reads.
__device__ __forceinline__ void write_report(u64 *report, unsigned value, unsigned limit) {
    *static_cast<volatile u64 *>(report) = u64(value) << 32 | 1u << 31 | limit;
}

// Reports that a list is too small, unless a report that the host has not yet read asks for at least as much.
__device__ __forceinline__ void report_overflow(u64 *report, unsigned wanted, unsigned capacity) {
    if (wanted > *static_cast<volatile u64 *>(report) >> 32) write_report(report, wanted, capacity);
}

// The number of elements to work on: a list's count, or the capacity if `count` is null. A count above the capacity is
// clamped to it, and reported in `overflow`.
__device__ __forceinline__ unsigned element_count(unsigned capacity, const unsigned *count, u64 *overflow) {
    if (!count) return capacity;
    const unsigned wanted = *count;
    if (wanted > capacity && blockIdx.x == 0 && threadIdx.x == 0) report_overflow(overflow, wanted, capacity);
    return min(wanted, capacity);
}

// Maps a number's bits to an unsigned key that compares as the number should, and back, like CUB's TwiddleIn and
// TwiddleOut. `Order` in src/algorithms/number.rs computes the fields, and describes them.
template <class Bits> struct Order {
    Bits flip, flip_if_negative, nans;

    __device__ __forceinline__ Bits sign_flip(Bits bits) const {
        return (0 - (bits >> (8 * sizeof(Bits) - 1))) & flip_if_negative;
    }
    __device__ __forceinline__ Bits key(Bits bits) const { return (bits ^ sign_flip(bits) ^ flip) - nans; }
    __device__ __forceinline__ bool is_nan(Bits key) const { return key > ~(2 * nans); }

    __device__ __forceinline__ Bits bits(Bits key) const {
        // `flip_if_negative` never includes the sign bit, so this already has the number's sign.
        const Bits unflipped = (key + nans) ^ flip;
        return unflipped ^ sign_flip(unflipped);
    }
};

// Assigns tiles to blocks in the order in which the blocks start, which need not be the order of blockIdx. A block can
// then wait for any earlier tile without deadlock, because that tile's block is already running. `counter` must start
// at zero. Every thread must call this function, as it has a barrier.
__device__ __forceinline__ unsigned take_tile(unsigned *counter) {
    __shared__ unsigned tile;
    if (threadIdx.x == 0) tile = atomicAdd(counter, 1);
    __syncthreads();
    return tile;
}

// Prefetches `address` into the L2 cache. Each block prefetches tile blockIdx.x before it waits for `take_tile`,
// because whichever block gets that tile starts at about the same time.
__device__ __forceinline__ void prefetch(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

// The elements of one 16-byte load or store.
template <class T> struct alignas(16) Vector {
    static constexpr unsigned ITEMS = 16 / sizeof(T);
    T at[ITEMS];
};

__device__ __forceinline__ bool is_aligned(const void *start) { return reinterpret_cast<size_t>(start) % 16 == 0; }

// Loads the vector that starts at `first` one element at a time, so it needs no alignment. Elements from `len` on
// become `padding`. Element i is `values[i * stride]`.
template <class T>
__device__ __forceinline__ Vector<T> load_guarded(
    const T *values, unsigned first, unsigned len, T padding, size_t stride = 1
) {
    Vector<T> vector;
#pragma unroll
    for (unsigned i = 0; i < vector.ITEMS; ++i) {
        vector.at[i] = first + i < len ? values[(first + i) * stride] : padding;
    }
    return vector;
}

// The inclusive prefix sum over the warp's lanes. All 32 lanes must call it.
template <class T> __device__ __forceinline__ T warp_inclusive_sum(T value) {
#pragma unroll
    for (unsigned offset = 1; offset < 32; offset *= 2) {
        const T other = __shfl_up_sync(FULL_MASK, value, offset);
        if (threadIdx.x % 32 >= offset) value += other;
    }
    return value;
}
