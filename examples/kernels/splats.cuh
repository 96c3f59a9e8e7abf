// What a 3D Gaussian splat looks like from a camera. splats.cu turns that into a picture.
#pragma once

#include <cugl_math.cuh>

// The side of a tile, in pixels. One block blends each tile.
constexpr int TILE = 16;

struct Splat {
    float3 position;
    float opacity;
    // A unit quaternion, with its real part in w.
    float4 rotation;
    // The standard deviation along each of the splat's own axes.
    float3 scale;
};

struct Camera {
    float3 position;
    // Unit vectors.
    float3 right, up, forward;
    // The size of the picture, and the focal length, in pixels.
    uint2 size;
    float focal;
    // The distances of OpenGL's clipping planes.
    float near, far;
};

// A splat as it appears in the picture. At an offset d from its centre, its alpha is `opacity * exp2(-falloff(d))`.
struct alignas(16) Ellipse {
    float2 centre;
    float depth;
    // The falloff beyond which the splat is not drawn.
    float cutoff;
    // The coefficients of the falloff: x² + 2xy + y².
    float3 conic;
    float opacity;
    float3 colour;
};

__device__ inline float falloff(const Ellipse &ellipse, float2 d) {
    return fmaf(d.x, fmaf(ellipse.conic.x, d.x, 2 * ellipse.conic.y * d.y), ellipse.conic.z * d.y * d.y);
}

// Sets all of the ellipse but its colour, and its covariance (xx, xy, yy). Returns false if there is nothing to draw.
__device__ inline bool project(const Splat &splat, const Camera &camera, Ellipse &ellipse, float3 &covariance) {
    const float3 offset = splat.position - camera.position;
    const float depth = dot(offset, camera.forward);
    const float2 slope = make_float2(dot(offset, camera.right), dot(offset, camera.up)) / depth;
    const float2 middle = cugl::convert<float2>(camera.size) * 0.5f;

    // The projection is linearised at the splat. Far outside the picture, that would stretch it without bound.
    const float2 reach = middle * (1.3f / camera.focal), held = clamp(slope, -reach, reach);
    const auto gradient = [&](float3 world) {
        const float3 axis = -cugl::convert<float3>(splat.rotation);
        const float3 own = world + 2 * cross(axis, cross(axis, world) + splat.rotation.w * world);
        return own * splat.scale * (camera.focal / depth);
    };
    const float3 x = gradient(camera.right - held.x * camera.forward), y = gradient(camera.up - held.y * camera.forward);
    // Training tools add the same variance, so that no splat is thinner than a pixel.
    covariance = make_float3(dot(x, x) + 0.3f, dot(x, y), dot(y, y) + 0.3f);
    // This form of the determinant does not cancel for a long, thin splat.
    const float determinant = dot(cross(x, y), cross(x, y)) + 0.3f * (dot(x, x) + dot(y, y) + 0.3f);

    constexpr float HALF_LOG2_E = 0.72134752f;
    ellipse.centre = middle + camera.focal * slope;
    ellipse.depth = depth;
    // A splat ends at three standard deviations, or sooner where its alpha falls below 1/255.
    ellipse.cutoff = fminf(9 * HALF_LOG2_E, log2f(255 * splat.opacity));
    ellipse.conic = make_float3(covariance.z, -covariance.y, covariance.x) * (HALF_LOG2_E / determinant);
    ellipse.opacity = splat.opacity;
    return depth > camera.near && 255 * splat.opacity > 1 && isfinite(determinant);
}

// Evaluates real spherical harmonics up to `degree` in a unit direction. A splat's coefficients are `stride` apart.
__device__ inline float3 colour_of(const float3 *coefficients, size_t stride, int degree, float3 direction) {
    float3 colour = make_float3(0.5f, 0.5f, 0.5f);
    // (x + iy)^m, and the normalised associated Legendre function of degree and order m, divided by sin^m.
    float2 turn = make_float2(1, 0);
    float diagonal = 0.28209479f;
    for (int m = 0; m <= degree; ++m) {
        float legendre = m == 0 ? diagonal : 1.41421356f * diagonal, earlier = 0;
        for (int l = m; l <= degree; ++l) {
            const float3 *zonal = coefficients + l * (l + 1) * stride;
            colour += legendre * (turn.x * zonal[m * stride] + turn.y * *(zonal - m * stride));
            const float inverse = __fdividef((l + 1 - m) * (l + 1 + m), (2 * l + 1) * (2 * l + 3));
            const float factor = rsqrtf(inverse), next = factor * (direction.z * legendre - earlier);
            earlier = legendre * inverse * factor;
            legendre = next;
        }
        diagonal *= -rsqrtf(__fdividef(2 * m + 2, 2 * m + 3));
        turn = make_float2(turn.x * direction.x - turn.y * direction.y, turn.x * direction.y + turn.y * direction.x);
    }
    return max(colour, 0.0f);
}

// Blends one pixel's splats from front to back.
struct Pixel {
    float2 centre;
    // The distance to OpenGL's mesh, which hides the splats behind it. It is 0 outside the picture.
    float reach;
    float3 colour = {0, 0, 0};
    float transmittance = 1;

    // `depth` is the value in OpenGL's depth buffer, which is linear in the reciprocal of the distance.
    __device__ Pixel(uint2 at, float depth, const Camera &camera)
        : centre(cugl::convert<float2>(at) + 0.5f),
          reach(depth < 1 ? camera.near * camera.far / (camera.far - depth * (camera.far - camera.near)) : 3e38f) {
        if (at.x >= camera.size.x || at.y >= camera.size.y) reach = 0;
    }

    // Whether no splat from this depth on can change the pixel.
    __device__ bool is_finished(float depth) const { return depth >= reach || transmittance < 1e-4f; }

    __device__ void add(const Ellipse &ellipse) {
        const float exponent = falloff(ellipse, centre - ellipse.centre);
        if (exponent > ellipse.cutoff || ellipse.depth >= reach) return;
        const float alpha = fminf(ellipse.opacity * exp2f(-exponent), 0.99f) * transmittance;
        colour += alpha * ellipse.colour;
        transmittance -= alpha;
    }

    // The splats' light, and in alpha how much of what is behind them shows.
    __device__ uchar4 texel() const {
        const auto byte = [](float value) { return (unsigned char)(255 * __saturatef(value) + 0.5f); };
        return make_uchar4(byte(colour.x), byte(colour.y), byte(colour.z), byte(transmittance));
    }
};
