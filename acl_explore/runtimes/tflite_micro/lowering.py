"""The fields of a .tflite file that a Case does not hold, as TFLite Micro reads them.

Its loader checks neither operator versions nor quantized_dimension, and it resizes no tensor.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import CaseNode, DeferredNode, FunctionNode, Node, OpaqueNode
from acl_explore.core.runtime import Runtime
from acl_explore.core.types.dtypes import S32
from acl_explore.core.types.tensor import Tensor
from acl_explore.core.validation import Check
from acl_explore.runtimes.litert.file_records import FileNode, get_file_node
from acl_explore.runtimes.litert.lowering import OTHER_INTERPRETERS, list_reasons
from acl_explore.runtimes.litert.rules import check_bias_scale
from acl_explore.runtimes.tflite_micro import TFLITE_MICRO, svdf
from acl_explore.runtimes.tflite_micro.common import (
    UP_TO_INT16,
    check_max_rank,
    check_storage,
)
from acl_explore.runtimes.tflite_micro.layers import requires_bias_scale

_INT32_TYPE_CODE = 2  # of the QuantizedBiasType option
_MAX_RANKS = {"STRIDED_SLICE": 4, "SLICE": 5}
_CONSTANT_POSITIONS = {
    **dict.fromkeys(("PAD", "PADV2", "TRANSPOSE", "EXPAND_DIMS"), (1,)),
    **dict.fromkeys(("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), (1,)),
    "STRIDED_SLICE": (1, 2, 3),
    "SPLIT": (0,),
    "SPLIT_V": (2,),
}

OTHER_INTERPRETERS.add(TFLITE_MICRO)


@TFLITE_MICRO.lowers
def apply_file_rules(graph: Graph, runtime: Runtime) -> Graph:
    """Reject, adjust or leave out each node, according to its record in the file."""

    def lower_node(node: Node) -> Node:
        if (file_node := get_file_node(node)) is None:
            return node
        reasons = list_reasons(_check_constant_operands(file_node))
        if isinstance(node, CaseNode):
            reasons += list_reasons(_check_preparation(node, file_node))
        if reasons:
            if not isinstance(node, CaseNode):  # a run would leave it out or resolve it first
                node = FunctionNode(node.name, node.op, node.sources, node.outputs, lambda _: ())
            return replace(node, rejections=(*node.rejections, *reasons))
        if isinstance(node, DeferredNode):  # its shape operand is ignored, for the declared shape
            shapes = dict.fromkeys(node.value_operands, np.array(file_node.outputs[0].shape))
            resolve = node.resolve
            return replace(
                node, resolve=lambda operands: lower_node(resolve({**operands, **shapes}))
            )
        if not isinstance(node, CaseNode):
            return node
        if reason := _find_misread_field(graph, node, file_node):
            return OpaqueNode(node.name, node.op, node.sources, node.outputs, reason)
        return _apply_bias_type(node, file_node)

    return graph.rewrite_nodes(lambda node: [lower_node(node)])


def _check_constant_operands(file_node: FileNode) -> Iterator[Check]:
    """An operand that the importer has folded from SHAPE results is not a constant in the file."""
    for position in _CONSTANT_POSITIONS.get(file_node.name, ()):
        if (tensor := file_node.get_input(position)) is not None:
            rule = f"input {position} of {file_node.name} is a constant"
            yield Check(rule, tensor.data is not None, f"{tensor.name!r} is computed")


def _check_preparation(node: CaseNode, file_node: FileNode) -> Iterator[Check]:
    case = node.cases[0]
    if file_node.name in _MAX_RANKS:
        yield check_max_rank(case, _MAX_RANKS[file_node.name])
    if file_node.name == "EXPAND_DIMS":
        yield check_storage("x", case.output.dtype, UP_TO_INT16)
    if file_node.name == "FULLY_CONNECTED" and requires_bias_scale(case):
        x, weights, bias, out = (tensor.scale for tensor in file_node.tensors)
        yield check_bias_scale(x, weights, bias, out)
    if file_node.name == "SVDF" and case.dtypes[0].is_quantized and not case.shape_error:
        yield from (svdf.check_bias_scale(case, t.scale) for t in file_node.inputs[3:4] if t)
    if node.op == "lstm":
        count = len(file_node.inputs)
        yield Check("the operator has 24 inputs", count == 24, f"it has {count}")
    if node.op in ("reduce_sum", "reduce_max", "mean", "arg_max") and (axes := file_node.inputs[1]):
        yield Check("the axes are INT32", axes.type == "INT32", f"they are {axes.type}")


def _find_misread_field(graph: Graph, node: CaseNode, file_node: FileNode) -> str:
    """Return why the kernel may compute something other than the node's case, or ""."""
    case = node.cases[0]
    if file_node.name == "DEPTHWISE_CONV_2D" and not case.shape_error:
        actual = file_node.get_option("DepthMultiplier")
        if actual * case.inputs["x"].shape[-1] != case.shape[-1]:
            return f"TFLite Micro uses depth_multiplier={actual}, which the shapes contradict"
    if file_node.name == "STRIDED_SLICE":
        begin = file_node.get_input(1)
        is_complete = begin is not None and begin.shape == (len(case.inputs["x"].shape),)
        if not is_complete or any(map(file_node.get_option, ("EllipsisMask", "NewAxisMask"))):
            return "TFLite Micro reads one slice for each axis, with no ellipsis or new axis"
    for index, tensor in zip(node.outputs, file_node.outputs, strict=True):
        shape = graph.tensors[index].shape
        if shape is not None and _remove_ones(shape) != _remove_ones(tensor.shape):
            return f"TFLite Micro keeps the file's output shape, {tensor.shape}, not {shape}"
    return ""


def _remove_ones(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]


def _apply_bias_type(node: CaseNode, file_node: FileNode) -> CaseNode:
    """Without a bias, quantized_bias_type selects an int16 layer's accumulator width."""
    case = node.cases[0]
    has_int32_sums = file_node.get_option("QuantizedBiasType") == _INT32_TYPE_CODE
    if not has_int32_sums or "bias" in case.inputs or case.dtypes[0].storage is not np.int16:
        return node
    return replace(node, cases=(case.replace(bias=Tensor(np.zeros(case.shape[-1:]), S32)),))
