// Constants of each numeric type, and a kernel that reports the values that the device's code has.

#include <cugl.cuh>

#include <cmath>
#include <limits>

// Most of the constants are used only from Rust.
#pragma nv_diag_suppress 177

constexpr int square(int side) { return side * side; }

/// The side of a tile.
constexpr int TILE = 16, AREA = square(TILE);
constexpr unsigned long long ALL_BITS = ~0ull;
constexpr long long LEAST = -0x7fff'ffff'ffff'ffff - 1;
constexpr signed char SMALL = -3;
constexpr unsigned char BYTE = 200;
constexpr unsigned short ZERO{};
constexpr char LETTER = '}';
constexpr bool IS_WIDE = TILE > 8;
constexpr size_t BYTES = AREA * sizeof(float4);
constexpr auto THIRD = 1.0f / 3;
constexpr double PI = 3.14159265358979323846;
constexpr float MINUS_ZERO = -0.0f, TINY = 1e-45f, FAR = INFINITY;
constexpr float UNKNOWN = std::numeric_limits<float>::quiet_NaN();
constexpr float timeStep = 0.01f;

namespace coarse {
constexpr int LEVELS = 2;
}
namespace fine {
constexpr int LEVELS = 9;
}
namespace {
struct Limits {
    static constexpr unsigned DEPTH = 7;
};
}

#ifdef NEVER_DEFINED
constexpr int CHOSEN = 1;
#else
constexpr int CHOSEN = 2;
#endif

// These are not numbers, so they get no constants.
enum class Axis { X };
constexpr Axis AXIS = Axis::X;
constexpr float3 UP{0, 1, 0};
constexpr const char *NAME = "constants";
constexpr auto TWICE = [](int value) { return 2 * value; };

// A parameter may have a constant's name.
__global__ void report(cugl::Slice<double> seen, int CHOSEN) {
    const double values[] = {AREA, BYTES, THIRD, PI, TINY, timeStep, Limits::DEPTH, double(CHOSEN)};
    for (int i = 0; i < 8; ++i) seen[i] = values[i];
}
