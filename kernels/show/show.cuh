// The fast kernels that draw a strided 2-D array into an 8-bit RGBA image, and those that search it for its range. Each
// sample type instantiates them in a file of its own. src/show/kernels.rs chooses among them and launches them.
//
// An array is "packed" if every four pixels of a row can be loaded as whole, aligned words, and otherwise "scattered".
// The arithmetic is explicitly rounded, for the reason given in range.cuh.
#pragma once

#include "measure.cuh"
#include "range.cuh"
#include "samples.cuh"

// Tuned on an H200; src/show/kernels.rs has the same numbers. An image keeps neighbouring rows together in memory,
// so a warp stores faster to two short rows than to one long one.
constexpr unsigned WARP_WIDTH = 16;
constexpr unsigned SCATTERED_ROWS = 4;
constexpr unsigned SEARCH_ROWS = 8;

// How many rows each thread of `show_packed` draws.
__host__ __device__ constexpr unsigned rows_for(unsigned pixel_bytes) {
    return pixel_bytes <= 2 ? 4 : pixel_bytes <= 4 ? 2 : 1;
}

// Converts the sample at `index` of the loaded `words` to floating point. For bytes, one permute instruction both
// extracts the byte and adds INTEGER_BIAS.
template <class T>
__device__ __forceinline__ decltype(widen(T())) widen_packed(const unsigned *words, unsigned index, u64 origin = 0) {
    T sample;
    memcpy(&sample, reinterpret_cast<const char *>(words) + index * sizeof(T), sizeof(T));
    return measure(sample, origin);
}
template <> __device__ __forceinline__ float widen_packed<unsigned char>(const unsigned *words, unsigned index, u64) {
    return __uint_as_float(__byte_perm(words[index / 4], 0x4b000000u, 0x7440 + index % 4)) - INTEGER_BIAS;
}
template <> __device__ __forceinline__ float widen_packed<signed char>(const unsigned *words, unsigned index, u64) {
    return __uint_as_float(__byte_perm(words[index / 4] ^ 0x80808080u, 0x4b000000u, 0x7440 + index % 4)) -
           (INTEGER_BIAS + 128);
}

template <class T> struct IsInteger {
    static constexpr bool value = T(0.5) == T(0);
};
template <> struct IsInteger<F16> {
    static constexpr bool value = false;
};
template <> struct IsInteger<Bf16> {
    static constexpr bool value = false;
};

__device__ __forceinline__ unsigned source_row(const Picture &p, unsigned y) {
    return p.flags & FLIP ? p.height - 1 - y : y;
}

__device__ __forceinline__ float opacity(const Picture &p, float value) {
    return __saturatef(__fmul_rn(value, p.alpha_scale));
}

// Converts a value from 0 to 1 into the nearest integer from 0 to `top`. The result is in the low bits, and the high
// bits are those of INTEGER_BIAS.
__device__ __forceinline__ unsigned quantise(float unit, float top) {
    return __float_as_uint(__fadd_rn(__fmul_rn(unit, top), INTEGER_BIAS));
}

__device__ __forceinline__ void to_rgb(const Picture &p, float luma, float cb, float cr, float (&rgb)[4]) {
    const float y = __fmul_rn(luma - p.black, p.luma_scale);
    const float u = cb - p.neutral;
    const float v = cr - p.neutral;
    rgb[0] = __fadd_rn(y, __fmul_rn(p.red_cr, v));
    rgb[1] = __fadd_rn(y, __fadd_rn(__fmul_rn(p.green_cb, u), __fmul_rn(p.green_cr, v)));
    rgb[2] = __fadd_rn(y, __fmul_rn(p.blue_cb, u));
    rgb[3] = 0;
}

// Copies the colour map to shared memory. Parameters are in constant memory, which is slow when a warp's lanes read
// different entries. Every thread must call this function, as it has a barrier.
__device__ __forceinline__ const unsigned *load_color_map(const Picture &p) {
    __shared__ uint2 color_map[128];
    if (threadIdx.x < 128) color_map[threadIdx.x] = p.color_map[threadIdx.x];
    __syncthreads();
    return reinterpret_cast<const unsigned *>(color_map);
}

