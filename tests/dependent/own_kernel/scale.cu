extern "C" __global__ void scale(float *values, size_t len, float factor) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < len) values[i] *= factor;
}
