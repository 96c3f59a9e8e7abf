// The kernels for f32 samples. Each type is a separate module, so the driver compiles only those in use.

#include "show.cuh"

SHOW_KERNELS(float)
