"""The other float32 functions of one or two tensors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.functions import DivideInto, Exp
from acl_explore.core.recipes.intervals import ROUNDING_ERROR
from acl_explore.core.recipes.pointwise import (
    Absolute,
    Floor,
    Negate,
    SelectBySign,
    Square,
    SquareRoot,
)
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read, Step, Steps
from acl_explore.core.recipes.steps import Cast, Difference, Multiply, Product, Quotient
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.binary import EXTREMUM_STEPS, read_divisor
from acl_explore.runtimes.litert.floats import (
    MAX_FLOAT32,
    ReadFinite,
    build_bounded_recipe,
    build_float_clamp,
)
from acl_explore.runtimes.litert.schemes import Scheme, register_model
from acl_explore.runtimes.litert.unary import STORAGE_TYPES
from acl_kernels import libm
from acl_kernels.arithmetic import Value

# Abramowitz and Stegun 7.1.26: erfc(z) ≈ exp(−z²) × a polynomial in 1 ÷ (1 + 0.3275911 z).
_ERFC_COEFFICIENTS = 1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592


@dataclass(frozen=True, eq=False)
class FloatGelu(Step):
    """x × Φ(x), with an absolute error in Φ of about 2^-23."""

    approximate: bool
    label = "gelu"

    def apply(self, x: Value) -> Value:
        z = np.minimum(np.abs(x), 20).astype(np.float64)
        if self.approximate:
            power = libm.expf((-1.5957691216057308 * (z + 0.044715 * z * z * z)).astype(np.float32))
            tail = power / (1 + power)
        else:
            t, tail = 1 / (1 + 0.3275911 * 0.5**0.5 * z), 0
            for coefficient in _ERFC_COEFFICIENTS:
                tail = (tail + coefficient) * t
            tail = 0.5 * tail * libm.expf((-0.5 * z * z).astype(np.float32))
        return (x * np.where(x < 0, tail, 1 - tail)).astype(np.float32)

    def show(self, x: str) -> str:
        return f"{x} × Φ({x})" + ", by tanh" * self.approximate


def build_float_steps(case: Case) -> Steps:
    """Return the operator's formula in float32."""
    x, a, b = map(ReadFinite, "xab")
    match case.op:
        case "absolute":
            return Read("x"), Absolute()
        case "negate":
            return Read("x"), Negate()
        case "square":
            return x, Square()
        case "sqrt":
            return x, SquareRoot()
        case "rsqrt":
            return x, SquareRoot(), DivideInto(np.float32(1))
        case "exp":
            return x, Exp()
        case "gelu":
            return x, FloatGelu(case.attrs["approximate"])
        case "leaky_relu":
            negative = x, Multiply(np.float32(case.attrs["alpha"]))
            return x, *negative, x, SelectBySign(includes_zero=False)
        case "prelu":
            return x, x, ReadFinite("alpha"), Product(np.float32), x, SelectBySign()
        case "squared_difference":
            return a, b, Difference(np.float32), Square()
        case "divide":
            return a, b, Quotient(np.float32), *build_float_clamp(case)
        case "floor_divide":
            return a, read_divisor(case), Quotient(np.float64), Floor(), Cast(np.float32)
    return a, b, EXTREMUM_STEPS[case.op](np.float32)


def bound_relative_error(case: Case, kernel: str, rounding_count: int, slope: int = 0) -> Recipe:
    """Build a recipe whose real kernel approximates within `rounding_count` float32 roundings.

    The count grows by `slope` for each unit of |x|.
    """

    def compute_error(x: np.ndarray, result: np.ndarray) -> Any:
        magnitude = x if case.op == "gelu" else result  # Φ's error is absolute
        error = (rounding_count + slope * x) * ROUNDING_ERROR * magnitude
        return np.where(result < MAX_FLOAT32 / 2, error, np.inf)

    return build_bounded_recipe(case, kernel, build_float_steps(case), compute_error)


@register_model(REFERENCE, Scheme.FLOAT, *(STORAGE_TYPES.keys() - {"prelu"}))
def build_float_function(case: Case) -> Recipe:
    if case.op in ("exp", "gelu"):
        return bound_relative_error(case, case.op, 16)
    recipe = Recipe(build_float_steps(case), case.shape, f"{case.op}, float32")
    if case.op in ("leaky_relu", "prelu", *EXTREMUM_STEPS) or case.attrs.get("activation"):
        return allow_signed_zero(recipe)
    return recipe


def allow_signed_zero(recipe: Recipe) -> Recipe:
    """Mark a recipe whose zeros have either sign, and whose subnormals may not be flushed."""
    smallest_normal = float(np.finfo(np.float32).smallest_normal)
    return replace(recipe, bound=lambda inputs: np.full(recipe.shape, smallest_normal))
