// The kernel of examples/simulation, where reaction.rs has its CPU twin.

// One step of the Gray-Scott model. Each texel is the concentration of a food and of the catalyst that eats it.
extern "C" __global__ void react(
    cudaTextureObject_t before, cudaSurfaceObject_t after, unsigned width, unsigned height, float phase
) {
    const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;

    const auto at = [&](int dx, int dy) { return tex2D<float2>(before, x + dx + 0.5f, y + dy + 0.5f); };
    const float2 here = at(0, 0), left = at(-1, 0), right = at(1, 0), below = at(0, -1), above = at(0, 1);
    const float food_flow = left.x + right.x + below.x + above.x - 4 * here.x;
    const float catalyst_flow = left.y + right.y + below.y + above.y - 4 * here.y;

    // Drifting waves in the rate of decay turn spots into mazes, mazes into holes, and back.
    const float wave = __sinf(7.0f * x / width + phase) + __sinf(5.0f * y / height - phase);
    const float feed = 0.037f, decay = 0.0615f + 0.0017f * wave;
    const float eaten = here.x * here.y * here.y;
    const float2 next = make_float2(
        here.x + 0.2f * food_flow - eaten + feed * (1 - here.x),
        here.y + 0.1f * catalyst_flow + eaten - (feed + decay) * here.y
    );
    surf2Dwrite(next, after, x * sizeof(float2), y);
}
