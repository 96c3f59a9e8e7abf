// The types of an array's samples, and how they are loaded and converted to floating point. A sample is one channel of
// one pixel.
#pragma once

// In the order of `SampleType` in src/show/sample.rs.
enum Sample { U8, U16, I16, U32, I32, FP16, BF16, F32, F64, I8, I64, U64 };

// Adding 2^23 to a small float leaves its nearest integer in the low bits. That converts between integers and floats,
// in either direction, faster than a conversion instruction does.
constexpr float INTEGER_BIAS = 8388608.0f;

struct F16 {
    unsigned short bits;
};
struct Bf16 {
    unsigned short bits;
};

// Converts a sample to a float if that holds every value of its type, and otherwise to a double.
__device__ __forceinline__ float widen(unsigned char value) {
    return __uint_as_float(0x4b000000u | value) - INTEGER_BIAS;
}
__device__ __forceinline__ float widen(unsigned short value) {
    return __uint_as_float(0x4b000000u | value) - INTEGER_BIAS;
}
__device__ __forceinline__ float widen(short value) { return __int_as_float(0x4b400000 + value) - 1.5f * INTEGER_BIAS; }
__device__ __forceinline__ float widen(signed char value) { return widen(short(value)); }
__device__ __forceinline__ float widen(Bf16 value) { return __uint_as_float(unsigned(value.bits) << 16); }
__device__ __forceinline__ float widen(float value) { return value; }
__device__ __forceinline__ double widen(unsigned value) { return value; }
__device__ __forceinline__ double widen(int value) { return value; }
__device__ __forceinline__ double widen(long long value) { return value; }
__device__ __forceinline__ double widen(unsigned long long value) { return value; }
__device__ __forceinline__ double widen(double value) { return value; }
__device__ __forceinline__ float widen(F16 value) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
}

template <unsigned BYTES> struct Word {
    typedef uint4 Type;
};
template <> struct Word<1> {
    typedef unsigned char Type;
};
template <> struct Word<2> {
    typedef unsigned short Type;
};
template <> struct Word<4> {
    typedef unsigned Type;
};
template <> struct Word<8> {
    typedef uint2 Type;
};

// Loads N samples in the widest words, of up to 16 bytes, that divide their total size. The first sample must be
// aligned to such a word.
template <unsigned N, class T>
__device__ __forceinline__ void load(const void *source, long long index, T (&samples)[N]) {
    constexpr unsigned BYTES = N * sizeof(T);
    typedef typename Word<BYTES & (0 - BYTES)>::Type Type;
    Type words[BYTES / sizeof(Type)];
#pragma unroll
    for (unsigned word = 0; word < BYTES / sizeof(Type); ++word) {
        words[word] = __ldg(reinterpret_cast<const Type *>(static_cast<const T *>(source) + index) + word);
    }
    memcpy(samples, words, BYTES);
}

template <class T> __device__ __forceinline__ T load(const void *source, long long index) {
    T sample[1];
    load(source, index, sample);
    return sample[0];
}
