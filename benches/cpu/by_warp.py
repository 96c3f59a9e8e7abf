"""The benchmark cases as Warp kernels, on the CPU. peer.rs describes the input and the output."""

import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import warp as wp

if TYPE_CHECKING:
    Floats = Any
else:
    Floats = wp.array(dtype=float)

BODIES, SIDE, MIST = 4096, 512, 128

# Each kernel is compiled in a module of its own, with no code for gradients.
kernel: Callable[[Callable[..., None]], Any] = wp.kernel(module="unique", enable_backward=False)
function: Callable[[Callable[..., Any]], Any] = wp.func


@kernel
def saxpy(y: Floats, x: Floats) -> None:
    i = wp.tid()
    y[i] = 0.5 * x[i] + y[i]


@kernel
def julia(y: Floats, x: Floats) -> None:
    i = wp.tid()
    a = float(i & 1023) * (3.0 / 1024.0) - 1.5
    b = float(i >> 10) * (3.0 / 1024.0) - 1.5
    steps = wp.int32(0)
    while steps < 200 and a * a + b * b < 4.0:
        following = a * a - b * b - 0.8
        b = 2.0 * a * b + 0.156
        a = following
        steps += 1
    y[i] = float(steps)


@kernel
def stencil(y: Floats, x: Floats) -> None:
    i = wp.tid()
    total = 0.0
    for down in range(-1, 2):
        for across in range(-1, 2):
            total += x[wp.clamp((i >> 10) + down, 0, 1023) * 1024 + wp.clamp((i & 1023) + across, 0, 1023)]
    y[i] = total * (1.0 / 9.0)


@function
def three(x: Floats, start: int) -> wp.vec3:
    return wp.vec3(x[start], x[start + 1], x[start + 2])


@kernel
def nbody(y: Floats, x: Floats) -> None:
    i = wp.tid()
    body = three(x, 3 * i)
    pull = wp.float32(0.0)
    for j in range(BODIES):
        d = three(x, 3 * j) - body
        nearness = 1.0 / wp.sqrt(wp.dot(d, d) + 0.01)
        pull += (d[0] + d[1] + d[2]) * nearness * nearness * nearness
    y[i] = pull


@kernel
def swirl(y: Floats, x: Floats) -> None:
    i = wp.tid()
    p = wp.vec4(y[4 * i], y[4 * i + 1], y[4 * i + 2], y[4 * i + 3])
    p[2] -= 0.01 * p[3]
    p[3] += 0.02 * p[2]
    p[2] -= 0.01 * p[3]
    if p[0] * p[0] + p[1] * p[1] > 1.3 * 1.3:
        p /= float(8 * ((i | 64) & -(i | 64)))
    for k in range(4):
        y[4 * i + k] = p[k]


@kernel
def attract(y: Floats, x: Floats) -> None:
    i = wp.tid()
    body = three(x, 4 * i)
    pull = wp.vec3()
    for j in range(BODIES):
        d = three(x, 4 * j) - body
        nearness = 1.0 / wp.sqrt(wp.dot(d, d) + 0.15 * 0.15)
        pull += d * (x[4 * j + 3] * nearness * nearness * nearness)
    for k in range(3):
        velocity = y[4 * (BODIES + i) + k] + pull[k] * 1e-3
        y[4 * (BODIES + i) + k] = velocity
        y[4 * i + k] = body[k] + velocity * 1e-3


@function
def color(a: float, b: float) -> wp.vec3:
    for step in range(400):
        square = a * a + b * b
        if square > 256.0:
            age = wp.max(float(step) + 4.0 - wp.log2(wp.log2(square)), 0.0)
            hue = 0.42 * wp.sqrt(age)
            waves = wp.vec3(wp.cos(hue + 1.9), wp.cos(hue + 2.6), wp.cos(hue + 3.5))
            return (wp.vec3(0.55) + 0.45 * waves) * (age / (age + 14.0))
        following = a * a - b * b - 0.12
        b = 2.0 * a * b + 0.75
        a = following
    return wp.vec3()


