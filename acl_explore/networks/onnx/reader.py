"""Parses a ModelProto within size limits, and decodes its constants."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, helper, inliner, numpy_helper

from acl_explore.core.types.shapes import MAX_BYTES, Shape
from acl_explore.networks.formats import UnsupportedModel

MAX_NODE_COUNT = 100_000
MAX_CONSTANT_BYTES = 2 * MAX_BYTES
_RECURRENT_OPS = ("RNN", "GRU", "LSTM")  # their first output is optional


@dataclass(frozen=True)
class Declaration:
    """A tensor's declared dtype and shape; None if unknown. A symbolic dimension is -1."""

    dtype: np.dtype | None = None
    shape: Shape | None = None


@dataclass(frozen=True)
class ModelFile:
    """The main graph of a file. `nodes` are in execution order, without the Constant nodes."""

    nodes: Sequence[onnx.NodeProto]
    constants: dict[str, np.ndarray]
    inputs: list[str]
    outputs: list[str]
    declarations: dict[str, Declaration]
    opset: int


@cache
def get_dtype(element_type: int) -> np.dtype | None:
    """Return the NumPy type of a `TensorProto.DataType`; None for a string or an unknown type."""
    is_numeric = element_type in helper.get_all_tensor_dtypes() - {onnx.TensorProto.STRING}
    return helper.tensor_dtype_to_np_dtype(element_type) if is_numeric else None


def parse_declaration(type: onnx.TypeProto) -> Declaration:
    tensor = type.tensor_type
    shape = tuple(d.dim_value if d.HasField("dim_value") else -1 for d in tensor.shape.dim)
    return Declaration(get_dtype(tensor.elem_type), shape if tensor.HasField("shape") else None)


def read_model(content: bytes, directory: Path | None) -> ModelFile:
    """Return the model in `content`. External data must lie in `directory`. Raises ValueError."""
    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError as error:
        raise ValueError(f"it is truncated or damaged: {error}") from error
    opsets = {entry.domain or "ai.onnx": entry.version for entry in model.opset_import}
    if not model.graph.output or not opsets:
        raise ValueError("it is truncated or damaged: it has no outputs or no opset version")
    if _count_nodes(model) > MAX_NODE_COUNT:
        raise ValueError(f"it has more than {MAX_NODE_COUNT:,} nodes")
    try:
        graph = (inliner.inline_local_functions(model) if model.functions else model).graph
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise ValueError(f"its functions are invalid: {error}") from error
    if graph.sparse_initializer:
        raise UnsupportedModel("it has sparse initializers")

    _check_names(graph)

    tensors, nodes = {tensor.name: tensor for tensor in graph.initializer}, []
    for node in graph.node:
        if (
            node.op_type == "Constant"
            and node.output
            and [a.name for a in node.attribute] == ["value"]
        ):
            tensors[node.output[0]] = node.attribute[0].t
        else:
            nodes.append(node)
    constants = _decode_tensors(tensors, directory)
    inputs = [value.name for value in graph.input if value.name not in tensors]
    values = *graph.value_info, *graph.output, *graph.input
    return ModelFile(
        _sort_nodes(nodes, {*tensors, *inputs}),
        constants,
        inputs,
        [value.name for value in graph.output],
        {value.name: parse_declaration(value.type) for value in values},
        min(opsets.get("ai.onnx", 1), onnx.defs.onnx_opset_version()),
    )


def _check_names(graph: onnx.GraphProto) -> None:
    """protobuf returns bytes for a string that is not UTF-8."""
    names: list[object] = [value.name for value in (*graph.input, *graph.output)]
    for node in graph.node:
        names += node.name, node.op_type, node.domain, *node.input, *node.output
        names += (attribute.name for attribute in node.attribute)
    if invalid_names := [name for name in names if isinstance(name, bytes)]:
        raise ValueError(f"it is damaged: the name {invalid_names[0][:40]!r} is not UTF-8")


