// Kernels of each kind that people write. Each has 4 blocks of 128 threads, 8,192 random words to read, and 4,096 zeroed
// ones to write. None can fault, and each wait has a bound.

#include <cassert>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cstdio>
#include <cub/block/block_discontinuity.cuh>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cuda/atomic>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <curand_kernel.h>
#include <new>

namespace cg = cooperative_groups;

#define KERNEL(name) extern "C" __global__ void name(const unsigned *in, unsigned *out)
#define ID (blockIdx.x * 128 + threadIdx.x)
#define ALL 0xffffffffu

constexpr int PATIENCE = 1 << 22;

// Writes a thread's eight results.
struct Results {
    unsigned *at;
    __device__ Results(unsigned *out) : at(out + 8 * ID) {}
    __device__ Results &operator<<(unsigned word) { return *at++ = word, *this; }
    __device__ Results &operator<<(int word) { return *this << unsigned(word); }
    __device__ Results &operator<<(float value) { return *this << __float_as_uint(value); }
    __device__ Results &operator<<(double value) { return *this << __double2loint(value) << __double2hiint(value); }
};

// From 0 to 1, exactly.
__device__ float unit(unsigned word) { return (word >> 8) * 0x1p-24f; }

KERNEL(cub_reduce_and_scan) {
    using Reduce = cub::BlockReduce<unsigned, 128>;
    using Raking = cub::BlockReduce<unsigned long long, 128, cub::BLOCK_REDUCE_RAKING>;
    using Scan = cub::BlockScan<unsigned, 128>;
    using WarpScans = cub::BlockScan<int, 128, cub::BLOCK_SCAN_WARP_SCANS>;
    using Flags = cub::BlockDiscontinuity<unsigned, 128>;
    __shared__ Reduce::TempStorage a;
    __shared__ Raking::TempStorage b;
    __shared__ Scan::TempStorage c;
    __shared__ WarpScans::TempStorage d;
    __shared__ Flags::TempStorage e;
    unsigned items[2] = {in[2 * ID] & 3, in[2 * ID + 1] & 3}, sums[2], total;
    int heads[2], most;
    const unsigned sum = Reduce(a).Sum(in[ID], 100);
    const unsigned long long wide = Raking(b).Sum((unsigned long long)in[ID]);
    Scan(c).ExclusiveSum(items, sums, total);
    WarpScans(d).InclusiveScan(int(in[ID]), most, [](int x, int y) { return max(x, y); });
    Flags(e).FlagHeads(heads, items, [](unsigned x, unsigned y) { return x != y; });
    Results results(out);
    results << sums[0] << sums[1] << total << most << heads[0] + 2 * heads[1];
    if (threadIdx.x == 0) results << sum << unsigned(wide >> 16);
}

KERNEL(cub_sorts) {
    using Load = cub::BlockLoad<unsigned, 128, 2, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Radix = cub::BlockRadixSort<unsigned, 128, 2, int>;
    using Merge = cub::BlockMergeSort<float, 128, 2>;
    using Histogram = cub::BlockHistogram<unsigned char, 128, 2, 128, cub::BLOCK_HISTO_ATOMIC>;
    __shared__ Load::TempStorage a;
    __shared__ Radix::TempStorage b;
    __shared__ Merge::TempStorage c;
    __shared__ Histogram::TempStorage d;
    __shared__ unsigned bins[128];
    unsigned keys[2];
    Load(a).Load(in + 256 * blockIdx.x, keys);
    int places[2] = {int(2 * threadIdx.x), int(2 * threadIdx.x + 1)};
    float values[2] = {unit(keys[0]), unit(keys[1])};
    unsigned char samples[2] = {(unsigned char)(keys[0] & 127), (unsigned char)(keys[1] & 127)};
    Radix(b).SortDescending(keys, places, 4, 16);
    Merge(c).Sort(values, [](float x, float y) { return x < y; });
    Histogram(d).Histogram(samples, bins);
    __syncthreads();
    Results(out) << keys[0] << keys[1] << places[0] << places[1] << values[0] << values[1] << bins[threadIdx.x];
}

