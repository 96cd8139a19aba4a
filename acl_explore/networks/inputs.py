"""Checks the tensors that a user gives to a run against the graph's specs."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from acl_explore.core import parsing
from acl_explore.core.graph import Graph, TensorSpec
from acl_explore.core.graph_nodes import OpaqueNode
from acl_explore.core.text_formatting import format_count
from acl_explore.core.types.dtypes import DType, TensorType, as_dtype
from acl_explore.core.types.shapes import Shape, format_shape
from acl_explore.core.types.tensor import Tensor, make_read_only

PLAIN_TYPES = {np.dtype(d.storage): TensorType(d) for d in DType if not d.is_quantized}


def wrap_array(array: np.ndarray, type: TensorType | None) -> Tensor:
    """Return `array` as a Tensor. Without a `type`, it has the plain type of its dtype, or
    else a scale of 1. Booleans become U8."""
    if type is None:
        array = array.view(np.uint8) if array.dtype == bool else array
        type = PLAIN_TYPES.get(array.dtype) or as_dtype(array.dtype)(1)
    return Tensor.wrap(np.asarray(array, order="C"), type)


def find_tensor(graph: Graph, key: int | str, candidates: Collection[int], noun: str) -> int:
    """Return the index, among `candidates`, of the tensor whose name or index is `key`."""
    if not isinstance(key, str):
        if key not in candidates:
            raise ValueError(f"the network has no {noun} with index {key!r}")
        return int(key)
    names = {index: graph.tensors[index].name for index in candidates}
    if key not in names.values():
        key = parsing.parse_choice(f"the {noun} name", key, dict.fromkeys(names.values()))
    indices = [index for index, name in names.items() if name == key]
    if len(indices) > 1:
        raise ValueError(f"{key!r} names tensors {indices}; give an index")
    return indices[0]


def parse_inputs(graph: Graph, x: Any) -> dict[int, Tensor]:
    """Return the graph's inputs by index, from one array, a list, or a dict by name or index."""
    values = match_inputs(graph, x).items()
    return {i: parse_tensor(value, graph.tensors[i], label) for i, (value, label) in values}


def match_inputs(graph: Graph, x: Any) -> dict[int, tuple[Any, str]]:
    """Return the part of `x` for each input index, and that input's name in messages."""
    indices = graph.inputs
    if isinstance(x, Mapping):
        values = {find_tensor(graph, key, indices, "input"): value for key, value in x.items()}
        if missing := [repr(graph.tensors[i].name or i) for i in indices if i not in values]:
            raise ValueError(f"the dict of inputs has no entry for {', '.join(missing)}")
    elif len(indices) == 1:
        is_list = isinstance(x, list | tuple) and len(x) == 1
        is_list = is_list and _is_one_tensor(x[0], graph.tensors[indices[0]])
        values = {indices[0]: x[0] if is_list else x}
    elif isinstance(x, list | tuple) and len(x) == len(indices):
        values = dict(zip(indices, x, strict=True))
    else:
        names = ", ".join(repr(graph.tensors[i].name) for i in indices)
        raise ValueError(
            f"the network has {format_count(len(indices), 'input')}: give a list of "
            f"{len(indices)} arrays, or a dict with the keys {names}"
        )
    labels = {i: f"input {graph.tensors[i].name or i!r}" for i in indices}
    return {i: (values[i], labels[i] if len(indices) > 1 else "the input") for i in indices}


def parse_supplied(graph: Graph, supplied: Mapping[Any, Any]) -> dict[int, Tensor]:
    """Return layer outputs by index, from a dict by tensor name or index."""
    indices = {key: find_tensor(graph, key, graph.producers, "layer output") for key in supplied}
    return {
        index: parse_tensor(
            supplied[key], _get_supplied_spec(graph, index), f"supplied tensor {key!r}"
        )
        for key, index in indices.items()
    }


def _get_supplied_spec(graph: Graph, index: int) -> TensorSpec:
    """A custom operator sets its output shapes at run time, so a file may declare wrong ones."""
    is_free = isinstance(graph.producers[index], OpaqueNode) and not graph.consumers[index]
    return replace(graph.tensors[index], shape=None) if is_free else graph.tensors[index]


def parse_tensor(value: Any, spec: TensorSpec, label: str) -> Tensor:
    """Return a copy of `value` with `spec`'s type. Raises ValueError if it does not match."""
    if isinstance(value, str):
        raise ValueError(f"{label} is text; for a photo, run network.preprocess(photo)")
    if np.ma.is_masked(value):
        raise ValueError(f"{label} has masked elements: fill them first")
    data, type = np.asarray(value.data if isinstance(value, Tensor) else value), spec.type
    if not spec.accepts_shape(data.shape):
        raise ValueError(_describe_shape_mismatch(data.shape, spec, label))
    if isinstance(value, Tensor) and type in (None, value.type):
        return value
    if type is None and data.dtype == bool:  # the nodes that read it need booleans
        return Tensor.wrap(make_read_only(data), TensorType(DType.U8))
    if type is None:
        return wrap_array(make_read_only(data), None)
    if isinstance(value, Tensor) and value.dtype.is_quantized:
        raise ValueError(f"{label} is {value.type}, but the network takes {type}")
    storage = np.dtype(type.dtype.storage)
    if data.dtype == storage:
        return wrap_array(make_read_only(data), type)
    is_convertible = data.dtype.name == storage.name or (
        type.dtype.is_float and data.dtype.kind == "f"
    )
    if isinstance(value, np.ndarray | Tensor) and not is_convertible:
        is_real = data.dtype.kind == "f" and type.dtype.is_quantized
        hint = "; to quantise real values, use encode(x, network.input.type)" if is_real else ""
        raise ValueError(
            f"{label} is {data.dtype.name}, but the network takes {storage}, as {type}{hint}"
        )
    return Tensor(data, type)


def format_spec_shape(spec: TensorSpec) -> str:
    """Return `spec`'s shape, with ? for each dynamic axis."""
    if spec.shape is None:
        return "?"
    lengths = ["?" if i in spec.dynamic_axes else str(n) for i, n in enumerate(spec.shape)]
    return f"({', '.join(lengths)}{',' * (len(lengths) == 1)})"


def _is_one_tensor(value: Any, spec: TensorSpec) -> bool:
    """Return whether `[value]` is a list of one input, and not nested lists of its elements."""
    if spec.shape is None:
        return isinstance(value, np.ndarray | Tensor)
    return np.ndim(value) == len(spec.shape)


def _describe_shape_mismatch(shape: Shape, spec: TensorSpec, label: str) -> str:
    hint = ""
    if spec.accepts_shape((1, *shape)):
        hint = ": add the batch axis with x[None]"
    for axes in ((0, 2, 3, 1), (0, 3, 1, 2)) if len(shape) == 4 else ():
        if spec.accepts_shape(tuple(shape[axis] for axis in axes)):
            hint = f": change its layout with x.transpose{axes}"
    expected = format_spec_shape(spec) if spec.dynamic_axes else format_shape(spec.shape or ())
    return f"{label} has shape {format_shape(shape)}, but the network takes {expected}{hint}"
