// The kernel of examples/simulation.

#include <cugl.cuh>

// One step of the Gray-Scott model. A texel has the concentration of a food in x, and of a catalyst that eats it in y.
__global__ void react(cugl::Texture<float2> before, cugl::Surface<float2> after, float phase) {
    const int x = cugl::index2().x, y = cugl::index2().y;
    if (!after.contains(x, y)) return;

    const auto at = [&](int dx, int dy) { return before.read(x + dx, y + dy); };
    const float2 here = at(0, 0), left = at(-1, 0), right = at(1, 0), below = at(0, -1), above = at(0, 1);
    const float food_flow = left.x + right.x + below.x + above.x - 4 * here.x;
    const float catalyst_flow = left.y + right.y + below.y + above.y - 4 * here.y;

    // Drifting waves in the rate of decay turn spots into mazes, mazes into holes, and back.
    const float wave = __sinf(7.0f * x / after.width() + phase) + __sinf(5.0f * y / after.height() - phase);
    const float feed = 0.037f, decay = 0.0615f + 0.0017f * wave;
    const float eaten = here.x * here.y * here.y;
    const float2 next = make_float2(
        here.x + 0.2f * food_flow - eaten + feed * (1 - here.x),
        here.y + 0.1f * catalyst_flow + eaten - (feed + decay) * here.y
    );
    after.write(x, y, next);
}
