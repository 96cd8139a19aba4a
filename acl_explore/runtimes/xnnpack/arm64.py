"""On arm64, uint8 layers and multiply requantise in integers, and multiply-adds are fused."""

import math
from functools import partial
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Steps
from acl_explore.core.recipes.steps import Multiply, Narrow, Round, ShiftLeft, ShiftRight
from acl_explore.core.types.dtypes import QASYMM8
from acl_explore.operators.weighted import get_group_count, get_kernel_size
from acl_explore.runtimes.litert.arm64 import build_multiply_add
from acl_explore.runtimes.litert.common import (
    EVEN,
    UP,
    WEIGHTED_OPS,
    SaturatingShiftLeft,
    build_neon_single_rounding,
    quantize_multiplier,
)
from acl_explore.runtimes.xnnpack import ARM64_TARGETS, RNDNU16_TARGETS, common
from acl_explore.runtimes.xnnpack.delegate import delegated


def _uses_depthwise_kernel(case: Case) -> bool:
    """XNNPACK has depthwise kernels for up to 25 taps, and one output for each input channel."""
    if case.op not in ("conv2d", "depthwise_conv2d"):
        return False
    channel_count = case.inputs["x"].shape[-1]
    is_depthwise = case.op == "depthwise_conv2d" or get_group_count(case) == channel_count
    return (
        is_depthwise and channel_count == case.shape[-1] and math.prod(get_kernel_size(case)) <= 25
    )


def _build_rndnu_recipe(case: Case) -> Recipe:
    """The "rndnu" requantisation is the exact product, rounded to nearest with ties up."""
    shift_left = ShiftLeft if _uses_depthwise_kernel(case) else SaturatingShiftLeft
    return common.products(
        case, "rndnu", lambda m: build_neon_single_rounding(*quantize_multiplier(m), shift_left)
    )


@delegated(ARM64_TARGETS, *WEIGHTED_OPS, "output_stage")
def build_layer(case: Case) -> Recipe:
    return _build_rndnu_recipe(case) if case.output.dtype is QASYMM8 else common.in_float32(case)


def _build_rndnu16_rescale(real_multiplier: Any) -> Steps:
    """The sum is shifted and saturated to 16 bits, then multiplied by a 16-bit multiplier."""
    fraction, exponent = np.frexp(real_multiplier)
    multiplier = (np.float64(fraction) * 2**15 + 0.5).astype(np.int32)
    carry = multiplier >> 15
    multiplier, exponent = multiplier >> carry, exponent + carry
    left = (SaturatingShiftLeft(np.maximum(exponent, 0)),) if np.any(exponent > 0) else ()
    shifts = *left, ShiftRight(np.maximum(-exponent, 0), UP)
    return *shifts, Narrow(np.int16, name="into 16 bits"), Multiply(multiplier), ShiftRight(15, UP)


@delegated(RNDNU16_TARGETS, *WEIGHTED_OPS, "output_stage")
def build_rndnu16_layer(case: Case) -> Recipe:
    if case.output.dtype is not QASYMM8 or _uses_depthwise_kernel(case):
        return build_layer(case)
    return common.products(case, "rndnu16", _build_rndnu16_rescale)


@delegated(ARM64_TARGETS, "multiply")
def build_multiply(case: Case) -> Recipe:
    if common.is_square(case):
        return common.build_square(case, build_multiply_add)
    return _build_rndnu_recipe(case)


delegated(ARM64_TARGETS, "quantize")(
    partial(common.build_quantize, round_step=Round(EVEN, np.int16))
)
for _op, _model in {"mean": common.build_mean, "activation": common.build_activation}.items():
    delegated(ARM64_TARGETS, _op)(partial(_model, build_multiply_add=build_multiply_add))
