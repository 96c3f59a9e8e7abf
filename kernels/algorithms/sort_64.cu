// The radix sort for 64-bit keys. Each key width is a separate module, so the driver compiles only those in use.

#include "sort.cuh"

SORT_KERNELS(u64)
