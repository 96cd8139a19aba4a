"""Converts an .onnx file to a Graph, for one set of input shapes.

A quantised operator or QDQ group becomes a CaseNode, and so does a float32 operator that has a
Case. Shape arithmetic is folded, and the `onnx` package evaluates the other standard operators.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from acl_explore.core.errors import NotModelled
from acl_explore.core.graph import Graph, TensorSpec
from acl_explore.core.graph_nodes import CaseNode, Node, OpaqueNode
from acl_explore.core.plugins import import_all
from acl_explore.core.types.dtypes import TensorType
from acl_explore.core.types.shapes import MAX_BYTES, Shape
from acl_explore.networks.inputs import PLAIN_TYPES
from acl_explore.networks.onnx import node_builder
from acl_explore.networks.onnx.evaluation import NodeFunction, describe_unsupported
from acl_explore.networks.onnx.normalization import normalize_model
from acl_explore.networks.onnx.operation import DEQUANTIZE, Operation, Value, parse_operation
from acl_explore.networks.onnx.qdq_groups import GroupFinder
from acl_explore.networks.onnx.reader import Declaration, ModelFile, read_model

_DEFAULT_IMAGE_LENGTH = 224  # of a symbolic height or width; any other symbolic dimension is 1
_MAX_FOLDED_BYTES = MAX_BYTES // 4  # for all the constants that are computed during an import


def import_graph(content: bytes, directory: Path | None) -> Graph:
    """Return the graph for the default input shapes. Raises ValueError."""
    import_all(f"{__package__}.operators")
    model = normalize_model(read_model(content, directory))
    return _specialize(model, [*map(parse_operation, model.nodes)], None)


def _specialize(
    model: ModelFile, operations: Sequence[Operation], shapes: Mapping[int, Shape] | None
) -> Graph:
    graph = _Importer(model, operations, shapes).build_graph()
    specs = (graph.tensors[index] for index in graph.inputs)
    if any(spec.dynamic_axes or spec.shape is None for spec in specs) or shapes:
        return replace(graph, specialize=partial(_specialize, model, operations))
    return graph


class _Importer:
    def __init__(
        self, model: ModelFile, operations: Sequence[Operation], shapes: Mapping[int, Shape] | None
    ) -> None:
        self.operations = operations
        self.model, self.nodes, self.folded_byte_count = model, list[Node](), 0
        # A tensor keeps its index for any input shapes.
        names = (name for o in operations for node in o.protos for name in node.output)
        outputs = (output.name for operation in operations for output in operation.outputs)
        all_names = dict.fromkeys(filter(None, (*model.inputs, *outputs, *names, *model.constants)))
        self.indices = {name: index for index, name in enumerate(all_names)}
        self.values = {
            name: Value(self.indices[name], array.dtype, array.shape, array)
            for name, array in model.constants.items()
        }
        self.has_guessed_shapes = False
        for name in model.inputs:
            declaration = model.declarations[name]
            shape = (shapes or {}).get(self.indices[name], _get_default_shape(declaration))
            self.values[name] = Value(self.indices[name], declaration.dtype, shape)
            self.has_guessed_shapes |= shapes is None and shape != declaration.shape
        self.finder = GroupFinder(model, self.values)
        self.absorbed_names: set[str] = set()
        self.input_types: dict[int, TensorType] = {}

    def build_graph(self) -> Graph:
        # The constants come first, so that every group's scales are known.
        for operation in self.operations:
            if operation.op != DEQUANTIZE and self._is_constant(operation):
                self._import_operation(operation)
        for operation in self.operations:
            self._import_operation(operation)
        self._require_values(self.model.outputs)
        inputs = tuple(self.indices[name] for name in self.model.inputs)
        outputs = tuple(self.indices[name] for name in self.model.outputs)
        operands = (i for node in self.nodes for i in (*node.sources.values(), *node.outputs))
        used = {*inputs, *outputs, *operands}
        values = {name: value for name, value in self.values.items() if value.index in used}
        return Graph(
            tuple(self.nodes),
            {value.index: self._create_spec(name, value) for name, value in values.items()},
            inputs,
            outputs,
            constants={v.index: v.data for v in values.values() if v.data is not None},
            format="onnx",
            fallback_runtimes=("onnx-reference",),
            falls_back_on_rejection=True,
        )

    def _create_spec(self, name: str, value: Value) -> TensorSpec:
        type = value.type or self.input_types.get(value.index)
        if type is None and value.dtype is not None:
            type = PLAIN_TYPES.get(value.dtype)
        declared_shape = self.model.declarations[name].shape if name in self.model.inputs else None
        dynamic_axes = tuple(axis for axis, n in enumerate(declared_shape or ()) if n < 0)
        return TensorSpec(name, type, value.shape, dynamic_axes)

    def _is_constant(self, operation: Operation) -> bool:
        values = map(self.values.get, operation.input_names)
        return all(value and value.data is not None for value in values)

    def _import_operation(self, operation: Operation) -> None:
        name = operation.output_names[0]
        if name in self.values or name in self.absorbed_names:
            return
        if operation.op == DEQUANTIZE:  # it becomes a node only if no group absorbs it
            self.finder.dequantized[name] = operation
            return
        if operation.op in ("Shape", "Size") and operation.inputs:
            if dequantization := self.finder.dequantized.get(operation.inputs[0].name):
                operation = node_builder.rename_input(operation, dequantization.inputs[0].name)
        elif group := self._find_group(operation):
            try:
                self._add_operation(group[0])
            except NotModelled, ValueError:
                pass  # its nodes are imported one by one
            else:
                self.absorbed_names.update(group[1])
                return
        self._add_labelled_operation(operation)

    def _find_group(self, operation: Operation) -> tuple[Operation, list[str]] | None:
        try:
            return self.finder.find_group(operation)
        except NotModelled, KeyError:
            return None

    def _require_values(self, names: Sequence[str]) -> None:
        """Add the DequantizeLinear nodes that write any of `names`."""
        for name in names:
            if name not in self.values:
                if name not in self.finder.dequantized:
                    raise ValueError(f"tensor {name!r} is not a numeric tensor that a node writes")
                self._add_labelled_operation(self.finder.dequantized[name])

    def _add_labelled_operation(self, operation: Operation) -> None:
        try:
            self._add_operation(operation)
        except NotModelled as error:
            self._add_opaque_node(operation, str(error))
        except ValueError as error:
            raise ValueError(f"node {operation.name!r} ({operation.op}): {error}") from error

    def _add_operation(self, operation: Operation) -> None:
        input_names, output_names = operation.input_names, operation.output_names
        self._require_values(input_names)
        values = {name: self.values[name] for name in input_names}
        values |= {name: Value(self.indices[name]) for name in output_names}
        if self._fold_constants(operation, values):
            return
        try:
            node, outputs = node_builder.build_node(operation, values, self.model.opset)
        except node_builder.NeedsExpansion:
            for proto in operation.protos:
                self._add_labelled_operation(parse_operation(proto))
            return
        except ValueError:
            if not self.has_guessed_shapes:
                raise
            values = {
                n: v if v.data is not None else replace(v, shape=None) for n, v in values.items()
            }
            node, outputs = node_builder.build_node(operation, values, self.model.opset)
        self.nodes.append(node)
        for name, value in zip(output_names, outputs, strict=True):
            self.values[name] = _check_size(name, value)
        if isinstance(node, CaseNode) and (case := node.cases[0]).operator.uses_scales:
            for name, index in node.sources.items():
                if case.inputs[name].type.axis is None:
                    self.input_types.setdefault(index, case.inputs[name].type)

    def _fold_constants(self, operation: Operation, values: Mapping[str, Value]) -> bool:
        """Compute the outputs now if they follow exactly from constants and shapes."""
        names, opset = operation.input_names, self.model.opset
        operands = {name: values[name].data for name in names}
        if (
            operation.op in ("Shape", "Size")
            and names
            and (shape := values[names[0]].shape) is not None
        ):
            operands = {names[0]: np.broadcast_to(np.uint8(0), shape)}
        elif any(data is None for data in operands.values()) or operation.op == DEQUANTIZE:
            return False
        if len(operation.protos) != 1 or describe_unsupported(operation.protos[0], opset):
            return False
        node, outputs = node_builder.build_function_node(operation, values, opset)
        if not node.is_exact or any(v.shape is None or v.dtype is None for v in outputs):
            return False
        self.folded_byte_count += sum(map(_count_bytes, outputs))
        if self.folded_byte_count > _MAX_FOLDED_BYTES:
            return False
        arrays = NodeFunction(operation.protos, opset)(operands)  # type: ignore[arg-type]
        for name, array in zip(operation.output_names, arrays, strict=True):
            self.values[name] = Value(self.indices[name], array.dtype, array.shape, array)
        return True

    def _add_opaque_node(self, operation: Operation, reason: str) -> None:
        names = operation.output_names
        sources = {n: self.indices[n] for n in operation.input_names}
        outputs = tuple(self.indices[name] for name in names)
        self.nodes.append(OpaqueNode(operation.name, operation.op, sources, outputs, reason))
        for name in names:
            declaration = self.model.declarations.get(name, Declaration())
            shape = node_builder.get_static_shape(declaration)
            self.values[name] = _check_size(
                name, Value(self.indices[name], declaration.dtype, shape)
            )


def _get_default_shape(declaration: Declaration) -> Shape | None:
    if (shape := declaration.shape) is None:
        return None
    is_image = len(shape) == 4 and (shape[1] in (1, 3) or shape[3] in (1, 3))
    return tuple(
        n if n >= 0 else _DEFAULT_IMAGE_LENGTH if is_image and axis else 1
        for axis, n in enumerate(shape)
    )


def _count_bytes(value: Value) -> int:
    return math.prod(value.shape or ()) * (value.dtype.itemsize if value.dtype is not None else 1)


def _check_size(name: str, value: Value) -> Value:
    if (size := _count_bytes(value)) > MAX_BYTES:
        limit = f"{MAX_BYTES >> 30} GiB"
        raise ValueError(
            f"tensor {name!r} of shape {value.shape} takes {size:,} bytes; the limit is {limit}"
        )
    return value
