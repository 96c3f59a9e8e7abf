// The parameters that all the `show` kernels take, and the normalisation of values to the range from 0 to 1. The range
// of values is either fixed by the style, or automatic: found in the array by a search kernel.
//
// The arithmetic uses explicitly rounded intrinsics, so that the compiler fuses no multiply and add, and the CPU's code
// in src/show/cpu.rs picks the same colour.
#pragma once

typedef unsigned long long u64;

enum Flag {
    FLIP = 1,         // The array's last row is the image's first.
    MIRROR = 2,       // A packed array's rows run from right to left in memory.
    PLANAR = 4,       // A packed array has a plane for each channel.
    SWAP = 8,         // A packed array's interleaved pixels have blue first.
    VIDEO = 16,       // The channels are luma, Cb and Cr.
    LOGARITHMIC = 32, // The scale is logarithmic.
    IN_DOUBLES = 64,  // `show_any` normalises in double precision.
};

// The array, the style and the target. src/show/kernels.rs has the same struct.
struct Picture {
    // Channel c of pixel (x, y) is the sample at start[c] + x * step_x[c] + y * step_y[c].
    long long start[4], step_x[4], step_y[4];
    // In double precision, a value becomes (value / 2 - half_low) * inverse.
    double half_low, inverse;
    // The origin that is subtracted from 64-bit integers, if the range is fixed. See measure.cuh.
    u64 origin;
    // 256 colours in pairs. Each is RGBA8, with red in the low byte.
    uint2 color_map[128];
    // `sample` is a `Sample`, `target` a `Target`, and `flags` a set of `Flag`s.
    unsigned width, height, sample, channels, target, flags, nan_color, chroma_shift_x, chroma_shift_y;
    unsigned target_width, target_height;
    // In single precision, a value becomes (value * unit - low) * scale, where `unit` is a power of two.
    float unit, low, scale, alpha_scale;
    // The coefficients that convert video to RGB.
    float black, luma_scale, neutral, red_cr, green_cb, green_cr, blue_cb;
};

// The memory of each channel. For most arrays, all four pointers are the same.
struct Sources {
    const void *of[4];
};
#define SOURCES const void *first, const void *second, const void *third, const void *fourth
#define ALL_SOURCES                      \
    Sources {                            \
        {                                \
            first, second, third, fourth \
        }                                \
    }

constexpr unsigned THREADS = 256;

// A kernel's `range` is null if the range is fixed. Otherwise it points to three words: the least value, the greatest
// value, and the origin that they are measured from. The two values are stored as `ordered` integers.
__device__ __forceinline__ u64 origin_of(const Picture &p, const u64 *range) { return range ? range[2] : p.origin; }

// Converts a double to an integer that compares in the same way, so that atomicMin and atomicMax work on it.
__device__ __forceinline__ u64 ordered(double value) {
    const u64 bits = __double_as_longlong(value);
    return bits >> 63 ? ~bits : bits | 1ull << 63;
}
__device__ __forceinline__ double from_ordered(u64 key) {
    return __longlong_as_double(key >> 63 ? key ^ 1ull << 63 : ~key);
}

// The least and the greatest of the finite values that a thread has seen. On a logarithmic scale, only positive values
// count.
template <class Wide> struct Extremes {
    Wide least = INFINITY, greatest = -INFINITY;

    __device__ __forceinline__ void add(const Picture &p, Wide value) {
        const Wide floor = p.flags & LOGARITHMIC ? 0 : -INFINITY;
        if (floor < value && value < INFINITY) {
            least = fmin(least, value);
            greatest = fmax(greatest, value);
        }
    }

    // Reduces over the block, and extends `range` to include the result. Every thread must call it, as it has a
    // barrier.
    __device__ __forceinline__ void merge_into(u64 *range) {
        __shared__ Wide warps[2][THREADS / 32];
        const auto join = [&](unsigned lanes) {
#pragma unroll
            for (unsigned offset = lanes / 2; offset > 0; offset /= 2) {
                least = fmin(least, __shfl_xor_sync(~0u, least, offset));
                greatest = fmax(greatest, __shfl_xor_sync(~0u, greatest, offset));
            }
        };
        join(32);
        if (threadIdx.x % 32 == 0) {
            warps[0][threadIdx.x / 32] = least;
            warps[1][threadIdx.x / 32] = greatest;
        }
        __syncthreads();
        if (threadIdx.x >= 32) return;
        least = warps[0][threadIdx.x % (THREADS / 32)];
        greatest = warps[1][threadIdx.x % (THREADS / 32)];
        join(THREADS / 32);
        if (threadIdx.x == 0 && least <= greatest) {
            // Adding zero turns -0 into 0, so that the two do not count as different values.
            atomicMin(range, ordered(least + Wide(0)));
            atomicMax(range + 1, ordered(greatest + Wide(0)));
        }
    }
};

// Normalises a value to the range from 0 to 1. For a fixed range the constants come from the picture. For an automatic
// range they are computed here, in the same way as by `Scaling` in src/show/style.rs.
template <class Wide> struct Scale;

template <> struct Scale<float> {
    float unit, low, scale;

    Scale() = default;
    __device__ __forceinline__ Scale(const Picture &p, const u64 *range) : unit(p.unit), low(p.low), scale(p.scale) {
        if (!range) return;
        unit = 1;
        low = 0;
        scale = 0;
        if (range[0] >= range[1]) return;
        const float least = from_ordered(range[0]);
        const float greatest = from_ordered(range[1]);
        low = least;
        scale = __frcp_rn(__fsub_rn(greatest, least));
        if (0x1p-126f <= scale && scale < INFINITY) return;
        // The reciprocal of the range's width is not a normal float, so rescale the values by a power of two.
        unit = scale == INFINITY ? 0x1p32f : 0x1p-4f;
        low = __fmul_rn(least, unit);
        scale = __frcp_rn(__fsub_rn(__fmul_rn(greatest, unit), low));
    }
    __device__ __forceinline__ float operator()(float value) const {
        return __saturatef(__fmul_rn(__fmaf_rn(value, unit, -low), scale));
    }
};

template <> struct Scale<double> {
    double half_low, inverse;

    Scale() = default;
    template <class Scaled>
    __device__ __forceinline__ Scale(const Picture &p, const u64 *range, Scaled scaled)
        : half_low(p.half_low), inverse(p.inverse) {
        if (!range) return;
        half_low = 0;
        inverse = 0;
        if (range[0] >= range[1]) return;
        const double half_least = scaled(from_ordered(range[0])) / 2;
        const double half_span = __dsub_rn(scaled(from_ordered(range[1])) / 2, half_least);
        if (half_span > 0) {
            half_low = half_least;
            inverse = __drcp_rn(half_span);
        }
    }
    __device__ __forceinline__ Scale(const Picture &p, const u64 *range)
        : Scale(p, range, [](double value) { return value; }) {}
    __device__ __forceinline__ float operator()(double value) const {
        return __saturatef(__double2float_rn(__dmul_rn(__fma_rn(value, 0.5, -half_low), inverse)));
    }
};
