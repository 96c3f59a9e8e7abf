// Device functions and variables that the kernels of linked.cu use.

#include "library.cuh"

__constant__ Ramp ramp;
__device__ const int primes[] = {2, 3, 5, 7};

// linked.cu has both of these names too.
static __device__ float bias = 100;
static __device__ __noinline__ float adjust(float value) { return value + bias; }

__device__ float library::evaluate(Ramp ramp, float x) {
    next_ticket();
    return adjust(ramp.start + ramp.slope * x);
}

__device__ void library::store(cugl::Slice<float> values, size_t index, float value) {
    values[index] = value;
}
