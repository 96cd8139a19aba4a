"""Merges a requantisation's two roundings into one addition and one shift, for compiled layers.

With c = 2^30 for a rounding high multiply and 0 for a truncating one, and s >= 1:

    (((x × m + c) >> 31) + 2^(s − 1)) >> s  =  (x × m + c + 2^(30 + s)) >> (31 + s)
"""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from acl_explore.core.recipes.step import Step, Steps
from acl_explore.core.recipes.steps import Add, Clamp, MultiplyHigh, Narrow, ShiftRight
from acl_kernels.arithmetic import Overflow, Rounding, Value, get_limits, multiply_add_high

_HIGH_MULTIPLY_ADDENDS = {Rounding.TO_NEAREST_UP: 1 << 30, Rounding.FLOOR: 0}


@dataclass(frozen=True, eq=False)
class _MergedRounding(Step):
    multiplier: Value
    addend: Value
    bits: Value

    def apply(self, x: Value) -> Value:
        return multiply_add_high(x, self.multiplier, self.addend) >> self.bits


def merge_roundings(steps: Steps) -> Steps:
    """Return steps that give the same result as `steps` for every int32 value."""
    if tuple(map(type, steps[:2])) != (MultiplyHigh, ShiftRight):
        return steps
    multiply, shift, *later_steps = steps
    assert isinstance(multiply, MultiplyHigh) and isinstance(shift, ShiftRight)
    multiplier, bits = multiply.multiplier, np.asarray(shift.bits, np.int64)
    is_rounded_up = shift.rounding == Rounding.TO_NEAREST_UP or (
        shift.rounding == Rounding.TO_NEAREST_AWAY and _clamps_negative_values(later_steps)
    )
    is_in_range = multiplier.dtype == np.int32 and multiplier.min() >= 0
    is_in_range = is_in_range and bits.min() >= 1 and bits.max() <= 31
    if not (is_rounded_up and is_in_range and multiply.rounding in _HIGH_MULTIPLY_ADDENDS):
        return steps
    addend = _HIGH_MULTIPLY_ADDENDS[multiply.rounding] + (1 << 30 + bits)
    return _MergedRounding(multiplier, addend, (bits - 1).astype(np.int32)), *later_steps


def _clamps_negative_values(steps: list[Step]) -> bool:
    """Return whether `steps` give one code for all values up to 0, as they do for a ReLU."""
    if [type(step) for step in steps] not in ([Add, Narrow], [Add, Clamp, Narrow]):
        return False
    add, *clamps, narrow = cast("list[Any]", steps)
    parameters = add.amount, *(bound for clamp in clamps for bound in (clamp.low, clamp.high))
    if narrow.overflow != Overflow.SATURATE or any(
        p.dtype != np.int32 or p.ndim for p in parameters
    ):
        return False
    low = max([get_limits(narrow.dtype)[0], *(clamp.low for clamp in clamps)])
    return bool(-(2**30) <= add.amount <= low)  # a lower offset could wrap
