"""KL (entropy) calibration: the clipping limit that changes a histogram least."""

import numpy as np

_BIN_COUNT = 2048
_CANDIDATE_STEP = 8  # bins


def find_kl_limit(values: np.ndarray, level_count: int, counts: np.ndarray | None = None) -> float:
    """Return the magnitude at which to clip `values`, for `level_count` levels from 0 up to it.

    For each candidate limit, P is the histogram of the magnitudes with the clipped ones added to
    its last bin. Q is the histogram below the limit, averaged over the non-empty bins of each
    level. The result minimises KL(P ‖ Q). Zeros are omitted, as every limit represents them
    exactly, and so is NaN. `counts` is how often each value occurs.
    """
    is_used = np.abs(values := values.astype(np.float64)) > 0
    magnitudes, weights = np.abs(values[is_used]), None if counts is None else counts[is_used]
    peak = float(magnitudes.max(initial=0))
    total = len(magnitudes) if weights is None else weights.sum()
    if level_count >= _BIN_COUNT or total < _BIN_COUNT:  # no two bins would be merged, or filled
        return peak
    histogram = np.histogram(magnitudes, _BIN_COUNT, (0, peak), weights=weights)[0] / total
    ends = range(_BIN_COUNT, level_count - 1, -_CANDIDATE_STEP)
    end = min(ends, key=lambda end: _compute_divergence(histogram, end, level_count))
    return peak * end / _BIN_COUNT


def _compute_divergence(histogram: np.ndarray, end: int, level_count: int) -> float:
    p = histogram[:end].copy()
    p[-1] += histogram[end:].sum()
    is_filled, levels = p > 0, np.arange(end) * level_count // end
    level_sums, bin_counts = np.bincount(levels, histogram[:end]), np.bincount(levels, is_filled)
    # Q is not normalised: that would hide the clipped mass when few bins lie below the limit.
    q = np.maximum(level_sums / np.maximum(bin_counts, 1), 1e-9)[levels]
    return float(np.sum(p[is_filled] * np.log(p[is_filled] / q[is_filled])))
