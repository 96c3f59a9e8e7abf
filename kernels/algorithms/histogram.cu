// Adds to bins that start as zeroes. Each block counts in shared memory first, if the bins fit there.

#include "../show/samples.cuh"
#include "common.cuh"

constexpr unsigned THREADS = 512;
constexpr unsigned SHARED_WORDS = 8192;

struct Histogram {
    double low, high, span;
    unsigned capacity, bins, sample, padding;
};

// Each rounding is spelled out, as the CPU's code must pick the same bin.
__device__ __forceinline__ void add(const Histogram &job, unsigned *bins, double value, unsigned times) {
    if (!(job.low <= value && value <= job.high)) return;
    const double place = __ddiv_rn(__dmul_rn(__dsub_rn(value, job.low), job.bins), job.span);
    atomicAdd(bins + min(unsigned(place), job.bins - 1), times);
}

__global__ void __launch_bounds__(THREADS) histogram(Histogram job, const unsigned *count, const void *values, unsigned *bins) {
    __shared__ unsigned counts[SHARED_WORDS];
    const unsigned len = length(job.capacity, count), shared = job.bins <= SHARED_WORDS ? job.bins : 0;
    for (unsigned bin = threadIdx.x; bin < shared; bin += THREADS) counts[bin] = 0;
    __syncthreads();
    for (unsigned i = blockIdx.x * THREADS + threadIdx.x; i < len; i += gridDim.x * THREADS) {
        const double value = load_any(job.sample, values, i);
        if (shared) add(job, counts, value, 1);
        else add(job, bins, value, 1);
    }
    __syncthreads();
    for (unsigned bin = threadIdx.x; bin < shared; bin += THREADS) {
        if (counts[bin]) atomicAdd(bins + bin, counts[bin]);
    }
}

// Counts each of the 256 values, and only then finds their bins. Each lane has counts in a bank of its own.
__global__ void __launch_bounds__(THREADS) histogram_of_bytes(Histogram job, const unsigned *count, const void *values, unsigned *bins) {
    __shared__ unsigned counts[256][32];
    const unsigned char *const bytes = static_cast<const unsigned char *>(values);
    const unsigned len = length(job.capacity, count), lane = threadIdx.x % 32, thread = blockIdx.x * THREADS + threadIdx.x;
    const unsigned head = min(len, unsigned(0 - reinterpret_cast<size_t>(bytes)) % 16), vectors = (len - head) / 16;
    const auto load = [&](unsigned i) { return i < vectors ? reinterpret_cast<const Vector<unsigned> *>(bytes + head)[i] : Vector<unsigned>(); };

    Vector<unsigned> next = load(thread);
#pragma unroll
    for (unsigned value = 0; value < 256; value += THREADS / 32) counts[value + threadIdx.x / 32][lane] = 0;
    __syncthreads();
    for (unsigned i = thread; i < vectors; i += gridDim.x * THREADS) {
        const Vector<unsigned> words = next;
        next = load(i + gridDim.x * THREADS);
#pragma unroll
        for (unsigned byte = 0; byte < 16; ++byte) atomicAdd(&counts[words.at[byte / 4] >> 8 * (byte % 4) & 255][lane], 1);
    }
    // The bytes on either side of the vectors.
    if (thread < len - 16 * vectors) atomicAdd(&counts[bytes[thread < head ? thread : thread + 16 * vectors]][lane], 1);
    __syncthreads();

    if (threadIdx.x >= 256) return;
    unsigned times = 0;
#pragma unroll
    for (unsigned i = 0; i < 32; ++i) times += counts[threadIdx.x][lane ^ i];
    if (times) add(job, bins, threadIdx.x, times);
}
