// Kernels that push to lists.

#include <cugl.cuh>

__global__ void push_multiples(cugl::List<unsigned> multiples, unsigned below, unsigned of) {
    const unsigned i = cugl::index();
    if (i < below && i % of == 0) multiples.push(i);
}

__global__ void push_doubled(cugl::List<const unsigned> from, cugl::List<unsigned> to) {
    if (cugl::index() < from.len()) to.push(2 * from[cugl::index()]);
}

__global__ void push_threes(cugl::List<unsigned> corners) {
    const unsigned first = 3 * cugl::index(), three[] = {first, first + 1, first + 2};
    corners.push(three, 3);
}

__global__ void push_points(cugl::List<float2> points, unsigned wanted) {
    if (cugl::index() < wanted) points.push(make_float2(cugl::index(), 0));
}

__global__ void offer(cugl::List<unsigned> few, cugl::Slice<unsigned> accepted) {
    if (few.try_push(cugl::index())) atomicAdd(&accepted[0], 1);
}
