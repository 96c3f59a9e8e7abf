// What library.cu defines for linked.cu.
#pragma once

#include <cugl.cuh>

struct Ramp {
    float start, slope;
};

extern __constant__ Ramp ramp;
extern __device__ const int primes[];

namespace library {
// Returns `ramp` at x, plus the bias that is in library.cu.
__device__ float evaluate(Ramp ramp, float x);
__device__ void store(cugl::Slice<float> values, size_t index, float value);
}

// Both files count in the same variable.
inline __device__ __noinline__ unsigned next_ticket() {
    static unsigned tickets;
    return ++tickets;
}
