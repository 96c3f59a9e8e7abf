// What the random kernels use, on the device and on the host.
#ifdef __CUDACC__
#define ON_HALVES(name, instruction, formula) \
    __device__ unsigned name(unsigned a, unsigned b, unsigned c) { \
        asm(instruction : "=r"(a) : "r"(a), "r"(b), "r"(c)); \
        return a; \
    }
#else
#include "host.h"
#endif

ON_HALVES(add_halves, "add.rn.f16x2 %0, %1, %2;", a + b)
ON_HALVES(subtract_halves, "sub.rn.f16x2 %0, %1, %2;", a - b)
ON_HALVES(multiply_halves, "mul.rn.f16x2 %0, %1, %2;", a * b)
ON_HALVES(fuse_halves, "fma.rn.f16x2 %0, %1, %2, %3;", a * b + c)

typedef unsigned long long u64;

// `digest` makes a word that depends on every field of a value, and `make` fills each field from a word.
#define SCALAR(T) \
    __device__ unsigned digest(T value) { return unsigned(value) + unsigned(u64(value) >> 32); } \
    __device__ void make(T &value, unsigned word) { value = word * 0x100000003ull; }
#define PAIR(T) \
    __device__ unsigned digest(T value) { return digest(value.x) + 3 * digest(value.y); } \
    __device__ void make(T &value, unsigned word) { make(value.x, word), make(value.y, word >> 3); }
#define FOUR(T) \
    __device__ unsigned digest(T value) { return value.x + 3u * value.y + 5u * value.z + 7u * value.w; } \
    __device__ void make(T &value, unsigned word) { \
        value.x = word, value.y = word >> 3, value.z = ~word, value.w = word * 5; \
    }

SCALAR(unsigned char) SCALAR(signed char) SCALAR(unsigned short) SCALAR(short) SCALAR(unsigned) SCALAR(u64)
PAIR(uchar2) PAIR(short2) PAIR(uint2) PAIR(ulonglong2)
FOUR(uchar4) FOUR(ushort4) FOUR(uint4)

template <class T> __device__ T made(unsigned word) {
    T value;
    make(value, word);
    return value;
}
