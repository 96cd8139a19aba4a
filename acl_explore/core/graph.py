"""A Graph: nodes in execution order, joined by tensor indices.

Importers produce one, exporters consume one, and a runtime's lowering pass rewrites one into the
calls that the real library makes.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

from acl_explore.core.graph_nodes import Arrays, CaseNode, Node, create_placeholder
from acl_explore.core.types.dtypes import TensorType
from acl_explore.core.types.shapes import Shape


@dataclass(frozen=True)
class TensorSpec:
    """A graph tensor's name, type and shape, in the file's layout.

    `type` and `shape` are None if they are known only at run time. An input accepts any length on
    its `dynamic_axes`, for which `shape` holds a default. `metadata` is what the file format does
    not interpret.
    """

    name: str = ""
    type: TensorType | None = None
    shape: Shape | None = None
    dynamic_axes: tuple[int, ...] = ()
    metadata: Any = field(default=None, compare=False, repr=False)

    def accepts_shape(self, shape: Shape) -> bool:
        return self.shape is None or (
            len(shape) == len(self.shape)
            and all(n == self.shape[i] or i in self.dynamic_axes for i, n in enumerate(shape))
        )


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Construction checks that each tensor is written once, before it is read.

    Attributes
    ----------
    nodes
        In execution order.
    tensors
        A spec for each input, and optionally for each node output. Missing specs are added, and
        the type and shape of a CaseNode's output are always taken from its case.
    inputs, outputs
        Tensor indices, in the file's order.
    constants
        Arrays that nodes read through `sources`. A CaseNode usually holds its own in its case.
    format
        The name of the file format that it was imported from, or "".
    metadata
        What that format does not interpret. Only its exporter reads it.
    annotations
        This package's own record (labels, preprocessing), which a format stores unchanged.
    specialize
        Returns the graph for other input shapes, given by tensor index. Without it, every node
        that reads a dynamic input must be a DeferredNode or a FunctionNode.
    fallback_runtimes
        Tried in order for a node whose operator the runtime does not have.
    falls_back_on_rejection
        Set by the lowering pass of a runtime that is used as a delegate: a node that it rejects
        also goes to `fallback_runtimes`.
    """

    nodes: tuple[Node, ...]
    tensors: Mapping[int, TensorSpec]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    _: KW_ONLY
    constants: Arrays = field(default_factory=dict)
    format: str = ""
    metadata: Any = None
    annotations: bytes = b""
    specialize: Callable[[Mapping[int, Shape]], Graph] | None = None
    fallback_runtimes: tuple[str, ...] = ("litert-reference",)
    falls_back_on_rejection: bool = False

    def __post_init__(self) -> None:
        tensors, written = dict(self.tensors), {*self.inputs, *self.constants}
        if missing := set(self.inputs) - tensors.keys():
            raise ValueError(f"input tensor {min(missing)} has no TensorSpec")
        for node_index, node in enumerate(self.nodes):
            label = f"node {node_index} ({node.op})"
            if unwritten := set(node.sources.values()) - written:
                raise ValueError(f"{label} reads tensor {min(unwritten)} before it is written")
            for output_index, index in enumerate(node.outputs):
                if index in written:
                    raise ValueError(f"{label} writes tensor {index} a second time")
                written.add(index)
                spec = tensors.get(index) or TensorSpec(node.name)
                tensors[index] = _infer_spec(spec, node, output_index)
        if unwritten := set(self.outputs) - written:
            raise ValueError(f"no node writes output tensor {min(unwritten)}")
        vars(self).update(nodes=tuple(self.nodes), tensors=tensors)

    @cached_property
    def producers(self) -> dict[int, Node]:
        """The node that writes each tensor. Inputs and constants have none."""
        return {index: node for node in self.nodes for index in node.outputs}

    @cached_property
    def consumers(self) -> dict[int, list[Node]]:
        """The nodes that read each tensor, in execution order."""
        consumers: dict[int, list[Node]] = {i: [] for i in (*self.tensors, *self.constants)}
        for node in self.nodes:
            for index in set(node.sources.values()):
                consumers[index].append(node)
        return consumers

    def iterate_unused_indices(self) -> Iterator[int]:
        """Yield indices for new tensors."""
        return itertools.count(max((*self.tensors, *self.constants), default=-1) + 1)

    def rewrite_nodes(self, rewrite: Callable[[Node], Iterable[Node]]) -> Graph:
        """Return the graph with each node replaced by `rewrite(node)`: zero or more nodes.

        A tensor that is still computed must keep its index, which is how a run relates the
        rewritten nodes to the network's layers.
        """
        return replace(self, nodes=tuple(new for node in self.nodes for new in rewrite(node)))

    def __repr__(self) -> str:
        return f"Graph({len(self.nodes)} nodes, inputs={self.inputs}, outputs={self.outputs})"


def _infer_spec(spec: TensorSpec, node: Node, output_index: int) -> TensorSpec:
    if not isinstance(node, CaseNode):
        return spec
    case = node.cases[output_index]
    shape = case.shape
    if node.output_shape is not None or node.output_axes is not None:
        shape = node.to_graph_layout(create_placeholder(shape, case.output).data).shape
    if (spec.type, spec.shape) == (case.output, shape):
        return spec
    return replace(spec, type=case.output, shape=shape)
