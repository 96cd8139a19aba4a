"""Solves for one unknown value, such as an offset, a scale factor or a padding code."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from acl_explore.diagnosis.comparison import OutputComparison, find_mismatches
from acl_explore.diagnosis.configuration import INAPPLICABLE, KernelConfiguration

type Configure = Callable[[Any], KernelConfiguration]  # from a value of the unknown

# Further starting points for nonlinear operators, relative to the initial value.
_INTEGER_STARTS = np.array([0, -32, 32, -64, 64, -128, 128])
_FACTOR_STARTS = np.array([1, 0.5, 2, 0.2, 5])


class Estimate(NamedTuple):
    value: float
    uncertainty: float  # the approximate maximum distance to the true value
    slope: np.ndarray  # the derivative of each sampled element with respect to the value


def fit_least_squares(
    comparison: OutputComparison,
    configure: Configure,
    initial: float,
    step: float,
    is_integer: bool = False,
) -> Estimate | None:
    """Run Gauss-Newton on the unrounded result. Return None if no value fits.

    `step` is the increment for the finite difference.
    """
    usable = comparison.unclamped_mask & np.isfinite(comparison.sample_observed)
    if comparison.configuration.patches:  # a patched element does not depend on the value
        unpatched = comparison.predict(replace(comparison.configuration, patches=()))
        usable &= ~find_mismatches(comparison.sample_predicted, unpatched)
    if not usable.any():
        return None
    observed, weights = comparison.sample_observed[usable], comparison.sample_weights[usable]

    def evaluate(value: float) -> np.ndarray:
        if comparison.deviates_from_reference:
            return comparison.predict(configure(value)).astype(np.float64)
        return comparison.compute_unrounded(configure(value))

    value = initial
    try:
        is_nonlinear = comparison.case.operator.is_nonlinear or comparison.deviates_from_reference
        if comparison.deviates_from_reference:  # rounded results need a longer step
            step = 8 if is_integer else initial / 8
        if is_nonlinear:
            starts = initial + _INTEGER_STARTS if is_integer else initial * _FACTOR_STARTS
            value = min(starts, key=lambda x: np.abs(evaluate(x)[usable] - observed).sum())
        for _ in range(8 if is_nonlinear else 1):
            current = evaluate(value)
            slope = (evaluate(value + step) - current) / step
            error, gradient = observed - current[usable], slope[usable]
            if not 0 < (norm := np.sum(weights * gradient**2)) < np.inf:
                return None
            update = np.sum(weights * gradient * error) / norm
            if is_nonlinear:  # a long update would reach a saturated part of the function
                update = np.clip(update, *((-32, 32) if is_integer else (-value / 2, value)))
            value += round(update) if is_integer else update
            if abs(update) < (0.5 if is_integer else abs(value) / 512):
                break
    except INAPPLICABLE:
        return None
    variance = np.average((error - update * gradient) ** 2, weights=weights)
    initial_error = observed - comparison.sample_predicted[usable]
    rounding_variance = 0 if comparison.case.output.dtype.is_float else 0.6
    if not variance <= max(np.average(initial_error**2, weights=weights) / 4, rounding_variance):
        return None
    return Estimate(float(value), float(np.sqrt(2 * variance / np.mean(gradient**2))), slope)


def minimize_integer(comparison: OutputComparison, configure: Configure, initial: int) -> int:
    """Return the integer within 8 of `initial` with the locally lowest score."""

    def compute_score(value: int) -> float:
        try:
            return comparison.score(configure(value))
        except INAPPLICABLE:
            return np.inf

    best, lowest = initial, compute_score(initial)
    for step in (1, -1):
        while lowest and abs(best - initial) < 8 and (score := compute_score(best + step)) < lowest:
            best, lowest = best + step, score
    return best


def bisect_value(
    comparison: OutputComparison, configure: Configure, estimate: Estimate, max_steps: int = 20
) -> float:
    """Return the value near `estimate` at which positive and negative errors balance."""
    low, high = estimate.value - estimate.uncertainty, estimate.value + estimate.uncertainty
    best, lowest_count = estimate.value, np.inf
    for _ in range(max_steps):
        middle = (low + high) / 2
        try:
            signs = np.sign(comparison.predict(configure(middle)) - comparison.sample_observed)
        except INAPPLICABLE:
            break
        if (mismatch_count := np.sum(comparison.sample_weights * (signs != 0))) < lowest_count:
            best, lowest_count = middle, mismatch_count
        imbalance = np.sum(comparison.sample_weights * signs * np.sign(estimate.slope))
        if not imbalance or high - low < abs(middle) * 2**-25:
            break
        low, high = (low, middle) if imbalance > 0 else (middle, high)
    return best


def refine_factor(comparison: OutputComparison, configure: Configure, factor: float) -> float:
    """Improve the `factor` that `comparison` was made with, using the rows that it mispredicts."""
    current = comparison.sample_unrounded
    slope = (comparison.compute_unrounded(configure(factor * 1.01)) - current) / (factor / 100)
    weights = comparison.sample_weights
    mean_slope = np.average(np.abs(slope) * comparison.unclamped_mask, weights=weights)
    # The mismatch rate approximates the mean error in LSB.
    mismatch_rate = (2 * comparison.mismatch_count + 4) / comparison.size
    uncertainty = min(mismatch_rate / mean_slope, abs(factor) / 8)
    return bisect_value(comparison, configure, Estimate(factor, uncertainty, slope), 8)
