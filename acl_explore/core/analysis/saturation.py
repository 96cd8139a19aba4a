"""Which elements overflow the output type, at which end, and whether they saturate or wrap."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read, Step, Steps
from acl_explore.core.recipes.steps import Add, Clamp, Divide, Narrow
from acl_explore.core.result import Result
from acl_explore.core.types.float_formats import compute_ulp
from acl_kernels.arithmetic import Overflow, Value


class SaturationStatus(IntEnum):
    WRAPPED_LOW = -2
    LOW = -1
    FITS = 0
    HIGH = 1
    WRAPPED_HIGH = 2


@dataclass(frozen=True, eq=False)
class _ClassifyOverflow(Step):
    low: Value
    high: Value
    wrap_margin: Value  # an overflowing code further than this from the limit has wrapped
    is_clamped: bool
    arity = 3

    def apply(self, code: Value, unclipped: Value, exact: Value) -> Value:
        code, unclipped = code.astype(np.float64), unclipped.astype(np.float64)
        low, high = self.low, self.high
        # Within 1 LSB of a limit, only the runtime's unclipped value shows an overflow.
        if self.is_clamped:  # `unclipped` also lacks the clamp, whose bound may round to a limit
            over, under = exact > high + 0.5, exact < low - 0.5
        else:
            over, under = (exact > high) | (code != high), (exact < low) | (code != low)
        over = (exact >= high + 1) | (over & (unclipped > high))
        under = (exact <= low - 1) | (under & (unclipped < low))
        above = np.where(code < high - self.wrap_margin, np.int8(2), np.int8(1))
        below = np.where(code > low + self.wrap_margin, np.int8(-2), np.int8(-1))
        return np.where(
            over & (exact > low), above, np.where(under & (exact < high), below, np.int8(0))
        )


def build_unrounded_code_steps(result: Result) -> Steps:
    """Return steps that convert the input "exact" from real units to unrounded output codes."""
    scale = result.type.expand_scales(result.shape).astype(np.float64)
    offset = result.type.expand_offsets(result.shape).astype(np.float64)
    return Read("exact"), Divide(scale), Add(offset)


def classify_saturation(result: Result, exact: np.ndarray, is_clamped: bool = False) -> np.ndarray:
    """Return each element's SaturationStatus, as int8. `exact` is the reference, in real units.

    `is_clamped` says that a fused activation or `bounds` applies.
    """
    dtype, last_step = result.dtype, result.recipe.steps[-1]
    if dtype.is_float:
        return _classify_float_overflow(result, exact)
    wraps = isinstance(last_step, Narrow) and last_step.overflow == Overflow.WRAP
    low, high, wrap_margin = map(np.float64, (dtype.low, dtype.high, -1 if wraps else 1))
    classify = _ClassifyOverflow(low, high, wrap_margin, is_clamped)
    steps = Read("code"), Read("unclipped"), *build_unrounded_code_steps(result), classify
    arrays = {"code": result.codes, "unclipped": _compute_unclipped(result), "exact": exact}
    return Recipe(steps, result.shape).run(arrays)


def _classify_float_overflow(result: Result, exact: np.ndarray) -> np.ndarray:
    """A float overflows if it would round past the maximum, and the output is not below that."""
    dtype, status = result.dtype, np.zeros(result.shape, np.int8)
    is_at_limit = ~(np.abs(result.codes) < dtype.high)
    if is_at_limit.any():
        threshold = dtype.high + float(compute_ulp(np.float64(dtype.high), dtype)) / 2
        codes = result.type.to_codes(exact)
        status += is_at_limit & (codes >= threshold)
        status -= is_at_limit & (codes <= -threshold)
    return status


def _compute_unclipped(result: Result) -> np.ndarray:
    """Return the output as it would be in an unbounded integer type."""
    if not isinstance(result.recipe.steps[-1], Narrow):
        return result.codes
    wide_type = np.int64 if result.data.itemsize > 2 else np.int32

    def remove_clipping(steps: Steps) -> Iterator[Step]:
        yield from (step for step in steps if not isinstance(step, Narrow | Clamp))
        yield Narrow(wide_type)

    return result.recipe.rewrite(remove_clipping).run(result.inputs)
