// Doubles floats through their exponent bits. src/kernels/double.rs launches this and has the CPU twin.

struct Values {
    unsigned *start;
    unsigned long long head;     // words before the first aligned vector; fewer than a block has threads
    unsigned long long vectors;  // whole uint4s after the head
    unsigned long long tail;     // words after those, at most 3
};

// Adding one to the exponent doubles a normal number, and adding a subnormal to itself doubles it. Anything from 2^127
// up is first lowered to 2^127, so that it lands on infinity; a NaN is above that and wins the `max`.
__device__ __forceinline__ unsigned twice(unsigned bits) {
    const unsigned magnitude = bits & 0x7fffffffu;
    const unsigned finite = min(magnitude, 0x7f000000u);
    return (bits & 0x80000000u) | max(finite + min(finite, 0x00800000u), magnitude);
}

// One thread for each vector. The first block also takes the ragged ends.
extern "C" __global__ void double_exponent(const Values values) {
    const unsigned long long index = (unsigned long long)blockIdx.x * blockDim.x + threadIdx.x;
    uint4 *const body = reinterpret_cast<uint4 *>(values.start + values.head);
    if (index < values.vectors) {
        const uint4 v = body[index];
        body[index] = make_uint4(twice(v.x), twice(v.y), twice(v.z), twice(v.w));
    }
    if (blockIdx.x == 0) {
        unsigned *const tail = reinterpret_cast<unsigned *>(body + values.vectors);
        if (index < values.head) values.start[index] = twice(values.start[index]);
        if (index < values.tail) tail[index] = twice(tail[index]);
    }
}
