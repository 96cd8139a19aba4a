"""Integer and quantised PRELU, MAXIMUM, MINIMUM, SQUARED_DIFFERENCE, DIV and FLOOR_DIV."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled, Rejected
from acl_explore.core.recipes.pointwise import CheckedRead, Floor, Maximum, Minimum, Square
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read, Source, Step, Steps
from acl_explore.core.recipes.steps import Cast, Clamp, Difference, Quotient, Round, ShiftLeft
from acl_explore.core.recipes.tables import LookUp
from acl_explore.core.types.dtypes import S32
from acl_explore.operators.common import ACTIVATION_RANGES
from acl_explore.runtimes.layout_common import check_same_quantization
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.common import (
    AWAY,
    UP,
    build_rescale,
    finish_recipe,
    quantize_multiplier,
)
from acl_explore.runtimes.litert.fixed_point import estimate_reciprocal, shift_left_saturating
from acl_explore.runtimes.litert.int16_activations import Int16LookUp
from acl_explore.runtimes.litert.reference import compute_common_scale
from acl_explore.runtimes.litert.schemes import QUANTIZED, Scheme, create_type_error, register_model
from acl_explore.runtimes.litert.unary import list_ignored_scales, read_minus_offset
from acl_kernels.arithmetic import Rounding, Value, multiply_high, shift_right

EXTREMUM_STEPS = {"maximum": Maximum, "minimum": Minimum}


@register_model(REFERENCE, (*QUANTIZED, Scheme.INTEGER), *EXTREMUM_STEPS)
def build_extremum(case: Case) -> Recipe:
    steps = Read("a"), Read("b"), EXTREMUM_STEPS[case.op](case.output.dtype.storage)
    bugs = () if check_same_quantization(case).passed else list_ignored_scales(case)
    return Recipe(steps, case.shape, "MaximumMinimumBroadcast", faults=bugs)


def build_quantized_squared_difference(case: Case, max_multiplier: float = np.inf) -> Recipe:
    """Both inputs are rescaled to twice the larger scale, with 7 fraction bits if they have 8."""
    bits = 7 if case.output.dtype.bits == 8 else 0
    common_scale = compute_common_scale(case)
    a, b = (
        (
            *read_minus_offset(case, name),
            ShiftLeft(np.int32(bits)),
            *build_rescale(x.scale / common_scale),
        )
        for name, x in case.inputs.items()
    )
    if (multiplier := common_scale**2 / (4**bits * case.output.scale)) >= max_multiplier:
        raise NotModelled(f"the output multiplier is {multiplier:g}; LiteRT aborts from 1 on")
    steps = *a, *b, Difference(np.int32), Square(), *build_rescale(multiplier)
    return finish_recipe(case, "SquaredDifference", steps)


register_model(REFERENCE, Scheme.INT8, "squared_difference")(
    partial(build_quantized_squared_difference, max_multiplier=1 - 2**-32)
)


@register_model(REFERENCE, Scheme.INTEGER, "squared_difference")
def build_integer_squared_difference(case: Case) -> Recipe:
    if case.output.dtype is not S32:
        raise create_type_error(case)
    steps = Read("a"), Read("b"), Difference(np.int32), Square()
    return Recipe(steps, case.shape, "SquaredDifference")


def read_divisor(case: Case) -> Read:
    """FLOOR_DIV works on the codes, so its zero is the code 0."""
    offset = case.inputs["b"].offset if case.op == "divide" else 0

    def check_codes(codes: np.ndarray) -> None:
        if (codes == offset).any():
            raise Rejected(
                "LiteRT", [f"Needs: no divisor is zero. Found: b has the code {offset}."]
            )

    return CheckedRead("b", check_codes)


def _compute_short_bit_length(x: Value) -> Value:
    """`compute_bit_length` for an x below 2^23, in float32, which has twice the lanes."""
    return ((2 * x + 1).astype(np.float32).view(np.int32) >> 23) - 127


@dataclass(frozen=True, eq=False)
class MultiplyByReciprocal(Step):
    """a, shifted left as far as it fits, times b's reciprocal and the multiplier, shifted back."""

    multiplier: Value
    exponent: Value
    rounding: Rounding = AWAY
    arity = 3
    label = "divide in fixed point"

    def apply(self, a: Value, b: Value, reciprocal: Value) -> Value:
        a = np.where(b < 0, -a, a)
        headroom = 31 - _compute_short_bit_length(np.where(a < 0, -1 - a, a))
        quotient = multiply_high(multiply_high(a << headroom, reciprocal, UP), self.multiplier, UP)
        bits = headroom + _compute_short_bit_length(np.abs(b)) - 1 - self.exponent
        shifted = shift_right(quotient.astype(np.int64), np.minimum(bits, 31), self.rounding)
        return np.where(bits > 31, 0, shifted).astype(np.int32)

    def show(self, a: str, b: str, reciprocal: str) -> str:
        return f"{a} ÷ {b} × {self.multiplier} × 2^({self.exponent} − 31), {self.rounding}"


@register_model(REFERENCE, QUANTIZED, "divide")
def build_divide(case: Case) -> Recipe:
    (a, b), bits = case.inputs.values(), case.output.dtype.bits
    multiplier, exponent = quantize_multiplier(a.scale / (b.scale * case.output.scale))
    if exponent > 31 - bits:
        raise NotModelled(f"an output multiplier of 2^{exponent} can need a negative right shift")
    codes = np.arange(2**bits).astype(b.dtype.storage).astype(np.int64)
    magnitudes = np.maximum(np.abs(codes - b.offset), 1)
    fractions = ((magnitudes << (32 - np.frexp(magnitudes)[1])) - 2**31).astype(np.int32)
    table = shift_left_saturating(estimate_reciprocal(fractions), 1)
    name, divisor = "reciprocal of b's mantissa", read_divisor(case)
    reciprocal: Source = (
        LookUp(divisor, table, name=name)
        if bits == 8
        else Int16LookUp(divisor, table, "three Newton iterations", name=name)
    )
    operands = *read_minus_offset(case, "a"), *read_minus_offset(case, "b"), reciprocal
    return finish_recipe(
        case, "reference_ops::Div", (*operands, MultiplyByReciprocal(multiplier, exponent))
    )


@register_model(REFERENCE, Scheme.INTEGER, "divide")
def build_integer_divide(case: Case) -> Recipe:
    if case.output.dtype.bits != 32:
        raise NotModelled(f"LiteRT's divide is not modelled for {case.output.dtype}")
    steps: Steps = Read("a"), read_divisor(case), Quotient(np.float64), Round(Rounding.TO_ZERO)
    if activation := case.attrs["activation"]:
        bounds = np.minimum(ACTIVATION_RANGES[activation], 2**31 - 1).astype(np.int32)
        steps += (Clamp(*bounds, name=activation),)
    return Recipe(steps, case.shape, "reference_ops::Div")


@register_model(REFERENCE, (*QUANTIZED, Scheme.INTEGER), "floor_divide")
def build_floor_divide(case: Case) -> Recipe:
    quotient = Read("a"), read_divisor(case), Quotient(np.float64), Floor()
    steps = *quotient, Cast(np.int64), Cast(case.output.dtype.storage)
    bugs = list_ignored_scales(case) if case.output.dtype.is_quantized else ()
    return Recipe(steps, case.shape, "reference_ops::FloorDiv", faults=bugs)
