// Reductions of vectors. They are a separate module, so that those of numbers do no arithmetic on components.

constexpr bool HAS_VECTORS = true;

#include "reduce.cuh"
