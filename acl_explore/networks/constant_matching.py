"""Finds the float original of each quantised constant: by the graph's structure for a layer's
weights, and by value for any other constant."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import ml_dtypes
import numpy as np

from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import Arrays, CaseNode, Node
from acl_explore.core.operator_schema import Category
from acl_explore.core.types.dtypes import F32
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.float_program import (
    FloatProgram,
    create_float_node,
    get_float_origin,
    get_real_constants,
    has_category,
    has_float_form,
)
from acl_explore.networks.normalization import find_constant_indices
from acl_explore.networks.quantization import equalization
from acl_explore.networks.quantization.weights import has_constant_weights
from acl_explore.operators.weighted import get_filters

MAX_EXCESS_ERROR = 0.25  # of the weights' energy; unrelated weights give about 2


class _Parameters(NamedTuple):
    filters: np.ndarray  # (everything else, outputs)
    bias: np.ndarray

    @classmethod
    def from_node(cls, node: CaseNode) -> _Parameters:
        case = node.cases[0]
        constants = get_real_constants(node, case)
        filters = get_filters(case, constants["weights"]).reshape(-1, case.shape[-1])
        return cls(filters, constants.get("bias", np.zeros(case.shape[-1])))

    def compute_distance(self, other: _Parameters) -> float:
        """Return the sum of the filters' and the biases' relative squared differences."""
        pairs = zip(self, other, strict=True)
        return sum(
            np.square(a - b).sum() / (np.square(a).sum() + np.square(b).sum() or 1)
            for a, b in pairs
        )


def describe_node(node: Node) -> str:
    return f"the {node.op} layer {node.name[:80]!r}"


def match_constants(
    graph: Graph,
    reference: Graph,
    inputs: Mapping[int, int],
    program: FloatProgram,
    tensors: Arrays,
) -> Graph:
    """Return `graph` with float origins that hold the constants of `reference`.

    `inputs` maps the input indices to the reference's; `tensors` is from `program`, its evaluation.
    """
    counterparts: dict[object, object] = dict(inputs.items())
    predecessors, unmatched = _find_predecessors(graph), defaultdict(list)
    for layer, upstream in _find_predecessors(reference).items():
        unmatched[upstream].append(layer)
    affine_folder = _AffineFolder(reference, program, tensors)
    pool = [*reference.constants.values()]
    for node in reference.nodes:
        if isinstance(origin := node.origin or node, CaseNode):
            pool += get_real_constants(origin, origin.cases[0]).values()

    def link_node(node: Node) -> list[Node]:
        if not isinstance(node, CaseNode) or not has_float_form(node):
            return [node]
        origin, constants = create_float_node(node, restores_activation=False), {}
        if node in predecessors:
            siblings = unmatched[frozenset(counterparts[each] for each in predecessors[node])]
            counterpart, parameters = _select_layer(node, siblings, affine_folder)
            siblings.remove(counterpart)
            counterparts[node] = counterpart
            if parameters:
                weights = np.empty(node.cases[0].inputs["weights"].shape, np.float32)
                filters = get_filters(node.cases[0], weights)
                filters[...] = parameters.filters.reshape(filters.shape)
                has_bias = "bias" in node.cases[0].inputs or parameters.bias.any()
                constants = {
                    "weights": weights,
                    "bias": np.float32(parameters.bias) if has_bias else None,
                }
        for name, tensor in node.cases[0].inputs.items():
            is_reduced = tensor.dtype is not F32 and (
                tensor.dtype.is_float or tensor.scale is not None
            )
            if is_reduced and name not in node.sources and name not in constants:
                constants[name] = _find_by_value(tensor, pool)
        origin = replace(origin, cases=tuple(case.replace(**constants) for case in origin.cases))
        return [replace(node, origin=origin)]

    return graph.rewrite_nodes(link_node)


def _find_predecessors(graph: Graph) -> dict[CaseNode, frozenset[object]]:
    """Return, for each weighted layer, the nearest weighted layers and inputs before it."""
    nearest: dict[int, frozenset[object]] = {index: frozenset([index]) for index in graph.inputs}
    predecessors = {}
    for node in graph.nodes:
        upstream = frozenset[object]().union(*(nearest.get(i, ()) for i in node.sources.values()))
        if (
            isinstance(node, CaseNode)
            and has_category(node, Category.LAYER)
            and has_float_form(node)
        ):
            predecessors[node], upstream = upstream, frozenset([node])
        nearest.update(dict.fromkeys(node.outputs, upstream))
    return predecessors


def _get_filter_shape(node: CaseNode) -> tuple[int, ...]:
    """A fully connected layer and a 1 × 1 convolution give the same shape."""
    shape = get_filters(case := node.cases[0], case.inputs["weights"].data).shape
    return tuple(length for length in shape if length > 1) or (1,)


def _select_layer(
    node: CaseNode, siblings: list[CaseNode], affine_folder: _AffineFolder
) -> tuple[CaseNode, _Parameters | None]:
    """Return the sibling that corresponds to `node`, and its parameters if both have constants."""
    shape = _get_filter_shape(node)
    candidates = [other for other in siblings if _get_filter_shape(other) == shape]
    if not candidates:
        actual = " or ".join(
            f"{other.op} with filters {_get_filter_shape(other)}" for other in siblings
        )
        raise ValueError(
            f"{describe_node(node)} has filters of shape {shape}, but at that position the "
            f"reference has {actual or 'no weighted layer'}"
        )
    if not has_constant_weights(node) or not all(map(has_constant_weights, candidates)):
        return candidates[0], None
    quantized = _Parameters.from_node(node)
    options = (
        (other, each) for other in candidates for each in affine_folder.iterate_parameters(other)
    )
    return min(options, key=lambda option: quantized.compute_distance(option[1]))


class _AffineFolder:
    """Folds the nodes after a layer that scale and shift each channel, such as a batch norm."""

    def __init__(self, graph: Graph, program: FloatProgram, tensors: Arrays) -> None:
        self.graph, self.tensors = graph, tensors
        self.constant_indices = find_constant_indices(graph)
        self.functions = {node.outputs: function for node, function in program.steps}

    def iterate_parameters(self, layer: CaseNode) -> Iterator[_Parameters]:
        """Yield the layer's parameters with no node folded, then with one, and so on."""
        origin, index = get_float_origin(layer), layer.outputs[0]
        yield (parameters := _Parameters.from_node(origin))
        while not origin.cases[0].attrs.get("activation") and len(self.graph.consumers[index]) == 1:
            (node,) = self.graph.consumers[index]
            if (transform := self._probe_node(node, index, layer)) is None:
                return
            gain, shift = transform
            parameters = _Parameters(parameters.filters * gain, parameters.bias * gain + shift)
            yield parameters
            index = node.outputs[0]

    def _probe_node(
        self, node: Node, index: int, layer: CaseNode
    ) -> tuple[np.ndarray, np.ndarray] | None:
        other_sources = set(node.sources.values()) - {index} - self.constant_indices
        if other_sources or node.outputs not in self.functions or len(node.outputs) > 1:
            return None
        case, x, y = layer.cases[0], self.tensors[index], self.tensors[node.outputs[0]]
        if x.shape != y.shape or y.dtype.kind != "f":
            return None

        def to_rows(array: np.ndarray) -> np.ndarray:
            return (
                layer.to_result_layout(array, case).reshape(-1, case.shape[-1]).astype(np.float64)
            )

        def evaluate_constant(value: float) -> np.ndarray:
            operands = {i: self.tensors[i] for i in node.sources.values()}
            (result,) = self.functions[node.outputs](operands | {index: np.full_like(x, value)})
            return to_rows(result)[0]

        low, zero, high = map(evaluate_constant, (-1024, 0, 1024))
        gain, tolerance = (high - zero) / 1024, 1e-4 * np.abs(y).max()
        is_affine = np.allclose(zero - low, high - zero, 1e-3, tolerance)
        is_affine = is_affine and np.allclose(to_rows(x) * gain + zero, to_rows(y), 1e-3, tolerance)
        return (gain, zero) if is_affine else None


