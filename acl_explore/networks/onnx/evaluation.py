"""Shape inference and evaluation of standard nodes, by the `onnx` package."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import Operands
from acl_explore.core.types.shapes import Shape
from acl_explore.networks.onnx.float32_functions import Function, find_function
from acl_explore.networks.onnx.operation import DEQUANTIZE, QUANTIZE, Value, get_attributes, get_op
from acl_explore.networks.onnx.reader import Declaration, parse_declaration

# Each output element is a copy of an element of the first input.
MOVEMENT_OPS = frozenset({
    "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity",
    "Reshape", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze",
})  # fmt: skip
# IEEE 754 fixes the float32 results.
_EXACT_OPS = MOVEMENT_OPS | {
    "Abs", "Add", "ArgMax", "ArgMin", "Cast", "CastLike", "Ceil", "Clip", "Concat", "Constant",
    "ConstantOfShape", "DequantizeLinear", "Div", "Dropout", "DynamicQuantizeLinear", "Equal",
    "Floor", "Greater", "GreaterOrEqual", "HardSigmoid", "IsInf", "IsNaN", "LeakyRelu", "Less",
    "LessOrEqual", "Max", "MaxPool", "Min", "Mul", "Neg", "NonZero", "Pad", "PRelu",
    "QuantizeLinear", "ReduceMax", "ReduceMin", "Relu", "Round", "Shape", "Sign", "Size", "Sqrt",
    "Sub", "Trilu", "Where",
}  # fmt: skip
# Their results on integers depend on the runtime's kernels.
_KERNEL_DEPENDENT_OPS = ("QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger", "Resize")
_RANDOM_OPS = ("Bernoulli", "Multinomial")
_MAX_INFERENCE_CONSTANT_SIZE = 64  # a shape, axes or scales
_CONVERSION_OPSET = 25  # the evaluator lacks the first versions of DequantizeLinear


def describe_unsupported(node: onnx.NodeProto, opset: int) -> str:
    """Return why `node` cannot be evaluated, or ""."""
    if not onnx.defs.has(op := get_op(node), _get_opset(node, opset)):
        return f"{op} is not a standard operator of opset {opset}"
    if any(attribute.type == onnx.AttributeProto.GRAPH for attribute in node.attribute):
        return f"{op} has a subgraph"
    if op.startswith("Random") or op in _RANDOM_OPS:
        return f"{op} is random"
    types = (t for output in _get_schema(op, opset).outputs for t in output.types)
    is_numeric = any(t.startswith("tensor(") and "string" not in t for t in types)
    return "" if is_numeric else f"{op}'s output is not a numeric tensor"


def _get_opset(node: onnx.NodeProto, opset: int) -> int:
    return _CONVERSION_OPSET if node.op_type in (QUANTIZE, DEQUANTIZE) else opset


@cache
def _get_schema(op: str, opset: int) -> onnx.defs.OpSchema:
    return onnx.defs.get_schema(op, _CONVERSION_OPSET if op in (QUANTIZE, DEQUANTIZE) else opset)


def _create_type(dtype: np.dtype, shape: Shape | None) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)


def infer_outputs(
    node: onnx.NodeProto, values: Mapping[str, Value], opset: int
) -> dict[str, Declaration]:
    """Return what follows from `values` for each output. Raises ValueError for an invalid node."""
    types, constants = {}, {}
    for name in filter(None, node.input):
        if (value := values.get(name)) is None:
            raise ValueError(f"{name!r} is not a valid input of {node.op_type}")
        if value.dtype is None:
            return {}
        types[name] = _create_type(value.dtype, value.shape)
        if value.data is not None and value.data.size <= _MAX_INFERENCE_CONSTANT_SIZE:
            constants[name] = numpy_helper.from_array(value.data)
    schema, opsets = _get_schema(node.op_type, opset), [helper.make_opsetid("", opset)]
    try:
        outputs = shape_inference.infer_node_outputs(schema, node, types, constants, None, opsets)
    except (shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError) as error:
        raise ValueError(" ".join(str(error).split())) from error
    return {name: parse_declaration(type) for name, type in outputs.items()}


def is_exact(node: onnx.NodeProto, inputs: Sequence[Value], outputs: Sequence[Value]) -> bool:
    """Return whether every conforming implementation gives the evaluator's bits."""
    dtypes = [value.dtype for value in (*inputs, *outputs)]
    if node.op_type == "Resize":
        return is_replication(node, inputs[0].shape, outputs[0].shape)
    if node.op_type in _EXACT_OPS:  # a library may compute float16 in float32
        return node.op_type in MOVEMENT_OPS or all(dtype != np.float16 for dtype in dtypes)
    is_integer = all(dtype is not None and dtype.kind in "biu" for dtype in dtypes)
    return is_integer and node.op_type not in _KERNEL_DEPENDENT_OPS


def is_replication(node: onnx.NodeProto, before: Shape | None, after: Shape | None) -> bool:
    """Return whether a Resize selects nearest neighbours, with whole scale factors."""
    if get_attributes(node).get("mode", "nearest") != "nearest" or not before or not after:
        return False
    return all(m and n % m == 0 for m, n in zip(before, after, strict=True))


class NodeFunction:
    """A FunctionNode's function: evaluates `nodes` in order, on operands keyed by tensor name."""

    def __init__(self, nodes: Sequence[onnx.NodeProto], opset: int) -> None:
        self._nodes = [(node, tuple(node.input), tuple(node.output)) for node in nodes]
        self._opset = opset
        self._functions: dict[tuple[Any, ...], Function] = {}  # by output names and input dtypes

    @np.errstate(all="ignore")
    def __call__(self, operands: Operands) -> list[np.ndarray]:
        arrays: dict[str, Any] = dict(operands)
        for node, input_names, output_names in self._nodes:
            inputs = [arrays[name] if name else None for name in input_names]
            key = output_names, *[x is not None and x.dtype for x in inputs]
            try:
                if key not in self._functions:
                    function = find_function(node, inputs) or self._create_evaluator(node, arrays)
                    self._functions[key] = function
                outputs = self._functions[key](*inputs)
            except NotImplementedError as error:
                raise NotModelled(
                    f"the onnx package cannot evaluate {node.op_type}: {error}"
                ) from error
            except Exception as error:  # the evaluator reports invalid input with any exception
                cause = error.__cause__ or error
                raise ValueError(
                    f"{node.op_type} failed: {cause or type(cause).__name__}"
                ) from error
            arrays.update(zip(output_names, map(np.asarray, outputs), strict=False))
        return [arrays[name] for name in output_names if name]

    def _create_evaluator(self, node: onnx.NodeProto, arrays: Operands) -> Function:
        standard_node = onnx.NodeProto()
        standard_node.CopyFrom(node)
        standard_node.domain = ""
        names = dict.fromkeys(filter(None, node.input))
        inputs = [helper.make_value_info(n, _create_type(arrays[n].dtype, None)) for n in names]
        graph = helper.make_graph([standard_node], "node", inputs, [])
        evaluator: Any = ReferenceEvaluator(graph, {"": _get_opset(node, self._opset)})
        return evaluator.rt_nodes_[0].run
