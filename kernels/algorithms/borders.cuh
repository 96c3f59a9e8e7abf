// Computes the exact borders between a histogram's bins, in integer arithmetic. A bin's border is the least value that
// falls in it. src/algorithms/histogram/borders.rs has the CPU's version, and explains why it is exact.
#pragma once

#include "common.cuh"

// The number mantissa * 2^exponent, where the exponent is relative to `FloatRange::unit`.
struct Term {
    long long mantissa;
    int exponent, padding;

    // Multiplies the number by `weight`, and rounds up to a whole number of units.
    __device__ __int128_t times(unsigned weight) const {
        const __int128_t product = __int128_t(mantissa) * weight;
        return exponent >= 0 ? __int128_t(__uint128_t(product) << exponent) : -(-product >> min(-exponent, 127));
    }
};

struct FloatRange {
    Term low, high;
    int unit, padding;

    // The bits of the least float that is at least low + (high - low) * bin / bins, for 0 < bin < bins. The float has
    // PRECISION bits of mantissa, and the least positive one is 2^MIN_EXPONENT.
    template <class Bits, int PRECISION, int MIN_EXPONENT> __device__ Bits border(unsigned bin, unsigned bins) const {
        const __int128_t sum = low.times(bins - bin) + high.times(bin);
        if (sum == 0) return 0;
        const bool is_negative = sum < 0;
        __uint128_t magnitude = is_negative ? -sum : sum;
        const int zeroes = magnitude >> 64 ? __clzll(u64(magnitude >> 64)) : 64 + __clzll(u64(magnitude));
        magnitude <<= zeroes;

        // This is long division in 32-bit digits, which stops once the quotient has at least 64 bits.
        const u64 top = magnitude >> 64;
        const u64 next = top % bins << 32 | unsigned(magnitude >> 32);
        const __uint128_t quotient = __uint128_t(top / bins) << 32 | next / bins;
        const int exponent = unit - zeroes + 32;
        const int width = 96 - __clzll(top / bins);

        const int last_place = max(exponent + width - PRECISION, MIN_EXPONENT);
        const int dropped = min(last_place - exponent, 127);
        const u64 mantissa = quotient >> dropped;
        const bool is_exact =
            next % bins == 0 && unsigned(magnitude) == 0 && __uint128_t(mantissa) << dropped == quotient;
        // The mantissa's leading one adds to the exponent field, as does a carry from rounding up.
        const Bits bits = (Bits(last_place - MIN_EXPONENT) << (PRECISION - 1)) + mantissa + (!is_exact && !is_negative);
        return Bits(is_negative) << (8 * sizeof(Bits) - 1) | bits;
    }
};

// The range holds `quotient` * bins + `remainder` integers.
struct IntegerRange {
    u64 quotient;
    unsigned remainder, padding;

    // The offset of the bin's least integer from the start of the range.
    __device__ u64 border(unsigned bin, unsigned bins) const {
        return bin * quotient + (u64(bin) * remainder + bins - 1) / bins;
    }
};