// The RGBA8 colour of a pixel whose channels have the values `v`.
template <class T, class Wide>
__device__ __forceinline__ unsigned color_of(
    const Picture &p, Scale<Wide> scale, const Wide (&v)[4], unsigned channels, const unsigned *color_map
) {
    unsigned color = quantise(scale(v[0]), 255.0f);
    if (channels == 1) {
        color = color_map[color & 255];
    } else {
        const unsigned blue = channels > 2 ? quantise(scale(v[2]), 255.0f) : 0;
        const unsigned alpha = channels > 3 ? quantise(opacity(p, float(v[3])), 255.0f) : 255;
        const unsigned low = __byte_perm(color, quantise(scale(v[1]), 255.0f), 0x40);
        const unsigned high = __byte_perm(blue, alpha, 0x40);
        color = __byte_perm(low, high, p.flags & SWAP ? 0x5014 : 0x5410);
    }
    const bool has_nan = v[0] != v[0] || (channels > 1 && v[1] != v[1]) || (channels > 2 && v[2] != v[2]) ||
                         (channels > 3 && v[3] != v[3]);
    return !IsInteger<T>::value && has_nan ? p.nan_color : color;
}

// The first pixel of this thread, which draws `across` neighbouring pixels in each of `rows` alternate rows. A block is
// eight warps side by side, and a warp is WARP_WIDTH threads wide and two high.
__device__ __forceinline__ uint2 first_pixel(unsigned across, unsigned rows) {
    const unsigned warp = (blockIdx.x * THREADS + threadIdx.x) / 32;
    const unsigned lane = threadIdx.x % 32;
    return make_uint2((warp * WARP_WIDTH + lane % WARP_WIDTH) * across, blockIdx.y * 2 * rows + lane / WARP_WIDTH);
}

// Draws a packed array, which is the usual case. The width is a multiple of 4. A thread loads four pixels as whole
// words and stores them at once, because with small pixels the number of loads and stores limits the speed.
template <class T, unsigned CHANNELS>
__device__ __forceinline__ void show_packed(
    const Picture &p, const Sources &source, cudaSurfaceObject_t surface, const u64 *range
) {
    constexpr unsigned ROWS = rows_for(CHANNELS * sizeof(T));
    const uint2 at = first_pixel(4, ROWS);
    const unsigned x = min(at.x, p.width - 4);
    const unsigned source_x = p.flags & MIRROR ? p.width - 4 - x : x;
    const auto down = [&](unsigned row) { return source_row(p, min(at.y + 2 * row, p.height - 1)) * p.step_y[0]; };

    // All rows' loads are issued before any is used.
    unsigned words[ROWS][CHANNELS * sizeof(T)];
    if (CHANNELS == 1 || !(p.flags & PLANAR)) {
#pragma unroll
        for (unsigned row = 0; row < ROWS; ++row) {
            T samples[4 * CHANNELS];
            load(source.of[0], p.start[0] + down(row) + source_x * CHANNELS, samples);
            memcpy(words[row], samples, sizeof samples);
        }
    } else {
        T planes[ROWS][CHANNELS][4];
#pragma unroll
        for (unsigned run = 0; run < ROWS * CHANNELS; ++run) {
            load(
                source.of[run % CHANNELS],
                p.start[run % CHANNELS] + down(run / CHANNELS) + source_x,
                planes[run / CHANNELS][run % CHANNELS]
            );
        }
#pragma unroll
        for (unsigned row = 0; row < ROWS; ++row) {
            T samples[4 * CHANNELS];
#pragma unroll
            for (unsigned index = 0; index < 4 * CHANNELS; ++index) {
                samples[index] = planes[row][index % CHANNELS][index / CHANNELS];
            }
            memcpy(words[row], samples, sizeof samples);
        }
    }
    const Scale<decltype(widen(T()))> scale(p, range);
    const u64 origin = origin_of(p, range);
    const unsigned *const color_map = CHANNELS == 1 ? load_color_map(p) : nullptr;
#pragma unroll
    for (unsigned row = 0; row < ROWS; ++row) {
        unsigned c[4];
#pragma unroll
        for (unsigned pixel = 0; pixel < 4; ++pixel) {
            decltype(widen(T())) values[4] = {};
#pragma unroll
            for (unsigned channel = 0; channel < CHANNELS; ++channel) {
                values[channel] = widen_packed<T>(words[row], pixel * CHANNELS + channel, channel < 3 ? origin : 0);
            }
            c[pixel] = color_of<T>(p, scale, values, CHANNELS, color_map);
        }
        const uint4 colors = p.flags & MIRROR ? make_uint4(c[3], c[2], c[1], c[0]) : make_uint4(c[0], c[1], c[2], c[3]);
        if (at.x < p.width && at.y + 2 * row < p.height) {
            surf2Dwrite(colors, surface, x * 4, at.y + 2 * row, cudaBoundaryModeZero);
        }
    }
}

