"""How the arm64 build differs: ruy rounds once, and 3×3 depthwise has an assembly kernel."""

from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Steps
from acl_explore.core.recipes.steps import MultiplyAdd, MultiplyHigh, Round, ShiftRight
from acl_explore.core.types.dtypes import QASYMM8
from acl_explore.core.types.shapes import Shape
from acl_explore.operators.weighted import get_group_count
from acl_explore.operators.windows import find_padding_scheme
from acl_explore.runtimes.litert import ARM64, CORTEX_A53, optimised, reference
from acl_explore.runtimes.litert.common import UP, SaturatingShiftLeft, build_neon_single_rounding
from acl_explore.runtimes.litert.pair_overflow import build_pair_overflow
from acl_explore.runtimes.litert.schemes import QUANTIZED, Scheme, register_model
from acl_kernels.arithmetic import Value


def build_multiply_add(factor: Value, addend: Value) -> Steps:
    """The compiler fuses the multiplication and the addition."""
    return (MultiplyAdd(factor, addend),)


register_model(ARM64, QUANTIZED, "quantize")(partial(optimised.build_quantize, round_step=Round))
register_model(ARM64, QUANTIZED, "dequantize")(
    partial(optimised.build_dequantize, build_multiply_add=build_multiply_add)
)


@register_model(ARM64, Scheme.INT8, "fully_connected", "conv2d")
def build_matrix_product(case: Case) -> Recipe:
    if get_group_count(case) > 1:
        return reference.build_convolution(case)
    if optimised.is_gemv(case):
        return optimised.build_layer_with_ties_up(case, "CustomGemv")
    rescale = build_neon_single_rounding(*reference.quantize_layer_multiplier(case))
    return reference.build_layer(case, "ruy, Neon", rescale)


@register_model(CORTEX_A53, Scheme.INT8, "fully_connected", "conv2d")
def build_matrix_product_without_dot_product(case: Case) -> Recipe:
    if get_group_count(case) > 1 or optimised.is_gemv(case):
        return build_matrix_product(case)
    overflow, bugs = build_pair_overflow(case)
    rescale = build_neon_single_rounding(*reference.quantize_layer_multiplier(case))
    return reference.build_layer(case, "ruy, Neon", (*overflow, *rescale), *bugs)


def _get_kernel_geometry(case: Case) -> tuple[Shape, Shape]:
    """Return the image size and the leading padding. Padding other than SAME or VALID is a PAD."""
    image, padding = case.inputs["x"].shape[1:3], case.attrs["padding"]
    if find_padding_scheme(case):
        return image, tuple(pair[0] for pair in padding)
    return tuple(n + sum(pair) for n, pair in zip(image, padding, strict=True)), (0, 0)


def _supports_3x3_kernel(case: Case) -> bool:
    """Fast3x3FilterKernelSupported, except for its test of the multiplier."""
    (height, width), padding = _get_kernel_geometry(case)
    stride, channel_count = case.attrs["stride"], case.inputs["x"].shape[-1]
    ends = [(n - 1) * stride[0] - padding[0] + 3 for n in case.shape[1:3]]
    return (
        case.inputs["weights"].shape == (1, 3, 3, channel_count)
        and channel_count % 8 == 0
        and case.attrs["dilation"] == (1, 1)
        and stride in ((1, 1), (2, 2))
        and padding in ((0, 0), (1, 1))
        and ends[0] <= height + padding[0]
        and ends[1] <= width + padding[1]
        and (height == 1) == (width == 1)
    )


@register_model(ARM64, Scheme.INT8, "depthwise_conv2d")
def build_depthwise(case: Case) -> Recipe:
    multiplier, exponent = reference.quantize_layer_multiplier(case)
    shifts_left, kernel = np.any(exponent > 0), "DepthwiseConv3x3Filter"
    if not _supports_3x3_kernel(case) or (shifts_left and case.output.dtype is QASYMM8):
        return optimised.build_depthwise(case)
    if not shifts_left:
        return optimised.build_layer_with_ties_up(case, kernel)
    rescale: Steps = (
        MultiplyHigh(multiplier),
        SaturatingShiftLeft(np.maximum(exponent, 0)),
        ShiftRight(np.maximum(-exponent, 0), UP),
    )
    late_shift = KnownBug(
        "for a multiplier of 1 or more, the signed 3×3 kernel rounds first and shifts left "
        "afterwards, so the low bits of the result are lost."
    )
    return reference.build_layer(case, kernel, rescale, late_shift)
