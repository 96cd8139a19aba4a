"""Random Accumulate steps, and a naive reference implementation.

`python -m tests.core.accumulate_cases COUNT` checks the kernels on Numba's target CPU.
"""

import ctypes
import mmap
import sys
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.step import Program
from acl_explore.core.recipes.steps import MultiplyHigh, Narrow, ShiftRight
from acl_kernels import winograd
from acl_kernels.arithmetic import Overflow, Rounding
from acl_kernels.windows import Windows


def generate_codes(rng, shape, extreme):
    limits = np.iinfo([np.uint8, np.int8][rng.integers(2)])
    if extreme:  # pairs of such products overflow 16 bits, and must not saturate
        probability = rng.choice([0, 0.5, 1])
        return np.where(rng.random(shape) < probability, limits.min, limits.max).astype(
            limits.dtype
        )
    return rng.integers(limits.min, limits.max + 1, shape).astype(limits.dtype)


def copy_before_guard_page(x):
    """Return a copy of `x`. Reading the first byte after it crashes the process."""
    if sys.platform == "win32":
        return x
    size = -(-x.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = memory[size - x.nbytes : size].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def generate_accumulate_step(seed):
    rng = np.random.default_rng(seed)
    rank, extreme = int(rng.choice([0, 0, 1, 2, 2, 2, 3])), rng.random() < 0.4

    def generate_sizes(low, high):
        return tuple(map(int, rng.integers(low, high + 1, rank)))

    def generate_offset(shape=None):
        return rng.integers(-(2**31), 2**31, shape) if extreme else rng.integers(-128, 256, shape)

    max_size = [0, 120, 13, 5][rank]
    channels = int(rng.choice([1, 2, 3, 4, 7, 16, 24, 33, 67]))
    batch = int(rng.integers(1, 3) if rank else rng.choice([1, 2, 6, 7, 13, 97, 200]))
    windows = Windows(
        *(batch, generate_sizes(1, max_size), channels, generate_sizes(1, 3)),
        *(
            generate_sizes(1, 2),
            generate_sizes(1, 2),
            generate_sizes(-1, 2),
            generate_sizes(1, max_size),
        ),
    )
    if is_3x3 := rank > 1 and rng.random() < 0.5:  # Winograd's transform may apply
        windows = replace(
            windows,
            kernel=(*windows.kernel[:-2], 3, 3),
            stride=(*windows.stride[:-2], 1, 1),
            dilation=(*windows.dilation[:-2], 1, 1),
            extent=(*windows.extent[:-2], *map(int, rng.integers(5, 14, 2))),
        )
    if is_depthwise := rank and rng.random() < (0.2 if is_3x3 else 0.4):
        filters = generate_codes(rng, (*windows.kernel, channels * rng.integers(1, 4)), extreme)
    else:
        outputs = rng.choice([1, 5, 15, 16, 17, 32, 48, 64, 65, 79, 80, 100, 131])
        filters = generate_codes(rng, (*windows.kernel, channels, outputs), extreme)
    x, outputs = generate_codes(rng, windows.input_shape, extreme), filters.shape[-1]
    weight_offset = [0, 128, int(generate_offset()), generate_offset(outputs)][rng.integers(4)]
    if extreme and (is_depthwise or is_3x3):  # on both sides of the limits of int16 weights
        weight_offset = np.fmod(weight_offset, 33_000 if is_depthwise else 4_000)
    step = Accumulate(
        *(windows, filters, (batch, *windows.extent, outputs), x.dtype),
        input_offset=int(generate_offset()),
        weight_offset=weight_offset,
        bias=rng.integers(-(2**31), 2**31, outputs).astype(np.int32) if rng.integers(4) else None,
        padding_value=int(generate_codes(rng, (), False).view(x.dtype)),
    )
    return step, {"x": copy_before_guard_page(x)}


def compute_naive_sums(step, x):
    """Compute the step's sums one output pixel and one kernel tap at a time."""
    w, out = step.windows, np.zeros(step.shape, np.int64)
    padding = step.input_offset if step.padding_value is None else step.padding_value
    filters = step.filters.astype(np.int64) - step.weight_offset
    for position in np.ndindex(w.extent):
        for tap in np.ndindex(w.kernel):
            axes = zip(position, w.stride, tap, w.dilation, w.before, strict=True)
            coordinates = [
                p * stride + k * dilation - before for p, stride, k, dilation, before in axes
            ]
            is_inside = all(0 <= i < n for i, n in zip(coordinates, w.size, strict=True))
            codes = x[:, *coordinates] if is_inside else np.full((w.batch, w.channels), padding)
            centred = codes.astype(np.int64) - step.input_offset
            if step.depthwise:
                out[:, *position] += centred.repeat(out.shape[-1] // w.channels, 1) * filters[tap]
            else:
                out[:, *position] += centred @ filters[tap]
    return (out + (0 if step.bias is None else step.bias)).astype(np.int32)


def generate_output_stage(rng, outputs):
    """Return a double-rounding requantisation, per tensor or per channel."""
    shape = outputs if rng.integers(2) else None
    multiplier = np.int32(rng.choice([0, 2**30, 2**31 - 1, rng.integers(2**30, 2**31)], shape))
    bits = np.int32(rng.choice([0, 1, 2, 11, 24, 31], shape))
    tie_rounding = Rounding.TO_NEAREST_AWAY if shape else Rounding.TO_NEAREST_UP
    return MultiplyHigh(multiplier), ShiftRight(bits, tie_rounding), Narrow(np.int8, Overflow.WRAP)


@patch.object(winograd, "_MIN_PRODUCT_COUNT", 0)
def check_kernels(seeds):
    """Assert that the compiled kernels match the reference; return the count of compiled layers."""
    checked_count = 0
    for seed in seeds:
        step, inputs = generate_accumulate_step(seed)
        sums = compute_naive_sums(step, inputs["x"])
        output_stage = (step.shape[-1] >= 16) * generate_output_stage(
            np.random.default_rng(seed), step.shape[-1]
        )
        for stage in {(), output_stage}:
            program = Program((step, *stage))
            if fused := step.fuse(program, step.shape):
                expected = program.formula(sums, *program.parameters)
                np.testing.assert_array_equal(fused(inputs), expected, f"seed {seed}", strict=True)
        checked_count += bool(fused)
    return checked_count


if __name__ == "__main__":
    from acl_kernels.target import TARGET
    from tests.kernels import test_folds, test_loops

    test_loops.test_conversions_at_every_width()
    test_loops.test_sum_scaled_bytes_for_every_pair_of_codes()
    for dtype in (np.uint8, np.int16):
        test_loops.test_look_up_covers_every_code_at_every_length(dtype)
    for fold in test_folds.FOLDS:
        test_folds.test_windows_are_folded_in_row_major_order(*fold, layer_count=6)
    print(check_kernels(range(int(sys.argv[1]))), TARGET.lanes, TARGET.dot)
