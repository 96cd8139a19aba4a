"""The optimised kernels that both builds share. They are written for Neon; x86 emulates it."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.quantization import (
    build_double_rounding_rescale,
    build_offset_subtraction,
    build_output_conversion,
)
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Read, Steps
from acl_explore.core.recipes.steps import (
    Divide,
    Multiply,
    MultiplyHigh,
    Round,
    ShiftRight,
    Subtract,
)
from acl_explore.core.types.dtypes import F32, QASYMM8
from acl_explore.operators.reductions import get_reduced_axes
from acl_explore.runtimes.litert import OPTIMISED, reference
from acl_explore.runtimes.litert.common import (
    AWAY,
    EVEN,
    UP,
    compute_real_multiplier,
    create_magnitude_test,
    finish_recipe,
    get_scale,
    is_per_channel,
    quantize_multiplier,
)
from acl_explore.runtimes.litert.schemes import Scheme, is_8_bit, register_model
from acl_explore.runtimes.litert.vectors import (
    INT16_OVERFLOW_THRESHOLD,
    InnerLoop,
    build_int16_output_stage,
    find_inner_loop,
    vectorize_recipe,
)
from acl_kernels.arithmetic import Overflow, Rounding

# Builds the steps for x × factor + addend in float32. The arm64 compiler fuses the two.
type MultiplyAddBuilder = Callable[[Any, Any], Steps]


def build_quantize(case: Case, round_step: type[Round]) -> Recipe:
    """Vectors multiply by the reciprocal and round ties to even; the tail divides in float64."""
    scalar, out = reference.build_quantize(case, round_step), case.output
    if all(map(is_8_bit, case.dtypes)):
        body = reference.build_requantize(case, UP).steps
        return vectorize_recipe(scalar, "optimized_ops::Requantize", body, 16)
    if case.dtypes[0] is not F32 or is_per_channel(out):
        return scalar
    scale, conversion = np.float64(get_scale(out)), build_output_conversion(out)
    multiply = Multiply(np.float32(1 / scale), name="multiply by 1 ÷ the output's scale")
    body = Read("x"), multiply, round_step(EVEN), *conversion
    tail = Read("x"), Divide(scale, name="divide in float64"), round_step(AWAY), *conversion
    return vectorize_recipe(replace(scalar, steps=tail), "optimized_ops::AffineQuantize", body, 8)


def build_dequantize(case: Case, build_multiply_add: MultiplyAddBuilder) -> Recipe:
    """Vectors compute code × scale − offset × scale, so a code near the offset loses digits."""
    scalar, x = reference.build_dequantize(case), case.inputs["x"]
    if is_per_channel(x.type):
        return scalar
    scale = get_scale(x.type)
    body = Read("x"), *build_multiply_add(scale, np.float32(-x.offset) * scale)
    return vectorize_recipe(scalar, "optimized_ops::Dequantize", body, 8)


def _vectorize_binary(
    case: Case,
    scalar: Recipe,
    loop: InnerLoop,
    steps: Steps,
    max_magnitude: float,
    narrowing: Overflow,
) -> Recipe:
    """Build the loop of an 8-bit add or multiply, whose `steps` give at most `max_magnitude`."""
    has_8_lanes = case.output.dtype is QASYMM8 or (loop.has_scalar_input and case.op == "add")
    lane_count, kernel = 8 if has_8_lanes else 16, f"optimized_ops::{case.op[:3].title()}"
    body = *steps, *build_int16_output_stage(case, max_magnitude, narrowing)
    recipe = vectorize_recipe(scalar, kernel, body, lane_count, loop.length)
    if max_magnitude < INT16_OVERFLOW_THRESHOLD or loop.length < lane_count:
        return recipe
    overflow = KnownBug(
        "the vector body finishes in 16 bits, so a value near 2^15 LSB or more can wrap around.",
        create_magnitude_test(steps, case.shape, INT16_OVERFLOW_THRESHOLD),
    )
    return replace(recipe, faults=(*recipe.faults, overflow))


def _build_merged_shift_alignment(case: Case, name: str) -> Steps:
    """The signed add merges its two shifts, and rounds only in the multiplication."""
    multiplier, exponent = reference.quantize_input_multiplier(case, name)
    steps = build_offset_subtraction(name, case.inputs[name])
    if (bits := reference.get_headroom_bits(case) + int(exponent)) >= 0:
        steps += (Multiply(np.int32(2**bits), name=f"shift {name} left"),)
    else:
        right = ShiftRight(np.int32(-bits), Rounding.FLOOR, name=f"shift {name} right")
        steps += (Multiply(np.int32(1), name=f"widen {name}"),) * (len(steps) == 1) + (right,)
    return *steps, MultiplyHigh(multiplier, name=f"rescale {name}")


@register_model(OPTIMISED, Scheme.INT8, "add")
def build_add(case: Case) -> Recipe:
    """The vectors do not round the shifts that align the inputs."""
    scalar, loop = reference.build_add(case), find_inner_loop(case)
    if loop is None:
        return scalar
    if case.output.dtype is QASYMM8 or loop.has_scalar_input:
        a, b = (reference.build_input_alignment(case, name, Rounding.FLOOR) for name in "ab")
    else:
        a, b = (_build_merged_shift_alignment(case, name) for name in "ab")
    max_magnitude = 255 * (compute_real_multiplier(case, "a") + compute_real_multiplier(case, "b"))
    steps = *a, *b, *reference.build_sum_rescale(case)
    return _vectorize_binary(case, scalar, loop, steps, max_magnitude, Overflow.WRAP)


@register_model(OPTIMISED, Scheme.INT16, "add")
def build_int16_add(case: Case) -> Recipe:
    scalar = reference.build_add(case)
    is_broadcast = any(x.data.size != math.prod(case.shape) for x in case.inputs.values())
    if is_broadcast or reference.find_power_of_two_shifts(case):
        return scalar
    a, b = (_build_merged_shift_alignment(case, name) for name in "ab")
    body = finish_recipe(case, "", (*a, *b, *reference.build_sum_rescale(case))).steps
    return vectorize_recipe(scalar, "optimized_integer_ops::Add", body, 16)


@register_model(OPTIMISED, Scheme.INT8, "multiply")
def build_multiply(case: Case) -> Recipe:
    """It equals the reference, unless a product is too large for 16 bits."""
    scalar, loop = reference.build_multiply(case), find_inner_loop(case)
    if loop is None:
        return scalar
    max_magnitude = 255**2 * compute_real_multiplier(case, "a", "b")
    if max_magnitude < INT16_OVERFLOW_THRESHOLD:
        return replace(scalar, kernel="optimized_ops::Mul")
    wraps = loop.has_scalar_input and case.output.dtype is QASYMM8
    narrowing = Overflow.WRAP if wraps else Overflow.SATURATE
    steps = reference.build_rescaled_product(case, is_vector=True)
    return _vectorize_binary(case, scalar, loop, steps, max_magnitude, narrowing)


def build_layer_with_ties_up(case: Case, kernel: str) -> Recipe:
    """Build a layer that rounds twice, with SRSHL's ties in place of gemmlowp's."""
    rescale = build_double_rounding_rescale(*reference.quantize_layer_multiplier(case), UP)
    return reference.build_layer(case, kernel, rescale)


def is_gemv(case: Case) -> bool:
    """Return whether LiteRT's own kernel replaces ruy: for one row, with enough weights."""
    channel_count = case.shape[-1]
    depth = case.arrays["weights"].size // channel_count
    return math.prod(case.shape) == channel_count and channel_count >= 4 and depth >= 8


