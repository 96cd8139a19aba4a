"""The mismatch rate by channel, by vector lane and by distance to the rounding boundary."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acl_explore.core.types.shapes import Shape
from acl_explore.diagnosis.comparison import OutputComparison

_LANE_COUNT = 16
_TIE_BIN_COUNT = 10
_MAX_CHANNEL_BINS = 128
_MAX_TIE_SAMPLES = 20_000  # elements whose exact result is computed


class MismatchDistribution(NamedTuple):
    """Each rate is from 0 to 1, and is 0 for an empty bin."""

    differences: np.ndarray  # observed − expected, in the output's shape; 0 if equal or not dumped
    by_channel: np.ndarray  # along the last axis
    channels_per_bin: int
    by_lane: np.ndarray  # by flat position modulo 16
    by_tie: np.ndarray | None  # by the exact result's distance to a tie, 0 to ½; None for floats

    def find_largest_error(self, element: Shape, axes: Sequence[int]) -> Shape:
        """Return the element with the largest error among those that equal `element` off `axes`."""
        index = tuple(slice(None) if a in axes else slice(i, i + 1) for a, i in enumerate(element))
        errors = np.abs(self.differences[index])
        largest = np.unravel_index(errors.argmax(), errors.shape)
        return tuple(int(largest[a]) if a in axes else i for a, i in enumerate(element))


def compute_distribution(comparison: OutputComparison) -> MismatchDistribution:
    shape, positions = comparison.case.shape or (1,), comparison.positions
    mask, rows = comparison.mismatch_mask, comparison.mismatch_rows
    differences = np.zeros(math.prod(shape))
    with np.errstate(all="ignore"):
        predicted = comparison.predicted[rows].astype(np.float64)
        differences[positions[rows]] = comparison.observed.values[rows] - predicted
    bin_size = math.ceil(shape[-1] / _MAX_CHANNEL_BINS)
    return MismatchDistribution(
        differences.reshape(shape),
        _compute_rates(positions % shape[-1] // bin_size, mask, math.ceil(shape[-1] / bin_size)),
        bin_size,
        _compute_rates(positions % _LANE_COUNT, mask, _LANE_COUNT),
        _compute_tie_rates(comparison),
    )


def _compute_rates(bins: np.ndarray, mismatch_mask: np.ndarray, bin_count: int) -> np.ndarray:
    sizes = np.bincount(bins, minlength=bin_count)
    return np.bincount(bins, mismatch_mask, bin_count) / sizes.clip(1)


def _compute_tie_rates(comparison: OutputComparison) -> np.ndarray | None:
    if comparison.case.output.dtype.is_float:
        return None
    rows = np.arange(comparison.size)
    if comparison.size > _MAX_TIE_SAMPLES:
        rows = np.random.default_rng(0).integers(comparison.size, size=_MAX_TIE_SAMPLES)
    with np.errstate(all="ignore"):
        exact = comparison.configuration.compute_unrounded(comparison.observed.get_positions(rows))
        distance = np.nan_to_num(np.abs(exact % 1 - 0.5), nan=0.5)
    bins = np.minimum(distance * 2 * _TIE_BIN_COUNT, _TIE_BIN_COUNT - 1).astype(int)
    return _compute_rates(bins, comparison.mismatch_mask[rows], _TIE_BIN_COUNT)
