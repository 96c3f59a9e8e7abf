// Kernels for the tests of a checked build. The tests keep the indices inside memory of their own, so none can fault.

#define CUGL_CHECKED
#include <cugl.cuh>

__global__ void move_word(cugl::Slice<unsigned> words, long long from, long long to) {
    if (cugl::index() == 0) words[to] = words[from] + 100;
}

__global__ void set_texel(cugl::Surface<float> image, int x, int y) { image.write(x, y, 1.0f); }
