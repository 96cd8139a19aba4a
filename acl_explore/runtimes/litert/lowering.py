"""Rejects the nodes of a .tflite file for the fields that a Case does not hold."""

from collections.abc import Iterator
from dataclasses import replace

from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import CaseNode, FunctionNode, Node, OpaqueNode
from acl_explore.core.runtime import Runtime
from acl_explore.core.validation import Check
from acl_explore.runtimes.litert import OPTIMISED, REFERENCE
from acl_explore.runtimes.litert.common import WEIGHTED_OPS
from acl_explore.runtimes.litert.file_records import (
    IS_INVALID_KEY,
    FileNode,
    FileTensor,
    get_file_node,
)
from acl_explore.runtimes.litert.layer_rules import requires_bias_scale
from acl_explore.runtimes.litert.rules import check_bias_scale

# The newest version of each builtin operator that the interpreter resolves.
_OPERATORS_BY_MAX_VERSION = {
    1: "RELU_N1_TO_1 RELU_0_TO_1 RESHAPE EXPAND_DIMS HARD_SWISH CONV_3D PRELU NEG SQUARE",
    2: "SQUEEZE DIV EXP SQRT LEAKY_RELU SQUARED_DIFFERENCE DEPTH_TO_SPACE SPACE_TO_DEPTH",
    3: "AVERAGE_POOL_2D MAX_POOL_2D LOGISTIC TANH RELU RELU6 MEAN SUM REDUCE_MAX REDUCE_MIN "
    "ARG_MAX ARG_MIN RSQRT GELU FLOOR_DIV TILE SPLIT_V",
    4: "SOFTMAX SVDF UNIDIRECTIONAL_SEQUENCE_LSTM MAXIMUM MINIMUM RESIZE_BILINEAR "
    "RESIZE_NEAREST_NEIGHBOR BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND",
    5: "SUB SPLIT PACK ABS TRANSPOSE_CONV",
    6: "ADD PAD PADV2 QUANTIZE UNPACK GATHER_ND BATCH_MATMUL",
    7: "CONCATENATION DEPTHWISE_CONV_2D",
    8: "CONV_2D MUL GATHER SLICE STRIDED_SLICE",
    9: "TRANSPOSE",
    10: "DEQUANTIZE CAST",
    17: "FULLY_CONNECTED",
}
_MAX_VERSIONS = {
    name: version for version, names in _OPERATORS_BY_MAX_VERSION.items() for name in names.split()
}
_TYPE_CODES = {"INT32": 2, "INT64": 4}  # of the QuantizedBiasType option; 0 means not set
OTHER_INTERPRETERS: set[Runtime] = set()  # they inherit LiteRT's kernels, but not its file rules


@REFERENCE.lowers
def apply_file_rules(graph: Graph, runtime: Runtime) -> Graph:
    """Add the reasons for which the interpreter or a kernel's Prepare rejects each node."""
    if OTHER_INTERPRETERS.intersection(runtime.get_inheritance_chain()):
        return graph
    is_optimised = OPTIMISED in runtime.get_inheritance_chain()

    def check_node(node: Node) -> list[Node]:
        if (file_node := get_file_node(node)) is None:
            return [node]
        reasons = list_reasons(check_loading(file_node))
        if isinstance(node, CaseNode):
            reasons += list_reasons(_check_preparation(node, file_node, is_optimised))
        elif isinstance(node, OpaqueNode):
            if node.attributes.get(IS_INVALID_KEY):
                reasons += (f"Needs: a valid {node.op}. Found: {node.reason}.",)
            if reasons:  # a run would leave out an opaque node, not fail on it
                node = FunctionNode(node.name, node.op, node.sources, node.outputs, lambda _: ())
        return [replace(node, rejections=(*node.rejections, *reasons)) if reasons else node]

    return graph.rewrite_nodes(check_node)


def list_reasons(*checks: Iterator[Check]) -> tuple[str, ...]:
    """Return the reasons of the checks that fail."""
    return tuple(check.reason for group in checks for check in group if not check.passed)


def check_loading(node: FileNode) -> Iterator[Check]:
    """The checks of InterpreterBuilder, which precede any delegate."""
    max_version = _MAX_VERSIONS.get(node.name, node.version)
    rule = f"the version of {node.name} is from 1 to {max_version}"
    yield Check(rule, 1 <= node.version <= max_version, f"it is {node.version}")
    for tensor in node.tensors:
        if len(tensor.scales):
            yield _check_quantization(tensor)
        if tensor.is_variable:
            has_data = tensor.data is not None and tensor.data.size > 0
            yield Check("a variable has no buffer", not has_data, f"{tensor.name!r} has one")


def _check_quantization(tensor: FileTensor) -> Check:
    count, shape, axis = len(tensor.scales), tensor.shape, tensor.axis
    fits_shape = not shape or (axis < len(shape) and count in (1, shape[max(axis, 0)]))
    return Check(
        "a tensor has as many zero points as scales: one, or one for each index of an existing "
        "quantized_dimension",
        len(tensor.offsets) == count and axis >= 0 and fits_shape,
        f"{tensor.name!r} of shape {shape} has {count} scales, {len(tensor.offsets)} zero points "
        f"and quantized_dimension {axis}",
    )


def _check_preparation(node: CaseNode, file_node: FileNode, is_optimised: bool) -> Iterator[Check]:
    is_transposed = file_node.name == "TRANSPOSE_CONV"  # its inputs: shape, weights, x, bias
    if node.op not in WEIGHTED_OPS and not is_transposed:
        return
    x, weights, bias = map(file_node.get_input, (2, 1, 3) if is_transposed else (0, 1, 2))
    case, out = node.cases[0], file_node.outputs[0]
    assert x is not None and weights is not None
    has_bias_operand = file_node.name == "DEPTHWISE_CONV_2D" and len(file_node.inputs) == 3
    if file_node.name == "CONV_2D" or has_bias_operand:
        yield Check(
            f"{file_node.name} has a bias", bias is not None, "it has none", "a bias of zeros"
        )
    elif file_node.name == "DEPTHWISE_CONV_2D" and is_optimised and x.type != "INT16":
        yield Check("it has a bias (or the optimised kernel crashes)", bias is not None)
    if x.type == out.type == "INT16":
        yield Check("an int16 layer has an options table", bool(file_node.options))
    if bias is None:
        return
    unchecked_types = ("FLOAT32", "UINT8") if is_transposed else ("FLOAT32",)
    if file_node.name != "FULLY_CONNECTED" and x.type not in unchecked_types:
        yield Check("the bias's zero point is 0", bias.offset == 0, f"it is {bias.offset}")
    if file_node.name == "DEPTHWISE_CONV_2D":
        yield Check("the bias has 1 dimension", len(bias.shape) == 1, f"its shape is {bias.shape}")
    if requires_bias_scale(case) and x.scale and weights.scale and out.scale:
        yield check_bias_scale(x.scale, weights.scale, bias.scale, out.scale)
    if x.type == "INT16" and (code := file_node.get_option("QuantizedBiasType")):
        rule = "the bias has the type that quantized_bias_type names"
        yield Check(rule, _TYPE_CODES.get(bias.type) == code, f"it is {bias.type}")
