"""Quantises a layer's weights, and corrects its bias."""

from dataclasses import replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.graph_nodes import CaseNode, Node
from acl_explore.core.types.calibration import covering, encode
from acl_explore.core.types.dtypes import QASYMM8, QASYMM8_SIGNED, QSYMM8_PER_CHANNEL, TensorType
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.float_program import compile_float_node, get_float_origin
from acl_explore.networks.quantization.calibration import Calibration
from acl_explore.operators.weighted import get_weight_channel_axis

WEIGHT_METHODS = ("minmax", "mse")

_MAX_BIAS = 2**24  # in codes, so that adding the products cannot overflow int32
_RANGE_FACTORS = np.geomspace(1, 2**-10, 51)


def has_constant_weights(node: Node) -> bool:
    """Return whether `node` is a layer that reads only `x` from the graph."""
    is_layer = isinstance(node, CaseNode) and node.cases[0].operator.weight_input == "weights"
    return is_layer and list(node.sources) == ["x"]


def get_input_axis(case: Case) -> int:
    """Return the weights' axis that runs over the input channels, counted from the end."""
    layout = case.operator.get_layouts(case)["weights"]
    return layout.index("I") - len(layout) if "I" in layout else -1


def encode_weights(
    node: CaseNode, x_type: TensorType, per_channel: bool, calibration: Calibration | None = None
) -> Tensor:
    """Quantise the float weights of `node`'s origin, for an input of `x_type`.

    Signed weights are symmetric and exclude -128, as LiteRT's kernels expect. With `calibration`,
    each range is clipped to minimise the squared error of the layer's output.
    """
    case = get_float_origin(node).cases[0]
    real, axis = case.inputs["weights"].data, get_weight_channel_axis(case)
    is_asymmetric = not per_channel and x_type.dtype is QASYMM8
    if calibration:
        real = _clip_outliers(node, real, calibration, per_channel, is_asymmetric)
    if is_asymmetric:
        return encode(real, covering(QASYMM8, real.min(), real.max()))
    scales = np.abs(np.moveaxis(real, axis, 0)).reshape(real.shape[axis], -1).max(axis=1) / 127
    if "bias" in case.inputs and x_type.dtype.bits == 8:
        # The tiny scale of a near-zero channel would make its bias overflow.
        scales = np.maximum(scales, np.abs(case.inputs["bias"].data) / (x_type.scale * _MAX_BIAS))
    scales = np.where(scales > 0, scales, scales.max() or 1)
    if per_channel:
        return encode(real, QSYMM8_PER_CHANNEL(scales.tolist(), axis=axis))
    return encode(real, QASYMM8_SIGNED(scales.max()))


def _clip_outliers(
    node: CaseNode,
    real: np.ndarray,
    calibration: Calibration,
    per_channel: bool,
    is_asymmetric: bool,
) -> np.ndarray:
    """Clip to the range with the least Σ E[x²] × (weight error)², for uncorrelated inputs x."""
    case = node.cases[0]
    input_axis = get_input_axis(case)
    power = np.ones(real.shape[input_axis], np.float32)
    if case.inputs["x"].shape[-1] == len(power) or real.ndim == 2:
        power = calibration.get_input_power(node, len(power))
    power = power.reshape(-1, *[1] * (-1 - input_axis))
    channel_axis = get_weight_channel_axis(case)
    axes = tuple(axis for axis in range(real.ndim) if axis != channel_axis or not per_channel)
    low, high = real.min(axes, keepdims=True, initial=0), real.max(axes, keepdims=True, initial=0)
    if not is_asymmetric:
        low = -(high := np.maximum(-low, high))
    errors = []
    for factor in _RANGE_FACTORS.astype(np.float32):
        step = np.maximum((high - low) * factor / (255 if is_asymmetric else 254), 1e-30)
        error = np.rint(np.clip(real, low * factor, high * factor) / step) * step - real
        errors.append((np.square(error) * power).sum(axes, keepdims=True))
    factors = _RANGE_FACTORS.astype(np.float32)[np.argmin(errors, axis=0)]
    return np.clip(real, low * factors, high * factors)


def compute_bias_correction(node: CaseNode, calibration: Calibration) -> np.ndarray:
    """Return, for each output channel, the mean error that the quantised weights cause, negated."""
    origin, index = get_float_origin(node), node.sources["x"]
    difference = origin.cases[0].inputs["weights"].data - node.cases[0].inputs["weights"].real
    case = origin.cases[0].replace(weights=np.float32(difference), bias=None, activation=None)
    linear_node = replace(origin, cases=(case,), output_shape=None, output_axes=None)
    (error,) = compile_float_node(linear_node)({index: calibration.get_mean(index)})
    return error.reshape(-1, case.shape[-1]).mean(0)
