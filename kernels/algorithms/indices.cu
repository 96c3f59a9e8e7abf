// Following indices, and finding them in sorted keys.

#include "move.cuh"

constexpr unsigned THREADS = 256;
constexpr unsigned TILE = 4 * THREADS;

// `limit` is how many values, or starts, there are.
struct Indices { unsigned capacity, limit, element_bytes; };

__global__ void __launch_bounds__(THREADS) gather(
    Indices job, const unsigned *count, u64 *overflow, const unsigned *indices, const void *values, void *gathered, u64 *report
) {
    const unsigned len = length(job.capacity, count, overflow), start = blockIdx.x * TILE;
    if (start >= len) return;
    long long wrong = -1;
    move_elements<THREADS>(gathered, values, job.element_bytes, min(len - start, TILE), [&](unsigned i) {
        const unsigned index = indices[start + i];
        if (index >= job.limit) wrong = index;
        return Move{start + i, index < job.limit ? index : NOWHERE};
    });
    if (wrong >= 0) write_report(report, wrong, job.limit);
}

// A thread for each key, which it checks, and for each start, which it searches for.
__global__ void __launch_bounds__(THREADS) run_starts(
    Indices job, const unsigned *count, u64 *overflow, const unsigned *keys, unsigned *starts, u64 *too_large, u64 *unsorted
) {
    const unsigned len = length(job.capacity, count, overflow), i = blockIdx.x * THREADS + threadIdx.x;
    if (i + 1 == len && keys[i] >= job.limit) write_report(too_large, keys[i], job.limit);
    if (i + 1 < len && keys[i] > keys[i + 1]) write_report(unsorted, i + 1, len);
    if (i >= job.limit) return;

    unsigned low = 0, high = len;
    while (low < high) {
        const unsigned middle = (low + high) / 2;
        if (keys[middle] < i) low = middle + 1;
        else high = middle;
    }
    starts[i] = low;
}
