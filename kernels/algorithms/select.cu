// Keeps the elements whose flags are set, in their order and in one pass.

#include "move.cuh"
#include "prefix.cuh"

// Tuned on an H200.
constexpr unsigned THREADS = 512;
typedef Vector<unsigned char> Flags;
constexpr unsigned TILE = THREADS * Flags::LANES;

struct Select { unsigned capacity, element_bytes; };

// A bit for each of the 16 flags from `first` on.
__device__ __forceinline__ unsigned chosen(const unsigned char *flags, unsigned first, unsigned len) {
    unsigned bits = 0;
    if (first + Flags::LANES <= len && is_aligned(flags)) {
        const Vector<unsigned> words = *reinterpret_cast<const Vector<unsigned> *>(flags + first);
#pragma unroll
        for (unsigned i = 0; i < words.LANES; ++i) {
            // The top bit of each byte that is not zero, and then those four side by side.
            const unsigned tops = (((words.at[i] & 0x7f7f7f7f) + 0x7f7f7f7f) | words.at[i]) & 0x80808080;
            bits |= tops * 0x00204081 >> 28 << 4 * i;
        }
    } else {
        const Flags each = load_each<unsigned char>(flags, first, len, 0);
#pragma unroll
        for (unsigned i = 0; i < Flags::LANES; ++i) bits |= unsigned(each.at[i] != 0) << i;
    }
    return bits;
}

__global__ void __launch_bounds__(THREADS) select_flagged(
    Select job, const unsigned *count, u64 *overflow, const void *values, const unsigned char *flags, void *kept, unsigned *kept_count, void *scratch
) {
    __shared__ unsigned short sources[TILE];
    const unsigned len = length(job.capacity, count, overflow), first = threadIdx.x * Flags::LANES;
    // With no elements, the first block stays to say so.
    if (blockIdx.x * TILE >= max(len, 1u)) return;
    if (threadIdx.x < TILE / 128 && blockIdx.x * TILE + threadIdx.x * 128 < len) prefetch(flags + blockIdx.x * TILE + threadIdx.x * 128);
    const Tree<unsigned> tree(scratch);
    const unsigned start = tree.tile() * TILE;

    const unsigned bits = chosen(flags, start + first, len), through = scan_warp(__popc(bits));
    const WarpSums<unsigned, THREADS / 32> warps(through);
    if (threadIdx.x == 0) tree.write(0, warps.all);

    unsigned short *next = sources + (warps.before + through - __popc(bits));
#pragma unroll
    for (unsigned i = 0; i < Flags::LANES; ++i) {
        if (bits >> i & 1) *next++ = first + i;
    }
    const unsigned before = tree.before(warps.all);
    if (threadIdx.x == 0 && len - start <= TILE) *kept_count = before + warps.all;
    move_elements<THREADS>(kept, values, job.element_bytes, warps.all, [&](unsigned i) { return Move{before + i, start + sources[i]}; });
}
