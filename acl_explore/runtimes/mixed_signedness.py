"""Runs ONNX's uint8 activations with int8 weights on libraries that need one signedness.

Adding 128 to each code and to the offset keeps the real values, as a model converter does.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled, Rejected
from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import CaseNode, FunctionNode, Node, Operands, create_placeholder
from acl_explore.core.runtime import Runtime
from acl_explore.core.types.dtypes import QASYMM8, QASYMM8_SIGNED, TensorType
from acl_explore.core.types.tensor import Tensor
from acl_explore.runtimes import litert
from acl_explore.runtimes.acl import neon, reference


def _flip_type(type: TensorType) -> TensorType:
    if type.dtype is QASYMM8:
        return QASYMM8_SIGNED(type.scale, type.offset - 128)
    return QASYMM8(type.scale, type.offset + 128)


def _flip_codes(codes: np.ndarray) -> np.ndarray:
    return np.asarray((codes.view(np.uint8) ^ 128).view("i1" if codes.dtype == np.uint8 else "u1"))


def _flip_operand(operands: Operands) -> list[np.ndarray]:
    return [_flip_codes(operands["x"])]


def _is_modelled(case: Case, runtime: Runtime) -> bool:
    try:
        case.recipe(runtime)
    except Rejected, NotModelled:
        return False
    return True


@neon.NEON.lowers
@reference.REFERENCE.lowers
@litert.REFERENCE.lowers
def match_signedness(graph: Graph, runtime: Runtime) -> Graph:
    """Convert the weights of each layer that `runtime` cannot run or, failing that, its data."""
    unused_indices = graph.iterate_unused_indices()

    def lower_node(node: Node) -> list[Node]:
        if isinstance(node, CaseNode) and "weights" in node.cases[0].inputs:
            return _convert_layer(node, runtime, unused_indices) or [node]
        return [node]

    return graph.rewrite_nodes(lower_node) if graph.format == "onnx" else graph


def _convert_layer(node: CaseNode, runtime: Runtime, unused_indices: Iterator[int]) -> list[Node]:
    """Return the nodes that replace `node`; none if no conversion is needed or helps."""
    (case,) = node.cases
    x, weights = case.inputs["x"], case.inputs["weights"]
    is_mixed = x.dtype is case.output.dtype is QASYMM8 and weights.data.dtype == np.int8
    if (
        not is_mixed
        or case.output.axis is not None
        or node.sources.keys() != {"x"}
        or _is_modelled(case, runtime)
    ):
        return []
    if weights.type.axis is None:
        converted = case.replace(
            weights=Tensor(_flip_codes(weights.data), _flip_type(weights.type))
        )
        if _is_modelled(converted, runtime):
            notes = (*node.notes, "its weights are converted to uint8")
            return [replace(node, cases=(converted,), notes=notes)]
    placeholder = create_placeholder(x.shape, _flip_type(x.type))
    converted = case.replace(x=placeholder, out=_flip_type(case.output))
    if not _is_modelled(converted, runtime):
        return []
    before, after = next(unused_indices), next(unused_indices)
    notes = (*node.notes, "its input and output are converted to int8")
    return [
        FunctionNode(node.name, "convert", node.sources, (before,), _flip_operand),
        replace(node, cases=(converted,), sources={"x": before}, outputs=(after,), notes=notes),
        FunctionNode(node.name, "convert", {"x": after}, node.outputs, _flip_operand),
    ]
