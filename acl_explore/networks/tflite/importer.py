"""Converts the records of a .tflite file to a Graph."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from acl_explore.core.errors import NotModelled
from acl_explore.core.graph import Graph, TensorSpec
from acl_explore.core.graph_nodes import CaseNode, Node, OpaqueNode
from acl_explore.core.types.shapes import Shape
from acl_explore.networks.formats import UnsupportedModel
from acl_explore.networks.tflite import schema
from acl_explore.networks.tflite.operator_import import ImportState, InvalidOperator, OperatorImport
from acl_explore.networks.tflite.operator_mapping import get_import_mappings
from acl_explore.networks.tflite.reader import FileGraph, decode_model
from acl_explore.networks.tflite.shape_arithmetic import fold_shape_arithmetic
from acl_explore.runtimes.litert.file_records import (
    FILE_NODE_KEY,
    IS_INVALID_KEY,
    FileNode,
    FileOperator,
    FileTensor,
)

FORMAT_NAME = "tflite"


@dataclass(frozen=True, eq=False)
class SourceFile:
    """`Graph.metadata` of an imported graph. `Node.metadata` is an index into `file.operators`."""

    content: bytes
    file: FileGraph
    graph: Graph  # as imported, before any change


def import_graph(content: bytes) -> Graph:
    """Import a .tflite file. An operator that cannot be modelled becomes an opaque node.

    Parameters
    ----------
    content
        The bytes of the file.

    Returns
    -------
    Graph
        Its tensor indices are the file's. Raises ValueError if the file is damaged.
    """
    return _import_file(content, decode_model(content), {})


def _import_file(content: bytes, file: FileGraph, input_shapes: Mapping[int, Shape]) -> Graph:
    if not file.outputs:
        raise UnsupportedModel("its main subgraph has no outputs")
    state, nodes = ImportState(file), []
    for index in file.inputs:
        tensor = file.tensors[index]
        _check_single_assignment(state, index)
        spec = _create_declared_spec(tensor)
        shape = input_shapes.get(index, spec.shape)
        state.computed[index] = replace(spec, shape=shape, dynamic_axes=tensor.dynamic_axes)
    for operator_index, record in enumerate(file.operators):
        operator = _create_operator_import(state, record)
        for index in operator.record.outputs:
            _check_single_assignment(state, index)
        is_graph_output = not set(record.outputs).isdisjoint(file.outputs)
        if not is_graph_output and (values := fold_shape_arithmetic(operator)):
            state.folded |= values
            continue
        node = _import_node(operator)
        attributes = {**node.attributes, FILE_NODE_KEY: operator.file_node}
        node = replace(node, attributes=attributes, metadata=operator_index)
        nodes.append(node)
        for position, index in enumerate(node.outputs):
            state.computed[index] = _create_output_spec(node, position, file.tensors[index])
    constants = {}
    for index in dict.fromkeys(i for i in file.outputs if i not in state.computed):
        state.computed[index] = _create_declared_spec(tensor := file.tensors[index])
        if tensor.data is not None:
            constants[index] = tensor.data
        else:
            nodes.append(OpaqueNode(tensor.name, "OUTPUT", {}, (index,), "no operator writes it"))
    graph = Graph(
        tuple(nodes),
        state.computed,
        file.inputs,
        file.outputs,
        constants=constants,
        format=FORMAT_NAME,
        annotations=file.annotations,
        specialize=partial(_import_file, content, file),
    )
    return replace(graph, metadata=SourceFile(content, file, graph))


def _check_single_assignment(state: ImportState, index: int) -> None:
    data = state.file.tensors[index].data
    if index in state.computed or index in state.folded or (data is not None and data.size):
        raise UnsupportedModel(f"tensor {index} is written although it already has a value")


def _create_operator_import(state: ImportState, record: FileOperator) -> OperatorImport:
    mapping, tensors = get_import_mappings().get(record.name), state.file.tensors
    record = replace(record, outputs=tuple(index for index in record.outputs if index >= 0))
    file_node = FileNode(
        record.name,
        record.version,
        record.options if mapping and mapping.table == record.table else {},
        tuple(tensors[index] if index >= 0 else None for index in record.inputs),
        tuple(tensors[index] for index in record.outputs),
    )
    return OperatorImport(state, record, file_node)


def _import_node(operator: OperatorImport) -> Node:
    if (mapping := get_import_mappings().get(operator.name)) is None:
        kind = "custom operator" if operator.name == "CUSTOM" else "operator"
        return _create_opaque_node(operator, f"this {kind} is not supported")
    try:
        if operator.record.has_unknown_options and mapping.table == operator.record.table:
            raise NotModelled(f"its {mapping.table} has a field that is not supported")
        if any(tensor.is_variable for tensor in operator.file_node.outputs):
            raise NotModelled("its output is a variable")
        if operator.input_count not in mapping.input_counts:
            raise InvalidOperator(f"it has {operator.input_count} inputs")
        if operator.output_count not in mapping.output_counts:
            raise InvalidOperator(f"it has {operator.output_count} outputs")
        return mapping.function(operator)
    except UnsupportedModel:
        raise
    except InvalidOperator as error:
        node = _create_opaque_node(operator, str(error))
        return replace(node, attributes={IS_INVALID_KEY: True})
    except (NotModelled, ValueError) as error:
        return _create_opaque_node(operator, str(error))


def _create_opaque_node(operator: OperatorImport, reason: str) -> OpaqueNode:
    record, outputs = operator.record, operator.file_node.outputs
    sources = {
        f"input{position}": index
        for position, index in enumerate(record.inputs)
        if index in operator.state.computed
    }
    op = record.custom_code if record.name == "CUSTOM" and record.custom_code else record.name
    return OpaqueNode(outputs[0].name if outputs else op, op, sources, record.outputs, reason)


def _create_declared_spec(tensor: FileTensor) -> TensorSpec:
    """Return the spec that the file declares. An unsupported type or shape is None."""
    shape = None if min(tensor.shape, default=0) < 0 else tensor.shape
    with suppress(NotModelled, ValueError):
        return TensorSpec(tensor.name, schema.import_type(tensor), shape)
    return TensorSpec(tensor.name, None, shape)


def _create_output_spec(node: Node, position: int, tensor: FileTensor) -> TensorSpec:
    """LiteRT infers an output's shape and ignores the declared one, so a CaseNode does too."""
    if not isinstance(node, CaseNode):
        return _create_declared_spec(tensor)
    case = node.cases[position]
    shape = case.shape if node.output_shape is None else node.output_shape
    return TensorSpec(tensor.name, case.output, shape)
