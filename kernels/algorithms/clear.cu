// Zeroes the start of the scratch memory, whose address a recorded fill could not follow.

#include "common.cuh"

__global__ void clear(unsigned words, void *scratch) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < words) static_cast<u64 *>(scratch)[i] = 0;
}
