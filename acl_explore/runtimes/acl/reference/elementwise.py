"""The reference's QuantizationLayer, DequantizationLayer, PixelWiseMultiplication and
ArithmeticOperations. It has no validate(): it accepts the types of its template instantiations.
"""

import math
from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.quantization import build_dequantization
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Read, Step
from acl_explore.core.recipes.steps import Cast, Multiply, Narrow, Product, Round
from acl_explore.core.text_formatting import format_float32
from acl_explore.core.types.dtypes import (
    ASYMMETRIC_8,
    F16,
    F32,
    QASYMM8,
    QASYMM8_SIGNED,
    QASYMM16,
    QSYMM8,
    QSYMM8_PER_CHANNEL,
    QSYMM16,
    S16,
    S32,
    U8,
    DType,
)
from acl_explore.core.validation import Check, check_dtype_combination
from acl_explore.runtimes.acl.common import (
    LAYER_DTYPES,
    build_float16_cast,
    build_scalar_quantization,
    build_scalar_quantization_to_even,
    check_no_fused_activation,
    create_int_overflow_bug,
)
from acl_explore.runtimes.acl.platforms import V24_11, Platform
from acl_explore.runtimes.acl.reference import REFERENCE
from acl_explore.runtimes.shared_steps import ARITHMETIC_STEPS
from acl_kernels.arithmetic import Overflow

type _Signatures = dict[str, list[tuple[DType, ...]]]

_UNIFORM_SIGNATURES: list[tuple[DType, ...]] = [
    (dtype,) * 3 for dtype in (U8, S16, S32, F16, F32, *ASYMMETRIC_8, QSYMM16)
]
_SIGNATURES: _Signatures = {
    "quantize": [
        (x, output)
        for x in (F32, F16, *ASYMMETRIC_8)
        for output in (*ASYMMETRIC_8, QASYMM16)
        if (x, output) != (QASYMM8_SIGNED, QASYMM16)
    ],
    "dequantize": [
        *(
            (x, output)
            for x in (*ASYMMETRIC_8, QSYMM8, QSYMM8_PER_CHANNEL, QSYMM16)
            for output in (F32, F16)
        ),
        (S32, F32),
    ],
    "multiply": [
        *_UNIFORM_SIGNATURES,
        *((U8, U8, S16), (U8, S16, S16), (S16, S16, S32)),
        *((QSYMM16, QSYMM16, S32), (QASYMM8, QASYMM8, QSYMM16)),
    ],
    "add": _UNIFORM_SIGNATURES,
    "subtract": _UNIFORM_SIGNATURES,
}
_SIGNATURES_AFTER_24_11: _Signatures = {
    "quantize": [(x, QSYMM8_PER_CHANNEL) for x in LAYER_DTYPES],
    "dequantize": [(S32, F16)],
}


@REFERENCE.rules(*_SIGNATURES)
def check_elementwise(case: Case, platform: Platform) -> Iterator[Check]:
    signatures = _SIGNATURES[case.op]
    if platform.version != V24_11:
        signatures = signatures + _SIGNATURES_AFTER_24_11.get(case.op, [])
    yield check_dtype_combination(case, signatures)
    if case.op == "dequantize":
        x = case.inputs["x"]
        yield Check("x has a scale", x.scale is not None, f"x is {x.type}", f"x as {x.dtype}(1.0)")
    if "activation" in case.attrs:
        yield check_no_fused_activation(case)
    if case.op == "multiply":
        scale = case.attrs["scale"]
        actual = f"scale is {format_float32(scale)}"
        yield Check("scale is not negative", scale >= 0, actual, "scale=0")


@REFERENCE.models("quantize")
def build_quantization_recipe(case: Case, platform: Platform) -> Recipe:
    scales = case.output.expand_scales(case.shape)
    quantization = build_scalar_quantization_to_even(case.output, scales)
    steps = *build_dequantization("x", case.inputs["x"]), *quantization
    return Recipe(steps, case.shape, "quantization_layer", faults=(create_int_overflow_bug(case),))


