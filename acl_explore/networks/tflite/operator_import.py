"""What an import function receives: one operator of a file, with access to its operands."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.graph import TensorSpec
from acl_explore.core.graph_nodes import CaseNode, create_placeholder
from acl_explore.core.operator_schema import find_operator
from acl_explore.core.types.dtypes import TensorType
from acl_explore.core.types.shapes import MAX_BYTES, Shape
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.formats import UnsupportedModel
from acl_explore.networks.tflite import schema
from acl_explore.networks.tflite.reader import FileGraph
from acl_explore.operators.common import ACTIVATION_RANGES
from acl_explore.runtimes.litert.file_records import FileNode, FileOperator, FileTensor

MAX_ATTRIBUTE_SIZE = 1024  # elements of a constant operand that becomes an attribute


class InvalidOperator(ValueError):
    """LiteRT is known to reject the operator, whichever kernels or delegate it uses."""


def reshape_tensor(tensor: Tensor, shape: Shape) -> Tensor:
    """Return a constant or a placeholder in another shape, for `create_node(tensors=...)`."""
    data = tensor.data.reshape(shape)
    if getattr(tensor, "is_placeholder", False):
        return create_placeholder(data.shape, tensor.type)
    return Tensor(data, tensor.type)


@dataclass
class ImportState:
    """The tensors that are available to the next operator, by index."""

    file: FileGraph
    computed: dict[int, TensorSpec] = field(default_factory=dict)  # inputs and node outputs
    folded: dict[int, np.ndarray] = field(default_factory=dict)  # results of shape arithmetic
    constant_bytes: int = 0

    @cached_property
    def use_counts(self) -> Counter[int]:
        """How many operands, in all operators, refer to each tensor."""
        return Counter(index for operator in self.file.operators for index in operator.inputs)

    def find_value(self, index: int) -> np.ndarray | None:
        """Return a tensor's value if it is known at import, else None."""
        if index < 0 or index in self.computed:
            return None
        return self.folded.get(index, self.file.tensors[index].data)


