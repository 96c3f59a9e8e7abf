// Running sums, in place and in one pass. Which numbers are added to which depends on their indices alone.

#include "prefix.cuh"

// Tuned on an H200.
constexpr unsigned THREADS = 256;
// A warp has this many rows of 32 vectors, one after another.
constexpr unsigned ROWS = 8;

// Signed integers are added as unsigned ones.
struct Scan { unsigned capacity, is_inclusive, is_signed; };

// Looks for an addition that leaves an integer type's range. The first running sum that does not fit comes from such an
// addition, and there is none unless some sum does not fit. Only the top bits of the two masks mean anything.
struct WrapCheck {
    unsigned carries = 0, signed_overflows = 0;

    // Notes the addition that took a running sum from `before` to `after`.
    template <class T> __device__ __forceinline__ void note(T before, T after) {
        constexpr unsigned SHIFT = 8 * sizeof(T) - 32;
        const unsigned first = before >> SHIFT, second = (after - before) >> SHIFT, sum = after >> SHIFT;
        carries |= (first & second) | ((first | second) & ~sum);
        signed_overflows |= (first ^ sum) & (second ^ sum);
    }
    __device__ void note(float, float) {}
    __device__ void note(double, double) {}

    __device__ bool has_wrapped(bool is_signed) const { return (is_signed ? signed_overflows : carries) >> 31; }
};

// `wrapped` is where to report an integer sum that does not fit. It is null if that is no error.
template <class T>
__global__ void __launch_bounds__(THREADS, 4) scan(Scan job, const unsigned *count, u64 *overflow, T *values, void *scratch, u64 *wrapped) {
    constexpr unsigned LANES = Vector<T>::LANES, ROW = 32 * LANES, TILE = THREADS * ROWS * LANES;
    const unsigned len = length(job.capacity, count, overflow), lane = threadIdx.x % 32;
    if (blockIdx.x * TILE >= len) return;
    const unsigned likely = blockIdx.x * TILE + threadIdx.x * ROWS * LANES;
    if (likely < len) prefetch(values + likely);
    const Tree<T> tree(scratch);
    const unsigned start = tree.tile() * TILE, first = start + threadIdx.x / 32 * ROWS * ROW + lane * LANES;
    const bool is_plain = start + TILE <= len && is_aligned(values);

    // No exclusive sum includes the last value, so that must not be taken for an overflow. It is loaded as zero.
    const unsigned summed = job.is_inclusive ? len : len - 1;
    Vector<T> rows[ROWS];
    if (is_plain) {
#pragma unroll
        for (unsigned row = 0; row < ROWS; ++row) rows[row] = *reinterpret_cast<Vector<T> *>(values + first + row * ROW);
        if (first + (ROWS - 1) * ROW + LANES > summed) rows[ROWS - 1].at[LANES - 1] = 0;
    } else {
#pragma unroll
        for (unsigned row = 0; row < ROWS; ++row) rows[row] = load_each(values, first + row * ROW, summed, T(0));
    }

    // Each value becomes the sum of those before it in the warp.
    T in_warp = 0;
#pragma unroll
    for (unsigned row = 0; row < ROWS; ++row) {
        T own = 0;
#pragma unroll
        for (T &value : rows[row].at) {
            const T before = own;
            own += value;
            value = before;
        }
        const T through = in_warp + scan_warp(own), previous = __shfl_up_sync(ALL_LANES, through, 1);
#pragma unroll
        for (T &value : rows[row].at) value += lane > 0 ? previous : in_warp;
        in_warp = __shfl_sync(ALL_LANES, through, 31);
    }

    const WarpSums<T, THREADS / 32> warps(in_warp);
    if (threadIdx.x == 0) tree.write(0, warps.all);
    const T before_warp = tree.before(warps.all) + warps.before;

    WrapCheck check;
#pragma unroll
    for (unsigned row = 0; row < ROWS; ++row) {
        // The sum through a lane's last value is the sum before the next lane's first. After lane 31 comes the next row.
        const T before_next_row = row + 1 < ROWS ? rows[(row + 1) % ROWS].at[0] : in_warp;
        const T through_lane = __shfl_sync(ALL_LANES, lane == 0 ? before_next_row : rows[row].at[0], (lane + 1) % 32);
        Vector<T> sums;
#pragma unroll
        for (unsigned i = 0; i < LANES; ++i) {
            const T before = before_warp + rows[row].at[i];
            const T through = before_warp + (i + 1 < LANES ? rows[row].at[(i + 1) % LANES] : through_lane);
            check.note(before, through);
            sums.at[i] = job.is_inclusive ? through : before;
        }
        if (is_plain) {
            *reinterpret_cast<Vector<T> *>(values + first + row * ROW) = sums;
            continue;
        }
#pragma unroll
        for (unsigned i = 0; i < LANES; ++i) {
            if (first + row * ROW + i < len) values[first + row * ROW + i] = sums.at[i];
        }
    }
    if (wrapped && __any_sync(ALL_LANES, check.has_wrapped(job.is_signed)) && lane == 0) write_report(wrapped, 0, 0);
}

#define SCAN(T) template __global__ void scan(Scan, const unsigned *, u64 *, T *, void *, u64 *);
SCAN(unsigned)
SCAN(u64)
SCAN(float)
SCAN(double)
