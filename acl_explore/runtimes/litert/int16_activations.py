"""LOGISTIC, TANH and softmax of int16 inputs, which interpolate in tables."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_double_rounding_rescale
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.reductions import AxisMax, AxisSum, Computed, Reduction
from acl_explore.core.recipes.step import Detail, Inputs, Read, Step, gather_elements
from acl_explore.core.recipes.steps import Add, Difference, Narrow, Product
from acl_explore.core.types.shapes import Shape
from acl_explore.runtimes.litert.common import (
    AWAY,
    UP,
    RescaleBuilder,
    multiply_and_add,
    quantize_multiplier,
)
from acl_explore.runtimes.litert.fixed_point import (
    compute_bit_length,
    compute_logistic,
    compute_tanh,
    shift_left_saturating,
)
from acl_kernels.arithmetic import Rounding, Value, round_float, shift_right

INT16_CODES = np.arange(2**16, dtype=np.uint16).view(np.int16)  # in the order of their bits

# The library's table is round(65536 × logistic(i ÷ 24)), except that it is 1 larger where this
# mask has bit i set. The mask was derived from the outputs of its TANH.
_SIGMOID_CORRECTIONS = 0x800000000000000000000000000000800011009020440005C0467BAEFA7BD110


@dataclass(frozen=True, eq=False)
class Int16LookUp(Reduction):
    """A function of an int16, precomputed for each of INT16_CODES."""

    table: np.ndarray
    formula: str

    def values(self, inputs: Inputs) -> np.ndarray:
        return self.table.take(self.of.values(inputs).view(np.uint16))

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        indices = tuple(np.array([i]) for i in index)
        return (Detail(self.of.title, gather_elements(self.of.values(inputs), indices)[0]),)

    def show(self) -> str:
        return self.formula


@cache
def _get_sigmoid_table() -> np.ndarray:
    rounded = np.rint(2**16 / (1 + np.exp(-np.arange(256) / 24))).astype(np.int64)
    return rounded + [_SIGMOID_CORRECTIONS >> i & 1 for i in range(256)]


def _find_power_of_two_shift(case: Case) -> int | None:
    """Return the left shift from x to Q3.12 if LiteRT treats x's scale as a power of two."""
    shift = 12 + float(np.log2(case.inputs["x"].scale))
    allowed = (0, 1) if case.attrs["activation"] == "TANH" else (0,)
    return round(shift) if abs(shift - round(shift)) < 1e-3 and round(shift) in allowed else None


def _rescale_codes(case: Case) -> np.ndarray:
    """Return INT16_CODES in units of 1 ÷ (3 × 4096)."""
    codes = INT16_CODES.astype(np.int64)
    if (shift := _find_power_of_two_shift(case)) is not None:
        return codes * (3 << shift)
    multiplier, shift = case.inputs["x"].scale * 4096 * 3, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = 2 * multiplier, shift + 1
    if not 1 <= multiplier < 2**16:
        raise NotModelled(f"x's scale, {case.inputs['x'].scale:g}, overflows the int32 multiplier")
    return (codes * int(multiplier) + (1 << shift >> 1)) >> shift


def _interpolate_sigmoid(x: np.ndarray, fraction_bits: int, saturated: int) -> np.ndarray:
    index, fraction = np.divmod(np.abs(x), 2**fraction_bits)
    low, high = (_get_sigmoid_table()[np.minimum(index + step, 255)] for step in (0, 1))
    return np.where(index >= 255, saturated, (low << fraction_bits) + fraction * (high - low))


def build_interpolated_activation(case: Case) -> Recipe:
    """Build the reference's LOGISTIC or TANH. Both use the table of logistic(i ÷ 24)."""
    x, function = _rescale_codes(case), case.attrs["activation"]
    if function == "LOGISTIC":
        value = _interpolate_sigmoid(x, 9, 0x7FFF << 10)
        table = np.where(x >= 0, value + 2**9, 2**25 - value + 2**9 - 1) >> 10
    else:
        value = _interpolate_sigmoid(x, 8, 0xFFFF << 8) - 2**23
        table = np.where(x >= 0, value + 2**7, -value + 2**7 - 1) >> 8
    formula = "linear interpolation in a table of logistic(i ÷ 24)"
    return _build_table_recipe(case, f"reference_integer_ops::{function.title()}", table, formula)


def build_optimised_activation(case: Case) -> Recipe:
    """Build the optimised LOGISTIC or TANH, which uses gemmlowp for power-of-two scales."""
    if (shift := _find_power_of_two_shift(case)) is None:
        return build_interpolated_activation(case)
    function = case.attrs["activation"]
    compute = compute_logistic if function == "LOGISTIC" else compute_tanh
    table = compute(shift_left_saturating(INT16_CODES, shift), 3)
    formula = "gemmlowp's fixed-point function, from Q3.12 to Q0.15"
    return _build_table_recipe(case, f"optimized_ops::{function.title()}", table, formula)


def _build_table_recipe(case: Case, kernel: str, table: np.ndarray, formula: str) -> Recipe:
    name = case.attrs["activation"].lower()
    lookup = Int16LookUp(Read("x"), table.astype(np.int16), formula, name=name)
    return Recipe((lookup, Narrow(np.int16)), case.shape, kernel)


