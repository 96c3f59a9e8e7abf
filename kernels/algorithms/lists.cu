// The kernels that run before and after a user's kernel that takes a list.
//
// If a launch pushes past a list's capacity, the count is clamped afterwards, so that a draw stays within the buffer.
// The number of lost elements is kept in a table, and accumulates over later launches for as long as the list stays
// full. The overflow error can then report the capacity that all of those launches needed.

#include "common.cuh"

// The count at which cugl::List saturates.
constexpr unsigned MAX_COUNT = 1u << 31;

// A set-associative table, keyed by the address of a list's count. An entry has a tag in its high half and the number
// of lost elements in its low half, or is zero if unused. Only lists that have overflowed have an entry. Streams share
// the table, so each entry is read and written in one access.
constexpr unsigned SETS = 1024, WAYS = 8;
__device__ u64 losses[SETS][WAYS];

// One list's entry in `losses`. `way_` is WAYS if the list has none.
class LossEntry {
    volatile u64 *set_;
    unsigned tag_, way_ = WAYS, lost_ = 0;

public:
    __device__ LossEntry(const unsigned *count) {
        // This is Fibonacci hashing, whose high bits are the well-mixed ones.
        const u64 hash = reinterpret_cast<u64>(count) * 0x9e3779b97f4a7c15;
        set_ = losses[hash >> 54];
        tag_ = unsigned(hash >> 22);
#pragma unroll
        for (unsigned way = 0; way < WAYS; ++way) {
            const u64 entry = set_[way];
            if (entry != 0 && entry >> 32 == tag_) {
                way_ = way;
                lost_ = unsigned(entry);
            }
        }
    }

    __device__ void forget() const {
        if (way_ < WAYS) set_[way_] = 0;
    }

    // Adds to the loss, up to `limit`, and returns the total.
    __device__ unsigned add(unsigned lost, unsigned limit) const {
        const unsigned total = min(u64(lost_) + lost, u64(limit));
        const u64 entry = u64(tag_) << 32 | total;
        for (unsigned way = 0; way_ == WAYS && way < WAYS; ++way) {
            if (atomicCAS(const_cast<u64 *>(set_) + way, 0, entry) == 0) return total;
        }
        // Update the list's own entry, or else evict one. A set fills up with lists that were dropped while they were
        // full.
        set_[way_ < WAYS ? way_ : tag_ % WAYS] = entry;
        return total;
    }
};

// Runs before the user's kernel, and reports a count that is already above the capacity. If the list is no longer
// exactly full, the app has reset it, so its earlier losses are forgotten.
__global__ void check_count(unsigned capacity, const unsigned *count, u64 *overflow) {
    const unsigned wanted = *count;
    if (wanted != capacity) LossEntry(count).forget();
    if (wanted > capacity) report_overflow(overflow, wanted, capacity);
}

// Runs after the user's kernel. It clamps a count that has passed the capacity, and reports the overflow.
__global__ void clamp_count(unsigned capacity, unsigned *count, u64 *overflow) {
    const unsigned wanted = *count;
    if (wanted <= capacity) return;
    *count = capacity;
    report_overflow(overflow, capacity + LossEntry(count).add(wanted - capacity, MAX_COUNT - capacity), capacity);
}
