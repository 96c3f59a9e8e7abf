// The kernels for video frames, and a general kernel for the cases that show.cuh does not handle: images with more than
// 8 bits in a channel, a target of another size, a logarithmic scale, and ranges that need double precision.

#include "show.cuh"

// The type of the target image's channels.
enum Target { UNORM8, UNORM16, FLOAT16, FLOAT32 };

// Stores four neighbouring pixels, except for any that are outside the image.
__device__ __forceinline__ void store_four(
    const Picture &p, cudaSurfaceObject_t surface, unsigned x, unsigned y, const unsigned (&c)[4]
) {
    if (y >= p.height) return;
    if (x + 4 <= p.width) {
        return surf2Dwrite(make_uint4(c[0], c[1], c[2], c[3]), surface, x * 4, y, cudaBoundaryModeZero);
    }
#pragma unroll
    for (unsigned pixel = 0; pixel < 3; ++pixel) {
        surf2Dwrite(c[pixel], surface, (x + pixel) * 4, y, cudaBoundaryModeZero);
    }
}

// Draws a frame with subsampled chroma into an 8-bit image. A thread draws four pixels in each of two rows, and each
// four have two pairs of chroma samples.
template <class T>
__device__ __forceinline__ void show_video(
    const Picture &p, const Sources &source, cudaSurfaceObject_t surface, const u64 *range
) {
    const uint2 at = first_pixel(4, 2);
    if (at.x >= p.width) return;
    T luma[2][4], chroma[2][2][2];
#pragma unroll
    for (unsigned row = 0; row < 2; ++row) {
        const unsigned y = source_row(p, min(at.y + 2 * row, p.height - 1));
#pragma unroll
        for (unsigned pixel = 0; pixel < 4; ++pixel) {
            // Steps along a row are small, so that part of the index needs only 32 bits.
            const unsigned x = min(at.x + pixel, p.width - 1);
            luma[row][pixel] = load<T>(source.of[0], p.start[0] + y * p.step_y[0] + x * unsigned(p.step_x[0]));
#pragma unroll
            for (unsigned c = 1; c < 3 && pixel % 2 == 0; ++c) {
                const long long start = p.start[c] + (y >> p.chroma_shift_y) * p.step_y[c];
                chroma[row][pixel / 2][c - 1] = load<T>(source.of[c], start + x / 2 * unsigned(p.step_x[c]));
            }
        }
    }
    const Scale<float> scale(p, range);
#pragma unroll
    for (unsigned row = 0; row < 2; ++row) {
        unsigned c[4];
#pragma unroll
        for (unsigned pixel = 0; pixel < 4; ++pixel) {
            float rgb[4];
            to_rgb(p, widen(luma[row][pixel]), widen(chroma[row][pixel / 2][0]), widen(chroma[row][pixel / 2][1]), rgb);
            c[pixel] = color_of<T>(p, scale, rgb, 3, nullptr);
        }
        store_four(p, surface, at.x, at.y + 2 * row, c);
    }
}

// Like `show_video`, for a frame with chroma for each pixel. If PLANAR is set, every four samples are one aligned word.
template <class T>
__device__ __forceinline__ void show_444(
    const Picture &p, const Sources &source, cudaSurfaceObject_t surface, const u64 *range
) {
    const uint2 at = first_pixel(4, 2);
    if (at.x >= p.width) return;
    unsigned words[2][3][sizeof(T)];
    const auto load_all = [&](bool is_in_words) {
#pragma unroll
        for (unsigned run = 0; run < 6; ++run) {
            const unsigned row = run / 3;
            const unsigned c = run % 3;
            const long long start = p.start[c] + source_row(p, min(at.y + 2 * row, p.height - 1)) * p.step_y[c];
            T samples[4];
            if (is_in_words) load(source.of[c], start + at.x, samples);
#pragma unroll
            for (unsigned pixel = 0; pixel < 4 && !is_in_words; ++pixel) {
                samples[pixel] = load<T>(source.of[c], start + min(at.x + pixel, p.width - 1));
            }
            memcpy(words[row][c], samples, sizeof samples);
        }
    };
    if (p.flags & PLANAR) load_all(true);
    else load_all(false);
    const Scale<float> scale(p, range);
#pragma unroll
    for (unsigned row = 0; row < 2; ++row) {
        unsigned c[4];
#pragma unroll
        for (unsigned pixel = 0; pixel < 4; ++pixel) {
            float rgb[4];
            to_rgb(
                p,
                widen_packed<T>(words[row][0], pixel),
                widen_packed<T>(words[row][1], pixel),
                widen_packed<T>(words[row][2], pixel),
                rgb
            );
            c[pixel] = color_of<T>(p, scale, rgb, 3, nullptr);
        }
        store_four(p, surface, at.x, at.y + 2 * row, c);
    }
}

SHOW_KERNEL(show_444_8, show_444<unsigned char>)
SHOW_KERNEL(show_444_16, show_444<unsigned short>)
SHOW_KERNEL(show_video_8, show_video<unsigned char>)
SHOW_KERNEL(show_video_16, show_video<unsigned short>)

