"""A Layer: one output of a graph node."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from acl_explore.core.case import Case
from acl_explore.core.graph_nodes import CaseNode, Node
from acl_explore.operators.common import ACTIVATION_RANGES


@dataclass(frozen=True, repr=False)
class Layer:
    """A node with several outputs appears as that many consecutive layers."""

    node: Node
    output_index: int = 0  # in `node.outputs`

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def op(self) -> str:
        return self.node.op

    @property
    def sources(self) -> Mapping[str, int]:
        """The index of each tensor that it reads, by operand name."""
        return self.node.sources

    @property
    def output(self) -> int:
        """The index of the tensor that it writes."""
        return self.node.outputs[self.output_index]

    @property
    def case(self) -> Case | None:
        """Its constants and placeholders. None unless the node is a CaseNode."""
        return self.node.cases[self.output_index] if isinstance(self.node, CaseNode) else None

    @property
    def origin(self) -> Layer:
        """The layer before it was quantised or changed."""
        return Layer(self.node.origin or self.node, self.output_index)

    @property
    def rounding(self) -> str | None:
        return self.node.rounding

    @property
    def overflow(self) -> str | None:
        return self.node.overflow

    def __repr__(self) -> str:
        sources = ", ".join(map(str, self.sources.values()))
        return f"Layer({self.name!r}: {self.op} of tensors [{sources}] → tensor {self.output})"


def get_activation_range(case: Case) -> tuple[float, float]:
    """Return the real bounds of `case`'s activation, which are infinite if it has none."""
    return ACTIVATION_RANGES.get(case.attrs.get("activation"), (-math.inf, math.inf))
