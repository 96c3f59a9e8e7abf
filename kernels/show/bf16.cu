// The kernels for bf16 samples. Each type is a separate module, so the driver compiles only those in use.

#include "show.cuh"

SHOW_KERNELS(Bf16)