KERNEL(groups) {
    __shared__ cg::block_tile_memory<128> scratch;
    const auto block = cg::this_thread_block(scratch);
    const auto tile = cg::tiled_partition<8>(block);
    const auto warp = cg::tiled_partition<32>(block);
    const auto wide = cg::tiled_partition<64>(block);
    const unsigned word = in[ID];
    const auto alike = cg::labeled_partition(warp, word & 3);
    Results(out) << cg::reduce(tile, word, cg::plus<unsigned>()) << cg::inclusive_scan(warp, word) << tile.shfl_up(word, 3)
                 << tile.ballot(word & 1) << unsigned(alike.thread_rank()) << cg::reduce(alike, word, cg::bit_xor<unsigned>())
                 << cg::reduce(wide, word, cg::greater<unsigned>());
}

KERNEL(lanes_that_part) {
    const unsigned word = in[ID], lane = threadIdx.x % 32, odd = __ballot_sync(ALL, word & 1);
    int is_same;
    Results results(out);
    // Each side has a mask of its own, and then both sides meet in different instructions.
    if (word & 1) results << __shfl_sync(odd, word, __ffs(odd) - 1) << __match_any_sync(odd, word & 6);
    else results << __any_sync(~odd, word & 2) + 2 * __all_sync(~odd, word & 6) << __match_all_sync(~odd, word & 1, &is_same);
    if (lane < 11) results << __shfl_xor_sync(ALL, word, 21);
    else results << __shfl_xor_sync(ALL, ~word, 21);
    results << __shfl_down_sync(ALL, word, 5, 16) + __shfl_sync(ALL, word, word >> 7, 4) << __match_any_sync(ALL, (word & 3ull) << 40);
    unsigned steps = 0;
    for (unsigned left = word % 5, mask = __ballot_sync(ALL, left); left; mask = __ballot_sync(mask, --left)) steps += mask;
    __syncwarp();
    results << steps << __activemask();
    if (lane % 3 == 0) return;
    results << __ballot_sync(0xb6db6db6, word & 8);
}

KERNEL(barriers) {
    extern __shared__ unsigned words[];
    __shared__ unsigned short halves[128];
    const unsigned word = in[ID], t = threadIdx.x;
    Results results(out);
    words[t] = word, halves[t] = word >> 9;
    results << __syncthreads_count(word & 1) << !!__syncthreads_and(word) + 2 * !!__syncthreads_or(word % 97 == 0) << int(halves[127 - t]);
    // Two pairs of warps, each with a barrier of its own.
    for (unsigned round = 0; round <= t / 64; ++round) {
        const unsigned other = words[t ^ 37];
        asm volatile("bar.sync %0, 64;" : : "r"(1 + t / 64) : "memory");
        words[t] += other;
        asm volatile("bar.sync %0, 64;" : : "r"(1 + t / 64) : "memory");
    }
    __syncthreads();
    if (t >= 96) return;
    for (unsigned half = 32; half; half /= 2) {
        if (t < half) words[t] += words[t + half];
        __syncthreads();
    }
    results << words[0] << words[t + 32];
}

KERNEL(atomics) {
    __shared__ unsigned bins[16];
    const unsigned word = in[ID];
    if (threadIdx.x < 16) bins[threadIdx.x] = 0;
    __syncthreads();
    for (int k = 0; k < 8; ++k) atomicAdd(&bins[word >> 4 * k & 15], 1);
    __syncthreads();
    if (threadIdx.x < 16) atomicAdd(out + threadIdx.x, bins[threadIdx.x]);
    atomicMax((int *)out + 16, int(word)), atomicXor(out + 17, word), atomicInc(out + 18, 99);
    atomicAdd((float *)out + 19, float(word & 15)), atomicAdd((unsigned long long *)out + 10, word), atomicAdd((double *)out + 11, word);
    cuda::atomic_ref<unsigned, cuda::thread_scope_device>(out[24]).fetch_or(1u << word % 31, cuda::memory_order_acq_rel);
    // A product, which has no instruction.
    unsigned seen = 0;
    for (int tries = 0; tries < PATIENCE; ++tries) {
        const unsigned was = atomicCAS(out + 25, seen, ((seen | 1) * (word | 1)));
        if (was == seen) break;
        seen = was;
    }
    // A lock, which lanes of one warp contend for.
    for (int tries = 0; tries < PATIENCE && threadIdx.x % 8 == 0; ++tries) {
        if (atomicCAS(out + 26, 0, 1)) continue;
        __threadfence();
        *(volatile unsigned *)(out + 27) = *(volatile unsigned *)(out + 27) + word;
        __threadfence();
        atomicExch(out + 26, 0);
        break;
    }
}

