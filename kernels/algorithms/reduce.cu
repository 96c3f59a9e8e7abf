// Sums and extremes. Each block leaves one result, and a second launch of one block takes those as its values.

#include "common.cuh"

constexpr unsigned THREADS = 256;
constexpr unsigned ROWS = 4;

// For extremes: an `Order`, the key that no elements give, and the bits of infinity, or all ones for integers.
struct Reduce {
    u64 flip, flip_if_negative, least, infinity;
    unsigned capacity;
    // Whether the values, and whether the result, are the blocks' results in the scratch memory.
    unsigned short is_from_scratch, is_to_scratch;
};

template <class T> struct Sum {
    typedef T Value;
    __device__ Sum(const Reduce &) {}
    __device__ T nothing() const { return 0; }
    __device__ T enter(T value) const { return value; }
    __device__ T join(T first, T second) const { return first + second; }
    __device__ T leave(T sum) const { return sum; }
};

// The last in an order, with NaNs left out.
template <class Bits> struct Extreme {
    typedef Bits Value;
    Order<Bits> order;
    Bits least, infinity;

    __device__ Extreme(const Reduce &job) : order{Bits(job.flip), Bits(job.flip_if_negative)}, least(job.least), infinity(job.infinity) {}
    __device__ Bits nothing() const { return order.bits(least); }
    __device__ Bits enter(Bits bits) const { return (bits & ~Bits(0) >> 1) > infinity ? least : order.key(bits); }
    __device__ Bits join(Bits first, Bits second) const { return max(first, second); }
    __device__ Bits leave(Bits key) const { return order.bits(key); }
};

template <class Operation>
__global__ void __launch_bounds__(THREADS) reduce(Reduce job, const unsigned *count, const void *input, void *output, void *scratch) {
    typedef typename Operation::Value T;
    constexpr unsigned LANES = Vector<T>::LANES, ROW = THREADS * LANES, TILE = ROWS * ROW;
    const Operation operation(job);
    const T *const values = static_cast<const T *>(job.is_from_scratch ? scratch : input), nothing = operation.nothing();
    const unsigned len = length(job.capacity, count);

    T own = operation.enter(nothing);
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
        T in_tile = operation.enter(rows[0].at[0]);
#pragma unroll
        for (unsigned i = 1; i < ROWS * LANES; ++i) in_tile = operation.join(in_tile, operation.enter(rows[i / LANES].at[i % LANES]));
        own = operation.join(own, in_tile);
    }

    __shared__ T warps[THREADS / 32];
#pragma unroll
    for (unsigned apart = 16; apart > 0; apart /= 2) own = operation.join(own, __shfl_xor_sync(ALL_LANES, own, apart));
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = own;
    __syncthreads();
    if (threadIdx.x > 0) return;
#pragma unroll
    for (unsigned warp = 1; warp < THREADS / 32; ++warp) own = operation.join(own, warps[warp]);
    static_cast<T *>(job.is_to_scratch ? scratch : output)[blockIdx.x] = operation.leave(own);
}

#define REDUCE(Operation) template __global__ void reduce<Operation>(Reduce, const unsigned *, const void *, void *, void *);
REDUCE(Sum<unsigned>)
REDUCE(Sum<u64>)
REDUCE(Sum<float>)
REDUCE(Sum<double>)
REDUCE(Extreme<unsigned>)
REDUCE(Extreme<u64>)
