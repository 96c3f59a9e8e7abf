// Sums and extremes. Each block leaves a partial result in the scratch memory, and a second launch of one block joins those.

#include "common.cuh"

constexpr unsigned THREADS = 256;
constexpr unsigned ROWS = 4;

// It starts with an `Order`. For a sum that is the ascending one, whose `flip` is the sign bit of a signed integer.
struct Reduce {
    u64 flip, flip_if_negative, nans;
    unsigned capacity;
    // Whether the input, and whether the output, are the partial results in the scratch memory.
    unsigned short is_from_scratch, is_to_scratch;
};

// An operation turns each `Value` into a `Partial` with `enter`, joins those, and turns the last one back with `leave`.
// `nothing` is a value that changes no result.
template <class T> struct FloatSum {
    typedef T Value;
    typedef T Partial;
    __device__ FloatSum(const Reduce &) {}
    __device__ T nothing() const { return 0; }
    __device__ T enter(T value) const { return value; }
    __device__ T join(T first, T second) const { return first + second; }
    __device__ bool fits(T) const { return true; }
    __device__ T leave(T sum) const { return sum; }
};

// The partial sums are twice as wide as the integers, so they are exact.
template <class Bits, class Wide> struct IntegerSum {
    typedef Bits Value;
    typedef Wide Partial;
    Bits sign;

    __device__ IntegerSum(const Reduce &job) : sign(job.flip) {}
    __device__ Bits nothing() const { return 0; }
    __device__ Wide enter(Bits value) const { return Wide(value ^ sign) - sign; }
    __device__ Wide join(Wide first, Wide second) const { return first + second; }
    __device__ bool fits(Wide sum) const { return enter(leave(sum)) == sum; }
    __device__ Bits leave(Wide sum) const { return Bits(sum); }
};

// The last number in an order. NaNs are given the least key, which leaves them out.
template <class Bits> struct Extreme {
    typedef Bits Value;
    typedef Bits Partial;
    Order<Bits> order;

    __device__ Extreme(const Reduce &job) : order{Bits(job.flip), Bits(job.flip_if_negative), Bits(job.nans)} {}
    __device__ Bits nothing() const { return order.bits(0); }
    __device__ Bits enter(Bits bits) const { return order.is_nan(order.key(bits)) ? 0 : order.key(bits); }
    __device__ Bits join(Bits first, Bits second) const { return max(first, second); }
    __device__ bool fits(Bits) const { return true; }
    __device__ Bits leave(Bits key) const { return order.bits(key); }
};

template <class T> __device__ __forceinline__ T shuffle_xor(T value, unsigned apart) { return __shfl_xor_sync(ALL_LANES, value, apart); }
__device__ __forceinline__ __uint128_t shuffle_xor(__uint128_t value, unsigned apart) {
    return __uint128_t(shuffle_xor(u64(value >> 64), apart)) << 64 | shuffle_xor(u64(value), apart);
}

// Joins this thread's share of the values.
template <class Operation, class T>
__device__ __forceinline__ typename Operation::Partial join_values(const Operation &operation, const T *values, unsigned len) {
    constexpr unsigned LANES = Vector<T>::LANES, ROW = THREADS * LANES, TILE = ROWS * ROW;
    const T nothing = operation.nothing();
    auto own = operation.enter(nothing);
    for (unsigned start = blockIdx.x * TILE; start < len; start += gridDim.x * TILE) {
        const unsigned first = start + threadIdx.x * LANES;
        Vector<T> rows[ROWS];
        if (len - start >= TILE && is_aligned(values)) {
#pragma unroll
            for (unsigned row = 0; row < ROWS; ++row) rows[row] = *reinterpret_cast<const Vector<T> *>(values + first + row * ROW);
        } else {
#pragma unroll
            for (unsigned row = 0; row < ROWS; ++row) rows[row] = load_each(values, first + row * ROW, len, nothing);
        }
        auto in_tile = operation.enter(rows[0].at[0]);
#pragma unroll
        for (unsigned i = 1; i < ROWS * LANES; ++i) in_tile = operation.join(in_tile, operation.enter(rows[i / LANES].at[i % LANES]));
        own = operation.join(own, in_tile);
    }
    return own;
}

// `wrapped` is where to report an integer sum that does not fit. It is null if that is no error. The first launch has at
// most ROWS * THREADS blocks.
template <class Operation>
__global__ void __launch_bounds__(THREADS) reduce(
    Reduce job, const unsigned *count, u64 *overflow, const void *values, void *result, void *scratch, u64 *wrapped
) {
    typedef typename Operation::Value T;
    typedef typename Operation::Partial Partial;
    const Operation operation(job);
    const unsigned len = length(job.capacity, count, overflow);
    Partial *const partials = static_cast<Partial *>(scratch);

    Partial own = operation.enter(operation.nothing());
    if (job.is_from_scratch) {
        const Partial nothing = own;
#pragma unroll
        for (unsigned row = 0; row < ROWS; ++row) {
            const unsigned i = row * THREADS + threadIdx.x;
            own = operation.join(own, i < len ? partials[i] : nothing);
        }
    } else {
        own = join_values(operation, static_cast<const T *>(values), len);
    }

    __shared__ Partial warps[THREADS / 32];
#pragma unroll
    for (unsigned apart = 16; apart > 0; apart /= 2) own = operation.join(own, shuffle_xor(own, apart));
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = own;
    __syncthreads();
    if (threadIdx.x > 0) return;
#pragma unroll
    for (unsigned warp = 1; warp < THREADS / 32; ++warp) own = operation.join(own, warps[warp]);
    if (job.is_to_scratch) {
        partials[blockIdx.x] = own;
        return;
    }
    *static_cast<T *>(result) = operation.leave(own);
    if (wrapped && !operation.fits(own)) write_report(wrapped, 0, 0);
}

struct Sum32 : IntegerSum<unsigned, u64> { using IntegerSum::IntegerSum; };
struct Sum64 : IntegerSum<u64, __uint128_t> { using IntegerSum::IntegerSum; };

#define REDUCE(Operation) \
    template __global__ void reduce<Operation>(Reduce, const unsigned *, u64 *, const void *, void *, void *, u64 *);
REDUCE(Sum32)
REDUCE(Sum64)
REDUCE(FloatSum<float>)
REDUCE(FloatSum<double>)
REDUCE(Extreme<unsigned>)
REDUCE(Extreme<u64>)