// Each block waits for the one before it, and each warp for the one after it.
KERNEL(waits) {
    __shared__ volatile unsigned passed[5];
    volatile unsigned long long *totals = (unsigned long long *)out;
    const unsigned warp = threadIdx.x / 32;
    if (threadIdx.x < 5) passed[threadIdx.x] = 0;
    __syncthreads();
    if (threadIdx.x == 127) {
        for (int tries = 0; tries < PATIENCE && blockIdx.x > 0 && !totals[blockIdx.x - 1]; ++tries) __nanosleep(20);
        passed[4] = 1 | (blockIdx.x > 0 ? totals[blockIdx.x - 1] : 0);
    }
    __syncwarp();
    if (threadIdx.x % 32) return;
    for (int tries = 0; tries < PATIENCE && !passed[warp + 1]; ++tries) {}
    passed[warp] = 1 | (3 * passed[warp + 1] + in[ID]);
    if (warp == 0) totals[blockIdx.x] = passed[0];
}

struct Pair {
    short small;
    double wide;
};
__device__ __noinline__ unsigned fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ __noinline__ Pair swapped(Pair pair, unsigned *count) { return ++*count, Pair{short(pair.wide), double(pair.small)}; }
__device__ __noinline__ unsigned neighbour(unsigned word) {
    __shared__ unsigned words[128];
    words[threadIdx.x] = word;
    __syncthreads();
    return words[(threadIdx.x + 1) % 128];
}
__device__ unsigned twice(unsigned word) { return 2 * word; }
__device__ unsigned halved(unsigned word) { return word / 2; }
__device__ unsigned (*table[3])(unsigned) = {twice, halved, fibonacci};
struct Shape {
    __device__ virtual unsigned area() const = 0;
};
struct Square : Shape {
    unsigned side;
    __device__ unsigned area() const override { return side * side; }
};
struct Line : Shape {
    __device__ unsigned area() const override { return 7; }
};
__device__ __noinline__ unsigned area_of(const Shape *shape) { return shape->area(); }

KERNEL(calls) {
    const unsigned word = in[ID];
    unsigned count = 5;
    const Pair pair = swapped({short(word), double(word % 1000)}, &count);
    Square square;
    Line line;
    square.side = word;
    Results(out) << fibonacci(word % 8) << pair.small + count << pair.wide << table[word % 3](word >> 29) << neighbour(word)
                 << area_of(word & 4 ? (Shape *)&square : &line);
}

__constant__ int weights[5] = {3, -1, 4, -1, 5};
__device__ short steps[3] = {10, 20, 30};
__device__ const short *last_step = steps + 2;
__device__ const char greeting[] = "hello";

KERNEL(spaces) {
    __shared__ unsigned shared[128];
    const unsigned word = in[ID];
    unsigned own[16];
    for (int k = 0; k < 16; ++k) own[(k * 5 + word) % 16] = in[ID + k];
    shared[threadIdx.x] = ~word;
    const unsigned *any = word % 3 == 0 ? own + word % 16 : word % 3 == 1 ? shared + threadIdx.x : in + 5;
    const uint4 four = __ldg((const uint4 *)in + word % 1024);
    unsigned chosen = 0;
    switch (word % 9) {
        case 0: chosen = four.x; break;
        case 1: chosen = four.y * 3; break;
        case 2: chosen = four.z >> 3;
        case 3: chosen += four.w; break;
        case 5: chosen = ((const signed char *)in)[word % 8192]; break;
        case 6: chosen = ((const unsigned short *)in)[ID]; break;
        case 7: chosen = __brev(word); break;
    }
    Results(out) << *any << __isShared(any) + 2 * __isLocal(any) + 4 * __isGlobal(any) << weights[word % 5] << chosen
                 << *last_step + steps[word % 3] + greeting[word % 5] << own[3];
}

