"""A layer's saturation, and its error against the float evaluation."""

import math
from typing import NamedTuple

import numpy as np

from acl_explore.core.graph_nodes import Arrays
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.execution import ExecutionPlan
from acl_explore.networks.floats import find_implied_bounds
from acl_explore.networks.layer import Layer, get_activation_range


class LayerStatistics(NamedTuple):
    """Both are NaN for a layer that was not computed."""

    saturated: float  # the fraction of the elements outside the output type's range
    sqnr: float  # in dB, against `Run.in_float`


NOT_COMPUTED = LayerStatistics(math.nan, math.nan)


def compute_sqnr(signal_energy: float, noise_energy: float) -> float:
    """Return the signal-to-quantisation-noise ratio in dB, from two sums of squares."""
    if not noise_energy:
        return math.inf
    with np.errstate(all="ignore"):
        return float(10 * np.log10(np.divide(signal_energy, noise_energy)))


def dequantize_float32(tensor: Tensor) -> np.ndarray:
    """Return `tensor.real` in float32, as a new array."""
    real = tensor.data.astype(np.float32)
    real -= tensor.type.expand_offsets(real.shape)
    real *= tensor.type.expand_scales(real.shape)
    return real


def measure_sqnr(tensor: Tensor, expected: np.ndarray) -> float:
    """Return the SQNR of `tensor` against the real values `expected`, in dB."""
    expected = np.asarray(expected, np.float32)
    with np.errstate(all="ignore"):
        error = dequantize_float32(tensor)
        error -= expected
        return compute_sqnr(float(np.vdot(expected, expected)), float(np.vdot(error, error)))


def count_saturated(layer: Layer, output: Tensor, plan: ExecutionPlan, arrays: Arrays) -> int:
    """Return how many elements overflowed the output's type.

    An activation's clamp is not saturation, whether it is fused or folded into the type's range.
    """
    type, codes = output.type, output.data
    if not type.dtype.is_quantized or type.axis is not None:
        return 0
    is_low_open = is_high_open = True
    if (case := layer.case) and (origin := layer.origin.case):
        limits = np.array([type.dtype.low, type.dtype.high])
        low, high = type.to_codes(get_activation_range(case)) - limits
        folded = type.to_codes(find_implied_bounds(origin) or get_activation_range(origin)) - limits
        is_low_open, is_high_open = np.array([low < -0.5, high > 0.5]) & (abs(folded) > 0.5)
    reaches_limit = (is_low_open and codes.min() == type.dtype.low) or (
        is_high_open and codes.max() == type.dtype.high
    )
    if not reaches_limit and layer.overflow is None:
        return 0
    if (call := plan.find_main_call(layer.output, arrays)) is None:
        return 0
    analysis = call.case.analyse(call.runtime)
    below_count = analysis.saturated_low + analysis.wrapped_low
    above_count = analysis.saturated_high + analysis.wrapped_high
    return int(is_low_open * below_count + is_high_open * above_count)
