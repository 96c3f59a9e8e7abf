// Zeroes the first `words` 8-byte words of the scratch memory. This is a kernel, and not a memset, because a recorded
// memset could not follow the scratch memory to a new address.

#include "common.cuh"

__global__ void clear(unsigned words, void *scratch) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < words) static_cast<u64 *>(scratch)[i] = 0;
}
