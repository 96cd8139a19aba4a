"""CpuGemmLowpMatrixMultiplyCore without an output stage."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.steps import AddProduct, Difference, Multiply, Sum
from acl_explore.core.types.dtypes import (
    ASYMMETRIC_8,
    F16,
    F32,
    QASYMM8,
    QASYMM8_SIGNED,
    QSYMM8,
    QSYMM8_PER_CHANNEL,
    S32,
    DType,
)
from acl_explore.core.validation import Check, check_dtype
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.acl.dimensions import get_acl_dimensions
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.pair_overflow import build_gemm_accumulation
from acl_explore.runtimes.acl.platforms import V24_11, Platform
from acl_explore.runtimes.acl.shapes import check_acl_shapes

_KERNEL = "CpuGemmLowpMatrixMultiplyCore"


@NEON.rules("gemmlowp")
def check_gemmlowp(case: Case, platform: Platform) -> Iterator[Check]:
    a_dtype, b_dtype, output_dtype = case.dtypes
    unsigned = [] if a_dtype is QASYMM8_SIGNED else [QASYMM8]
    yield check_dtype("a", a_dtype, ASYMMETRIC_8)
    yield check_dtype("b", b_dtype, [*unsigned, QASYMM8_SIGNED, QSYMM8, QSYMM8_PER_CHANNEL])
    yield check_dtype("the output", output_dtype, _list_output_dtypes(a_dtype, b_dtype, platform))
    yield check_acl_shapes(case, platform)


def _list_output_dtypes(a_dtype: DType, b_dtype: DType, platform: Platform) -> list[DType]:
    """Only the assembly kernels accept an output other than S32."""
    if b_dtype is QASYMM8:
        return [S32, F32, QASYMM8]
    if b_dtype not in (QASYMM8_SIGNED, QSYMM8_PER_CHANNEL):
        return [S32]
    if platform.version == V24_11:
        return [S32, F32, *ASYMMETRIC_8]
    accepts_f32 = a_dtype is QASYMM8 or b_dtype is QASYMM8_SIGNED
    return [S32, *[F32] * accepts_f32, *[F16] * platform.has_fp16, *ASYMMETRIC_8]


@NEON.models("gemmlowp")
def build_gemmlowp_recipe(case: Case, platform: Platform) -> Recipe:
    (a, b), output_dtype = case.inputs.values(), case.output.dtype
    dequantizes = output_dtype is F32 and b.dtype is QASYMM8_SIGNED
    if output_dtype is not S32 and not dequantizes:
        raise NotModelled(
            f"gemmlowp of {a.dtype} × {b.dtype} is not modelled with a {output_dtype} output; "
            "use S32, or F32 with a QASYMM8_SIGNED b"
        )
    # Without a mixed-sign kernel, ACL subtracts 128 from a and adds 128 to its offset.
    is_mixed = a.dtype is QASYMM8 and b.dtype is not QASYMM8
    flips_sign = is_mixed and (b.type.axis is not None or (dequantizes and not platform.has_i8mm))
    if math.prod(case.shape[:-2]) > 1 and a.offset + 128 * flips_sign:
        raise NotModelled(
            "with batches and an offset on a, ACL reads beyond b's column sums, so its result "
            f"is arbitrary; reshape a to {(math.prod(case.shape[:-1]), len(b.data))}"
        )
    sums, row_count = accumulate(case), get_acl_dimensions(case.shape)[1]
    if dequantizes:
        return _build_dequantizing_recipe(case, platform, sums, row_count, flips_sign)
    if is_mixed and not flips_sign:
        return _build_misread_weights_recipe(case, platform, sums)
    if b.dtype is QSYMM8:  # it has no assembly kernel
        return Recipe((sums,), case.shape, _KERNEL)
    steps, bugs = build_gemm_accumulation(sums, platform, row_count)
    return Recipe(steps, case.shape, _KERNEL, faults=bugs)


def _build_misread_weights_recipe(case: Case, platform: Platform, sums: Accumulate) -> Recipe:
    """QASYMM8 × int8 → S32 falls back on the uint8 kernel, but the column sums stay signed."""
    b = case.inputs["b"]
    if platform.has_i8mm and b.dtype is QASYMM8_SIGNED:
        raise NotModelled(
            f"for QASYMM8 × {b.dtype} → S32 on a CPU with I8MM, ACL selects a kernel with an "
            "8-bit output, and leaves most of the S32 output unwritten; use an F32 output"
        )
    is_negative = (b.data < 0).astype(np.uint8)
    excess = replace(sums, filters=is_negative, input_offset=0, weight_offset=0, symbol="(b < 0)")
    error = replace(excess, name="a where b is negative"), Multiply(np.int32(256))
    bug = KnownBug(
        "for QASYMM8 × int8 → S32, the products read b as uint8, so each negative element counts "
        "as 256 more. An F32 output is correct.",
        lambda inputs: is_negative.any(),
    )
    steps = sums, *error, Sum(np.int32, name="add the sign error")
    return Recipe(steps, case.shape, _KERNEL, faults=(bug,))


def _build_dequantizing_recipe(
    case: Case, platform: Platform, sums: Accumulate, row_count: int, flips_sign: bool
) -> Recipe:
    """The assembly kernel scales the raw products; a second kernel adds the scaled offset terms."""
    a, b = case.inputs.values()
    scale = np.float32(a.scale) * np.float32(b.scale)
    raw_sums = replace(sums, input_offset=128 * flips_sign, weight_offset=0, name="raw sum")
    products, bugs = build_gemm_accumulation(raw_sums, platform, row_count)
    steps = *products, Multiply(scale, name="multiply by both scales")
    offset_terms = sums, raw_sums, Difference(np.int32, name="offset terms")
    if a.offset + 128 * flips_sign:
        steps += *offset_terms, AddProduct(scale, name="add the scaled offset terms")
    elif b.offset:
        steps += *offset_terms, Multiply(scale, name="scale the offset terms"), Sum(np.float32)
    return Recipe(steps, case.shape, _KERNEL, faults=bugs)
