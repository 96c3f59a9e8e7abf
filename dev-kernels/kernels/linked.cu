// Kernels that use the device functions and variables of library.cu.

#include "library.cuh"

static __device__ float bias = 1000;
static __device__ __noinline__ float adjust(float value) { return value + bias; }

// Writes three results from `first` on, with one thread.
__global__ void sample(cugl::Slice<float> values, unsigned first, unsigned prime, Ramp other) {
    if (cugl::index() > 0) return;
    library::store(values, first, adjust(library::evaluate(ramp, primes[prime])));
    library::store(values, first + 1, library::evaluate(other, 1));
    library::store(values, first + 2, next_ticket());
}
