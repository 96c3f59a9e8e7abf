// Fills an indirect draw command.

#include "common.cuh"

// The word at `counted` becomes the list's length.
struct Command { unsigned words[5], len, counted, capacity; };

__global__ void draw_command(Command job, const unsigned *count, u64 *overflow, unsigned *command) {
    const unsigned len = length(job.capacity, count, overflow);
#pragma unroll
    for (unsigned i = 0; i < 5; ++i) {
        if (i < job.len) command[i] = i == job.counted ? len : job.words[i];
    }
}
