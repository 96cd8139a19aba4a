"""The four kinds of graph node. They hold data only; `networks` executes them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.runtime import Runtime
from acl_explore.core.types.dtypes import TensorType
from acl_explore.core.types.shapes import Shape, check_size
from acl_explore.core.types.tensor import Tensor

type Arrays = Mapping[int, np.ndarray]  # by tensor index
type Operands = Mapping[str, np.ndarray]  # by the keys of `Node.sources`
type Axes = tuple[int, ...]  # an argument of `np.transpose`


def create_placeholder(shape: Shape, type: TensorType) -> Tensor:
    """Return a tensor that has a shape and a type but allocates no data."""
    zero = np.zeros((), type.dtype.storage)
    check_size("the tensor", shape, zero.itemsize)
    return Tensor.wrap(np.broadcast_to(zero, shape), type, is_placeholder=True)


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """The fields common to every kind of node.

    Attributes
    ----------
    name
        The name in the model file. It need not be unique.
    op
        The operator's name: `case.op` in a CaseNode, otherwise the file's ("Conv", "CUSTOM").
    sources
        The index of each tensor that the node reads, by operand name.
    outputs
        The indices of the tensors that it writes.
    attributes
        Plain values that an importer passes to the lowering passes.
    metadata
        What the file format does not interpret. Only that format's exporter reads it.
    notes
        Sentences that a run reports for this node, such as a fusion and its reason.
    rejections
        Set by a lowering pass: why the runtime rejects the node, beyond its rules for the case.
    runtime
        Set by a lowering pass to execute the node on another runtime than the network's.
    rounding, overflow
        Policies that replace the runtime's own.
    origin
        The node before it was quantised or changed; None if it is as imported or built.
    """

    name: str
    op: str
    sources: Mapping[str, int]
    outputs: tuple[int, ...]
    _: KW_ONLY
    attributes: Mapping[str, Any] = field(default_factory=dict)
    metadata: Any = None
    notes: tuple[str, ...] = ()
    rejections: tuple[str, ...] = ()
    runtime: Runtime | None = None
    rounding: str | None = None
    overflow: str | None = None
    origin: Node | None = None

    def get_operands(self, arrays: Arrays) -> dict[str, np.ndarray]:
        """Return the arrays that this node reads, by operand name."""
        return {name: arrays[index] for name, index in self.sources.items()}

    def is_equivalent(self, other: Node) -> bool:
        """Return whether `other` computes the same outputs from the same tensors."""
        ignored = ("name", "attributes", "metadata", "notes", "origin")
        return self is other or (
            type(self) is type(other)
            and all(
                getattr(self, f.name) == getattr(other, f.name)
                for f in fields(self)
                if f.name not in ignored
            )
        )

    def __repr__(self) -> str:
        sources, outputs = list(self.sources.values()), list(self.outputs)
        return f"{type(self).__name__}({self.name!r}: {self.op}, tensors {sources} → {outputs})"


@dataclass(frozen=True, eq=False, repr=False)
class CaseNode(Node):
    """A modelled operator, with one Case per output.

    A case holds the constant inputs, and a placeholder for each input in `sources`. Graph tensors
    have the file's layout. An operand is transposed by `input_axes[name]` and then reshaped to its
    placeholder; a result is reshaped to `output_shape` and then transposed by `output_axes`.
    These are views, so consecutive NHWC cases in an NCHW graph copy nothing.
    """

    cases: tuple[Case, ...]
    _: KW_ONLY
    input_axes: Mapping[str, Axes] = field(default_factory=dict)
    output_shape: Shape | None = None
    output_axes: Axes | None = None

    @classmethod
    def from_case(
        cls, name: str, case: Case, sources: Mapping[str, int], output: int, **keywords: Any
    ) -> CaseNode:
        """Return a node with one output. `keywords` are the keyword-only fields."""
        return cls(name, case.op, sources, (output,), (case,), **keywords)

    def to_case_layout(self, name: str, array: np.ndarray, case: Case) -> np.ndarray:
        """Return operand `name` as the C-contiguous array that `case` takes."""
        if name in self.input_axes:
            array = array.transpose(self.input_axes[name])
        return np.asarray(array, order="C").reshape(case.inputs[name].shape)

    def to_graph_layout(self, result: np.ndarray) -> np.ndarray:
        """Return a view of a case's result in the layout of the graph's tensor."""
        if self.output_shape is not None:
            result = result.reshape(self.output_shape)
        return result if self.output_axes is None else result.transpose(self.output_axes)

    def to_result_layout(self, array: np.ndarray, case: Case) -> np.ndarray:
        """Return an output tensor in the layout of `case`'s result: `to_graph_layout` inverted."""
        if self.output_axes is not None:
            array = array.transpose(np.argsort(self.output_axes))
        return np.asarray(array, order="C").reshape(case.shape)

    def bind_case(self, case: Case, arrays: Arrays) -> Case:
        """Return `case`, one of `cases`, with `arrays` in place of its placeholders."""
        tensors = {
            name: Tensor.wrap(
                self.to_case_layout(name, arrays[index], case), case.inputs[name].type
            )
            for name, index in self.sources.items()
            if name in case.inputs
        }
        return case.replace(**tensors)


@dataclass(frozen=True, eq=False, repr=False)
class FunctionNode(Node):
    """Shape arithmetic or a plain float operator, computed identically for every runtime.

    `function(operands)` returns one array per output, of any NumPy dtype. `is_exact` is False if
    the real library's bits may differ.
    """

    function: Callable[[Operands], Sequence[np.ndarray]]
    _: KW_ONLY
    is_exact: bool = True


@dataclass(frozen=True, eq=False, repr=False)
class DeferredNode(Node):
    """An operator whose shapes or types are known only at run time.

    `resolve(operands)` returns a CaseNode or FunctionNode with the same outputs. It is called
    again only when an operand's shape or dtype changes, or the value of one in `value_operands`
    (scales, offsets, axes). The resolved node may hold those values as constants.

    A lowering pass may set `fast_path`, which returns the same outputs without resolving the node,
    or None if it cannot.
    """

    resolve: Callable[[Operands], Node]
    _: KW_ONLY
    value_operands: tuple[str, ...] = ()
    fast_path: Callable[[Operands], Sequence[np.ndarray] | None] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class OpaqueNode(Node):
    """An operator that cannot be computed, for `reason`. The user may supply its outputs."""

    reason: str
