"""Float window sums in the orders of ACL's assembly pooling kernels (arm_conv/pooling)."""

import math
from typing import Any

import numpy as np

from acl_kernels.jit import kernel
from acl_kernels.memory import as_read_only
from acl_kernels.threads import run_parallel_task
from acl_kernels.windows import Windows


def sum_in_fours(x: np.ndarray, windows: Windows) -> np.ndarray:
    """Sum each window without its padding, row-major: total += (a + b) + (c + d), then the tail."""
    out = np.zeros((windows.batch, *windows.extent, windows.channels), np.float32)
    x_float32 = as_read_only(np.ascontiguousarray(x, np.float32).reshape(windows.input_shape))
    arguments = (
        x_float32,
        windows.kernel,
        windows.stride,
        windows.before,
        x.dtype == np.float16,
        out,
    )
    work = out.size * windows.kernel[0] * windows.kernel[1]
    run_parallel_task(_sum_in_fours, windows.batch * windows.extent[0], work, *arguments)
    return out.astype(x.dtype, copy=False)


@kernel(inline="always")
def _round_to_float16(x: float) -> float:
    """Round x to float16's precision and range."""
    if not abs(x) < 65520:
        return x * np.inf
    rounding_constant = math.ldexp(1.5, max(math.frexp(x)[1], -13) + 41)
    return math.copysign((x + rounding_constant) - rounding_constant, x)


@kernel
def _add_rounded(a: Any, b: Any, is_float16: bool) -> Any:
    return np.float32(_round_to_float16(np.float64(a) + b)) if is_float16 else a + b


@kernel
def _sum_in_fours(
    first: int,
    stop: int,
    x: Any,
    kernel_size: Any,
    stride: Any,
    before: Any,
    is_float16: bool,
    out: Any,
) -> None:
    for row in range(first, stop):
        image, i = divmod(row, out.shape[1])
        for j in range(out.shape[2]):
            top, left = i * stride[0] - before[0], j * stride[1] - before[1]
            rows = min(top + kernel_size[0], x.shape[1]) - max(top, 0)
            columns = min(left + kernel_size[1], x.shape[2]) - max(left, 0)
            element_count, top, left = max(rows, 0) * max(columns, 0), max(top, 0), max(left, 0)
            total = out[image, i, j]
            for k in range(0, element_count - 3, 4):
                a = x[image, top + k // columns, left + k % columns]
                b = x[image, top + (k + 1) // columns, left + (k + 1) % columns]
                c = x[image, top + (k + 2) // columns, left + (k + 2) % columns]
                d = x[image, top + (k + 3) // columns, left + (k + 3) % columns]
                for n in range(len(total)):
                    group_sum = _add_rounded(
                        _add_rounded(a[n], b[n], is_float16),
                        _add_rounded(c[n], d[n], is_float16),
                        is_float16,
                    )
                    total[n] = _add_rounded(total[n], group_sum, is_float16)
            for k in range(element_count - element_count % 4, element_count):
                a = x[image, top + k // columns, left + k % columns]
                for n in range(len(total)):
                    total[n] = _add_rounded(total[n], a[n], is_float16)


def sum_in_tiles(x: np.ndarray, windows: Windows) -> np.ndarray:
    """Sum 3×3 windows at stride 1. Each 2×2 output tile shares the sum of its 4 central inputs."""
    (height, width), (top, left) = (n + n % 2 for n in windows.extent), windows.before
    padded = np.zeros((windows.batch, height + 2, width + 2, windows.channels), x.dtype)
    padded[:, top : top + windows.size[0], left : left + windows.size[1]] = x

    def get_tap(i: int, j: int) -> np.ndarray:
        return padded[:, i : i + height : 2, j : j + width : 2]

    out = np.empty((windows.batch, height, width, windows.channels), x.dtype)
    with np.errstate(all="ignore"):
        middle = (get_tap(1, 1) + get_tap(1, 2)) + (get_tap(2, 1) + get_tap(2, 2))
        sides = {j: get_tap(1, j) + get_tap(2, j) for j in (0, 3)}
        for i in (0, 3):
            partial_sum = (get_tap(i, 1) + get_tap(i, 2)) + middle
            for j, side in sides.items():
                out[:, i % 2 :: 2, j % 2 :: 2] = partial_sum + (get_tap(i, j) + side)
    return out[:, : windows.extent[0], : windows.extent[1]]
