// Uses each function of <cugl_math.cuh>.

#include <cugl.cuh>
#include <cugl_math.cuh>

// Pushes one result for each line. A shorter vector is padded with zeroes.
__global__ void compute(float3 a, float3 b, int2 cell, cugl::List<float4> results) {
    if (cugl::index() > 0) return;
    const auto push = [&](float3 v) { results.push(make_float4(v.x, v.y, v.z, 0)); };
    const auto push_pair = [&](float2 v) { push(make_float3(v.x, v.y, 0)); };
    push(a + b);
    push(a - 1);
    push(2 * a * b);
    push(-a / b);
    push(12 / b);
    float3 changed = a;
    changed += b;
    changed *= 4;
    changed -= 2;
    changed /= b;
    push(changed);
    push(min(a, b));
    push(max(a, 0));
    push(abs(a));
    push(floor(a * 0.5f));
    push(clamp(a, -b, b / 4));
    push(lerp(a, b, 0.25f));
    push(cross(a, b));
    push(normalize(make_float3(0, 0, 2 * b.x)));
    push(make_float3(dot(a, b), length(make_float2(3, 4)), lerp(a.x, 5, 0.5f)));
    push(make_float3(clamp(a.x, 0.0f, 0.5f), clamp(cell.x, 0, 3), dot(cell, cell)));
    push_pair(cugl::convert<float2>(abs(cell) / 2 + 1));
    push_pair(cugl::convert<float2>(clamp(cugl::convert<uint3>(b) * 3, 7, 20)));
    results.push(cugl::convert<float4>(cell.y) + make_float4(1, 2, 3, 4));
}
