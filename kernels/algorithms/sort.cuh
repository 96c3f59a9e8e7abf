// A stable radix sort, from the lowest digit up, by the Onesweep method (Adinets and Merrill, 2022).
//
// One launch counts every digit of every key. Each pass is then one launch, between the caller's memory and the scratch
// memory. A block orders its tile in shared memory, and learns from earlier blocks where each digit's keys go.
#pragma once

#include "move.cuh"

// Tuned on an H200. The shared memory is within what any GPU has.
constexpr unsigned THREADS = 512, WARPS = THREADS / 32;
constexpr unsigned DIGITS = 256;
// How many earlier tiles a thread asks at once.
constexpr unsigned WINDOW = 4;

// The keys that each thread takes. Those of 64 bits were tuned on an H100.
template <class Key> constexpr unsigned ITEMS = sizeof(Key) == 4 ? 16 : 11;
template <class Key> constexpr unsigned TILE = THREADS * ITEMS<Key>;

// The scratch memory starts with rows of DIGITS words: the totals for each pass, one row of counters for `take_tile`, and
// the states for each tile. The totals and the counters are zeroes at first.
struct Sorting {
    u64 flip, flip_if_negative, nans;
    // Where the other keys and values are in the scratch memory, in bytes.
    u64 keys_at, values_at;
    unsigned capacity, value_bytes;
    // The bits that count, and how many of them make a digit.
    unsigned bits, digit_bits;
    unsigned pass, passes;

    __device__ unsigned mask(unsigned pass) const { return (1u << min(digit_bits, bits - pass * digit_bits)) - 1; }
    template <class Key> __device__ Order<Key> order() const { return {Key(flip), Key(flip_if_negative), Key(nans)}; }
    __device__ unsigned *tile_counter(void *scratch) const { return static_cast<unsigned *>(scratch) + passes * DIGITS + pass; }
    __device__ unsigned *states(void *scratch) const { return static_cast<unsigned *>(scratch) + (passes + 1) * DIGITS; }
};

// A tile's state for a digit is a count and these flags. The first tells this pass from the last, so that states need no
// clearing between them. With the second the count is where the next tile's keys go, and without it the tile's own.
constexpr unsigned EVEN_PASS = 1u << 31, THROUGH = 1u << 30, COUNT = THROUGH - 1;

// The last pass ends in the caller's memory, so before an odd number of them this also copies everything out of there.
template <class Key>
__device__ __forceinline__ void count_all(const Sorting &job, const unsigned *count, u64 *overflow, Key *keys, void *values, void *scratch) {
    __shared__ unsigned counts[sizeof(Key) * DIGITS];
    const Order<Key> order = job.order<Key>();
    unsigned *const totals = static_cast<unsigned *>(scratch), *const states = job.states(scratch);
    const unsigned len = length(job.capacity, count, overflow);
    for (unsigned i = threadIdx.x; i < job.passes * DIGITS; i += THREADS) counts[i] = 0;
    __syncthreads();

    for (unsigned tile = blockIdx.x; tile * TILE<Key> < len; tile += gridDim.x) {
        const unsigned start = tile * TILE<Key>, size = min(len - start, TILE<Key>);
        if (threadIdx.x < DIGITS) states[tile * DIGITS + threadIdx.x] = 0;
        const Key *const from = keys + start + threadIdx.x;
        Key own[ITEMS<Key>];
#pragma unroll
        for (unsigned i = 0; i < ITEMS<Key>; ++i) own[i] = threadIdx.x + i * THREADS < size ? from[i * THREADS] : 0;
        if (job.passes % 2) {
            Key *const to = reinterpret_cast<Key *>(static_cast<char *>(scratch) + job.keys_at) + start + threadIdx.x;
#pragma unroll
            for (unsigned i = 0; i < ITEMS<Key>; ++i) {
                if (threadIdx.x + i * THREADS < size) to[i * THREADS] = own[i];
            }
        }
#pragma unroll
        for (Key &key : own) key = order.is_nan(order.key(key)) ? ~Key(0) : order.key(key);
#pragma unroll 1
        for (unsigned pass = 0; pass < job.passes; ++pass) {
            const unsigned shift = pass * job.digit_bits, mask = job.mask(pass);
            unsigned *const row = counts + pass * DIGITS;
            if (size == TILE<Key>) {
#pragma unroll
                for (const Key key : own) atomicAdd(row + (unsigned(key >> shift) & mask), 1);
                continue;
            }
#pragma unroll
            for (unsigned i = 0; i < ITEMS<Key>; ++i) {
                if (threadIdx.x + i * THREADS < size) atomicAdd(row + (unsigned(own[i] >> shift) & mask), 1);
            }
        }
        if (job.passes % 2 && job.value_bytes) {
            // A whole tile is copied in groups of 16 values, which allow wider words.
            const unsigned shift = size == TILE<Key> ? 4 : 0, first = start >> shift;
            const auto in_place = [&](unsigned i) { return Move{first + i, first + i}; };
            move_elements<THREADS>(static_cast<char *>(scratch) + job.values_at, values, job.value_bytes << shift, size >> shift, in_place);
        }
    }
    __syncthreads();
    for (unsigned i = threadIdx.x; i < job.passes * DIGITS; i += THREADS) {
        if (counts[i]) atomicAdd(totals + i, counts[i]);
    }
}

