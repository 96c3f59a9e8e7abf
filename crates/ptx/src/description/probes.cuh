
// The templates behind the probes that probes.rs generates. This text is appended to the user's source.
//
// nvcc's DWARF has no alignments and no namespaces, and lacks the fields of a struct that is only pointed to. An
// instance of `cugl_probe_found` supplies the first two in its mangled name, and the fields through its parameter.
//
// Every name starts with `cugl_probe_`, to avoid the user's names and macros. probes.rs replaces each capital T with
// such a name, so no identifier here may contain that letter.
namespace cugl {
template <class T> class Slice;
template <class T> class List;
template <class T, class cugl_probe_shape> class Surface;
}

// Lets the probes name private and protected fields and bases.
#pragma nv_diag_suppress 265, 269, 410

// Wraps a type, so that it can be inherited as a result or passed as an argument.
template <class T> struct cugl_probe_is { typedef T cugl_probe_type; };

// Removes const and volatile from a type.
template <class T> struct cugl_probe_plain : cugl_probe_is<T> {};
template <class T> struct cugl_probe_plain<const T> : cugl_probe_is<T> {};
template <class T> struct cugl_probe_plain<volatile T> : cugl_probe_is<T> {};
template <class T> struct cugl_probe_plain<const volatile T> : cugl_probe_is<T> {};

// `cugl_probe_core` removes all qualifiers, pointers, references, arrays, slices and lists from a type.
template <class T> struct cugl_probe_inner : cugl_probe_is<T> {};
template <class T> struct cugl_probe_core : cugl_probe_inner<typename cugl_probe_plain<T>::cugl_probe_type> {};
template <class T> struct cugl_probe_inner<T *> : cugl_probe_core<T> {};
template <class T> struct cugl_probe_inner<T *__restrict__> : cugl_probe_core<T> {};
template <class T> struct cugl_probe_inner<T &> : cugl_probe_core<T> {};
template <class T> struct cugl_probe_inner<T &&> : cugl_probe_core<T> {};
template <class T> struct cugl_probe_inner<T &__restrict__> : cugl_probe_core<T> {};
template <class T> struct cugl_probe_inner<T[]> : cugl_probe_core<T> {};
template <class T, decltype(sizeof 0) cugl_probe_count>
struct cugl_probe_inner<T[cugl_probe_count]> : cugl_probe_core<T> {};
template <class T> struct cugl_probe_inner<cugl::Slice<T>> : cugl_probe_core<T> {};
template <class T> struct cugl_probe_inner<cugl::List<T>> : cugl_probe_core<T> {};

// Finds the core type of one parameter, given the type of a pointer to the kernel.
template <int cugl_probe_index, class T> struct cugl_probe_parameter;
template <class T, class... cugl_probe_rest>
struct cugl_probe_parameter<0, void (*)(T, cugl_probe_rest...)> : cugl_probe_core<T> {};
template <int cugl_probe_index, class T, class... cugl_probe_rest>
struct cugl_probe_parameter<cugl_probe_index, void (*)(T, cugl_probe_rest...)>
    : cugl_probe_parameter<cugl_probe_index - 1, void (*)(cugl_probe_rest...)> {};

// The value is 1 for an enum with a signed underlying type, and otherwise 0.
template <class T, bool = __is_enum(T)> struct cugl_probe_sign { enum { cugl_probe_value = 0 }; };
template <class T> struct cugl_probe_sign<T, true> {
    typedef __underlying_type(T) cugl_probe_number;
    enum { cugl_probe_value = cugl_probe_number(-1) < cugl_probe_number(1) };
};

// The value is the size of a texel for a cugl::Surface, and otherwise 0.
template <class T> struct cugl_probe_texel { enum { cugl_probe_value = 0 }; };
template <class T, class cugl_probe_shape> struct cugl_probe_texel<cugl::Surface<T, cugl_probe_shape>> {
    enum { cugl_probe_value = sizeof(T) };
};

// The template arguments are a probe's results: its ID, and the type with its alignment, sign and texel size. The body
// shows the stride that the compiler's code uses for the type.
template <int, class T, int, int, int> __device__ __noinline__ T *cugl_probe_found(T *cugl_probe_at) {
    return cugl_probe_at + 1;
}

// Instantiates `cugl_probe_found`. An incomplete type has no size, so it selects the second overload, which is empty.
template <int cugl_probe_index, class T, int = sizeof(T)> __device__ void cugl_probe_visit(cugl_probe_is<T>, int) {
    cugl_probe_found<cugl_probe_index, T, alignof(T), cugl_probe_sign<T>::cugl_probe_value,
                     cugl_probe_texel<T>::cugl_probe_value>(nullptr);
}
template <int cugl_probe_index, class T> __device__ void cugl_probe_visit(cugl_probe_is<T>, long) {}

// Returns a built-in number of up to 64 bits as it is, and a null pointer for anything else.
template <class T> constexpr __host__ __device__ void *cugl_probe_number(const T &) { return nullptr; }
#define cugl_probe_numbers(T, cugl_probe_other) \
    constexpr __host__ __device__ T cugl_probe_number(T cugl_probe_value) { return cugl_probe_value; } \
    constexpr __host__ __device__ cugl_probe_other cugl_probe_number(cugl_probe_other cugl_probe_value) { \
        return cugl_probe_value; \
    }
cugl_probe_numbers(bool, char)
cugl_probe_numbers(signed char, unsigned char)
cugl_probe_numbers(short, unsigned short)
cugl_probe_numbers(int, unsigned)
cugl_probe_numbers(long, unsigned long)
cugl_probe_numbers(long long, unsigned long long)
cugl_probe_numbers(float, double)
