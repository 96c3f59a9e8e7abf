// The device side of cugl: thread indices, and the parameter types that receive Rust's views, lists and images.
//
// This header includes no other, so it compiles with NVRTC as well as with nvcc.
//
// A checked build is one with CUGL_CHECKED defined, which cugl-build does by default when debug assertions are on. In a
// checked build, Slice, List and Surface compare each index with their own length, and the launch returns an error for
// one that is out of bounds. The guards of a safe launch need no such build: they check every access against the
// launch's arguments.
//
// cugl fills in these structs at each launch, and checked-in PTX depends on their layouts, so the layouts never change.
#pragma once

namespace cugl {

// Returns this thread's linear index in a 1-D, 2-D or 3-D launch. Threads are numbered block by block.
//
// A launch is rounded up to whole blocks, so compare the index with your data's length before you use it.
__device__ inline size_t index() {
    const size_t block = blockIdx.x + size_t(gridDim.x) * (blockIdx.y + gridDim.y * blockIdx.z);
    return block * (blockDim.x * blockDim.y * blockDim.z) +
           (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z));
}

// index2 and index3 return this thread's x, y and z coordinates in the launch. Compare them with your data's size.
__device__ inline uint2 index2() {
    return make_uint2(blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y * blockDim.y + threadIdx.y);
}
__device__ inline uint3 index3() { return make_uint3(index2().x, index2().y, blockIdx.z * blockDim.z + threadIdx.z); }

// Returns the number of threads in the launch, which is the stride of a grid-stride loop.
__device__ inline size_t threads() {
    return size_t(gridDim.x) * (gridDim.y * gridDim.z) * (blockDim.x * blockDim.y * blockDim.z);
}

// Tags for the Shape argument of Surface and Texture. Flat is a 2D image or one face of a cube map, Layered is a 2D
// array, and Volume is a 3D image.
struct Flat;
struct Layered;
struct Volume;

namespace detail {

// In a checked build, returns whether the index is in bounds, and reports one that is not. Other builds always return
// true.
__device__ __forceinline__ bool in_range(long long index, unsigned long long len) {
#ifdef CUGL_CHECKED
    if ((unsigned long long)index >= len) {
        // cugl replaces this instruction with a report when it loads the PTX. For any other loader it does nothing.
        asm volatile("{ .reg .pred cugl_bad_index; setp.ge.u64 cugl_bad_index, %0, %1; }" ::"l"(index), "l"(len));
        return false;
    }
#endif
    return true;
}

// Removes const from a type.
template <class T> struct Mutable { typedef T Type; static const bool was_const = false; };
template <class T> struct Mutable<const T> { typedef T Type; static const bool was_const = true; };

// The built-in type through which a surface reads and writes a texel of this size.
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

// CUDA's surface and texture functions for each shape. In read and write, x counts bytes.
template <class Shape> struct Access;

template <> struct Access<Flat> {
    typedef unsigned long long Object;
    template <class T> static __device__ T read(Object s, int x, int y, int) {
        return surf2Dread<T>(s, x, y, cudaBoundaryModeZero);
    }
    template <class T> static __device__ void write(Object s, int x, int y, int, T v) {
        surf2Dwrite(v, s, x, y, cudaBoundaryModeZero);
    }
    template <class T> static __device__ T sample(Object t, float x, float y, float) { return tex2D<T>(t, x, y); }
    template <class T> static __device__ T sample(Object t, float x, float y, float, float level) {
        return tex2DLod<T>(t, x, y, level);
    }
};

template <> struct Access<Layered> {
    typedef unsigned long long Object;
    template <class T> static __device__ T read(Object s, int x, int y, int z) {
        return surf2DLayeredread<T>(s, x, y, z, cudaBoundaryModeZero);
    }
    template <class T> static __device__ void write(Object s, int x, int y, int z, T v) {
        surf2DLayeredwrite(v, s, x, y, z, cudaBoundaryModeZero);
    }
    template <class T> static __device__ T sample(Object t, float x, float y, float z) {
        return tex2DLayered<T>(t, x, y, int(z));
    }
    template <class T> static __device__ T sample(Object t, float x, float y, float z, float level) {
        return tex2DLayeredLod<T>(t, x, y, int(z), level);
    }
};

template <> struct Access<Volume> {
    typedef unsigned long long Object;
    template <class T> static __device__ T read(Object s, int x, int y, int z) {
        return surf3Dread<T>(s, x, y, z, cudaBoundaryModeZero);
    }
    template <class T> static __device__ void write(Object s, int x, int y, int z, T v) {
        surf3Dwrite(v, s, x, y, z, cudaBoundaryModeZero);
    }
    template <class T> static __device__ T sample(Object t, float x, float y, float z) { return tex3D<T>(t, x, y, z); }
    template <class T> static __device__ T sample(Object t, float x, float y, float z, float level) {
        return tex3DLod<T>(t, x, y, z, level);
    }
};

}  // namespace detail

