"""One value is corrupt, a bit is stuck, or the weights in effect differ from the case's."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np

from acl_explore.diagnosis.causes.weight_solving import solve_weights
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import OUTPUT, KernelConfiguration, Transform
from acl_explore.diagnosis.fitting import minimize_integer
from acl_explore.diagnosis.hypothesis import (
    Cause,
    FaultHypothesis,
    create_fitted_hypothesis,
    format_tensor_name,
)
from acl_explore.diagnosis.linear_terms import TermSample, sample_terms
from acl_kernels.arithmetic import get_limits

_SAMPLE_SIZE = 64
_MIN_EXPLAINED_VARIANCE = 0.4


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    sample = None
    with suppress(ValueError):
        sample = sample_terms(comparison, comparison.significant_error_rows, _SAMPLE_SIZE)
    yield from _find_stuck_output_bits(comparison)
    if comparison.has_large_errors:
        yield from _find_stuck_input_bits(comparison, sample)
    if sample:
        for name in sample.addresses:
            yield from _find_corrupt_element(comparison, sample, name)
        if comparison.has_large_errors and sample.operator.weight_name:
            yield from solve_weights(comparison, sample.operator)


def _force_bits(mask: int, is_set: bool, values: np.ndarray) -> np.ndarray:
    bits = np.asarray(mask).astype(values.dtype)
    return np.asarray(values | bits if is_set else values & ~bits)


def _describe_stuck_bits(name: str, mask: int, is_set: bool) -> str:
    bits = [str(bit) for bit in range(mask.bit_length()) if mask >> bit & 1]
    subject = f"bit{'s' * (len(bits) > 1)} {', '.join(bits)} of {format_tensor_name(name)}"
    return f"{subject} {'were' if len(bits) > 1 else 'was'} stuck at {int(is_set)}"


def _find_stuck_output_bits(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    """A stuck bit is constant in the observed values, but not in the predicted ones."""
    observed, predicted = comparison.observed.values, comparison.predicted
    if "f" in (observed.dtype.kind, predicted.dtype.kind):
        return
    all_bits = (1 << 8 * predicted.itemsize) - 1
    for is_set, reduce in ((True, np.bitwise_and.reduce), (False, np.bitwise_or.reduce)):
        actual, expected = int(reduce(observed)), int(reduce(predicted))
        mask = (actual & ~expected if is_set else expected & ~actual) & all_bits
        if 0 < mask.bit_count() <= 4:
            force = partial(_force_bits, mask, is_set)
            apply = partial(KernelConfiguration.with_output_map, function=force)
            text = _describe_stuck_bits(OUTPUT, mask, is_set)
            yield FaultHypothesis(text, 12 + 2 * mask.bit_count(), apply, subject=OUTPUT)


def _find_stuck_input_bits(
    comparison: OutputComparison, sample: TermSample | None
) -> Iterator[FaultHypothesis]:
    masks = [1 << bit for bit in range(8)] + [3, 15]
    for name, data in comparison.case.arrays.items():
        for mask, is_set in product(masks, (False, True)) if data.itemsize == 1 else ():
            force = partial(_force_bits, mask, is_set)
            if sample and name in sample.addresses:
                codes = data.take(sample.addresses[name])
                changes = force(codes) - codes.astype(np.float64)
                if sample.find_fits((changes * sample.get_coefficients(name)).sum(1)).mean() < 0.8:
                    continue
            apply = partial(KernelConfiguration.with_mapped_data, name=name, function=force)
            yield FaultHypothesis(_describe_stuck_bits(name, mask, is_set), 16, apply, subject=name)


def _find_corrupt_element(
    comparison: OutputComparison, sample: TermSample, name: str
) -> Iterator[FaultHypothesis]:
    """Find the one element of `name` whose least-squares change best explains the residuals."""
    data, coefficients = sample.operator.case.arrays[name], sample.get_coefficients(name)
    addresses, groups = np.unique(sample.addresses[name], return_inverse=True)
    covariances, variances = (
        np.bincount(groups.ravel(), (coefficients * factor).ravel())
        for factor in (sample.residuals[:, None], coefficients)
    )
    best = np.nan_to_num(explained := covariances**2 / variances).argmax()
    if not explained[best] > _MIN_EXPLAINED_VARIANCE * np.sum(sample.residuals**2):
        return
    index = tuple(map(int, np.unravel_index(addresses[best], data.shape)))
    estimate = float(data[index]) + covariances[best] / variances[best]
    template = f"{name}{list(index)} was in effect {{}}, not {data[index]}"
    cost = 8 + math.log2(data.size) + 8 * data.itemsize
    build_transform = partial(_build_assignment, name, index)
    values = [float(estimate)]
    if data.dtype.kind != "f":
        code = round(np.clip(estimate, *get_limits(data.dtype)))
        for _ in range(3):  # the estimate is biased, because only rows with errors were sampled
            code = minimize_integer(
                comparison, lambda v: build_transform(v)(comparison.configuration), code
            )
        values = [code, code + 1, code - 1]
    for value in values:
        yield create_fitted_hypothesis(template, value, build_transform, cost, subject=name)


def _build_assignment(name: str, index: tuple[int, ...], value: float) -> Transform:
    def assign(data: np.ndarray) -> np.ndarray:
        if np.any(np.greater_equal(index, data.shape)):
            raise ValueError(f"{name} of shape {data.shape} has no element {index}")
        data = data.copy()
        data[index] = value  # raises OverflowError if it is not a code
        return data

    return partial(KernelConfiguration.with_mapped_data, name=name, function=assign)


CAUSE = Cause(
    "corruption",
    _generate_hypotheses,
    "Dump that tensor from the device just before and after the call. Check for a buffer that "
    "overlaps it, a faulty packing step, cache coherency and the bus width.",
    is_structural=True,
)
