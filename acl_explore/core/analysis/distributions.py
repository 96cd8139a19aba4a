"""The distribution of values over a range, and of errors over channels."""

from typing import NamedTuple

import numpy as np

from acl_explore.core.analysis.summary import Analysis
from acl_explore.core.types.calibration import encode
from acl_explore.core.types.dtypes import DType, TensorType

_MAX_HISTOGRAM_SAMPLE_SIZE = 1 << 16
_MAX_STAIRCASE_STEP_COUNT = 300  # a staircase with more steps is drawn as a straight line
_HASH_MULTIPLIER = 2654435761  # a prime near 2^32 ÷ φ, so that the sample has no fixed stride


def subsample_values(values: np.ndarray, max_count: int) -> np.ndarray:
    """Return a deterministic sample of at most `max_count` elements."""
    flat = values.reshape(-1)
    if flat.size <= max_count:
        return flat
    return flat[np.arange(max_count) * _HASH_MULTIPLIER % flat.size]


def compute_finite_range(values: np.ndarray) -> tuple[float, float]:
    bounds = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    if np.isfinite(bounds).all():
        return bounds
    return compute_finite_range(values[np.isfinite(values)])


class Histogram(NamedTuple):
    edges: np.ndarray
    shares: np.ndarray  # per cent of the values


def compute_histogram(values: np.ndarray, low: float, high: float, bins: int) -> Histogram:
    sample, width = subsample_values(values, _MAX_HISTOGRAM_SAMPLE_SIZE), (high - low) or 1.0
    in_range = sample[(sample >= low) & (sample <= high)].astype(np.float64)
    bin_indices = np.minimum(((in_range - low) / width * bins).astype(np.intp), bins - 1)
    shares = np.bincount(bin_indices, minlength=bins) * 100 / max(sample.size, 1)
    return Histogram(np.linspace(low, low + width, bins + 1), shares)


def compute_staircase(type: TensorType, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices of a per-tensor type's transfer function, from real values to codes."""
    first, last = encode(np.array([low, high]), type).codes.tolist()
    codes = _list_codes(type.dtype, first, last)
    if codes is None:
        bounds = type.to_real([first, last]).clip(low, high)
        return np.array([low, *bounds, high]), np.array([first, first, last, last])
    thresholds = type.to_real((codes[:-1] + codes[1:]) / 2)
    return np.r_[low, thresholds.repeat(2), high], codes.repeat(2)


def _list_codes(dtype: DType, first: float, last: float) -> np.ndarray | None:
    """Return the codes from `first` to `last`, or None if there are too many to draw."""
    if not dtype.is_float:
        return np.arange(first, last + 1) if last - first <= _MAX_STAIRCASE_STEP_COUNT else None
    if dtype.bits > 8:
        return None
    codes = np.arange(2**dtype.bits, dtype=np.uint8).view(dtype.storage).astype(np.float32)
    return np.unique(codes[(codes >= first) & (codes <= last)]).astype(np.float64)


class Channels(NamedTuple):
    """Errors in LSB: one for each index of the output's last axis, or each `group` of indices."""

    rms: np.ndarray
    bias: np.ndarray
    sqnr: np.ndarray  # dB; infinite without any error
    overflow_counts: np.ndarray  # of the elements that saturated or wrapped
    group: int


def compute_channel_errors(analysis: Analysis, max_count: int = 1024) -> Channels:
    """Return the errors of at most `max_count` groups of adjacent channels."""
    channel_count, out = (1, *analysis.result.shape)[-1], analysis.case.output
    group_size = -(-channel_count // max_count)

    def sum_groups(values: np.ndarray) -> np.ndarray:
        sums = np.reshape(values, (-1, channel_count)).sum(axis=0)
        return np.add.reduceat(sums, np.arange(0, channel_count, group_size))

    is_finite = np.isfinite(analysis.error)
    with np.errstate(all="ignore"):
        error = np.where(is_finite, analysis.error, 0)
        signal = np.where(is_finite, analysis.reference, 0)
        counts = sum_groups(is_finite)
        noise = sum_groups((error * out.expand_scales(error.shape)) ** 2)
        sqnr = np.where(noise == 0, np.inf, 10 * np.log10(sum_groups(signal**2) / noise))
        rms, bias = np.sqrt(sum_groups(error**2) / counts), sum_groups(error) / counts
    return Channels(rms, bias, sqnr, sum_groups(analysis.saturation != 0), group_size)
