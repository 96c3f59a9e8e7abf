// Each width of key has a module of its own, so that the driver compiles only those that a program sorts.

#include "sort.cuh"

SORT_KERNELS(unsigned)