// The values at (x, y) of the array, or the red, green and blue of a video frame. Missing channels are 0.
template <class Wide>
__device__ __forceinline__ void fetch(
    const Picture &p, const Sources &source, unsigned x, unsigned y, u64 origin, Wide (&values)[4]
) {
#pragma unroll
    for (unsigned c = 0; c < 4; ++c) {
        const bool is_chroma = c > 0 && p.flags & VIDEO;
        const long long index = p.start[c] + (is_chroma ? x >> p.chroma_shift_x : x) * p.step_x[c] +
                                (is_chroma ? y >> p.chroma_shift_y : y) * p.step_y[c];
        values[c] = c < p.channels ? measure_any<Wide>(p.sample, source.of[c], index, c < 3 ? origin : 0) : 0;
    }
    if (p.flags & VIDEO) {
        float rgb[4];
        to_rgb(p, values[0], values[1], values[2], rgb);
        values[0] = rgb[0];
        values[1] = rgb[1];
        values[2] = rgb[2];
    }
}

// Empties `range` before a search. `origin` points to the array's first sample if values are measured from that, and is
// otherwise null.
__global__ void clear_range(const void *origin, u64 *range) {
    range[0] = ~0ull;
    range[1] = 0;
    range[2] = origin ? *static_cast<const u64 *>(origin) : 0;
}

// Extends `range` to include a video frame's red, green and blue values, in a grid-stride loop along both axes.
__global__ void __launch_bounds__(THREADS) search_video(const Picture p, SOURCES, u64 *range) {
    Extremes<float> extremes;
    for (unsigned y = blockIdx.y; y < p.height; y += gridDim.y) {
        for (unsigned x = blockIdx.x * THREADS + threadIdx.x; x < p.width; x += gridDim.x * THREADS) {
            float values[4];
            fetch(p, ALL_SOURCES, x, y, 0, values);
#pragma unroll
            for (unsigned c = 0; c < 3; ++c) extremes.add(p, values[c]);
        }
    }
    extremes.merge_into(range);
}

__device__ __noinline__ double logarithm(double value) { return log2(fmax(value, 0.0)); }

// Converts a value from 0 to 1 into a channel of a 16-bit target.
__device__ __forceinline__ unsigned short narrow(float value, unsigned target) {
    if (target == UNORM16) return quantise(value, 65535.0f);
    unsigned short half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
}

// The position of a value on the picture's scale. A logarithmic scale always uses doubles.
__device__ __forceinline__ float on_scale(const Picture &, float value) { return value; }
__device__ __forceinline__ double on_scale(const Picture &p, double value) {
    return p.flags & LOGARITHMIC ? logarithm(value) : value;
}

__device__ __forceinline__ void find_scale(const Picture &p, const u64 *range, Scale<float> &scale) {
    scale = Scale<float>(p, range);
}
__device__ __forceinline__ void find_scale(const Picture &p, const u64 *range, Scale<double> &scale) {
    scale = Scale<double>(p, range, [&](double value) { return on_scale(p, value); });
}

template <class Wide>
__device__ __forceinline__ void show_pixel(
    const Picture &p, const Sources &source, cudaSurfaceObject_t surface, const u64 *range
) {
    __shared__ Scale<Wide> scale;
    if (threadIdx.x + threadIdx.y == 0) find_scale(p, range, scale);
    __syncthreads();
    const unsigned x = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= p.target_width || y >= p.target_height) return;

    // The sample under the pixel's centre.
    const auto nearest = [](unsigned at, unsigned from, unsigned to) {
        return from == to ? at : unsigned((2 * u64(at) + 1) * from / (2 * u64(to)));
    };
    Wide v[4];
    fetch(
        p,
        source,
        nearest(x, p.width, p.target_width),
        source_row(p, nearest(y, p.height, p.target_height)),
        origin_of(p, range),
        v
    );
    const auto unit = [&](unsigned c) { return c < p.channels ? scale(on_scale(p, v[c])) : 0.0f; };
    float4 c = make_float4(unit(0), unit(1), unit(2), p.channels > 3 ? opacity(p, float(v[3])) : 1.0f);
    const bool has_nan = v[0] != v[0] || v[1] != v[1] || v[2] != v[2] || v[3] != v[3];
    if (p.channels == 1 || has_nan) {
        const unsigned entry = quantise(c.x, 255.0f) & 255;
        const unsigned color = has_nan ? p.nan_color : entry % 2 ? p.color_map[entry / 2].y : p.color_map[entry / 2].x;
        c = make_float4(
            (color & 255) / 255.0f, (color >> 8 & 255) / 255.0f, (color >> 16 & 255) / 255.0f, (color >> 24) / 255.0f
        );
    }
    const unsigned t = p.target;
    if (t == FLOAT32) {
        surf2Dwrite(c, surface, x * 16, y);
    } else if (t == UNORM8) {
        surf2Dwrite(
            make_uchar4(quantise(c.x, 255), quantise(c.y, 255), quantise(c.z, 255), quantise(c.w, 255)),
            surface,
            x * 4,
            y
        );
    } else {
        surf2Dwrite(make_ushort4(narrow(c.x, t), narrow(c.y, t), narrow(c.z, t), narrow(c.w, t)), surface, x * 8, y);
    }
}

// The general kernel. Each thread draws one pixel, in blocks of 16 by 16. Doubles are slow on a GeForce, so they are
// used only where floats are not precise enough.
__global__ void show_any(const Picture p, SOURCES, cudaSurfaceObject_t surface, const u64 *range) {
    if (p.flags & IN_DOUBLES) show_pixel<double>(p, ALL_SOURCES, surface, range);
    else show_pixel<float>(p, ALL_SOURCES, surface, range);
}
