"""CpuMulKernel."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.quantization import build_dequantization
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Read, Steps
from acl_explore.core.recipes.steps import (
    Cast,
    Multiply,
    MultiplyAdd,
    Narrow,
    Product,
    Round,
    ShiftRight,
    Subtract,
)
from acl_explore.core.text_formatting import format_float32
from acl_explore.core.types.dtypes import ASYMMETRIC_8, F16, F32, QSYMM16, S16, S32, U8
from acl_explore.core.validation import Check, check_dtype_combination
from acl_explore.runtimes.acl.common import (
    build_scalar_quantization,
    build_scalar_quantization_to_even,
    check_fp16_support,
    check_no_fused_activation,
    create_int_overflow_bug,
)
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.add import check_quantized_overflow
from acl_explore.runtimes.acl.neon.vectors import (
    SME2_BODY_LANES,
    build_fixed_point_output,
    build_vector_quantization,
    create_scalar_tail,
    get_broadcast_input,
    has_sme2_elementwise_kernel,
)
from acl_explore.runtimes.acl.platforms import Platform
from acl_kernels.arithmetic import Overflow, Rounding

_ONE_255TH = np.float32(1) / np.float32(255)
_SCALE_NAMES = {
    1.0: "1",
    **{2.0**-n: f"1/{2**n}" for n in range(1, 16)},
    float(_ONE_255TH): "1/255",
}
_SIGNATURES = [
    *((dtype,) * 3 for dtype in (*ASYMMETRIC_8, QSYMM16, U8, S16, S32, F32, F16)),
    *((U8, U8, S16), (U8, S16, S16), (S16, U8, S16), (QSYMM16, QSYMM16, S32)),
]
_MAX_FIXED_POINT = 8191  # the largest integer in 14.18 fixed point
_WRAP_BUG = KnownBug("offsets this large can overflow the fixed-point arithmetic, which wraps.")


def _is_one_255th(scale: float) -> bool:
    return bool(abs(np.float32(scale) - _ONE_255TH) < np.float32(1e-5))


@NEON.rules("multiply")
def check_multiplication(case: Case, platform: Platform) -> Iterator[Check]:
    (a, b), broadcast_input = case.inputs.values(), get_broadcast_input(case)
    yield check_no_fused_activation(case)
    yield from check_fp16_support(a.dtype, platform)
    yield check_dtype_combination(case, _SIGNATURES)
    yield check_quantized_overflow(case)
    yield from _check_scale_and_rounding(case)
    yield Check(
        "the last axis is not broadcast when a is U8, S16 or QSYMM16",
        not (broadcast_input and a.dtype in (U8, S16, QSYMM16)),
        f"a is {a.dtype}, and the shapes are {a.shape} and {b.shape}",
        f"{broadcast_input} repeated along the last axis, so that both have the same length",
    )


def _check_scale_and_rounding(case: Case) -> Iterator[Check]:
    scale, rounding = case.attrs["scale"], case.attrs["rounding"]
    is_s32 = case.dtypes == (S32, S32, S32)
    valid_scales = [value for value in _SCALE_NAMES if not (is_s32 and value == _ONE_255TH)]
    nearest_scale = effective_scale = float(_ONE_255TH) if _is_one_255th(scale) else scale
    if not (is_valid := effective_scale in valid_scales):
        nearest_scale = min(valid_scales, key=lambda value: abs(math.log(max(scale, 1e-9) / value)))
    policy = Rounding.TO_NEAREST_UP if nearest_scale == _ONE_255TH else Rounding.TO_ZERO
    fix = f"scale={_SCALE_NAMES[nearest_scale]} with rounding={policy}"
    actual = f"scale is {_SCALE_NAMES.get(effective_scale) or format_float32(scale)}"
    rule = f"scale is 1/2^n for n from 0 to 15{' (S32 has no 1/255)' if is_s32 else ', or 1/255'}"
    yield Check(rule, is_valid, actual, fix)
    yield Check(
        "rounding is to nearest for a scale of 1/255, and TO_ZERO for any other",
        (rounding != Rounding.TO_ZERO) == _is_one_255th(scale),
        f"{actual} with {rounding}",
        f"rounding={policy}" if is_valid else fix,
    )


@NEON.models("multiply")
def build_multiplication_recipe(case: Case, platform: Platform) -> Recipe:
    dtype, scale = case.output.dtype, case.attrs["scale"]
    reads, kernel = (Read("a"), Read("b")), "mul_" + "_".join(case.dtypes)
    if dtype.is_quantized:
        return _build_quantized_recipe(case, platform)
    if dtype is F32:
        rescale = Multiply(np.float32(scale), name="multiply by scale")
        return Recipe((*reads, Product(np.float32), rescale), case.shape, kernel)
    if dtype is F16:  # the tail's C++ promotes to float
        body, tail = (
            (
                *reads,
                Product(real),
                Multiply(real(scale), name="multiply by scale"),
                Cast(np.float16),
            )
            for real in (np.float16, np.float32)
        )
        return Recipe(body, case.shape, kernel, create_scalar_tail(case, tail))
    bugs: tuple[KnownBug, ...] = ()
    if case.dtypes[0] is QSYMM16:
        bugs = (KnownBug("QSYMM16 × QSYMM16 → S32 ignores the scale."),) if scale != 1 else ()
        return Recipe((*reads, Product(np.int32)), case.shape, kernel, faults=bugs)

    scaling: Steps
    if _is_one_255th(scale):
        scaling = _MultiplyAddHalf(_ONE_255TH, np.float32(0.5)), Round(Rounding.TO_ZERO)
        text = "a scale of 1/255 adds a half and truncates, so negative products are 1 too high."
        bugs = (KnownBug(text, lambda inputs: np.any((inputs["a"] < 0) != (inputs["b"] < 0))),)
    else:
        scaling = (ShiftRight(np.int32(-math.log2(scale)), Rounding.TO_ZERO),)
    product = Product(np.int64 if dtype is S32 else np.int32)
    steps = *reads, product, *scaling, Narrow(dtype.storage, case.attrs["overflow"])
    return Recipe(steps, case.shape, kernel, faults=bugs)


class _MultiplyAddHalf(MultiplyAdd):
    """The half implements this kernel's rounding, so a `what_if` rounding policy replaces it."""

    label = "multiply by 1/255, add a half"

    def with_rounding(self, rounding: Rounding) -> Self:
        return replace(self, addend=np.float32(0), name="multiply by 1/255")


