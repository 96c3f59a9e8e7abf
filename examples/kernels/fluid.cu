// The kernels of examples/fluid: smoothed-particle hydrodynamics.
//
// The unit of length is the smoothing radius, which is also the side of a grid cell. The unit of time is one step.

#include <cugl.cuh>
#include <cugl_math.cuh>

struct Particle {
    float3 position;
    // How far the density here is above the rest density, as a fraction of it.
    float squeeze;
    float3 velocity;
    // Whitens the particle. It rises where the water is stirred, and then fades.
    float foam;
};

struct Tank {
    // The tank's size in cells. The y axis points up.
    int3 cells;
    float gravity;
    // The floor is open within this distance of the far corner.
    float drain;
};

constexpr float SPACING = 0.5f;
// The sum of the neighbours' weights when particles are SPACING apart.
constexpr float REST_DENSITY = 5.156f;
// With these values, sound crosses a third of a cell in a step.
constexpr float STIFFNESS = 0.2f, VISCOSITY = 0.02f;
constexpr float TOP_SPEED = 0.4f;

// The smoothing function of a squared distance. It falls from 1 at a distance of 0 to 0 at the smoothing radius.
__device__ float weight(float square) { return (1 - square) * (1 - square) * (1 - square); }

__device__ int3 cell_of(const Tank &tank, float3 at) { return min(max(cugl::convert<int3>(at), 0), tank.cells - 1); }

__device__ unsigned key_of(const Tank &tank, int x, int y, int z) { return x + tank.cells.x * (z + tank.cells.z * y); }

// Calls `visit` for each particle within the smoothing radius of `at`. Its arguments are the particle, the offset from
// the particle to `at`, and that offset's squared length.
template <class Particles, class Visit>
__device__ void for_neighbours(
    const Tank &tank, Particles particles, cugl::Slice<const unsigned> starts, float3 at, Visit visit
) {
    const int3 low = cell_of(tank, at - 1), high = cell_of(tank, at + 1);
    for (int y = low.y; y <= high.y; ++y) {
        for (int z = low.z; z <= high.z; ++z) {
            // The cells of a row have consecutive keys, so their particles form one range.
            const unsigned end = starts[key_of(tank, high.x, y, z) + 1];
            for (unsigned other = starts[key_of(tank, low.x, y, z)]; other < end; ++other) {
                const float3 offset = at - particles[other].position;
                if (dot(offset, offset) < 1) visit(particles[other], offset, dot(offset, offset));
            }
        }
    }
}

// Adds a block with `sides` particles along each axis. Particles that exceed the list's capacity are dropped.
__global__ void pour(cugl::List<Particle> particles, float3 corner, uint3 sides, float3 velocity) {
    const uint3 at = cugl::index3();
    if (at.x >= sides.x || at.y >= sides.y || at.z >= sides.z) return;
    const float ripple = 0.02f * __sinf(7.3f * at.x + 3.1f * at.y + 5.7f * at.z);
    particles.try_push(Particle{corner + make_float3(at.x + ripple, at.y, at.z - ripple) * SPACING, 0, velocity, 0});
}

// Writes the key of each particle's grid cell.
__global__ void find_cells(Tank tank, cugl::List<const Particle> particles, cugl::Slice<unsigned> keys) {
    const size_t i = cugl::index();
    if (i >= particles.len()) return;
    const int3 cell = cell_of(tank, particles[i].position);
    keys[i] = key_of(tank, cell.x, cell.y, cell.z);
}

// Computes each particle's density from its neighbours.
__global__ void find_squeeze(Tank tank, cugl::List<Particle> particles, cugl::Slice<const unsigned> starts) {
    const size_t i = cugl::index();
    if (i >= particles.len()) return;
    float density = 0;
    for_neighbours(tank, particles, starts, particles[i].position, [&](const Particle &, float3, float square) {
        density += weight(square);
    });
    particles[i].squeeze = fmaxf(density / REST_DENSITY - 1, 0);
}

// Applies gravity, pressure and viscosity, and writes the particles to `moved`. A particle that falls through the drain
// gets 0 in `alive`.
__global__ void advance(
    Tank tank, cugl::List<const Particle> particles, cugl::Slice<const unsigned> starts, cugl::Slice<Particle> moved,
    cugl::Slice<unsigned char> alive
) {
    const size_t i = cugl::index();
    if (i >= particles.len()) return;
    Particle own = particles[i];
    float3 push = make_float3(0, -tank.gravity, 0);
    float stir = 0;
    for_neighbours(tank, particles, starts, own.position, [&](const Particle &other, float3 offset, float square) {
        const float distance = sqrtf(square) + 1e-6f, pressure = STIFFNESS * (own.squeeze + other.squeeze);
        const float3 drag = (other.velocity - own.velocity) * weight(square);
        push = push + offset * (pressure * (1 - distance) * (1 - distance) / distance) + drag * VISCOSITY;
        stir += dot(drag, drag);
    });
    own.velocity += push;
    own.velocity *= fminf(TOP_SPEED * rsqrtf(dot(own.velocity, own.velocity)), 1);
    own.position += own.velocity;
    own.foam = fminf(0.99f * own.foam + 12 * stir, 1);

    alive[i] = own.position.y > 0 || hypotf(tank.cells.x - own.position.x, tank.cells.z - own.position.z) > tank.drain;
    const auto bounce = [](float &place, float &speed, float wall) {
        if (place < 0 || place > wall) place = place < 0 ? -0.5f * place : wall - 0.5f * (place - wall), speed *= -0.3f;
    };
    bounce(own.position.x, own.velocity.x, tank.cells.x);
    bounce(own.position.y, own.velocity.y, tank.cells.y);
    bounce(own.position.z, own.velocity.z, tank.cells.z);
    moved[i] = own;
}

// Writes the keys and values for the depth sort: each particle's position along `towards`, and its index.
__global__ void find_nearness(
    float3 towards, cugl::List<const Particle> particles, cugl::Slice<float> nearness, cugl::Slice<unsigned> order
) {
    const size_t i = cugl::index();
    if (i < particles.len()) nearness[i] = dot(particles[i].position, towards), order[i] = i;
}
