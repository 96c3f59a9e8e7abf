// A stable least-significant-digit radix sort, by the Onesweep method (Adinets and Merrill, 2022).
//
// One launch makes a histogram of the keys' digits for every pass. Each pass is then one launch, which scatters the
// keys from the caller's memory to the scratch memory or back. A block ranks its tile's keys in shared memory, and
// finds where each digit's keys go by decoupled look-back over the earlier tiles.
#pragma once

#include "move.cuh"

// Tuned on an H200. The kernels' shared memory fits on every GPU.
constexpr unsigned THREADS = 512, WARPS = THREADS / 32;
constexpr unsigned DIGITS = 256;
// How many earlier tiles' states a thread loads at once during the look-back.
constexpr unsigned LOOK_BACK_WINDOW = 4;

// The number of keys for each thread. The value for 64-bit keys was tuned on an H100.
template <class Key> constexpr unsigned ITEMS_PER_THREAD = sizeof(Key) == 4 ? 16 : 11;
template <class Key> constexpr unsigned TILE = THREADS * ITEMS_PER_THREAD<Key>;

// The scratch memory starts with rows of DIGITS words: a histogram for each pass, one row with each pass's counter for
// `take_tile`, and a row of look-back states for each tile. The histograms and the counters must start as zeroes.
struct Sorting {
    // The keys' `Order`.
    u64 flip, flip_if_negative, nans;
    // The byte offsets in the scratch memory of the second buffers for keys and for values.
    u64 keys_offset, values_offset;
    // `value_bytes` is the size of one value, and is zero if there are no values.
    unsigned capacity, value_bytes;
    // How many of a key's lowest bits are compared, and how many bits make a digit.
    unsigned bits, digit_bits;
    // The index of this launch's pass, and the number of passes.
    unsigned pass, passes;

    __device__ unsigned mask(unsigned pass) const { return (1u << min(digit_bits, bits - pass * digit_bits)) - 1; }
    template <class Key> __device__ Order<Key> order() const { return {Key(flip), Key(flip_if_negative), Key(nans)}; }
    __device__ unsigned *tile_counter(void *scratch) const {
        return static_cast<unsigned *>(scratch) + passes * DIGITS + pass;
    }
    __device__ unsigned *states(void *scratch) const {
        return static_cast<unsigned *>(scratch) + (passes + 1) * DIGITS;
    }
};

// A tile's look-back state for a digit is a count and two flags. EVEN_PASS distinguishes this pass's states from the
// previous pass's, so they need no clearing in between. With INCLUSIVE, the count is the output index at which the next
// tile's keys with that digit start. Without it, the count is only the number of such keys in this tile.
constexpr unsigned EVEN_PASS = 1u << 31, INCLUSIVE = 1u << 30, COUNT_MASK = INCLUSIVE - 1;

// Makes the histogram of digits for every pass, and clears the look-back states. The last pass must end in the caller's
// memory, so if the number of passes is odd, this also copies the keys and values to the scratch memory.
template <class Key>
__device__ __forceinline__ void build_histograms(
    const Sorting &job, const unsigned *count, u64 *overflow, Key *keys, void *values, void *scratch
) {
    // The block's privatised histograms.
    __shared__ unsigned counts[sizeof(Key) * DIGITS];
    const Order<Key> order = job.order<Key>();
    unsigned *const totals = static_cast<unsigned *>(scratch);
    unsigned *const states = job.states(scratch);
    const unsigned len = element_count(job.capacity, count, overflow);
    for (unsigned i = threadIdx.x; i < job.passes * DIGITS; i += THREADS) counts[i] = 0;
    __syncthreads();

    for (unsigned tile = blockIdx.x; tile * TILE<Key> < len; tile += gridDim.x) {
        const unsigned start = tile * TILE<Key>;
        const unsigned size = min(len - start, TILE<Key>);
        if (threadIdx.x < DIGITS) states[tile * DIGITS + threadIdx.x] = 0;
        const Key *const from = keys + start + threadIdx.x;
        Key items[ITEMS_PER_THREAD<Key>];
#pragma unroll
        for (unsigned i = 0; i < ITEMS_PER_THREAD<Key>; ++i) {
            items[i] = threadIdx.x + i * THREADS < size ? from[i * THREADS] : 0;
        }
        if (job.passes % 2) {
            Key *const to =
                reinterpret_cast<Key *>(static_cast<char *>(scratch) + job.keys_offset) + start + threadIdx.x;
#pragma unroll
            for (unsigned i = 0; i < ITEMS_PER_THREAD<Key>; ++i) {
                if (threadIdx.x + i * THREADS < size) to[i * THREADS] = items[i];
            }
        }
#pragma unroll
        for (Key &key : items) key = order.is_nan(order.key(key)) ? ~Key(0) : order.key(key);
#pragma unroll 1
        for (unsigned pass = 0; pass < job.passes; ++pass) {
            const unsigned shift = pass * job.digit_bits;
            const unsigned mask = job.mask(pass);
            unsigned *const row = counts + pass * DIGITS;
            if (size == TILE<Key>) {
#pragma unroll
                for (const Key key : items) atomicAdd(row + (unsigned(key >> shift) & mask), 1);
                continue;
            }
#pragma unroll
            for (unsigned i = 0; i < ITEMS_PER_THREAD<Key>; ++i) {
                if (threadIdx.x + i * THREADS < size) atomicAdd(row + (unsigned(items[i] >> shift) & mask), 1);
            }
        }
        if (job.passes % 2 && job.value_bytes) {
            // A whole tile is copied in groups of 16 values, which allow wider words.
            const unsigned shift = size == TILE<Key> ? 4 : 0;
            const unsigned first = start >> shift;
            const auto in_place = [&](unsigned i) { return Move{first + i, first + i}; };
            move_elements<THREADS>(
                static_cast<char *>(scratch) + job.values_offset,
                values,
                job.value_bytes << shift,
                size >> shift,
                in_place
            );
        }
    }
    __syncthreads();
    for (unsigned i = threadIdx.x; i < job.passes * DIGITS; i += THREADS) {
        if (counts[i]) atomicAdd(totals + i, counts[i]);
    }
}

