// Writes an indirect draw command from a list's count.

#include "common.cuh"

// The command is the first `word_count` of `words`, with the list's length in place of the word at `length_index`.
struct Command {
    unsigned words[5], word_count, length_index, capacity;
};

__global__ void draw_command(Command job, const unsigned *count, u64 *overflow, unsigned *command) {
    const unsigned len = element_count(job.capacity, count, overflow);
#pragma unroll
    for (unsigned i = 0; i < 5; ++i) {
        if (i < job.word_count) command[i] = i == job.length_index ? len : job.words[i];
    }
}
