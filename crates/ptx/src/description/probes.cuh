
// Follows a user's source. DWARF has no alignments and no namespaces, and lacks the fields of a struct that is only pointed
// to. Each instance of `cugl_probe_found` supplies those: in its parameter's type, and in its mangled name.
namespace cugl {
template <class T> class Slice;
template <class T> class List;
template <class T, class cugl_probe_shape> class Surface;
}

// The probes name private and protected fields and bases, too.
#pragma nv_diag_suppress 265, 269, 410

template <class T> struct cugl_probe_is { typedef T cugl_probe_type; };

// A type without its qualifiers.
template <class T> struct cugl_probe_plain : cugl_probe_is<T> {};
template <class T> struct cugl_probe_plain<const T> : cugl_probe_is<T> {};
template <class T> struct cugl_probe_plain<volatile T> : cugl_probe_is<T> {};
template <class T> struct cugl_probe_plain<const volatile T> : cugl_probe_is<T> {};

// What it is made of or leads to in the end.
template <class T> struct cugl_probe_inner : cugl_probe_is<T> {};
template <class T> struct cugl_probe_core : cugl_probe_inner<typename cugl_probe_plain<T>::cugl_probe_type> {};
template <class T> struct cugl_probe_inner<T *> : cugl_probe_core<T> {};
template <class T> struct cugl_probe_inner<T *__restrict__> : cugl_probe_core<T> {};
template <class T> struct cugl_probe_inner<T &> : cugl_probe_core<T> {};
template <class T> struct cugl_probe_inner<T &&> : cugl_probe_core<T> {};
template <class T> struct cugl_probe_inner<T &__restrict__> : cugl_probe_core<T> {};
template <class T> struct cugl_probe_inner<T[]> : cugl_probe_core<T> {};
template <class T, decltype(sizeof 0) cugl_probe_count> struct cugl_probe_inner<T[cugl_probe_count]> : cugl_probe_core<T> {};
template <class T> struct cugl_probe_inner<cugl::Slice<T>> : cugl_probe_core<T> {};
template <class T> struct cugl_probe_inner<cugl::List<T>> : cugl_probe_core<T> {};

template <int cugl_probe_index, class T> struct cugl_probe_parameter;
template <class T, class... cugl_probe_rest>
struct cugl_probe_parameter<0, void (*)(T, cugl_probe_rest...)> : cugl_probe_core<T> {};
template <int cugl_probe_index, class T, class... cugl_probe_rest>
struct cugl_probe_parameter<cugl_probe_index, void (*)(T, cugl_probe_rest...)>
    : cugl_probe_parameter<cugl_probe_index - 1, void (*)(cugl_probe_rest...)> {};

// 1 for an enum of a signed type.
template <class T, bool = __is_enum(T)> struct cugl_probe_sign { enum { cugl_probe_value = 0 }; };
template <class T> struct cugl_probe_sign<T, true> {
    typedef __underlying_type(T) cugl_probe_number;
    enum { cugl_probe_value = cugl_probe_number(-1) < cugl_probe_number(1) };
};

// The size of a surface's texel.
template <class T> struct cugl_probe_texel { enum { cugl_probe_value = 0 }; };
template <class T, class cugl_probe_shape> struct cugl_probe_texel<cugl::Surface<T, cugl_probe_shape>> {
    enum { cugl_probe_value = sizeof(T) };
};

template <int, class T, int, int, int> __device__ __noinline__ T *cugl_probe_found(T *cugl_probe_at) {
    return cugl_probe_at + 1;
}

// A type that is only declared has no size, and takes the second.
template <int cugl_probe_index, class T, int = sizeof(T)> __device__ void cugl_probe_visit(cugl_probe_is<T>, int) {
    cugl_probe_found<cugl_probe_index, T, alignof(T), cugl_probe_sign<T>::cugl_probe_value,
                     cugl_probe_texel<T>::cugl_probe_value>(nullptr);
}
template <int cugl_probe_index, class T> __device__ void cugl_probe_visit(cugl_probe_is<T>, long) {}
