"""Quantisation of real values: calibration of a scale and an offset, and encoding with them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core import parsing
from acl_explore.core.types.dtypes import (
    QSYMM8,
    QSYMM8_PER_CHANNEL,
    DType,
    DTypeName,
    TensorType,
    TypeLike,
    as_dtype,
)
from acl_explore.core.types.entropy_calibration import find_kl_limit
from acl_explore.core.types.float_formats import round_to_format
from acl_explore.core.types.granularity import split_groups
from acl_explore.core.types.shapes import check_size
from acl_explore.core.types.tensor import Tensor, as_numbers

METHODS = ("minmax", "percentile", "mse", "kl", "mx")

_MIN_SCALE = float(np.finfo(np.float32).tiny)


def fit(
    real: ArrayLike,
    dtype: DTypeName = DType.QASYMM8,
    method: str = "minmax",
    *,
    percentile: float = 99.9,
    axis: int | None = None,
    block_size: int | None = None,
    counts: ArrayLike | None = None,
) -> TensorType:
    """Calibrate a scale and an offset (zero point). Zero is always representable.

    Parameters
    ----------
    real : array_like or Tensor
        NaN and infinity are ignored.
    dtype : DType, str or NumPy type
    method : str
        "minmax" covers every value. "percentile" clips `100 - percentile` per cent at each end.
        "mse" searches for the least squared error. "kl" clips at the magnitude with the least
        Kullback–Leibler divergence between the histograms before and after quantisation. "mx" is
        the power of two of the OCP Microscaling formats, with offset 0:
        2^(floor(log2(max |real|)) − floor(log2(dtype.high))).
    percentile : float
    axis : int, optional
        Gives each index of this axis its own parameters. Default for QSYMM8_PER_CHANNEL: 0.
    block_size : int, optional
        Gives each block of this many elements along `axis` (default -1) its own parameters.
    counts : array_like, optional
        How often each element of `real` occurs, as in a histogram. Not with `axis`.

    Returns
    -------
    TensorType
    """
    dtype, method = as_dtype(dtype), parsing.parse_choice("method", method, METHODS)
    values = _get_real_values(real)
    if not dtype.is_quantized:
        return TensorType(dtype)
    if not 50 < percentile <= 100:
        raise ValueError(f"percentile must be above 50 and at most 100, not {percentile}")
    if method == "mx" and not dtype.low:
        raise ValueError(f'the method "mx" needs a signed dtype, not {dtype}')
    if block_size is not None:
        block_size = parsing.parse_integer("block_size", block_size, 1)
        axis = -1 if axis is None else axis
    if dtype is QSYMM8_PER_CHANNEL:
        dtype, axis = QSYMM8, axis or 0
    if axis is None:
        groups = values.reshape(-1)
    else:
        axis = parsing.parse_integer("axis", axis, -values.ndim, values.ndim - 1)
        groups = split_groups(values.astype(np.result_type(values, np.float32)), axis, block_size)

    is_finite = np.isfinite(groups)
    if counts is not None:
        counts = np.asarray(counts, np.float64).reshape(-1)
        if counts.shape != groups.shape or not (counts >= 0).all():
            raise ValueError("counts needs one non-negative number for each value, and no axis")
        is_used = is_finite & (counts > 0)
        groups, counts, is_finite = groups[is_used], counts[is_used], is_finite[is_used]
    if not is_finite.any():
        raise ValueError("there is no finite value to fit a scale to")
    if not is_finite.all():  # fmin, fmax and nanpercentile ignore NaN; an empty group becomes 0
        groups = np.where(is_finite, groups, np.where(is_finite.any(-1, keepdims=True), np.nan, 0))
    low, high = _calibrate_ranges(groups, dtype, method, percentile, counts)
    if method == "mx":
        return dtype(_compute_mx_scale(dtype, low, high), 0, axis, block_size)
    return dtype(*_compute_range_parameters(dtype, low, high), axis, block_size)


def covering(dtype: DTypeName, low: float, high: float) -> TensorType:
    """Compute the type for a real range.

    Parameters
    ----------
    dtype : DType, str or NumPy type
    low, high : float
        The range, which is extended to include zero.

    Returns
    -------
    TensorType
    """
    dtype = as_dtype(dtype)
    return dtype(*_compute_range_parameters(dtype, np.float64(low), np.float64(high)))


def encode(real: ArrayLike, type: TypeLike = DType.QASYMM8) -> Tensor:
    """Quantise in float64, with ties to even and saturation. `quantize` models a runtime's kernel.

    Parameters
    ----------
    real : array_like or Tensor
    type : TensorType, DType, str or NumPy type
        A dtype without a scale is calibrated by min/max.

    Returns
    -------
    Tensor
        Its `source` is `real`.
    """
    values = _get_real_values(real)
    type = type if isinstance(type, TensorType) else fit(values, type)
    dtype = type.dtype
    check_size("the tensor", values.shape, np.dtype(dtype.storage).itemsize)
    type.check_shape(values.shape)
    if dtype.is_float and not dtype.is_quantized:
        return Tensor(values, type, source=values)
    if np.isnan(values).any():
        raise ValueError(f"the data has NaN, which cannot be quantised to {dtype}")
    return Tensor(_round_to_codes(values, type).astype(dtype.compute_type), type, source=values)


def _get_real_values(real: ArrayLike) -> np.ndarray:
    return real.real if isinstance(real, Tensor) else as_numbers(real)


def _round_to_codes(real: np.ndarray, type: TensorType) -> np.ndarray:
    scaled = np.divide(real, type.expand_scales(real.shape), dtype=np.float64)
    return _round_scaled_values(scaled, type.expand_offsets(real.shape), type.dtype)


def _round_scaled_values(scaled: np.ndarray, offset: Any, dtype: DType) -> np.ndarray:
    if dtype.is_float:
        return round_to_format(np.clip(scaled, dtype.low, dtype.high), dtype)
    high = dtype.high if dtype.bits < 64 else np.nextafter(2.0**63, 0)  # float64 lacks 2^63 − 1
    return np.clip(np.rint(scaled) + offset, dtype.low, high)


def _calibrate_ranges(
    groups: np.ndarray, dtype: DType, method: str, percentile: float, counts: Any
) -> Any:
    """Return the low and high ends, in float64, for each row of `groups`. NaN is ignored."""
    if method == "percentile" and counts is not None:
        ends = [100 - percentile, percentile]
        return np.percentile(groups.astype(np.float64), ends, weights=counts, method="inverted_cdf")
    if method == "percentile":
        compute_percentiles = np.nanpercentile if np.isnan(groups).any() else np.percentile
        return compute_percentiles(groups.astype(np.float64), [100 - percentile, percentile], -1)
    low, high = (np.asarray(f.reduce(groups, -1), np.float64) for f in (np.fmin, np.fmax))
    if method == "mse":
        return _minimize_squared_error(
            dtype, np.nan_to_num(groups.astype(np.float64)), low, high, counts
        )
    if method == "kl" and not dtype.is_float:
        level_counts = 2**dtype.bits // np.where(
            dtype.is_symmetric | ((low < 0) & (high > 0)), 2, 1
        )
        rows = zip(groups.reshape(-1, groups.shape[-1]), level_counts.flat, strict=True)
        limits = np.reshape([find_kl_limit(row, n, counts) for row, n in rows], low.shape)
        return np.maximum(low, -limits), np.minimum(high, limits)
    return low, high


def _compute_range_parameters(dtype: DType, low: Any, high: Any) -> tuple[Any, Any]:
    """Return the scales and offsets that map each range, extended to zero, onto the codes."""
    low, high = np.minimum(low, 0), np.maximum(high, 0)
    if dtype.is_symmetric:
        scale = np.maximum(np.maximum(-low, high) / dtype.high, _MIN_SCALE)
        return np.where(low == high, 1.0, scale), 0
    scale = np.maximum((high - low) / (dtype.high - dtype.low), _MIN_SCALE)
    offset = np.rint(dtype.low - low / scale)
    return np.where(low == high, 1.0, scale), np.where(low == high, 0, offset)


def _compute_mx_scale(dtype: DType, low: Any, high: Any) -> Any:
    """Return the E8M0 scale, whose exponent is from −127 to 127."""
    magnitude = np.maximum(np.maximum(-low, high), 2.0**-300)
    return np.exp2(np.clip(np.frexp(magnitude)[1] - np.frexp(dtype.high)[1], -127, 127))


def _minimize_squared_error(
    dtype: DType, groups: np.ndarray, low: Any, high: Any, counts: Any
) -> Any:
    """Scale each end of each group's range in turn, with a finer step in each round."""
    code_count = 2**dtype.bits
    is_sorted = groups.ndim == 1 and groups.size >= code_count and not dtype.is_float
    if is_sorted:  # prefix sums then give an error in time proportional to the code count
        order, codes = np.argsort(groups), np.arange(dtype.low, dtype.high + 1)
        groups, counts = groups[order], np.ones(groups.size) if counts is None else counts[order]
        prefix_sums, prefix_counts = (np.r_[0, np.cumsum(x)] for x in (groups * counts, counts))

    def compute_error(low: Any, high: Any) -> Any:
        scale, offset = (np.expand_dims(x, -1) for x in _compute_range_parameters(dtype, low, high))
        scale = scale.astype(np.float32)
        if not is_sorted:
            rounded = _round_scaled_values(groups / scale, offset, dtype)
            errors = np.square((rounded - offset) * scale - groups)
            return (errors if counts is None else errors * counts).sum(-1)
        levels = (codes - offset) * scale
        edges = np.r_[0, np.searchsorted(groups, (levels[1:] + levels[:-1]) / 2), groups.size]
        # The sum of the squared values is omitted: it is equal for every candidate.
        level_counts, level_sums = np.diff(prefix_counts[edges]), np.diff(prefix_sums[edges])
        return np.sum(levels * (levels * level_counts - 2 * level_sums))

    least_error = compute_error(low, high)
    for ratio in (8.0, 1.5, 1.05):
        for low_power, high_power in ((1, 1),) if dtype.is_symmetric else ((1, 1), (1, 0), (0, 1)):
            start = low, high
            for factor in np.geomspace(1 / ratio, min(ratio, 1.5), 16):
                candidate = start[0] * factor**low_power, start[1] * factor**high_power
                error = compute_error(*candidate)
                low, high = np.where(error < least_error, candidate, (low, high))
                least_error = np.minimum(error, least_error)
    return low, high
