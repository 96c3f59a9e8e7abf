// What every kernel is told of a picture, and the range of values that becomes its colours: given, or found.
//
// Each rounding is spelled out, so that no multiply and add are fused and the CPU's twin picks the same colour.
#pragma once

typedef unsigned long long u64;

enum Flag { FLIP = 1, MIRROR = 2, PLANAR = 4, SWAP = 8, VIDEO = 16, LOGARITHMIC = 32, IN_DOUBLES = 64 };

struct Picture {
    long long start[4], step_x[4], step_y[4];    // for each channel, in samples
    double half_low, inverse;                    // in doubles, a value becomes (value / 2 - half_low) * inverse
    u64 origin;                                  // what 64-bit integers are measured from, unless the range is found
    uint2 color_map[128];                        // colours are RGBA8, red in the low byte
    unsigned width, height, sample, channels, target, flags, nan_color, chroma_shift_x, chroma_shift_y;
    unsigned target_width, target_height;
    float unit, low, scale, alpha_scale;         // in floats, (value * unit - low) * scale, with `unit` a power of two
    float black, luma_scale, neutral, red_cr, green_cb, green_cr, blue_cb;
};

// Where each channel's samples are, which for most arrays is one place.
struct Sources { const void *of[4]; };
#define SOURCES const void *first, const void *second, const void *third, const void *fourth
#define ALL_SOURCES Sources{{first, second, third, fourth}}

constexpr unsigned THREADS = 256;

// A range that is found is the least and the greatest value, as integers that compare as their doubles do, and then
// the origin that they are measured from.
__device__ __forceinline__ u64 origin_of(const Picture &p, const u64 *range) { return range ? range[2] : p.origin; }

__device__ __forceinline__ u64 ordered(double value) {
    const u64 bits = __double_as_longlong(value);
    return bits >> 63 ? ~bits : bits | 1ull << 63;
}
__device__ __forceinline__ double from_ordered(u64 key) { return __longlong_as_double(key >> 63 ? key ^ 1ull << 63 : ~key); }

// Of the finite values that a thread has seen, and for a logarithmic scale only of the positive ones.
template <class Wide> struct Extremes {
    Wide least = INFINITY, most = -INFINITY;

    __device__ __forceinline__ void add(const Picture &p, Wide value) {
        const Wide floor = p.flags & LOGARITHMIC ? 0 : -INFINITY;
        if (floor < value && value < INFINITY) least = fmin(least, value), most = fmax(most, value);
    }

    // Every thread of the block calls it.
    __device__ __forceinline__ void widen(u64 *range) {
        __shared__ Wide warps[2][THREADS / 32];
        const auto join = [&](unsigned lanes) {
#pragma unroll
            for (unsigned apart = lanes / 2; apart > 0; apart /= 2) {
                least = fmin(least, __shfl_xor_sync(~0u, least, apart)), most = fmax(most, __shfl_xor_sync(~0u, most, apart));
            }
        };
        join(32);
        if (threadIdx.x % 32 == 0) warps[0][threadIdx.x / 32] = least, warps[1][threadIdx.x / 32] = most;
        __syncthreads();
        if (threadIdx.x >= 32) return;
        least = warps[0][threadIdx.x % (THREADS / 32)], most = warps[1][threadIdx.x % (THREADS / 32)];
        join(THREADS / 32);
        // Adding zero leaves only one of those.
        if (threadIdx.x == 0 && least <= most) atomicMin(range, ordered(least + Wide(0))), atomicMax(range + 1, ordered(most + Wide(0)));
    }
};

// Takes a value to one from 0 to 1. With no `range`, the picture has the numbers, which `Scaling` works out the same way.
template <class Wide> struct Scale;

template <> struct Scale<float> {
    float unit, low, scale;

    Scale() = default;
    __device__ __forceinline__ Scale(const Picture &p, const u64 *range) : unit(p.unit), low(p.low), scale(p.scale) {
        if (!range) return;
        unit = 1, low = 0, scale = 0;
        if (range[0] >= range[1]) return;
        const float least = from_ordered(range[0]), most = from_ordered(range[1]);
        low = least, scale = __frcp_rn(__fsub_rn(most, least));
        if (0x1p-126f <= scale && scale < INFINITY) return;
        unit = scale == INFINITY ? 0x1p32f : 0x1p-4f, low = __fmul_rn(least, unit);
        scale = __frcp_rn(__fsub_rn(__fmul_rn(most, unit), low));
    }
    __device__ __forceinline__ float operator()(float value) const { return __saturatef(__fmul_rn(__fmaf_rn(value, unit, -low), scale)); }
};

template <> struct Scale<double> {
    double half_low, inverse;

    Scale() = default;
    template <class Scaled> __device__ __forceinline__ Scale(const Picture &p, const u64 *range, Scaled scaled) : half_low(p.half_low), inverse(p.inverse) {
        if (!range) return;
        half_low = 0, inverse = 0;
        if (range[0] >= range[1]) return;
        const double half_least = scaled(from_ordered(range[0])) / 2, half_span = __dsub_rn(scaled(from_ordered(range[1])) / 2, half_least);
        if (half_span > 0) half_low = half_least, inverse = __drcp_rn(half_span);
    }
    __device__ __forceinline__ Scale(const Picture &p, const u64 *range) : Scale(p, range, [](double value) { return value; }) {}
    __device__ __forceinline__ float operator()(double value) const {
        return __saturatef(__double2float_rn(__dmul_rn(__fma_rn(value, 0.5, -half_low), inverse)));
    }
};
