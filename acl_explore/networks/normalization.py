"""Rewrites a graph into the form that analysis and quantisation need: static shapes, and each
constant inside its case."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from acl_explore.core.errors import NotModelled
from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import (
    Arrays,
    CaseNode,
    DeferredNode,
    FunctionNode,
    Node,
    OpaqueNode,
)
from acl_explore.core.operator_schema import Category
from acl_explore.core.types.calibration import encode
from acl_explore.core.types.shapes import Shape
from acl_explore.networks import floats
from acl_explore.networks.float_program import (
    FLOAT_TYPE,
    has_category,
    is_real_type,
)


def create_probe_inputs(graph: Graph) -> dict[int, np.ndarray]:
    """Return seeded real inputs of the default shapes. Plain integer inputs are ones."""
    rng, inputs = np.random.default_rng(0), {}
    for index in graph.inputs:
        spec = graph.tensors[index]
        if spec.type is None or spec.shape is None:
            raise ValueError(f"input {spec.name!r} has no declared type and shape: give an input")
        if is_real_type(spec.type):
            inputs[index] = rng.normal(size=spec.shape).astype(np.float32)
        else:
            inputs[index] = np.ones(spec.shape, spec.type.dtype.storage)
    return inputs


def freeze_shapes(graph: Graph) -> Graph:
    """Return the graph with a `specialize` that raises, since importing again would lose edits."""

    def reject_shapes(shapes: Mapping[int, Shape]) -> Graph:
        expected = ", ".join(str(graph.tensors[index].shape) for index in shapes)
        raise ValueError(f"a changed network takes only inputs of shape {expected}")

    return replace(graph, specialize=reject_shapes)


def normalize_graph(graph: Graph, inputs: Arrays | None = None, folds_all: bool = False) -> Graph:
    """Return an equivalent graph for the shapes of the real `inputs` (default: the declared ones).

    The tensors that remain keep their indices. A constant that is computed from one of reduced
    precision, such as float16 weights, stays a node unless `folds_all` is set.
    """
    specs = [graph.tensors[index] for index in (*graph.inputs, *graph.producers)]
    if any(spec.type is None or spec.shape is None or spec.dynamic_axes for spec in specs):
        graph = _resolve_nodes(graph, inputs or create_probe_inputs(graph))
    for node in graph.nodes:
        if _quantizes_at_run_time(graph, node):
            raise NotModelled(f"{node.op} ({node.name!r}) computes its scale at run time")
    constants = _find_constants(graph, folds_all)
    return _remove_unused(graph.rewrite_nodes(lambda node: [_bind_constants(node, constants)]))


def _quantizes_at_run_time(graph: Graph, node: Node) -> bool:
    """Return whether `node` is a function from one float tensor to 8-bit codes and their scale."""
    dtypes = [type.dtype for i in node.outputs if (type := graph.tensors[i].type)]
    has_codes = any(dtype.bits == 8 for dtype in dtypes) and any(d.is_float for d in dtypes)
    return isinstance(node, FunctionNode) and has_codes


def find_constant_indices(graph: Graph) -> set[int]:
    """Return the tensors that do not depend on an input."""
    indices = set(graph.constants)
    for node in graph.nodes:
        if not isinstance(node, OpaqueNode) and indices.issuperset(node.sources.values()):
            indices.update(node.outputs)
    return indices


def _resolve_nodes(graph: Graph, inputs: Arrays) -> Graph:
    """Resolve each DeferredNode and complete each spec, by evaluating the graph in float."""
    specs, nodes = dict(graph.tensors), []
    types, constant_indices = floats.get_quantized_types(graph), find_constant_indices(graph)
    tensors = floats.dequantize_constants(graph) | dict(inputs)

    def get_operand(node: DeferredNode, name: str, index: int) -> np.ndarray:
        array = graph.constants.get(index, tensors[index])
        if (
            name in node.value_operands
            and array.dtype.kind == "f"
            and index not in constant_indices
        ):
            raise NotModelled(
                f"{node.op} ({node.name!r}) takes its {name} from the data at run time"
            )
        if index in types and index not in graph.constants:
            return encode(array, types[index]).data
        return array

    for node in graph.nodes:
        if tensors.keys() >= set(node.sources.values()):
            while isinstance(node, DeferredNode):
                node = node.resolve({n: get_operand(node, n, i) for n, i in node.sources.items()})
            if isinstance(node, CaseNode):
                pairs = zip(node.outputs, node.cases, strict=True)
                types |= {i: case.output for i, case in pairs if case.output.scale is not None}
            tensors.update(
                zip(node.outputs, floats.evaluate_node(node, tensors, types), strict=False)
            )
        nodes.append(node)
    for index in tensors.keys() & specs.keys() - graph.constants.keys():
        is_float = specs[index].type is None and tensors[index].dtype == np.float32
        type = FLOAT_TYPE if is_float else specs[index].type
        specs[index] = replace(specs[index], type=type, shape=tensors[index].shape)
    return replace(graph, nodes=tuple(nodes), tensors=specs)


def _find_constants(graph: Graph, folds_all: bool) -> dict[int, np.ndarray]:
    constants = dict(graph.constants)
    for node in graph.nodes:
        if not isinstance(node, OpaqueNode) and constants.keys() >= set(node.sources.values()):
            is_float = all(constants[i].dtype.itemsize >= 4 for i in node.sources.values())
            if folds_all or (is_float and not has_category(node, Category.CONVERSION)):
                constants.update(
                    zip(node.outputs, floats.evaluate_node(node, constants, {}), strict=False)
                )
    return constants


def _bind_constants(node: Node, constants: Arrays) -> Node:
    if not isinstance(node, CaseNode):
        return node
    sources = {
        n: i for n, i in node.sources.items() if i in constants and n in node.cases[0].inputs
    }
    if not sources:
        return node
    partial_node = replace(node, sources=sources)
    cases = tuple(partial_node.bind_case(case, constants) for case in node.cases)
    return replace(
        node, cases=cases, sources={n: i for n, i in node.sources.items() if n not in sources}
    )


def _remove_unused(graph: Graph) -> Graph:
    """Remove the constants that nothing reads any more, with the nodes that compute them."""
    constant_indices, nodes = find_constant_indices(graph), []
    required = {*graph.inputs, *graph.outputs, *(graph.producers.keys() - constant_indices)}
    for node in reversed(graph.nodes):
        if not node.outputs or not required.isdisjoint(node.outputs):
            required.update(node.sources.values(), node.outputs)
            nodes.append(node)
    return replace(
        graph,
        nodes=tuple(reversed(nodes)),
        tensors={index: spec for index, spec in graph.tensors.items() if index in required},
        constants={index: array for index, array in graph.constants.items() if index in required},
    )
