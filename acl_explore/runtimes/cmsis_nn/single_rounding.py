"""arm_nn_requantize with CMSIS_NN_USE_SINGLE_ROUNDING, where its code paths agree.

The plain C and DSP code wrap a 64-bit result to int32. The MVE code saturates a left shift by
exponent + 1 before it multiplies. A target has no CPU, so a value for which that changes the output
code raises NotModelled.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_single_rounding_rescale
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Inputs, Source, Step, Steps
from acl_explore.core.recipes.steps import Sum
from acl_explore.runtimes.litert.common import OVERFLOW_THRESHOLD
from acl_explore.runtimes.litert.svdf import MemorySum
from acl_kernels.arithmetic import Value

_MIN_SATURATING_MULTIPLIER = 2**18  # from which MVE's saturated result exceeds every output code


@dataclass(frozen=True, eq=False)
class _OverflowMarker(Step):
    """Stands for an _OverflowCheck until the steps before it are known."""

    limit: Value

    def apply(self, x: Value) -> Value:
        return x


@dataclass(frozen=True, eq=False)
class _OverflowCheck(Source):
    """Zero, unless a magnitude of `operand` reaches `limit`."""

    operand: Recipe
    limit: Value
    label = "MVE's result minus plain C's"

    def values(self, inputs: Inputs) -> np.ndarray:
        if np.any(np.abs(self.operand.run(inputs), dtype=np.float64) >= self.limit):
            raise NotModelled(
                "a value overflows 32 bits in arm_nn_requantize. With single rounding, the MVE "
                "code saturates it and the plain C and DSP code do not"
            )
        return np.zeros((), np.int32)


def build_rescale(multiplier: Any, exponent: Any) -> Steps:
    """Return the single rounding, marked for `insert_overflow_checks` if an int32 can overflow."""
    wrap_limit = OVERFLOW_THRESHOLD * 2.0 ** (31 - exponent) / np.maximum(multiplier, 1)
    is_capped = (exponent >= 0) & (multiplier > 0) & (multiplier < _MIN_SATURATING_MULTIPLIER)
    limit = np.where(is_capped, 2.0 ** (30 - exponent), wrap_limit)
    marker = (_OverflowMarker(limit),) if np.any(limit < OVERFLOW_THRESHOLD) else ()
    return *marker, *build_single_rounding_rescale(multiplier, exponent)


def insert_overflow_checks(recipe: Recipe) -> Recipe:
    """Return `recipe` with a check in place of each marker."""

    def replace_markers(steps: Steps) -> Iterator[Step]:
        for index, step in enumerate(steps):
            if isinstance(step, _OverflowMarker):
                yield _OverflowCheck(Recipe(steps[:index], recipe.shape), step.limit)
                yield Sum(np.int32, name="add that difference")
            elif isinstance(step, MemorySum):
                yield replace(step, features=insert_overflow_checks(step.features))
            else:
                yield step

    return recipe.rewrite(replace_markers)