// Draws a scattered array. Each thread loads a column of pixels before it stores any, to keep the memory busy.
template <class T>
__device__ __forceinline__ void show_scattered_column(
    const Picture &p, const Sources &source, cudaSurfaceObject_t surface, const u64 *range
) {
    const uint2 at = first_pixel(1, SCATTERED_ROWS);
    const long long across = min(at.x, p.width - 1) * p.step_x[0];

    T samples[SCATTERED_ROWS][4] = {};
#pragma unroll
    for (unsigned row = 0; row < SCATTERED_ROWS; ++row) {
        const long long pixel = across + source_row(p, min(at.y + 2 * row, p.height - 1)) * p.step_y[0];
#pragma unroll
        for (unsigned channel = 0; channel < 4; ++channel) {
            if (channel < p.channels) samples[row][channel] = load<T>(source.of[channel], p.start[channel] + pixel);
        }
    }
    const Scale<decltype(widen(T()))> scale(p, range);
    const u64 origin = origin_of(p, range);
    const unsigned *const color_map = p.channels == 1 ? load_color_map(p) : nullptr;
#pragma unroll
    for (unsigned row = 0; row < SCATTERED_ROWS; ++row) {
        const T (&s)[4] = samples[row];
        const decltype(widen(T())) values[4] = {
            measure(s[0], origin), measure(s[1], origin), measure(s[2], origin), widen(s[3])
        };
        const unsigned color = color_of<T>(p, scale, values, p.channels, color_map);
        if (at.x < p.width && at.y + 2 * row < p.height) {
            surf2Dwrite(color, surface, at.x * 4, at.y + 2 * row, cudaBoundaryModeZero);
        }
    }
}

// Extends `range` to include the array's values. Each thread reads N neighbouring samples in each of SEARCH_ROWS
// rows. blockIdx.z chooses the plane. If the channels are interleaved, `p.channels` is their number, and a fourth is
// alpha and is skipped. `p.width` is the number of threads that a row needs.
template <class T, unsigned N>
__device__ __forceinline__ void search(const Picture &p, const Sources &source, u64 *range) {
    const long long across = p.start[blockIdx.z] + min(blockIdx.x * THREADS + threadIdx.x, p.width - 1) * p.step_x[0];
    const void *const plane = blockIdx.z == 0 ? source.of[0] : blockIdx.z == 1 ? source.of[1] : source.of[2];
    T samples[SEARCH_ROWS][N];
#pragma unroll
    for (unsigned row = 0; row < SEARCH_ROWS; ++row) {
        load(plane, across + min(blockIdx.y * SEARCH_ROWS + row, p.height - 1) * p.step_y[0], samples[row]);
    }
    const u64 origin = origin_of(p, range);
    Extremes<decltype(widen(T()))> extremes;
#pragma unroll
    for (unsigned i = 0; i < SEARCH_ROWS * N; ++i) {
        if (i % N < 3 || p.channels < 4) extremes.add(p, measure(samples[i / N][i % N], origin));
    }
    extremes.merge_into(range);
}

#define SHOW_KERNEL(name, ...)                                                          \
    __global__ void __launch_bounds__(THREADS)                                          \
        name(const Picture p, SOURCES, cudaSurfaceObject_t surface, const u64 *range) { \
        __VA_ARGS__(p, ALL_SOURCES, surface, range);                                    \
    }

#define SEARCH_KERNEL(name, ...)                                                            \
    __global__ void __launch_bounds__(THREADS) name(const Picture p, SOURCES, u64 *range) { \
        __VA_ARGS__(p, ALL_SOURCES, range);                                                 \
    }

#define SHOW_KERNELS(T)                                   \
    SHOW_KERNEL(show_1, show_packed<T, 1>)                \
    SHOW_KERNEL(show_2, show_packed<T, 2>)                \
    SHOW_KERNEL(show_3, show_packed<T, 3>)                \
    SHOW_KERNEL(show_4, show_packed<T, 4>)                \
    SHOW_KERNEL(show_scattered, show_scattered_column<T>) \
    SEARCH_KERNEL(search_packed, search<T, 4>)            \
    SEARCH_KERNEL(search_scattered, search<T, 1>)
