"""CpuPool2d for NHWC: the choice between assembly and CpuPool2dKernel, and the latter's steps."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import Recipe, Tail
from acl_explore.core.recipes.reductions import WindowMax, WindowSum, count_window_elements
from acl_explore.core.recipes.step import Read, Step, Steps
from acl_explore.core.recipes.steps import Add, Multiply, Round
from acl_explore.core.types.dtypes import ASYMMETRIC_8, QASYMM8
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.pooling import build_pool_windows
from acl_explore.runtimes.acl.common import (
    LAYER_DTYPES,
    build_scalar_quantization,
    check_fp16_support,
    check_no_fused_activation,
    check_output_has_input_dtype,
    create_int_overflow_bug,
)
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.assembly_pooling import (
    DTYPE_NAMES,
    RECIPROCAL_STEP_NAME,
    build_assembly_pooling_recipe,
    counts_padding,
)
from acl_explore.runtimes.acl.neon.vectors import build_vector_quantization, get_lane_count
from acl_explore.runtimes.acl.platforms import V24_11, Platform
from acl_explore.runtimes.acl.shapes import check_acl_shapes
from acl_kernels.arithmetic import Rounding
from acl_kernels.windows import Windows

_READ_X = Read("x")


def _counts_empty_windows(case: Case) -> bool:
    axes = zip(case.attrs["size"], case.attrs["padding"], strict=True)
    return counts_padding(case) and any(size <= max(padding) for size, padding in axes)


def _uses_assembly(case: Case, platform: Platform) -> bool:
    x, output_type, is_maximum = case.inputs["x"], case.output, case.attrs["kind"] == "MAX"
    if _counts_empty_windows(case) or x.dtype is not output_type.dtype:
        return False
    if x.dtype not in ASYMMETRIC_8:
        return x.dtype.is_float
    overflows = bool(np.isinf(np.float32(x.scale) / np.float32(output_type.scale)))
    if platform.version == V24_11:  # its test of the multiplier's Status is inverted
        if x.type != output_type:
            return overflows
        return not (x.dtype is QASYMM8 and counts_padding(case))
    if x.type != output_type:
        return is_maximum and not overflows
    return is_maximum or not counts_padding(case)


@NEON.rules("pool2d")
def check_pooling(case: Case, platform: Platform) -> Iterator[Check]:
    dtype, attrs = case.dtypes[0], case.attrs
    actual = f"padding is {attrs['padding']}, and exclude_padding is {attrs['exclude_padding']}"
    fix = "exclude_padding=True"
    if not dtype.is_float:
        rule = "padding that counts is narrower than the window"
        yield Check(rule, not _counts_empty_windows(case), actual, fix)
    yield from check_fp16_support(dtype, platform)
    yield check_dtype("x", dtype, LAYER_DTYPES)
    if dtype in ASYMMETRIC_8 and attrs["kind"] == "AVG":
        rule = "a quantised average excludes padding"
        if platform.version == V24_11:
            rule += ", unless it is QASYMM8_SIGNED and keeps its scale and offset"
        yield Check(rule, _uses_assembly(case, platform) or not counts_padding(case), actual, fix)
    yield check_output_has_input_dtype(case)
    yield check_no_fused_activation(case)
    yield check_acl_shapes(case, platform)


@NEON.models("pool2d")
def build_pooling_recipe(case: Case, platform: Platform) -> Recipe:
    if _uses_assembly(case, platform):
        return build_assembly_pooling_recipe(case, platform)
    x, windows = case.inputs["x"], build_pool_windows(case)
    name = DTYPE_NAMES[x.dtype]
    if x.dtype.is_float:
        kernel = f"neon_{name.replace('fp16', 'f16')}_nhwc_poolMxN"
        return _build_float_recipe(case, windows, kernel)
    kernel = f"neon_q{name}_nhwc_poolMxN"
    if x.type == case.output:
        return Recipe((WindowMax(_READ_X, windows),), case.shape, kernel)
    return _build_requantizing_recipe(case, windows, kernel)


def _build_float_recipe(case: Case, windows: Windows, kernel: str) -> Recipe:
    dtype = case.output.dtype
    if case.attrs["kind"] == "MAX":
        tail = Tail((WindowMax(_READ_X, windows, skips_nan=True),), get_lane_count(dtype))
        return Recipe((WindowMax(_READ_X, windows),), case.shape, kernel, tail)
    reciprocal = (1 / np.float32(math.prod(windows.kernel))).astype(dtype.storage)
    steps = WindowSum(_READ_X, windows), Multiply(reciprocal, name=RECIPROCAL_STEP_NAME)
    return Recipe(steps, case.shape, kernel)


def _build_requantizing_recipe(case: Case, windows: Windows, kernel: str) -> Recipe:
    """Both offsets are folded into one integer by truncation, an error of up to 1 LSB."""
    x, output_type = case.inputs["x"], case.output
    ratio = np.float32(output_type.scale) / np.float32(x.scale)
    rescaled_offset = Round(Rounding.TO_ZERO).apply(np.float32(x.offset) / ratio)
    folded_offset = np.subtract(output_type.offset, rescaled_offset, dtype=np.int32).item()
    folded_type = output_type.dtype(output_type.scale, folded_offset)
    source: Step = WindowMax(_READ_X, windows)
    if case.attrs["kind"] == "AVG":
        source = WindowSum(_READ_X, windows)
        ratio = ratio / (1 / count_window_elements(windows).astype(np.float32))

    def build_steps(quantization: Steps) -> Steps:
        rescale, *rounding, add_offset, narrow = quantization
        add_offset = replace(add_offset, name="add both offsets, folded into one")
        return source, replace(rescale, name="rescale"), *rounding, add_offset, narrow

    body = build_steps(build_vector_quantization(folded_type, ratio))
    tail = Tail(build_steps(build_scalar_quantization(folded_type, ratio)), 16)
    if case.attrs["kind"] == "MAX":  # a vector of 8, which adds the offset before it rounds
        add_offset = Add(np.float32(folded_offset), name=body[-2].name)
        half_vector = *body[:2], add_offset, Round(Rounding.TO_NEAREST_EVEN), body[-1]
        tail = Tail(half_vector, 16, rest=Tail(tail.steps, 8))
    return Recipe(body, case.shape, kernel, tail, (create_int_overflow_bug(case),))
