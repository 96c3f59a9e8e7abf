// Thirteen typical kernels, for the benchmarks that compare two ways to run the same code. Blocks have 256 threads, as
// 16 × 16 where a kernel has rows. Each comment gives the size on a GPU, and then on the CPU.
#define KERNEL extern "C" __global__ void
#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)
#define ROW (blockIdx.y * blockDim.y + threadIdx.y)

// 2²⁶ elements; 2²⁰.
KERNEL saxpy(const float *x, float *y, unsigned n) {
    if (INDEX < n) y[INDEX] += 2 * x[INDEX];
}

// 2²⁴ elements at random indices; 2²⁰.
KERNEL gather(const float *from, const unsigned *at, float *to, unsigned n) {
    if (INDEX < n) to[INDEX] = from[at[INDEX] % n];
}

// 4,096²; 1,024².
KERNEL stencil(const float *in, float *out, unsigned n) {
    const unsigned x = INDEX, y = ROW, i = y * n + x;
    if (x && y && x < n - 1 && y < n - 1) out[i] = in[i - 1] + in[i + 1] + in[i - n] + in[i + n] - 4 * in[i];
}

// 2,048²; 256².
KERNEL blur(const float *in, float *out, unsigned n) {
    const int x = INDEX, y = ROW;
    float sum = 0;
    for (int v = -4; v <= 4; ++v)
        for (int u = -4; u <= 4; ++u) sum += in[min(max(y + v, 0), int(n) - 1) * n + min(max(x + u, 0), int(n) - 1)];
    out[y * n + x] = sum / 81;
}

// 4,096²; 1,024².
KERNEL transpose(const float *in, float *out, unsigned n) {
    __shared__ float tile[16][17];
    tile[threadIdx.y][threadIdx.x] = in[ROW * n + INDEX];
    __syncthreads();
    out[(blockIdx.x * 16 + threadIdx.y) * n + blockIdx.y * 16 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
}

// 1,024²; 256².
KERNEL matmul(const float *a, const float *b, float *c, unsigned n) {
    __shared__ float left[16][16], right[16][16];
    float sum = 0;
    for (unsigned k = 0; k < n; k += 16) {
        left[threadIdx.y][threadIdx.x] = a[ROW * n + k + threadIdx.x];
        right[threadIdx.y][threadIdx.x] = b[(k + threadIdx.y) * n + INDEX];
        __syncthreads();
        for (int j = 0; j < 16; ++j) sum += left[threadIdx.y][j] * right[j][threadIdx.x];
        __syncthreads();
    }
    c[ROW * n + INDEX] = sum;
}

// 65,536 bodies; 4,096.
KERNEL nbody(const float4 *bodies, float4 *forces, unsigned n) {
    __shared__ float4 tile[256];
    const float4 me = bodies[INDEX];
    float4 force = {};
    for (unsigned first = 0; first < n; first += 256) {
        tile[threadIdx.x] = bodies[first + threadIdx.x];
        __syncthreads();
#pragma unroll 16
        for (int j = 0; j < 256; ++j) {
            const float4 other = tile[j];
            const float x = other.x - me.x, y = other.y - me.y, z = other.z - me.z;
            const float inverse = rsqrtf(x * x + y * y + z * z + 0.01f), pull = other.w * inverse * inverse * inverse;
            force.x += x * pull, force.y += y * pull, force.z += z * pull;
        }
        __syncthreads();
    }
    forces[INDEX] = force;
}

// 2²⁴ elements; 2²⁰.
KERNEL reduce(const float *in, float *sums, unsigned n) {
    __shared__ float part[256];
    part[threadIdx.x] = INDEX < n ? in[INDEX] : 0;
    for (unsigned step = 128; step; step /= 2) {
        __syncthreads();
        if (threadIdx.x < step) part[threadIdx.x] += part[threadIdx.x + step];
    }
    if (!threadIdx.x) sums[blockIdx.x] = part[0];
}

// 2²⁴ elements, 16 for each thread; 2²⁰.
KERNEL histogram(const unsigned *in, unsigned *bins, unsigned n) {
    __shared__ unsigned counts[256];
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (unsigned i = INDEX; i < n; i += gridDim.x * blockDim.x) atomicAdd(&counts[in[i] >> 8 & 255], 1);
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], counts[threadIdx.x]);
}

// 1,024² rays through 256³ voxels; 128².
KERNEL march(const float *volume, float *picture, unsigned n) {
    float x = INDEX * 0.12f, y = ROW * 0.12f, z = 0, light = 0;
    for (int step = 0; step < 200; ++step, x += 0.5f, y += 0.4f, z += 1.2f) {
        const float *v = volume + (int(z) * 256 + int(y)) * 256 + int(x);
        const float a = x - int(x), b = y - int(y), c = z - int(z);
        const auto plane = [&](const float *p) { return (p[0] * (1 - a) + p[1] * a) * (1 - b) + (p[256] * (1 - a) + p[257] * a) * b; };
        light += plane(v) * (1 - c) + plane(v + 65536) * c;
    }
    picture[ROW * n + INDEX] = light;
}

// The rest are timed only on the CPU. 2²⁰ elements.
KERNEL warp_sums(const float *in, float *sums, unsigned n) {
    float sum = in[INDEX];
    for (int step = 16; step; step /= 2) sum += __shfl_down_sync(~0u, sum, step);
    if (threadIdx.x % 32 == 0) sums[INDEX / 32] = sum;
}

// 1,024² texels of RGBA8, filtered linearly.
KERNEL zoom(cudaTextureObject_t in, cudaSurfaceObject_t out, unsigned n) {
    const float4 texel = tex2D<float4>(in, INDEX * 0.7f + ROW * 0.2f, ROW * 0.7f + INDEX * 0.1f);
    surf2Dwrite(make_uchar4(texel.x * 255, texel.y * 255, texel.z * 255, texel.w * 255), out, INDEX * 4, ROW);
}

// 128² rays through 256³ floats, filtered linearly.
KERNEL volume(cudaTextureObject_t voxels, float *picture, unsigned n) {
    float x = INDEX * 0.12f, y = ROW * 0.12f, z = 0, light = 0;
    for (int step = 0; step < 200; ++step, x += 0.5f, y += 0.4f, z += 1.2f) light += tex3D<float>(voxels, x, y, z);
    picture[ROW * n + INDEX] = light;
}
