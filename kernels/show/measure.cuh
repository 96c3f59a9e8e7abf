// Converts samples to their distances from an origin. `SampleType::measure` in src/show/sample.rs does the same on the
// CPU.
#pragma once

#include "range.cuh"
#include "samples.cuh"

// A double cannot distinguish neighbouring 64-bit integers, but it can hold their distances from an `origin` that is
// near them. Every other type ignores the origin.
template <class T> __device__ __forceinline__ decltype(widen(T())) measure(T value, u64) { return widen(value); }
template <class T> __device__ __forceinline__ double signed_distance(T value, u64 origin) {
    const u64 ahead = static_cast<u64>(value) - origin;
    const bool is_behind = value < static_cast<T>(origin);
    const double distance = is_behind ? 0 - ahead : ahead;
    return is_behind ? -distance : distance;
}
__device__ __forceinline__ double measure(long long value, u64 origin) { return signed_distance(value, origin); }
__device__ __forceinline__ double measure(u64 value, u64 origin) { return signed_distance(value, origin); }

// Measures a sample whose type is known only at run time. If `Wide` is float, a float must be able to hold every value
// of that type.
template <class Wide>
__device__ __forceinline__ Wide measure_any(unsigned sample, const void *source, long long index, u64 origin);

template <> __device__ __forceinline__ float measure_any(unsigned sample, const void *source, long long index, u64) {
    switch (sample) {
        case U8: return widen(load<unsigned char>(source, index));
        case I8: return widen(load<signed char>(source, index));
        case U16: return widen(load<unsigned short>(source, index));
        case I16: return widen(load<short>(source, index));
        case FP16: return widen(load<F16>(source, index));
        case BF16: return widen(load<Bf16>(source, index));
        default: return load<float>(source, index);
    }
}

template <>
__device__ __forceinline__ double measure_any(unsigned sample, const void *source, long long index, u64 origin) {
    switch (sample) {
        case U32: return load<unsigned>(source, index);
        case I32: return load<int>(source, index);
        case I64: return measure(load<long long>(source, index), origin);
        case U64: return measure(load<u64>(source, index), origin);
        case F64: return load<double>(source, index);
        default: return measure_any<float>(sample, source, index, 0);
    }
}
