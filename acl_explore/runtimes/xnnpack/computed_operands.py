"""Lowers the nodes that have a computed operand where the delegate expects a constant."""

from dataclasses import replace

from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import CaseNode, DeferredNode, Node, OpaqueNode
from acl_explore.core.runtime import Runtime
from acl_explore.core.types.dtypes import F32
from acl_explore.runtimes.litert.file_records import get_file_node
from acl_explore.runtimes.xnnpack import TARGETS
from acl_explore.runtimes.xnnpack.delegate import supports_case
from acl_explore.runtimes.xnnpack.matrix_layers import check_matmul_multiplier


def _describe_unmodelled_matmul(node: Node, graph: Graph) -> str:
    """Return why a delegated matmul with a computed b is not modelled, or ""."""
    if not isinstance(node, CaseNode) or node.op != "matmul" or node.runtime is not None:
        return ""
    case = node.cases[0]
    if "b" not in node.sources or node.sources["b"] in graph.constants or not supports_case(case):
        return ""
    if case.dtypes[0] is F32 and case.dtypes[1].is_quantized:
        return "with a float a, XNNPACK reads an int8 b as a constant, before it is computed"
    if case.output.dtype is not F32 and not check_matmul_multiplier(case).passed:
        return "the multiplier is outside (0, 255], which XNNPACK rejects only for a constant b"
    return ""


def lower_computed_operands(graph: Graph, runtime: Runtime) -> Graph:
    """A computed size keeps the delegate from a node. A computed int8 b should, but does not."""

    def lower_node(node: Node) -> list[Node]:
        if isinstance(node, DeferredNode) and get_file_node(node):
            note = "runs on LiteRT's own kernel: XNNPACK does not take it, as its size is computed"
            return [replace(node, runtime=runtime.fallback, notes=(*node.notes, note))]
        if reason := _describe_unmodelled_matmul(node, graph):
            return [OpaqueNode(node.name, node.op, node.sources, node.outputs, reason)]
        return [node]

    return graph.rewrite_nodes(lower_node)


for _target in TARGETS:
    _target.lowers(lower_computed_operands)
