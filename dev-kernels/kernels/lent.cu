// Kernels whose pointers are in a struct that is passed by value.

#include <cugl.cuh>

struct Target {
    float *values;
    int shift;
};

struct Blend {
    // The inputs that are not used are null.
    const float *inputs[4];
    int input_count;
    int len;
    const float4 *weights;
    Target target;
};

// Writes the weighted sum of the inputs, `target.shift` elements further on.
__global__ void blend(const Blend p) {
    const int i = cugl::index();
    if (i >= p.len) return;
    const float4 all = *p.weights;
    const float weights[] = {all.x, all.y, all.z, all.w};
    float sum = 0;
    for (int input = 0; input < p.input_count; ++input) sum += weights[input] * p.inputs[input][i];
    p.target.values[i + p.target.shift] = sum;
}

__global__ void write_both(Target first, float value, Target second) {
    first.values[first.shift] = value;
    second.values[second.shift] = value;
}

struct Pair {
    float *first, *second;
};

__global__ void swap_pair(Pair pair) {
    const float first = *pair.first;
    *pair.first = *pair.second;
    *pair.second = first;
}

#pragma pack(push, 1)
struct Packed {
    char row;
    float *rows[4];
};
#pragma pack(pop)

// A GPU cannot load these pointers straight from the parameter, as guards must.
__global__ void clear_packed(Packed packed) { packed.rows[packed.row][0] = 0; }

struct Table {
    float **rows;
};

// Follows a pointer that is in memory, which no lending can make safe.
__global__ void clear_row(Table table) { table.rows[0][0] = 0; }