// One warp's, for each digit.
struct Tallies {
    unsigned count[DIGITS];
    // Those that have the digit in this round.
    unsigned lanes[DIGITS];
};

// Gives the warp's keys with this digit the next places from its count on, in the order of their lanes.
__device__ __forceinline__ unsigned take_place(Tallies &tallies, unsigned digit, bool by_votes) {
    const unsigned bit = 1u << threadIdx.x % 32;
    unsigned lanes = ALL_LANES;
    if (by_votes) {
#pragma unroll
        for (unsigned i = 0; i < 8; ++i) {
            unsigned same;
            asm("{ .reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0; vote.sync.ballot.b32 %0, p, 0xffffffff; @!p not.b32 %0, %0; }"
                : "=r"(same) : "r"(digit), "r"(1u << i));
            lanes &= same;
        }
    } else {
        atomicOr(&tallies.lanes[digit], bit);
        __syncwarp();
        lanes = tallies.lanes[digit];
    }
    const unsigned place = tallies.count[digit] + __popc(lanes & (bit - 1));
    __syncwarp();
    // The last of those lanes.
    if (lanes >> 1 < bit) {
        tallies.count[digit] = place + 1;
        if (!by_votes) tallies.lanes[digit] = 0;
    }
    __syncwarp();
    return place;
}

// The sum over the earlier of the first DIGITS threads. Every thread calls it, as it has a barrier.
__device__ __forceinline__ unsigned before_digit(unsigned own, unsigned (&sums)[WARPS]) {
    const unsigned through = scan_warp(own);
    if (threadIdx.x % 32 == 31) sums[threadIdx.x / 32] = through;
    __syncthreads();
    unsigned before = through - own;
#pragma unroll
    for (unsigned warp = 0; warp < DIGITS / 32 - 1; ++warp) before += warp < threadIdx.x / 32 ? sums[warp] : 0;
    return before;
}

// Where this tile's keys with a digit go. `first` is the first tile's state for it, which is never without THROUGH.
__device__ __forceinline__ unsigned look_back(const volatile unsigned *first, unsigned own_tile, unsigned this_pass) {
    unsigned sum = 0;
    for (int tile = own_tile - 1;;) {
        unsigned states[WINDOW];
#pragma unroll
        for (int i = 0; i < WINDOW; ++i) states[i] = first[max(tile - i, 0) * DIGITS];
#pragma unroll
        for (const unsigned state : states) {
            if ((state & EVEN_PASS) != this_pass) break;
            sum += state & COUNT, --tile;
            if (state & THROUGH) return sum;
        }
    }
}

