// The kernel's side of cugl's `kernels!`. It includes nothing, so NVRTC takes it too.
//
// With CUGL_CHECKED defined, an index that is out of range for a Slice, a List or a Surface touches nothing, and the
// launch returns an error with the kernel, the index and the length. Without it the checks are not compiled.
//
// cugl fills these structs in, and checked-in PTX depends on their layouts, so those never change.
#pragma once

#ifdef CUGL_CHECKED
// Whether an index was out of range, the first that was, and the length. cugl reads and clears it after each launch.
__device__ unsigned long long cugl_index_error[3];
#endif

namespace cugl {

// This thread's number among all those of the launch, of any shape, counted block by block. Whole blocks run, so
// compare it with the length.
__device__ inline size_t index() {
    const size_t block = blockIdx.x + size_t(gridDim.x) * (blockIdx.y + gridDim.y * blockIdx.z);
    return block * (blockDim.x * blockDim.y * blockDim.z) + (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z));
}

// Its column, row and slice. Compare them with the size.
__device__ inline uint2 index2() {
    return make_uint2(blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y);
}
__device__ inline uint3 index3() { return make_uint3(index2().x, index2().y, blockIdx.z * blockDim.z + threadIdx.z); }

// How many threads the launch has: the step of a loop in which each takes several elements.
__device__ inline size_t threads() {
    return size_t(gridDim.x) * (gridDim.y * gridDim.z) * (blockDim.x * blockDim.y * blockDim.z);
}

// The shapes of an image: 2D or one face of a cube map, a 2D array, and 3D.
struct Flat;
struct Layered;
struct Volume;

