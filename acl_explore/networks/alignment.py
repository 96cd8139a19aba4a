"""Gives each node of a quantised graph a float origin, taken from the float reference.

Converters rename, fuse and insert layers, so only the constants are matched. The quantised graph
with the reference's constants must then compute the reference's outputs, which is verified.
"""

from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import Arrays, CaseNode, FunctionNode, Node
from acl_explore.core.operator_schema import Category
from acl_explore.networks import floats
from acl_explore.networks.constant_matching import (
    describe_node,
    match_constants,
    match_equalization,
)
from acl_explore.networks.float_program import (
    FLOAT_TYPE,
    FloatProgram,
    compile_node,
    has_category,
    is_real_type,
)
from acl_explore.networks.normalization import normalize_graph
from acl_explore.operators.common import ACTIVATION_RANGES

_TOLERANCE = 1e-3  # of the RMS value; float32 sums in another order differ by about 1e-6
_LAYOUT_CHANGES = (0, 2, 3, 1), (0, 3, 1, 2)


@np.errstate(all="ignore")
def link_reference(graph: Graph, reference: Graph, inputs: Arrays) -> Graph:
    """Return the normalised `graph` with origins from `reference`, verified on the real `inputs`.

    Raises ValueError, with the first difference, unless they are the same model.
    """
    input_pairs = _match_inputs(graph, reference, inputs)
    reference_inputs = dict(input_pairs.values())
    shapes = {index: array.shape for index, array in reference_inputs.items()}
    if reference.specialize and any(reference.tensors[i].shape != s for i, s in shapes.items()):
        reference = reference.specialize(shapes)
    reference = normalize_graph(reference, reference_inputs)
    if not floats.has_float_weights(reference):
        raise ValueError("the reference must be the float32 model, but its weights are quantised")
    program = FloatProgram(reference)
    # In float64, so that the verification is also independent of FloatProgram.
    expected = program.constants | floats.compute_float_tensors(reference, reference_inputs)
    input_indices = {index: pair[0] for index, pair in input_pairs.items()}
    graph = match_constants(graph, reference, input_indices, program, expected)
    graph, actual = _restore_activations(graph, inputs, _Fingerprints(reference, expected))
    _verify_outputs(graph, actual, reference, expected)
    return match_equalization(graph)


def find_measured_outputs(graph: Graph, computed: Container[int]) -> list[int]:
    """Return the outputs or, for one that is not computed or not real, the nearest that are."""
    indices, visited, pending = [], set(), list(reversed(graph.outputs))
    while pending:
        if (index := pending.pop()) in visited or index not in graph.producers:
            continue
        visited.add(index)
        if index in computed and is_real_type(graph.tensors[index].type):
            indices += [index] if graph.producers[index].sources else []
        else:
            pending += reversed([*graph.producers[index].sources.values()])
    return indices


def _match_inputs(
    graph: Graph, reference: Graph, inputs: Arrays
) -> dict[int, tuple[int, np.ndarray]]:
    """Return the reference's input index and array for each input: by name, shape and order."""
    if len(graph.inputs) != len(reference.inputs):
        counts = f"{len(graph.inputs)} inputs, and the reference {len(reference.inputs)}"
        raise ValueError(f"the network has {counts}")
    pairs, remaining = {}, list(reference.inputs)
    names = {reference.tensors[index].name for index in remaining}
    for index in sorted(graph.inputs, key=lambda i: graph.tensors[i].name not in names):
        name, array = graph.tensors[index].name, inputs[index]
        layouts = [array, *(array.transpose(axes) for axes in _LAYOUT_CHANGES if array.ndim == 4)]
        candidates = [
            (other, layout)
            for layout in layouts
            for other in sorted(remaining, key=lambda i: reference.tensors[i].name != name)
            if reference.tensors[other].accepts_shape(layout.shape)
        ]
        if not candidates:
            shapes = " or ".join(str(reference.tensors[i].shape) for i in remaining)
            raise ValueError(
                f"the network's input {name!r} has shape {array.shape}, "
                f"but the reference takes {shapes}"
            )
        pairs[index] = candidates[0]
        remaining.remove(candidates[0][0])
    return pairs


def _compute_fingerprint(x: np.ndarray) -> np.ndarray:
    """Return the mean, the RMS and the peak, which identify a tensor's values in any layout."""
    x = np.asarray(x, np.float64)
    return np.array([x.mean(), np.sqrt(np.square(x).mean()), np.abs(x).max()])


