// Running sums, in place and in one pass. Which numbers are added to which depends on their indices alone.

#include "prefix.cuh"

// Tuned on an H200.
constexpr unsigned THREADS = 256;
// A warp has this many rows of 32 vectors, one after another.
constexpr unsigned ROWS = 8;

struct Scan { unsigned capacity, is_inclusive; };

template <class T> __global__ void __launch_bounds__(THREADS) scan(Scan job, const unsigned *count, T *values, void *scratch) {
    constexpr unsigned LANES = Vector<T>::LANES, ROW = 32 * LANES, TILE = THREADS * ROWS * LANES;
    const unsigned len = length(job.capacity, count), start = blockIdx.x * TILE, lane = threadIdx.x % 32;
    if (start >= len) return;
    const unsigned first = start + threadIdx.x / 32 * ROWS * ROW + lane * LANES;
    const bool is_plain = len - start >= TILE && is_aligned(values);

    Vector<T> rows[ROWS];
    if (is_plain) {
#pragma unroll
        for (unsigned row = 0; row < ROWS; ++row) rows[row] = *reinterpret_cast<Vector<T> *>(values + first + row * ROW);
    } else {
#pragma unroll
        for (unsigned row = 0; row < ROWS; ++row) rows[row] = load_each(values, first + row * ROW, len, T(0));
    }

    T in_warp = 0;
#pragma unroll
    for (unsigned row = 0; row < ROWS; ++row) {
        T own = 0;
#pragma unroll
        for (T &value : rows[row].at) {
            const T before = own;
            own += value;
            value = job.is_inclusive ? own : before;
        }
        const T through = in_warp + scan_warp(own), previous = __shfl_up_sync(ALL_LANES, through, 1);
#pragma unroll
        for (T &value : rows[row].at) value += lane > 0 ? previous : in_warp;
        in_warp = __shfl_sync(ALL_LANES, through, 31);
    }

    const WarpSums<T, THREADS / 32> warps(in_warp);
    const Tree<T> tree(scratch);
    if (threadIdx.x == 0) tree.write(0, warps.all);
    const T before = tree.before(warps.all) + warps.before;

#pragma unroll
    for (unsigned row = 0; row < ROWS; ++row) {
#pragma unroll
        for (T &value : rows[row].at) value += before;
        if (is_plain) {
            *reinterpret_cast<Vector<T> *>(values + first + row * ROW) = rows[row];
            continue;
        }
#pragma unroll
        for (unsigned i = 0; i < LANES; ++i) {
            if (first + row * ROW + i < len) values[first + row * ROW + i] = rows[row].at[i];
        }
    }
}

template __global__ void scan(Scan, const unsigned *, unsigned *, void *);
template __global__ void scan(Scan, const unsigned *, u64 *, void *);
template __global__ void scan(Scan, const unsigned *, float *, void *);
template __global__ void scan(Scan, const unsigned *, double *, void *);
