// An exact histogram with bins of equal width. It uses no double-precision arithmetic unless the values are doubles.
//
// `prepare` zeroes the bins, and writes each bin's border, which is its least value, to the scratch memory. `histogram`
// then estimates each value's bin in single precision, never too low, and steps down while the value is below that
// bin's border.

#include "../show/samples.cuh"
#include "borders.cuh"

constexpr unsigned THREADS = 512;
constexpr unsigned SHARED_WORDS = 8192;

// src/algorithms/histogram/range.rs describes the fields.
struct Histogram {
    FloatRange floats;
    IntegerRange integers;
    u64 low, high, prescale, prescaled_low;
    float bins_per_unit;
    unsigned capacity, bins, padding;
};

template <class T> __device__ __forceinline__ T from_bits(u64 bits) {
    T value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// A kernel's `Kind` says how values of one type are binned. A value's `position` is what is compared with the borders,
// and its `distance` from the start of the range is what the estimate is made from.
//
// This kind is for signed and unsigned integers. The position is the offset from the start of the range, which wraps
// round to a large number for a value below the range.
template <class Unsigned, class Wide> struct Integers {
    typedef Unsigned Value;
    typedef Wide Position;

    static __device__ Wide border(const Histogram &job, unsigned bin) { return job.integers.border(bin, job.bins); }
    static __device__ Wide position(const Histogram &job, Unsigned value) {
        return Unsigned(value - Unsigned(job.low));
    }
    static __device__ bool is_in_range(const Histogram &job, Wide position) {
        return position <= Unsigned(job.high - job.low);
    }
    static __device__ float distance(const Histogram &, Wide position) { return position; }
};

// The kind for floats, whose position is the value itself.
template <class Stored, class Wide> struct Floats {
    typedef Stored Value;
    typedef Wide Position;

    static __device__ Wide border(const Histogram &job, unsigned bin) {
        if (bin == 0) return from_bits<Wide>(job.low);
        if (sizeof(Wide) == 4) return from_bits<Wide>(job.floats.border<unsigned, 24, -149>(bin, job.bins));
        return from_bits<Wide>(job.floats.border<u64, 53, -1074>(bin, job.bins));
    }
    static __device__ Wide position(const Histogram &, Stored value) { return widen(value); }
    static __device__ bool is_in_range(const Histogram &job, Wide value) {
        return from_bits<Wide>(job.low) <= value && value <= from_bits<Wide>(job.high);
    }
    static __device__ float distance(const Histogram &job, Wide value) {
        return fma(value, from_bits<Wide>(job.prescale), -from_bits<Wide>(job.prescaled_low));
    }
};

template <class Kind> __global__ void prepare(Histogram job, unsigned *bins, void *scratch) {
    const unsigned bin = blockIdx.x * blockDim.x + threadIdx.x;
    if (bin >= job.bins) return;
    bins[bin] = 0;
    static_cast<typename Kind::Position *>(scratch)[bin] = Kind::border(job, bin);
}

// Calls `add` with the value's bin, if it has one.
template <class Kind, class Add>
__device__ __forceinline__ void with_bin(
    const Histogram &job, const void *scratch, typename Kind::Value value, Add add
) {
    const auto *const borders = static_cast<const typename Kind::Position *>(scratch);
    const auto position = Kind::position(job, value);
    if (!Kind::is_in_range(job, position)) return;
    unsigned bin = min(unsigned(Kind::distance(job, position) * job.bins_per_unit), job.bins - 1);
    // The first border is the start of the range, so this ends there at the latest.
    while (position < __ldg(borders + bin)) --bin;
    add(bin);
}

// Calls `visit` with each of this thread's values, in a grid-stride loop that loads two vectors ahead. `start` is
// called once, while the first loads are in flight.
template <class T, class Start, class Visit>
__device__ __forceinline__ void for_each_value(const T *values, unsigned len, Start start, Visit visit) {
    constexpr unsigned ITEMS = Vector<T>::ITEMS;
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x;
    const unsigned threads = gridDim.x * THREADS;
    const unsigned head = min(len, unsigned(0 - reinterpret_cast<size_t>(values)) % 16 / unsigned(sizeof(T)));
    const unsigned vectors = (len - head) / ITEMS;
    const auto load = [&](unsigned i) {
        return i < vectors ? reinterpret_cast<const uint4 *>(values + head)[i] : uint4();
    };

    uint4 next = load(thread);
    uint4 after_next = load(thread + threads);
    start();
    for (unsigned i = thread; i < vectors; i += threads) {
        const unsigned words[] = {next.x, next.y, next.z, next.w};
        next = after_next;
        after_next = load(i + 2 * threads);
#pragma unroll
        for (unsigned byte = 0; byte < 16; byte += sizeof(T)) {
            const u64 low = words[byte / 4] >> 8 * (byte % 4);
            visit(from_bits<T>(sizeof(T) == 8 ? u64(words[byte / 4 | 1]) << 32 | low : low));
        }
    }
    // The remaining values are those before the first aligned vector and after the last.
    if (thread < len - ITEMS * vectors) visit(values[thread < head ? thread : thread + ITEMS * vectors]);
}

// If the bins fit in shared memory, each block counts into a privatised histogram there, and adds it to `bins` at the
// end. That histogram has up to 32 interleaved copies, which spread a warp's lanes over the banks. Bytes are counted by
// value, and only the 256 totals are binned.
template <class Kind>
__global__ void __launch_bounds__(THREADS) histogram(
    Histogram job, const unsigned *count, u64 *overflow, const void *input, unsigned *bins, void *scratch
) {
    typedef typename Kind::Value T;
    constexpr bool BY_VALUE = sizeof(T) == 1;
    __shared__ unsigned counts[SHARED_WORDS];
    const T *const values = static_cast<const T *>(input);
    const unsigned len = element_count(job.capacity, count, overflow);
    const unsigned slots = BY_VALUE ? 256 : job.bins;
    if (slots > SHARED_WORDS) {
        const auto add = [&](unsigned bin) { atomicAdd(bins + bin, 1); };
        return for_each_value(values, len, [] {}, [&](T value) { with_bin<Kind>(job, scratch, value, add); });
    }

    const unsigned copies = min(32u, SHARED_WORDS >> (32 - __clz(slots - 1)));
    const unsigned copy = threadIdx.x & (copies - 1);
    const auto clear = [&] {
        for (unsigned i = threadIdx.x; i < slots * copies; i += THREADS) counts[i] = 0;
        __syncthreads();
    };
    const auto add = [&](unsigned slot) { atomicAdd(&counts[slot * copies + copy], 1); };
    for_each_value(values, len, clear, [&](T value) {
        if constexpr (BY_VALUE) add(value);
        else with_bin<Kind>(job, scratch, value, add);
    });
    __syncthreads();

    for (unsigned slot = threadIdx.x; slot < slots; slot += THREADS) {
        unsigned total = 0;
#pragma unroll 8
        for (unsigned i = 0; i < copies; ++i) total += counts[slot * copies + (copy ^ i)];
        if (total == 0) continue;
        if constexpr (BY_VALUE) with_bin<Kind>(job, scratch, slot, [&](unsigned bin) { atomicAdd(bins + bin, total); });
        else atomicAdd(bins + slot, total);
    }
}

struct Int8 : Integers<unsigned char, unsigned> {};
struct Int16 : Integers<unsigned short, unsigned> {};
struct Int32 : Integers<unsigned, unsigned> {};
struct Int64 : Integers<u64, u64> {};
struct Float16 : Floats<F16, float> {};
struct BFloat16 : Floats<Bf16, float> {};
struct Float32 : Floats<float, float> {};
struct Float64 : Floats<double, double> {};

#define PREPARE(Kind) template __global__ void prepare<Kind>(Histogram, unsigned *, void *);
PREPARE(Int32)
PREPARE(Int64)
PREPARE(Float32)
PREPARE(Float64)

#define HISTOGRAM(Kind) \
    template __global__ void histogram<Kind>(Histogram, const unsigned *, u64 *, const void *, unsigned *, void *);
HISTOGRAM(Int8)
HISTOGRAM(Int16)
HISTOGRAM(Int32)
HISTOGRAM(Int64)
HISTOGRAM(Float16)
HISTOGRAM(BFloat16)
HISTOGRAM(Float32)
HISTOGRAM(Float64)
