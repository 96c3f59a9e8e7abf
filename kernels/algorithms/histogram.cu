// Counts values in equal bins, exactly, and with no double-precision arithmetic unless the values are doubles.
//
// `prepare` zeroes the bins, and writes the least value of each to the scratch memory. `histogram` then estimates each
// value's bin in single precision, never too low, and steps down while the value is below the bin's least.

#include "../show/samples.cuh"
#include "borders.cuh"

constexpr unsigned THREADS = 512;
constexpr unsigned SHARED_WORDS = 8192;

// The fields are as src/algorithms/histogram/range.rs describes them.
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

// Integers of either signedness. Their position is their distance from the start of the range, which wraps round to a
// large one for those below it.
template <class Unsigned, class Wide> struct Integers {
    typedef Unsigned Value;
    typedef Wide Position;

    static __device__ Wide border(const Histogram &job, unsigned bin) { return job.integers.border(bin, job.bins); }
    static __device__ Wide position(const Histogram &job, Unsigned value) { return Unsigned(value - Unsigned(job.low)); }
    static __device__ bool is_in_range(const Histogram &job, Wide position) { return position <= Unsigned(job.high - job.low); }
    static __device__ float distance(const Histogram &, Wide position) { return position; }
};

// A float's position is its value.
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
__device__ __forceinline__ void with_bin(const Histogram &job, const void *scratch, typename Kind::Value value, Add add) {
    const auto *const borders = static_cast<const typename Kind::Position *>(scratch);
    const auto position = Kind::position(job, value);
    if (!Kind::is_in_range(job, position)) return;
    unsigned bin = min(unsigned(Kind::distance(job, position) * job.bins_per_unit), job.bins - 1);
    // The first border is the start of the range, so this ends there at the latest.
    while (position < __ldg(borders + bin)) --bin;
    add(bin);
}

// Gives `visit` each of this thread's values. `start` runs while the first load is under way.
template <class T, class Start, class Visit>
__device__ __forceinline__ void for_each_value(const T *values, unsigned len, Start start, Visit visit) {
    constexpr unsigned LANES = Vector<T>::LANES;
    const unsigned thread = blockIdx.x * THREADS + threadIdx.x, threads = gridDim.x * THREADS;
    const unsigned head = min(len, unsigned(0 - reinterpret_cast<size_t>(values)) % 16 / unsigned(sizeof(T)));
    const unsigned vectors = (len - head) / LANES;
    const auto load = [&](unsigned i) { return i < vectors ? reinterpret_cast<const uint4 *>(values + head)[i] : uint4(); };

    uint4 next = load(thread), after_next = load(thread + threads);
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
    // These are the values on either side of the vectors.
    if (thread < len - LANES * vectors) visit(values[thread < head ? thread : thread + LANES * vectors]);
}

// Each block counts in shared memory first, if the bins fit there. They have up to 32 copies, which spread a warp's lanes
// over the banks. Bytes are counted by value, and only the 256 totals are put into bins.
template <class Kind>
__global__ void __launch_bounds__(THREADS) histogram(
    Histogram job, const unsigned *count, u64 *overflow, const void *input, unsigned *bins, void *scratch
) {
    typedef typename Kind::Value T;
    constexpr bool BY_VALUE = sizeof(T) == 1;
    __shared__ unsigned counts[SHARED_WORDS];
    const T *const values = static_cast<const T *>(input);
    const unsigned len = length(job.capacity, count, overflow), slots = BY_VALUE ? 256 : job.bins;
    if (slots > SHARED_WORDS) {
        const auto add = [&](unsigned bin) { atomicAdd(bins + bin, 1); };
        return for_each_value(values, len, [] {}, [&](T value) { with_bin<Kind>(job, scratch, value, add); });
    }

    const unsigned copies = min(32u, SHARED_WORDS >> (32 - __clz(slots - 1))), copy = threadIdx.x & (copies - 1);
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

#define HISTOGRAM(Kind) template __global__ void histogram<Kind>(Histogram, const unsigned *, u64 *, const void *, unsigned *, void *);
HISTOGRAM(Int8)
HISTOGRAM(Int16)
HISTOGRAM(Int32)
HISTOGRAM(Int64)
HISTOGRAM(Float16)
HISTOGRAM(BFloat16)
HISTOGRAM(Float32)
HISTOGRAM(Float64)
