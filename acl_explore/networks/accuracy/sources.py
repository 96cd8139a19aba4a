"""Lists a graph's sources of quantisation error, each as a perturbation of its float evaluation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import Arrays, CaseNode, Node
from acl_explore.core.operator_schema import Category
from acl_explore.core.types.calibration import encode
from acl_explore.core.types.dtypes import F32, TensorType
from acl_explore.networks.float_program import (
    Perturbation,
    compile_float_node,
    get_float_origin,
    get_real_constants,
    has_category,
    has_float_form,
    is_real_type,
)
from acl_explore.networks.normalization import find_constant_indices
from acl_explore.networks.quantization.retyping import (
    find_copied_tensor,
    find_quantization_groups,
    keeps_quantization,
)


@dataclass(frozen=True, eq=False)
class Source:
    """A layer's constants, or one output type with every tensor that shares it.

    Attributes
    ----------
    tensor
        The output of the layer that it is attributed to, or an input of the graph.
    group
        Every tensor that has the type.
    quantize, clip
        For each tensor where error arises: the whole error, and only its clipping.
    """

    kind: Literal["weights", "activations"]
    tensor: int
    group: frozenset[int]
    quantize: Mapping[int, Perturbation]
    clip: Mapping[int, Perturbation]


def find_sources(graph: Graph, tensors: Arrays) -> list[Source]:
    """Return the sources in execution order. `tensors` is a float evaluation of the graph."""
    sources = [*_find_weight_sources(graph, tensors), *_find_activation_sources(graph, tensors)]
    order = {index: i for i, index in enumerate((*graph.inputs, *graph.producers))}
    return sorted(sources, key=lambda source: order[source.tensor])


def _find_weight_sources(graph: Graph, tensors: Arrays) -> Iterator[Source]:
    for node in graph.nodes:
        if not (isinstance(node, CaseNode) and node.origin and has_float_form(node)):
            continue
        case, origin, index = node.cases[0], get_float_origin(node), node.outputs[0]
        actual = get_real_constants(node, case)
        original = get_real_constants(origin, origin.cases[0])
        quantized = [
            n
            for n in actual
            if is_real_type(case.inputs[n].type) and case.inputs[n].dtype.bits < 32
        ]
        if index not in tensors or not quantized or len(node.cases) > 1:
            continue
        if all(np.array_equal(np.float32(actual[name]), original[name]) for name in quantized):
            continue  # the origin has dequantised weights
        clipped = original | {n: _clip_values(case.inputs[n].type, original[n]) for n in quantized}
        quantize, clip = (
            {index: _compile_variant(origin, constants)}
            for constants in (dict.fromkeys(original) | actual, clipped)
        )
        consumers = graph.consumers[index]
        owner = consumers[0].outputs[0] if not node.sources and consumers else index
        yield Source("weights", owner, frozenset([owner]), quantize, clip)


def _compile_variant(origin: CaseNode, constants: Mapping[str, np.ndarray | None]) -> Perturbation:
    """Return the perturbation that computes a float node with other constants."""
    inputs = {name: None if x is None else np.float32(x) for name, x in constants.items()}
    function = compile_float_node(replace(origin, cases=(origin.cases[0].replace(**inputs),)))
    return lambda _, tensors: function(tensors)[0]


def _find_activation_sources(graph: Graph, tensors: Arrays) -> Iterator[Source]:
    groups, constant_indices = find_quantization_groups(graph), find_constant_indices(graph)
    types = {
        index: type
        for index in (*graph.inputs, *graph.producers)
        if index in tensors and index not in constant_indices
        if (type := graph.tensors[index].type) and type.dtype is not F32 and type.dtype.bits < 32
        if is_real_type(type) and not _is_lossless(graph, graph.producers.get(index))
    }
    for group in dict.fromkeys(frozenset(groups[index]) for index in types):
        members = [index for index in types if index in group]
        heads = [i for i in members if not keeps_quantization(graph.producers.get(i))] or members
        # Concatenated branches share a type, and the widest one sets its scale.
        owner = max(heads, key=lambda index: np.abs(tensors[index]).max(initial=0))
        quantize = {index: partial(_round_tensor, types[index]) for index in members}
        clip = {index: partial(_clip_values, types[index]) for index in members}
        yield Source("activations", owner, group, quantize, clip)


def _is_lossless(graph: Graph, node: Node | None) -> bool:
    """Return whether each output code of `node` is one of its input codes."""
    if not isinstance(node, CaseNode):
        return node is not None  # a function of codes moves them
    case = node.cases[0]
    is_copy = keeps_quantization(node) and not case.operator.is_average(case)
    is_copy = is_copy and not has_category(node, Category.RESAMPLING)
    return is_copy or find_copied_tensor(graph, node) is not None


def _round_tensor(type: TensorType, x: np.ndarray, _: Arrays) -> np.ndarray:
    if type.dtype.is_float or type.axis is not None:
        return encode(_clip_values(type, x), type).real.astype(np.float32)
    scale = np.float32(type.scale)
    low, high = type.dtype.low - type.offset, type.dtype.high - type.offset
    return np.clip(np.rint(x / scale), low, high) * scale


def _clip_values(type: TensorType, x: np.ndarray, _: Arrays | None = None) -> np.ndarray:
    offsets, scales = type.expand_offsets(x.shape), type.expand_scales(x.shape)
    low, high = (
        np.float32((limit - offsets) * scales) for limit in (type.dtype.low, type.dtype.high)
    )
    return np.clip(x, low, high)