KERNEL(integers) {
    const unsigned a = in[ID], b = in[ID + 512];
    const unsigned long long wide = (unsigned long long)a << 32 | b;
    const unsigned __int128 square = (unsigned __int128)wide * wide;
    Results(out) << unsigned(wide / (b | 1)) + unsigned((long long)wide % 1000003) << unsigned(square / (wide >> 3 | 1) >> 20)
                 << __vadd4(a, b) + __vabsdiffu4(a, b) + __vsads2(a, b) + __vcmpgts4(a, b) + __vavgu2(a, b) + __vaddss4(a, b) + __vmaxs2(a, b)
                 << __byte_perm(a, b, a >> 3) + __funnelshift_l(a, b, a) << __dp4a(int(a), int(b), 3) + __mul24(a, b) + __sad(a, b, 1)
                 << __clzll(wide >> a % 64) + __ffs(a) + __popcll(wide) << __hadd(int(a), int(b)) << __fns(a, b % 32, 2);
}

KERNEL(halves) {
    const float x = 8 * unit(in[ID]) - 4, y = unit(in[ID + 512]) + 0.5f;
    const __half2 pair = __floats2half2_rn(x, y), other = __lowhigh2highlow(pair);
    const __nv_bfloat16 brain = __float2bfloat16(x);
    const float2 fused = __half22float2(__hfma2(pair, other, pair));
    Results(out) << fused.x << fused.y << __half2float(__hmax(pair.x, pair.y)) << __half2int_rd(pair.x) << __low2float(__hlt2(pair, other))
                 << __bfloat162float(brain * brain) << __half2float(hfloor(pair.x)) << __half2float(__double2half(x));
}

KERNEL(random_words) {
    curandStateXORWOW_t a;
    curandStatePhilox4_32_10_t b;
    curandStateMRG32k3a_t c;
    curand_init(in[0], ID % 5, 3, &a), curand_init(in[1], ID, 5, &b), curand_init(in[2], ID, 7, &c);
    Results(out) << curand(&a) << curand_uniform(&a) << curand(&b) << curand4(&b).w << curand(&c) << curand_uniform_double(&b);
}

KERNEL(close_random_normals) {
    curandStatePhilox4_32_10_t state;
    curand_init(in[0], ID, 0, &state);
    Results(out) << curand_normal(&state) << curand_normal(&state) << curand_log_normal(&state, 0, 0.1f) << float(curand_normal_double(&state));
}

KERNEL(close_singles) {
    const float x = 8 * unit(in[ID]) - 4, y = unit(in[ID + 512]) + 0.01f;
    Results(out) << sinf(x * 1e6f) + cosf(x) << expf(x) * logf(y) << powf(y, x) << atan2f(x, y) + asinf(y / 2) << tanhf(x) + erff(x)
                 << fmodf(1000 * y, 7) + hypotf(x, y) << cbrtf(x) + rsqrtf(y) << lgammaf(y) + __expf(x) * __sinf(y) + __fdividef(x, y);
}

KERNEL(closer_doubles) {
    const double x = 8 * unit(in[ID]) - 4, y = unit(in[ID + 512]) + 0.01;
    Results(out) << sin(x * 1e12) + cos(x) << exp(x) * log(y) << pow(y, x) << atan2(x, y) + erf(x) + cbrt(x) + sqrt(y) + fmod(1e9 * y, 7.0);
}

KERNEL(prints) {
    if (ID == 0) out[0] = printf("%d|%5.2f|%-4s|%#llx|%c|%+.3e|%05u|%g|100%%\n", -7, 3.14159f, "ab", 1ull << 40, 'z', 1234.5, 42, 1e-5);
}

// It is for the CPU alone.
KERNEL(asserts) { assert(ID != 200); }
