"""An accumulator is not reset, so each output includes the sums of earlier ones."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Category
from acl_explore.core.recipes import execution
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.types.shapes import Shape
from acl_explore.diagnosis.accumulation_faults import with_accumulator_error
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import OUTPUT, KernelConfiguration
from acl_explore.diagnosis.generic_recipes import GenericRecipeBuilder
from acl_explore.diagnosis.hypothesis import Cause, FaultHypothesis
from acl_explore.diagnosis.linear_terms import check_linear
from acl_explore.diagnosis.location import get_axis_noun

_BLOCK_SIZES = 2, 4, 8, 16
_PROBE_COUNT = 12


class _Scan(NamedTuple):
    """A loop over the output axes `first` to `last`, flattened, that keeps its accumulator."""

    first: int
    last: int
    lane_count: int = 1  # the number of accumulators that the loop keeps
    reset_period: int = 0  # in iterations; 0 for none

    def get_geometry(self, shape: Shape) -> tuple[int, int]:
        """Return the flat distances between resets, and between two uses of one accumulator."""
        stride = math.prod(shape[self.last + 1 :])
        length = math.prod(shape[self.first : self.last + 1])
        if length % self.lane_count or length % (self.reset_period or 1):
            raise ValueError(f"a length of {length} is not a whole number of blocks")
        return (self.reset_period or length) * stride, self.lane_count * stride

    def reshape(self, values: np.ndarray) -> np.ndarray:
        period, step = self.get_geometry(values.shape)
        return values.reshape(-1, period // step, step)


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    case, builder = comparison.case, comparison.builder
    if not comparison.has_large_errors or comparison.configuration.order:
        return
    rows = _find_large_errors(comparison)
    scans = list(_generate_scans(case, comparison.sample_positions[rows]))
    is_reduction = case.operator.category in (Category.POOLING, Category.REDUCTION)
    if is_reduction and not case.operator.is_average(case):
        for scan, phrase, cost in scans:
            text = f"the running maximum was not reset {phrase}"
            yield FaultHypothesis(text, cost, partial(_carry_maximum, scan))
        return
    for carries_bias in (False, True)[: bool(scans) * (1 + ("bias" in case.inputs))]:
        sums = _compute_sums(builder, carries_bias)
        for (scan, phrase, cost), is_cumulative in product(scans, (True, False)):
            if _fits_probes(comparison, rows, sums, scan, is_cumulative):
                text = f"the accumulator was not reset {phrase}"
                text += ", so it started from the previous sum" * (not is_cumulative)
                errors = partial(_compute_errors, scan, carries_bias, is_cumulative)
                apply = partial(with_accumulator_error, compute_error=errors)
                yield FaultHypothesis(text, cost + (not is_cumulative), apply)


def _generate_scans(case: Case, positions: np.ndarray) -> Iterator[tuple[_Scan, str, float]]:
    """Yield the scans under which none of the errors' `positions` is an accumulator's first use."""
    shape = case.shape
    for first, last in combinations_with_replacement([a for a, n in enumerate(shape) if n > 1], 2):
        length, noun = math.prod(shape[first : last + 1]), _get_loop_noun(case, first, last)
        scans = [(_Scan(first, last), f"between {noun}s", 12.0)]
        for size in (size for size in _BLOCK_SIZES if size < length and length % size == 0):
            scans.append((_Scan(first, last, size), f"between blocks of {size} {noun}s", 14))
            if first == last:
                scans.append(
                    (_Scan(first, last, 1, size), f"within each block of {size} {noun}s", 14)
                )
        for scan, phrase, cost in scans:
            period, step = scan.get_geometry(shape)
            if positions.size and np.all(positions % period >= step):
                yield scan, phrase, cost


def _find_large_errors(comparison: OutputComparison) -> np.ndarray:
    """Return the sample's indices at which the observed value is far from the exact one too."""
    exact = comparison.sample_unrounded.clip(*comparison.builder.bounds)
    tolerance = 0 if comparison.case.output.dtype.is_float else 1
    return np.flatnonzero(
        comparison.large_error_mask & (np.abs(comparison.sample_observed - exact) > tolerance)
    )


def _get_loop_noun(case: Case, first: int, last: int) -> str:
    if first == last:
        return get_axis_noun(case, OUTPUT, first)
    return "output element" if last == len(case.shape) - 1 else "pixel"


def _compute_sums(builder: GenericRecipeBuilder, includes_bias: bool) -> np.ndarray:
    """Return every accumulator's final value."""
    case = builder.case
    check_linear(builder)
    recipe = Recipe(builder.accumulator or builder.unrounded, case.shape)
    sums = execution.plan_execution(recipe, False)(case.arrays)
    sums = sums if builder.accumulator else sums / builder.accumulator_unit
    return sums if includes_bias else np.asarray(sums - case.arrays.get("bias", 0))


def _fits_probes(
    comparison: OutputComparison,
    rows: np.ndarray,
    sums: np.ndarray,
    scan: _Scan,
    is_cumulative: bool,
) -> bool:
    period, step = scan.get_geometry(sums.shape)
    rows = rows[np.argsort(comparison.sample_positions[rows] % period)[:_PROBE_COUNT]]
    positions = comparison.sample_positions[rows]
    starts = positions - (positions % period // step if is_cumulative else 1) * step
    carried = [
        sums.ravel()[start:stop:step].sum() for start, stop in zip(starts, positions, strict=True)
    ]
    builder = comparison.builder
    units = np.broadcast_to(builder.accumulator_unit, sums.shape).flat[positions]
    predicted = np.clip(comparison.sample_unrounded[rows] + carried * units, *builder.bounds)
    observed = comparison.sample_observed[rows]
    tolerance = np.abs(observed) / 64 if builder.case.output.dtype.is_float else 1.5
    return bool(np.mean(np.abs(predicted - observed) <= tolerance) > 0.8)


def _compute_errors(
    scan: _Scan, carries_bias: bool, is_cumulative: bool, builder: GenericRecipeBuilder
) -> np.ndarray:
    sums = scan.reshape(_compute_sums(builder, carries_bias))
    carried = sums.cumsum(1) if is_cumulative else sums
    return np.pad(carried[:, :-1], ((0, 0), (1, 0), (0, 0)))


def _carry_maximum(scan: _Scan, configuration: KernelConfiguration) -> KernelConfiguration:
    outputs = scan.reshape(configuration.predict_all().reshape(configuration.case.shape))
    maxima = np.maximum.accumulate(outputs, 1).ravel()
    return configuration.with_patch(lambda _, positions: maxima[positions])


CAUSE = Cause(
    "accumulator",
    _generate_hypotheses,
    "Initialise the accumulator inside the loop over output elements: a sum to 0 or the bias, and "
    "a maximum to the type's minimum.",
    is_structural=True,
)