@dataclass(frozen=True)
class OperatorImport:
    """One operator. A `position` counts its inputs, or its outputs, from 0."""

    state: ImportState
    record: FileOperator
    file_node: FileNode

    @property
    def name(self) -> str:
        """The schema's name, such as "CONV_2D"."""
        return self.record.name

    @property
    def input_count(self) -> int:
        return len(self.record.inputs)

    @property
    def output_count(self) -> int:
        return len(self.record.outputs)

    def get_option(self, name: str) -> Any:
        """Return an option by its accessor's name ("StrideH"); 0 if the table is absent."""
        return self.file_node.get_option(name)

    def get_activation(self) -> str | None:
        """Return the fused activation, as the value of an `activation` attribute."""
        code = self.get_option("FusedActivationFunction")
        name = schema.ACTIVATION_NAMES.get(code, f"number {code}")
        if name != "NONE" and name not in ACTIVATION_RANGES:
            raise NotModelled(f"its fused activation, {name}, is not supported")
        return None if name == "NONE" else name

    def has_input(self, position: int) -> bool:
        return self.file_node.get_input(position) is not None

    def get_input_record(self, position: int) -> FileTensor:
        """Return an input as the file declares it."""
        if (record := self.file_node.get_input(position)) is None:
            raise InvalidOperator(f"its input {position} is missing")
        return record

    def get_shape(self, position: int) -> Shape:
        """Return an input's actual shape, which may differ from the declared one."""
        record, index = self.get_input_record(position), self.record.inputs[position]
        if index not in self.state.computed:
            value = self.state.find_value(index)
            return record.shape if value is None else value.shape
        if (shape := self.state.computed[index].shape) is None:
            raise NotModelled(f"the shape of tensor {record.name!r} is unknown")
        return shape

    def get_constant(self, position: int, description: str) -> np.ndarray:
        """Return the value of a small input that must be known at import, such as the axes."""
        self.get_input_record(position)
        value = self.state.find_value(self.record.inputs[position])
        if value is None:
            raise NotModelled(f"its {description} is computed at run time")
        if value.size > MAX_ATTRIBUTE_SIZE:
            raise ValueError(f"its {description} has {value.size:,} elements")
        return value

    def get_integers(self, position: int, description: str) -> Any:
        """Return `get_constant` of an INT32 or INT64 input as an int or nested lists."""
        if (type := self.get_input_record(position).type) not in ("INT32", "INT64"):
            raise ValueError(f"its {description} is {type}; expected INT32 or INT64")
        return self.get_constant(position, description).tolist()

    def get_tensor(self, position: int, *, is_plain: bool = False) -> Tensor:
        """Return an input: its data if it is a constant or a state, otherwise a placeholder.

        `is_plain` drops the quantisation parameters, as for a bias.
        """
        record, index = self.get_input_record(position), self.record.inputs[position]
        type = schema.import_type(record) if not is_plain else schema.import_plain_type(record)
        if index in self.state.computed:
            return create_placeholder(self.get_shape(position), type)
        value = self.state.find_value(index)
        if value is None:
            value = self._get_initial_state(index, create_placeholder(record.shape, type))
        # Counted at each use, since a small file can give one large buffer to many layers.
        self.state.constant_bytes += value.nbytes + 256 * len(record.scales)
        if self.state.constant_bytes > MAX_BYTES:
            raise UnsupportedModel(f"its constants exceed the limit of {MAX_BYTES >> 30} GiB")
        return Tensor(value, type)

    def _get_initial_state(self, index: int, placeholder: Tensor) -> np.ndarray:
        """Return a variable's value in the first invocation: zero, or an int8 tensor's offset."""
        record = self.state.file.tensors[index]
        if record.unsupported_feature:
            raise NotModelled(f"tensor {record.name!r} is {record.unsupported_feature}")
        if not record.is_variable:
            raise ValueError(
                f"it reads tensor {index}, which has no data and is not written earlier"
            )
        if self.state.use_counts[index] > 1:
            raise NotModelled(f"it shares the variable {record.name!r} with another operator")
        value = np.array(record.offset if record.type == "INT8" else 0).astype(
            placeholder.data.dtype
        )
        return np.broadcast_to(value, record.shape)

    def get_output_type(self, position: int = 0) -> TensorType:
        return schema.import_type(self.file_node.outputs[position])

    def get_intermediate(self, position: int) -> FileTensor:
        """Return one of the tensors that hold only an inner scale and offset, as in an LSTM."""
        indices = self.record.intermediates
        if position >= len(indices) or indices[position] < 0:
            raise ValueError(f"its intermediate tensor {position} is missing")
        return self.state.file.tensors[indices[position]]

    def create_node(
        self,
        op: str,
        positions: Mapping[str, int],
        attrs: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        *,
        tensors: Mapping[str, Tensor] | None = None,
        output_shape: Shape | None = None,
        rejects_shape_error: bool = False,
    ) -> CaseNode:
        """Create the node for this operator.

        Parameters
        ----------
        op
            The name of this package's operator.
        positions
            The position of each of its inputs. An optional one may be absent from the file. An
            input whose name ends in "bias" loses its scale, which follows from the layer's.
        attrs
            Its attributes; for several outputs, one mapping per output.
        tensors
            Inputs to use in place of `get_tensor`'s, such as a reshaped placeholder.
        output_shape
            The shape of the output tensor, if it is a reshape of the case's result.
        rejects_shape_error
            Whether LiteRT rejects every combination of shapes that the operator's schema does.

        Returns
        -------
        CaseNode
            Raises ValueError if the shapes do not match.
        """
        optional, tensors = find_operator(op).optional, tensors or {}
        positions = {n: p for n, p in positions.items() if self.has_input(p) or n not in optional}
        inputs = {
            name: self.get_tensor(position, is_plain=name.endswith("bias"))
            for name, position in positions.items()
            if name not in tensors
        } | dict(tensors)
        attrs_by_output = attrs if isinstance(attrs, Sequence) else [attrs or {}]
        if len(attrs_by_output) != self.output_count:
            raise ValueError(f"it has {self.output_count} outputs; expected {len(attrs_by_output)}")
        cases = tuple(
            Case(op, inputs, self.get_output_type(position), case_attrs)
            for position, case_attrs in enumerate(attrs_by_output)
        )
        if error := next((case.shape_error for case in cases if case.shape_error), None):
            raise (InvalidOperator if rejects_shape_error else ValueError)(error)
        indices = {name: self.record.inputs[position] for name, position in positions.items()}
        sources = {name: index for name, index in indices.items() if index in self.state.computed}
        name = self.file_node.outputs[0].name
        return CaseNode(name, op, sources, self.record.outputs, cases, output_shape=output_shape)
