// What the algorithms' kernels share. src/algorithms/ launches them, and has the same sizes of blocks and tiles.
#pragma once

typedef unsigned long long u64;

constexpr unsigned ALL_LANES = ~0u;

// How many elements an operand has: all that it holds, or as many of those as a list's count says.
__device__ __forceinline__ unsigned length(unsigned capacity, const unsigned *count) {
    return count ? min(*count, capacity) : capacity;
}

// Makes unsigned integers that compare as the numbers with these bits are to.
template <class Bits> struct Order {
    Bits flip, flip_if_negative;

    __device__ __forceinline__ Bits of_sign(Bits bits) const { return (0 - (bits >> (8 * sizeof(Bits) - 1))) & flip_if_negative; }
    __device__ __forceinline__ Bits key(Bits bits) const { return bits ^ of_sign(bits) ^ flip; }
    // The second mask never has the sign.
    __device__ __forceinline__ Bits bits(Bits key) const { return key ^ flip ^ of_sign(key ^ flip); }
};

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

// Tells the host of a value that is beyond a limit. src/host/reports.rs reads it.
__device__ __forceinline__ void tell(u64 *report, unsigned value, unsigned limit) {
    *static_cast<volatile u64 *>(report) = u64(value) << 32 | 1u << 31 | limit;
}
