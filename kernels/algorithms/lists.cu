// The kernels that run before and after a user's kernel that takes a list.
//
// A launch that pushes past the capacity has its count cut back, so that a draw stays within the buffer. What it lost is
// kept here, and is added to what later launches lose for as long as the list stays full. The app is then told the
// capacity that all of those launches needed.

#include "common.cuh"

// As in cugl::List.
constexpr unsigned MAX_COUNT = 1u << 31;

// A set-associative table, keyed by the address of a list's count. An entry is a tag above the number of lost elements, or
// zero. Only lists that have overflowed have one. Streams share the table, so each entry is read and written whole.
constexpr unsigned SETS = 1024, WAYS = 8;
__device__ u64 losses[SETS][WAYS];

class Loss {
    volatile u64 *set_;
    unsigned tag_, way_ = WAYS, lost_ = 0;

public:
    __device__ Loss(const unsigned *count) {
        // This is Fibonacci hashing, whose high bits are the well-mixed ones.
        const u64 hash = reinterpret_cast<u64>(count) * 0x9e3779b97f4a7c15;
        set_ = losses[hash >> 54];
        tag_ = unsigned(hash >> 22);
#pragma unroll
        for (unsigned way = 0; way < WAYS; ++way) {
            const u64 entry = set_[way];
            if (entry != 0 && entry >> 32 == tag_) way_ = way, lost_ = unsigned(entry);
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
        // A full set holds lists that were dropped while they were full, and one of them makes way.
        set_[way_ < WAYS ? way_ : tag_ % WAYS] = entry;
        return total;
    }
};

// Reports a count that is already above the capacity. If the app has changed the count of a full list, its loss is over.
__global__ void check_count(unsigned capacity, const unsigned *count, u64 *overflow) {
    const unsigned wanted = *count;
    if (wanted != capacity) Loss(count).forget();
    if (wanted > capacity) report_overflow(overflow, wanted, capacity);
}

__global__ void clamp_count(unsigned capacity, unsigned *count, u64 *overflow) {
    const unsigned wanted = *count;
    if (wanted <= capacity) return;
    *count = capacity;
    report_overflow(overflow, capacity + Loss(count).add(wanted - capacity, MAX_COUNT - capacity), capacity);
}
