"""The registry of model file formats. A format is a subpackage that has a module `format`."""

import importlib
import os
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from acl_explore.core.errors import FormatError, NotModelled
from acl_explore.core.graph import Graph
from acl_explore.core.io.files import PathLike
from acl_explore.core.text_formatting import format_alternatives

_SIGNATURE_BYTES = 64


class UnsupportedModel(FormatError, NotModelled):
    """The file is valid, but it uses a feature that cannot be represented here."""


@dataclass(frozen=True)
class ModelFormat:
    """A subpackage declares one as `FORMAT` in its module `format`.

    That module is imported whenever a model is loaded, so it imports large libraries lazily.

    Attributes
    ----------
    name, suffix
        As in "tflite" and ".tflite".
    max_bytes
        A larger file is rejected before it is read.
    has_signature
        Whether a file that starts with the given 64 bytes may have this format.
    import_graph
        Takes the content, and the file's directory (None if it was given as bytes). Raises
        ValueError for an invalid file.
    export_graph
        Raises ValueError for a graph that the format cannot express. None if it is read-only.
    """

    name: str
    suffix: str
    max_bytes: int
    has_signature: Callable[[bytes], bool]
    import_graph: Callable[[bytes, Path | None], Graph]
    export_graph: Callable[[Graph], bytes] | None = None


@cache
def get_formats() -> dict[str, ModelFormat]:
    """Return every format, by name."""
    directory = Path(__file__).parent
    formats = (
        importlib.import_module(f"{__package__}.{module.name}.format").FORMAT
        for module in pkgutil.iter_modules([str(directory)])
        if (directory / module.name / "format.py").is_file()
    )
    return {model_format.name: model_format for model_format in formats}


def read_graph(source: PathLike | bytes) -> Graph:
    """Return the graph in a model file, given by its path or its content. Raises ValueError."""
    if isinstance(source, bytes):
        model_format = _detect_format(source[:_SIGNATURE_BYTES], "")
        content, directory = source, None
    else:
        with open(source, "rb") as file:
            content = file.read(_SIGNATURE_BYTES)
            model_format = _detect_format(content, Path(source).suffix)
            size = os.fstat(file.fileno()).st_size or model_format.max_bytes + 1  # 0 for a pipe
            _check_file_size(os.fstat(file.fileno()).st_size, model_format)
            content += file.read(size)
        directory = Path(source).absolute().parent
    _check_file_size(len(content), model_format)
    return model_format.import_graph(content, directory)


def write_graph(graph: Graph, suffix: str) -> bytes:
    """Return the content of the model file with this suffix. Raises ValueError."""
    exporters = {f.suffix: f.export_graph for f in get_formats().values() if f.export_graph}
    if suffix.lower() not in exporters:
        raise ValueError(f"path must end with {format_alternatives(exporters)}; got {suffix!r}")
    return exporters[suffix.lower()](graph)


def has_model_signature(path: Path) -> bool:
    """Return whether the file starts as a model of the format that its suffix names."""
    with path.open("rb") as file:
        header = file.read(_SIGNATURE_BYTES)
    formats = get_formats().values()
    return any(f.suffix == path.suffix.lower() and f.has_signature(header) for f in formats)


def get_suffixes() -> list[str]:
    """Return the suffixes of the files that can be loaded."""
    return [model_format.suffix for model_format in get_formats().values()]


def _detect_format(header: bytes, suffix: str) -> ModelFormat:
    """Return the format with this signature. The suffix decides if none or several have it."""
    ranks = {
        candidate: (candidate.has_signature(header), candidate.suffix == suffix.lower())
        for candidate in get_formats().values()
    }
    model_format = max(ranks, key=ranks.__getitem__)
    if not any(ranks[model_format]):
        start = f"it starts with {header[:12]!r}" if header else "it is empty"
        raise ValueError(f"it is not a {format_alternatives(get_suffixes())} model: {start}")
    return model_format


def _check_file_size(size: int, model_format: ModelFormat) -> None:
    if size > model_format.max_bytes:
        raise ValueError(f"it is larger than the limit of {model_format.max_bytes >> 20:,} MiB")
