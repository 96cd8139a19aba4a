"""An Operation: a float operator whose operands may be quantised.

It represents a plain node, a QDQ group and a QLinear operator alike.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnx import helper

from acl_explore.core.types.dtypes import TensorType
from acl_explore.core.types.shapes import Shape
from acl_explore.networks.onnx.graph_builder import CONTRIB
from acl_explore.runtimes.onnx_reference.node_attributes import Form

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
_UNARY_QLINEAR_OPS = ("Sigmoid", "LeakyRelu", "Softmax", "AveragePool", "GlobalAveragePool")


@dataclass(frozen=True)
class Value:
    """What is known about a tensor before the run. None means unknown."""

    index: int
    dtype: np.dtype | None = None
    shape: Shape | None = None
    data: np.ndarray | None = None  # of a constant
    type: TensorType | None = None  # its producer's output type
    is_channels_last: bool = False  # an NCHW view of NHWC memory


@dataclass(frozen=True)
class Operand:
    """The names of a tensor, of its scale and of its zero point; "" if there is none."""

    name: str
    scale: str = ""
    zero_point: str = ""
    axis: int = 1
    block_size: int = 0
    element_type: int = 0  # QuantizeLinear's `output_dtype`


@dataclass(frozen=True)
class Operation:
    """`protos` are standard nodes that compute the same outputs, unless it is a QDQ group."""

    op: str
    name: str
    attributes: Mapping[str, Any]
    inputs: Sequence[Operand]
    outputs: Sequence[Operand]
    protos: Sequence[onnx.NodeProto]
    form: Form = Form.PLAIN
    activation: str | None = field(default=None, kw_only=True)

    @cached_property
    def input_names(self) -> list[str]:
        """The names of the distinct tensors that it reads: the operands, then their parameters."""
        names = *(operand.name for operand in self.inputs), *self.parameter_names
        return list(dict.fromkeys(filter(None, names)))

    @cached_property
    def output_names(self) -> list[str]:
        return [output.name for output in self.outputs if output.name]

    @cached_property
    def parameter_names(self) -> list[str]:
        """The names of the scales and the zero points."""
        operands = *self.inputs, *self.outputs
        return [name for o in operands for name in (o.scale, o.zero_point) if name]


def get_op(node: onnx.NodeProto) -> str:
    """Return the node's operator, prefixed with its domain unless that is the standard one."""
    is_conversion = node.domain == CONTRIB and node.op_type in (QUANTIZE, DEQUANTIZE)
    is_standard = node.domain in ("", "ai.onnx") or is_conversion
    return node.op_type if is_standard else f"{node.domain}.{node.op_type}"


def get_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {k: v.decode(errors="replace") if isinstance(v, bytes) else v for k, v in values.items()}


def parse_operation(node: onnx.NodeProto) -> Operation:
    """Return the operation of one node, with the scales and zero points on their operands."""
    op, attributes = get_op(node), get_attributes(node)
    inputs, outputs = [*map(Operand, node.input)], [*map(Operand, node.output)]
    plain = Operation(op, node.name or node.output[0], attributes, inputs, outputs, [node])
    names, y = [*node.input, *[""] * 9], node.output[0]

    def get_operand(index: int, axis: int = 1) -> Operand:
        return Operand(names[index], names[index + 1], names[index + 2], axis)

    def create_output(scale_index: int) -> list[Operand]:
        return [replace(get_operand(scale_index - 1), name=y)]

    if op in (QUANTIZE, DEQUANTIZE):
        x = replace(
            get_operand(0, attributes.get("axis", 1)), block_size=attributes.get("block_size", 0)
        )
        if op == DEQUANTIZE:
            return replace(plain, inputs=[x])
        output = replace(x, name=y, element_type=attributes.get("output_dtype", 0))
        return replace(plain, inputs=inputs[:1], outputs=[output])
    if op in ("ConvInteger", "MatMulInteger"):
        weights = Operand(names[1], "", names[3], 0 if op == "ConvInteger" else -1)
        return replace(plain, inputs=[Operand(names[0], "", names[2]), weights])

    float_op = node.op_type.removeprefix("QLinear")
    if op in ("QLinearConv", "QLinearMatMul"):
        inputs = [
            get_operand(0),
            get_operand(3, 0 if float_op == "Conv" else -1),
            Operand(names[8]),
        ]
        return replace(
            plain, op=float_op, inputs=inputs, outputs=create_output(6), form=Form.QLINEAR
        )
    if op == f"{CONTRIB}.QGemm":
        weights = get_operand(3, 0 if attributes.get("transB") else 1)
        float_op, inputs = "Gemm", [get_operand(0), weights, Operand(names[6])]
        outputs = create_output(7)
    elif not op.startswith(f"{CONTRIB}.QLinear"):
        return plain
    elif float_op in _UNARY_QLINEAR_OPS:
        inputs, outputs = [get_operand(0)], create_output(3)
    elif float_op in ("Add", "Mul"):
        inputs, outputs = [get_operand(0), get_operand(3)], create_output(6)
    elif float_op == "Where":
        inputs, outputs = [inputs[0], get_operand(1), get_operand(4)], create_output(7)
    elif float_op == "Concat":
        inputs = [*map(get_operand, range(2, len(node.input), 3))]
        outputs = [Operand(y, names[0], names[1])]
    else:
        return plain
    operation = replace(plain, op=float_op, inputs=inputs, outputs=outputs, form=Form.QLINEAR)
    return replace(operation, protos=[*_expand_to_qdq(operation)])


def _expand_to_qdq(operation: Operation) -> Iterator[onnx.NodeProto]:
    """Yield the standard nodes that define one of ONNX Runtime's QLinear operators."""
    (y,), names = operation.outputs, []
    attributes = {k: v for k, v in operation.attributes.items() if k != "opset"}
    if attributes.pop("channels_last", 0) or operation.op in ("Gemm", "Softmax"):
        return  # the float operator would need further nodes
    for index, x in enumerate(operation.inputs):
        names.append(f"{y.name}/input_{index}" if x.scale else x.name)
        if x.scale:
            yield helper.make_node(DEQUANTIZE, [x.name, x.scale, x.zero_point], names[-1:])
    yield helper.make_node(operation.op, names, [f"{y.name}/real"], operation.name, **attributes)
    yield helper.make_node(QUANTIZE, [f"{y.name}/real", y.scale, y.zero_point], [y.name])
