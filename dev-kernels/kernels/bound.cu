// Kernels for the tests of `include_kernels!`. Each stays within its views, if they have an element each.

#include "shapes.cuh"

enum class Mode : short { Frozen = -1, Falling = 7, type };
enum Wide : unsigned long long { TOP = ~0ull };

struct Params {
    float3 gravity;
    float dt;
};

struct Base {
    int id;
};

struct alignas(32) Everything : Base {
    bool is_on;
    Mode mode;
    Wide wide;
    unsigned low : 3, high : 9;
    char letter;
    union {
        float real;
        int whole;
    };
    struct alignas(16) Inner {
        short self[3];
        cugl::Half half;
    } inner[2];
    struct {
        size_t count;
    } tally;
    float matrix[2][40];
};

#pragma pack(push, 1)
struct Packed {
    char tag;
    double value;
};
#pragma pack(pop)

class Private {
    struct Part {
        int first, second;
    } part_;

public:
    __device__ int sum() const { return part_.first + part_.second; }
};

struct Empty {};

/**
 * A comment is only text: [a link], <b>a tag</b>, https://example.com, `a span`, and "quotes" \ too.
 * ```
 * compile_error!("not a test");
 * ```
 *
 *     panic!("nor is this");
 * - nor a
 * list
 */
__global__ void change(cugl::Slice<Everything> all, Everything with, Packed packed, Private, Empty, bool twice) {
    Everything &to = all[0];
    to = with;
    to.id += with.high + with.inner[1].self[2] + int(with.inner[1].half) + with.tally.count + with.whole;
    to.is_on = !with.is_on && with.wide == TOP;
    to.mode = with.mode == Mode::Falling ? Mode::Frozen : Mode::type;
    to.matrix[1][39] = packed.value * (twice ? 2 : 1) + packed.tag;
}

// Moves each particle, and counts them if there is a counter.
extern "C" __global__ void fall(Particle *particles, size_t len, const Params params, unsigned *count) {
    if (cugl::index() >= len) return;
    particles[cugl::index()].position.y += params.gravity.y * params.dt;
    if (count) atomicAdd(count, 1);
}

// Its inputs have no `const`.
__global__ void add(float *a, const float *optional, float *sum) {
    if (cugl::index() == 0) *sum = *a + (optional ? *optional : 100);
}

__global__ void product(cugl::Slice<const float> a, cugl::Slice<const float> b, float &result) {
    if (cugl::index() == 0) result = a[0] * b[0];
}

template <class T> struct Traits {
    typedef T type;
};
template <class T, int N> struct Vec {
    T at[N];
};
template <class T>
__global__ void odd(typename Traits<T>::type *first, cugl::Slice<float[3]> rows, const float (*fours)[4], Vec<T, 3> *vec) {
    if (cugl::index() == 0) *first = rows[0][2] + fours[0][3];
}
template __global__ void odd<double>(double *, cugl::Slice<float[3]>, const float (*)[4], Vec<double, 3> *);

struct Material {
    float2 shine;
};
struct Shape {
    float size;
    Shape *next;
    const Material *material;
};
struct Scene {
    Shape **shapes;
    unsigned count;
};

__global__ void link(cugl::Slice<Shape> shapes, Shape **table) {
    const size_t i = cugl::index();
    if (i >= shapes.len()) return;
    table[i] = &shapes[shapes.len() - 1 - i];
    shapes[i].next = i + 1 < shapes.len() ? &shapes[i + 1] : nullptr;
}

// The table is as `link` left it.
__global__ void measure(Scene scene, float *sizes) {
    if (cugl::index() >= scene.count) return;
    const Shape *shape = scene.shapes[cugl::index()];
    sizes[cugl::index()] = shape->size + (shape->next ? shape->next->size : 0);
}

// Each of these writes its own number.
namespace left {
struct Tag { int value; };
__global__ void mark(int *to, Tag tag) { *to = 1 + tag.value; }
__constant__ Params settings[2];
}
namespace right {
struct Tag { short value; };
__global__ void mark(int *to, Tag tag) { *to = 2 + tag.value; }
__global__ void alone(int *to) { *to = 3 + left::settings[1].dt; }
}
__global__ void fill(int *to, float) { *to = 4; }
__global__ void fill(int *to, unsigned char) { *to = 5; }
template <class T, int N> __global__ void step(int *to) { *to = int(sizeof(T)) + N; }
template __global__ void step<unsigned, 2>(int *);
template __global__ void step<double, -1>(int *);
__global__ void move(int *ref, int in, int self, int None) { *ref = in + self + None; }
__global__ void load(int *to) { *to = 9; }
namespace {
__device__ bool is_seen;
__global__ void hidden(int *to) { *to = 10 + is_seen, is_seen = true; }
}

template <class F> __global__ void apply(F function, int *to) { *to = function(); }

#ifndef __CUDACC_RTC__
struct Two {
    __device__ int operator()() const { return 2; }
};

void launch_from_cpp() {
    hidden<<<1, 1>>>(nullptr);
    apply<<<1, 1>>>(Two(), nullptr);
}
#endif

struct Declared;
__global__ void unknown(void *, Declared *) {}
__global__ void unsized(cugl::Slice<Declared>) {}