def tabulate_function(
    function: Callable[[np.ndarray], np.ndarray],
    input_scale: float,
    input_offset: int,
    output_scale: float,
    dtype: type[np.floating] = np.float64,
    is_fused: bool = False,
) -> np.ndarray:
    """Return LUTLookup's result for each of INT16_CODES, in the table that LUTPopulate builds.

    The table has 513 entries, each moved to halve the interpolation's error at the next midpoint.
    `dtype` is the precision of its arithmetic. With `is_fused`, two float32 multiply-adds round
    once, as in the arm64 build.
    """
    add_product = partial(multiply_and_add, is_fused=is_fused)
    low, high = (dtype(input_scale) * dtype(code - input_offset) for code in (-32768, 32767))
    step = (high - low) / dtype(512)
    factor = dtype(65536) / (
        dtype(output_scale) * dtype(32767) + dtype(output_scale) * dtype(32768)
    )
    points = add_product(np.arange(513, dtype=dtype), step, low)
    values = function(points)
    samples = round_float(values * factor, AWAY)
    interpolated = round_float(add_product(values[1:], factor, samples[:-1]) / 2, AWAY)
    midpoints = round_float(function(points[:-1] + step / 2) * factor, AWAY)
    samples[:-1] -= round_float((interpolated - midpoints) / 2, AWAY)
    samples[-1:] = round_float(function(np.array([high])) * factor, AWAY)
    table = np.clip(samples, -32768, 32767).astype(np.int16)
    index, fraction = 256 + (INT16_CODES >> 7), INT16_CODES.astype(np.int32) & 127
    slope = table[index + 1] - table[index]
    return (table[index] + ((slope * fraction + 64) >> 7)).astype(np.int16)


@cache
def get_softmax_tables(dtype: type[np.floating]) -> tuple[np.ndarray, np.ndarray]:
    """Return the tables of exp on [-10, 0] and of 1 ÷ (1 + x) on [0, 1], both in Q0.15."""
    return (
        tabulate_function(np.exp, 10 / 65535, 32767, 2 / 65535, dtype),
        tabulate_function(lambda x: 1 / (1 + x), 1 / 65535, -32768, 2 / 65535, dtype),
    )


@dataclass(frozen=True, eq=False)
class ExtractMantissa(Step):
    """The 16 bits below a positive sum's leading one, rounded, as an int16 from -32768."""

    label = "mantissa of the sum"

    def apply(self, total: Value) -> Value:
        normalized = total.astype(np.int64) << (31 - compute_bit_length(total))
        return np.clip(((normalized + 2**13) >> 14) - 3 * 2**15, -32768, 32767).astype(np.int16)

    def show(self, total: str) -> str:
        return f"the fraction of {total}, normalised to [1, 2)"


@dataclass(frozen=True, eq=False)
class ShiftByExponent(Step):
    """x ÷ the largest power of two that does not exceed a sum."""

    rounding: Rounding = UP
    arity = 2
    label = "shift by the sum's exponent"

    def apply(self, x: Value, total: Value) -> Value:
        bits = compute_bit_length(total) - 1
        return shift_right(x.astype(np.int64), bits, self.rounding).astype(np.int32)

    def show(self, x: str, total: str) -> str:
        return f"{x} ÷ 2^floor(log2({total})), {self.rounding}"


def build_int16_softmax(
    case: Case,
    step_dtype: type[np.floating] = np.float32,
    table_dtype: Any = np.float64,
    build_rescale: RescaleBuilder = build_double_rounding_rescale,
) -> Recipe:
    """Build SoftmaxInt16. The dtypes are the precisions of beta × x's scale and of the tables."""
    step = float(step_dtype(case.inputs["x"].scale) * np.float32(case.attrs["beta"]))
    if not 0 <= step < 2 or case.shape[-1] > 2**16:
        raise NotModelled(
            f"softmax overflows an int32 with beta × x's scale = {step:g} "
            f"and rows of {case.shape[-1]:,} elements"
        )
    rescale = build_rescale(*quantize_multiplier(step / (10 / 65535)))
    difference = Read("x"), AxisMax(Read("x")), Difference(np.int32), *rescale
    argument = Recipe((*difference, Add(np.int32(32767)), Narrow(np.int16)), case.shape)
    exp_table, reciprocal_table = get_softmax_tables(table_dtype)
    formula = "linear interpolation in a table of 513"
    exps = Int16LookUp(
        Computed(argument, name="table input"), exp_table, formula, name="exp in Q0.15"
    )
    total = AxisSum(exps)
    mantissa = Computed(
        Recipe((total, ExtractMantissa()), (*case.shape[:-1], 1)), name="mantissa of the sum"
    )
    reciprocal = Int16LookUp(mantissa, reciprocal_table, formula, name="1 ÷ the mantissa")
    steps = exps, reciprocal, Product(np.int32), total, ShiftByExponent(), Narrow(np.int16)
    return Recipe(steps, case.shape, "reference_ops::SoftmaxInt16")
