"""Carries the state of a network's recurrent layers from one run to the next."""

from dataclasses import replace

from acl_explore.core.graph_nodes import CaseNode, Node
from acl_explore.core.operator_schema import Category
from acl_explore.networks.model import Model
from acl_explore.networks.normalization import freeze_shapes
from acl_explore.networks.run import Run
from acl_explore.operators.recurrent import compute_next_state


def advance_state(run: Run) -> Model:
    """Return the network as an interpreter holds it after `run`: with its variables updated.

    Parameters
    ----------
    run : Run
        Its svdf and lstm layers must have been computed, or this raises NotModelled.

    Returns
    -------
    Network
        Running it corresponds to the interpreter's next `invoke`. `run.network` does not change.
    """
    network, advanced_nodes = run.network, dict[Node, Node]()
    for index, layer in enumerate(network.layers):
        node = layer.node
        if isinstance(node, CaseNode) and node.cases[0].operator.category is Category.RECURRENT:
            state = compute_next_state(run.case(index), run.runtime_of(index))
            constants = {name: tensor for name, tensor in state.items() if name not in node.sources}
            advanced_nodes[node] = replace(node, cases=(node.cases[0].replace(**constants),))
    graph = network.graph.rewrite_nodes(lambda node: [advanced_nodes.get(node, node)])
    return replace(network, graph=freeze_shapes(graph))
