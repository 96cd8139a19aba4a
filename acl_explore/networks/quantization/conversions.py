"""Inserts and removes the quantize and dequantize nodes between layers of different dtypes."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from acl_explore.core.graph import Graph, TensorSpec
from acl_explore.core.graph_nodes import CaseNode, Node
from acl_explore.core.operator_schema import Category
from acl_explore.core.types.dtypes import F32, QASYMM8, DType, TensorType
from acl_explore.networks.float_program import FLOAT_TYPE, has_category, is_real_type
from acl_explore.networks.quantization.retyping import create_conversion


def redirect_sources(node: Node, indices: Mapping[int, int]) -> Node:
    """Return `node`, and its origin, reading `indices[i]` in place of each tensor i."""
    if indices.keys().isdisjoint(node.sources.values()):
        return node
    sources = {name: indices.get(index, index) for name, index in node.sources.items()}
    origin = node.origin and redirect_sources(node.origin, indices)
    return replace(node, sources=sources, origin=origin)


def isolate_nodes(
    graph: Graph, selected: Collection[Node], includes_edges: bool
) -> tuple[Graph, dict[int, int]]:
    """Insert an identity conversion wherever a real tensor enters or leaves the `selected` nodes.

    With `includes_edges`, the graph's inputs and outputs count as selected. Returns the graph, and
    for each tensor that only selected nodes and conversions use, its index in the old graph.
    """
    unused_indices, specs = graph.iterate_unused_indices(), dict(graph.tensors)
    inner, entering, leaving, conversions = {}, {}, {}, {}
    used = (
        i
        for node in graph.nodes
        if node in selected
        for i in (*node.sources.values(), *node.outputs)
    )
    for index in dict.fromkeys(used):
        if (spec := specs.get(index)) is None or not is_real_type(spec.type):
            continue
        assert spec.type and spec.shape is not None
        is_inside = graph.producers.get(index) in selected or (
            includes_edges and index in graph.inputs
        )
        is_read_outside = any(node not in selected for node in graph.consumers[index])
        if is_inside:
            inner[index] = index
            if not is_read_outside and (includes_edges or index not in graph.outputs):
                continue
            new_index = leaving[index] = next(unused_indices)
            specs[new_index], specs[index] = spec, replace(spec, name=f"{spec.name}_inner")
        else:
            new_index = entering[index] = next(unused_indices)
            inner[new_index] = index
            specs[new_index] = replace(spec, name=f"{spec.name}_converted", metadata=None)
        case = create_conversion(spec.shape, spec.type, spec.type)
        conversions[index] = CaseNode.from_case(
            specs[new_index].name, case, {"x": index}, new_index
        )
    nodes: list[Node] = [new for index, new in conversions.items() if index not in graph.producers]
    for node in graph.nodes:
        nodes.append(redirect_sources(node, entering if node in selected else leaving))
        nodes += [conversions[index] for index in node.outputs if index in conversions]
    outputs = graph.outputs if includes_edges else tuple(leaving.get(i, i) for i in graph.outputs)
    return replace(graph, nodes=tuple(nodes), tensors=specs, outputs=outputs), inner


def merge_conversions(graph: Graph, new_indices: Collection[int]) -> Graph:
    """Shorten each pair of conversions of which one wrote a tensor in `new_indices`, to one
    conversion or none, and remove the conversions that are then unused."""
    replacements: dict[int, int] = {}
    producers: dict[int, Node] = {}
    specs, nodes, original_nodes = dict(graph.tensors), list[Node](), set(graph.nodes)
    for node in graph.nodes:
        node = redirect_sources(node, replacements)
        if _is_conversion(node):
            node = _bypass_conversion(node, producers.get(node.sources["x"]), specs, new_indices)
            source, (index,) = node.sources["x"], node.outputs
            is_identity = specs[source].type == specs[index].type
            if is_identity and (index in new_indices or node not in original_nodes):
                replacements[index] = source
                if index in graph.outputs:
                    specs[source] = replace(specs[source], name=specs[index].name)
                continue
        producers.update(dict.fromkeys(node.outputs, node))
        nodes.append(node)
    outputs = tuple(replacements.get(index, index) for index in graph.outputs)
    required, kept = set(outputs), list[Node]()
    for node in reversed(nodes):
        if not _is_conversion(node) or node.outputs[0] in required:
            required.update(node.sources.values(), node.outputs)
            kept.append(node)
    required.update(graph.inputs, graph.constants)
    specs = {index: spec for index, spec in specs.items() if index in required}
    return replace(graph, nodes=tuple(reversed(kept)), tensors=specs, outputs=outputs)


def _bypass_conversion(
    node: Node, previous: Node | None, specs: Mapping[int, TensorSpec], new_indices: Collection[int]
) -> Node:
    """Return the conversion `node` reading the input of `previous`, if that is a conversion too."""
    (index,) = node.outputs
    if not (previous and _is_conversion(previous)) or {*previous.outputs, index}.isdisjoint(
        new_indices
    ):
        return node
    source = previous.sources["x"]
    input_type, out, shape = specs[source].type, specs[index].type, specs[index].shape
    assert input_type and out and shape is not None
    if not _has_conversion_kernel(input_type.dtype, out.dtype):
        return node
    return CaseNode.from_case(
        node.name, create_conversion(shape, input_type, out), {"x": source}, index
    )


def _is_conversion(node: Node) -> bool:
    return has_category(node, Category.CONVERSION) and list(node.sources) == ["x"]


def _has_conversion_kernel(a: DType, b: DType) -> bool:
    """LiteRT converts between uint8 and int16 only through int8."""
    return QASYMM8 not in (a, b) or 16 not in (a.bits, b.bits)


def convert_edges(graph: Graph, dtype: DType) -> Graph:
    """Return the graph with a conversion from `dtype` at each input, and to it at each output."""

    def get_outer_type(inner: TensorType) -> TensorType:
        if dtype is F32:
            return FLOAT_TYPE
        step = (inner.dtype.high - inner.dtype.low + 1) // 256
        return dtype(inner.scale * step, (inner.offset - inner.dtype.low) // step + dtype.low)

    unused_indices, specs = graph.iterate_unused_indices(), dict(graph.tensors)
    inputs, outputs, nodes = list(graph.inputs), list(graph.outputs), list(graph.nodes)
    for edges in (inputs, outputs):
        for edge_index, index in enumerate(edges):
            spec = graph.tensors[index]
            if not (spec.type and spec.type.dtype.is_quantized and spec.shape is not None):
                continue
            new_index = edges[edge_index] = next(unused_indices)
            outer_type = get_outer_type(spec.type)
            specs[new_index] = replace(spec, type=outer_type)
            specs[index] = replace(spec, name=f"{spec.name}_quantized", metadata=None)
            if edges is inputs:
                case = create_conversion(spec.shape, outer_type, spec.type)
                nodes.insert(edge_index, CaseNode.from_case("input", case, {"x": new_index}, index))
            else:
                case = create_conversion(spec.shape, spec.type, outer_type)
                nodes.append(CaseNode.from_case("output", case, {"x": index}, new_index))
    return replace(
        graph, nodes=tuple(nodes), tensors=specs, inputs=tuple(inputs), outputs=tuple(outputs)
    )
