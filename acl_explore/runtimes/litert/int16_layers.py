"""Layers with int16 activations and int8 weights. The bias's type selects the sum's width."""

from functools import partial
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.float_sum import FloatSum
from acl_explore.core.recipes.quantization import (
    build_double_rounding_rescale,
    build_single_rounding_rescale,
)
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Steps
from acl_explore.core.recipes.steps import Cast, Multiply, ShiftRight
from acl_explore.core.types.dtypes import S32
from acl_explore.operators.weighted import build_windows, get_filters, get_group_count
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.litert import ARM64, REFERENCE, X86, reference
from acl_explore.runtimes.litert.common import (
    UP,
    RescaleBuilder,
    create_magnitude_test,
    finish_recipe,
)
from acl_explore.runtimes.litert.schemes import Scheme, is_4_bit, register_model
from acl_explore.runtimes.shared_steps import build_bias_addition


def has_int64_sums(case: Case) -> bool:
    """Return whether a layer accumulates in 64 bits: with int16 inputs and no int32 bias."""
    has_int32_bias = "bias" in case.inputs and case.inputs["bias"].dtype is S32
    return case.inputs["x"].dtype.bits == 16 and not has_int32_bias


def build_sums(case: Case) -> tuple[Steps, tuple[KnownBug, ...]]:
    """Return the steps for Σ x × weights + bias, and the bugs that they reproduce.

    A product with an int16 has at most 24 bits, so the sum in float64 is exact.
    """
    weights = case.inputs["weights"]
    filters = get_filters(case, weights.codes.astype(np.int16) - np.int16(weights.offset))
    sums = FloatSum(build_windows(case), filters, case.shape)
    steps = sums, Cast(np.int64), *build_bias_addition(case, np.int64)
    if has_int64_sums(case):
        return steps, ()
    overflow = KnownBug(
        "with an int32 bias the sum has 32 bits, and here it wraps around.",
        create_magnitude_test(steps, case.shape, 2**31),
    )
    return (*steps, Cast(np.int32, name="wrap to 32 bits")), (overflow,)


def build_integer_layer(
    case: Case, kernel: str, build_rescale: RescaleBuilder, *bugs: KnownBug
) -> Recipe:
    """Build a layer with 8-bit or int16 inputs. `build_rescale` applies to int32 sums only."""
    sums, overflows = build_sums(case) if case.dtypes[0].bits == 16 else ((accumulate(case),), ())
    build_rescale = build_int64_rescale if has_int64_sums(case) else build_rescale
    steps = *sums, *build_rescale(*reference.quantize_layer_multiplier(case))
    return finish_recipe(case, kernel, steps, *bugs, *overflows)


def build_int64_rescale(multiplier: Any, exponent: Any) -> Steps:
    """MultiplyByQuantizedMultiplier for an int64: the multiplier is rounded to 16 bits."""
    if np.any(exponent > 14):
        raise NotModelled("a multiplier of 2^14 or more needs a shift that is undefined in C++")
    reduced = np.minimum((multiplier.astype(np.int64) + 2**15) >> 16, 2**15 - 1)
    multiply = Multiply(reduced, name="multiply by the 16-bit multiplier")
    return multiply, ShiftRight((15 - exponent).astype(np.int64), UP), Cast(np.int32)


@register_model(REFERENCE, Scheme.INT16, "conv2d", "depthwise_conv2d")
def build_convolution(case: Case) -> Recipe:
    if case.op == "depthwise_conv2d" and is_4_bit(case.inputs["weights"].dtype):
        raise NotModelled(
            "the int16 depthwise kernel reads packed int4 weights as if they were int8"
        )
    kernel = "reference_integer_ops::ConvPerChannel"
    bugs: tuple[KnownBug, ...] = ()
    if case.op == "depthwise_conv2d":
        kernel = "reference_integer_ops::DepthwiseConvPerChannel"
        case, bugs = reference.drop_weight_offset(case)
    return build_integer_layer(case, kernel, build_double_rounding_rescale, *bugs)


@register_model(REFERENCE, Scheme.INT16, "fully_connected")
def build_fully_connected(case: Case) -> Recipe:
    sums, bugs = build_sums(case)
    return reference.finish_fully_connected(case, sums, *bugs)


def build_matrix_product(case: Case, build_rescale: RescaleBuilder) -> Recipe:
    """ruy runs only the layers with int32 sums and no offsets."""
    if has_int64_sums(case) or case.inputs["weights"].offset or get_group_count(case) > 1:
        return REFERENCE.build_unchecked_recipe(case)
    return build_integer_layer(case, "ruy", build_rescale)


register_model(X86, Scheme.INT16, "fully_connected", "conv2d")(
    partial(build_matrix_product, build_rescale=partial(build_double_rounding_rescale, ties=UP))
)
register_model(ARM64, Scheme.INT16, "fully_connected", "conv2d")(
    partial(build_matrix_product, build_rescale=build_single_rounding_rescale)
)
