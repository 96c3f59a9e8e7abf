"""Runs the kernels of workloads.cl on one core, with the OpenCL platform whose name contains the first argument.

peer.rs describes the script's input and output. The kernels' data and sizes are those of workloads.rs.
"""

import os
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

SIDE, VOXELS = 1024, 256
LENGTH = SIDE * SIDE


def hashes(indices: Any) -> Any:
    product = indices.astype(np.uint32) * np.uint32(2654435761)
    return (product << 13 | product >> 19) * np.uint32(40503)


def numbers(indices: Any) -> Any:
    return (hashes(indices) >> 8).astype(np.float32) / (1 << 24)


def line(threads: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return (threads,), (256,)


def square(side: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return (side, side), (16, 16)


def main() -> None:
    # Intel's compiler reports each kernel that it has vectorised.
    warnings.simplefilter("ignore", cl.CompilerWarning)
    # Both runtimes size their thread pools when they are first called.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["POCL_CPU_MAX_CU_COUNT"] = "1"
    [platform] = [platform for platform in cl.get_platforms() if sys.argv[1] in platform.name]
    context = cl.Context(platform.get_devices(cl.device_type.CPU))
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    program = cl.Program(context, Path("workloads.cl").read_text()).build(cache_dir=False)
    kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}

    copied = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    floats = cl.Buffer(context, copied, hostbuf=numbers(np.arange(VOXELS**3)))
    words = cl.Buffer(context, copied, hostbuf=hashes(np.arange(LENGTH)))
    result = np.zeros(LENGTH, np.uint32)
    output = cl.Buffer(context, copied, hostbuf=result)
    rgba = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.UNORM_INT8)
    picture = cl.create_image(context, copied, rgba, (SIDE, SIDE), hostbuf=hashes(np.arange(LENGTH)))
    zoomed = cl.create_image(context, copied, rgba, (SIDE, SIDE), hostbuf=result)
    z, y, x = np.indices((VOXELS,) * 3)
    red = cl.ImageFormat(cl.channel_order.R, cl.channel_type.FLOAT)
    voxels = cl.create_image(context, copied, red, (VOXELS,) * 3, hostbuf=numbers(x + SIDE * (y + SIDE * z)))

    # Each kernel has its global and local sizes, its memory, and its last argument.
    launches = {
        "saxpy": (line(LENGTH), [floats, output], LENGTH),
        "gather": (line(LENGTH), [floats, words, output], LENGTH),
        "stencil": (square(SIDE), [floats, output], SIDE),
        "blur": (square(SIDE // 4), [floats, output], SIDE // 4),
        "transpose": (square(SIDE), [floats, output], SIDE),
        "matmul": (square(SIDE // 4), [floats, floats, output], SIDE // 4),
        "nbody": (line(4 * SIDE), [floats, output], 4 * SIDE),
        "reduce": (line(LENGTH), [floats, output], LENGTH),
        "histogram": (line(LENGTH // 16), [words, output], LENGTH),
        "march": (square(SIDE // 8), [floats, output], SIDE // 8),
        "zoom": (square(SIDE), [picture, zoomed], SIDE),
        "volume": (square(SIDE // 8), [voxels, output], SIDE // 8),
    }
    for name in map(str.strip, sys.stdin):
        sizes, memory, last = launches[name]
        cl.enqueue_fill_buffer(queue, output, np.uint32(0), 0, result.nbytes).wait()
        start = time.process_time()
        event = kernels[name](queue, *sizes, *memory, np.uint32(last))
        event.wait()
        # The process's time includes Python's, and the event's includes other programs', so the smaller one counts.
        seconds = min(time.process_time() - start, (event.profile.end - event.profile.start) * 1e-9)
        if name == "zoom":
            cl.enqueue_copy(queue, result, zoomed, origin=(0, 0), region=(SIDE, SIDE))
        else:
            cl.enqueue_copy(queue, result, output)
        result.tofile("output")
        print("=", seconds, flush=True)


if __name__ == "__main__":
    main()
