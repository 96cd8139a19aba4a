"""Converts one Operation to a CaseNode. The operators register their conversions here."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import Axes, CaseNode, create_placeholder
from acl_explore.core.types.dtypes import F32, QSYMM8_PER_CHANNEL, DType, TensorType, as_dtype
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.onnx.operation import Operand, Operation, Value
from acl_explore.networks.onnx.reader import get_dtype
from acl_explore.runtimes.onnx_reference.node_attributes import Form, OnnxSource

type Conversion = Callable[[CaseBuilder], CaseNode]

CONVERSIONS: dict[str, Conversion] = {}  # by ONNX operator


def register_conversion(*ops: str) -> Callable[[Conversion], Conversion]:
    """Return a decorator for a conversion. It raises NotModelled if no Case is equivalent."""

    def register(conversion: Conversion) -> Conversion:
        CONVERSIONS.update(dict.fromkeys(ops, conversion))
        return conversion

    return register


@cache
def _find_quantized_dtype(storage: np.dtype, has_offset: bool) -> DType:
    return as_dtype(storage, True, has_offset)


def get_channels_last_axes(rank: int) -> Axes:
    return 0, *range(2, rank), 1


def describe_source(operation: Operation, opset: int, **fields: Any) -> dict[str, OnnxSource]:
    """Return the `attributes` of the node for `operation`."""
    operands = *operation.inputs[:2], *operation.outputs
    has_zero_points = all(operand.zero_point for operand in operands if operand.scale)
    return {"onnx": OnnxSource(operation.op, operation.form, opset, has_zero_points, **fields)}


class CaseBuilder:
    """Collects a case's inputs. Every input's shape and dtype, and every scale, is known."""

    def __init__(self, operation: Operation, values: Mapping[str, Value], opset: int) -> None:
        self.operation, self.values, self.opset = operation, values, opset
        self.attributes = operation.attributes
        self.inputs: dict[str, Tensor] = {}
        self._sources: dict[str, int] = {}
        self._input_axes: dict[str, Axes] = {}

    def has_input(self, index: int) -> bool:
        return index < len(self.operation.inputs) and bool(self.operation.inputs[index].name)

    def get_value(self, index: int) -> Value:
        if not self.has_input(index):
            raise ValueError(f"input {index} is missing")
        return self.values[self.operation.inputs[index].name]

    def get_shape(self, index: int) -> Shape:
        return self.get_value(index).shape or ()

    def get_constant(self, index: int) -> np.ndarray:
        if (data := self.get_value(index).data) is None:
            raise NotModelled(f"input {index} is not a constant")
        return data

    def get_parameters(self, operand: Operand) -> tuple[np.ndarray, np.ndarray]:
        """Return the operand's scale (default 1) and its zero point (default 0) as int32."""
        scale, zero_point = (
            self.values[name].data if name else np.array(default)
            for name, default in ((operand.scale, np.float32(1)), (operand.zero_point, 0))
        )
        assert scale is not None and zero_point is not None
        if np.any((offset := zero_point.astype(np.int32)) != zero_point.astype(np.float64)):
            raise NotModelled("a zero point is not an integer")
        return scale, offset

    def create_type(self, operand: Operand, storage: Any, axes: Axes | None = None) -> TensorType:
        """Return the type of a quantised operand after it is transposed by `axes`."""
        scale, offset = self.get_parameters(operand)
        if scale.dtype != np.float32 and self.operation.op != "DequantizeLinear":
            raise NotModelled(f"a scale is {scale.dtype}")
        dtype = _find_quantized_dtype(np.dtype(storage), bool(offset.any()))
        scale = scale.astype(np.float32)
        if np.dtype(dtype.storage) != storage or not dtype.allows_scale:
            raise NotModelled(f"there is no quantised type for {storage}")
        if scale.size == 1 and np.ptp(offset) == 0:
            return dtype(scale.item(), int(offset.flat[0]))
        scale, offset = np.broadcast_arrays(scale, offset)
        axis = operand.axis if axes is None else axes.index(operand.axis % len(axes))
        if operand.block_size:
            if axes is not None:
                scale, offset = scale.transpose(axes), offset.transpose(axes)
            return dtype(scale, offset, axis, operand.block_size)
        is_symmetric = storage == np.int8 and not offset.any()
        return (QSYMM8_PER_CHANNEL if is_symmetric else dtype)(scale, offset, axis)

    def get_input_type(self, index: int, axes: Axes | None = None) -> TensorType:
        """Return a quantised operand's type, or F32."""
        operand, value = self.operation.inputs[index], self.get_value(index)
        if operand.scale:
            return self.create_type(operand, value.dtype, axes)
        if value.dtype != np.float32:
            raise NotModelled(f"input {index} is {value.dtype}")
        return F32()

    def get_code_type(self, index: int = 0) -> TensorType:
        """Return the type of an operand that is only copied or compared, so may lack a scale."""
        value = self.get_value(index)
        if self.operation.inputs[index].scale or value.dtype == np.float32:
            type = self.get_input_type(index)
        elif value.dtype in (np.uint8, np.int8):
            type = value.type if value.type and value.type.scale else TensorType(value.dtype, 1)
        else:
            raise NotModelled(f"input {index} is {value.dtype}")
        if type.axis is not None:
            raise NotModelled(f"input {index} has per-axis scales")
        return type

    def get_output_type(self, axes: Axes | None = None) -> TensorType:
        """Return the output's quantised type, or F32."""
        output = self.operation.outputs[0]
        if not output.scale:
            return F32()
        return self.create_type(output, get_output_storage(self.operation, self.values), axes)

    def bind(
        self,
        name: str,
        index: int,
        axes: Axes | None = None,
        shape: Shape | None = None,
        type: TensorType | None = None,
        is_broadcast: bool = False,
    ) -> None:
        """Make operand `index` the input `name`, transposed by `axes` and reshaped to `shape`.

        With `is_broadcast`, a constant may have fewer axes than `axes`.
        """
        value, type = self.get_value(index), type or self.get_input_type(index, axes)
        file_shape = self.get_shape(index)
        if is_broadcast and axes:
            if type.axis is not None:
                raise NotModelled(f"input {index} has per-axis scales")
            file_shape = (1,) * (len(axes) - len(file_shape)) + file_shape
        if axes is not None and len(axes) != len(file_shape):
            raise ValueError(f"input {index} has shape {file_shape}; expected {len(axes)} axes")
        if shape is None:
            shape = file_shape if axes is None else tuple(file_shape[axis] for axis in axes)
        if value.data is not None:
            data = value.data if axes is None else value.data.reshape(file_shape).transpose(axes)
            self.inputs[name] = Tensor(data.reshape(shape), type)
            return
        type.check_shape(shape)
        self.inputs[name], self._sources[name] = create_placeholder(shape, type), value.index
        if axes is not None:
            self._input_axes[name] = axes

    def build(
        self,
        op: str,
        attrs: Mapping[str, Any] | None = None,
        axes: Axes | None = None,
        shape: Shape | None = None,
        type: TensorType | None = None,
        **source_fields: Any,
    ) -> CaseNode:
        """Return the node. Its result, reshaped to `shape`, is the output transposed by `axes`."""
        operation, attrs = self.operation, dict(attrs or {})
        if operation.activation:
            if "activation" in attrs:
                raise NotModelled("an activation follows another")
            attrs["activation"] = operation.activation
        case = Case(op, self.inputs, type or self.get_output_type(axes), attrs)
        if case.shape_error:
            raise ValueError(case.shape_error)
        node = CaseNode.from_case(
            operation.name,
            case,
            self._sources,
            self.values[operation.outputs[0].name].index,
            attributes=describe_source(operation, self.opset, **source_fields),
            input_axes=self._input_axes,
            output_axes=None if axes is None else tuple(np.argsort(axes).tolist()),
        )
        return node if shape in (None, case.shape) else replace(node, output_shape=shape)


def get_output_storage(operation: Operation, values: Mapping[str, Value]) -> np.dtype | None:
    """Return the dtype of a quantised output's codes; None if it is unknown."""
    output = operation.outputs[0]
    if output.zero_point:
        return values[output.zero_point].dtype
    if operation.form is Form.QLINEAR:
        return values[operation.inputs[-1 if operation.op == "Where" else 0].name].dtype
    return get_dtype(output.element_type) or np.dtype(np.uint8)
