"""Float32 and plain integer operators: exact if IEEE arithmetic fixes the bits, else bounded.

The exact models keep subnormal values, as the Python interpreter does. In C++,
`Interpreter::Invoke` flushes them to zero.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.functions import Exp, HardSwish, Limit
from acl_explore.core.recipes.intervals import ROUNDING_ERROR
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.reductions import (
    AxisMax,
    AxisSum,
    Computed,
    WindowMax,
    WindowSum,
    count_window_elements,
)
from acl_explore.core.recipes.step import Inputs, Read, Source, Steps
from acl_explore.core.recipes.steps import Cast, Clamp, Difference, Divide, Multiply, Quotient
from acl_explore.core.types.dtypes import S32, S64
from acl_explore.operators.common import ACTIVATION_RANGES
from acl_explore.operators.pooling import build_pool_windows
from acl_explore.operators.reductions import get_reduced_axes
from acl_explore.runtimes.float_layers import build_float_layer_recipe
from acl_explore.runtimes.litert import ARM64, REFERENCE
from acl_explore.runtimes.litert.activations import TABLE_FUNCTIONS
from acl_explore.runtimes.litert.common import BINARY_OPS, WEIGHTED_OPS
from acl_explore.runtimes.litert.schemes import Scheme, register_model
from acl_explore.runtimes.shared_steps import ARITHMETIC_STEPS
from acl_kernels.arithmetic import Value
from acl_kernels.finite import are_all_finite

SMALLEST_NORMAL, MAX_FLOAT32 = np.finfo(np.float32).smallest_normal, np.finfo(np.float32).max


class ReadFinite(Read):
    """Reads a float input. How NaN and infinity pass a kernel's clamps depends on its code."""

    def values(self, inputs: Inputs) -> np.ndarray:
        if not are_all_finite(x := inputs[self.input]):
            raise NotModelled(f"{self.input} contains NaN or infinity, which is not modelled here")
        return x


@dataclass(frozen=True, eq=False)
class FloatClamp(Clamp):
    """std::min(std::max(x, low), high), which keeps -0 at a lower bound of 0."""

    def apply(self, x: Value) -> Value:
        x = np.where(x < self.low, self.low, x)
        return np.where(x > self.high, self.high, x)


class FloatLimit(Limit):
    """A standalone ReLU with FloatClamp's arithmetic."""

    apply = FloatClamp.apply  # type: ignore[assignment]


def build_float_clamp(case: Case) -> tuple[FloatClamp]:
    """Build the fused activation. Without one, the bounds are the largest finite values."""
    activation = case.attrs.get("activation")
    low, high = np.clip(ACTIVATION_RANGES[activation], -MAX_FLOAT32, MAX_FLOAT32).astype(np.float32)
    return (FloatClamp(low, high, name=activation or "clamp to the finite range"),)


@register_model(REFERENCE, Scheme.FLOAT, *BINARY_OPS)
def build_binary(case: Case) -> Recipe:
    steps = *map(ReadFinite, "ab"), ARITHMETIC_STEPS[case.op](np.float32), *build_float_clamp(case)
    return Recipe(steps, case.shape, f"{case.op[:3].title()}, float32")


@register_model(REFERENCE, Scheme.INTEGER, *BINARY_OPS)
def build_integer_binary(case: Case) -> Recipe:
    """The result wraps around."""
    dtype, activation = case.output.dtype, case.attrs["activation"]
    if dtype not in (S32, S64):
        raise NotModelled(f"LiteRT's {case.op} is not modelled for {dtype}")
    steps: Steps = Read("a"), Read("b"), ARITHMETIC_STEPS[case.op](dtype.storage)
    if activation:
        low, high = ACTIVATION_RANGES[activation]
        bounds = np.array([int(low), int(min(high, dtype.high))], dtype.storage)
        steps += (Clamp(*bounds, name=activation),)
    return Recipe(steps, case.shape, f"{case.op[:3].title()}, {np.dtype(dtype.storage)}")


@register_model(REFERENCE, Scheme.FLOAT, "dequantize")
def build_float16_dequantize(case: Case) -> Recipe:
    return Recipe((Read("x"), Cast(np.float32)), case.shape, "reference_ops::Dequantize")


@register_model(REFERENCE, Scheme.FLOAT, *WEIGHTED_OPS, "conv3d")
def build_layer(case: Case) -> Recipe:
    recipe = build_float_layer_recipe(case, f"{case.op}, float32")
    sum_bound, weights = recipe.bound, np.abs(case.arrays["weights"], dtype=np.float64)
    assert sum_bound is not None
    term_count = weights.size // case.shape[-1]

    def compute_bound(inputs: Inputs) -> np.ndarray:
        """A subnormal factor is flushed to zero, which drops its product."""
        largest_factor = max(weights.max(), float(np.abs(inputs["x"]).max()))
        return sum_bound(inputs) + term_count * largest_factor * float(SMALLEST_NORMAL)

    return replace(recipe, bound=compute_bound)


def build_bounded_recipe(
    case: Case, kernel: str, steps: Steps, compute_error: Callable[[np.ndarray, np.ndarray], Any]
) -> Recipe:
    """Build a recipe whose bound is `compute_error(|x|, |result|)` in float64, plus the flushes."""
    recipe = Recipe(steps, case.shape, f"{kernel}, float32")

    def compute_bound(inputs: Inputs) -> np.ndarray:
        x, result = (np.abs(array, dtype=np.float64) for array in (inputs["x"], recipe.run(inputs)))
        with np.errstate(all="ignore"):
            return np.asarray(compute_error(x, result) + 4 * float(SMALLEST_NORMAL))

    return replace(recipe, bound=compute_bound)


