// The kernel of examples/ocean.

#include <cugl.cuh>

// The product of two complex numbers.
__device__ float2 times(float2 a, float2 b) { return make_float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

// Writes the spectrum whose inverse transform is the water's slope at `time`. The real part is the slope along x, and
// the imaginary part is the slope along z. `waves` has each wave's complex amplitude at time 0, in rows of `side`, for
// a patch that is `metres` wide.
__global__ void spectrum(
    cugl::Slice<const float2> waves, cugl::Slice<float2> slopes, unsigned side, float metres, float time
) {
    const auto [x, z] = cugl::index2();
    if (x >= side || z >= side) return;

    const auto number = [&](unsigned i) { return 6.2831853f / metres * (i < side / 2 ? float(i) : float(i) - side); };
    const float2 k = make_float2(number(x), number(z));
    // In deep water, a wave's angular frequency is the square root of g times its wave number.
    float2 turn;
    __sincosf(fmodf(sqrtf(9.81f * sqrtf(k.x * k.x + k.y * k.y)) * time, 6.2831853f), &turn.y, &turn.x);

    // Adding the conjugate of the opposite wave makes the height real.
    const float2 forth = times(waves[z * side + x], turn);
    const float2 back = times(waves[(side - z) % side * side + (side - x) % side], turn);
    slopes[z * side + x] = times(make_float2(-k.y, k.x), make_float2(forth.x + back.x, forth.y - back.y));
}