@REFERENCE.models("dequantize")
def build_dequantization_recipe(case: Case, platform: Platform) -> Recipe:
    steps = *build_dequantization("x", case.inputs["x"]), *build_float16_cast(case.output.dtype)
    return Recipe(steps, case.shape, "dequantization_layer")


def _build_quantized_recipe(case: Case, kernel: str, *operation: Step) -> Recipe:
    """Quantised inputs are dequantised, combined in F32 and quantised, whatever the policies."""
    steps = (
        *build_dequantization("a", case.inputs["a"]),
        *build_dequantization("b", case.inputs["b"]),
        *operation,
        *build_scalar_quantization(case.output),
    )
    kernel += " through F32, which ignores the policies"
    return Recipe(steps, case.shape, kernel, faults=(create_int_overflow_bug(case),))


@REFERENCE.models("multiply")
def build_multiplication_recipe(case: Case, platform: Platform) -> Recipe:
    kernel, dtype = "pixel_wise_multiplication", case.output.dtype
    scale, overflow = case.attrs["scale"], case.attrs["overflow"]
    if dtype.is_quantized:
        rescale = Multiply(np.float32(scale), name="multiply by scale")
        return _build_quantized_recipe(case, kernel, Product(np.float32), rescale)
    if case.dtypes[0] is S32:
        return _build_s32_multiplication_recipe(case, kernel)

    reads, rescale = (Read("a"), Read("b")), Multiply(np.float64(scale), name="multiply by scale")
    if dtype.is_float:  # a double is converted to a float before a half
        casts = Cast(np.float32), *build_float16_cast(dtype)
        return Recipe((*reads, Product(np.float32), rescale, *casts), case.shape, kernel)

    # WRAP casts a double, which on Arm saturates at 32 bits, and then keeps the low bits.
    rounded_dtype = np.int64 if dtype is S32 else np.uint32 if dtype is U8 else np.int32
    narrow = Narrow(dtype.storage, Overflow.SATURATE if dtype is S32 else overflow)
    steps = *reads, Product(np.int32), rescale, Round(case.attrs["rounding"], rounded_dtype), narrow
    bug = KnownBug("under WRAP, a result beyond 32 bits saturates there instead of wrapping.")
    may_saturate = scale * case.dtypes[0].high * case.dtypes[1].high >= 2**31
    bugs = (bug,) if overflow == Overflow.WRAP and may_saturate else ()
    return Recipe(steps, case.shape, kernel, faults=bugs)


def _build_s32_multiplication_recipe(case: Case, kernel: str) -> Recipe:
    scale, narrow = case.attrs["scale"], Narrow(np.int32, case.attrs["overflow"])
    product = Read("a"), Read("b"), Product(np.int64)
    if abs(np.float32(scale) - 1) < np.float32(1e-5):
        return Recipe((*product, narrow), case.shape, kernel)
    # It divides by an int64 that is 1 shifted left by the magnitude of the scale's exponent.
    shift = abs(math.frexp(scale)[1] - 1)
    effective_scale = 1 / float(np.int64(1) << shift % 64)
    rescale = Multiply(np.float64(effective_scale), name="multiply by a power of two")
    steps = *product, rescale, Round(case.attrs["rounding"], np.int64), narrow
    bug = KnownBug(
        f"for S32 it replaces every scale by some 1/2^n: here {format_float32(scale)} by "
        f"{effective_scale:g}."
    )
    return Recipe(steps, case.shape, kernel, faults=(bug,) if effective_scale != scale else ())


@REFERENCE.models("add", "subtract")
def build_addition_recipe(case: Case, platform: Platform) -> Recipe:
    kernel, dtype, combine = "arithmetic_operation", case.output.dtype, ARITHMETIC_STEPS[case.op]
    overflow = case.attrs["overflow"]
    if dtype.is_quantized:
        saturation = (Narrow(np.float32, name="keep finite"),) * (overflow == Overflow.SATURATE)
        return _build_quantized_recipe(case, kernel, combine(np.float32), *saturation)
    wide_dtype = dtype.storage if dtype.is_float else np.int64 if dtype is S32 else np.int32
    steps = Read("a"), Read("b"), combine(wide_dtype), Narrow(dtype.storage, overflow)
    return Recipe(steps, case.shape, kernel)
