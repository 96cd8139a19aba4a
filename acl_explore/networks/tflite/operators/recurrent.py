"""SVDF and UNIDIRECTIONAL_SEQUENCE_LSTM, whose states are variable tensors."""

from dataclasses import replace
from typing import Any

import numpy as np
import tflite

from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import Node
from acl_explore.networks.tflite import schema
from acl_explore.networks.tflite.layer_export import LayerExport
from acl_explore.networks.tflite.operator_import import OperatorImport
from acl_explore.networks.tflite.operator_mapping import register_export, register_import
from acl_explore.operators import lstm_cell, svdf
from acl_explore.runtimes.litert.file_records import FileTensor

_LSTM, _LSTM_TABLE = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTMOptions"
_LSTM_OPTIONS = {"cell_clip": "CellClip", "projection_clip": "ProjClip", "time_major": "TimeMajor"}
_STATES = "state", *lstm_cell.STATES
_HIDDEN_POSITION = 4  # among the intermediates, after the four gates


def _create_node(operator: OperatorImport, op: str, names: tuple[str, ...], attrs: Any) -> Node:
    positions = {name: position for position, name in enumerate(names)}
    for name in positions.keys() & _STATES:
        if not operator.get_input_record(positions[name]).is_variable:
            raise ValueError(f"its {name} is not a variable tensor")
    is_hybrid = [operator.get_input_record(i).type for i in (0, 2)] == ["FLOAT32", "INT8"]
    is_asymmetric = is_hybrid and bool(operator.get_option("AsymmetricQuantizeInputs"))
    return operator.create_node(op, positions, attrs | {"asymmetric_inputs": is_asymmetric})


def _add_operand(layer: LayerExport, name: str) -> int:
    """A state becomes a variable. A file holds no value for one, so it must be zero or an input."""
    if name not in _STATES:
        return layer.add_operand(name)
    state, tensor = layer.state, layer.case.inputs[name]
    if (index := layer.inputs.get(name)) is None:
        if np.any(tensor.data != tensor.offset):
            raise ValueError(f"the format cannot hold a nonzero {name}")
        record = schema.export_tensor(f"{layer.node.name}/{name}", tensor.type, tensor.shape)
        index = state.add_tensor(record)
    state.tensors[index] = replace(state.tensors[index], is_variable=True)
    return index


@register_import("SVDF", table="SVDFOptions", input_counts=(5,))
def import_svdf(operator: OperatorImport) -> Node:
    attrs = {"rank": operator.get_option("Rank"), "activation": operator.get_activation()}
    return _create_node(operator, "svdf", svdf.INPUTS, attrs)


@register_export("svdf")
def export_svdf(layer: LayerExport) -> None:
    attrs, inputs = layer.case.attrs, [_add_operand(layer, name) for name in svdf.INPUTS]
    options = {"Rank": attrs["rank"], "AsymmetricQuantizeInputs": attrs["asymmetric_inputs"]}
    versions = {"INT8": 4 if attrs["asymmetric_inputs"] else 2, "INT16": 3}
    options |= layer.get_activation_option()
    layer.emit("SVDF", inputs, "SVDFOptions", options, versions=versions)


@register_import(_LSTM, table=_LSTM_TABLE, input_counts=(20, 24))
def import_lstm(operator: OperatorImport) -> Node:
    if len(operator.get_shape(lstm_cell.INPUTS.index("recurrent_to_output"))) == 1:
        raise NotModelled("diagonal recurrent weights are not supported")
    attrs = {name: operator.get_option(option) for name, option in _LSTM_OPTIONS.items()}
    is_tanh = operator.get_option("FusedActivationFunction") == tflite.ActivationFunctionType.TANH
    attrs["cell_activation"] = "TANH" if is_tanh else operator.get_activation()
    attrs["time_major"] = bool(attrs["time_major"])
    if operator.get_input_record(0).type == "INT8":
        attrs |= _import_intermediates(operator)
    return _create_node(operator, "lstm", lstm_cell.INPUTS, attrs)


def _import_intermediates(operator: OperatorImport) -> dict[str, Any]:
    if (count := len(operator.record.intermediates)) != _HIDDEN_POSITION + 1:
        raise ValueError(f"it has {count} intermediate tensors; expected {_HIDDEN_POSITION + 1}")
    hidden = operator.get_intermediate(_HIDDEN_POSITION)
    attrs: dict[str, Any] = {"hidden_scale": hidden.scale, "hidden_offset": hidden.offset}
    if operator.has_input(lstm_cell.INPUTS.index("forget_layer_norm")):
        scales = [operator.get_intermediate(i).scale for i in range(_HIDDEN_POSITION)]
        has_input_gate = operator.has_input(lstm_cell.INPUTS.index("input_to_input"))
        attrs["gate_scales"] = scales[0] if has_input_gate else scales[1], *scales[1:]
    return attrs


def _add_intermediates(layer: LayerExport) -> list[int]:
    quantizations = [("INT16", scale, 0) for scale in layer.case.attrs["gate_scales"]]
    quantizations.append(("INT8", *lstm_cell.get_hidden_quantization(layer.case)))
    return [
        layer.state.add_tensor(
            FileTensor(f"{layer.node.name}/intermediate {i}", type, (0,), [scale], [offset])
        )
        for i, (type, scale, offset) in enumerate(quantizations)
    ]


@register_export("lstm")
def export_lstm(layer: LayerExport) -> None:
    attrs, inputs = layer.case.attrs, [_add_operand(layer, name) for name in lstm_cell.INPUTS]
    options = {option: attrs[name] for name, option in _LSTM_OPTIONS.items()}
    activation = getattr(tflite.ActivationFunctionType, attrs["cell_activation"] or "NONE")
    options["FusedActivationFunction"] = activation
    options["AsymmetricQuantizeInputs"] = attrs["asymmetric_inputs"]
    is_float = layer.case.inputs["x"].dtype.is_float
    versions = {"INT8": 3 if attrs["asymmetric_inputs"] else 2} if is_float else {}
    is_quantized = not is_float and layer.case.inputs["output_state"].scale is not None
    intermediates = _add_intermediates(layer) if is_quantized else ()
    layer.emit(_LSTM, inputs, _LSTM_TABLE, options, versions=versions, intermediates=intermediates)
