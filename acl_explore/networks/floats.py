"""Evaluates a graph in floating point, with no rounding or saturation between layers.

A node that was quantised here is replaced by its float origin. A node from a quantised file has
dequantised weights, so an error measured against it excludes the weights' quantisation error.
"""

from collections.abc import Mapping

import numpy as np

from acl_explore.core.analysis.reference import compute_reference
from acl_explore.core.case import Case
from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import Arrays, CaseNode, DeferredNode, FunctionNode, Node
from acl_explore.core.types.calibration import encode
from acl_explore.core.types.dtypes import TensorType
from acl_explore.core.types.tensor import Tensor

type Types = Mapping[int, TensorType]  # of the quantised tensors only


def has_float_weights(graph: Graph) -> bool:
    """Return whether the float evaluation uses the original weights, not dequantised ones."""
    has_float_constants = not any(map(is_reduced_precision, graph.constants.values()))
    return has_float_constants and all(map(has_float_origin, graph.nodes))


def list_origins(graph: Graph) -> list[Node]:
    """Return the nodes of the float evaluation."""
    return [node.origin or node for node in graph.nodes]


def has_float_origin(node: Node) -> bool:
    """Return whether no constant of the node's origin has reduced precision."""
    origin = node.origin or node
    return not isinstance(origin, CaseNode) or not any(
        is_reduced_precision(tensor.data)
        for case in origin.cases
        for name, tensor in case.inputs.items()
        if name not in origin.sources
    )


def is_reduced_precision(constant: np.ndarray) -> bool:
    return constant.itemsize < 4 and constant.size > 1 and constant.dtype != bool


def compute_float_tensors(
    graph: Graph, known: Arrays, run_arrays: Arrays | None = None
) -> dict[int, np.ndarray]:
    """Return every tensor that follows from the real tensors `known`, in real units.

    Each case is computed in float64 and stored in float32. `run_arrays`, from a run on the same
    input, resolves each DeferredNode.
    """
    types = get_quantized_types(graph)
    tensors = dequantize_constants(graph) | dict(known)
    raw_arrays = {**graph.constants, **(run_arrays or {})}
    for node in list_origins(graph):
        if not all(index in tensors for index in node.sources.values()):
            continue
        while isinstance(node, DeferredNode):
            node = node.resolve({n: raw_arrays.get(i, tensors[i]) for n, i in node.sources.items()})
            if isinstance(node, CaseNode):
                pairs = zip(node.outputs, node.cases, strict=True)
                types |= {i: case.output for i, case in pairs if case.output.scale is not None}
        for index, real in zip(node.outputs, evaluate_node(node, tensors, types), strict=False):
            tensors.setdefault(index, real)
    return {index: real for index, real in tensors.items() if index not in graph.constants}


def get_quantized_types(graph: Graph) -> dict[int, TensorType]:
    specs = graph.tensors.items()
    return {i: spec.type for i, spec in specs if spec.type and spec.type.scale is not None}


def dequantize_constants(graph: Graph) -> dict[int, np.ndarray]:
    types = get_quantized_types(graph)
    return {
        index: types[index].to_real(array).astype(np.float32) if index in types else array
        for index, array in graph.constants.items()
    }


def to_float(tensor: Tensor) -> np.ndarray:
    """Return the real values before quantisation in float32, or a plain integer tensor's data."""
    is_plain_integer = not tensor.dtype.is_float and tensor.scale is None
    return tensor.data if is_plain_integer else np.array(tensor.original, np.float32)


def evaluate_node(node: Node, tensors: Arrays, types: Types) -> list[np.ndarray]:
    """Return the node's real outputs for the real `tensors`. An opaque node has none."""
    with np.errstate(all="ignore"):
        if isinstance(node, CaseNode):
            return [_evaluate_case(node, case, tensors, types) for case in node.cases]
        if not isinstance(node, FunctionNode):
            return []
        # A function takes codes. Unrounded codes pass through data movement unchanged.
        operands = {
            name: types[index].to_codes(tensors[index]) if index in types else tensors[index]
            for name, index in node.sources.items()
        }
        return [
            types[index].to_real(result).astype(np.float32)
            if index in types
            else np.asarray(result)
            for index, result in zip(node.outputs, node.function(operands), strict=True)
        ]


def _evaluate_case(node: CaseNode, case: Case, tensors: Arrays, types: Types) -> np.ndarray:
    inputs = {name: Tensor.wrap(x.data, x.type) for name, x in case.inputs.items()}  # no sources
    for name, index in node.sources.items():
        if (placeholder := case.inputs.get(name)) is None:
            continue
        values = node.to_case_layout(name, tensors[index], case).view()
        type = placeholder.type
        if values.dtype == placeholder.data.dtype and index not in types:
            inputs[name] = Tensor.wrap(values, type)
        else:  # real values are float32; a tensor that has no type of its own holds codes
            real = values if values.dtype == np.float32 else type.to_real(values)
            codes = placeholder.data if case.operator.uses_scales else encode(real, type).data
            inputs[name] = Tensor.wrap(codes, type, source=real)
    real = np.asarray(compute_reference(case.replace(**inputs), from_sources=True), np.float32)
    bounds = find_implied_bounds(case)
    return node.to_graph_layout(np.clip(real, *bounds) if bounds else real)


def find_implied_bounds(case: Case) -> tuple[float, float] | None:
    """Return the bounds of a ReLU or ReLU6 that a converter folded into the output's range."""
    out = case.output
    has_no_activation = "activation" in case.attrs and not case.attrs["activation"]
    if not has_no_activation or out.axis is not None or not out.scale:
        return None
    if out.offset != out.dtype.low:
        return None
    return 0, 6 if abs(out.to_codes(6) - out.dtype.high) < 0.5 else np.inf