// One warp's state for ranking keys.
struct WarpCounters {
    // For each digit, at first the number of the warp's keys that have it, and later the next free rank in the tile.
    unsigned count[DIGITS];
    // For each digit, the mask of the lanes whose current key has it.
    unsigned lanes[DIGITS];
};

// Returns the rank in the tile of this lane's key. Lanes with the same digit take consecutive ranks, in lane order,
// which keeps the sort stable. They find each other either by a ballot on each bit of the digit, or by an atomic OR in
// shared memory. All 32 lanes must call this function.
__device__ __forceinline__ unsigned rank_key(WarpCounters &counters, unsigned digit, bool use_ballots) {
    const unsigned bit = 1u << threadIdx.x % 32;
    unsigned lanes = FULL_MASK;
    if (use_ballots) {
#pragma unroll
        for (unsigned i = 0; i < 8; ++i) {
            unsigned same;
            asm("{ .reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0; "
                "vote.sync.ballot.b32 %0, p, 0xffffffff; @!p not.b32 %0, %0; }"
                : "=r"(same)
                : "r"(digit), "r"(1u << i));
            lanes &= same;
        }
    } else {
        atomicOr(&counters.lanes[digit], bit);
        __syncwarp();
        lanes = counters.lanes[digit];
    }
    const unsigned rank = counters.count[digit] + __popc(lanes & (bit - 1));
    __syncwarp();
    // The highest lane with this digit updates the count.
    if (lanes >> 1 < bit) {
        counters.count[digit] = rank + 1;
        if (!use_ballots) counters.lanes[digit] = 0;
    }
    __syncwarp();
    return rank;
}

// The exclusive prefix sum over the first DIGITS threads. Every thread must call it, as it has a barrier.
__device__ __forceinline__ unsigned scan_digits(unsigned value, unsigned (&sums)[WARPS]) {
    const unsigned inclusive = warp_inclusive_sum(value);
    if (threadIdx.x % 32 == 31) sums[threadIdx.x / 32] = inclusive;
    __syncthreads();
    unsigned before = inclusive - value;
#pragma unroll
    for (unsigned warp = 0; warp < DIGITS / 32 - 1; ++warp) before += warp < threadIdx.x / 32 ? sums[warp] : 0;
    return before;
}

// The decoupled look-back. Returns the output index at which this tile's keys with one digit start. `first` is tile 0's
// state for that digit. Tile 0 only publishes INCLUSIVE states, so the walk ends there at the latest.
__device__ __forceinline__ unsigned look_back(const volatile unsigned *first, unsigned own_tile, unsigned pass_flag) {
    unsigned sum = 0;
    for (int tile = own_tile - 1;;) {
        unsigned states[LOOK_BACK_WINDOW];
#pragma unroll
        for (int i = 0; i < LOOK_BACK_WINDOW; ++i) states[i] = first[max(tile - i, 0) * DIGITS];
#pragma unroll
        for (const unsigned state : states) {
            if ((state & EVEN_PASS) != pass_flag) break;
            sum += state & COUNT_MASK;
            --tile;
            if (state & INCLUSIVE) return sum;
        }
    }
}

