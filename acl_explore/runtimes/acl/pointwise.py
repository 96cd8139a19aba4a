"""The unary and binary functions in scalar C++, which ACL's kernels and its reference share."""

import math
from dataclasses import dataclass

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.functions import DivideInto, Exp
from acl_explore.core.recipes.pointwise import Absolute, Negate, Square, SquareRoot
from acl_explore.core.recipes.quantization import build_dequantization
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Inputs, Source, Step, Steps
from acl_explore.core.recipes.steps import Cast, Combine, Difference, Quotient
from acl_explore.core.recipes.tables import Tabulate
from acl_explore.core.validation import Check
from acl_explore.runtimes.shared_steps import LeakyRelu, Prelu
from acl_kernels.arithmetic import Number, Value

ACTIVATION_OPS = "leaky_relu", "gelu", "sqrt", "square"  # NEActivationLayer's
UNARY_OPS = "absolute", "exp", "rsqrt", "negate"  # NEElementwiseUnaryLayer's
BINARY_OPS = "maximum", "minimum", "squared_difference", "prelu", "divide"

_compute_erf = np.vectorize(math.erf, [np.float64])


@dataclass(frozen=True, eq=False)
class Gelu(Step):
    """x × ½ × (1 + erf(x ÷ √2)) from a float32 x, for a lookup table; it cannot be compiled.

    The quotient is a float32, and the rest is in `dtype`. glibc's erff rounds correctly.
    """

    dtype: Number
    label = "GELU"

    def apply(self, x: Value) -> Value:
        erf = _compute_erf(x / np.sqrt(np.float32(2))).astype(self.dtype)
        return (x * (0.5 * (1 + erf))).astype(np.float32)

    def show(self, x: str) -> str:
        return f"{x} × ½ × (1 + erf({x} ÷ √2))"


@dataclass(frozen=True, eq=False)
class _ExactGelu(Source):
    label = "GELU"

    def values(self, inputs: Inputs) -> np.ndarray:
        x = inputs["x"].astype(np.float64)
        with np.errstate(all="ignore"):
            return np.asarray(x / 2 * (1 + _compute_erf(x / math.sqrt(2))))

    def show(self) -> str:
        return "x × ½ × (1 + erf(x ÷ √2))"


class _ScalarMaximum(Combine):
    """std::max, which returns a if the two are equal or unordered."""

    symbol, label = "max", "maximum"

    def apply(self, a: Value, b: Value) -> Value:
        return np.where(a < b, b, a)

    def show(self, a: str, b: str) -> str:
        return f"{self.symbol}({a}, {b})"


class _ScalarMinimum(_ScalarMaximum):
    symbol, label = "min", "minimum"

    def apply(self, a: Value, b: Value) -> Value:
        return np.where(b < a, b, a)


class _IntegerQuotient(Combine):
    """SDIV: it truncates, and a divisor of 0 gives 0."""

    symbol, label = "÷", "quotient, truncated"

    def apply(self, a: Value, b: Value) -> Value:
        quotient = a.astype(np.float64) / np.where(b == 0, 1, b).astype(np.float64)
        return np.where(b == 0, 0, quotient.astype(np.int64)).astype(self.dtype)


def check_exact_gelu(case: Case) -> Check:
    approximate = case.attrs.get("approximate", False)
    return Check("GELU is not approximated by tanh", not approximate, f"{approximate=}", "False")


def read_real_values(case: Case) -> Steps:
    """Return the steps that read x and dequantise it. An 8-bit x starts a lookup table."""
    x = case.inputs["x"]
    read, *dequantization = build_dequantization("x", x)
    return Tabulate("x", x.dtype.storage) if x.dtype.bits == 8 else read, *dequantization


def build_unary_function(case: Case, dtype: Number, wide_dtype: Number = np.float32) -> Steps:
    """Return the function of a value in `dtype`. erf and 1 ÷ √x work in `wide_dtype`."""
    match case.op:
        case "leaky_relu":
            return (LeakyRelu(dtype(case.attrs["alpha"])),)
        case "gelu":
            return (Gelu(wide_dtype),)
        case "exp":
            return Cast(np.float32), Exp()
        case "rsqrt":
            return Cast(wide_dtype), SquareRoot(), DivideInto(wide_dtype(1)), Cast(np.float32)
    steps = {"sqrt": SquareRoot, "square": Square, "absolute": Absolute, "negate": Negate}
    return (steps[case.op](),)


def build_binary_function(op: str, dtype: Number) -> Steps:
    """Return the steps that combine two values in `dtype`."""
    if op == "squared_difference":
        return Difference(dtype), Square()
    if op == "divide":
        return ((Quotient if np.dtype(dtype).kind == "f" else _IntegerQuotient)(dtype),)
    return ({"maximum": _ScalarMaximum, "minimum": _ScalarMinimum, "prelu": Prelu}[op](dtype),)


def build_float_gelu_recipe(case: Case, kernel: str) -> Recipe:
    """Return the correctly rounded result. The real erf and four roundings each err by an ULP."""
    storage = case.output.dtype.storage
    info = np.finfo(np.dtype(storage).name)

    def compute_bound(inputs: Inputs) -> np.ndarray:
        error = 4 * float(info.eps) * np.abs(inputs["x"], dtype=np.float64)
        return np.asarray(error + 2 * float(info.smallest_subnormal))

    return Recipe((_ExactGelu(), Cast(storage)), case.shape, kernel, bound=compute_bound)
