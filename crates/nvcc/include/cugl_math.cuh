// Arithmetic on CUDA's vector types float2 to float4, int2 to int4, and uint2 to uint4.
//
//   + - * /, += -= *= /=          On each component. One side may be a scalar.
//   min, max, clamp               On each component. The bounds may be scalars, and `clamp` also takes a scalar.
//   abs                           On each component of floats or ints.
//   floor, lerp                   On each component of floats. `lerp` also takes scalars.
//   dot, length, normalize, cross `length` and `normalize` take floats, and `cross` takes float3s.
//   cugl::convert<float3>(from)   Converts each component and drops those that are left over, or repeats a scalar.
//
// The functions are global, as CUDA's vector types are. Each is formally a template, so a function of helper_math.h's or
// of your own may have the same name and parameters, and is then the one that is called.
//
// This header includes no other, so it compiles with NVRTC as well as with nvcc.
#pragma once

namespace cugl {
namespace detail {

// Describes a vector or scalar type V. `at(v, i)` returns component i, and `make(f)` returns the value whose component i
// is `f(i)`.
template <class V> struct Components;

#define CUGL_COMPONENTS(V, T, N, AT, MAKE) \
    template <> struct Components<V> { \
        typedef T Scalar; \
        static const int SIZE = N; \
        static __device__ __forceinline__ T at(V v, int i) { return AT; } \
        template <class F> static __device__ __forceinline__ V make(F f) { return MAKE; } \
    };
#define CUGL_SCALAR(T) CUGL_COMPONENTS(T, T, 1, ((void)i, v), f(0))
#define CUGL_FAMILY(V, T) \
    CUGL_SCALAR(T) \
    CUGL_COMPONENTS(V##2, T, 2, i == 0 ? v.x : v.y, make_##V##2(f(0), f(1))) \
    CUGL_COMPONENTS(V##3, T, 3, i == 0 ? v.x : i == 1 ? v.y : v.z, make_##V##3(f(0), f(1), f(2))) \
    CUGL_COMPONENTS(V##4, T, 4, i == 0 ? v.x : i == 1 ? v.y : i == 2 ? v.z : v.w, make_##V##4(f(0), f(1), f(2), f(3)))
CUGL_FAMILY(float, float)
CUGL_FAMILY(int, int)
CUGL_FAMILY(uint, unsigned)
CUGL_SCALAR(double)

template <class V> __device__ __forceinline__ typename Components<V>::Scalar component(V v, int i) {
    return Components<V>::at(v, i);
}

// Has a `Type` only if converting From to To would drop a fraction.
template <class From, class To> struct IfTruncates {};
template <> struct IfTruncates<float, int> { typedef void Type; };
template <> struct IfTruncates<float, unsigned> { typedef void Type; };
template <> struct IfTruncates<double, int> { typedef void Type; };
template <> struct IfTruncates<double, unsigned> { typedef void Type; };

// A scalar argument that applies to each component of a V. Passing it takes a conversion, so glm's or the standard
// library's `clamp` of three scalars is preferred to this header's, and the call is not ambiguous.
template <class V> struct Splat {
    typedef typename Components<V>::Scalar Scalar;
    Scalar scalar;

    __device__ Splat(Scalar scalar) : scalar(scalar) {}
    // `cell * 0.5f` would multiply integers by 0. Convert them to floats first.
    template <class T, class = typename IfTruncates<T, Scalar>::Type> Splat(T) = delete;
};

}  // namespace detail

// Converts a vector or a scalar to the type To, as `static_cast` converts each component. A vector must have at least as
// many components as To.
template <class To, class From> __device__ __forceinline__ To convert(From from) {
    typedef detail::Components<From> Source;
    typedef detail::Components<To> Target;
    static_assert(Source::SIZE == 1 || Source::SIZE >= Target::SIZE, "the vector has too few components");
    return Target::make([=](int i) { return static_cast<typename Target::Scalar>(Source::at(from, i)); });
}

}  // namespace cugl

#define CUGL_FUNCTION template <class = void> __device__ __forceinline__
#define CUGL_SPLAT(V) cugl::detail::Splat<V>
// CUGL_EACH is the V whose component i is `expression`, in which CUGL_AT(v) is component i of v.
#define CUGL_EACH(V, expression) cugl::detail::Components<V>::make([=](int i) { return expression; })
#define CUGL_AT(v) cugl::detail::component(v, i)

#define CUGL_OPERATOR(V, op) \
    CUGL_FUNCTION V operator op(V a, V b) { return CUGL_EACH(V, CUGL_AT(a) op CUGL_AT(b)); } \
    CUGL_FUNCTION V operator op(V a, CUGL_SPLAT(V) b) { return CUGL_EACH(V, CUGL_AT(a) op b.scalar); } \
    CUGL_FUNCTION V operator op(CUGL_SPLAT(V) a, V b) { return CUGL_EACH(V, a.scalar op CUGL_AT(b)); } \
    CUGL_FUNCTION V &operator op##=(V &a, V b) { return a = a op b; } \
    CUGL_FUNCTION V &operator op##=(V &a, CUGL_SPLAT(V) b) { return a = a op b; }

// If one of two floats is NaN, `min` and `max` return the other. So `clamp` turns a NaN into `low`.
#define CUGL_BOUND(V, name) \
    CUGL_FUNCTION V name(V a, V b) { return CUGL_EACH(V, ::name(CUGL_AT(a), CUGL_AT(b))); } \
    CUGL_FUNCTION V name(V a, CUGL_SPLAT(V) b) { return CUGL_EACH(V, ::name(CUGL_AT(a), b.scalar)); }
#define CUGL_CLAMP(V) \
    CUGL_FUNCTION V clamp(V a, CUGL_SPLAT(V) low, CUGL_SPLAT(V) high) { \
        return CUGL_EACH(V, ::min(::max(CUGL_AT(a), low.scalar), high.scalar)); \
    }

#define CUGL_VECTOR(V) \
    CUGL_OPERATOR(V, +) \
    CUGL_OPERATOR(V, -) \
    CUGL_OPERATOR(V, *) \
    CUGL_OPERATOR(V, /) \
    CUGL_BOUND(V, min) \
    CUGL_BOUND(V, max) \
    CUGL_CLAMP(V) \
    CUGL_FUNCTION V clamp(V a, V low, V high) { return min(max(a, low), high); } \
    CUGL_FUNCTION cugl::detail::Components<V>::Scalar dot(V a, V b) { \
        auto sum = a.x * b.x; \
        for (int i = 1; i < cugl::detail::Components<V>::SIZE; ++i) sum += CUGL_AT(a) * CUGL_AT(b); \
        return sum; \
    }

#define CUGL_SIGNED(V) \
    CUGL_VECTOR(V) \
    CUGL_FUNCTION V operator-(V a) { return CUGL_EACH(V, -CUGL_AT(a)); } \
    CUGL_FUNCTION V abs(V a) { return CUGL_EACH(V, ::abs(CUGL_AT(a))); }

// `lerp` returns `a` where `t` is 0, and `b` where it is 1. `normalize` turns a vector of zeroes into NaNs.
#define CUGL_LERP(V) \
    CUGL_FUNCTION V lerp(V a, V b, CUGL_SPLAT(V) t) { return a + (b - a) * t.scalar; }
#define CUGL_REAL(V) \
    CUGL_SIGNED(V) \
    CUGL_LERP(V) \
    CUGL_FUNCTION V floor(V a) { return CUGL_EACH(V, floorf(CUGL_AT(a))); } \
    CUGL_FUNCTION float length(V a) { return sqrtf(dot(a, a)); } \
    CUGL_FUNCTION V normalize(V a) { return a * rsqrtf(dot(a, a)); }

CUGL_REAL(float2)
CUGL_REAL(float3)
CUGL_REAL(float4)
CUGL_SIGNED(int2)
CUGL_SIGNED(int3)
CUGL_SIGNED(int4)
CUGL_VECTOR(uint2)
CUGL_VECTOR(uint3)
CUGL_VECTOR(uint4)
CUGL_CLAMP(float)
CUGL_CLAMP(double)
CUGL_CLAMP(int)
CUGL_CLAMP(unsigned)
CUGL_LERP(float)
CUGL_LERP(double)

CUGL_FUNCTION float3 cross(float3 a, float3 b) {
    return make_float3(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x);
}

#undef CUGL_AT
#undef CUGL_BOUND
#undef CUGL_CLAMP
#undef CUGL_COMPONENTS
#undef CUGL_EACH
#undef CUGL_FAMILY
#undef CUGL_FUNCTION
#undef CUGL_LERP
#undef CUGL_OPERATOR
#undef CUGL_REAL
#undef CUGL_SCALAR
#undef CUGL_SIGNED
#undef CUGL_SPLAT
#undef CUGL_VECTOR
