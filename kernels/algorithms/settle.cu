// Follows a launch that may have pushed to a list.

#include "common.cuh"

// A report that the host has yet to see is only made larger.
__global__ void settle(unsigned capacity, unsigned *count, u64 *report) {
    const unsigned wanted = *count;
    if (wanted <= capacity) return;
    *count = capacity;
    if (wanted > *static_cast<volatile u64 *>(report) >> 32) tell(report, wanted, capacity);
}
