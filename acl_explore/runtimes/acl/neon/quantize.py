"""CpuQuantizeKernel and CpuDequantizeKernel."""

import math
from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_dequantization
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Read, Steps
from acl_explore.core.recipes.steps import Add, Cast, Divide, Multiply, Narrow, Round
from acl_explore.core.types.dtypes import (
    ASYMMETRIC_8,
    F16,
    F32,
    QASYMM16,
    QSYMM8,
    QSYMM8_PER_CHANNEL,
    QSYMM16,
    TensorType,
)
from acl_explore.core.validation import Check, check_dtype
from acl_explore.runtimes.acl.common import (
    LAYER_DTYPES,
    build_float16_cast,
    build_scalar_quantization,
    build_scalar_quantization_to_even,
    check_fp16_support,
    create_int_overflow_bug,
)
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.vectors import build_vector_quantization, create_scalar_tail
from acl_explore.runtimes.acl.platforms import V24_11, Platform
from acl_explore.runtimes.shared_steps import SelectBodyOrTail
from acl_kernels.arithmetic import Rounding

_ROUND_TO_EVEN = Round(Rounding.TO_NEAREST_EVEN, np.int64)


def _check_channel_axis(name: str, tensor_type: TensorType, rank: int) -> Iterator[Check]:
    if tensor_type.axis is not None:
        axis = tensor_type.axis % rank - rank
        rule = "the channels are on axis -1 (NHWC) or -3 (NCHW)"
        fix = f"{name} with that axis moved to -3"
        yield Check(rule, axis in (-1, -3), f"they are on axis {axis}", fix)


@NEON.rules("quantize")
def check_quantization(case: Case, platform: Platform) -> Iterator[Check]:
    dtype, output_dtypes = case.dtypes[0], [*ASYMMETRIC_8, QSYMM8, QASYMM16]
    if dtype is F32 and platform.version != V24_11:
        output_dtypes.append(QSYMM8_PER_CHANNEL)
    yield from check_fp16_support(dtype, platform)
    yield check_dtype("x", dtype, LAYER_DTYPES)
    yield check_dtype("the output", case.output.dtype, output_dtypes)
    if QSYMM8_PER_CHANNEL in output_dtypes and case.shape:
        yield from _check_channel_axis("x", case.output, len(case.shape))


@NEON.models("quantize")
def build_quantization_recipe(case: Case, platform: Platform) -> Recipe:
    x, output_type = case.inputs["x"], case.output
    if output_type.dtype is QSYMM8:
        return _build_qsymm8_recipe(case)
    if output_type.dtype is QSYMM8_PER_CHANNEL:
        return _build_per_channel_recipe(case)
    overflow_bug = create_int_overflow_bug(case)
    if x.dtype.is_float:
        body = build_vector_quantization(output_type)
        tail = build_scalar_quantization_to_even(output_type)
        return _build_recipe(case, "run_quantize", body, tail, overflow_bug)

    # Requantisation folds both types into one scale and one offset.
    scale = np.float32(output_type.scale) / np.float32(x.scale)
    rescaled_offset = np.float32(x.offset) * np.float32(x.scale) / np.float32(output_type.scale)
    narrow = Narrow(output_type.dtype.storage)
    if output_type.dtype is not QASYMM16 and x.scale != output_type.scale:
        add = Add(np.float32(output_type.offset) - rescaled_offset, name="add the folded offsets")
        body = Multiply(1 / scale, name="rescale"), add, Round(Rounding.TO_NEAREST_EVEN), narrow
        tail = Divide(scale, name="rescale"), add, _ROUND_TO_EVEN, Cast(np.int32), narrow
        return _build_recipe(case, "run_quantize", body, tail, overflow_bug)

    offset = np.int32(output_type.offset) - _ROUND_TO_EVEN.apply(rescaled_offset).astype(np.int32)
    if output_type.dtype is QASYMM16:
        folded_type = QASYMM16(output_type.scale, int(offset))
        body = build_vector_quantization(folded_type, scale)
        tail = build_scalar_quantization_to_even(folded_type, scale)
        return _build_recipe(case, "run_quantize_qasymm16", body, tail, overflow_bug)
    vector_offset = offset.astype(np.int16).astype(np.int32)  # the lanes have 16 bits
    body, tail = ((Add(value, name="move the offset"), narrow) for value in (vector_offset, offset))
    return _build_recipe(case, "run_requantize_offset_only", body, tail)


def _build_qsymm8_recipe(case: Case) -> Recipe:
    if case.dtypes[0] is not F32:
        raise NotModelled(
            f"ACL's validate() accepts {case.dtypes[0]} → QSYMM8, but configure() then fails: "
            "it has a kernel only for F32 → QSYMM8"
        )
    bug = KnownBug(
        "the vector body divides the scale by the F32 input's, which is 0, so it gives only zeros; "
        "only the scalar tail is correct.",
        lambda inputs: inputs["x"].size >= 16,
    )
    body = build_vector_quantization(case.output, np.float32(np.inf))
    tail = build_scalar_quantization(case.output)
    return _build_recipe(case, "run_quantize_qsymm8", body, tail, bug)


def _build_per_channel_recipe(case: Case) -> Recipe:
    """A row is the last two axes, and has one scale. In NHWC, that is the first channel's."""
    scales = case.output.expand_scales(case.shape)
    bugs: tuple[KnownBug, ...] = ()
    if scales.ndim == 1:
        if np.any(scales != scales[0]):
            bugs = (KnownBug("with the channels last, every channel uses the first scale."),)
        scales = scales[0]
    body = build_vector_quantization(case.output, scales, Rounding.TO_NEAREST_AWAY)
    tail = build_scalar_quantization_to_even(case.output, scales)
    positions = np.arange(row_length := math.prod(case.shape[-2:])).reshape(case.shape[-2:])
    selection = SelectBodyOrTail((positions >= row_length - row_length % 16).astype(np.int8))
    steps = Read("x"), *body[:-1], Read("x"), *tail[:-1], selection, body[-1]
    return Recipe(steps, case.shape, "run_quantize_qsymm8_per_channel", faults=bugs)


def _build_recipe(case: Case, kernel: str, body: Steps, tail: Steps, *bugs: KnownBug) -> Recipe:
    read = Read("x")
    return Recipe((read, *body), case.shape, kernel, create_scalar_tail(case, (read, *tail)), bugs)


@NEON.rules("dequantize")
def check_dequantization(case: Case, platform: Platform) -> Iterator[Check]:
    x = case.inputs["x"]
    yield check_dtype("x", x.dtype, (*ASYMMETRIC_8, QSYMM8_PER_CHANNEL, QSYMM8, QSYMM16))
    yield from check_fp16_support(case.output.dtype, platform)
    yield check_dtype("the output", case.output.dtype, (F32, F16))
    yield from _check_channel_axis("x", x.type, x.data.ndim)


@NEON.models("dequantize")
def build_dequantization_recipe(case: Case, platform: Platform) -> Recipe:
    steps = *build_dequantization("x", case.inputs["x"]), *build_float16_cast(case.output.dtype)
    return Recipe(steps, case.shape, "run_dequantization")