namespace detail {

__device__ __forceinline__ bool in_range(long long index, unsigned long long len) {
#ifdef CUGL_CHECKED
    if ((unsigned long long)index >= len) {
        if (atomicExch(cugl_index_error, 1ull) == 0) {
            cugl_index_error[1] = index;
            cugl_index_error[2] = len;
        }
        return false;
    }
#endif
    return true;
}

template <class T> struct Mutable { typedef T Type; static const bool was_const = false; };
template <class T> struct Mutable<const T> { typedef T Type; static const bool was_const = true; };

// The type that a surface moves a texel of this size as.
template <size_t Bytes> struct Bits;
template <> struct Bits<1> { typedef unsigned char Type; };
template <> struct Bits<2> { typedef unsigned short Type; };
template <> struct Bits<4> { typedef unsigned Type; };
template <> struct Bits<8> { typedef uint2 Type; };
template <> struct Bits<16> { typedef uint4 Type; };

template <class To, class From> __device__ __forceinline__ To bit_cast(const From &from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class Shape> struct Access;

template <> struct Access<Flat> {
    typedef unsigned long long Object;
    template <class T> static __device__ T read(Object s, int x, int y, int) { return surf2Dread<T>(s, x, y, cudaBoundaryModeZero); }
    template <class T> static __device__ void write(Object s, int x, int y, int, T v) { surf2Dwrite(v, s, x, y, cudaBoundaryModeZero); }
    template <class T> static __device__ T sample(Object t, float x, float y, float) { return tex2D<T>(t, x, y); }
    template <class T> static __device__ T sample(Object t, float x, float y, float, float level) { return tex2DLod<T>(t, x, y, level); }
};

template <> struct Access<Layered> {
    typedef unsigned long long Object;
    template <class T> static __device__ T read(Object s, int x, int y, int z) { return surf2DLayeredread<T>(s, x, y, z, cudaBoundaryModeZero); }
    template <class T> static __device__ void write(Object s, int x, int y, int z, T v) { surf2DLayeredwrite(v, s, x, y, z, cudaBoundaryModeZero); }
    template <class T> static __device__ T sample(Object t, float x, float y, float z) { return tex2DLayered<T>(t, x, y, int(z)); }
    template <class T> static __device__ T sample(Object t, float x, float y, float z, float level) { return tex2DLayeredLod<T>(t, x, y, int(z), level); }
};

template <> struct Access<Volume> {
    typedef unsigned long long Object;
    template <class T> static __device__ T read(Object s, int x, int y, int z) { return surf3Dread<T>(s, x, y, z, cudaBoundaryModeZero); }
    template <class T> static __device__ void write(Object s, int x, int y, int z, T v) { surf3Dwrite(v, s, x, y, z, cudaBoundaryModeZero); }
    template <class T> static __device__ T sample(Object t, float x, float y, float z) { return tex3D<T>(t, x, y, z); }
    template <class T> static __device__ T sample(Object t, float x, float y, float z, float level) { return tex3DLod<T>(t, x, y, z, level); }
};

}  // namespace detail

// Rust's `&mut [T]`, or with a const T `&[T]`.
template <class T> class Slice {
    T *data_;
    size_t len_;

public:
    __device__ Slice(T *data, size_t len) : data_(data), len_(len) {}
    // From a Slice<U> to a Slice<const U>.
    template <class U> __device__ Slice(Slice<U> other) : data_(other.data()), len_(other.len()) {
        static_assert(sizeof(U) == sizeof(T), "the elements differ in size");
    }

    __device__ size_t len() const { return len_; }

    // For code that takes a pointer. Nothing checks what is done through it.
    __device__ T *data() const { return data_; }

    __device__ __forceinline__ T &operator[](size_t index) const {
#ifdef CUGL_CHECKED
        if (!detail::in_range(index, len_)) {
            struct alignas(T) Spare { unsigned char bytes[sizeof(T)]; };
            static Spare spare;
            spare = Spare();
            return reinterpret_cast<T &>(spare);
        }
#endif
        return data_[index];
    }
};

// Rust's `&mut List<T>`, or with a const T `&List<T>`: room for elements, and a count of those in use.
//
// Pushes from many threads land in any order, and can be read by a later launch.
template <class T> class List {
    T *data_;
    size_t capacity_;
    unsigned *count_;

    __device__ unsigned reserve(unsigned elements) const {
        static_assert(!detail::Mutable<T>::was_const, "a List<const T> cannot be pushed to");
        const unsigned first = atomicAdd(count_, elements), beyond_any = 1u << 31;
        // The count must not wrap round.
        if (first > beyond_any) atomicMin(count_, beyond_any);
        return first;
    }

public:
    __device__ size_t capacity() const { return capacity_; }
    __device__ size_t len() const { return *count_ < capacity_ ? *count_ : capacity_; }

    // For code that takes a pointer. Nothing checks what is done through it.
    __device__ T *data() const { return data_; }

    __device__ __forceinline__ T &operator[](size_t index) const { return Slice<T>(data_, len())[index]; }

    // Says whether there was room. If not, nothing is written, and the app gets an error with the room that was wanted.
    __device__ bool push(const T &value) const { return push(&value, 1); }

    // Pushes these side by side, as a triangle's corners must be. Those that fit are written.
    __device__ bool push(const T *values, unsigned count) const {
        const size_t first = reserve(count);
        for (unsigned i = 0; i < count && first + i < capacity_; ++i) data_[first + i] = values[i];
        return first + count <= capacity_;
    }

    // As `push`, for a list that may well be full: that is no error.
    __device__ bool try_push(const T &value) const {
        if (push(value)) return true;
        atomicSub(count_, 1u);
        return false;
    }
};

// Rust's `&mut Surface<T, Shape>`, or with a const T `&Surface<T, Shape>`: texels as they are stored.
//
// Coordinates count texels, and z is the layer or slice. Outside the image, reads give zero and writes do nothing,
// and in a checked build the launch also fails.
template <class T, class Shape = Flat> class Surface {
    typedef typename detail::Mutable<T>::Type Texel;
    typedef typename detail::Bits<sizeof(T)>::Type Bits;

    unsigned long long object_;
    unsigned width_, height_, depth_;

    __device__ bool check(int x, int y, int z) const {
        return detail::in_range(x, width_) && detail::in_range(y, height_) && detail::in_range(z, depth_);
    }

public:
    __device__ unsigned width() const { return width_; }
    __device__ unsigned height() const { return height_; }
    __device__ unsigned depth() const { return depth_; }
    __device__ bool contains(unsigned x, unsigned y, unsigned z = 0) const { return x < width_ && y < height_ && z < depth_; }

    __device__ Texel read(int x, int y, int z = 0) const {
        const int bytes = x * int(sizeof(T));
        return detail::bit_cast<Texel>(check(x, y, z) ? detail::Access<Shape>::template read<Bits>(object_, bytes, y, z) : Bits());
    }

    __device__ void write(int x, int y, int z, Texel texel) const {
        static_assert(!detail::Mutable<T>::was_const, "a Surface<const T> cannot be written");
        if (check(x, y, z)) detail::Access<Shape>::write(object_, x * int(sizeof(T)), y, z, detail::bit_cast<Bits>(texel));
    }
    __device__ void write(int x, int y, Texel texel) const { write(x, y, 0, texel); }
};

// Rust's `&Texture<T, Shape>`: texels through the view's `Sampling`, which also says what lies outside the image.
//
// Coordinates count texels of the view's level even if the sampling is normalised. Texel i reaches from i to i + 1.
template <class T, class Shape = Flat> class Texture {
    unsigned long long object_;
    unsigned width_, height_, depth_, levels_;
    float scale_[3];

public:
    __device__ unsigned width() const { return width_; }
    __device__ unsigned height() const { return height_; }
    __device__ unsigned depth() const { return depth_; }

    // How many mip levels `sample_level` reaches: 1 unless the sampling has `mipmaps`.
    __device__ unsigned levels() const { return levels_; }

    __device__ T sample(float x, float y, float z = 0) const {
        return detail::Access<Shape>::template sample<T>(object_, x * scale_[0], y * scale_[1], z * scale_[2]);
    }

    __device__ T sample_level(float level, float x, float y, float z = 0) const {
        return detail::Access<Shape>::template sample<T>(object_, x * scale_[0], y * scale_[1], z * scale_[2], level);
    }

    // Samples the centre of a texel.
    __device__ T read(int x, int y, int z = 0) const { return sample(x + 0.5f, y + 0.5f, z + 0.5f); }
};

// Rust's `f16` and arrays of it, for kernels that do without cuda_fp16.h.
struct Half {
    unsigned short bits;

    Half() = default;
    __device__ Half(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
    __device__ operator float() const {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};
struct alignas(4) Half2 { Half x, y; };
struct alignas(8) Half4 { Half x, y, z, w; };

}  // namespace cugl
