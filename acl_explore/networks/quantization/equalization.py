"""Cross-layer equalisation: divides a tensor's channels by positive factors, and multiplies the
weights that read them by the same factors. The float network's outputs do not change."""

from collections.abc import Mapping
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np

from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import Arrays, CaseNode, Node
from acl_explore.core.operator_schema import Category
from acl_explore.core.types.dtypes import F32
from acl_explore.networks.float_program import (
    compile_float_node,
    get_float_origin,
    has_category,
    has_float_form,
)
from acl_explore.networks.quantization.calibration import Calibration
from acl_explore.networks.quantization.weights import get_input_axis, has_constant_weights
from acl_explore.operators import weighted

type Origins = Mapping[Node, CaseNode]  # the float nodes that have been scaled so far

_HOMOGENEOUS_ACTIVATIONS = (None, "RELU", "LEAKY_RELU")  # f(s × x) = s × f(x) for s > 0
_MIN_RELATIVE_RANGE = 1e-4


class Region(NamedTuple):
    """Tensors that must be scaled together, and the weighted layers that write and read them."""

    tensors: set[int]
    producers: list[CaseNode]
    consumers: dict[CaseNode, np.ndarray]  # the producers' channel that each input channel reads


def find_region(graph: Graph, index: int, visited: set[int]) -> Region:
    """Return the region that contains tensor `index`. Raises ValueError if it cannot be scaled.

    `visited` has the tensors of earlier searches, which are not searched again. It is updated.
    """
    tensors, pending, producers, consumers = {index}, [index], list[CaseNode](), list[CaseNode]()
    while pending:
        if (current := pending.pop()) not in graph.producers or current in graph.outputs:
            raise ValueError("its channels are an input or an output of the network")
        if current in visited:
            raise ValueError("its channels are those of another layer")
        visited.add(current)
        for node in (graph.producers[current], *graph.consumers[current]):
            is_producer = current in node.outputs
            if not isinstance(node, CaseNode) or not has_float_form(node):
                raise ValueError(f"{node.op} does not commute with scaling")
            activation = get_float_origin(node).cases[0].attrs.get("activation")
            is_layer = has_constant_weights(node) and has_category(node, Category.LAYER)
            if (is_producer or not is_layer) and activation not in _HOMOGENEOUS_ACTIVATIONS:
                raise ValueError(f"{activation} does not commute with scaling")
            if is_layer:
                (producers if is_producer else consumers).append(node)
            elif _is_homogeneous(node):
                new_indices = {*node.sources.values(), *node.outputs} - tensors
                tensors |= new_indices
                pending += new_indices
            else:
                raise ValueError(f"{node.op} does not commute with scaling")
    if len({node.cases[0].shape[-1] for node in producers}) > 1:
        raise ValueError("the layers that write it have different numbers of channels")
    marked, ones = (_evaluate_region(graph, tensors, exponent) for exponent in (1.5, 0))
    return Region(
        tensors, producers, {node: _map_channels(node, marked, ones) for node in consumers}
    )


def _is_homogeneous(node: CaseNode) -> bool:
    case = get_float_origin(node).cases[0]
    if case.inputs.keys() != node.sources.keys() or case.attrs.get("value"):
        return False
    categories = Category.POOLING, Category.DATA_MOVEMENT, Category.CONVERSION, Category.ACTIVATION
    return has_category(node, *categories) or case.operator.is_average(case) or node.op == "add"


def _map_channels(node: CaseNode, marked: Arrays, ones: Arrays) -> np.ndarray:
    """Return the producers' channel that each of a consumer's input channels reads.

    The region was evaluated on (channel + 1)^1.5 and on ones. The ratio identifies the channel,
    and is not of that form where a node mixes channels.
    """
    case, index = node.cases[0], node.sources["x"]
    with np.errstate(invalid="ignore"):  # padding gives NaN
        numbers = node.to_case_layout("x", (marked[index] / ones[index]) ** (1 / 1.5), case)
    rows = numbers.reshape(-1, weighted.build_windows(case).channels)
    channels = np.rint(np.fmax.reduce(rows, initial=1))
    if (np.abs(rows - channels) > 0.02).any() or weighted.get_group_count(case) > 1:
        raise ValueError(f"the weights of {node.op} do not read one channel each")
    return channels.astype(int) - 1


