// The kernels of examples/isosurface. The field fills a cube from -1 to 1, with `side` samples along each edge.

#include <cugl.cuh>
#include <cugl_math.cuh>

struct Corner {
    float3 position;
    float3 normal;
};

__device__ float3 place_of(uint3 at, unsigned side) { return cugl::convert<float3>(at) * (2.0f / (side - 1)) - 1; }

__device__ size_t index_of(uint3 at, unsigned side) { return at.x + side * (at.y + size_t(side) * at.z); }

// Samples the field: a gyroid shell, clipped to a ball, whose scale changes with time. The field is negative inside.
__global__ void fill_field(cugl::Slice<float> field, unsigned side, float time) {
    const uint3 at = cugl::index3();
    if (at.x >= side || at.y >= side || at.z >= side) return;
    const float3 p = place_of(at, side);
    const float waves = 8 - 4 * cosf(0.8f * time), x = waves * p.x + time, y = waves * p.y, z = waves * p.z;
    const float shell = (fabsf(sinf(x) * cosf(y) + sinf(y) * cosf(z) + sinf(z) * cosf(x)) - 0.45f) / waves;
    const float ball = norm3df(p.x, p.y, p.z) - 0.92f, blend = fmaxf(0.06f - fabsf(shell - ball), 0);
    field[index_of(at, side)] = fmaxf(shell, ball) + blend * blend / 0.24f;
}

// Marching tetrahedra: cuts each cell into six around its diagonal, and pushes up to two triangles for each.
__global__ void march(cugl::Slice<const float> field, unsigned side, cugl::List<Corner> mesh) {
    const uint3 cell = cugl::index3();
    // The outermost samples are used only for gradients.
    if (min(min(cell.x, cell.y), cell.z) < 1 || max(max(cell.x, cell.y), cell.z) + 2 >= side) return;
    // A corner of the cell is numbered by three bits, one for each axis.
    const auto vertex = [&](unsigned bits) {
        return make_uint3(cell.x + bits % 2, cell.y + bits / 2 % 2, cell.z + bits / 4);
    };
    unsigned inside = 0;
    for (unsigned bits = 0; bits < 8; ++bits) inside |= (field[index_of(vertex(bits), side)] < 0) << bits;
    if (inside == 0 || inside == 255) return;

    // The mesh vertex where the surface crosses the edge from an inside corner to an outside one.
    const auto crossing = [&](unsigned in, unsigned out) {
        const size_t a = index_of(vertex(in), side), b = index_of(vertex(out), side);
        const float share = field[a] / (field[a] - field[b]);
        const auto slope = [&](size_t step) {
            return lerp(field[a + step] - field[a - step], field[b + step] - field[b - step], share);
        };
        const float3 from = place_of(vertex(in), side), to = place_of(vertex(out), side);
        return Corner{lerp(from, to, share), {slope(1), slope(side), slope(side * side)}};
    };
    for (unsigned turn = 0; turn < 6; ++turn) {
        const unsigned first = 1 << turn / 2, second = 1 << (turn / 2 + 1 + turn % 2) % 3;
        const unsigned tetrahedron[] = {0, first, first | second, 7};
        // Sort the tetrahedron's corners so that those inside the surface come first.
        unsigned sorted[4], ins = 0, outs = 4;
        for (const unsigned bits : tetrahedron) sorted[inside >> bits & 1 ? ins++ : --outs] = bits;

        // The crossings form a triangle strip.
        Corner strip[4];
        unsigned corners = 0;
        for (unsigned in = 0; in < ins; ++in) {
            for (unsigned out = ins; out < 4; ++out) strip[corners++] = crossing(sorted[in], sorted[out]);
        }
        for (unsigned start = 0; start + 3 <= corners; ++start) mesh.push(strip + start, 3);
    }
}
