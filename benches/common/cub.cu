// CUB's device-wide algorithms, for the benchmark to compare with. If `temporary` is null, a function only sets `bytes`
// to the temporary memory that it needs.

#include <cub/cub.cuh>

// Each function below says what its `arrays` are.
struct Call {
    void *temporary;
    size_t bytes;
    cudaStream_t stream;
    void *arrays[4];
    int len, bits;
    // A sort sets this if its result is in the second buffers.
    int is_other;

    template <class T> T *array(int index) const { return static_cast<T *>(arrays[index]); }
};

// Arrays: the keys and their second buffer, and then the same for `unsigned` values, which may be null.
template <class T> int sort(Call &call) {
    cub::DoubleBuffer<T> keys(call.array<T>(0), call.array<T>(1));
    cub::DoubleBuffer<unsigned> values(call.array<unsigned>(2), call.array<unsigned>(3));
    using Sort = cub::DeviceRadixSort;
    const int code = call.arrays[2]
        ? Sort::SortPairs(call.temporary, call.bytes, keys, values, call.len, 0, call.bits, call.stream)
        : Sort::SortKeys(call.temporary, call.bytes, keys, call.len, 0, call.bits, call.stream);
    call.is_other = keys.selector;
    return code;
}

// Arrays: the values.
template <class T> int exclusive_sum(Call &call) {
    return cub::DeviceScan::ExclusiveSum(call.temporary, call.bytes, call.array<T>(0), call.len, call.stream);
}

// Arrays: the values, their flags, the selected values, and their count.
template <class T> int select_flagged(Call &call) {
    return cub::DeviceSelect::Flagged(
        call.temporary, call.bytes, call.array<const T>(0), call.array<const unsigned char>(1), call.array<T>(2),
        call.array<unsigned>(3), call.len, call.stream
    );
}

// Arrays: the values and the result.
template <class T> int sum(Call &call) {
    return cub::DeviceReduce::Sum(
        call.temporary, call.bytes, call.array<const T>(0), call.array<T>(1), call.len, call.stream
    );
}

// Arrays: the values and the result.
template <class T> int greatest(Call &call) {
    return cub::DeviceReduce::Max(
        call.temporary, call.bytes, call.array<const T>(0), call.array<T>(1), call.len, call.stream
    );
}

// Arrays: the values, and 256 bins that reach from 0 to 2^bits.
template <class T, class Level = T> int histogram(Call &call) {
    return cub::DeviceHistogram::HistogramEven(
        call.temporary, call.bytes, call.array<const T>(0), call.array<unsigned>(1), 257, Level(0),
        Level(1 << call.bits), call.len, call.stream
    );
}

// Each function is exported under its name and Rust's name for its type.
#define EXPORT(function, name, ...) \
    extern "C" int function##_##name(Call *call) { return function<__VA_ARGS__>(*call); }

#define EXPORT_ALL(name, T)          \
    EXPORT(sort, name, T)            \
    EXPORT(exclusive_sum, name, T)   \
    EXPORT(select_flagged, name, T)  \
    EXPORT(sum, name, T)             \
    EXPORT(greatest, name, T)        \
    EXPORT(histogram, name, T)

EXPORT_ALL(u32, unsigned)
EXPORT_ALL(f32, float)
EXPORT_ALL(u64, unsigned long long)
EXPORT_ALL(f64, double)
EXPORT(histogram, u8, unsigned char, int)
