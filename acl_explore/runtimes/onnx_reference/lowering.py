"""The specification fuses nothing: a QDQ group's operator runs in float32."""

from dataclasses import replace

from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import CaseNode, FunctionNode, Node
from acl_explore.core.runtime import Runtime
from acl_explore.runtimes.onnx_reference import FLOAT, REFERENCE, create_variant
from acl_explore.runtimes.onnx_reference.node_attributes import (
    Form,
    get_source,
    restore_real_bias,
    rewrite_resolved,
)
from acl_explore.runtimes.onnx_reference.qdq import QLINEAR_OPS, register_qdq_models

FLOAT_LAYERS = create_variant(REFERENCE, "float32 layers")
register_qdq_models(FLOAT_LAYERS, FLOAT, QLINEAR_OPS)


@REFERENCE.lowers
def lower_graph(graph: Graph, runtime: Runtime) -> Graph:
    def lower_node(node: Node) -> Node:
        form = get_source(node).form
        if isinstance(node, FunctionNode) and form is Form.QLINEAR:
            return replace(node, is_exact=True)  # the reference evaluator computes it
        if isinstance(node, CaseNode) and form is Form.QDQ and node.op in QLINEAR_OPS:
            return replace(restore_real_bias(node), runtime=runtime.transfer_policies(FLOAT_LAYERS))
        return node

    if graph.format != "onnx":
        return graph
    return graph.rewrite_nodes(lambda node: [rewrite_resolved(node, lower_node)])
