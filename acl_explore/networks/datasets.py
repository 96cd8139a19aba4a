"""A Dataset: a stream of real-valued network inputs, with optional class labels."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from acl_explore.core.graph import Graph, TensorSpec
from acl_explore.core.graph_nodes import Arrays
from acl_explore.core.types.calibration import encode
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks import dataset_files
from acl_explore.networks.float_program import FLOAT_TYPE, is_real_type
from acl_explore.networks.floats import to_float
from acl_explore.networks.inputs import match_inputs, parse_tensor
from acl_explore.networks.model import Model

_END = object()


class Sample(NamedTuple):
    inputs: dict[int, np.ndarray]  # by tensor index: float32 real values, or plain integers
    label: int | None


class Dataset:
    """Iterating yields each Sample, and holds only one item of `source` at a time.

    Parameters
    ----------
    source
        An array with a leading sample axis, or a dict of them by input name; the path of an .npy
        file, an .npz file or a directory; or an iterable of inputs, batches, photos or
        `(input, label)` pairs. Floats are real values, and integers are the input's codes.
    network
        Gives the inputs' names, types and shapes, the preprocessing and the class names.
    labels
        A class index or name for each sample, or the path of an .npy or text file of them.
    """

    def __init__(self, source: Any, network: Model, labels: Any = None) -> None:
        self.network, graph = network, network.graph
        if isinstance(source, str | os.PathLike):
            source, stored_labels = dataset_files.open_dataset(Path(source), network)
            labels = stored_labels if labels is None else labels
        if isinstance(labels, str | os.PathLike):
            labels = dataset_files.read_sample_labels(Path(labels))
        self.labels = labels
        if isinstance(source, Mapping):
            source = dataset_files.ZippedRows(
                {key: self._add_sample_axis(graph, key, rows) for key, rows in source.items()}
            )
        elif isinstance(source, np.ndarray | Tensor | dataset_files.FileRows):
            source = self._add_sample_axis(graph, None, source)
        if not isinstance(source, Iterable):
            raise ValueError(
                f"the dataset must be an array, an iterable or a path; got {type(source).__name__}"
            )
        self.source = source
        self.item_count = len(source) if isinstance(source, Sized) else None
        self._class_indices = defaultdict[str, set[int]](set)
        for class_index, name in enumerate(network.labels or ()):
            self._class_indices[name].add(class_index)

    @staticmethod
    def _add_sample_axis(graph: Graph, key: Any, rows: Any) -> Any:
        """Return `[rows]` if it is exactly one input, otherwise `rows`."""
        specs = ((i, graph.tensors[i]) for i in graph.inputs)
        shapes = [spec.shape for i, spec in specs if key in (None, i, spec.name)]
        return [rows] if getattr(rows, "shape", None) in shapes and shapes[0] is not None else rows

    def __iter__(self) -> Iterator[Sample]:
        labels, sample_count = iter(() if self.labels is None else self.labels), 0
        for item_index, item in enumerate(self.source):
            try:
                for inputs, label in self._parse_item(item):
                    if self.labels is not None and (label := next(labels, _END)) is _END:
                        raise ValueError(f"labels ends after {sample_count} entries")
                    sample_count += 1
                    yield Sample(inputs, None if label is None else self._parse_label(label))
            except ValueError as error:
                name = item if isinstance(item, str | os.PathLike) else item_index
                raise ValueError(f"dataset item {name}: {error}") from error
        if not sample_count:
            raise ValueError("the dataset has no samples")
        if extra_count := sum(1 for _ in labels):
            counts = f"{sample_count + extra_count} labels for {sample_count} samples"
            raise ValueError(f"there are {counts}")

    def _parse_item(self, item: Any) -> Iterator[tuple[dict[int, np.ndarray], Any]]:
        graph, label = self.network.graph, None
        if _is_labelled_pair(item, len(graph.inputs)):
            item, label = item
        if isinstance(item, str | os.PathLike) and Path(item).suffix.lower() == ".npy":
            item = np.asarray(dataset_files.FileRows(Path(item)))
        elif isinstance(item, str | os.PathLike | Image.Image):
            item = self.network.preprocess(item)
        batches = {
            index: _parse_batch(value, graph.tensors[index], name)
            for index, (value, name) in match_inputs(graph, item).items()
        }
        if len(sizes := {len(batch) for batch in batches.values()}) != 1:
            raise ValueError(f"its inputs have different batch sizes, {sorted(sizes)}")
        (size,) = sizes
        labels = itertools.repeat(label) if label is None or size == 1 else label
        if size > 1 and label is not None and np.shape(label)[:1] != (size,):
            raise ValueError(f"a batch of {size} has labels of shape {np.shape(label)}")
        for i, row_label in zip(range(size), labels, strict=False):
            yield {index: batch[i] for index, batch in batches.items()}, row_label

    def _parse_label(self, label: Any) -> int:
        value = np.asarray(label).squeeze()
        if value.dtype.kind == "U" and not value.ndim:
            name = str(value).strip()
            indices = self._class_indices[name] | ({int(name)} if name.isdecimal() else set())
            if not indices:
                raise ValueError(f"label {name!r} is neither a class index nor in network.labels")
            if len(indices) > 1:
                raise ValueError(
                    f"label {name!r} may be any of the classes {sorted(indices)}: "
                    "give labels as integers"
                )
            return indices.pop()
        if value.dtype.kind in "iufb":
            if value.ndim == 1 and np.count_nonzero(value) == 1 and value.max() == 1:  # one-hot
                return int(value.argmax())
            if not value.ndim and value >= 0 and value % 1 == 0:
                return int(value)
        raise ValueError(f"a label must be a class index, a class name or one-hot; got {label!r}")


def encode_inputs(graph: Graph, inputs: Iterable[np.ndarray]) -> dict[int, Tensor]:
    """Return the graph's inputs for a Sample's arrays, in the order of `graph.inputs`."""
    tensors = {}
    for index, values in zip(graph.inputs, inputs, strict=True):
        spec = graph.tensors[index]
        if spec.type and spec.type.scale is not None:
            tensors[index] = encode(values, spec.type)
        else:
            tensors[index] = parse_tensor(values, spec, "the input")
    return tensors


def index_inputs(graph: Graph, inputs: Iterable[np.ndarray]) -> Arrays:
    """Return a Sample's arrays by the input indices of `graph`."""
    return dict(zip(graph.inputs, inputs, strict=True))


