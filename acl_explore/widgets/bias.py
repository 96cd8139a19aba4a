"""Updates a layer's bias, whose LSB is x's scale × the weights' scale, when either changes."""

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.types.calibration import encode
from acl_explore.core.types.dtypes import S32, S64
from acl_explore.core.types.tensor import Tensor
from acl_explore.operators.weighted import (
    get_accumulator_scale,
    get_bias_scale,
    get_output_channel_count,
    get_weight_channel_axis,
)


def encode_layer_bias(case: Case, real: np.ndarray, has_scale: bool = False) -> Tensor:
    """Tile or crop `real` to the layer's channel count, and encode it for the layer's types."""
    x, weights = case.inputs["x"], case.inputs["weights"]
    real = np.resize(real, get_output_channel_count(case))
    if x.dtype.is_float and not x.dtype.is_quantized:
        return encode(real, x.dtype)
    if x.dtype.is_float or weights.dtype.is_float or weights.type.block_size:
        return encode(real, "F32")
    dtype = S64 if x.dtype.bits == 16 else S32
    scale = get_accumulator_scale(x, weights)
    if has_scale and scale.size == 1:
        return encode(real, dtype(float(scale)))
    return encode(real / scale, dtype)


def update_bias(old: Case, new: Case) -> Case:
    """Preserve the bias's real values if those of x and weights are preserved, else its codes."""
    bias = old.inputs.get("bias")
    if bias is None or not (has_output_channels(old) and has_output_channels(new)):
        return new
    if bias.shape != (get_output_channel_count(old),):
        return new  # the user chose an invalid shape
    x, weights = new.inputs["x"], new.inputs["weights"]
    changed = [new.inputs[n] for n in ("x", "weights") if new.inputs[n] is not old.inputs[n]]
    if bias.dtype in (S32, S64) and all(tensor.source is None for tensor in changed):
        scale = get_accumulator_scale(x, weights)
        type = bias.dtype(float(scale) if bias.scale and scale.size == 1 else None)
        return new.replace(bias=Tensor(np.resize(bias.data, get_output_channel_count(new)), type))
    real = bias.original * get_bias_scale(old)
    return new.replace(bias=encode_layer_bias(new, real, bool(bias.scale)))


def has_output_channels(case: Case) -> bool:
    """Return whether `case` is a layer whose bias has a known length and scale."""
    if case.missing or case.operator.weight_input != "weights":
        return False
    weights, bias = case.inputs["weights"], case.inputs.get("bias")
    if case.inputs["x"].type.axis is not None or weights.data.ndim < 2:
        return False
    if weights.type.block_size:
        return bias is None or bias.dtype.is_float
    return weights.type.axis in (None, -1, get_weight_channel_axis(case))
