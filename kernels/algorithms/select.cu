// Stream compaction in a single pass: keeps the elements whose flags are set, in order.

#include "move.cuh"
#include "prefix.cuh"

// Tuned on an H200.
constexpr unsigned THREADS = 512;
typedef Vector<unsigned char> Flags;
constexpr unsigned TILE = THREADS * Flags::ITEMS;

struct Select {
    unsigned capacity, element_bytes;
};

// Returns a mask with a bit for each of the 16 flags from `first` on, which is set if the flag is not zero.
__device__ __forceinline__ unsigned flag_mask(const unsigned char *flags, unsigned first, unsigned len) {
    unsigned bits = 0;
    if (first + Flags::ITEMS <= len && is_aligned(flags)) {
        const Vector<unsigned> words = *reinterpret_cast<const Vector<unsigned> *>(flags + first);
#pragma unroll
        for (unsigned i = 0; i < words.ITEMS; ++i) {
            // Set the top bit of each nonzero byte. The multiplication then gathers those four bits at the top of the
            // word.
            const unsigned tops = (((words.at[i] & 0x7f7f7f7f) + 0x7f7f7f7f) | words.at[i]) & 0x80808080;
            bits |= tops * 0x00204081 >> 28 << 4 * i;
        }
    } else {
        const Flags each = load_guarded<unsigned char>(flags, first, len, 0);
#pragma unroll
        for (unsigned i = 0; i < Flags::ITEMS; ++i) bits |= unsigned(each.at[i] != 0) << i;
    }
    return bits;
}

__global__ void __launch_bounds__(THREADS) select_flagged(
    Select job,
    const unsigned *count,
    u64 *overflow,
    const void *values,
    const unsigned char *flags,
    void *kept,
    unsigned *kept_count,
    void *scratch
) {
    // The position in the tile of each element that is kept.
    __shared__ unsigned short sources[TILE];
    const unsigned len = element_count(job.capacity, count, overflow);
    const unsigned first = threadIdx.x * Flags::ITEMS;
    // If there are no elements, the first block still has to write a count of zero.
    if (blockIdx.x * TILE >= max(len, 1u)) return;
    if (threadIdx.x < TILE / 128 && blockIdx.x * TILE + threadIdx.x * 128 < len) {
        prefetch(flags + blockIdx.x * TILE + threadIdx.x * 128);
    }
    const LookBackTree<unsigned> tree(scratch);
    const unsigned start = tree.tile() * TILE;

    const unsigned bits = flag_mask(flags, start + first, len);
    const unsigned inclusive = warp_inclusive_sum(__popc(bits));
    const WarpSums<unsigned, THREADS / 32> warps(inclusive);
    if (threadIdx.x == 0) tree.write(0, warps.total);

    unsigned short *next = sources + (warps.before + inclusive - __popc(bits));
#pragma unroll
    for (unsigned i = 0; i < Flags::ITEMS; ++i) {
        if (bits >> i & 1) *next++ = first + i;
    }
    const unsigned before = tree.exclusive_prefix(warps.total);
    // The last tile writes the total.
    if (threadIdx.x == 0 && len - start <= TILE) *kept_count = before + warps.total;
    move_elements<THREADS>(kept, values, job.element_bytes, warps.total, [&](unsigned i) {
        return Move{before + i, start + sources[i]};
    });
}
