"""Rewrites that keep every value, and let more operators form QDQ groups.

ONNX Runtime makes the same ones before its fusions.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper

from acl_explore.networks.onnx.operation import DEQUANTIZE, QUANTIZE, get_attributes, get_op
from acl_explore.networks.onnx.reader import ModelFile, get_dtype

# Quantisation commutes with these operators.
_TRANSPARENT_OPS = ("MaxPool", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice")


def find_consumers(nodes: Iterable[onnx.NodeProto]) -> dict[str, list[onnx.NodeProto]]:
    """Return the nodes that read each tensor, once for each operand."""
    consumers = defaultdict(list)
    for node in nodes:
        for name in node.input:
            consumers[name].append(node)
    return consumers


def normalize_model(model: ModelFile) -> ModelFile:
    """Return the equivalent model. Its nodes are modified in place."""
    model = replace(model, nodes=[*_remove_redundant_nodes(model)])
    model = replace(model, nodes=[*_propagate_quantization(model)][::-1])
    return replace(model, nodes=[*_propagate_dequantization(model)])


def _remove_redundant_nodes(model: ModelFile) -> Iterator[onnx.NodeProto]:
    """Omit each Identity, each repeated QuantizeLinear, and each Cast of codes to their type."""
    aliases: dict[str, str] = {}
    code_dtypes: dict[str, np.dtype] = {}
    quantizations: dict[object, str] = {}
    for node in model.nodes:
        node.input[:] = [aliases.get(name, name) for name in node.input]
        op, x, y = get_op(node), next(iter(node.input), ""), node.output[0]
        equal_tensor = x if op == "Identity" else ""
        if op == "Cast" and x in code_dtypes:
            is_identity = code_dtypes[x] == get_dtype(get_attributes(node).get("to", 0))
            equal_tensor = x if is_identity else ""
        elif _is_per_tensor(node, QUANTIZE, model):
            scale, zero_point = (model.constants[name] for name in node.input[1:])
            code_dtypes[y] = zero_point.dtype
            key = x, scale.tobytes(), zero_point.tobytes(), zero_point.dtype, str(node.attribute)
            equal_tensor = quantizations.setdefault(key, y)
        if equal_tensor in ("", y) or y in model.outputs:
            yield node
        else:
            aliases[y] = equal_tensor


def _is_per_tensor(node: onnx.NodeProto | None, op: str, model: ModelFile) -> bool:
    """Return whether `node` is `op` on a variable, with a constant scalar scale and zero point."""
    if (
        node is None
        or get_op(node) != op
        or len(node.input) != 3
        or node.input[0] in model.constants
    ):
        return False
    parameters = [model.constants.get(name) for name in node.input[1:]]
    return all(array is not None and array.size == 1 for array in parameters)


def _is_transparent(node: onnx.NodeProto) -> bool:
    return get_op(node) in _TRANSPARENT_OPS and len(node.output) == 1 and bool(node.input)


def _create_pair(
    source: str, destination: str, codes: str, like: onnx.NodeProto
) -> list[onnx.NodeProto]:
    return [
        helper.make_node(QUANTIZE, [source, *like.input[1:]], [codes]),
        helper.make_node(DEQUANTIZE, [codes, *like.input[1:]], [destination]),
    ]


def _propagate_quantization(model: ModelFile) -> Iterator[onnx.NodeProto]:
    """Quantise the input of an operator whose output is quantised. Yields in reverse order."""
    consumers = find_consumers(model.nodes)
    dequantized = {node.output[0] for node in model.nodes if get_op(node) == DEQUANTIZE}
    for node in reversed(model.nodes):
        yield node
        output, readers = node.output[0], consumers[node.output[0]]
        if (
            _is_transparent(node)
            and len(readers) == 1
            and _is_per_tensor(readers[0], QUANTIZE, model)
            and output not in model.outputs
            and node.input[0] not in dequantized
            and node.input[0] not in model.constants
        ):
            source, node.input[0] = node.input[0], f"{output}/input"
            pair = _create_pair(source, node.input[0], f"{output}/input_quantized", readers[0])
            consumers[source] = [pair[0] if other is node else other for other in consumers[source]]
            yield from reversed(pair)


def _propagate_dequantization(model: ModelFile) -> Iterator[onnx.NodeProto]:
    """Requantise the output of an operator whose input is dequantised."""
    consumers = find_consumers(model.nodes)
    producers: dict[str, onnx.NodeProto] = {}
    for node in model.nodes:
        output, nodes = node.output[0], [node]
        if (
            _is_transparent(node)
            and _is_per_tensor(producers.get(node.input[0]), DEQUANTIZE, model)
            and all(get_op(reader) != QUANTIZE for reader in consumers[output])
        ):
            node.output[0] = f"{output}/real"
            nodes += _create_pair(
                node.output[0], output, f"{output}/quantized", producers[node.input[0]]
            )
        producers[output] = nodes[-1]
        yield from nodes
