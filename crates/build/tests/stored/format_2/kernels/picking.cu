#include "shapes.cuh"

__global__ void frozen_ids(cugl::Slice<const sim::Particle> particles, cugl::List<int> ids) {
    if (cugl::index() >= particles.len()) return;
    if (particles[cugl::index()].mode == sim::Mode::Frozen) ids.push(particles[cugl::index()].id);
}
