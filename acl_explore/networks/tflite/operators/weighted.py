"""CONV_2D, DEPTHWISE_CONV_2D, CONV_3D and FULLY_CONNECTED."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import tflite

from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import Node
from acl_explore.core.types.dtypes import F32, S32, S64
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.tflite import schema
from acl_explore.networks.tflite.layer_export import USUAL_VERSIONS, LayerExport
from acl_explore.networks.tflite.operator_import import (
    InvalidOperator,
    OperatorImport,
    reshape_tensor,
)
from acl_explore.networks.tflite.operator_mapping import register_export, register_import
from acl_explore.networks.tflite.operators.windows import export_window, import_window
from acl_explore.operators.windows import find_padding_scheme

_POSITIONS = {"x": 0, "weights": 1, "bias": 2}
# For each operator: the file's name, its options table and its versions.
_CONVOLUTIONS = {
    "conv2d": ("CONV_2D", "Conv2DOptions", {"INT8": 3, "INT16": 4, "INT4": 7}),
    "depthwise_conv2d": (
        "DEPTHWISE_CONV_2D",
        "DepthwiseConv2DOptions",
        {"INT8": 3, "INT16": 5, "INT4": 7},
    ),
    "conv3d": ("CONV_3D", "Conv3DOptions", {}),
}


def import_bias(operator: OperatorImport, position: int = 2) -> dict[str, Tensor]:
    """Return `{"bias": vector}`, or nothing. LiteRT checks only the element count of most."""
    if not operator.has_input(position):
        return {}
    bias = operator.get_tensor(position, is_plain=True)
    return {"bias": reshape_tensor(bias, (-1,))}


def _check_bias_size(operator: OperatorImport, channel_count: int) -> None:
    if operator.has_input(2) and (size := math.prod(operator.get_shape(2))) != channel_count:
        raise InvalidOperator(f"its bias has {size} elements; expected {channel_count}")


def import_convolution(operator: OperatorImport) -> Node:
    op = next(op for op, (name, _, _) in _CONVOLUTIONS.items() if name == operator.name)
    shape, rank = operator.get_shape(1), 5 if op == "conv3d" else 4
    if len(shape) != rank:
        raise InvalidOperator(f"its weights have shape {shape}; expected {rank} dimensions")
    _check_bias_size(operator, shape[0 if op == "conv2d" else -1])
    attrs = import_window(operator, shape[:3] if op == "conv3d" else shape[1:3], has_dilation=True)
    return operator.create_node(op, _POSITIONS, attrs, tensors=import_bias(operator))


for _name, _table, _ in _CONVOLUTIONS.values():
    register_import(_name, table=_table, input_counts=(2, 3))(import_convolution)


@register_import("FULLY_CONNECTED", table="FullyConnectedOptions", input_counts=(2, 3))
def import_fully_connected(operator: OperatorImport) -> Node:
    """LiteRT reads any input as rows of the weights' width."""
    if operator.get_option("WeightsFormat"):
        raise NotModelled("shuffled weights are not supported")
    x, weights_shape = operator.get_tensor(0), operator.get_shape(1)
    if len(weights_shape) != 2 or 0 in weights_shape:
        error_type = NotModelled if len(weights_shape) == 2 else InvalidOperator
        raise error_type(f"its weights have shape {weights_shape}; expected (outputs, inputs)")
    (channel_count, width), output_shape = weights_shape, None
    _check_bias_size(operator, channel_count)
    if operator.get_option("KeepNumDims"):
        if x.shape[-1:] != (width,):
            raise ValueError(f"it keeps the dimensions of x, {x.shape}, which must end in {width}")
        output_shape = (*x.shape[:-1], channel_count) if x.data.ndim == 4 else None
    elif x.data.size % width:
        raise NotModelled(f"x of shape {x.shape} is not a whole number of rows of {width}")
    elif x.data.ndim not in (2, 4) or math.prod(x.shape[1:]) != width:
        x = reshape_tensor(x, (-1, width))
    attrs: dict[str, Any] = {"activation": operator.get_activation()}
    if x.dtype.is_float and operator.get_input_record(1).type != "FLOAT32":
        attrs["asymmetric_inputs"] = bool(operator.get_option("AsymmetricQuantizeInputs"))
    tensors = {"x": x, **import_bias(operator)}
    return operator.create_node(
        "fully_connected", _POSITIONS, attrs, tensors=tensors, output_shape=output_shape
    )


