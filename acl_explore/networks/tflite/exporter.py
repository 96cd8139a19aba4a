"""Converts a Graph to a .tflite file. Computed tensors keep their indices.

A graph that was imported from a file, and has at most other scales, offsets and constants, is
saved as a patch of that file. Any other graph is written as a new file.
"""

import io
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from acl_explore.core.graph import Graph, TensorSpec
from acl_explore.core.graph_nodes import CaseNode, Node
from acl_explore.networks.tflite import schema
from acl_explore.networks.tflite.importer import SourceFile
from acl_explore.networks.tflite.layer_export import ExportState, LayerExport
from acl_explore.networks.tflite.operator_mapping import find_export_function
from acl_explore.networks.tflite.patcher import Patch, apply_patch
from acl_explore.networks.tflite.reader import MAX_FILE_BYTES, FileGraph, Signature, decode_metadata
from acl_explore.networks.tflite.writer import encode_data, encode_model
from acl_explore.runtimes.litert.file_records import FileTensor
from acl_explore.runtimes.litert.rules import find_unsupported_attributes

# Metadata entries that describe the operators or tensor indices, so are false of another graph.
_GRAPH_METADATA = (
    "min_runtime_version",
    "model_control_dependencies",
    "reduced_precision_support",
    "debug_metadata",
    "CONVERSION_METADATA",
    "COMPRESSION_METADATA",
    "OfflineMemoryAllocation",
)


def export_graph(graph: Graph) -> bytes:
    """Return the bytes of a .tflite file. Raises ValueError for a layer that it cannot hold."""
    for node_index, node in enumerate(graph.nodes):
        if node.rounding or node.overflow:
            raise ValueError(
                f"layer {node_index} ({node.op}) has its own rounding or overflow policy, "
                "which a .tflite file cannot hold"
            )
    if not isinstance(source := graph.metadata, SourceFile):
        return encode_model(_export_records(graph))
    if _describe_structure(graph) == _describe_structure(source.graph):
        return apply_patch(source.content, _create_patch(graph, source))
    file = replace(_export_records(graph), signatures=tuple(_map_signatures(graph, source.file)))
    entries = decode_metadata(source.content).items()
    metadata = {name: data for name, data in entries if name not in _GRAPH_METADATA}
    return _copy_associated_files(source.content, encode_model(file, metadata))


def _copy_associated_files(original: bytes, content: bytes) -> bytes:
    """Return `content` with the zip archive, of label files for example, that ends `original`."""
    if not zipfile.is_zipfile(io.BytesIO(original)):
        return content
    file = io.BytesIO(content)
    try:
        with zipfile.ZipFile(io.BytesIO(original)) as old, zipfile.ZipFile(file, "a") as new:
            if sum(member.file_size for member in old.infolist()) > MAX_FILE_BYTES:
                raise ValueError(f"the associated files exceed {MAX_FILE_BYTES >> 20} MiB")
            for member in old.infolist():
                new.writestr(member, old.read(member))
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"the loaded file's associated files are unreadable: {error}") from error
    return file.getvalue()


def _export_records(graph: Graph) -> FileGraph:
    state = ExportState([*graph.tensors, *graph.constants])
    for index, array in graph.constants.items():
        state.tensors[index] = _export_spec(graph.tensors.get(index), index, array)
    for index in graph.inputs:
        state.tensors[index] = _export_spec(graph.tensors[index], index)
    for node_index, node in enumerate(graph.nodes):
        try:
            _export_node(state, graph, node)
        except ValueError as error:
            raise ValueError(
                f"layer {node_index} ({node.op}) has no .tflite form: {error}"
            ) from error
    unused = FileTensor("", "INT32", (1,), data=np.zeros(1, np.int32))
    tensors = tuple(state.tensors.get(i, unused) for i in range(max(state.tensors) + 1))
    return FileGraph(
        tensors, tuple(state.operators), graph.inputs, graph.outputs, graph.annotations
    )


def _export_spec(spec: TensorSpec | None, index: int, data: np.ndarray | None = None) -> FileTensor:
    if spec is None or spec.type is None or spec.shape is None:
        raise ValueError(f"tensor {index} has no static type and shape")
    record = schema.export_tensor(spec.name or f"tensor {index}", spec.type, spec.shape, data)
    return replace(record, dynamic_axes=spec.dynamic_axes)