// A pointer to elements, and their number. Slice<T> is `&mut [T]` in Rust, and Slice<const T> is `&[T]`.
template <class T> class Slice {
    T *data_;
    size_t len_;

public:
    __device__ Slice(T *data, size_t len) : data_(data), len_(len) {}
    // Converts a Slice<U> to a Slice<const U>.
    template <class U> __device__ Slice(Slice<U> other) : data_(other.data()), len_(other.len()) {
        static_assert(sizeof(U) == sizeof(T), "the elements differ in size");
    }

    __device__ size_t len() const { return len_; }

    // Returns a pointer to the first element.
    __device__ T *data() const { return data_; }

    __device__ __forceinline__ T &operator[](size_t index) const {
#ifdef CUGL_CHECKED
        if (!detail::in_range(index, len_)) {
            // The caller needs a reference, so it gets a zeroed dummy element.
            struct alignas(T) Spare { unsigned char bytes[sizeof(T)]; };
            static Spare spare;
            spare = Spare();
            return reinterpret_cast<T &>(spare);
        }
#endif
        return data_[index];
    }
};

// An array of fixed capacity that threads can append to, with a count of the elements in use. List<T> is `&mut List<T>`
// in Rust, and List<const T> is `&List<T>`.
//
// Elements that different threads push are stored in no particular order. Read them in a later launch.
template <class T> class List {
    T *data_;
    size_t capacity_;
    unsigned *count_;

    // Adds to the count, and returns the index of the first new element. The count may exceed the capacity.
    __device__ unsigned reserve(unsigned elements) const {
        static_assert(!detail::Mutable<T>::was_const, "a List<const T> cannot be pushed to");
        const unsigned first = atomicAdd(count_, elements), beyond_any = 1u << 31;
        // Clamp the count above any possible capacity, so that it cannot wrap around to zero.
        if (first > beyond_any) atomicMin(count_, beyond_any);
        return first;
    }

public:
    __device__ size_t capacity() const { return capacity_; }
    __device__ size_t len() const { return *count_ < capacity_ ? *count_ : capacity_; }

    // Returns a pointer to the first element.
    __device__ T *data() const { return data_; }

    __device__ __forceinline__ T &operator[](size_t index) const { return Slice<T>(data_, len())[index]; }

    // Appends a value, and returns whether it fitted. If the list is full, nothing is written, and the application gets
    // an error that reports the capacity that was needed.
    __device__ bool push(const T &value) const { return push(&value, 1); }

    // Appends `count` values at consecutive indices, as the vertices of a triangle must be. Returns whether all fitted.
    // If only some fit, those are written.
    __device__ bool push(const T *values, unsigned count) const {
        const size_t first = reserve(count);
        for (unsigned i = 0; i < count && first + i < capacity_; ++i) data_[first + i] = values[i];
        return first + count <= capacity_;
    }

    // Like `push`, except that a full list is not reported to the application as an error.
    __device__ bool try_push(const T &value) const {
        if (push(value)) return true;
        atomicSub(count_, 1u);
        return false;
    }
};

// An image whose texels are read and written as they are stored, with no filtering or conversion. Surface<T, Shape> is
// `&mut Surface<T, Shape>` in Rust, and Surface<const T, Shape> is `&Surface<T, Shape>`.
//
// Coordinates are in texels, and z is the layer or the depth slice. Outside the image, reads return zero and writes do
// nothing. In a checked build, such an access also makes the launch return an error.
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
    __device__ bool contains(unsigned x, unsigned y, unsigned z = 0) const {
        return x < width_ && y < height_ && z < depth_;
    }

    __device__ Texel read(int x, int y, int z = 0) const {
        const int bytes = x * int(sizeof(T));
        return detail::bit_cast<Texel>(
            check(x, y, z) ? detail::Access<Shape>::template read<Bits>(object_, bytes, y, z) : Bits());
    }

    __device__ void write(int x, int y, int z, Texel texel) const {
        static_assert(!detail::Mutable<T>::was_const, "a Surface<const T> cannot be written");
        if (check(x, y, z))
            detail::Access<Shape>::write(object_, x * int(sizeof(T)), y, z, detail::bit_cast<Bits>(texel));
    }
    __device__ void write(int x, int y, Texel texel) const { write(x, y, 0, texel); }
};

// A read-only image that is sampled through the texture unit. It is `&Texture<T, Shape>` in Rust, where the view's
// `Sampling` sets the filtering and the result outside the image.
//
// Coordinates are in texels of the view's mip level, even if the sampling is normalised. Texel i covers the coordinates
// from i to i + 1, so its centre is at i + 0.5.
template <class T, class Shape = Flat> class Texture {
    unsigned long long object_;
    unsigned width_, height_, depth_, levels_;
    float scale_[3];

public:
    __device__ unsigned width() const { return width_; }
    __device__ unsigned height() const { return height_; }
    __device__ unsigned depth() const { return depth_; }

    // Returns how many mip levels `sample_level` can read. This is 1 unless the sampling has `mipmaps`.
    __device__ unsigned levels() const { return levels_; }

    __device__ T sample(float x, float y, float z = 0) const {
        return detail::Access<Shape>::template sample<T>(object_, x * scale_[0], y * scale_[1], z * scale_[2]);
    }

    // Samples at a level of detail, where 0 is the view's own mip level.
    __device__ T sample_level(float level, float x, float y, float z = 0) const {
        return detail::Access<Shape>::template sample<T>(object_, x * scale_[0], y * scale_[1], z * scale_[2], level);
    }

    // Samples the centre of a texel.
    __device__ T read(int x, int y, int z = 0) const { return sample(x + 0.5f, y + 0.5f, z + 0.5f); }
};

// Half-precision floats, for kernels that do not include cuda_fp16.h. Half, Half2 and Half4 are `f16`, `[f16; 2]` and
// `[f16; 4]` in Rust.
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
