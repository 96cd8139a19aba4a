"""How an application runs a graph on ACL: two workarounds, and a fallback for the rest."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import CaseNode, Node, create_placeholder
from acl_explore.core.runtime import Runtime
from acl_explore.core.types.tensor import Tensor
from acl_explore.operators.common import ACTIVATION_RANGES
from acl_explore.operators.weighted import LAYER_ATTRIBUTES, get_weight_channel_axis
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.reference import REFERENCE

_UNFUSABLE_OPS = ("add", "subtract", "multiply", "pool2d", "transpose_conv2d")


@NEON.lowers
@REFERENCE.lowers
def lower_graph(graph: Graph, runtime: Runtime) -> Graph:
    """Rewrite the nodes that `runtime` rejects as they are, but can run in another form."""
    unused_indices = graph.iterate_unused_indices()

    def lower_node(node: Node) -> Iterator[Node]:
        if not isinstance(node, CaseNode):
            yield node
        elif node.op == "fully_connected":
            yield _recast_fully_connected(node, runtime)
        elif node.op in _UNFUSABLE_OPS and node.cases[0].attrs["activation"]:
            yield from _unfuse_activation(node, runtime, next(unused_indices))
        else:
            yield node

    return replace(graph.rewrite_nodes(lower_node), falls_back_on_rejection=True)


def _recast_fully_connected(node: CaseNode, runtime: Runtime) -> CaseNode:
    """Per-channel weights need a 1 × 1 convolution, in which each input row is one pixel."""
    (case,) = node.cases
    x, weights = case.inputs["x"], case.inputs["weights"]
    is_recastable = weights.type.axis is not None and "weights" not in node.sources
    if not is_recastable or not case.validate(runtime):
        return node
    rows = np.ascontiguousarray(np.moveaxis(weights.data, get_weight_channel_axis(case), 0))
    inputs = {
        "x": Tensor.wrap(x.data.reshape(-1, 1, 1, rows.shape[1]), x.type),
        "weights": Tensor.wrap(rows[:, None, None, :], replace(weights.type, axis=0)),
        "bias": case.inputs.get("bias"),
    }
    convolution = Case("conv2d", inputs, case.output, {k: case.attrs[k] for k in LAYER_ATTRIBUTES})
    if convolution.validate(runtime):
        return node
    return replace(
        node,
        op=convolution.op,
        cases=(convolution,),
        output_shape=case.shape if node.output_shape is None else node.output_shape,
        notes=(*node.notes, f"runs as a conv2d, as {runtime} rejects its per-channel weights"),
    )


def _unfuse_activation(node: CaseNode, runtime: Runtime, new_index: int) -> list[Node]:
    """The activation becomes a second call, unless the output type's range makes it redundant."""
    (case,) = node.cases
    activation, out = case.attrs["activation"], case.output
    if not case.validate(runtime) or (unfused := case.replace(activation=None)).validate(runtime):
        return [node]
    low, high = out.to_codes(ACTIVATION_RANGES[activation])
    if low <= out.dtype.low + 0.25 and high >= out.dtype.high - 0.25:
        return [replace(node, cases=(unfused,))]
    x = create_placeholder(case.shape, out)
    second_call = Case("activation", {"x": x}, out, {"activation": activation})
    return [
        replace(node, cases=(unfused,), outputs=(new_index,), output_shape=None, output_axes=None),
        replace(
            node,
            op=second_call.op,
            cases=(second_call,),
            sources={"x": new_index},
            input_axes={},
            notes=(),
        ),
    ]
