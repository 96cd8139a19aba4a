"""Partitions a graph between the delegate and LiteRT's own kernels, and applies its rewrites."""

from dataclasses import replace

import numpy as np

from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import CaseNode, Node
from acl_explore.core.operator_schema import Category
from acl_explore.core.runtime import Runtime
from acl_explore.runtimes.litert.file_records import get_file_node
from acl_explore.runtimes.litert.lowering import check_loading, list_reasons
from acl_explore.runtimes.xnnpack import TARGETS
from acl_explore.runtimes.xnnpack.delegate import supports_case
from acl_explore.runtimes.xnnpack.file_fields import check_delegated_node, find_blocking_field

_MAX_FUSED_NODE_COUNT = 10  # XNN_MAX_UNARY_FUSION_NODES


def partition_graph(graph: Graph, runtime: Runtime) -> Graph:
    """Assign `runtime.fallback` to each node that is not delegated although its case would be."""
    delegated_nodes: dict[Node, CaseNode] = {}
    replacements: dict[Node, Node] = {}
    for node in graph.nodes:
        if not (isinstance(node, CaseNode) and all(map(supports_case, node.cases))):
            continue
        file_node = get_file_node(node)
        reason = _find_computed_parameter(graph, node) or (
            file_node and find_blocking_field(file_node)
        )
        if _is_unpacked_constant(node):  # the delegate calls LiteRT's kernel when it is created
            replacements[node] = replace(node, runtime=runtime.fallback)
        elif reason:
            note = f"runs on LiteRT's own kernel: XNNPACK does not take it, because {reason}"
            replacements[node] = replace(node, runtime=runtime.fallback, notes=(*node.notes, note))
        elif file_node:  # the kernel's Prepare is never called
            reasons = list_reasons(
                check_loading(file_node), check_delegated_node(file_node, node.cases[0])
            )
            delegated_nodes[node] = replace(node, rejections=reasons)
        else:
            delegated_nodes[node] = node
    fused_nodes = _find_table_fusions(graph, delegated_nodes)
    aliases = _find_elided_outputs(graph, delegated_nodes, fused_nodes)
    for node, lowered in delegated_nodes.items():
        is_square = _is_square(lowered, aliases)
        replacements[node] = _rewrite_square(lowered, node in fused_nodes) if is_square else lowered
    return graph.rewrite_nodes(lambda node: [replacements.get(node, node)])


def _is_unpacked_constant(node: CaseNode) -> bool:
    """Return whether `node` dequantises an int8 or float16 constant."""
    storage = node.cases[0].dtypes[0].storage
    return node.op == "dequantize" and not node.sources and storage in (np.int8, np.float16)


def _find_computed_parameter(graph: Graph, node: CaseNode) -> str:
    """Weights and biases must be constants, or dequantised constants, unless a float FC's."""
    case = node.cases[0]
    for name in case.operator.constant_inputs if case.operator.category is Category.LAYER else ():
        if name not in node.sources or node.sources[name] in graph.constants:
            continue
        producer = graph.producers.get(node.sources[name])
        is_unpacked = isinstance(producer, CaseNode) and _is_unpacked_constant(producer)
        if not (is_unpacked or (node.op == "fully_connected" and case.inputs[name].dtype.is_float)):
            return f"its input {name} is not a constant"
    return ""


def _find_elided_outputs(
    graph: Graph, delegated_nodes: dict[Node, CaseNode], fused_nodes: set[Node]
) -> dict[int, int]:
    """Return the tensor that replaces the output of each 1×1 pool that XNNPACK removes."""

    def is_internal(index: int) -> bool:
        users = graph.producers.get(index), *graph.consumers[index]
        return index not in graph.outputs and all(user in delegated_nodes for user in users)

    aliases: dict[int, int] = {}
    for node, lowered in delegated_nodes.items():
        attrs = lowered.cases[0].attrs
        if node.op != "pool2d" or attrs["size"] != (1, 1) or attrs["activation"]:
            continue
        source, (output,) = node.sources.get("x", -1), node.outputs
        if node not in fused_nodes and source >= 0 and (is_internal(output) or is_internal(source)):
            aliases[output] = aliases.get(source, source)
    return aliases


def _is_square(node: CaseNode, aliases: dict[int, int]) -> bool:
    indices = [aliases.get(index, index) for index in node.sources.values()]
    is_aliased = node.op == "multiply" and len(indices) == 2 and indices[0] == indices[1]
    return is_aliased and node.cases[0].output.dtype.is_quantized


def _rewrite_square(node: CaseNode, is_fused: bool) -> CaseNode:
    if is_fused:
        note = (
            "is fused with the preceding operator into one table; with "
            "experimental_preserve_all_tensors it is not, and may differ by 1 LSB"
        )
        return replace(node, notes=(*node.notes, note))
    return replace(node, cases=(node.cases[0].replace(aliased_inputs=True),))


def _find_table_fusions(graph: Graph, delegated_nodes: dict[Node, CaseNode]) -> set[Node]:
    """Return the nodes that XNNPACK fuses into tables: chains of functions of one 8-bit tensor.

    A table is filled by the same kernels, but before x × x is rewritten as a square.
    """
    fused_nodes: set[Node] = set()
    for first in delegated_nodes:
        if first in fused_nodes or not _has_8_bit_input(first):
            continue
        chain: list[Node] = []
        node: Node | None = first
        kernel_count = 0
        while (
            isinstance(node, CaseNode)
            and node in delegated_nodes
            and kernel_count < _MAX_FUSED_NODE_COUNT
        ):
            has_clamp = len(node.cases[0].inputs) == 2 and bool(
                node.cases[0].attrs.get("activation")
            )
            if _is_unary(node, chain):
                chain.append(node)
                kernel_count += 1 + has_clamp
            elif not chain and has_clamp and node.cases[0].operator.is_pointwise:
                chain, kernel_count = [replace(node, sources={})], 1  # its clamp starts the chain
            else:
                break
            consumers = graph.consumers[node.outputs[0]]
            is_internal = len(consumers) == 1 and node.outputs[0] not in graph.outputs
            node = consumers[0] if is_internal else None
        while chain and graph.tensors[chain[-1].outputs[0]].type.dtype.bits != 8:  # type: ignore[union-attr]
            chain.pop()
        if len(chain) > 1:
            fused_nodes.update(chain)
    return fused_nodes


def _has_8_bit_input(node: Node) -> bool:
    return isinstance(node, CaseNode) and node.cases[0].dtypes[0].bits == 8


def _is_unary(node: CaseNode, chain: list[Node]) -> bool:
    """Return whether `node` is an elementwise function of one tensor, or of those in `chain`."""
    case = node.cases[0]
    if case.op == "pool2d":  # a 1×1 pool is a clamp
        return case.attrs["size"] == (1, 1)
    if not case.operator.is_pointwise or not node.sources:
        return False
    constants = [x for name, x in case.inputs.items() if name not in node.sources]
    if len(node.sources) == 1:
        return all(x.data.size == 1 for x in constants)
    known = {index for member in chain for index in (*member.sources.values(), *member.outputs)}
    return known.issuperset(node.sources.values())


for _target in TARGETS:
    _target.lowers(partition_graph)
