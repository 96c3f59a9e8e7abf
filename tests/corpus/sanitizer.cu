// Ordinary mistakes in kernels, each with its correction, and correct kernels that look like mistakes. sanitizer.rs
// runs them on the CPU, in 4 blocks of 128 threads. `in` has 1,024 different words, of which the first is 0, and `out`
// has 1,024 zeros. The wrong kernels could hang or fault a GPU. Never run them on one.
//
// A comment marks the line that a report must name as `here`, and the other line that it must name as `there`.

#define KERNEL(name) extern "C" __global__ void name(const unsigned *in, unsigned *out)
#define BODY(name) template <bool WRONG> __device__ __forceinline__ void name(const unsigned *in, unsigned *out)
#define MISTAKE(name)                              \
    BODY(name);                                    \
    KERNEL(wrong_##name) { name<true>(in, out); }  \
    KERNEL(right_##name) { name<false>(in, out); } \
    BODY(name)

#define T threadIdx.x
#define I (blockIdx.x * blockDim.x + threadIdx.x)

// Races within a block.

MISTAKE(broadcast) {
    __shared__ unsigned scale;
    if (T == 0) scale = in[blockIdx.x];  // there
    if (!WRONG) __syncthreads();
    out[I] = scale;  // here
}

// The readers run first, and so find the memory unwritten.
MISTAKE(reversal) {
    __shared__ unsigned tile[128];
    tile[T] = in[I];  // here
    if (!WRONG) __syncthreads();
    out[I] = tile[127 - T];  // there
}

MISTAKE(tree) {
    __shared__ unsigned part[128];
    part[T] = in[I];
    __syncthreads();
    for (unsigned step = blockDim.x / 2; step; step /= 2) {
        if (T < step) part[T] += part[T + step];  // here, there
        if (!WRONG) __syncthreads();
    }
    if (T == 0) out[blockIdx.x] = part[0];
}

MISTAKE(refill) {
    __shared__ unsigned tile[128];
    unsigned sum = 0;
#pragma unroll 1
    for (unsigned first = 0; first < 256; first += 128) {
        tile[T] = in[first + T];  // here, there
        __syncthreads();
        sum += tile[(T + 64) % 128];  // here, there
        if (!WRONG) __syncthreads();
    }
    out[I] = sum;
}

MISTAKE(within_warp) {
    __shared__ unsigned tile[128];
    tile[T] = in[I];  // there
    if (!WRONG) __syncwarp();
    out[I] = tile[T ^ 1];  // here
}

MISTAKE(half_warp) {
    __shared__ unsigned tile[128];
    tile[T] = in[I];  // there
    __syncwarp(T % 32 < 16 ? 0xffff : 0xffff0000);
    out[I] = tile[T ^ (WRONG ? 16 : 8)];  // here
}

MISTAKE(across_warps) {
    __shared__ unsigned tile[128];
    tile[T] = in[I];  // there
    if (WRONG) __syncwarp();
    else __syncthreads();
    out[I] = tile[T ^ 32];  // here
}

// The first two warps produce, and the others consume.
MISTAKE(named_barrier) {
    __shared__ unsigned tile[64];
    if (T < 64) {
        if (!WRONG) tile[T] = in[I];
        asm volatile("bar.arrive 1, 128;" ::: "memory");
        if (WRONG) tile[T] = in[I];  // there
    } else {
        asm volatile("bar.sync 1, 128;" ::: "memory");
        out[I] = tile[T - 64];  // here
    }
}

MISTAKE(bytes) {
    __shared__ unsigned char marks[128];
    marks[WRONG ? T / 2 : T] = T;  // here, there
    __syncthreads();
    out[I] = marks[T / 2];
}

// Races in arguments and variables.

MISTAKE(total) {
    if (WRONG) out[0] += in[1];  // here, there
    else atomicAdd(out, in[1]);
}

MISTAKE(between_blocks) {
    if (T == 0) out[WRONG ? 5 : blockIdx.x] = in[blockIdx.x];  // here, there
}

__device__ unsigned greatest;

MISTAKE(peek) {
    if (!WRONG || in[I] > greatest)  // here, there
        atomicMax(&greatest, in[I]);  // here, there
}

MISTAKE(narrow_atomic) {
    if (WRONG) atomicAdd_block(out + 3, 1);  // here, there
    else atomicAdd(out + 3, 1);
}

// Block 0 sends a word to the other blocks. A fence may be missing, that of a block, that of the device, or too early.
enum Fence { NONE, BLOCK, DEVICE, EARLY };

template <Fence SENDER, Fence RECEIVER> __device__ __forceinline__ void send(const unsigned *in, unsigned *out) {
    volatile unsigned *flag = out + 9;
    if (I == 0) {
        if (SENDER == EARLY) __threadfence();
        out[8] = in[1];  // there
        if (SENDER == BLOCK) __threadfence_block();
        if (SENDER == DEVICE) __threadfence();
        *flag = 1;
    } else if (T == 0) {
        while (!*flag) {}
        if (RECEIVER == BLOCK) __threadfence_block();
        if (RECEIVER == DEVICE) __threadfence();
        out[blockIdx.x] = out[8];  // here
    }
}

MISTAKE(no_release) { send<WRONG ? NONE : DEVICE, DEVICE>(in, out); }
MISTAKE(narrow_release) { send<WRONG ? BLOCK : DEVICE, DEVICE>(in, out); }
MISTAKE(early_release) { send<WRONG ? EARLY : DEVICE, DEVICE>(in, out); }
MISTAKE(no_acquire) { send<DEVICE, WRONG ? NONE : DEVICE>(in, out); }
MISTAKE(narrow_acquire) { send<DEVICE, WRONG ? BLOCK : DEVICE>(in, out); }

MISTAKE(lock) {
    while (atomicCAS(out + 1, 0, 1)) {}
    __threadfence();
    out[0] += in[I];  // here, there
    if (!WRONG) __threadfence();
    atomicExch(out + 1, 0);
}

// As in CUDA's guide, the last block has no fence after it takes its ticket, and resets the counter with a plain store.
MISTAKE(last_block) {
    __shared__ bool is_last;
    if (T == 0) {
        out[8 + blockIdx.x] = in[blockIdx.x];  // there
        if (!WRONG) __threadfence();
        is_last = atomicInc(out + 1, gridDim.x) == gridDim.x - 1;
    }
    __syncthreads();
    if (is_last && T < gridDim.x) atomicAdd(out, out[8 + T]);  // here
    if (is_last && T == 1) out[1] = 0;
}

MISTAKE(release_and_acquire) {
    unsigned flag = 0;
    if (blockIdx.x == 0) {
        out[128 + T] = in[T];  // there
        __syncthreads();
        if (T == 0 && WRONG) asm volatile("st.release.cta.u32 [%0], 1;" ::"l"(out) : "memory");  // there
        if (T == 0 && !WRONG) asm volatile("st.release.gpu.u32 [%0], 1;" ::"l"(out) : "memory");
    } else {
        while (T == 0 && !flag) {
            asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(flag) : "l"(out) : "memory");  // here
        }
        __syncthreads();
        out[128 + I] = out[128 + T];  // here
    }
}

// Threads may set one flag to one value.
MISTAKE(flag) {
    if (I % 3) out[0] = WRONG ? I % 3 : 1;  // here, there
}

// Uses of unwritten memory.

MISTAKE(counters) {
    __shared__ unsigned counts[128];
    if (!WRONG) counts[T] = 0;
    __syncthreads();
    atomicAdd(&counts[T], in[I]);  // there
    __syncthreads();
    atomicAdd(out + T, counts[T]);  // here
}

MISTAKE(too_many_slots) {
    __shared__ unsigned part[256];
    part[T] = in[I];
    for (unsigned step = WRONG ? 128 : 64; step; step /= 2) {
        __syncthreads();
        if (T < step) part[T] += part[T + step];  // there
    }
    if (T == 0) out[blockIdx.x] = part[0];  // here
}

MISTAKE(halo) {
    __shared__ unsigned tile[129];
    tile[T] = in[I];
    if (!WRONG && T == 0) tile[128] = in[I + 128];
    __syncthreads();
    out[I] = tile[T + 1];  // here, there
}

// Only block 0 writes the variable, and a later block must not inherit it.
MISTAKE(other_blocks_value) {
    __shared__ unsigned limit[2];
    if (T < 2 && (!WRONG || blockIdx.x == 0)) limit[T] = in[T];
    __syncthreads();
    if (limit[T % 2] > in[I]) atomicAdd(out, 1);  // here, there
}

MISTAKE(local_index) {
    unsigned order[8];
    for (unsigned i = 0; i < (WRONG ? 6 : 8) + in[0]; ++i) order[i] = 7 - i;
    out[I] = in[order[T % 8] % 1024];  // here, there
}

__device__ __noinline__ unsigned twice(unsigned value) { return 2 * value; }

MISTAKE(through_call_and_shuffle) {
    __shared__ unsigned tile[128];
    if (!WRONG || T != 77) tile[T] = in[I];
    __syncthreads();
    const unsigned value = twice(tile[T]);  // there
    const unsigned other = __shfl_sync(~0u, value, 13);
    if (T % 32 == 0) out[I] = other;  // here
}

// Divergent barriers, and wrong masks.

MISTAKE(barrier_in_branch) {
    if (T % 2) {
        out[I] = in[I];
        if (WRONG) __syncthreads();  // here, there
        atomicAdd(out + 1000, 1);
    } else {
        atomicMax(out + 1001, T);
        if (WRONG) __syncthreads();  // here, there
        out[I] = 1;
    }
    if (!WRONG) __syncthreads();
}

MISTAKE(barrier_in_loop) {
    for (unsigned i = WRONG ? T : 0; i < 200; i += blockDim.x) {
        atomicAdd(out, in[i]);
        __syncthreads();  // here, there
    }
    atomicAdd(out + 1, 1);
    __syncthreads();  // here, there
}

MISTAKE(masks_disagree) {
    const unsigned mask = T % 32 < 16 ? 0xffff : WRONG ? ~0u : 0xffff0000;
    out[I] = __shfl_xor_sync(mask, in[I], 1);  // here
}

MISTAKE(not_in_mask) {
    if (WRONG || T % 32 < 16) out[I] = __ballot_sync(0xffff, in[I] % 2);  // here
}

MISTAKE(absent_lane) {
    if (T % 32 >= 20) return;
    const unsigned next = __shfl_down_sync(0xfffff, in[I], 1);  // there
    if (WRONG || T % 32 < 19) out[I] = next;  // here
}

// Overruns into a neighbour.

MISTAKE(shared_neighbour) {
    __shared__ unsigned first[128], second[128];
    first[T] = in[I];
    second[T] = 1;
    __syncthreads();
    out[I] = second[127 - T] + first[WRONG ? T + 1 : 127 - T];  // here
}

MISTAKE(local_neighbour) {
    unsigned first[4], second[4], third[4];
    for (unsigned i = 0; i < 4 + in[0]; ++i) first[i] = second[i] = third[i] = in[i];
    out[I] = first[T % 4] + third[T % 4] + second[T % (WRONG ? 5 : 4)];  // here
}

// Correct kernels with no wrong form.

KERNEL(early_exit) {
    __shared__ unsigned tile[128];
    tile[T] = in[I];
    if (T >= 70) return;
    __syncthreads();
    out[I] = tile[127 - T];
}

// Every thread has the fence, and after a barrier one of them takes the ticket.
KERNEL(fence_before_barrier) {
    __shared__ unsigned ticket;
    out[128 + I] = in[I];
    __threadfence();
    __syncthreads();
    if (T == 0) ticket = atomicAdd(out, 1);
    __syncthreads();
    if (ticket == gridDim.x - 1) out[768 + T] = out[128 + T] + out[256 + T] + out[384 + T];
}

KERNEL(lock_in_shared_memory) {
    __shared__ unsigned lock, sum;
    if (T == 0) lock = sum = 0;
    __syncthreads();
    while (atomicCAS(&lock, 0, 1)) {}
    __threadfence_block();
    sum += in[I];
    __threadfence_block();
    atomicExch(&lock, 0);
    __syncthreads();
    out[I] = sum;
}

KERNEL(warp_synchronous) {
    __shared__ unsigned part[128];
    volatile unsigned *const v = part;
    part[T] = in[I];
    __syncthreads();
    if (T >= 32) return;
    for (unsigned step = 32; step; step /= 2) v[T] += v[T + step];
    if (T == 0) out[blockIdx.x] = part[0];
}

// Lane 0 overwrites what all lanes have read before their shuffles.
KERNEL(write_after_shuffles) {
    __shared__ unsigned part[128];
    part[T] = in[I];
    __syncthreads();
    unsigned sum = part[T ^ 1];
    for (unsigned step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (T % 32 == 0) part[T] = sum;
    __syncthreads();
    out[I] = part[T / 32 * 32];
}

// Pointers into the middle of a local array, and to the fields of a local struct, reach all of it.
KERNEL(inside_local_variables) {
    unsigned window[9];
    struct {
        unsigned low[4], high[4];
    } pair;
    unsigned *const middle = window + 4;
    for (int i = -4; i <= 4 + int(in[0]); ++i) middle[i] = in[i + 4];
    for (unsigned i = 0; i < 4 + in[0]; ++i) pair.low[i] = pair.high[i] = in[T + i];
    out[I] = window[T % 9] + middle[-int(T % 5)] + pair.high[T % 4] + reinterpret_cast<unsigned *>(&pair)[T % 8];
}

struct alignas(8) Padded {
    unsigned char tag;
    unsigned short low : 3, high : 7;
    unsigned value;
};

KERNEL(padding) {
    __shared__ Padded tile[128];
    tile[T].tag = in[I];
    tile[T].low = T;
    tile[T].high = T;
    tile[T].value = in[I];
    __syncthreads();
    const Padded copy = tile[127 - T];
    reinterpret_cast<Padded *>(out)[I] = copy.tag + copy.high > 99 ? copy : tile[T];
}

KERNEL(unused_slots) {
    __shared__ float tile[128];
    const unsigned len = 100 + in[0];
    if (T < len) tile[T] = in[I];
    __syncthreads();
    const float half = *static_cast<volatile float *>(tile + 127 - T) / 2;
    const bool is_used = 127 - T < len;
    out[I] = is_used ? half : 0;
    if (is_used & (half > 500)) atomicAdd(out + 1000, 1);
}
