"""Opens the files of a dataset so that they are read one sample at a time."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image

from acl_explore.core.errors import FormatError
from acl_explore.core.io import images
from acl_explore.core.io.text_decoding import decode_text
from acl_explore.core.types.shapes import check_size
from acl_explore.networks.model import Model

LABEL_KEYS = ("labels", "label", "targets", "y")


class FileRows:
    """The rows of an .npy file, or of the member `key` of an .npz file."""

    def __init__(self, path: Path, key: str | None = None) -> None:
        self.path, self.key = path, key
        with self._open_array() as file:
            self.shape, self.is_fortran, self.dtype = _read_header(file)
        if not self.shape or self.dtype.hasobject:
            actual = f"{self.dtype} of shape {self.shape}"
            raise FormatError(f"{key or path} must be an array of samples; got {actual}")

    @contextmanager
    def _open_array(self) -> Iterator[IO[bytes]]:
        if self.key is None:
            with self.path.open("rb") as file:
                yield file
        else:
            with _open_archive(self.path) as archive, archive.open(f"{self.key}.npy") as file:
                yield file

    def _read_array(self, file: IO[bytes], shape: tuple[int, ...]) -> np.ndarray:
        check_size(f"an array in {self.path}", shape, self.dtype.itemsize)
        content = file.read(byte_count := math.prod(shape) * self.dtype.itemsize)
        if len(content) < byte_count:
            raise FormatError(f"{self.path} is truncated")
        return np.frombuffer(content, self.dtype).reshape(
            shape, order="F" if self.is_fortran else "C"
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        with self._open_array() as file:
            _read_header(file)
            return np.asarray(self._read_array(file, self.shape), dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        if self.is_fortran:  # its rows are not contiguous in the file
            yield from np.asarray(self)
            return
        with self._open_array() as file:
            _read_header(file)
            for _ in range(len(self)):
                yield self._read_array(file, self.shape[1:])


class ZippedRows:
    """Yields a dict for each row of several arrays."""

    def __init__(self, arrays: Mapping[Any, Any]) -> None:
        self.arrays, self._lengths = arrays, {key: len(rows) for key, rows in arrays.items()}
        if len(set(self._lengths.values())) > 1:
            raise ValueError(f"the inputs have different numbers of samples: {self._lengths}")

    def __len__(self) -> int:
        return max(self._lengths.values(), default=0)

    def __iter__(self) -> Iterator[dict[Any, Any]]:
        for rows in zip(*self.arrays.values(), strict=True):
            yield dict(zip(self.arrays, rows, strict=True))


def open_dataset(path: Path, network: Model) -> tuple[Any, Any]:
    """Return the samples at `path`, and their labels or None."""
    if path.is_dir():
        return _list_directory(path, network)
    if not path.exists():
        raise FileNotFoundError(f"the dataset {path} does not exist")
    if path.suffix.lower() == ".npy":
        return FileRows(path), None
    if path.suffix.lower() != ".npz":
        raise ValueError(f"the dataset must be a directory, an .npy or an .npz file; got {path}")
    with _open_archive(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    names = network.input_names
    label_key = next((key for key in keys if key.lower() in LABEL_KEYS and key not in names), None)
    labels = None if label_key is None else FileRows(path, label_key)
    keys = [key for key in keys if key != label_key]
    if set(names) <= set(keys):
        return {name: FileRows(path, name) for name in names}, labels
    if len(keys) == len(names) == 1:
        return FileRows(path, keys[0]), labels
    raise ValueError(f"{path} has the arrays {keys}; expected {names}, and optionally 'labels'")


def read_sample_labels(path: Path) -> Any:
    """Return the labels in an .npy file, or in a text file with one on each line."""
    if path.suffix.lower() == ".npy":
        return FileRows(path)
    return [line for line in decode_text(path.read_bytes()).splitlines() if line.strip()]


def _list_directory(directory: Path, network: Model) -> tuple[list[Path], list[str] | None]:
    """Subdirectories are the labels, if each is named by a class index or one of the labels."""
    extensions = Image.registered_extensions().items()
    suffixes = {".npy", *(suffix for suffix, name in extensions if name in images.FORMATS)}
    paths = sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in suffixes and path.is_file()
        if not any(part.startswith(".") for part in path.relative_to(directory).parts)
    )
    if not paths:
        raise ValueError(f"the directory {directory} contains no image or .npy file")
    names, known = [path.parent.name for path in paths], set(network.labels or ())
    is_labelled = all(path.parent.parent == directory for path in paths) and all(
        name.isdecimal() or name in known for name in names
    )
    return paths, names if is_labelled else None


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    try:
        if np.lib.format.read_magic(file) == (1, 0):
            return np.lib.format.read_array_header_1_0(file)
        return np.lib.format.read_array_header_2_0(file)
    except (ValueError, SyntaxError, tokenize.TokenError) as error:
        raise FormatError(f"not a readable .npy array: {error}") from error


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise FormatError(f"{path} is not a readable .npz: {error}") from error
