"""Quantised ReLUs, look-up tables and hard swish."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.conversions import RoundX86
from acl_explore.core.recipes.functions import DivideInto, Exp, Limit, Tanh
from acl_explore.core.recipes.quantization import (
    build_dequantization,
    build_offset_subtraction,
    build_output_conversion,
)
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Steps
from acl_explore.core.recipes.steps import (
    Add,
    Clamp,
    Multiply,
    MultiplyHigh,
    Product,
    ShiftLeft,
    ShiftRight,
)
from acl_explore.core.recipes.tables import Tabulate, enumerate_codes
from acl_explore.operators.common import ACTIVATION_RANGES
from acl_explore.runtimes.litert import ARM64, OPTIMISED, REFERENCE, int16_activations
from acl_explore.runtimes.litert.common import (
    AWAY,
    UP,
    compute_real_multiplier,
    quantize_multiplier,
)
from acl_explore.runtimes.litert.reference import build_requantize
from acl_explore.runtimes.litert.schemes import Scheme, register_model
from acl_explore.runtimes.litert.vectors import build_int16_output_stage, vectorize_recipe
from acl_kernels.arithmetic import Rounding, Value

TABLE_FUNCTIONS: dict[str, Steps] = {
    "LOGISTIC": (
        Multiply(np.float32(-1), name="negate"),
        Exp(),
        Add(np.float32(1), name="add one"),
        DivideInto(np.float32(1)),
    ),
    "TANH": (Tanh(),),
}
_SATURATE_INT16 = Limit(np.int32(-(2**15)), np.int32(2**15 - 1), name="saturate to 16 bits")


@register_model(REFERENCE, Scheme.INT8, "activation")
def build_activation(case: Case) -> Recipe:
    function = case.attrs["activation"]
    if function == "HARD_SWISH":
        return Recipe(build_hard_swish(case), case.shape, "reference_ops::HardSwish")
    if function in TABLE_FUNCTIONS:
        return build_populated_table(case, TABLE_FUNCTIONS[function])
    return _build_relu(case)


@register_model(REFERENCE, Scheme.INT16, "activation")
def build_int16_activation(case: Case) -> Recipe:
    if case.attrs["activation"] in TABLE_FUNCTIONS:
        return int16_activations.build_interpolated_activation(case)
    return _build_relu(case)


@register_model(OPTIMISED, Scheme.INT16, "activation")
def build_optimised_int16_activation(case: Case) -> Recipe:
    if case.attrs["activation"] in TABLE_FUNCTIONS:
        return int16_activations.build_optimised_activation(case)
    return _build_relu(case)


@register_model(ARM64, Scheme.INT8, "activation")
def build_arm64_activation(case: Case) -> Recipe:
    scalar = build_activation(case)
    if case.attrs["activation"] != "HARD_SWISH":
        return scalar
    body = build_hard_swish(case, ties=UP, product_rounding=Rounding.FLOOR)
    return vectorize_recipe(scalar, "optimized_ops::HardSwish", body, 8)


def _build_relu(case: Case) -> Recipe:
    """The bounds become a Limit: a ReLU that is the operator itself is not counted as clipping."""
    if case.attrs["activation"] not in ACTIVATION_RANGES:
        raise NotModelled(
            f"LiteRT's {case.attrs['activation']} is not modelled for {case.output.dtype}"
        )
    recipe = build_requantize(case).rewrite(
        lambda steps: (Limit(s.low, s.high) if isinstance(s, Clamp) else s for s in steps)
    )
    return replace(recipe, kernel="optimized_ops::ReluX")


def build_populated_table(case: Case, function: Steps) -> Recipe:
    """Build LUTPopulate's table of 256 codes, for a float32 `function`."""
    if case.output.scale < 2**-30:
        raise NotModelled(f"at output scale {case.output.scale:g}, the table overflows an int32")
    scale = Multiply(1 / np.float32(case.output.scale), name="multiply by 1 ÷ the output's scale")
    steps = *function, scale, RoundX86(AWAY), *build_output_conversion(case.output)
    return build_table_recipe(case, "LUTPopulate", steps)