def _count_nodes(model: onnx.ModelProto) -> int:
    """Return the node count after the model's functions are inlined."""
    bodies = {(f.domain, f.name, f.overload): f.node for f in model.functions}

    @cache
    def count_function_nodes(key: tuple[str, str, str]) -> int:
        return count_nodes(bodies[key]) if key in bodies else 1

    def count_nodes(nodes: Iterable[onnx.NodeProto]) -> int:
        return sum(
            count_function_nodes((node.domain, node.op_type, node.overload))
            + sum(count_nodes(attribute.g.node) for attribute in node.attribute)
            for node in nodes
        )

    try:
        return count_nodes(model.graph.node) if bodies else len(model.graph.node)
    except RecursionError:
        raise ValueError("its functions are recursive") from None


def _decode_tensors(
    tensors: dict[str, onnx.TensorProto], directory: Path | None
) -> dict[str, np.ndarray]:
    """Return the numeric tensors as read-only arrays."""
    dtypes = {name: get_dtype(tensor.data_type) for name, tensor in tensors.items()}
    sizes = {n: math.prod(tensors[n].dims) * t.itemsize for n, t in dtypes.items() if t is not None}
    if (total := sum(map(abs, sizes.values()))) > MAX_CONSTANT_BYTES:
        limit = f"{MAX_CONSTANT_BYTES >> 30} GiB"
        raise ValueError(f"its constants take {total:,} bytes; the limit is {limit}")
    arrays = {}
    for name, size in sizes.items():
        tensor = tensors[name]
        try:
            if min(tensor.dims, default=0) < 0:
                raise ValueError("a dimension is negative")
            if external_data_helper.uses_external_data(tensor):
                _load_external_data(tensor, size, directory)
            arrays[name] = numpy_helper.to_array(tensor)
        except (ValueError, TypeError, OSError, onnx.checker.ValidationError) as error:
            raise ValueError(f"constant {name!r} of shape {tuple(tensor.dims)}: {error}") from error
        arrays[name].setflags(write=False)
    return arrays


def _load_external_data(tensor: onnx.TensorProto, max_size: int, directory: Path | None) -> None:
    """Read the tensor's bytes. `onnx` rejects a location or a link that leaves `directory`."""
    info = external_data_helper.ExternalDataInfo(tensor)
    if directory is None:
        raise ValueError(f"its data is in the file {info.location!r}, so load the model by path")
    size = info.length or (directory / info.location).stat().st_size - (info.offset or 0)
    if size > max_size:
        raise ValueError(f"its external data has {size:,} bytes; expected at most {max_size:,}")
    external_data_helper.load_external_data_for_tensor(tensor, str(directory))


def _sort_nodes(nodes: Sequence[onnx.NodeProto], defined: Collection[str]) -> list[onnx.NodeProto]:
    """Return `nodes` in topological order, which is the file's order if that is valid."""
    written, consumers = {"", *defined}, defaultdict(list)
    pending_inputs = [set(node.input) - written for node in nodes]
    for index, names in enumerate(pending_inputs):
        for name in names:
            consumers[name].append(index)
    ready, order = [index for index, names in enumerate(pending_inputs) if not names], []
    while ready:
        order.append(node := nodes[heapq.heappop(ready)])
        if not any(node.output if node.op_type in _RECURRENT_OPS else node.output[:1]):
            raise ValueError(f"node {node.name!r} ({node.op_type}) has no output")
        for name in filter(None, node.output):
            if name in written:
                raise ValueError(f"tensor {name!r} is written twice")
            written.add(name)
            for index in consumers[name]:
                pending_inputs[index].remove(name)
                if not pending_inputs[index]:
                    heapq.heappush(ready, index)
    if unwritten := [name for names in pending_inputs for name in names]:
        raise ValueError(f"tensor {unwritten[0]!r} is read, but no earlier node writes it")
    return order
