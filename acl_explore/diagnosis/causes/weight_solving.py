"""Solves by least squares for the weights that a layer's kernel in effect used."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import KernelConfiguration
from acl_explore.diagnosis.hypothesis import FaultHypothesis
from acl_explore.diagnosis.linear_terms import LinearOperator, sample_terms
from acl_explore.diagnosis.location import describe_indices, get_axis_noun

_MAX_WORK = 2e8  # channels × unknowns³
_MAX_RMS_ERROR = 0.45  # in LSB; rounding alone gives 0.29
_SIGNIFICANCE = 4  # standard errors


def solve_weights(
    comparison: OutputComparison, operator: LinearOperator
) -> Iterator[FaultHypothesis]:
    """Yield a hypothesis if other integer weights reproduce each output channel that has errors."""
    case, name = comparison.case, str(operator.weight_name)
    depth, channel_count = math.prod(operator.term_shape), case.shape[-1]
    weights, dtype = case.arrays[name], case.inputs[name].dtype
    is_solvable = comparison.size >= (depth + 16) * channel_count and comparison.is_complete
    if (
        not is_solvable
        or dtype.is_float
        or case.output.dtype.is_float
        or comparison.configuration.order
    ):
        return
    channels = np.flatnonzero(np.bincount(comparison.significant_error_rows % channel_count))
    if len(channels) * depth**3 > _MAX_WORK:
        return
    solved = weights.astype(np.int64)
    for channel in channels:
        rows = np.arange(channel, comparison.size, channel_count)
        sample = sample_terms(comparison, rows, 6 * depth + 200)
        coefficients = sample.get_coefficients(name)
        if (degrees_of_freedom := len(coefficients) - depth) < 12:
            return
        inverse = np.linalg.pinv(coefficients.T @ coefficients, hermitian=True)
        changes = inverse @ (coefficients.T @ sample.residuals)
        squared_error = np.sum((coefficients @ changes - sample.residuals) ** 2)
        if squared_error > _MAX_RMS_ERROR**2 * degrees_of_freedom:
            return
        is_changed = np.abs(changes) > _SIGNIFICANCE * 0.3 * np.sqrt(inverse.diagonal())
        changes = np.linalg.lstsq(coefficients[:, is_changed], sample.residuals)[0]
        solved.flat[sample.addresses[name][0, is_changed]] += np.rint(changes).astype(np.int64)
    solved = solved.clip(dtype.low, dtype.high).astype(weights.dtype)
    if count := int(np.count_nonzero(is_changed := solved != weights)):
        apply = partial(_replace_weights, name, weights, solved)
        yield FaultHypothesis(
            _describe_changes(operator, solved, is_changed), 32 + 10 * count, apply
        )


def _describe_changes(operator: LinearOperator, solved: np.ndarray, is_changed: np.ndarray) -> str:
    case, name, axes = operator.case, str(operator.weight_name), range(solved.ndim)
    masks = (is_changed.any(tuple(a for a in axes if a != axis)) for axis in axes)
    phrases = [
        describe_indices(mask, get_axis_noun(case, name, axis))[0]
        for axis, mask in enumerate(masks)
        if not mask.all()
    ]
    is_zero = np.abs(operator.subtract_offset(name, solved[is_changed])).max() <= 1
    change = "were in effect zero" if is_zero else "in effect had other values"
    location = f", all in {' and '.join(phrases)}" if phrases else ""
    return f"about {is_changed.sum():,} of the {solved.size:,} weights {change}{location}"


def _replace_weights(
    name: str, original: np.ndarray, solved: np.ndarray, configuration: KernelConfiguration
) -> KernelConfiguration:
    if not np.array_equal(configuration.case.arrays[name], original):
        raise ValueError(f"the solution is for other {name}")
    return configuration.with_data(name, solved)
