"""CpuGemmLowpOutputStage, with QUANTIZE_DOWN_FIXEDPOINT.

That function reads only one multiplier and shift. Per-channel ones take effect only in the stage
that CpuGemmLowpMatrixMultiplyCore fuses, so that is their model.
"""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_output_conversion
from acl_explore.core.recipes.recipe import KnownBug, Recipe, Tail
from acl_explore.core.recipes.step import Steps
from acl_explore.core.recipes.steps import Cast, Multiply, ShiftRight
from acl_explore.core.types.dtypes import ASYMMETRIC_8, QSYMM16, S32
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.matrices import PER_CHANNEL_MULTIPLIERS
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.vectors import get_lane_count
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.requantization import (
    UNDEFINED_SHIFT,
    build_scalar_rescale,
    build_vector_rescale,
    find_shift_bugs,
    rounds_once,
)
from acl_explore.runtimes.acl.shapes import check_acl_shapes
from acl_explore.runtimes.acl.weighted import (
    build_clamped_output,
    build_stage_input,
    check_bias_dtype,
    check_stage_multiplier,
)
from acl_kernels.arithmetic import Rounding


@NEON.rules("output_stage")
def check_output_stage(case: Case, platform: Platform) -> Iterator[Check]:
    yield check_stage_multiplier(case)
    is_per_channel = PER_CHANNEL_MULTIPLIERS in case.features
    output_dtypes = ASYMMETRIC_8 if is_per_channel else (*ASYMMETRIC_8, QSYMM16)
    yield check_dtype("the output", case.output.dtype, output_dtypes)
    yield check_dtype("x", case.dtypes[0], [S32])
    if (bounds := case.attrs["bounds"]) and not is_per_channel:
        actual, fix = f"bounds={bounds}", f"bounds={bounds[::-1]}"
        yield Check("bounds are in order", bounds[0] <= bounds[1], actual, fix)
    yield from check_bias_dtype(case)
    yield check_acl_shapes(case, platform)


@NEON.models("output_stage")
def build_output_stage_recipe(case: Case, platform: Platform) -> Recipe:
    total, multiplier, exponent = build_stage_input(case)
    dtype, is_single_rounding = case.output.dtype, rounds_once(platform)
    if exponent > 31 or (exponent < -31 and dtype is QSYMM16):
        raise NotModelled(UNDEFINED_SHIFT)
    # The 16-bit kernel still uses SQRDMULH in 53.2.
    product_rounding = Rounding.TO_NEAREST_UP if dtype is QSYMM16 else Rounding.FLOOR
    vector = build_vector_rescale(multiplier, exponent, is_single_rounding, product_rounding)
    scalar = build_scalar_rescale(multiplier, exponent, is_single_rounding, product_rounding)
    if has_wide_tail := dtype is QSYMM16 and exponent > 0:
        scalar = _build_64_bit_rescale(multiplier, exponent)

    bugs = find_shift_bugs(exponent)
    vector_output = scalar_output = build_output_conversion(case.output)
    if (bounds := case.attrs["bounds"]) and (bounds[0] > dtype.low or bounds[1] < dtype.high):
        low, high = np.array(bounds).astype(dtype.storage).tolist()
        vector_output = build_clamped_output(case, [low, high], "clamp")
        scalar_output = build_clamped_output(case, [low, max(low, high)], "clamp")
        if (low, high) != bounds:
            bugs += (KnownBug(f"the bounds wrap to the output's type, giving {(low, high)}."),)

    # The scalar shift of 53.2 wraps when it adds the rounding constant; the vector one does not.
    rounding_constant = 1 << -int(exponent) - 1 if exponent < 0 else 0
    may_wrap = is_single_rounding and abs(int(multiplier)) + rounding_constant >= 2**31
    tail = None
    if bugs or has_wide_tail or may_wrap:
        tail = Tail((*total, *scalar, *scalar_output), get_lane_count(dtype))
    output_name = dtype.storage_name.capitalize()
    kernel = f"CpuGemmLowpQuantizeDownInt32To{output_name}ScaleByFixedPointKernel"
    return Recipe((*total, *vector, *vector_output), case.shape, kernel, tail, bugs)


@NEON.models("output_stage", features=[PER_CHANNEL_MULTIPLIERS])
def build_fused_output_stage_recipe(case: Case, platform: Platform) -> Recipe:
    total, multiplier, exponent = build_stage_input(case)
    dtype, output = case.output.dtype, build_output_conversion(case.output)
    if bounds := case.attrs["bounds"]:
        if not dtype.low <= bounds[0] <= bounds[1] <= dtype.high:
            raise NotModelled(
                f"bounds={bounds} is not an ordered pair of {dtype} codes, and the fused output "
                "stage's result then depends on the GEMM kernel"
            )
        output = build_clamped_output(case, bounds, "clamp")
    rescale = build_vector_rescale(multiplier, exponent, rounds_once(platform))
    return Recipe((*total, *rescale, *output), case.shape, "arm_gemm::Requantize32")


def _build_64_bit_rescale(multiplier: np.int32, exponent: np.int32) -> Steps:
    """In the tail of the 16-bit kernel, a left shift does not wrap before the multiplication."""
    return (
        Multiply(np.int64(np.int32(1) << exponent), name="shift left, in 64 bits"),
        Multiply(np.int64(multiplier)),
        ShiftRight(31, Rounding.TO_NEAREST_UP),
        Cast(np.int32),
    )
