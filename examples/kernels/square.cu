// The kernel of examples/cust.rs and examples/cudarc.rs.

extern "C" __global__ void square(unsigned *values, unsigned len) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < len) values[i] *= values[i];
}
