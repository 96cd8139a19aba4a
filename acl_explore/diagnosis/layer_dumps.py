"""Maps the name of each dump to a tensor of a network."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from acl_explore.core.errors import FormatError
from acl_explore.core.io.files import read_npz
from acl_explore.networks.network import Network

_NAMING_RULE = "name each by its tensor's index (12.npy) or name, or as layer_3.npy"


def index_layer_dumps(network: Network, source: Any) -> tuple[dict[int, Any], list[str]]:
    """Return the unparsed dumps by tensor index, and a note if any entry names no tensor."""
    names: dict[int, str] = {}
    dumps, ignored, indices_by_name = {}, [], _index_names(network)
    for name, content in _list_entries(source):
        if (index := _find_tensor_index(network, indices_by_name, name)) is None:
            ignored.append(name)
        elif index in names:
            raise FormatError(f"{names[index]} and {name} both refer to tensor {index}")
        else:
            names[index], dumps[index] = name, content
    if not dumps.keys() - set(network.graph.inputs):
        raise FormatError(f"no dump of a layer of {network.name} was found: {_NAMING_RULE}")
    listed = ", ".join(ignored[:5]) + ", …" * (len(ignored) > 5)
    return dumps, [f"Ignored, because they name no tensor: {listed}."] * bool(ignored)


def _list_entries(source: Any) -> list[tuple[str, Any]]:
    if isinstance(source, Mapping):
        return [(str(key), value) for key, value in source.items()]
    if os.path.isdir(source):
        files = sorted(p for p in Path(source).iterdir() if p.is_file() and p.name[0] != ".")
        return [(path.name, path) for path in files]
    return list(read_npz(source).items())


def _index_names(network: Network) -> dict[str, set[int]]:
    graph = network.graph
    names = [(layer.name, layer.output) for layer in network.layers]
    names += [(graph.tensors[i].name, i) for i in (*graph.inputs, *graph.producers)]
    names += [("input", index) for index in graph.inputs]
    indices: dict[str, set[int]] = {}
    for name, index in names:
        indices.setdefault(_normalize_name(name), set()).add(index)
    return indices


def _find_tensor_index(
    network: Network, indices_by_name: dict[str, set[int]], name: str
) -> int | None:
    for candidate in map(_normalize_name, (name, os.path.splitext(name)[0])):
        if len(indices := indices_by_name.get(candidate, ())) == 1 and not candidate.isdigit():
            return min(indices)
    if not (match := re.match(r"(layer|tensor|t|)_?(\d{1,9})(_|$)", _normalize_name(name))):
        return None
    number = int(match[2])
    if match[1] == "layer":
        return network.layers[number].output if number < len(network.layers) else None
    return number if number in network.graph.producers or number in network.graph.inputs else None


def _normalize_name(name: str) -> str:
    """A file name cannot contain the slashes and colons that a tensor name may."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")