def _build_quantized_recipe(case: Case, platform: Platform) -> Recipe:
    """Fixed point is selected if the product of the largest codes fits in 14.18."""
    (a, b), output_type = case.inputs.values(), case.output
    input_scale, scale = np.float32(a.scale) * np.float32(b.scale), np.float32(case.attrs["scale"])
    multiplier = input_scale / np.float32(output_type.scale) * scale
    offset = np.float32(output_type.offset)
    if output_type.dtype is QSYMM16 or not multiplier <= _MAX_FIXED_POINT:
        return _build_float_recipe(case)
    if (
        has_sme2_elementwise_kernel(case, platform)
        and case.attrs["rounding"] == Rounding.TO_ZERO
        and multiplier * 127 * 127 + offset <= _MAX_FIXED_POINT
        and multiplier * 128 * 128 + offset >= -_MAX_FIXED_POINT
    ):
        multiplier = input_scale * scale / np.float32(output_type.scale)
        return _build_fixed_point_recipe(case, multiplier, uses_sme2=True)
    if multiplier * 65536 + offset > _MAX_FIXED_POINT:
        return _build_float_recipe(case)
    return _build_fixed_point_recipe(case, multiplier, uses_sme2=False)


def _build_fixed_point_recipe(case: Case, real_multiplier: Any, uses_sme2: bool) -> Recipe:
    """An input's offset is truncated to 16 bits, unless that input is broadcast along the row."""
    output_type, dtype = case.output, case.output.dtype
    multiplier = np.int32(real_multiplier * 2**18)
    max_magnitude, has_truncated_offset = int(multiplier), False
    product: Steps = ()
    for name, tensor in case.inputs.items():
        offset: Any = np.int32(tensor.offset)
        if name != get_broadcast_input(case):
            offset = offset.astype(np.int16).astype(np.int32)
        has_truncated_offset |= offset != tensor.offset
        max_difference = max(dtype.high - int(offset), int(offset) - dtype.low)
        max_magnitude *= max_difference
        if uses_sme2 and max_difference >= 2**15:  # SME2 subtracts in 16 bits
            offset, has_truncated_offset = offset.astype(np.int16), True
        product += Read(name), Subtract(offset, name=f"subtract {name}'s offset")
    product += Product(np.int32), Multiply(multiplier, name="multiply, in 14.18 fixed point")

    fixed_offset = np.int32(output_type.offset) << 18
    build_steps = partial(
        build_fixed_point_output, product, max_magnitude, fixed_offset, output_type=output_type
    )
    wraps = has_truncated_offset or max_magnitude + abs(output_type.offset << 18) >= 2**31
    bugs = (_WRAP_BUG,) if wraps else ()
    if not uses_sme2:
        return Recipe(build_steps((8, 8, 2)), case.shape, "mul_q8_neon_fixedpoint", faults=bugs)
    steps = build_steps((8, 8, 2), overflow=Overflow.WRAP)
    tail = create_scalar_tail(case, steps, SME2_BODY_LANES)
    return Recipe(build_steps((0, 0, 18)), case.shape, "sme2_q8_signed_mul", tail, bugs)


def _build_float_recipe(case: Case) -> Recipe:
    output_type = case.output
    scale = np.float32(output_type.scale) / np.float32(case.attrs["scale"])
    product = (
        *build_dequantization("a", case.inputs["a"]),
        *build_dequantization("b", case.inputs["b"]),
        Product(np.float32),
    )
    kernel, build_quantization = "mul_saturate_quantized_8", build_scalar_quantization
    if output_type.dtype is QSYMM16:
        kernel, build_quantization = "mul_saturate_QSYMM16", build_scalar_quantization_to_even
    body = *product, *build_vector_quantization(output_type, scale)
    tail = create_scalar_tail(case, (*product, *build_quantization(output_type, scale)))
    return Recipe(body, case.shape, kernel, tail, (create_int_overflow_bug(case),))
