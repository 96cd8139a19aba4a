"""CpuArithmeticKernel and CpuDivisionKernel. A row is always the last axis."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.pointwise import SelectBySign, Square
from acl_explore.core.recipes.quantization import build_dequantization, build_offset_subtraction
from acl_explore.core.recipes.recipe import KnownBug, Recipe, Tail
from acl_explore.core.recipes.step import Read, Step, Steps
from acl_explore.core.recipes.steps import (
    AddProduct,
    Cast,
    Combine,
    Divide,
    Multiply,
    Narrow,
    Product,
    Round,
)
from acl_explore.core.text_formatting import format_number
from acl_explore.core.types.dtypes import F16, F32, QASYMM8_SIGNED, S16, S32
from acl_explore.core.validation import Check, check_dtype
from acl_explore.runtimes.acl.common import (
    LAYER_DTYPES,
    build_scalar_quantization,
    check_fp16_support,
    check_no_fused_activation,
    create_int_overflow_bug,
)
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.vectors import (
    build_vector_quantization,
    get_broadcast_input,
    get_lane_count,
)
from acl_explore.runtimes.acl.platforms import V24_11, Platform
from acl_explore.runtimes.acl.pointwise import BINARY_OPS, build_binary_function
from acl_explore.runtimes.layout_common import check_same_dtype
from acl_kernels.arithmetic import Rounding, Value

_KERNEL = "CpuArithmeticKernel"
_TRUNCATION_BUG = KnownBug(
    "the vector body adds ±½ by the real value's sign, but truncates after adding the offset, so "
    "a code whose sign differs from the real value's is 1 LSB too near to zero."
)


@NEON.rules(*BINARY_OPS)
def check_binary_function(case: Case, platform: Platform) -> Iterator[Check]:
    name, dtypes = next(iter(case.inputs)), (*LAYER_DTYPES, S16, S32)
    if case.op == "divide":
        yield check_no_fused_activation(case)
    yield from check_fp16_support(case.dtypes[0], platform)
    yield check_dtype(name, case.dtypes[0], (S32, F16, F32) if case.op == "divide" else dtypes)
    yield check_same_dtype(case)


class _VectorMaximum(Combine):
    """FMAX, which propagates NaN, and for which 0 is greater than −0."""

    symbol, label = "max", "maximum"

    def apply(self, a: Value, b: Value) -> Value:
        return np.where(a < b, b, np.where((a > b) | ((a == b) & (a != 0)), a, a + b))

    def show(self, a: str, b: str) -> str:
        return f"{self.symbol}({a}, {b})"


class _VectorMinimum(_VectorMaximum):
    symbol, label = "min", "minimum"

    def apply(self, a: Value, b: Value) -> Value:
        return -super().apply(-a, -b)


@dataclass(frozen=True, eq=False)
class _AddOffsetAndHalf(Step):
    """x + (offset ± half). The half is the kernel's rounding, so a `what_if` policy removes it."""

    offset: Value
    half: Value
    is_signed: bool
    label = "add the offset and a half"

    def apply(self, x: Value) -> Value:
        upper = self.offset + self.half
        return x + (np.where(x < 0, self.offset - self.half, upper) if self.is_signed else upper)

    def with_rounding(self, rounding: Rounding) -> Self:
        return replace(self, half=np.float32(0), name="add the offset")

    def show(self, x: str) -> str:
        sign = "±" if self.is_signed else "+"
        return f"{x} + ({format_number(self.offset)} {sign} {format_number(self.half)})"


@NEON.models(*BINARY_OPS)
def build_binary_recipe(case: Case, platform: Platform) -> Recipe:
    dtype = case.output.dtype
    if dtype.is_quantized:
        return _build_quantized_recipe(case, platform)
    reads, storage = tuple(map(Read, case.inputs)), dtype.storage
    body = tail = *reads, *build_binary_function(case.op, storage)
    if dtype.is_float and case.op in ("maximum", "minimum"):
        body = *reads, (_VectorMaximum if case.op == "maximum" else _VectorMinimum)(storage)
    if dtype is F16 and case.op == "squared_difference":  # C++ promotes to float
        tail = *reads, *build_binary_function(case.op, np.float32), Cast(storage)
    has_tail = tail is not body and not platform.sve_bits
    return Recipe(
        body, case.shape, _KERNEL, Tail(tail, get_lane_count(dtype)) if has_tail else None
    )


def _build_quantized_recipe(case: Case, platform: Platform) -> Recipe:
    output_type, bugs = case.output, [create_int_overflow_bug(case)]
    first, second = (build_dequantization(name, tensor) for name, tensor in case.inputs.items())
    real = *first, *second, *build_binary_function(case.op, np.float32)
    if platform.has_sve2:
        quantization = build_vector_quantization(output_type, rounding=Rounding.TO_NEAREST_AWAY)
        return Recipe((*real, *quantization), case.shape, _KERNEL, faults=tuple(bugs))
    tail = *real, *build_scalar_quantization(output_type)
    if case.op == "squared_difference":
        real = _build_fused_squared_difference(case)
    body: Steps = *real, build_vector_quantization(output_type)[0]
    if is_integer_prelu := case.op == "prelu" and platform.version != V24_11:
        body, tail = _build_integer_prelu(case)
    is_signed = output_type.dtype is QASYMM8_SIGNED
    add_offset = _AddOffsetAndHalf(np.float32(output_type.offset), np.float32(0.5), is_signed)
    body += add_offset, Round(Rounding.TO_ZERO), Narrow(output_type.dtype.storage)
    if is_integer_prelu and case.inputs["x"].shape[-1:] in ((), (1,)):
        x = build_offset_subtraction("x", case.inputs["x"])  # a positive x takes the scalar code
        body = *tail[:-1], *body[:-1], *x, SelectBySign(includes_zero=False), body[-1]
    if is_signed and output_type.offset and math.prod(case.shape[-1:]) >= 16:
        bugs.append(_TRUNCATION_BUG)
    return Recipe(body, case.shape, _KERNEL, Tail(tail, 16), tuple(bugs))


def _build_fused_squared_difference(case: Case) -> Steps:
    """In the vector body, GCC fuses b's dequantisation into the subtraction, or else a's."""
    rounded_name, fused_name = "ba" if get_broadcast_input(case) == "b" else "ab"
    fused_input = case.inputs[fused_name]
    return (
        *build_dequantization(rounded_name, case.inputs[rounded_name]),
        *build_offset_subtraction(fused_name, fused_input),
        AddProduct(-np.float32(fused_input.scale), name=f"subtract {fused_name} × its scale"),
        Square(),
    )


def _build_integer_prelu(case: Case) -> tuple[Steps, Steps]:
    """Return 53.2's vector body up to the offset addition, and its whole scalar tail."""
    x, alpha = (build_offset_subtraction(name, tensor) for name, tensor in case.inputs.items())
    x_scale, alpha_scale, scale = (np.float32(type.scale) for type in case.types.values())

    def build_branches(rescale_positive: Step, product: Step, rescale_negative: Step) -> Steps:
        negative = *x, *alpha, product, rescale_negative
        return *x, rescale_positive, *negative, *x, SelectBySign(includes_zero=False)

    body = build_branches(
        Multiply(x_scale / scale, name="rescale x"),
        Product(np.int32),
        Multiply(x_scale * alpha_scale / scale, name="rescale the product"),
    )
    tail = build_branches(
        Divide(scale / x_scale, name="rescale x"),
        Product(np.float32),
        Divide(scale / x_scale / alpha_scale, name="rescale the product"),
    )
    return body, (*tail, *build_scalar_quantization(case.output)[1:])
