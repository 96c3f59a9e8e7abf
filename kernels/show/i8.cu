// Each type has a module of its own, so that the driver compiles only those that a program shows.

#include "show.cuh"

SHOW_KERNELS(signed char)
