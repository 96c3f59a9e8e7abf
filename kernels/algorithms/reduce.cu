// Reductions of numbers.

constexpr bool HAS_VECTORS = false;

#include "reduce.cuh"
