"""Builds a network from cases in Python."""

from collections.abc import Sequence
from typing import Any

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.errors import ShapeError
from acl_explore.core.graph import Graph, TensorSpec
from acl_explore.core.graph_nodes import CaseNode, Node, create_placeholder
from acl_explore.core.types.dtypes import F32, TensorType, TypeLike, as_type
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.network import Network


class NetworkBuilder:
    """Write each layer as a Case on the placeholder tensors that the builder returns:

    builder = NetworkBuilder()
    x = builder.input((1, 8, 8, 3))
    y = builder.add(conv2d(x, weights, bias, out=F32, activation="RELU"))
    network = builder.finish(y)
    """

    def __init__(self) -> None:
        self._placeholders: list[Tensor] = []
        self._indices: dict[int, int] = {}  # by id(); `_placeholders` keeps the objects alive
        self._input_specs: dict[int, TensorSpec] = {}
        self._nodes: list[Node] = []

    def input(self, shape: Sequence[int], type: TypeLike = F32, name: str | None = None) -> Tensor:
        """Add an input, and return its placeholder. `name` defaults to "input", "input_1", …."""
        lengths = tuple(parsing.parse_integer("each length in shape", n, 1) for n in shape)
        name = name or (f"input_{len(self._input_specs)}" if self._input_specs else "input")
        index = len(self._placeholders)
        placeholder = self._add_placeholder(lengths, as_type(type))
        self._input_specs[index] = TensorSpec(name, placeholder.type, lengths)
        return placeholder

    def add(self, case: Case, name: str | None = None) -> Tensor:
        """Add a layer, and return its output's placeholder. Other inputs are constants."""
        if case.shape_error:
            raise ShapeError(f"layer {len(self._nodes)} ({case.op}): {case.shape_error}")
        sources = {}
        for key, x in case.inputs.items():
            if id(x) in self._indices:
                sources[key] = self._indices[id(x)]
            elif getattr(x, "is_placeholder", False):
                raise ValueError(f"{key} is a placeholder that did not come from this builder")
        if not sources:
            raise ValueError(f"this {case.op} reads no tensor that came from input() or add()")
        name = name or f"{case.op}_{len(self._nodes)}"
        self._nodes.append(CaseNode.from_case(name, case, sources, len(self._placeholders)))
        return self._add_placeholder(case.shape, case.output)

    def finish(self, *outputs: Tensor, **fields: Any) -> Network:
        """Return the network.

        Parameters
        ----------
        *outputs : Tensor
            Placeholders from `add`. Default: the last layer's.
        **fields
            `name`, `labels` and `preprocessing`.
        """
        if not self._nodes:
            raise ValueError("a network needs at least one layer: call add() before finish()")
        if any(id(x) not in self._indices for x in outputs):
            raise ValueError("each output must be a tensor that came from add()")
        indices = tuple(self._indices[id(x)] for x in outputs) or self._nodes[-1].outputs
        specs = self._input_specs
        return Network(Graph(tuple(self._nodes), specs, tuple(specs), indices), **fields)

    def _add_placeholder(self, shape: Shape, type: TensorType) -> Tensor:
        placeholder = create_placeholder(shape, type)
        self._indices[id(placeholder)] = len(self._placeholders)
        self._placeholders.append(placeholder)
        return placeholder
