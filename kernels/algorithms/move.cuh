// Block-wide copies of elements whose size and alignment are known only at run time.
#pragma once

#include "common.cuh"

// The destination and source indices of one element. If the source is NOWHERE, the destination is left unchanged.
struct Move {
    unsigned to, from;
};
constexpr unsigned NOWHERE = ~0u;

// Copies elements of `bytes` bytes as `Word`s. Neighbouring threads take neighbouring words, so accesses coalesce. Each
// thread has BATCH loads in flight before it stores.
template <class Word, unsigned THREADS, unsigned BATCH, class Moves>
__device__ __forceinline__ void move_words(void *to, const void *from, unsigned bytes, unsigned count, Moves moves) {
    const unsigned words = bytes / sizeof(Word);
    const unsigned element_step = THREADS / words;
    const unsigned word_step = THREADS % words;
    unsigned element = threadIdx.x / words;
    unsigned word = threadIdx.x % words;
    while (element < count) {
        Word values[BATCH], *destinations[BATCH];
#pragma unroll
        for (unsigned i = 0; i < BATCH; ++i) {
            const Move move = element < count ? moves(element) : Move{0, NOWHERE};
            destinations[i] = move.from == NOWHERE ? nullptr : static_cast<Word *>(to) + (u64(move.to) * words + word);
            if (move.from != NOWHERE) values[i] = static_cast<const Word *>(from)[u64(move.from) * words + word];
            element += element_step;
            word += word_step;
            if (word >= words) {
                element += 1;
                word -= words;
            }
        }
#pragma unroll
        for (unsigned i = 0; i < BATCH; ++i) {
            if (destinations[i]) *destinations[i] = values[i];
        }
    }
}

// The block carries out `moves(0)` to `moves(count - 1)`, in the widest words that the addresses and the element size
// allow.
template <unsigned THREADS, class Moves>
__device__ __forceinline__ void move_elements(void *to, const void *from, unsigned bytes, unsigned count, Moves moves) {
    const unsigned low_bits = reinterpret_cast<size_t>(to) | reinterpret_cast<size_t>(from) | bytes;
    if (low_bits % 16 == 0) move_words<uint4, THREADS, 2>(to, from, bytes, count, moves);
    else if (low_bits % 8 == 0) move_words<uint2, THREADS, 2>(to, from, bytes, count, moves);
    else if (low_bits % 4 == 0) move_words<unsigned, THREADS, 4>(to, from, bytes, count, moves);
    else move_words<unsigned char, THREADS, 4>(to, from, bytes, count, moves);
}
