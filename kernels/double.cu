// Doubles floats by incrementing their exponents. src/double.rs launches this kernel, and has the CPU's version.

#include <cugl.cuh>

// Starting the vectors on a boundary of this many bytes keeps each warp within whole cache lines.
constexpr size_t BODY_ALIGN = 512;

// Adding one to the exponent doubles a normal number, and adding a subnormal to itself doubles it. Anything from 2^127
// up is first lowered to 2^127, so that it lands on infinity; a NaN is above that and wins the `max`.
__device__ __forceinline__ unsigned twice(unsigned bits) {
    const unsigned magnitude = bits & 0x7fffffffu;
    const unsigned finite = min(magnitude, 0x7f000000u);
    return (bits & 0x80000000u) | max(finite + min(finite, 0x00800000u), magnitude);
}

// Each thread doubles one vector of four words. The first block also doubles the words before and after the vectors, so
// it must have at least 128 threads.
__global__ void double_exponent(const cugl::Slice<unsigned> values) {
    unsigned *const start = values.data();
    const size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    const size_t head = min(values.len(), (0 - reinterpret_cast<size_t>(start)) % BODY_ALIGN / 4);
    const size_t vectors = (values.len() - head) / 4;
    uint4 *const body = reinterpret_cast<uint4 *>(start + head);
    if (index < vectors) {
        const uint4 v = body[index];
        body[index] = make_uint4(twice(v.x), twice(v.y), twice(v.z), twice(v.w));
    }
    if (blockIdx.x == 0) {
        unsigned *const tail = reinterpret_cast<unsigned *>(body + vectors);
        if (index < head) start[index] = twice(start[index]);
        if (index < (values.len() - head) % 4) tail[index] = twice(tail[index]);
    }
}
