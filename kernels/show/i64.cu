// The kernels for i64 samples. Each type is a separate module, so the driver compiles only those in use.

#include "show.cuh"

SHOW_KERNELS(long long)
