"""Softmax of 8-bit inputs: in fixed point (reference), float32 (x86) or 16 bits (arm64)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.functions import DivideInto
from acl_explore.core.recipes.quantization import build_output_conversion, encode_multiplier
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.reductions import AxisSum
from acl_explore.core.recipes.step import Inputs, Step, Steps
from acl_explore.core.recipes.steps import Multiply, Narrow, Product, Round
from acl_explore.core.recipes.tables import LookUp
from acl_explore.core.types.dtypes import QASYMM8, TensorType
from acl_explore.runtimes.litert import ARM64, OPTIMISED, REFERENCE
from acl_explore.runtimes.litert.common import AWAY, UP
from acl_explore.runtimes.litert.fixed_point import (
    compute_bit_length,
    compute_exp,
    multiply_fixed,
    to_fixed,
)
from acl_explore.runtimes.litert.int16_activations import build_int16_softmax
from acl_explore.runtimes.litert.schemes import QUANTIZED, Scheme, is_16_bit, register_model
from acl_explore.runtimes.shared_steps import build_distance_lookup
from acl_kernels import libm
from acl_kernels.arithmetic import Rounding, Value, multiply_high, shift_right

DISTANCES = np.arange(256)  # of a code below its row's maximum


def compute_float_exps(case: Case) -> Any:
    """Return the optimised kernels' table: expf(-distance × x's scale × beta)."""
    if case.attrs["beta"] < 0 or not 2**-22 <= case.output.scale <= 2**22:
        raise NotModelled(
            f"softmax overflows with beta={case.attrs['beta']:g} "
            f"and an output scale of {case.output.scale:g}"
        )
    step = np.float32(case.inputs["x"].scale) * np.float32(case.attrs["beta"])
    return libm.expf(-step * DISTANCES.astype(np.float32))


@dataclass(frozen=True, eq=False)
class FixedPointQuotient(Step):
    """2^bits × a Q0.31 value ÷ a Q12.19 sum, with three Newton iterations for 1 ÷ the sum."""

    bits: int
    rounding: Rounding = AWAY
    arity = 2
    label = "divide in fixed point"

    def apply(self, x: Value, total: Value) -> Value:
        length = compute_bit_length(total)
        half = total << (31 - length)  # half of the sum's mantissa, from 1/2 to 1
        estimate = to_fixed(48 / 17, 2) + multiply_high(half, to_fixed(-32 / 17, 2), UP)
        for _ in range(3):
            error = to_fixed(1, 2) - multiply_high(half, estimate, UP)
            estimate = estimate + (multiply_high(estimate, error, UP) << 2)
        reciprocal = np.where(estimate < 2**30, estimate << 1, np.int32(2**31 - 1))
        quotient = multiply_high(x, reciprocal, UP).astype(np.int64)
        return shift_right(quotient, length + (11 - self.bits), self.rounding).astype(np.int32)

    def show(self, x: str, total: str) -> str:
        return f"{2**self.bits} × ({x} ÷ 2^31) ÷ ({total} ÷ 2^19), {self.rounding}"


@dataclass(frozen=True, eq=False)
class CheckedSum(AxisSum):
    """The reference asserts on the shift that follows from each sum, so some inputs abort it."""

    limit: int = 512

    def values(self, inputs: Inputs) -> np.ndarray:
        sums = super().values(inputs)
        if sums.view(np.uint32).max() >= self.limit << 19:
            raise NotModelled(
                "LiteRT's reference softmax aborts or overflows on this input: the exps of a row "
                f"add up to {self.limit} or more. The optimised kernels can run it."
            )
        return sums


@register_model(REFERENCE, QUANTIZED, "softmax")
def build_reference_softmax(case: Case) -> Recipe:
    if is_16_bit(case.inputs["x"].dtype):
        return build_int16_softmax(case)
    step = min(case.attrs["beta"] * case.inputs["x"].scale * 2**26, 2**31 - 1)
    multiplier, exponent = encode_multiplier(step)
    is_in_range = 31 * 2**26 >> int(exponent) >= DISTANCES  # of Q5.26
    shifted = np.where(is_in_range, -DISTANCES, 0).astype(np.int32) << exponent
    exps = np.where(is_in_range, compute_exp(multiply_fixed(shifted, multiplier), 5), np.int32(0))
    terms = build_distance_lookup(case, shift_right(exps, 12, AWAY), "exps in Q12.19")

    dtype = case.output.dtype
    assumed_type = TensorType(dtype.storage, 2.0**-dtype.bits, dtype.low)
    steps = (
        build_distance_lookup(case, exps, "exp in Q0.31"),
        CheckedSum(terms, limit=512 if dtype.bits == 8 else 4096),
        FixedPointQuotient(dtype.bits),
        *build_output_conversion(assumed_type),
    )
    ignored = KnownBug("the reference softmax ignores the output's scale and offset.")
    bugs = () if case.output.has_quantization_of(assumed_type) else (ignored,)
    return Recipe(steps, case.shape, "reference_ops::Softmax", faults=bugs)


def _build_reciprocal(case: Case, exps: LookUp) -> Steps:
    scale = Multiply(np.float32(case.output.scale), name="multiply by the output's scale")
    return exps, AxisSum(exps), scale, DivideInto(np.float32(1))


@register_model(OPTIMISED, QUANTIZED, "softmax")
def build_float32_softmax(case: Case) -> Recipe:
    if is_16_bit(case.inputs["x"].dtype):
        return build_int16_softmax(case)
    out, kernel = case.output, "optimized_ops::Softmax"
    exps = build_distance_lookup(case, compute_float_exps(case), "exp")
    steps = *_build_reciprocal(case, exps), Product(np.float32)
    if out.dtype is not QASYMM8:
        return Recipe((*steps, Round(AWAY), *build_output_conversion(out)), case.shape, kernel)
    bugs = (KnownBug("the unsigned softmax ignores the output's offset."),) if out.offset else ()
    return Recipe((*steps, Round(UP), Narrow(np.uint8)), case.shape, kernel, faults=bugs)


@dataclass(frozen=True, eq=False)
class RescaleByFloat(Step):
    """An int32 times a float32 that is encoded as a multiplier at run time, rounding twice."""

    rounding: Rounding = AWAY
    arity = 2
    label = "rescale with double rounding"

    def apply(self, x: Value, factor: Value) -> Value:
        bits = factor.view(np.int32)
        multiplier, exponent = (bits & (2**23 - 1) | 2**23) << 7, (bits >> 23) - 126
        high = multiply_high(x << np.maximum(exponent, 0), multiplier, UP).astype(np.int64)
        return shift_right(high, np.maximum(-exponent, 0), self.rounding).astype(np.int32)

    def show(self, x: str, factor: str) -> str:
        return f"{x} × {factor}, {self.rounding}"


@register_model(ARM64, Scheme.INT8, "softmax")
def build_arm64_softmax(case: Case) -> Recipe:
    scaled_exps = np.float64(compute_float_exps(case) * np.float32(2**16 - 1))
    exps = build_distance_lookup(
        case, np.floor(scaled_exps + 0.5).astype(np.int32), "exp in 16 bits"
    )
    steps = *_build_reciprocal(case, exps), RescaleByFloat(), *build_output_conversion(case.output)
    return Recipe(steps, case.shape, "optimized_ops::SoftmaxInt8LUT")