@register_model(OPTIMISED, Scheme.INT8, "depthwise_conv2d")
def build_depthwise(case: Case) -> Recipe:
    scalar = reference.build_convolution(case)
    if case.output.dtype is QASYMM8:
        return replace(scalar, kernel="optimized_ops::DepthwiseConvGeneral")
    kernel = "optimized_integer_ops::DepthwiseConvGeneral"
    body = build_layer_with_ties_up(case, kernel).steps
    return vectorize_recipe(scalar, kernel, body, 8, case.shape[-1])


@register_model(OPTIMISED, Scheme.INT8, "mean")
def build_mean(case: Case) -> Recipe:
    """Over an image, with the axes kept, it rescales the raw sum and x's offset separately."""
    x = case.inputs["x"]
    if not (
        x.data.ndim == 4 and case.attrs["keep_dims"] and sorted(get_reduced_axes(case)) == [1, 2]
    ):
        return reference.build_mean(case)
    total, term_count = reference.build_axis_sum(case)
    scale, out_scale = np.float32(x.scale), np.float32(case.output.scale)
    multiplier, exponent = quantize_multiplier(scale / (np.float32(term_count) * out_scale))
    offset = np.float32(x.offset) * scale / out_scale
    rounded_offset = np.int32(offset + np.copysign(np.float32(0.5), offset))
    subtract = Subtract(rounded_offset, name="subtract x's offset, rescaled and rounded")
    scalar, vector = (
        finish_recipe(
            case, "", (total, *build_double_rounding_rescale(multiplier, exponent, ties), subtract)
        )
        for ties in (AWAY, UP)
    )
    recipe = vectorize_recipe(scalar, "optimized_ops::Mean", vector.steps, 16, case.shape[-1])
    if case.shape[-1] < 16:  # no thread gets a whole vector
        return recipe
    assumption = "one thread: with more, each thread's last channels round ties away from zero"
    return replace(recipe, assumptions=(assumption,))