// The values that move with the keys: none, aligned 32-bit words, or elements of any size.
enum Values { NONE, WORDS, ANY };

// One pass of the sort, for one tile.
template <Values VALUES, class Key>
__device__ __forceinline__ void onesweep_pass(
    const Sorting &job, const unsigned *count, u64 *overflow, Key *keys, void *values, void *scratch
) {
    constexpr unsigned N = ITEMS_PER_THREAD<Key>;
    constexpr unsigned SIZE = TILE<Key>;
    __shared__ union {
        WarpCounters counters[WARPS];
        Key keys[SIZE];
        unsigned words[SIZE];
        struct {
            unsigned short source[SIZE];
            unsigned char digit[SIZE];
        } by_rank;
    } shared;
    // Adding `offsets[digit]` to a key's rank in the tile gives its index in the output. `sums` is for `scan_digits`.
    __shared__ unsigned offsets[DIGITS], sums[2][WARPS];

    // `build_histograms` has already reported a count that is too large.
    const unsigned len = count ? min(*count, job.capacity) : job.capacity;
    if (blockIdx.x * SIZE >= len) return;
    const unsigned thread = threadIdx.x;
    const unsigned first = thread / 32 * 32 * N + thread % 32;
    const bool is_to_scratch = (job.passes - job.pass) % 2 == 0;
    Key *const scratch_keys = reinterpret_cast<Key *>(static_cast<char *>(scratch) + job.keys_offset);
    const unsigned prefetch_index = blockIdx.x * SIZE + thread * N;
    if (thread % 2 == 0 && prefetch_index < len) prefetch((is_to_scratch ? keys : scratch_keys) + prefetch_index);
    const unsigned tile = take_tile(job.tile_counter(scratch));
    const unsigned start = tile * SIZE;
    const unsigned size = min(len - min(start, len), SIZE);
    const bool is_full_tile = size == SIZE;
    void *const scratch_values = static_cast<char *>(scratch) + job.values_offset;
    const Order<Key> order = job.order<Key>();
    const bool is_flipped = job.flip | job.flip_if_negative;
    const unsigned shift = job.pass * job.digit_bits;
    const unsigned mask = job.mask(job.pass);
    const unsigned pass_flag = job.pass % 2 ? 0 : EVEN_PASS;
    // All NaNs have the greatest digit in every pass, so they come last and keep their order.
    const auto digit_of = [&](Key key) { return order.is_nan(key) ? mask : unsigned(key >> shift) & mask; };

    // The first pass converts each number to its `Order`'s key, and the last pass converts it back. The last tile is
    // padded with the greatest key.
    Key items[N];
    const Key *const from = (is_to_scratch ? keys : scratch_keys) + start + first;
    const Key padding = job.pass ? ~Key(0) : order.bits(~Key(0));
    if (is_full_tile) {
#pragma unroll
        for (unsigned i = 0; i < N; ++i) items[i] = from[32 * i];
    } else {
#pragma unroll
        for (unsigned i = 0; i < N; ++i) items[i] = first + 32 * i < size ? from[32 * i] : padding;
    }
    WarpCounters &counters = shared.counters[thread / 32];
#pragma unroll
    for (unsigned digit = 0; digit < DIGITS; digit += 32) {
        counters.count[digit + thread % 32] = counters.lanes[digit + thread % 32] = 0;
    }
    __syncwarp();
    if (is_flipped && job.pass == 0) {
#pragma unroll
        for (Key &key : items) key = order.key(key);
    }

#pragma unroll
    for (const Key key : items) atomicAdd(&counters.count[digit_of(key)], 1);
    __syncthreads();

    // One thread for each digit publishes the tile's count to later tiles, and turns each warp's count into the warp's
    // first rank.
    const unsigned *const totals = static_cast<unsigned *>(scratch) + job.pass * DIGITS;
    volatile unsigned *const states = job.states(scratch) + thread;
    unsigned tile_count = 0;
    unsigned output_start = 0;
    if (thread < DIGITS) {
#pragma unroll
        for (unsigned warp = 0; warp < WARPS; ++warp) tile_count += shared.counters[warp].count[thread];
        if (tile > 0) states[tile * DIGITS] = pass_flag | tile_count;
    }
    if (tile == 0) {
        output_start = scan_digits(thread < DIGITS ? totals[thread] : 0, sums[1]);
        if (thread < DIGITS) states[0] = pass_flag | INCLUSIVE | (output_start + tile_count);
    }
    const unsigned digit_start = scan_digits(tile_count, sums[0]);
    if (thread < DIGITS) {
        unsigned rank = digit_start;
#pragma unroll
        for (unsigned warp = 0; warp < WARPS; ++warp) {
            const unsigned next = rank + shared.counters[warp].count[thread];
            shared.counters[warp].count[thread] = rank;
            rank = next;
        }
    }
    __syncthreads();
    // Ballots keep the integer units busy and atomics the shared memory, so the keys alternate between the two.
    unsigned ranks[N];
#pragma unroll
    for (unsigned i = 0; i < N; ++i) ranks[i] = rank_key(counters, digit_of(items[i]), i % 2);
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < N; ++i) shared.keys[ranks[i]] = items[i];

    unsigned words[N];
    if (VALUES == WORDS) {
        const unsigned *const from = static_cast<unsigned *>(is_to_scratch ? values : scratch_values) + start + first;
#pragma unroll
        for (unsigned i = 0; i < N; ++i) words[i] = first + 32 * i < size ? from[32 * i] : 0;
    }
    if (thread < DIGITS) {
        if (tile > 0) {
            output_start = look_back(states, tile, pass_flag);
            states[tile * DIGITS] = pass_flag | INCLUSIVE | (output_start + tile_count);
        }
        offsets[thread] = output_start - digit_start;
    }
    __syncthreads();

    // The index is clamped because the offsets are valid only for the keys that were counted, and a stray OpenGL draw
    // can change a mapped buffer between launches.
    const auto index_of = [&](unsigned digit, unsigned rank) { return min(offsets[digit] + rank, job.capacity - 1); };
    // The digit at each rank that this thread stores, packed four to a register, for scattering the values.
    unsigned digits[(N + 3) / 4] = {};
    Key *const to = is_to_scratch ? scratch_keys : keys;
    const auto store = [&](bool is_unguarded, Order<Key> output_order) {
#pragma unroll
        for (unsigned i = 0; i < N; ++i) {
            const unsigned rank = thread + i * THREADS;
            const Key key = shared.keys[rank];
            const unsigned digit = digit_of(key);
            const unsigned index = index_of(digit, rank);
            if (is_unguarded || rank < size) to[index] = output_order.bits(key);
            digits[i / 4] |= digit << 8 * (i % 4);
        }
    };
    const bool is_restored = is_flipped && job.pass + 1 == job.passes;
    if (is_full_tile && !is_restored) store(true, Order<Key>());
    else store(false, is_restored ? order : Order<Key>());
    if (VALUES == NONE) return;

    // The values take the same route as the keys, through the same shared memory.
    const auto digit_at = [&](unsigned i) { return digits[i / 4] >> 8 * (i % 4) & 255; };
    __syncthreads();