@register_model(REFERENCE, Scheme.FLOAT, "activation")
def build_activation(case: Case) -> Recipe:
    function, x = case.attrs["activation"], ReadFinite("x")
    if function in ACTIVATION_RANGES:
        (clamp,) = build_float_clamp(case)
        return Recipe((x, FloatLimit(clamp.low, clamp.high)), case.shape, "Relu, float32")
    if function == "HARD_SWISH":  # x + 3 or x ÷ 6 + 1/2 cancels near x = -3
        steps: Steps = x, HardSwish(np.float64, np.float64), Cast(np.float32)
        return build_bounded_recipe(
            case,
            "HardSwish",
            steps,
            lambda x, y: np.where(x < MAX_FLOAT32 / 6, 8 * ROUNDING_ERROR * x, np.inf),
        )
    if function not in ("LOGISTIC", "TANH"):
        raise NotModelled(f"LiteRT's {function} is not modelled for F32")
    # The optimised kernels use rational approximations, whose error is absolute.
    steps = x, *TABLE_FUNCTIONS[function]
    return build_bounded_recipe(case, function.title(), steps, lambda x, y: 16 * ROUNDING_ERROR)


@register_model(ARM64, Scheme.FLOAT, *BINARY_OPS, "activation")
def build_arm64_elementwise(case: Case) -> Recipe:
    """FMAX turns -0 into +0 at a lower bound of 0, and scalar code does not. The value is equal."""
    recipe = REFERENCE.build_unchecked_recipe(case)
    if case.attrs["activation"] not in ("RELU", "RELU6"):
        return recipe
    return replace(recipe, bound=lambda inputs: np.zeros(case.shape))


@register_model(REFERENCE, Scheme.FLOAT, "softmax")
def build_softmax(case: Case) -> Recipe:
    beta, x = case.attrs["beta"], ReadFinite("x")
    if beta < 0:
        raise NotModelled(f"with beta={beta:g}, softmax can overflow")
    scaled = (
        x,
        AxisMax(x),
        Difference(np.float32),
        Multiply(np.float32(beta), name="multiply by beta"),
    )
    exps = Computed(Recipe((*scaled, Exp()), case.shape), name="exps")
    steps = *scaled, Exp(), AxisSum(exps), Quotient(np.float32)
    # exp's argument, at most 104 in magnitude, is rounded twice; each term of the sum once.
    relative_error = 2 * ROUNDING_ERROR * (2 * 104 + case.shape[-1] + 16)
    return build_bounded_recipe(case, "Softmax", steps, lambda x, y: relative_error * y)


def _build_average(
    case: Case, kernel: str, build_sum: Callable[[Source], Source], term_counts: Any
) -> Recipe:
    """Whatever the order of the sum, each term is rounded at most once for each other term."""
    wide = Computed(Recipe((ReadFinite("x"), Cast(np.float64)), case.inputs["x"].shape), name="x")
    divide = Divide(np.float64(term_counts), name="divide by the count")
    steps = build_sum(wide), divide, Cast(np.float32), *build_float_clamp(case)

    def compute_error(x: np.ndarray, result: np.ndarray) -> Any:
        total = build_sum(Read("x")).values({"x": x})
        growth = np.expm1((np.max(term_counts) + 4) * ROUNDING_ERROR)
        return np.where(total < MAX_FLOAT32 / 2, growth * total / term_counts, np.inf)

    return build_bounded_recipe(case, kernel, steps, compute_error)


def compute_float_maxima(reduce: Callable[[Inputs], np.ndarray], inputs: Inputs) -> np.ndarray:
    """Return `reduce(inputs)`. Raise NotModelled if a maximum may be -0, once flushed.

    Whether -0 or +0 is the larger depends on the kernel's instructions and their order.
    """
    maxima, x = reduce(inputs), inputs["x"]
    if (is_zero := np.abs(maxima) < SMALLEST_NORMAL).any():
        is_negative_zero = np.signbit(x) & (x > -SMALLEST_NORMAL)
        if reduce({"x": is_negative_zero.astype(np.float32)})[is_zero].any():
            raise NotModelled("a window's maximum is -0 or +0, depending on the kernel")
    return maxima


class FloatWindowMax(WindowMax):
    def values(self, inputs: Inputs) -> np.ndarray:
        return compute_float_maxima(super().values, inputs)


class FloatAxisMax(AxisMax):
    def values(self, inputs: Inputs) -> np.ndarray:
        return compute_float_maxima(super().values, inputs)


@register_model(REFERENCE, Scheme.FLOAT, "pool2d")
def build_pool(case: Case) -> Recipe:
    windows = build_pool_windows(case)
    if case.attrs["kind"] == "AVG":
        counts = count_window_elements(windows)
        return _build_average(case, "AveragePool", lambda x: WindowSum(x, windows), counts)
    steps = FloatWindowMax(ReadFinite("x"), windows), *build_float_clamp(case)
    return Recipe(steps, case.shape, "MaxPool, float32")


@register_model(REFERENCE, Scheme.FLOAT, "mean")
def build_mean(case: Case) -> Recipe:
    axes, keep_dims = get_reduced_axes(case), case.attrs["keep_dims"]
    term_count = case.arrays["x"].size // math.prod(case.shape)
    return _build_average(case, "Mean", lambda x: AxisSum(x, axes, keep_dims), term_count)