def _is_labelled_pair(item: Any, input_count: int) -> bool:
    if not isinstance(item, tuple | list) or len(item) != 2:
        return False
    if input_count > 1:
        return isinstance(item[0], tuple | list | Mapping) and isinstance(item, tuple)
    # PyTorch's DataLoader yields lists; nested lists of numbers are one input.
    return isinstance(item, tuple) or hasattr(item[0], "shape") or isinstance(item[0], str)


def _parse_batch(value: Any, spec: TensorSpec, name: str) -> list[np.ndarray]:
    """Return the real values of each sample in `value`, which may lack its batch axis."""
    if isinstance(value, Tensor):
        is_real = value.dtype.is_float and is_real_type(spec.type)
        return [to_float(parse_tensor(value, replace(spec, type=None) if is_real else spec, name))]
    array = np.asarray(value)
    is_list = not hasattr(value, "shape")
    if is_real_type(spec.type) and array.dtype.kind == "f":
        spec = replace(spec, type=FLOAT_TYPE)
    rows = [array]
    if spec.shape and spec.shape[0] == 1:
        if array.ndim == len(spec.shape) - 1:
            rows = [array[None]]
        elif array.ndim == len(spec.shape) and len(array) > 1:
            rows = list(array[:, None])
    samples = [to_float(parse_tensor(row.tolist() if is_list else row, spec, name)) for row in rows]
    if not all(np.isfinite(sample).all() for sample in samples):
        raise ValueError(f"{name} contains NaN or infinity")
    return samples
