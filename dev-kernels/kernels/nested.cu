// Structs that are easily mistaken for each other, or whose fields are easily lost. Each kernel is for one thread.

#include <cugl.cuh>

template <class T> struct Tree {
    struct Box { T low, high; };
    struct Node { Box box; };
};

__global__ void float_extent(Tree<float>::Node node, float *to) { *to = node.box.high - node.box.low; }
__global__ void int_extent(Tree<int>::Node node, int *to) { *to = node.box.high - node.box.low; }

struct Mass { float mass; };
struct Ion : Mass { float charge; };

__global__ void charge_per_mass(Ion ion, float *to) { *to = ion.charge / ion.mass; }

struct Corner { float x, y, z; };
struct Tint { float4 color; };

#pragma pack(push, 1)
// As a binary STL file has it.
struct Triangle {
    Corner normal, corners[3];
    unsigned short attributes;
};

struct Tinted {
    char tag;
    Tint tint;
};
#pragma pack(pop)

__global__ void sum_packed(cugl::Slice<const Triangle> triangles, Tinted tinted, float *to) {
    *to = triangles[1].normal.x + triangles[1].corners[2].z + triangles[1].attributes + tinted.tint.color.w;
}

enum class Phase : unsigned char { Solid, Liquid, Gas };

struct Flags {
    bool is_alive : 1;
    Phase phase : 2;
    int offset : 11;
};

__global__ void advance_flags(Flags *flags) {
    flags->is_alive = !flags->is_alive;
    flags->phase = Phase(int(flags->phase) + 1);
    flags->offset -= 100;
}

// The two structs have one size, and a field of one name at different offsets.
struct Entry { int key, value; };
struct Wrapper { Entry value; };

__global__ void unwrap(Wrapper wrapper, int *to) { *to = wrapper.value.value; }

// The app may have constants of these names.
__global__ void named_like_items(int *to, int N, int Kernels) { *to = N + Kernels; }

struct Pixel { unsigned char red, green, blue, alpha; };

__global__ void paint_pixel(cugl::Surface<Pixel> image) { image.write(0, 0, Pixel{1, 2, 3, 4}); }
