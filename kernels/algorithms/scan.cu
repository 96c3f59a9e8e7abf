// Prefix sums, in place and in a single pass. The order of the additions depends only on the elements' indices, so sums
// of floats are the same on each run.

#include "prefix.cuh"

// Tuned on an H200.
constexpr unsigned THREADS = 256;
// Each warp scans this many consecutive rows. A row has one 16-byte vector for each lane.
constexpr unsigned ROWS = 8;

// Signed integers are added as unsigned ones, so `is_signed` matters only for detecting overflow.
struct Scan {
    unsigned capacity, is_inclusive, is_signed;
};

// Detects an addition that overflows an integer type. The first prefix sum that does not fit comes from such an
// addition, and no addition overflows if every sum fits. Only the top bit of each mask is meaningful.
struct OverflowCheck {
    unsigned carries = 0;
    unsigned signed_overflows = 0;

    // Notes the addition that took a running sum from `before` to `after`.
    template <class T> __device__ __forceinline__ void note(T before, T after) {
        constexpr unsigned SHIFT = 8 * sizeof(T) - 32;
        const unsigned first = before >> SHIFT;
        const unsigned second = (after - before) >> SHIFT;
        const unsigned sum = after >> SHIFT;
        carries |= (first & second) | ((first | second) & ~sum);
        signed_overflows |= (first ^ sum) & (second ^ sum);
    }
    __device__ void note(float, float) {}
    __device__ void note(double, double) {}

    __device__ bool has_wrapped(bool is_signed) const { return (is_signed ? signed_overflows : carries) >> 31; }
};

// `wrapped` receives the report of an integer sum that does not fit. It is null if that is not an error.
template <class T>
__global__ void __launch_bounds__(THREADS, 4) scan(
    Scan job, const unsigned *count, u64 *overflow, T *values, void *scratch, u64 *wrapped
) {
    constexpr unsigned ITEMS = Vector<T>::ITEMS;
    constexpr unsigned ROW = 32 * ITEMS;
    constexpr unsigned TILE = THREADS * ROWS * ITEMS;
    const unsigned len = element_count(job.capacity, count, overflow);
    const unsigned lane = threadIdx.x % 32;
    if (blockIdx.x * TILE >= len) return;
    const unsigned prefetch_index = blockIdx.x * TILE + threadIdx.x * ROWS * ITEMS;
    if (prefetch_index < len) prefetch(values + prefetch_index);
    const LookBackTree<T> tree(scratch);
    const unsigned start = tree.tile() * TILE;
    const unsigned first = start + threadIdx.x / 32 * ROWS * ROW + lane * ITEMS;
    const bool is_vectorised = start + TILE <= len && is_aligned(values);

    // No exclusive sum includes the last value, so it is loaded as zero. Adding it could report a false overflow.
    const unsigned summed_len = job.is_inclusive ? len : len - 1;
    Vector<T> rows[ROWS];
    if (is_vectorised) {
#pragma unroll
        for (unsigned row = 0; row < ROWS; ++row) {
            rows[row] = *reinterpret_cast<Vector<T> *>(values + first + row * ROW);
        }
        if (first + (ROWS - 1) * ROW + ITEMS > summed_len) rows[ROWS - 1].at[ITEMS - 1] = 0;
    } else {
#pragma unroll
        for (unsigned row = 0; row < ROWS; ++row) rows[row] = load_guarded(values, first + row * ROW, summed_len, T(0));
    }

    // Each value becomes the sum of those before it in the warp.
    T warp_sum = 0;
#pragma unroll
    for (unsigned row = 0; row < ROWS; ++row) {
        T thread_sum = 0;
#pragma unroll
        for (T &value : rows[row].at) {
            const T exclusive = thread_sum;
            thread_sum += value;
            value = exclusive;
        }
        const T inclusive = warp_sum + warp_inclusive_sum(thread_sum);
        const T previous = __shfl_up_sync(FULL_MASK, inclusive, 1);
#pragma unroll
        for (T &value : rows[row].at) value += lane > 0 ? previous : warp_sum;
        warp_sum = __shfl_sync(FULL_MASK, inclusive, 31);
    }

    const WarpSums<T, THREADS / 32> warps(warp_sum);
    if (threadIdx.x == 0) tree.write(0, warps.total);
    const T warp_prefix = tree.exclusive_prefix(warps.total) + warps.before;

    OverflowCheck check;
#pragma unroll
    for (unsigned row = 0; row < ROWS; ++row) {
        // The inclusive sum of a lane's last value is the exclusive sum of the next lane's first value. Lane 31 is
        // followed by lane 0 of the next row.
        const T next_row_prefix = row + 1 < ROWS ? rows[(row + 1) % ROWS].at[0] : warp_sum;
        const T lane_inclusive = __shfl_sync(FULL_MASK, lane == 0 ? next_row_prefix : rows[row].at[0], (lane + 1) % 32);
        Vector<T> sums;
#pragma unroll
        for (unsigned i = 0; i < ITEMS; ++i) {
            const T exclusive = warp_prefix + rows[row].at[i];
            const T inclusive = warp_prefix + (i + 1 < ITEMS ? rows[row].at[(i + 1) % ITEMS] : lane_inclusive);
            check.note(exclusive, inclusive);
            sums.at[i] = job.is_inclusive ? inclusive : exclusive;
        }
        if (is_vectorised) {
            *reinterpret_cast<Vector<T> *>(values + first + row * ROW) = sums;
            continue;
        }
#pragma unroll
        for (unsigned i = 0; i < ITEMS; ++i) {
            if (first + row * ROW + i < len) values[first + row * ROW + i] = sums.at[i];
        }
    }
    if (wrapped && __any_sync(FULL_MASK, check.has_wrapped(job.is_signed)) && lane == 0) write_report(wrapped, 0, 0);
}

#define SCAN(T) template __global__ void scan(Scan, const unsigned *, u64 *, T *, void *, u64 *);
SCAN(unsigned)
SCAN(u64)
SCAN(float)
SCAN(double)