class _Fingerprints:
    def __init__(self, graph: Graph, tensors: Arrays) -> None:
        arrays = {i: tensors[i] for i in graph.producers if i in tensors}
        arrays = {i: x for i, x in arrays.items() if x.size and x.dtype.kind == "f"}
        self._nodes = [graph.producers[i].origin or graph.producers[i] for i in arrays]
        self._sizes = np.array([x.size for x in arrays.values()])
        self._rows = np.reshape([*map(_compute_fingerprint, arrays.values())], (-1, 3))

    def find_producers(self, x: np.ndarray) -> list[Node]:
        """Return the nodes whose output has the values of `x`."""
        limits = _TOLERANCE * (np.abs(self._rows) + self._rows[:, 1:2])
        is_close = (np.abs(self._rows - _compute_fingerprint(x)) <= limits).all(1)
        return [self._nodes[i] for i in np.flatnonzero(is_close & (self._sizes == x.size))]


def _restore_activations(
    graph: Graph, inputs: Arrays, expected: _Fingerprints
) -> tuple[Graph, Arrays]:
    """Return the graph with the clamps that a converter folded into an output's range put back
    into its origins, and its float tensors."""
    types, nodes = floats.get_quantized_types(graph), []
    tensors = floats.dequantize_constants(graph) | dict(inputs)
    for node in graph.nodes:
        origin = node.origin or node
        if tensors.keys() >= set(origin.sources.values()):
            outputs = compile_node(origin, types)(tensors)
            if activation := _find_folded_activation(graph, origin, outputs, expected):
                assert isinstance(origin, CaseNode)
                origin = replace(origin, cases=(origin.cases[0].replace(activation=activation),))
                node = replace(node, origin=origin)
                outputs = [np.clip(outputs[0], *ACTIVATION_RANGES[activation])]
            tensors.update(zip(node.outputs, outputs, strict=False))
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes)), tensors


def _find_folded_activation(
    graph: Graph, origin: Node, outputs: Sequence[np.ndarray], expected: _Fingerprints
) -> str | None:
    if not isinstance(origin, CaseNode) or origin.cases[0].attrs.get("activation", "") is not None:
        return None
    index = origin.outputs[0]
    if len(consumers := graph.consumers[index]) == 1 and has_category(
        consumers[0], Category.CONVERSION
    ):
        index = consumers[0].outputs[0] if graph.tensors[index].type == FLOAT_TYPE else index
    type = graph.tensors[index].type
    if type is None or not type.dtype.is_quantized or type.axis is not None:
        return None
    low, high = type.to_real([type.dtype.low + 1, type.dtype.high - 1])
    relus = ("RELU6", "RELU") if abs(high - 6) < 2 * type.scale else ("RELU", "RELU6")
    for activation in (*relus, "RELU_N1_TO_1"):
        bounds = ACTIVATION_RANGES[activation]
        if bounds[0] <= low and high <= bounds[1]:
            clipped = np.clip(outputs[0], *bounds)
            for node in expected.find_producers(clipped):
                if (
                    isinstance(node, CaseNode)
                    and node.cases[0].attrs.get("activation") == activation
                ):
                    return activation
                if isinstance(node, FunctionNode) and (clipped != outputs[0]).any():
                    return activation
    return None


def _verify_outputs(graph: Graph, actual: Arrays, reference: Graph, expected: Arrays) -> None:
    outputs = [actual[index] for index in find_measured_outputs(graph, actual)]
    candidates = [expected[index] for index in find_measured_outputs(reference, expected)]
    if not all(np.isfinite(array).all() for array in candidates):
        raise ValueError("the reference's output contains NaN or infinity")
    if all(any(_has_equal_values(x, y) for y in candidates) for x in outputs):
        return
    if sorted(x.size for x in outputs) != sorted(x.size for x in candidates):
        shapes = (", ".join(str(x.shape) for x in each) for each in (outputs, candidates))
        raise ValueError(
            "the network's outputs have shapes {}, and the reference's {}".format(*shapes)
        )
    fingerprints = _Fingerprints(reference, expected)
    for index, node in graph.producers.items():
        is_arithmetic = not has_category(node, Category.CONVERSION, Category.DATA_MOVEMENT)
        is_real = index in actual and actual[index].dtype.kind == "f"
        if (
            is_arithmetic
            and is_real
            and node.sources
            and not fingerprints.find_producers(actual[index])
        ):
            case = node.cases[0].title() if isinstance(node, CaseNode) else node.op
            raise ValueError(
                f"{describe_node(node)} differs from the reference: with the reference's "
                f"weights, {case} gives values that the reference does not compute"
            )
    last = ", ".join(dict.fromkeys(reference.producers[i].op for i in reference.outputs))
    raise ValueError(
        f"the reference's outputs, from {last}, are not the network's: it has other final layers"
    )


def _has_equal_values(actual: np.ndarray, expected: np.ndarray) -> bool:
    layouts = [actual, *(actual.transpose(axes) for axes in _LAYOUT_CHANGES if actual.ndim == 4)]
    limit = _TOLERANCE * np.linalg.norm(expected)
    return actual.size == expected.size and any(
        np.linalg.norm(layout.ravel() - expected.ravel()) <= limit for layout in layouts
    )
