#include "shapes.cuh"

template <class T> struct Range {
    T low, high;
};

__constant__ Range<float> heights;

__global__ void fall(cugl::Slice<sim::Particle> particles, float step) {
    if (cugl::index() >= particles.len()) return;
    sim::Particle &particle = particles[cugl::index()];
    if (particle.mode == sim::Mode::Falling) particle.position.y = fmaxf(particle.position.y - step, heights.low);
    particle.id += particle.kind;
}

extern "C" __global__ void width(Range<int> range, int *to) {
    if (cugl::index() == 0) *to = range.high - range.low;
}
