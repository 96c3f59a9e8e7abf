// Reductions to a sum, a minimum or a maximum. Each block leaves a partial result in the scratch memory, and a second
// launch of one block combines those. A small input needs only one launch of one block.
//
// Vectors are reduced one component at a time, so each of those blocks becomes a group with a block for each component.
// A group's blocks are adjacent in the grid, so they read a tile at about the same time, and share it in the cache.
//
// The file that includes this one defines HAS_VECTORS.
#pragma once

#include "common.cuh"

constexpr unsigned THREADS = 256;
constexpr unsigned ROWS = 4;

// The first three fields are an `Order`. A sum is passed the ascending order, whose `flip` is the sign bit if the
// integer type is signed.
struct Reduce {
    u64 flip, flip_if_negative, nans;
    unsigned capacity;
    // Whether the launch reads partial results from the scratch memory, and whether it writes them there.
    unsigned char is_from_scratch, is_to_scratch;
    // The number of components in each element, which is 1 unless the elements are vectors.
    unsigned short components;
};

// Each of the following operations converts a `Value` to a `Partial` with `to_partial`, combines two of those with
// `combine`, and converts the final one back with `to_value`. `fits` says whether that conversion is exact. `identity`
// is the value that changes no result.
template <class T> struct FloatSum {
    typedef T Value;
    typedef T Partial;
    __device__ FloatSum(const Reduce &) {}
    __device__ T identity() const { return 0; }
    __device__ T to_partial(T value) const { return value; }
    __device__ T combine(T first, T second) const { return first + second; }
    __device__ bool fits(T) const { return true; }
    __device__ T to_value(T sum) const { return sum; }
};

// The partial sums are twice as wide as the integers, so they are exact.
template <class Bits, class Wide> struct IntegerSum {
    typedef Bits Value;
    typedef Wide Partial;
    Bits sign;

    __device__ IntegerSum(const Reduce &job) : sign(job.flip) {}
    __device__ Bits identity() const { return 0; }
    __device__ Wide to_partial(Bits value) const { return Wide(value ^ sign) - sign; }
    __device__ Wide combine(Wide first, Wide second) const { return first + second; }
    __device__ bool fits(Wide sum) const { return to_partial(to_value(sum)) == sum; }
    __device__ Bits to_value(Wide sum) const { return Bits(sum); }
};

// Finds the number that comes last in an order. NaNs get the least key, so they never win.
template <class Bits> struct Extreme {
    typedef Bits Value;
    typedef Bits Partial;
    Order<Bits> order;

    __device__ Extreme(const Reduce &job) : order{Bits(job.flip), Bits(job.flip_if_negative), Bits(job.nans)} {}
    __device__ Bits identity() const { return order.bits(0); }
    __device__ Bits to_partial(Bits bits) const { return order.is_nan(order.key(bits)) ? 0 : order.key(bits); }
    __device__ Bits combine(Bits first, Bits second) const { return max(first, second); }
    __device__ bool fits(Bits) const { return true; }
    __device__ Bits to_value(Bits key) const { return order.bits(key); }
};

template <class T> __device__ __forceinline__ T shuffle_xor(T value, unsigned offset) {
    return __shfl_xor_sync(FULL_MASK, value, offset);
}
__device__ __forceinline__ __uint128_t shuffle_xor(__uint128_t value, unsigned offset) {
    return __uint128_t(shuffle_xor(u64(value >> 64), offset)) << 64 | shuffle_xor(u64(value), offset);
}

// Reduces this thread's share of one component, in a grid-stride loop over the tiles. `values` points to that component
// of the first element.
template <class Operation, class T>
__device__ __forceinline__ typename Operation::Partial reduce_values(
    const Operation &operation, const T *values, unsigned len, unsigned components
) {
    constexpr unsigned ITEMS = Vector<T>::ITEMS;
    constexpr unsigned ROW = THREADS * ITEMS;
    constexpr unsigned TILE = ROWS * ROW;
    const T identity = operation.identity();
    auto partial = operation.to_partial(identity);
    const unsigned group = blockIdx.x / components, groups = gridDim.x / components;
    for (unsigned start = group * TILE; start < len; start += groups * TILE) {
        const unsigned first = start + threadIdx.x * ITEMS;
        Vector<T> rows[ROWS];
        if (len - start >= TILE && !HAS_VECTORS && is_aligned(values)) {
#pragma unroll
            for (unsigned row = 0; row < ROWS; ++row) {
                rows[row] = *reinterpret_cast<const Vector<T> *>(values + first + row * ROW);
            }
        } else {
#pragma unroll
            for (unsigned row = 0; row < ROWS; ++row) {
                rows[row] = load_guarded(values, first + row * ROW, len, identity, components);
            }
        }
        auto in_tile = operation.to_partial(rows[0].at[0]);
#pragma unroll
        for (unsigned i = 1; i < ROWS * ITEMS; ++i) {
            in_tile = operation.combine(in_tile, operation.to_partial(rows[i / ITEMS].at[i % ITEMS]));
        }
        partial = operation.combine(partial, in_tile);
    }
    return partial;
}

// `wrapped` receives the report of an integer sum that does not fit. It is null if that is not an error. The first
// launch must have at most ROWS * THREADS groups, because the second reads no more partial results than that.
template <class Operation>
__global__ void __launch_bounds__(THREADS) reduce(
    Reduce job, const unsigned *count, u64 *overflow, const void *values, void *result, void *scratch, u64 *wrapped
) {
    typedef typename Operation::Value T;
    typedef typename Operation::Partial Partial;
    const Operation operation(job);
    const unsigned len = element_count(job.capacity, count, overflow);
    const unsigned components = HAS_VECTORS ? job.components : 1;
    const unsigned component = blockIdx.x % components;
    Partial *const partials = static_cast<Partial *>(scratch);

    Partial partial = operation.to_partial(operation.identity());
    if (job.is_from_scratch) {
        const Partial identity = partial;
#pragma unroll
        for (unsigned row = 0; row < ROWS; ++row) {
            const unsigned i = row * THREADS + threadIdx.x;
            partial = operation.combine(partial, i < len ? partials[i * components + component] : identity);
        }
    } else {
        partial = reduce_values(operation, static_cast<const T *>(values) + component, len, components);
    }

    __shared__ Partial warps[THREADS / 32];
#pragma unroll
    for (unsigned offset = 16; offset > 0; offset /= 2) {
        partial = operation.combine(partial, shuffle_xor(partial, offset));
    }
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = partial;
    __syncthreads();
    if (threadIdx.x > 0) return;
#pragma unroll
    for (unsigned warp = 1; warp < THREADS / 32; ++warp) partial = operation.combine(partial, warps[warp]);
    if (job.is_to_scratch) {
        partials[blockIdx.x] = partial;
        return;
    }
    static_cast<T *>(result)[component] = operation.to_value(partial);
    if (wrapped && !operation.fits(partial)) write_report(wrapped, 0, 0);
}

struct Sum32 : IntegerSum<unsigned, u64> {
    using IntegerSum::IntegerSum;
};
struct Sum64 : IntegerSum<u64, __uint128_t> {
    using IntegerSum::IntegerSum;
};

#define REDUCE(Operation) \
    template __global__ void reduce<Operation>(Reduce, const unsigned *, u64 *, const void *, void *, void *, u64 *);
REDUCE(Sum32)
REDUCE(Sum64)
REDUCE(FloatSum<float>)
REDUCE(FloatSum<double>)
REDUCE(Extreme<unsigned>)
REDUCE(Extreme<u64>)
