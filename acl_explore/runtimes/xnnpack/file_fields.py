"""The fields of a .tflite file, outside a Case, that decide whether XNNPACK runs a node."""

from collections.abc import Callable, Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.types.dtypes import QASYMM8
from acl_explore.core.validation import Check
from acl_explore.runtimes.litert.file_records import FileNode, FileTensor
from acl_explore.runtimes.xnnpack.delegate import MAX_RANK, is_normal

type FieldCheck = Callable[[FileNode], str]

_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_FIELD_CHECKS: dict[str, FieldCheck] = {}


def register_field_check(*names: str) -> Callable[[FieldCheck], FieldCheck]:
    """Return a decorator for a function that says why the delegate leaves a node, or gives "".

    `names` are the schema's names of builtin operators.
    """

    def register(check: FieldCheck) -> FieldCheck:
        _FIELD_CHECKS.update(dict.fromkeys(names, check))
        return check

    return register


def find_blocking_field(node: FileNode) -> str:
    """Return the field that keeps the delegate from a node whose case it supports, or ""."""
    weights = (
        node.get_input(1) if node.name in (*_LAYERS, "TRANSPOSE_CONV", "BATCH_MATMUL") else None
    )
    for tensor in node.tensors:
        is_exempt = tensor is weights and tensor.type == "INT8"
        if (
            tensor.type in ("INT8", "UINT8")
            and len(tensor.scales) == 1
            and tensor.axis
            and not is_exempt
        ):
            return f"{tensor.name!r} has one scale but quantized_dimension {tensor.axis}"
    return _FIELD_CHECKS[node.name](node) if node.name in _FIELD_CHECKS else ""


def find_rank_mismatch(tensor: FileTensor | None, min_rank: int, max_rank: int = MAX_RANK) -> str:
    """Return why the declared shape of `tensor` is not accepted, or ""."""
    if tensor is None or (min_rank <= len(tensor.shape) <= max_rank and 0 not in tensor.shape):
        return ""
    return f"{tensor.name!r} is declared with shape {tensor.shape}"


def find_invalid_bias(bias: FileTensor) -> str:
    """Return why the quantisation parameters of an int32 `bias` are not accepted, or ""."""
    if bias.type != "INT32":
        return ""
    if not len(bias.scales) or not is_normal(np.asarray(bias.scales)):
        return "its bias has no positive, normal scale"
    return "its bias has a zero point or a quantized_dimension" if bias.offset or bias.axis else ""


def find_nonconstant_integers(tensor: FileTensor | None, description: str) -> str:
    """Return why an operand is not an INT32 constant of the file, or ""."""
    is_valid = tensor is not None and tensor.type == "INT32" and tensor.data is not None
    return "" if is_valid else f"its {description} is not an INT32 constant"


@register_field_check("CONV_2D", "DEPTHWISE_CONV_2D")
def _check_convolution(node: FileNode) -> str:
    x, weights, bias = (node.get_input(position) for position in range(3))
    if bias is None or weights is None:
        return "it has no bias"
    if node.name == "DEPTHWISE_CONV_2D":
        multiplier = node.get_option("DepthMultiplier")
        if multiplier <= 0 or weights.shape[-1] % multiplier:
            return f"its depth_multiplier is {multiplier}"
    mismatches = (find_rank_mismatch(tensor, 4, 4) for tensor in (x, weights, node.outputs[0]))
    return (
        next(filter(None, mismatches), "")
        or find_rank_mismatch(bias, 1, 1)
        or find_invalid_bias(bias)
    )


@register_field_check("FULLY_CONNECTED")
def _check_fully_connected(node: FileNode) -> str:
    if node.version == 8:
        return "its version is 8, which is for sparse weights"
    bias = node.get_input(2)
    return find_rank_mismatch(node.get_input(1), 2, 2) or (find_invalid_bias(bias) if bias else "")


@register_field_check("MEAN")
def check_reduction_axes(node: FileNode) -> str:
    axes = node.get_input(1)
    if axes is not None and (len(axes.shape) > 1 or np.prod(axes.shape) > MAX_RANK):
        return f"its axes have shape {axes.shape}"
    return find_nonconstant_integers(axes, "list of axes")


@register_field_check("PAD")
def _check_pad(node: FileNode) -> str:
    if len(node.inputs) != 2:
        return "it has a third input"
    mismatch = find_rank_mismatch(node.inputs[0], 1) or find_rank_mismatch(node.outputs[0], 1)
    return mismatch or find_nonconstant_integers(node.inputs[1], "padding")


@register_field_check("PADV2", "SQUEEZE", "EXPAND_DIMS", "SPLIT_V", "PACK", "UNPACK")
def _check_unsupported_operator(node: FileNode) -> str:
    return f"it is a {node.name}"


def check_delegated_node(node: FileNode, case: Case) -> Iterator[Check]:
    """XNNPACK's rules for the fields of a node that the delegate has taken."""
    if node.name == "DEPTHWISE_CONV_2D":
        multiplier = node.get_option("DepthMultiplier")
        expected = case.shape[-1] // case.inputs["x"].shape[-1]
        rule = "depth_multiplier is the weights' channel count over x's"
        yield Check(rule, multiplier == expected, f"it is {multiplier}", f"{expected}")
    if node.name not in _LAYERS or (bias := node.get_input(2)) is None or bias.type != "INT32":
        return
    yield Check("the bias's zero points are 0", not np.any(bias.offsets))
    if node.name != "FULLY_CONNECTED" or case.output.dtype is QASYMM8:
        weights = node.inputs[1]
        assert weights is not None
        actual = f"they have {len(bias.scales)} and {len(weights.scales)}"
        passed = len(bias.scales) == len(weights.scales)
        yield Check("the bias has as many scales as the weights", passed, actual)
