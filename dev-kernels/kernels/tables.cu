// Kernels that read buffers as textures, for the tests.

#include "shapes.cuh"

__global__ void fetch(cudaTextureObject_t table, int first, cugl::Slice<float> seen) {
    if (cugl::index() < seen.len()) seen[cugl::index()] = tex1Dfetch<float>(table, first + cugl::index());
}

__global__ void fetch_bytes(cudaTextureObject_t table, cugl::Slice<uchar4> seen) {
    if (cugl::index() < seen.len()) seen[cugl::index()] = tex1Dfetch<uchar4>(table, cugl::index());
}

// Colours each particle by its x.
__global__ void color(cugl::Slice<Particle> particles, cudaTextureObject_t transfer) {
    if (cugl::index() >= particles.len()) return;
    Particle &particle = particles[cugl::index()];
    particle.color = tex1D<float4>(transfer, particle.position.x);
}

__global__ void both(cudaTextureObject_t places, cudaTextureObject_t curve, cugl::Slice<float> seen) {
    if (cugl::index() < seen.len()) seen[cugl::index()] = tex1D<float>(curve, tex1Dfetch<float>(places, cugl::index()));
}

__global__ void last(cugl::Texture<float> row, cugl::Slice<float> seen) {
    if (cugl::index() < seen.len()) seen[cugl::index()] = row.read(row.width() - 1, 0);
}

// It only reads its surface.
__global__ void corner(cudaSurfaceObject_t image, float *seen) { *seen = surf2Dread<float>(image, 0, 0, cudaBoundaryModeZero); }
