"""Compares observed values with a configuration's prediction, in full and on a sample.

Scores are description lengths: the bits needed to correct a prediction into the observed values.
A hypothesis that saves n bits does so by chance with a probability of about 2^-n.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from acl_explore.core.analysis import differences
from acl_explore.diagnosis.configuration import INAPPLICABLE, KernelConfiguration, SourceCache

MAX_UNSAMPLED_SIZE = 512  # elements; up to this size, the sample is the whole output
LARGE_SIZE = 1 << 15  # elements; above this size, causes are screened before they are scored
_STRATUM_SIZE = 40  # sampled mismatches, and as many sampled matches
_MAX_ERROR_BITS = 32  # for one element


@dataclass(frozen=True, eq=False)
class ObservedValues:
    """A row is an index into `values`, and a position is a flat index into the output."""

    values: np.ndarray  # flat
    positions: np.ndarray | None = None  # ascending; None if every element is present
    uncertainty: np.ndarray | None = None  # the printing error of floats

    def get_positions(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.positions is None else self.positions[rows]

    def select(self, rows: np.ndarray) -> ObservedValues:
        uncertainty = None if self.uncertainty is None else self.uncertainty[rows]
        return ObservedValues(self.values[rows], self.get_positions(rows), uncertainty)


def find_mismatches(a: np.ndarray, b: np.ndarray, tolerance: Any = None) -> np.ndarray:
    """Return the mask of elements that differ by more than `tolerance`. NaN equals NaN."""
    mask = differences.find_mismatches(a, b) if a.dtype.kind == "f" else a != b
    if tolerance is not None:
        mask &= ~(np.abs(a.astype(np.float64) - b) <= tolerance)
    return mask


def compute_log2_multinomial(counts: Sequence[float]) -> float:
    return (math.lgamma(sum(counts) + 1) - sum(math.lgamma(n + 1) for n in counts)) / math.log(2)


def compute_log2_binomial(n: float, k: float) -> float:
    return compute_log2_multinomial((k, n - k))


class OutputComparison:
    """`predicted` and `mismatch_mask` cover every row. The other masks cover the sample."""

    def __init__(
        self,
        observed: ObservedValues,
        configuration: KernelConfiguration,
        inherited_bound: np.ndarray | None = None,
        required_rows: Sequence[int] = (),
    ) -> None:
        self.observed, self.configuration, self.case = observed, configuration, configuration.case
        self.builder, self.size = configuration.builder, observed.values.size
        self._required_rows = required_rows  # always part of the sample
        self._source_cache: SourceCache = {}
        if observed.positions is None:
            self.predicted = configuration.predict_all()
        else:
            self.predicted = configuration.predict_at(observed.positions)
        self.bound = inherited_bound  # a generic recipe has no error bound of its own
        if compute_bound := configuration.recipe.bound:
            self.bound = np.broadcast_to(compute_bound(self.case.arrays), self.case.shape)
        tolerance = self._get_tolerance(configuration, None)
        self.mismatch_mask = find_mismatches(observed.values, self.predicted, tolerance)
        self.mismatch_count = int(np.count_nonzero(self.mismatch_mask))

    def _get_tolerance(self, configuration: KernelConfiguration, rows: np.ndarray | None) -> Any:
        uncertainty = self.observed.uncertainty
        if self.bound is None and uncertainty is None:
            return None
        rows = np.arange(self.size) if rows is None else rows
        tolerance = 0 if uncertainty is None else uncertainty[rows]
        if self.bound is None:
            return tolerance
        indices = configuration.get_output_indices(self.observed.get_positions(rows))
        return tolerance + configuration.bound_fraction * self.bound.flat[indices]

    def restrict(self, rows: np.ndarray) -> OutputComparison:
        """Return the comparison of `rows` alone."""
        return OutputComparison(self.observed.select(rows), self.configuration, self.bound)

    @property
    def is_large(self) -> bool:
        return self.size > LARGE_SIZE

    @property
    def is_complete(self) -> bool:
        return self.observed.positions is None

    @cached_property
    def positions(self) -> np.ndarray:
        return self.observed.get_positions(np.arange(self.size))

    @cached_property
    def mismatch_rows(self) -> np.ndarray:
        return np.flatnonzero(self.mismatch_mask)

    @cached_property
    def sample_rows(self) -> np.ndarray:
        """A stratified sample: mismatches may be rare, so they are drawn separately."""
        if self.size <= MAX_UNSAMPLED_SIZE:
            return np.arange(self.size)
        rng = np.random.default_rng(0)
        candidates = rng.integers(self.size, size=_STRATUM_SIZE * 32)
        strata = [np.array(self._required_rows, int)]
        for is_mismatch in (True, False):
            rows = candidates[self.mismatch_mask[candidates] == is_mismatch]
            if len(rows) < _STRATUM_SIZE:
                rows = rng.permutation(np.flatnonzero(self.mismatch_mask == is_mismatch))
            strata.append(rows[:_STRATUM_SIZE])
        return np.unique(np.concatenate(strata))

    @property
    def counterexample_rows(self) -> list[int]:
        """Rows that this configuration, or one that was refined into it, mispredicts."""
        mismatches = self.sample_rows[self.sample_mismatch_mask]
        return [*self._required_rows[-_STRATUM_SIZE:], *mismatches[: _STRATUM_SIZE // 2]]

    @cached_property
    def sample_positions(self) -> np.ndarray:
        return self.observed.get_positions(self.sample_rows)

    @cached_property
    def sample_observed(self) -> np.ndarray:
        return self.observed.values[self.sample_rows].astype(np.float64)

    @cached_property
    def sample_predicted(self) -> np.ndarray:
        return self.predicted[self.sample_rows].astype(np.float64)

    @cached_property
    def sample_unrounded(self) -> np.ndarray:
        """The sample's exact results in codes, without any patch, region or recipe edit."""
        return self.compute_unrounded(self.configuration)

    @cached_property
    def sample_mismatch_mask(self) -> np.ndarray:
        return self.mismatch_mask[self.sample_rows]

    @cached_property
    def sample_weights(self) -> np.ndarray:
        """The number of rows that each sampled row represents."""
        count = int(self.sample_mismatch_mask.sum())
        match_weight = (self.size - self.mismatch_count) / max(len(self.sample_rows) - count, 1)
        mismatch_weight = self.mismatch_count / max(count, 1)
        return np.where(self.sample_mismatch_mask, mismatch_weight, match_weight)

    @cached_property
    def large_error_mask(self) -> np.ndarray:
        """The sampled rows whose error exceeds 1 LSB, and so is not a rounding difference."""
        if self.has_few_output_levels:
            return self.sample_mismatch_mask
        return self._compute_error_bits(self.sample_predicted, self.configuration) > 1

    @cached_property
    def has_large_errors(self) -> bool:
        return bool(self.large_error_mask.any())

    @cached_property
    def has_mostly_large_errors(self) -> bool:
        return bool(self.large_error_mask.sum() > 0.8 * self.sample_mismatch_mask.sum())

    @cached_property
    def has_only_small_errors(self) -> bool:
        """Whether there are enough mismatches, all of 1 LSB, to exclude misread data."""
        has_enough = self.size > MAX_UNSAMPLED_SIZE and self.mismatch_count >= _STRATUM_SIZE
        return has_enough and not self.has_large_errors

    @property
    def has_few_output_levels(self) -> bool:
        """Whether the clamp bounds leave so few codes that 1 LSB is a large error."""
        low, high = self.builder.bounds
        return high - low < 4 and not self.case.output.dtype.is_float

    @cached_property
    def significant_error_mask(self) -> np.ndarray:
        """`large_error_mask` if any element is set, otherwise `sample_mismatch_mask`."""
        return self.large_error_mask if self.has_large_errors else self.sample_mismatch_mask

    @cached_property
    def significant_error_rows(self) -> np.ndarray:
        """All rows with a large error if the sample has one, otherwise `mismatch_rows`."""
        is_float = self.case.output.dtype.is_float
        if is_float or self.has_few_output_levels or not self.has_large_errors:
            return self.mismatch_rows
        dtype = np.result_type(self.observed.values, self.predicted)
        dtype = np.dtype(np.int16 if dtype.itemsize == 1 else np.float64)
        errors = np.subtract(self.observed.values, self.predicted, dtype=dtype)
        return np.flatnonzero(~(np.abs(errors) <= 1))

    @cached_property
    def unclamped_mask(self) -> np.ndarray:
        """The sampled rows observed strictly inside the clamp bounds, which a fit can use."""
        low, high = self.builder.bounds
        return (self.sample_observed > low) & (self.sample_observed < high)

    @cached_property
    def deviates_from_reference(self) -> bool:
        """Whether the prediction is itself more than 2 LSB from the exact result."""
        configuration = self.configuration
        is_patched = configuration.patches or configuration.region or configuration.evaluator
        if self.case.output.dtype.is_float or is_patched:
            return False
        exact = self.sample_unrounded.clip(*self.builder.bounds)
        return bool(np.abs(exact - self.sample_predicted).max() > 2)

    @cached_property
    def total_error(self) -> float:
        """The sum of absolute errors, tolerated ones included. NaN against a number is infinite."""
        values = self.observed.values
        errors = np.abs(values.astype(np.float64) - self.predicted)
        errors = errors[find_mismatches(values, self.predicted)]
        return float(np.where(np.isnan(errors), np.inf, errors).sum())

    @cached_property
    def residual_bits(self) -> float:
        if not self.mismatch_count:
            return 0.0
        return self._compute_residual_bits(self.sample_predicted, self.configuration)

    @cached_property
    def null_model_bits(self) -> float:
        """`residual_bits`, or that of a constant prediction if it is lower, as it is for noise."""
        median = np.sort(self.sample_observed)[len(self.sample_rows) // 2]
        constant = np.full_like(self.sample_observed, median)
        return min(self.residual_bits, self._compute_residual_bits(constant, self.configuration))

    @cached_property
    def permutation_bits(self) -> float:
        """If a small output is a permutation of the prediction, the bits that specify its order."""
        observed, predicted = np.sort(self.sample_observed), np.sort(self.sample_predicted)
        if self.size > MAX_UNSAMPLED_SIZE or find_mismatches(observed, predicted).any():
            return math.inf
        return compute_log2_multinomial(np.unique(observed, return_counts=True)[1].tolist())

    @property
    def extra_width_bits(self) -> int:
        """The extra cost of a fitted value on an output wider than 8 bits."""
        return 8 * np.dtype(self.case.output.dtype.storage).itemsize - 8

    def compute_confinement_bits(self, subset_size: int) -> float:
        """Return the evidence from all significant errors lying in a subset of `subset_size`."""
        count = len(self.significant_error_rows)
        return compute_log2_binomial(self.size, count) - compute_log2_binomial(subset_size, count)

    def predict(self, configuration: KernelConfiguration) -> np.ndarray:
        """Return the prediction of `configuration` for the sample."""
        return configuration.predict_at(self.sample_positions, self._get_cache(configuration))

    def compute_unrounded(self, configuration: KernelConfiguration) -> np.ndarray:
        """Return the exact result of `configuration` for the sample, in codes."""
        cache = self._get_cache(configuration)
        return configuration.compute_unrounded(self.sample_positions, cache)

    def _get_cache(self, configuration: KernelConfiguration) -> SourceCache | None:
        return self._source_cache if configuration.builder is self.builder else None

    def score(self, configuration: KernelConfiguration) -> float:
        """Return the `residual_bits` of `configuration`, estimated from the sample."""
        try:
            if self.bound is None and configuration.recipe.bound:  # it has its own tolerance
                sample = OutputComparison(self.observed.select(self.sample_rows), configuration)
                return sample.residual_bits * self.size / sample.size
            return self._compute_residual_bits(self.predict(configuration), configuration)
        except INAPPLICABLE:
            return math.inf

    def _compute_residual_bits(
        self, predicted: np.ndarray, configuration: KernelConfiguration
    ) -> float:
        """Encode which elements have an error of each bit length, and then the errors."""
        error_bits = self._compute_error_bits(predicted, configuration)
        counts = np.bincount(error_bits, self.sample_weights).tolist()
        if len(counts) == 1:
            return 0.0
        return compute_log2_multinomial(counts) + sum(i * count for i, count in enumerate(counts))

    def _compute_error_bits(
        self, predicted: np.ndarray, configuration: KernelConfiguration
    ) -> np.ndarray:
        """Return the bit length of each sampled error with its sign: 1 for ±1, 2 for ±2 and ±3."""
        observed, dtype = self.sample_observed, self.case.output.dtype
        error = np.abs(observed - predicted)
        tolerance = self._get_tolerance(configuration, self.sample_rows)
        if tolerance is None and not dtype.is_float and self.observed.values.dtype.kind != "f":
            return np.frexp(error)[1]
        if dtype.is_float:
            ulp = np.abs(np.spacing(observed.astype(dtype.compute_type)))
            error = error / np.fmax(ulp, 0 if tolerance is None else tolerance)
        error_bits = np.frexp(np.fmin(error, 2.0**_MAX_ERROR_BITS))[1].clip(1)
        return error_bits * find_mismatches(observed, predicted, tolerance)