enum Values { NONE, WORDS, ANY };

template <Values VALUES, class Key>
__device__ __forceinline__ void make_pass(const Sorting &job, const unsigned *count, u64 *overflow, Key *keys, void *values, void *scratch) {
    constexpr unsigned N = ITEMS<Key>, SIZE = TILE<Key>;
    __shared__ union {
        Tallies tallies[WARPS];
        Key keys[SIZE];
        unsigned words[SIZE];
        struct { unsigned short source[SIZE]; unsigned char digit[SIZE]; } of;
    } shared;
    // What takes a place in the ordered tile to one in the output, for each digit.
    __shared__ unsigned offsets[DIGITS], sums[2][WARPS];

    // `count_all` has reported a count that is too large.
    const unsigned len = count ? min(*count, job.capacity) : job.capacity;
    if (blockIdx.x * SIZE >= len) return;
    const unsigned thread = threadIdx.x, first = thread / 32 * 32 * N + thread % 32;
    const bool is_outward = (job.passes - job.pass) % 2 == 0;
    Key *const other_keys = reinterpret_cast<Key *>(static_cast<char *>(scratch) + job.keys_at);
    const unsigned likely = blockIdx.x * SIZE + thread * N;
    if (thread % 2 == 0 && likely < len) prefetch((is_outward ? keys : other_keys) + likely);
    const unsigned tile = take_tile(job.tile_counter(scratch)), start = tile * SIZE, size = min(len - min(start, len), SIZE);
    const bool is_whole = size == SIZE;
    void *const other_values = static_cast<char *>(scratch) + job.values_at;
    const Order<Key> order = job.order<Key>();
    const bool is_flipped = job.flip | job.flip_if_negative;
    const unsigned shift = job.pass * job.digit_bits, mask = job.mask(job.pass), this_pass = job.pass % 2 ? 0 : EVEN_PASS;
    // All NaNs have the greatest digit in every pass, so they come last and keep their order.
    const auto digit_of = [&](Key key) { return order.is_nan(key) ? mask : unsigned(key >> shift) & mask; };

    // Between the first pass and the last, keys stay as their order makes them. The last tile is padded with the greatest.
    Key own[N];
    const Key *const from = (is_outward ? keys : other_keys) + start + first, padding = job.pass ? ~Key(0) : order.bits(~Key(0));
    if (is_whole) {
#pragma unroll
        for (unsigned i = 0; i < N; ++i) own[i] = from[32 * i];
    } else {
#pragma unroll
        for (unsigned i = 0; i < N; ++i) own[i] = first + 32 * i < size ? from[32 * i] : padding;
    }
    Tallies &tallies = shared.tallies[thread / 32];
#pragma unroll
    for (unsigned digit = 0; digit < DIGITS; digit += 32) tallies.count[digit + thread % 32] = tallies.lanes[digit + thread % 32] = 0;
    __syncwarp();
    if (is_flipped && job.pass == 0) {
#pragma unroll
        for (Key &key : own) key = order.key(key);
    }

#pragma unroll
    for (const Key key : own) atomicAdd(&tallies.count[digit_of(key)], 1);
    __syncthreads();

    // A thread for each digit tells the later tiles of it, and turns each warp's count into a place in the tile.
    const unsigned *const totals = static_cast<unsigned *>(scratch) + job.pass * DIGITS;
    volatile unsigned *const states = job.states(scratch) + thread;
    unsigned in_tile = 0, in_output = 0;
    if (thread < DIGITS) {
#pragma unroll
        for (unsigned warp = 0; warp < WARPS; ++warp) in_tile += shared.tallies[warp].count[thread];
        if (tile > 0) states[tile * DIGITS] = this_pass | in_tile;
    }
    if (tile == 0) {
        in_output = before_digit(thread < DIGITS ? totals[thread] : 0, sums[1]);
        if (thread < DIGITS) states[0] = this_pass | THROUGH | (in_output + in_tile);
    }
    const unsigned digit_start = before_digit(in_tile, sums[0]);
    if (thread < DIGITS) {
        unsigned place = digit_start;
#pragma unroll
        for (unsigned warp = 0; warp < WARPS; ++warp) {
            const unsigned next = place + shared.tallies[warp].count[thread];
            shared.tallies[warp].count[thread] = place, place = next;
        }
    }
    __syncthreads();
    // Votes keep the integer units busy, and the other way the shared memory, so they take turns.
    unsigned places[N];
#pragma unroll
    for (unsigned i = 0; i < N; ++i) places[i] = take_place(tallies, digit_of(own[i]), i % 2);
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < N; ++i) shared.keys[places[i]] = own[i];

    unsigned words[N];
    if (VALUES == WORDS) {
        const unsigned *const from = static_cast<unsigned *>(is_outward ? values : other_values) + start + first;
#pragma unroll
        for (unsigned i = 0; i < N; ++i) words[i] = first + 32 * i < size ? from[32 * i] : 0;
    }
    if (thread < DIGITS) {
        if (tile > 0) {
            in_output = look_back(states, tile, this_pass);
            states[tile * DIGITS] = this_pass | THROUGH | (in_output + in_tile);
        }
        offsets[thread] = in_output - digit_start;
    }
    __syncthreads();

    // The offsets hold only for the keys that were counted, and a stray draw can change a mapped buffer.
    const auto index_of = [&](unsigned digit, unsigned place) { return min(offsets[digit] + place, job.capacity - 1); };
    // Four to a register.
    unsigned digits[(N + 3) / 4] = {};
    Key *const to = is_outward ? other_keys : keys;
    const auto store = [&](bool is_plain, Order<Key> last) {
#pragma unroll
        for (unsigned i = 0; i < N; ++i) {
            const unsigned place = thread + i * THREADS;
            const Key key = shared.keys[place];
            const unsigned digit = digit_of(key), index = index_of(digit, place);
            if (is_plain || place < size) to[index] = last.bits(key);
            digits[i / 4] |= digit << 8 * (i % 4);
        }
    };
    const bool is_restored = is_flipped && job.pass + 1 == job.passes;
    if (is_whole && !is_restored) store(true, Order<Key>());
    else store(false, is_restored ? order : Order<Key>());
    if (VALUES == NONE) return;

    const auto digit_at = [&](unsigned i) { return digits[i / 4] >> 8 * (i % 4) & 255; };
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < N; ++i) {
        if (VALUES == WORDS) shared.words[places[i]] = words[i];
        else shared.of.source[places[i]] = first + 32 * i, shared.of.digit[thread + i * THREADS] = digit_at(i);
    }
    __syncthreads();
    void *const to_values = is_outward ? other_values : values;
    if (VALUES == WORDS) {
#pragma unroll
        for (unsigned i = 0; i < N; ++i) {
            const unsigned place = thread + i * THREADS, index = index_of(digit_at(i), place), word = shared.words[place];
            if (place < size) static_cast<unsigned *>(to_values)[index] = word;
        }
    } else {
        const auto moves = [&](unsigned place) { return Move{index_of(shared.of.digit[place], place), start + shared.of.source[place]}; };
        move_elements<THREADS>(to_values, is_outward ? values : other_values, job.value_bytes, size, moves);
    }
}

#define SORT_KERNEL(Key, name, body)                                                                      \
    __global__ void __launch_bounds__(THREADS, 2)                                                         \
        name(Sorting job, const unsigned *count, u64 *overflow, Key *keys, void *values, void *scratch) { \
        body(job, count, overflow, keys, values, scratch);                                                \
    }

#define SORT_KERNELS(Key)                               \
    SORT_KERNEL(Key, count_digits, count_all)           \
    SORT_KERNEL(Key, sort_keys, make_pass<NONE>)        \
    SORT_KERNEL(Key, sort_with_words, make_pass<WORDS>) \
    SORT_KERNEL(Key, sort_with_any, make_pass<ANY>)
