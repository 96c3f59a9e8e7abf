// Enough of CUDA for a host compiler to run the random kernels. Each thread of a block is a coroutine, and yields while
// it waits for others.
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __shared__ static

struct Size { unsigned x, y, z; };
struct uchar2 { unsigned char x, y; };
struct uchar4 { unsigned char x, y, z, w; };
struct short2 { short x, y; };
struct ushort4 { unsigned short x, y, z, w; };
struct uint2 { unsigned x, y; };
struct uint4 { unsigned x, y, z, w; };
struct ulonglong2 { unsigned long long x, y; };

static Size threadIdx, blockIdx, blockDim, gridDim;
static unsigned current, threads;
static ucontext_t scheduler, coroutines[256];

template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a > b ? a : b; }

// Waits for `count` threads, and returns the number that passed a vote.
struct Barrier {
    unsigned arrived, phase, votes, result;

    unsigned wait(unsigned count, bool vote = false) {
        const unsigned own_phase = phase;
        votes += vote;
        if (++arrived == count) result = votes, arrived = votes = 0, ++phase;
        while (phase == own_phase) swapcontext(&coroutines[current], &scheduler);
        return result;
    }
};
static Barrier block_barrier, warp_barriers[8];

void __syncthreads() { block_barrier.wait(threads); }
unsigned __syncthreads_count(bool vote) { return block_barrier.wait(threads, vote); }
unsigned warp_size() { return min(32u, threads - current / 32 * 32); }
void __syncwarp() { warp_barriers[current / 32].wait(warp_size()); }

// Returns what `read` makes of the values that the lanes of this thread's warp pass.
template <class Read> unsigned exchange(unsigned value, Read read) {
    static unsigned values[256];
    values[current] = value;
    __syncwarp();
    const unsigned result = read(values + current / 32 * 32, current % 32);
    __syncwarp();
    return result;
}

unsigned __shfl_sync(unsigned, unsigned value, unsigned from, unsigned width) {
    return exchange(value, [=](unsigned *all, unsigned lane) { return all[lane / width * width + from % width]; });
}
unsigned __shfl_up_sync(unsigned, unsigned value, unsigned by, unsigned width) {
    return exchange(value, [=](unsigned *all, unsigned lane) { return all[lane % width >= by ? lane - by : lane]; });
}
unsigned __shfl_down_sync(unsigned, unsigned value, unsigned by, unsigned width) {
    return exchange(value, [=](unsigned *all, unsigned lane) {
        return all[lane % width + by < width ? lane + by : lane];
    });
}
unsigned __shfl_xor_sync(unsigned, unsigned value, unsigned bits, unsigned) {
    return exchange(value, [=](unsigned *all, unsigned lane) { return all[lane ^ bits]; });
}
unsigned __ballot_sync(unsigned, bool vote) {
    return exchange(vote, [](unsigned *all, unsigned) {
        unsigned bits = 0;
        for (unsigned lane = 0; lane < warp_size(); ++lane) bits |= all[lane] << lane;
        return bits;
    });
}
bool __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote); }
bool __all_sync(unsigned mask, bool vote) { return !__ballot_sync(mask, !vote); }

template <class T> T atomicExch(T *at, T value) { const T old = *at; *at = value; return old; }
template <class T> T atomicCAS(T *at, T expected, T value) { return atomicExch(at, *at == expected ? value : *at); }
template <class T> T atomicAdd(T *at, T value) { return atomicExch(at, *at + value); }
template <class T> T atomicMin(T *at, T value) { return atomicExch(at, min(*at, value)); }
template <class T> T atomicMax(T *at, T value) { return atomicExch(at, max(*at, value)); }
template <class T> T atomicOr(T *at, T value) { return atomicExch(at, *at | value); }
template <class T> T atomicXor(T *at, T value) { return atomicExch(at, *at ^ value); }

// Applies a formula to both halves of three pairs of `_Float16`, in doubles.
template <class Formula> unsigned on_halves(unsigned a, unsigned b, unsigned c, Formula formula) {
    const unsigned words[] = {a, b, c};
    _Float16 halves[6];
    memcpy(halves, words, sizeof halves);
    for (int half = 0; half < 2; ++half) halves[half] = formula(halves[half], halves[2 + half], halves[4 + half]);
    memcpy(&a, halves, sizeof a);
    return a;
}
#define ON_HALVES(name, instruction, formula) \
    unsigned name(unsigned x, unsigned y, unsigned z) { \
        return on_halves(x, y, z, [](double a, double b, double c) { return formula; }); \
    }

struct Image { unsigned char *bytes; int width, height; bool is_linear, has_border; };
typedef const Image *cudaSurfaceObject_t, *cudaTextureObject_t;
enum { cudaBoundaryModeZero };

template <class T> T *texel(const Image *image, int x, int y) {
    const bool is_inside = x >= 0 && x + int(sizeof(T)) <= image->width && y >= 0 && y < image->height;
    return is_inside ? reinterpret_cast<T *>(image->bytes + y * image->width + x) : nullptr;
}
template <class T> T surf2Dread(const Image *image, int x, int y, int) {
    return texel<T>(image, x, y) ? *texel<T>(image, x, y) : T();
}
template <class T> void surf2Dwrite(T value, const Image *image, int x, int y, int) {
    if (texel<T>(image, x, y)) *texel<T>(image, x, y) = value;
}
template <class T> T tex2D(const Image *image, float x, float y) {
    const auto at = [=](int column, int row) {
        if (!image->has_border) {
            column = max(min(column, image->width / 4 - 1), 0);
            row = max(min(row, image->height - 1), 0);
        }
        return surf2Dread<T>(image, 4 * column, row, 0);
    };
    if (!image->is_linear) return at(floorf(x), floorf(y));
    const float left = floorf(x - 0.5f), below = floorf(y - 0.5f), a = x - 0.5f - left, b = y - 0.5f - below;
    return (1 - b) * ((1 - a) * at(left, below) + a * at(left + 1, below)) +
           b * ((1 - a) * at(left, below + 1) + a * at(left + 1, below + 1));
}

// Runs `thread` for each thread of a grid, one block after another.
void launch(Size grid, Size block, void (*thread)()) {
    static char stacks[256][1 << 15];
    static void (*body)();
    static bool has_exited[256];
    gridDim = grid, blockDim = block, threads = block.x * block.y * block.z, body = thread;
    for (blockIdx = {}; blockIdx.x < grid.x; ++blockIdx.x) {
        for (current = 0; current < threads; ++current) {
            getcontext(&coroutines[current]);
            coroutines[current].uc_stack = {stacks[current], 0, sizeof *stacks};
            coroutines[current].uc_link = &scheduler;
            makecontext(&coroutines[current], [] { body(), has_exited[current] = true; }, 0);
            has_exited[current] = false;
        }
        for (unsigned alive = threads; alive;) {
            for (current = 0; current < threads; ++current) {
                if (has_exited[current]) continue;
                threadIdx = {current % block.x, current / block.x % block.y, current / block.x / block.y};
                swapcontext(&scheduler, &coroutines[current]);
                alive -= has_exited[current];
            }
        }
    }
}