def _find_by_value(tensor: Tensor, pool: list[np.ndarray]) -> np.ndarray:
    """Return the array in `pool` that `tensor` was rounded from, or else its own real values."""
    real = tensor.real
    candidates = (
        np.transpose(array, axes).reshape(real.shape)
        for array in (np.squeeze(array) for array in pool)
        if array.size == real.size and array.dtype.kind == "f"
        for axes in itertools.permutations(range(array.ndim))
        if tuple(array.shape[axis] for axis in axes) == real.squeeze().shape
    )
    nearest = min(candidates, key=lambda array: np.square(array - real).sum(), default=real)
    return np.asarray(nearest if compute_excess_error(tensor, nearest) < 1e-3 else real, np.float32)


def compute_excess_error(tensor: Tensor, original: np.ndarray) -> float:
    """Return the energy of the error that rounding and clipping do not explain, relative to the
    original's. Rounding may be in either direction."""
    real, dtype = tensor.real, tensor.dtype
    if dtype.is_float:
        step = np.abs(real) * float(ml_dtypes.finfo(dtype.storage).eps)
    else:
        step = tensor.type.expand_scales(real.shape)
        original = np.clip(
            original,
            *(tensor.type.to_real(np.full(real.shape, n)) for n in (dtype.low, dtype.high)),
        )
    excess = np.maximum(np.abs(original - real) - 1.001 * step, 0)
    return float(np.square(excess).sum() / (np.square(original).sum() or 1))


def compute_weight_excess(node: Node, origin: CaseNode | None = None) -> float:
    """Return `compute_excess_error` for a layer's weights and its origin's; 0 for another node."""
    if not (isinstance(node, CaseNode) and has_constant_weights(node) and has_float_form(node)):
        return 0
    original = (origin or get_float_origin(node)).cases[0].arrays["weights"]
    return compute_excess_error(node.cases[0].inputs["weights"], original)


def match_equalization(graph: Graph) -> Graph:
    """Apply to the origins any cross-layer equalisation that the quantised weights show.

    Raises ValueError for weights that are not a quantisation of their origin's.
    """
    origins: dict[Node, CaseNode] = {}
    for node in graph.nodes:
        excess = compute_weight_excess(node, origins.get(node))
        if not isinstance(node, CaseNode) or not excess:
            continue
        original = _Parameters.from_node(origins.get(node, get_float_origin(node))).filters
        actual = _Parameters.from_node(node).filters
        with suppress(ValueError), np.errstate(all="ignore"):
            factors = np.square(original).sum(0) / (original * actual).sum(0)
            factors = np.where(np.isfinite(factors) & (factors > 0), factors, 1)
            region = equalization.find_region(graph, node.outputs[0], set())
            scaled = equalization.scale_channels(region, origins, factors)
            if (remaining := compute_weight_excess(node, scaled[node])) < excess / 10:
                origins |= scaled
                excess = remaining
        if excess > MAX_EXCESS_ERROR:
            raise ValueError(
                f"the weights of {describe_node(node)} are not a quantisation of the reference's, "
                "so these are different models or checkpoints"
            )
    return equalization.replace_origins(graph, origins)
