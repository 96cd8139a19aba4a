"""What an export function receives: one layer, and the records that it appends to."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite

from acl_explore.core.case import Case
from acl_explore.core.graph_nodes import CaseNode
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.tflite import schema
from acl_explore.operators.common import ACTIVATION_RANGES
from acl_explore.runtimes.litert.file_records import FileOperator, FileTensor

USUAL_VERSIONS = {"INT8": 2, "INT16": 3}  # the `versions` of most operators


class ExportState:
    """The records so far. New tensors take the indices that are not in `reserved_indices`."""

    def __init__(self, reserved_indices: Iterable[int]) -> None:
        reserved = set(reserved_indices)
        self.free_indices = (index for index in itertools.count() if index not in reserved)
        self.tensors: dict[int, FileTensor] = {}
        self.operators: list[FileOperator] = []

    def add_tensor(self, record: FileTensor) -> int:
        """Append a tensor and return its index."""
        index = next(self.free_indices)
        self.tensors[index] = record
        return index

    def add_integers(self, name: str, values: Any) -> int:
        """Append an INT32 constant and return its index."""
        data = np.array(values, np.int32)
        return self.add_tensor(FileTensor(name, "INT32", data.shape, data=data))

    def emit_reshape(self, input_index: int, output_index: int, shape: Shape) -> None:
        inputs = input_index, self.add_integers("shape", shape)
        self.operators.append(FileOperator("RESHAPE", inputs, (output_index,)))


@dataclass(frozen=True)
class LayerExport:
    """One layer. `inputs` and `outputs` are the indices of its computed operands and results."""

    state: ExportState
    node: CaseNode
    inputs: Mapping[str, int]
    outputs: tuple[int, ...]

    @property
    def case(self) -> Case:
        """The case of the first output."""
        return self.node.cases[0]

    def add_operand(self, name: str) -> int:
        """Return the index of an input, appending it if it is a constant; -1 if it is omitted."""
        if name in self.inputs:
            return self.inputs[name]
        return self.add_constant(name, self.case.inputs[name]) if name in self.case.inputs else -1

    def add_constant(self, name: str, tensor: Tensor) -> int:
        """Append a constant and return its index."""
        record = schema.export_tensor(
            f"{self.node.name}/{name}", tensor.type, tensor.shape, tensor.data
        )
        return self.state.add_tensor(record)

    def add_integers(self, name: str, values: Any) -> int:
        """Append an INT32 constant, such as a list of axes, and return its index."""
        return self.state.add_integers(f"{self.node.name}/{name}", values)

    def get_activation_option(self) -> dict[str, int]:
        """Return the option that holds the case's fused activation."""
        activation = self.case.attrs.get("activation")
        if activation not in ACTIVATION_RANGES:
            raise ValueError(f"the format cannot fuse {activation}")
        code = getattr(tflite.ActivationFunctionType, activation or "NONE")
        return {"FusedActivationFunction": code}

    def emit(
        self,
        name: str,
        inputs: Sequence[int],
        table: str | None = None,
        options: Mapping[str, Any] | None = None,
        *,
        versions: Mapping[str, int] | None = None,
        outputs: Sequence[int] | None = None,
        intermediates: Sequence[int] = (),
    ) -> None:
        """Append an operator.

        Parameters
        ----------
        name
            The schema's name of the builtin operator.
        inputs
            Tensor indices; -1 for an omitted one.
        table, options
            The options table's name, and its values by accessor name ("StrideH").
        versions
            The first version of the operator that accepts each input type, such as
            `{"INT8": 2}`. The default is 1.
        outputs
            Tensor indices; by default the layer's outputs.
        intermediates
            The indices of tensors that hold only an inner scale and offset.
        """
        input_types = [self.state.tensors[index].type for index in inputs if index >= 0]
        version = max(((versions or {}).get(type, 1) for type in input_types), default=1)
        output_indices = tuple(self.outputs if outputs is None else outputs)
        self.state.operators.append(
            FileOperator(
                name,
                tuple(inputs),
                output_indices,
                table,
                dict(options or {}),
                version,
                intermediates=tuple(intermediates),
            )
        )