def build_table_recipe(case: Case, kernel: str, steps: Steps, name: str = "x") -> Recipe:
    """Build a table of 256 codes, each from `steps` on the real value of input `name`."""
    x = case.inputs[name]
    steps = Tabulate(name, x.dtype.storage), *build_dequantization(name, x)[1:], *steps
    if any(isinstance(step, Tanh) for step in steps):
        _require_portable_tanh(Recipe(steps, (256,)), enumerate_codes(x.dtype.storage))
    return Recipe(steps, case.shape, kernel)


@dataclass(frozen=True, eq=False)
class _InexactTanh(Tanh):
    """tanh with the largest error that a C library's tanhf has, in one direction."""

    error: float = 0

    def apply(self, x: Value) -> Value:
        exact = np.tanh(x.astype(np.float64))
        return (exact + self.error * np.minimum(abs(exact), 1 - abs(exact))).astype(np.float32)


def _require_portable_tanh(recipe: Recipe, codes: np.ndarray) -> None:
    """glibc's tanhf is correctly rounded only from 2.41 on, and LiteRT uses the system's."""
    low, high = (
        recipe.swap("tanh", _InexactTanh(error)).evaluate_at({"x": codes}, np.arange(256))
        for error in (-(2**-22), 2**-22)
    )
    if (ambiguous_codes := codes[low != high]).size:
        raise NotModelled(
            f"the tanh of code {ambiguous_codes[0]} is so near a rounding boundary that it "
            "depends on the C library"
        )


def _quantize_int16_multiplier(real: Any) -> tuple[np.int32, int]:
    """Return a multiplier that is rounded to its top 16 bits, and its exponent."""
    multiplier, exponent = quantize_multiplier(real)
    if not -15 <= exponent <= 15:
        raise NotModelled(f"hard swish shifts a 16-bit value by {abs(exponent)} bits")
    return np.int32(min((int(multiplier) + 2**15) >> 16, 2**15 - 1) << 16), int(exponent)


def build_hard_swish(
    case: Case,
    ties: Rounding = AWAY,
    product_rounding: Rounding = Rounding.TO_ZERO,
    dtype: Any = np.float32,
) -> Steps:
    """x × gate in 16-bit fixed point, where the gate rises from 0 at x = -3 to 1 at x = 3.

    `dtype` is the precision in which the two multipliers are computed.
    """
    x = case.inputs["x"]
    shifted = *build_offset_subtraction("x", x), Multiply(np.int32(128), name="shift x left")
    shifted_scale = dtype(x.scale) / 128

    multiplier, exponent = _quantize_int16_multiplier(shifted_scale / np.float32(3 / 2**15))
    divide_by_3 = MultiplyHigh(multiplier, name="x ÷ 3")
    if exponent > 0:  # the last doubling follows the multiplication, where saturation is correct
        before, after = ShiftLeft(np.int32(exponent - 1)), ShiftLeft(np.int32(1))
        gate: Steps = before, _SATURATE_INT16, divide_by_3, after, _SATURATE_INT16
    else:
        gate = divide_by_3, ShiftRight(np.int32(-exponent), ties, name="shift the gate right")
    gate += Add(np.int32(2**15), name="add one"), ShiftRight(1, Rounding.FLOOR, name="the gate")

    multiplier, exponent = _quantize_int16_multiplier(shifted_scale / np.float32(case.output.scale))
    return (
        *shifted,
        *gate,
        *shifted,
        MultiplyHigh(multiplier, UP, name="rescale x"),
        Product(np.int32),
        ShiftRight(15, product_rounding, name="keep the high half"),
        ShiftRight(np.int32(-exponent), ties),
        *build_int16_output_stage(case, 255 * compute_real_multiplier(case, "x"), clamps=False),
    )
