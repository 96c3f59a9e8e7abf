// Gathering by index, and finding where each key's run starts in a sorted array.

#include "move.cuh"

constexpr unsigned THREADS = 256;
constexpr unsigned TILE = 4 * THREADS;

// `limit` is the number of values. Each index must be below it.
struct Indices {
    unsigned capacity, limit, element_bytes;
};

__global__ void __launch_bounds__(THREADS) gather(
    Indices job,
    const unsigned *count,
    u64 *overflow,
    const unsigned *indices,
    const void *values,
    void *gathered,
    u64 *report
) {
    const unsigned len = element_count(job.capacity, count, overflow);
    const unsigned start = blockIdx.x * TILE;
    if (start >= len) return;
    long long bad_index = -1;
    move_elements<THREADS>(gathered, values, job.element_bytes, min(len - start, TILE), [&](unsigned i) {
        const unsigned index = indices[start + i];
        if (index >= job.limit) bad_index = index;
        return Move{start + i, index < job.limit ? index : NOWHERE};
    });
    if (bad_index >= 0) write_report(report, bad_index, job.limit);
}

// `limit` is the number of starts. Each key must be below it, once it is shifted right by `shift` bits.
struct Runs {
    unsigned capacity, limit, shift;
};

// Thread i checks key i, and finds start i by binary search.
template <class Key>
__global__ void __launch_bounds__(THREADS) run_starts(
    Runs job,
    const unsigned *count,
    u64 *overflow,
    const Key *keys,
    unsigned *starts,
    u64 *too_large,
    u64 *unsorted
) {
    const unsigned len = element_count(job.capacity, count, overflow);
    const unsigned i = blockIdx.x * THREADS + threadIdx.x;
    const auto key = [&](unsigned index) { return keys[index] >> job.shift; };
    if (i + 1 == len && key(i) >= job.limit) write_report(too_large, min(key(i), Key(~0u)), job.limit);
    if (i + 1 < len && key(i) > key(i + 1)) write_report(unsorted, i + 1, len);
    if (i >= job.limit) return;

    unsigned low = 0;
    unsigned high = len;
    while (low < high) {
        const unsigned middle = (low + high) / 2;
        if (key(middle) < i) low = middle + 1;
        else high = middle;
    }
    starts[i] = low;
}

template __global__ void run_starts(Runs, const unsigned *, u64 *, const unsigned *, unsigned *, u64 *, u64 *);
template __global__ void run_starts(Runs, const unsigned *, u64 *, const u64 *, unsigned *, u64 *, u64 *);
