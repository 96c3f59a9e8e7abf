// The kernel of examples/viewer.rs.

#include <cugl.cuh>

// Fills the volume with the sum of two spherical waves, whose sources are at `first` and `second`.
__global__ void interfere(cugl::Surface<float, cugl::Volume> volume, float3 first, float3 second) {
    const uint3 at = cugl::index3();
    const auto wave = [&](float3 from) { return __sinf(0.6f * norm3df(at.x - from.x, at.y - from.y, at.z - from.z)); };
    if (volume.contains(at.x, at.y, at.z)) volume.write(at.x, at.y, at.z, wave(first) + wave(second));
}
