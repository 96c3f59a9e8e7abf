// Copies elements of any size and alignment.
#pragma once

#include "common.cuh"

// An element's index on either side. One that is to come from NOWHERE is left as it is.
struct Move { unsigned to, from; };
constexpr unsigned NOWHERE = ~0u;

// Neighbouring threads take neighbouring words. Each has a batch of loads under way before it stores.
template <class Word, unsigned THREADS, unsigned BATCH, class Moves>
__device__ __forceinline__ void move_words(void *to, const void *from, unsigned bytes, unsigned count, Moves moves) {
    const unsigned words = bytes / sizeof(Word), whole = THREADS / words, rest = THREADS % words;
    unsigned element = threadIdx.x / words, word = threadIdx.x % words;
    while (element < count) {
        Word values[BATCH], *places[BATCH];
#pragma unroll
        for (unsigned i = 0; i < BATCH; ++i) {
            const Move move = element < count ? moves(element) : Move{0, NOWHERE};
            places[i] = move.from == NOWHERE ? nullptr : static_cast<Word *>(to) + (u64(move.to) * words + word);
            if (move.from != NOWHERE) values[i] = static_cast<const Word *>(from)[u64(move.from) * words + word];
            element += whole, word += rest;
            if (word >= words) element += 1, word -= words;
        }
#pragma unroll
        for (unsigned i = 0; i < BATCH; ++i) {
            if (places[i]) *places[i] = values[i];
        }
    }
}

// A block makes `moves(0)` to `moves(count - 1)`, in the widest words that both sides allow.
template <unsigned THREADS, class Moves>
__device__ __forceinline__ void move_elements(void *to, const void *from, unsigned bytes, unsigned count, Moves moves) {
    const unsigned offsets = reinterpret_cast<size_t>(to) | reinterpret_cast<size_t>(from) | bytes;
    if (offsets % 16 == 0) move_words<uint4, THREADS, 2>(to, from, bytes, count, moves);
    else if (offsets % 8 == 0) move_words<uint2, THREADS, 2>(to, from, bytes, count, moves);
    else if (offsets % 4 == 0) move_words<unsigned, THREADS, 4>(to, from, bytes, count, moves);
    else move_words<unsigned char, THREADS, 4>(to, from, bytes, count, moves);
}
