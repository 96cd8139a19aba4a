"""Registers the .onnx format."""

from importlib import import_module
from pathlib import Path

from acl_explore.core.graph import Graph
from acl_explore.networks.formats import ModelFormat

MAX_FILE_BYTES = 2 << 30  # protobuf's own limit
_MAX_IR_VERSION = 64


def _has_signature(header: bytes) -> bool:
    """A ModelProto starts with field 1, its IR version, as a varint."""
    return len(header) > 2 and header[0] == 0x08 and 0 < header[1] <= _MAX_IR_VERSION


def _import_graph(content: bytes, directory: Path | None) -> Graph:
    # Importing `onnx` takes longer than loading a .tflite file.
    graph: Graph = import_module(f"{__package__}.importer").import_graph(content, directory)
    return graph


FORMAT = ModelFormat("onnx", ".onnx", MAX_FILE_BYTES, _has_signature, _import_graph)