def _evaluate_region(graph: Graph, indices: set[int], exponent: float) -> Arrays:
    """Return the tensors `indices`, if each producer writes (channel + 1)^`exponent`."""
    nodes = {index: graph.producers[index] for index in indices}
    sources = {i: () if has_constant_weights(n) else n.sources.values() for i, n in nodes.items()}
    tensors: dict[int, np.ndarray] = {}
    for index in TopologicalSorter(sources).static_order():
        node = nodes[index]
        assert isinstance(node, CaseNode)
        if sources[index]:
            outputs = compile_float_node(get_float_origin(node))(tensors)
            tensors.update(zip(node.outputs, outputs, strict=True))
        else:
            shape = node.cases[0].shape
            values = np.arange(1, shape[-1] + 1, dtype=np.float32) ** exponent
            tensors[index] = node.to_graph_layout(np.broadcast_to(values, shape))
    return tensors


def compute_factors(
    region: Region, origins: Origins, calibration: Calibration, per_channel: bool
) -> np.ndarray:
    """Return √(output range ÷ range of the weights that read it) for each channel, over its median.

    The output range is that of the producers' weights or, if those have a scale for each channel
    already, that of the activations.
    """
    output_ranges = np.zeros(channel_count := region.producers[0].cases[0].shape[-1])
    for node in region.producers:
        case = origins.get(node, get_float_origin(node)).cases[0]
        if per_channel:
            peaks = node.to_result_layout(calibration.get_peaks(node.outputs[0]), case)
        else:
            peaks = np.abs(weighted.get_filters(case, case.arrays["weights"]))
        output_ranges = np.maximum(output_ranges, peaks.reshape(-1, channel_count).max(0))
    input_ranges = np.zeros(channel_count)
    for node, channels in region.consumers.items():
        case = origins.get(node, get_float_origin(node)).cases[0]
        weights = np.moveaxis(np.abs(case.arrays["weights"]), get_input_axis(case), 0)
        np.maximum.at(input_ranges, channels, weights.reshape(len(channels), -1).max(1))
    is_nonzero = output_ranges > 0
    if not (is_nonzero.any() and input_ranges.any()):
        return np.ones(channel_count)
    input_ranges = np.maximum(input_ranges, input_ranges.max() * _MIN_RELATIVE_RANGE)
    factors = np.sqrt(output_ranges / input_ranges)
    return np.where(is_nonzero, factors / np.median(factors[is_nonzero]), 1)


def scale_channels(region: Region, origins: Origins, factors: np.ndarray) -> Origins:
    """Return the origins of the region's layers, with its channels divided by `factors`."""
    scaled: dict[Node, CaseNode] = {}
    for node in {*region.producers, *region.consumers}:
        origin = origins.get(node, get_float_origin(node))
        case = origin.cases[0]
        constants = {name: x.real for name, x in case.inputs.items() if name != "x"}
        if (channels := region.consumers.get(node)) is not None:
            weights = np.moveaxis(constants["weights"], get_input_axis(case), -1)
            weights *= factors[channels].repeat(weights.shape[-1] // len(channels))
        if node.outputs[0] in region.tensors:
            weighted.get_filters(case, constants["weights"])[...] /= factors
            if "bias" in constants:
                constants["bias"] /= factors
        case = case.replace(**{name: np.float32(x) for name, x in constants.items()})
        scaled[node] = replace(origin, cases=(case,))
    return scaled


def replace_origins(graph: Graph, origins: Origins) -> Graph:
    """Return the graph with these origins. The constants of its quantised nodes are not changed."""

    def replace_origin(node: Node) -> list[Node]:
        if not isinstance(node, CaseNode) or node not in origins:
            return [node]
        is_float = all(dtype is F32 for dtype in node.cases[0].dtypes)
        return [origins[node] if is_float else replace(node, origin=origins[node])]

    return graph.rewrite_nodes(replace_origin)