def _export_node(state: ExportState, graph: Graph, node: Node) -> None:
    """Emit `node`, between RESHAPE operators if its case has other shapes than its tensors."""
    if not isinstance(node, CaseNode) or node.input_axes or node.output_axes is not None:
        raise ValueError("it is not a modelled operator in the format's layout")
    case, inputs, outputs = node.cases[0], dict(node.sources), node.outputs
    for name in find_unsupported_attributes(case) + ["bounds"] * bool(case.attrs.get("bounds")):
        raise ValueError(f"the format cannot hold {name}={case.attrs[name]}")
    for name, index in node.sources.items():
        if (shape := case.inputs[name].shape) != state.tensors[index].shape:
            reshaped = replace(state.tensors[index], shape=shape, data=None, dynamic_axes=())
            inputs[name] = state.add_tensor(reshaped)
            state.emit_reshape(index, inputs[name], shape)
    for index in outputs:
        state.tensors[index] = _export_spec(graph.tensors[index], index)
    output = state.tensors[outputs[0]]
    if output.shape != case.shape:
        outputs = (state.add_tensor(replace(output, shape=case.shape)),)
    find_export_function(case)(LayerExport(state, node, inputs, outputs))
    if outputs != node.outputs:
        state.emit_reshape(outputs[0], node.outputs[0], output.shape)


def _map_signatures(graph: Graph, file: FileGraph) -> Iterator[Signature]:
    """Yield the signatures of `file`, with the indices of the corresponding tensors of `graph`."""

    def map_indices(
        names: Mapping[str, int], old: tuple[int, ...], new: tuple[int, ...]
    ) -> dict[str, int]:
        return {name: new[old.index(index)] for name, index in names.items() if index in old}

    if (len(graph.inputs), len(graph.outputs)) == (len(file.inputs), len(file.outputs)):
        for key, inputs, outputs in file.signatures:
            yield Signature(
                key,
                map_indices(inputs, file.inputs, graph.inputs),
                map_indices(outputs, file.outputs, graph.outputs),
            )


def _describe_structure(graph: Graph) -> object:
    """Return everything about `graph` that a patch cannot change."""
    nodes = [(type(n), n.op, n.metadata, dict(n.sources), n.outputs) for n in graph.nodes]
    dtypes = {i: (spec.type and spec.type.dtype, spec.shape) for i, spec in graph.tensors.items()}
    return nodes, dtypes, graph.inputs, graph.outputs


def _create_patch(graph: Graph, source: SourceFile) -> Patch:
    file = source.file
    patch = Patch(None if graph.annotations == file.annotations else graph.annotations)
    for index, spec in graph.tensors.items():
        if spec.type != source.graph.tensors[index].type:
            patch.tensors[index] = index, _export_spec(spec, index)
    use_counts = Counter(index for operator in file.operators for index in operator.inputs)
    new_indices = iter(range(len(file.tensors), 2**31))
    for node, imported_node in zip(graph.nodes, source.graph.nodes, strict=True):
        if not isinstance(node, CaseNode) or node is imported_node:
            continue
        inputs = list(file.operators[node.metadata].inputs)
        old_constants = _list_constants(source.graph, imported_node)
        for position, constant in _list_constants(graph, node).items():
            if position in old_constants and _have_equal_values(constant, old_constants[position]):
                continue
            inputs += [-1] * (position + 1 - len(inputs))
            original_index = inputs[position]
            if original_index < 0 or use_counts[original_index] > 1:  # others keep the original
                inputs[position] = next(new_indices)
                patch.operator_inputs[node.metadata] = inputs
            patch.tensors[inputs[position]] = original_index, constant
    return patch


def _list_constants(graph: Graph, node: Node) -> dict[int, FileTensor]:
    """Return the constant operands that exporting `node` gives, by position."""
    state = ExportState(graph.tensors)
    for index in node.sources.values():
        state.tensors[index] = _export_spec(graph.tensors[index], index)
    _export_node(state, graph, node)
    operator = next((op for op in state.operators if op.name != "RESHAPE"), state.operators[0])
    operands = {p: state.tensors[index] for p, index in enumerate(operator.inputs) if index >= 0}
    return {position: tensor for position, tensor in operands.items() if tensor.data is not None}


def _have_equal_values(a: FileTensor, b: FileTensor) -> bool:
    return (
        np.array_equal(a.scales, b.scales)
        and np.array_equal(a.offsets, b.offsets)
        and encode_data(a) == encode_data(b)
    )