@kernel
def add_sample(y: Floats, x: Floats) -> None:
    i = wp.tid()
    sample = color((float(i % SIDE - SIDE // 2) + 0.5) * 0.006, (float(i // SIDE - SIDE // 2) + 0.5) * 0.006)
    for k in range(3):
        y[3 * i + k] = 0.5 * (y[3 * i + k] + sample[k])


@function
def near(i: int, across: int, down: int) -> int:
    return int(wp.clamp(i // SIDE + down, 0, SIDE - 1) * SIDE + wp.clamp(i % SIDE + across, 0, SIDE - 1))


@function
def two(x: Floats, i: int) -> wp.vec2:
    return wp.vec2(x[2 * i], x[2 * i + 1])


@kernel
def react(y: Floats, x: Floats) -> None:
    i = wp.tid()
    here = two(x, i)
    flow = two(x, near(i, -1, 0)) + two(x, near(i, 1, 0)) + two(x, near(i, 0, -1)) + two(x, near(i, 0, 1)) - 4.0 * here
    wave = wp.sin(7.0 * float(i % SIDE) / float(SIDE) + 0.5) + wp.sin(5.0 * float(i // SIDE) / float(SIDE) - 0.5)
    eaten = here[0] * here[1] * here[1]
    y[2 * i] = here[0] + 0.2 * flow[0] - eaten + 0.037 * (1.0 - here[0])
    y[2 * i + 1] = here[1] + 0.1 * flow[1] + eaten - (0.037 + 0.0615 + 0.0017 * wave) * here[1]


@kernel
def disc_means(y: Floats, x: Floats) -> None:
    i = wp.tid()
    radius = 4.0 * wp.abs(2.0 * float(i // SIDE) / float(SIDE) - 1.0)
    reach = int(wp.ceil(radius))
    light = wp.vec3()
    total = wp.float32(0.0)
    for down in range(-reach, reach + 1):
        for across in range(-reach, reach + 1):
            weight = wp.clamp(radius + 1.0 - wp.sqrt(float(across * across + down * down)), 0.0, 1.0)
            light += weight * three(x, 4 * near(i, across, down))
            total += weight
    for k in range(3):
        y[4 * i + k] = light[k] / total
    y[4 * i + 3] = 1.0


@function
def density(p: wp.vec3) -> float:
    body = 0.8 - wp.sqrt(0.3 * p[0] * p[0] + 1.5 * p[1] * p[1] + 1.2 * p[2] * p[2])
    weight = 0.2
    for _ in range(5):
        body += weight * wp.sin(3.0 * p[0] + 0.2) * wp.sin(3.0 * p[1] + 1.0) * wp.cos(3.0 * p[2] + 2.0)
        p = wp.mat33(0.0, 1.6, 1.2, -1.6, -0.72, 0.96, 1.2, -0.96, 1.28) * p
        weight *= 0.65
    return float(wp.clamp(12.0 * body, 0.0, 1.0))


@kernel
def march(y: Floats, x: Floats) -> None:
    i = wp.tid()
    right = float(2 * (i % MIST) + 1 - MIST) / (float(MIST) * 2.4)
    up = float(2 * (i // MIST) + 1 - MIST) / (float(MIST) * 2.4)
    total = wp.vec4(0.0, 0.0, 0.0, 1.0)
    ahead = wp.float32(2.8)
    while ahead < 5.2 and total[3] > 0.005:
        p = wp.vec3(right * ahead, up * ahead, 4.0 - ahead)
        here = density(p)
        if here > 0.0:
            sun = wp.exp(-1.5 * (density(p + wp.vec3(-0.09, 0.1, 0.06)) + density(p + wp.vec3(-0.24, 0.28, 0.16))))
            taken = total[3] * (1.0 - wp.exp(-2.6 * here * wp.min(0.06, 5.2 - ahead)))
            total += taken * wp.vec4(0.05 + 1.9 * sun, 0.07 + 1.7 * sun, 0.15 + 1.5 * sun, -1.0)
        ahead += 0.06
    for k in range(4):
        y[4 * i + k] = total[k]


# Each case has its kernel, its number of threads, and the number of floats that each thread outputs.
CASES = {
    "saxpy": (saxpy, 1 << 20, 1),
    "julia": (julia, 1 << 20, 1),
    "stencil": (stencil, 1 << 20, 1),
    "nbody": (nbody, BODIES, 1),
    "swirl": (swirl, 1 << 20, 4),
    "attract": (attract, BODIES, 8),
    "add_sample": (add_sample, SIDE * SIDE, 3),
    "react": (react, SIDE * SIDE, 2),
    "disc_means": (disc_means, SIDE * SIDE, 4),
    "march": (march, MIST * MIST, 4),
}


def main() -> None:
    wp.init()
    numbers = ((np.arange(4 << 20, dtype=np.uint32) * np.uint32(2654435761)) >> 8).astype(np.float32) / (1 << 24)
    x, y = (wp.array(numbers, dtype=float, device="cpu") for _ in range(2))
    for line in sys.stdin:
        case, threads, each = CASES[line.strip()]
        output = y.numpy()[: threads * each]
        output[:] = numbers[: len(output)]
        start = time.perf_counter()
        wp.launch(case, dim=threads, inputs=[y, x], device="cpu")
        seconds = time.perf_counter() - start
        output.tofile("output")
        print("=", seconds, flush=True)


if __name__ == "__main__":
    main()
