"""The records of a .tflite file that LiteRT's interpreter reads.

Some fields have no counterpart in a Case, yet decide whether LiteRT rejects a node and whether
XNNPACK runs it. The importer passes them to the lowering passes as a `FileNode`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from acl_explore.core.graph_nodes import Node

# Keys of `Node.attributes`.
FILE_NODE_KEY = "tflite"
IS_INVALID_KEY = "tflite_is_invalid"  # an opaque node that LiteRT rejects for its `reason`


@dataclass(frozen=True, eq=False)
class FileTensor:
    """A tensor as the file declares it. `data` is None unless it is a dense constant."""

    name: str
    type: str  # the schema's name: "UINT8", "FLOAT32"
    shape: tuple[int, ...]
    scales: Sequence[float] | np.ndarray = ()
    offsets: Sequence[int] | np.ndarray = ()
    axis: int = 0  # quantized_dimension
    data: np.ndarray | None = None
    dynamic_axes: tuple[int, ...] = ()  # where shape_signature is -1
    is_variable: bool = False
    unsupported_feature: str = ""  # such as "sparse"

    @property
    def signature(self) -> tuple[int, ...]:
        """The shape, with -1 on the dynamic axes."""
        return tuple(-1 if axis in self.dynamic_axes else n for axis, n in enumerate(self.shape))

    @property
    def scale(self) -> float:
        """The per-tensor scale as LiteRT's kernels read it: 0 unless there is exactly one."""
        return float(self.scales[0]) if len(self.scales) == 1 else 0.0

    @property
    def offset(self) -> int:
        """The per-tensor offset as LiteRT's kernels read it: 0 unless there is exactly one."""
        return int(self.offsets[0]) if len(self.scales) == len(self.offsets) == 1 else 0


@dataclass(frozen=True)
class FileOperator:
    """An operator as the file declares it. Index -1 is an omitted tensor."""

    name: str  # the schema's name, such as "CONV_2D", or "CUSTOM"
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    table: str | None = None  # the options table's name, such as "Conv2DOptions"
    options: Mapping[str, Any] = field(default_factory=dict)  # by accessor name: "StrideH"
    version: int = 1
    custom_code: str = ""
    intermediates: tuple[int, ...] = ()
    has_unknown_options: bool = False  # of a newer schema, such as quant_spec


@dataclass(frozen=True, eq=False)
class FileNode:
    """An operator with its tensors. `options` is empty if the table has the wrong type."""

    name: str
    version: int
    options: Mapping[str, Any]
    inputs: tuple[FileTensor | None, ...]
    outputs: tuple[FileTensor, ...]

    def get_option(self, name: str) -> Any:
        """Return an option. Without the table it is 0, as LiteRT zero-fills its parameters."""
        return self.options.get(name, 0)

    def get_input(self, position: int) -> FileTensor | None:
        """Return the input at `position`, or None if it is omitted."""
        return self.inputs[position] if position < len(self.inputs) else None

    @property
    def tensors(self) -> list[FileTensor]:
        """The inputs that are present, then the outputs."""
        return [tensor for tensor in (*self.inputs, *self.outputs) if tensor is not None]


def get_file_node(node: Node) -> FileNode | None:
    """Return the record that `node` was imported from, or None if it is not from a .tflite file."""
    return node.attributes.get(FILE_NODE_KEY)
