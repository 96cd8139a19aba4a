"""F32 and F16 layers on any runtime: the correctly rounded result, and a bound for the real one.

A float sum depends on its order, which changes with the kernel and the CPU. Whatever the order,
each of n terms is rounded at most n + 1 times, by a factor within 1 ± u each time, so

    |computed − exact| ≤ ((1 + u)^(n + 1) − 1) × (Σ |x × weight| + |bias|).
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.float_sum import FloatSum
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Inputs
from acl_explore.core.recipes.steps import Cast, Clamp
from acl_explore.operators.common import ACTIVATION_RANGES
from acl_explore.operators.weighted import build_windows, get_filters
from acl_explore.runtimes.shared_steps import build_bias_addition
from acl_kernels.windows import Windows


class Terms(NamedTuple):
    """The terms that a kernel sums for each output."""

    sum_magnitudes: Callable[[np.ndarray], np.ndarray]  # from |x| to Σ |term|
    rounding_count: int  # the maximum for one term


def build_float_layer_recipe(
    case: Case,
    kernel: str,
    bfloat16: bool = False,
    terms: Terms | None = None,
    windows: Windows | None = None,
) -> Recipe:
    """Build a float layer's bounded recipe.

    `bfloat16` rounds both factors to that format. `terms` is for a kernel that does not sum
    directly, and `windows` for one whose windows are not the operator's.
    """
    dtype, weights = case.output.dtype.storage, get_filters(case, case.arrays["weights"])
    source = FloatSum(windows or build_windows(case), weights, case.shape, bfloat16)
    bias = case.arrays.get("bias", np.zeros(())).astype(np.float64)
    steps = [source, *build_bias_addition(case, np.float64)]
    if activation := case.attrs["activation"]:
        steps.append(Clamp(*map(np.float64, ACTIVATION_RANGES[activation]), name=activation))
    steps.append(Cast(dtype, name=f"round to {case.output.dtype}"))

    def compute_bound(inputs: Inputs) -> np.ndarray:
        sum_magnitudes, rounding_count = terms or _build_direct_terms(source)
        with np.errstate(all="ignore"):
            magnitude = sum_magnitudes(np.abs(inputs["x"])) + np.abs(bias)
            if not bfloat16:
                return bound_rounding_error(magnitude, rounding_count, dtype)
            # fast_math only permits bfloat16, so a CPU may keep every bit of the factors. One that
            # does use it rounds its sums to odd, which counts as two roundings to nearest.
            unrounded = replace(source, bfloat16=False).values(inputs)
            factor_error = np.abs(unrounded - source.values(inputs))
            magnitude *= (1 + 2**-8) ** 2
            summation_error = bound_rounding_error(magnitude, 2 * rounding_count, dtype)
            return np.nan_to_num(factor_error, nan=np.inf, posinf=np.inf) + summation_error

    return Recipe(tuple(steps), case.shape, kernel, bound=compute_bound)


def _build_direct_terms(source: FloatSum) -> Terms:
    absolute = replace(source, weights=np.abs(source.weights), bfloat16=False)
    return Terms(lambda x: absolute.values({"x": x}), math.prod(source.weights.shape[:-1]) + 1)


def bound_rounding_error(magnitude: np.ndarray, rounding_count: int, dtype: Any) -> np.ndarray:
    """Two more roundings cover the model's own. Below the normal range, the error is absolute."""
    count, info = rounding_count + 2, np.finfo(dtype)
    growth = np.expm1(count * np.log1p(float(info.eps) / 2))
    error = growth * magnitude + count * (1 + growth) * float(info.smallest_normal)
    may_overflow = ~(magnitude + error <= float(info.max))  # in a partial sum
    return np.where(may_overflow, np.inf, error)