#pragma unroll
    for (unsigned i = 0; i < N; ++i) {
        if (VALUES == WORDS) {
            shared.words[ranks[i]] = words[i];
        } else {
            shared.by_rank.source[ranks[i]] = first + 32 * i;
            shared.by_rank.digit[thread + i * THREADS] = digit_at(i);
        }
    }
    __syncthreads();
    void *const to_values = is_to_scratch ? scratch_values : values;
    if (VALUES == WORDS) {
#pragma unroll
        for (unsigned i = 0; i < N; ++i) {
            const unsigned rank = thread + i * THREADS;
            const unsigned index = index_of(digit_at(i), rank);
            const unsigned word = shared.words[rank];
            if (rank < size) static_cast<unsigned *>(to_values)[index] = word;
        }
    } else {
        const auto moves = [&](unsigned rank) {
            return Move{index_of(shared.by_rank.digit[rank], rank), start + shared.by_rank.source[rank]};
        };
        move_elements<THREADS>(to_values, is_to_scratch ? values : scratch_values, job.value_bytes, size, moves);
    }
}

#define SORT_KERNEL(Key, name, body)                                                                      \
    __global__ void __launch_bounds__(THREADS, 2)                                                         \
        name(Sorting job, const unsigned *count, u64 *overflow, Key *keys, void *values, void *scratch) { \
        body(job, count, overflow, keys, values, scratch);                                                \
    }

#define SORT_KERNELS(Key)                                   \
    SORT_KERNEL(Key, count_digits, build_histograms)        \
    SORT_KERNEL(Key, sort_keys, onesweep_pass<NONE>)        \
    SORT_KERNEL(Key, sort_with_words, onesweep_pass<WORDS>) \
    SORT_KERNEL(Key, sort_with_any, onesweep_pass<ANY>)
