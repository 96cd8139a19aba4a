"""Merges an operator with the DequantizeLinear nodes before it and the QuantizeLinear after it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx

from acl_explore.core.errors import NotModelled
from acl_explore.networks.onnx.case_builder import CONVERSIONS, CaseBuilder, get_output_storage
from acl_explore.networks.onnx.evaluation import MOVEMENT_OPS
from acl_explore.networks.onnx.normalization import find_consumers
from acl_explore.networks.onnx.operation import (
    DEQUANTIZE,
    QUANTIZE,
    Operand,
    Operation,
    Value,
    get_attributes,
    get_op,
    parse_operation,
)
from acl_explore.networks.onnx.operators.elementwise import find_activation, get_clip_range
from acl_explore.networks.onnx.reader import ModelFile
from acl_explore.runtimes.onnx_reference.node_attributes import Form

_LAYER_OPS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_VARIADIC_OPS = ("Add", "Sub", "Mul", "PRelu", "Concat")
_CLIPPABLE_OPS = (*_LAYER_OPS, "Add", "Sub", "Mul", "AveragePool", "MaxPool")


class GroupFinder:
    """`values` is the importer's table, which grows. `dequantized` holds each DQ seen so far."""

    def __init__(self, model: ModelFile, values: Mapping[str, Value]) -> None:
        self._model, self._values, self._consumers = model, values, find_consumers(model.nodes)
        self.dequantized: dict[str, Operation] = {}

    def find_group(self, operation: Operation) -> tuple[Operation, list[str]] | None:
        """Return the group around a plain `operation`, and the float tensors that it absorbs."""
        op, attributes = operation.op, operation.attributes
        inputs = [self._get_codes(operand) for operand in operation.inputs]
        if operation.form is not Form.PLAIN or op == DEQUANTIZE or not inputs:
            return None
        if op == QUANTIZE:
            return (
                (replace(operation, inputs=inputs, form=Form.QDQ), []) if inputs[0].scale else None
            )
        is_copy = op in MOVEMENT_OPS or (
            op == "Resize"
            and attributes.get("mode", "nearest") == "nearest"
            and attributes.get("coordinate_transformation_mode") != "tf_crop_and_resize"
        )
        if is_copy:
            return self._find_copy_group(operation, inputs[0])
        count = len(inputs) if op in _VARIADIC_OPS else 2 if op in _LAYER_OPS else 1
        is_weight_only = op == "MatMul" and inputs[-1].block_size and not inputs[0].scale
        if op not in CONVERSIONS or len(operation.outputs) != 1:
            return None
        if not (is_weight_only or all(operand.scale for operand in inputs[:count])):
            return None
        group = replace(operation, inputs=inputs, form=Form.QDQ)
        if not is_weight_only and (quantized := self._absorb_output(group)):
            return quantized
        return (group, []) if op in _LAYER_OPS else None

    def _get_codes(self, operand: Operand) -> Operand:
        """Return the quantised operand behind a DequantizeLinear to float32, else `operand`."""
        if (dequantization := self.dequantized.get(operand.name)) is None:
            return operand
        is_float32 = dequantization.attributes.get("output_dtype", 0) in (0, onnx.TensorProto.FLOAT)
        return (
            dequantization.inputs[0]
            if is_float32 and self._is_constant(dequantization)
            else operand
        )

    def _is_constant(self, conversion: Operation) -> bool:
        """Return whether the scale is a float32 constant, and the zero point a constant."""
        values = [self._values.get(name) for name in conversion.parameter_names]
        arrays = [value.data for value in values if value and value.data is not None]
        return 0 < len(arrays) == len(values) and arrays[0].dtype == np.float32

    def _get_sole_consumer(self, name: str, *ops: str) -> Operation | None:
        nodes = self._consumers[name]
        if len(nodes) != 1 or name in self._model.outputs or nodes[0].input[0] != name:
            return None
        return parse_operation(nodes[0]) if get_op(nodes[0]) in ops else None

    def _find_quantization(self, name: str) -> Operand | None:
        """Return the output of the plain QuantizeLinear that alone reads tensor `name`."""
        if not (quantization := self._get_sole_consumer(name, QUANTIZE)):
            return None
        attributes = get_attributes(quantization.protos[0])
        is_plain = attributes.get("saturate", 1) and not attributes.get("precision")
        return quantization.outputs[0] if is_plain and self._is_constant(quantization) else None

    def _absorb_output(self, group: Operation) -> tuple[Operation, list[str]] | None:
        name = group.outputs[0].name
        if output := self._find_quantization(name):
            return replace(group, outputs=[output]), [name]
        clip = self._get_sole_consumer(name, "Relu", "Clip")
        if not clip or not (output := self._find_quantization(clip.outputs[0].name)):
            return None
        group = replace(group, outputs=[output])
        try:
            bounds = get_clip_range(CaseBuilder(clip, self._values, self._model.opset))
            type = CaseBuilder(group, self._values, self._model.opset).get_output_type()
        except NotModelled, ValueError, KeyError:
            return None
        absorbed_names = [name, clip.outputs[0].name]
        if type.axis is None and not type.dtype.is_float:
            low, high = np.rint(np.array(bounds, np.float32) / np.float32(type.scale)) + type.offset
            if low <= type.dtype.low and high >= type.dtype.high:  # the saturation clips as much
                return group, absorbed_names
        if group.op in _CLIPPABLE_OPS and (activation := find_activation(bounds)):
            return replace(group, activation=activation), absorbed_names
        return None

    def _find_copy_group(
        self, operation: Operation, x: Operand
    ) -> tuple[Operation, list[str]] | None:
        """Return the operator on the codes, if x and every output have the same quantisation."""
        names = [output.name for output in operation.outputs]
        outputs = [output for name in names if (output := self._find_quantization(name))]
        if not x.scale or len(outputs) < len(names):
            return None
        builder = CaseBuilder(operation, self._values, self._model.opset)
        parameters = builder.get_parameters(x)
        for output in outputs:
            storage = get_output_storage(replace(operation, outputs=[output]), self._values)
            pairs = zip(parameters, builder.get_parameters(output), strict=True)
            if storage != self._values[x.name].dtype or not all(
                a.size == b.size == 1 and a.item() == b.item() for a, b in pairs
            ):
                return None
        node = onnx.NodeProto()
        node.CopyFrom(operation.protos[0])
        node.input[0], node.output[:] = x.name, [output.name for output in outputs]
        inputs = [x, *operation.inputs[1:]]
        group = replace(operation, inputs=inputs, outputs=outputs, protos=[node], form=Form.QDQ)
        return group, names
