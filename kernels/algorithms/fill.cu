// Fills an image with one texel. CUDA has no memset for its arrays. src/fill.rs launches these kernels.

#include <cugl.cuh>

struct Fill {
    // The first `texel_bytes` bytes of this are the texel.
    unsigned texel[4];
    unsigned texel_bytes;
    unsigned width, height;
    // The layer or the depth slice of the blocks whose z is 0.
    unsigned first_layer;
};

template <class Shape> __device__ __forceinline__ void fill(const Fill &job, cudaSurfaceObject_t image) {
    typedef cugl::detail::Access<Shape> Access;
    const uint2 at = cugl::index2();
    if (at.x >= job.width || at.y >= job.height) return;
    const int x = at.x * job.texel_bytes, y = at.y, z = job.first_layer + blockIdx.z;
    const uint4 words = make_uint4(job.texel[0], job.texel[1], job.texel[2], job.texel[3]);
    switch (job.texel_bytes) {
    case 1: return Access::write(image, x, y, z, static_cast<unsigned char>(words.x));
    case 2: return Access::write(image, x, y, z, static_cast<unsigned short>(words.x));
    case 4: return Access::write(image, x, y, z, words.x);
    case 8: return Access::write(image, x, y, z, make_uint2(words.x, words.y));
    default: return Access::write(image, x, y, z, words);
    }
}

__global__ void fill_flat(Fill job, cudaSurfaceObject_t image) { fill<cugl::Flat>(job, image); }
__global__ void fill_layered(Fill job, cudaSurfaceObject_t image) { fill<cugl::Layered>(job, image); }
__global__ void fill_volume(Fill job, cudaSurfaceObject_t image) { fill<cugl::Volume>(job, image); }
