// CUB's device-wide algorithms, for the benchmark to compare with. With no `temporary` memory each only says how much it needs.

#include <cub/cub.cuh>

struct Call {
    void *temporary;
    size_t bytes;
    cudaStream_t stream;
    int len;
};

// `values` may be null. `is_other` is set if the result is in the second of each pair.
template <class Key> int sort(Call *call, Key *keys[2], unsigned *values[2], int bits, int *is_other) {
    cub::DoubleBuffer<Key> both_keys(keys[0], keys[1]);
    cub::DoubleBuffer<unsigned> both_values(values[0], values[1]);
    const int code = values[0] ? cub::DeviceRadixSort::SortPairs(call->temporary, call->bytes, both_keys, both_values, call->len, 0, bits, call->stream)
                               : cub::DeviceRadixSort::SortKeys(call->temporary, call->bytes, both_keys, call->len, 0, bits, call->stream);
    *is_other = both_keys.selector;
    return code;
}

extern "C" {

int sort_words(Call *call, unsigned *keys[2], unsigned *values[2], int bits, int *is_other) { return sort(call, keys, values, bits, is_other); }

int sort_floats(Call *call, float *keys[2], unsigned *values[2], int bits, int *is_other) { return sort(call, keys, values, bits, is_other); }

int exclusive_sum(Call *call, unsigned *values) {
    return cub::DeviceScan::ExclusiveSum(call->temporary, call->bytes, values, call->len, call->stream);
}

int select_flagged(Call *call, const unsigned *values, const unsigned char *flags, unsigned *kept, unsigned *count) {
    return cub::DeviceSelect::Flagged(call->temporary, call->bytes, values, flags, kept, count, call->len, call->stream);
}

int greatest(Call *call, const unsigned *values, unsigned *result) {
    return cub::DeviceReduce::Max(call->temporary, call->bytes, values, result, call->len, call->stream);
}

int count_bytes(Call *call, const unsigned char *values, unsigned *bins) {
    return cub::DeviceHistogram::HistogramEven(call->temporary, call->bytes, values, bins, 257, 0, 256, call->len, call->stream);
}
}