def export_bias(layer: LayerExport, is_required: bool) -> int:
    """Return the index of the bias. LiteRT expects its scale to be x's times the weights'."""
    case = layer.case
    if "bias" in layer.inputs or not (is_required or "bias" in case.inputs):
        return layer.add_operand("bias")
    x, weights = case.inputs["x"], case.inputs["weights"]
    dtype = F32 if x.dtype.is_float else S64 if x.dtype.bits == 16 else S32
    bias = case.inputs["bias"] if "bias" in case.inputs else Tensor(np.zeros(case.shape[-1]), dtype)
    record = schema.export_tensor(f"{layer.node.name}/bias", bias.type, bias.shape, bias.data)
    needs_scales = bias.scale is None or np.size(weights.scale) > 1
    if needs_scales and not bias.dtype.is_float and None not in (x.scale, weights.scale):
        scales = np.float32(x.scale) * np.ravel(weights.scale).astype(np.float32)
        record = replace(record, scales=scales, offsets=[0] * len(scales))
    return layer.state.add_tensor(record)


def get_bias_type_option(layer: LayerExport, bias_index: int) -> dict[str, Any]:
    """Return the option that selects the accumulator's width in a layer with int16 inputs."""
    if layer.case.inputs["x"].data.dtype != np.int16:
        return {}
    type = layer.state.tensors[bias_index].type if bias_index >= 0 else "INT64"
    return {"QuantizedBiasType": getattr(tflite.TensorType, type)}


@register_export(*_CONVOLUTIONS)
def export_convolution(layer: LayerExport) -> None:
    """Padding that is neither SAME nor VALID becomes a PAD before a VALID convolution."""
    case, x_index = layer.case, layer.add_operand("x")
    (name, table, versions), x = _CONVOLUTIONS[case.op], case.inputs["x"]
    if (scheme := find_padding_scheme(case)) is None:
        padding = ((0, 0), *case.attrs["padding"], (0, 0))
        shape = tuple(n + sum(pair) for n, pair in zip(x.shape, padding, strict=True))
        inputs = [x_index, layer.add_integers("padding", padding)]
        x_index = layer.state.add_tensor(
            schema.export_tensor(f"{layer.node.name}/padded", x.type, shape)
        )
        layer.emit("PAD", inputs, versions=USUAL_VERSIONS, outputs=[x_index])
    inputs = [x_index, layer.add_operand("weights"), export_bias(layer, is_required=True)]
    options = export_window(case, scheme or "VALID") | layer.get_activation_option()
    if case.op == "depthwise_conv2d":
        options["DepthMultiplier"] = case.shape[-1] // x.shape[-1]
    elif case.op == "conv2d":
        options |= get_bias_type_option(layer, inputs[2])
    layer.emit(name, inputs, table, options, versions=versions)


@register_export("fully_connected")
def export_fully_connected(layer: LayerExport) -> None:
    case, weights = layer.case, layer.case.inputs["weights"]
    if not case.attrs["transposed"]:
        weights_index = layer.add_operand("weights")
    elif "weights" in layer.inputs:
        raise ValueError("its weights are both computed and transposed")
    else:
        type = weights.type
        if type.axis is not None:
            type = type.dtype(type.scale, type.offset, 1 - type.axis % 2, type.block_size)
        weights_index = layer.add_constant("weights", Tensor(weights.data.T, type))
    inputs = [layer.add_operand("x"), weights_index, export_bias(layer, is_required=False)]
    options = layer.get_activation_option() | get_bias_type_option(layer, inputs[2])
    options["KeepNumDims"] = len(case.shape) != 2
    options["AsymmetricQuantizeInputs"] = case.attrs["asymmetric_inputs"]
    versions = {"INT8": 4, "INT16": 7, "INT4": 10}
    layer.emit("FULLY_CONNECTED", inputs, "FullyConnectedOptions", options, versions=versions)
