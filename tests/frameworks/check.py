"""Shows real PyTorch and CuPy tensors through DLPack. It needs both, and an NVIDIA GPU.

cargo build --release --package cugl --features dlpack --example frameworks
python3 tests/frameworks/check.py target/release/examples/libframeworks.so
"""

import ctypes
import sys
from typing import Any

import cupy
import numpy
import torch

library = ctypes.CDLL(sys.argv[1])
library.draw.argtypes = [ctypes.c_void_p, ctypes.c_bool, ctypes.c_void_p]
library.draw.restype = ctypes.c_char_p
library.read_back.argtypes = [ctypes.c_void_p, ctypes.c_uint32, ctypes.c_uint32]
library.read_back.restype = ctypes.c_bool
python = ctypes.pythonapi
python.PyCapsule_GetName.argtypes = [ctypes.py_object]
python.PyCapsule_GetName.restype = ctypes.c_char_p
python.PyCapsule_GetPointer.argtypes = python.PyCapsule_SetName.argtypes = [ctypes.py_object, ctypes.c_char_p]
python.PyCapsule_GetPointer.restype = ctypes.c_void_p
# A capsule keeps the pointer to its name.
USED = {b"dltensor": b"used_dltensor", b"dltensor_versioned": b"used_dltensor_versioned"}
checked: list[str] = []


def draw(tensor: Any, order_with: int | None = None, **options: object) -> str:
    """Shows a tensor. Returns the error message, or an empty string."""
    capsule = tensor.__dlpack__(**options)
    name = python.PyCapsule_GetName(capsule)
    managed = python.PyCapsule_GetPointer(capsule, name)
    python.PyCapsule_SetName(capsule, USED[name])
    checked.append(name.decode())
    message: bytes | None = library.draw(managed, name == b"dltensor_versioned", order_with)
    return (message or b"").decode()


def expect(what: str, values: Any) -> None:
    """`values` has the shape [height, width] or [height, width, 3]."""
    height, width = values.shape[:2]
    pixels = numpy.zeros((height, width, 4), numpy.uint8)
    assert library.read_back(pixels.ctypes.data, width, height), f"{what}: wrong size"
    assert (pixels[..., :3] == values.reshape(height, width, -1)).all(), f"{what}: wrong pixels"


def check(what: str, tensor: Any, values: Any) -> None:
    for options in [{}, {"max_version": (1, 0)}]:
        message = draw(tensor, None, **options)
        assert not message, f"{what}: {message}"
        expect(what, values)


numbers = numpy.random.default_rng(14).integers(0, 256, (72, 132, 3))
for dtype in [torch.uint8, torch.int16, torch.int32, torch.float16, torch.bfloat16, torch.float32, torch.float64]:
    tensor = torch.from_numpy(numbers).to("cuda", dtype)
    check(f"torch {dtype}", tensor, numbers)
    check(f"torch {dtype}, transposed", tensor[..., 1].contiguous().T, numbers[..., 1].T)
    check(f"torch {dtype}, sliced", tensor[3:50:2, 7::3], numbers[3:50:2, 7::3])
    check(f"torch {dtype}, a batch of one, channels first", tensor.permute(2, 0, 1).contiguous()[None], numbers)
    check(f"torch {dtype}, broadcast", tensor[0, :, 0].expand(9, -1), numpy.tile(numbers[0, :, 0], (9, 1)))
for dtype in ["uint8", "uint16", "uint32", "float16", "float32", "float64"]:
    array = cupy.asarray(numbers, dtype)
    check(f"cupy {dtype}", array, numbers)
    check(f"cupy {dtype}, transposed and sliced", array[1::2, 5:, 2].T, numbers[1::2, 5:, 2].T)
    check(f"cupy {dtype}, reversed", array[::-1, ::-1, ::-1], numbers[::-1, ::-1, ::-1])

# The tensor is filled late and overwritten at once, on the default stream and on one that nothing else orders.
for stream in [torch.cuda.default_stream(), torch.cuda.Stream()]:
    with torch.cuda.stream(stream):
        tensor = torch.zeros(72, 132, device="cuda")
        torch.cuda._sleep(40_000_000)
        tensor.fill_(77)
        assert not draw(tensor, stream.cuda_stream or None, stream=-1)
        tensor.fill_(5)
        expect(f"on {stream}", numpy.full((72, 132), 77))

before = torch.cuda.memory_allocated()
torch.cuda._sleep(200_000_000)
assert not draw(torch.full((72, 132), 9.0, device="cuda"))
assert torch.cuda.default_stream().query() or torch.cuda.memory_allocated() > before, "freed before its work ran"
expect("a tensor that Python has dropped", numpy.full((72, 132), 9))
assert torch.cuda.memory_allocated() == before, "a tensor was never released"

assert "host memory" in draw(torch.zeros(2, 2))
assert "complex64" in draw(torch.zeros(2, 2, dtype=torch.complex64, device="cuda"))
assert "no picture" in draw(cupy.zeros((5, 5, 5), "float32"))
library.finish()
print(
    f"PyTorch {torch.__version__} and CuPy {cupy.__version__}: {len(checked)} tensors passed, as {sorted(set(checked))}"
)
