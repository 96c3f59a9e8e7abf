// The first twelve kernels of dev-kernels/kernels/workloads.cu, respelt in OpenCL C. Each takes the same arguments.
// The indices keep OpenCL's own type, `size_t`. As `uint`, they make Intel's runtime up to three times slower.
#define INDEX get_global_id(0)
#define ROW get_global_id(1)
#define LOCAL_X get_local_id(0)
#define LOCAL_Y get_local_id(1)
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)

constant sampler_t LINEAR = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;

kernel void saxpy(global const float *x, global float *y, uint n) {
    if (INDEX < n) y[INDEX] += 2 * x[INDEX];
}

kernel void gather(global const float *from, global const uint *at, global float *to, uint n) {
    if (INDEX < n) to[INDEX] = from[at[INDEX] % n];
}

kernel void stencil(global const float *in, global float *out, uint n) {
    const uint x = INDEX, y = ROW, i = y * n + x;
    if (x && y && x < n - 1 && y < n - 1) out[i] = in[i - 1] + in[i + 1] + in[i - n] + in[i + n] - 4 * in[i];
}

kernel void blur(global const float *in, global float *out, uint n) {
    const int x = INDEX, y = ROW;
    float sum = 0;
    for (int v = -4; v <= 4; ++v)
        for (int u = -4; u <= 4; ++u) sum += in[min(max(y + v, 0), (int)n - 1) * n + min(max(x + u, 0), (int)n - 1)];
    out[y * n + x] = sum / 81;
}

kernel void transpose(global const float *in, global float *out, uint n) {
    local float tile[16][17];
    tile[LOCAL_Y][LOCAL_X] = in[ROW * n + INDEX];
    SYNC;
    out[(get_group_id(0) * 16 + LOCAL_Y) * n + get_group_id(1) * 16 + LOCAL_X] = tile[LOCAL_X][LOCAL_Y];
}

kernel void matmul(global const float *a, global const float *b, global float *c, uint n) {
    local float left[16][16], right[16][16];
    float sum = 0;
    for (uint k = 0; k < n; k += 16) {
        left[LOCAL_Y][LOCAL_X] = a[ROW * n + k + LOCAL_X];
        right[LOCAL_Y][LOCAL_X] = b[(k + LOCAL_Y) * n + INDEX];
        SYNC;
        for (int j = 0; j < 16; ++j) sum += left[LOCAL_Y][j] * right[j][LOCAL_X];
        SYNC;
    }
    c[ROW * n + INDEX] = sum;
}

kernel void nbody(global const float4 *bodies, global float4 *forces, uint n) {
    local float4 tile[256];
    const float4 me = bodies[INDEX];
    float4 force = 0;
    for (uint first = 0; first < n; first += 256) {
        tile[LOCAL_X] = bodies[first + LOCAL_X];
        SYNC;
#pragma unroll 16
        for (int j = 0; j < 256; ++j) {
            const float4 other = tile[j];
            const float x = other.x - me.x, y = other.y - me.y, z = other.z - me.z;
            const float inverse = rsqrt(x * x + y * y + z * z + 0.01f), pull = other.w * inverse * inverse * inverse;
            force.x += x * pull, force.y += y * pull, force.z += z * pull;
        }
        SYNC;
    }
    forces[INDEX] = force;
}

kernel void reduce(global const float *in, global float *sums, uint n) {
    local float part[256];
    part[LOCAL_X] = INDEX < n ? in[INDEX] : 0;
    for (uint step = 128; step; step /= 2) {
        SYNC;
        if (LOCAL_X < step) part[LOCAL_X] += part[LOCAL_X + step];
    }
    if (!LOCAL_X) sums[get_group_id(0)] = part[0];
}

kernel void histogram(global const uint *in, global uint *bins, uint n) {
    local uint counts[256];
    counts[LOCAL_X] = 0;
    SYNC;
    for (uint i = INDEX; i < n; i += get_global_size(0)) atomic_add(&counts[in[i] >> 8 & 255], 1);
    SYNC;
    atomic_add(&bins[LOCAL_X], counts[LOCAL_X]);
}

float plane(global const float *p, float a, float b) {
    return (p[0] * (1 - a) + p[1] * a) * (1 - b) + (p[256] * (1 - a) + p[257] * a) * b;
}

kernel void march(global const float *volume, global float *picture, uint n) {
    float x = INDEX * 0.12f, y = ROW * 0.12f, z = 0, light = 0;
    for (int step = 0; step < 200; ++step, x += 0.5f, y += 0.4f, z += 1.2f) {
        global const float *v = volume + ((int)z * 256 + (int)y) * 256 + (int)x;
        const float a = x - (int)x, b = y - (int)y, c = z - (int)z;
        light += plane(v, a, b) * (1 - c) + plane(v + 65536, a, b) * c;
    }
    picture[ROW * n + INDEX] = light;
}

kernel void zoom(read_only image2d_t in, write_only image2d_t out, uint n) {
    const float4 texel = read_imagef(in, LINEAR, (float2)(INDEX * 0.7f + ROW * 0.2f, ROW * 0.7f + INDEX * 0.1f));
    write_imagef(out, (int2)(INDEX, ROW), texel);
}

kernel void volume(read_only image3d_t voxels, global float *picture, uint n) {
    float x = INDEX * 0.12f, y = ROW * 0.12f, z = 0, light = 0;
    for (int step = 0; step < 200; ++step, x += 0.5f, y += 0.4f, z += 1.2f)
        light += read_imagef(voxels, LINEAR, (float4)(x, y, z, 0)).x;
    picture[ROW * n + INDEX] = light;
}
