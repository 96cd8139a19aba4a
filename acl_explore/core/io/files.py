"""Atomic writes, and readers for NumPy's files that enforce the size limit and never unpickle."""

import io
import math
import os
import tokenize
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from acl_explore.core.errors import FormatError
from acl_explore.core.types.shapes import MAX_BYTES

type PathLike = str | os.PathLike[str]

MAX_ARRAYS = 10_000

# What zipfile and NumPy raise on corrupt input.
_CORRUPTION_ERRORS = (
    ValueError, TypeError, EOFError, OSError, RuntimeError, SyntaxError, OverflowError,
    zipfile.BadZipFile, zlib.error, tokenize.TokenError,
)  # fmt: skip


@contextmanager
def atomic_write(
    path: PathLike, kind: str = "", is_replaceable: Callable[[Path], bool] | None = None
) -> Iterator[IO[bytes]]:
    """Open a temporary file that replaces `path` once it is complete.

    An existing file with content raises FileExistsError if `is_replaceable` says that it is not a
    file of this `kind`.
    """
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {os.fspath(path)}: its directory does not exist")
    if target.suffix.lower() == ".ipynb" and target.exists():
        raise FileExistsError(f"{os.fspath(path)} is a notebook, and is not replaced")
    if is_replaceable and target.exists() and target.stat().st_size and not is_replaceable(target):
        raise FileExistsError(f"{os.fspath(path)} exists and is not a {kind}; it is not replaced")
    temporary = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with temporary.open("xb") as file:
            yield file
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def read_npy(file: IO[bytes], size: int) -> np.ndarray:
    """Read a seekable .npy of `size` bytes. The header is validated before allocation."""
    try:
        read_header = np.lib.format.read_array_header_1_0
        if np.lib.format.read_magic(file) != (1, 0):
            read_header = np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if (byte_count := math.prod(shape) * dtype.itemsize) > min(size, MAX_BYTES):
            raise ValueError(
                f"shape {shape} needs {byte_count:,} bytes; the file has {size:,}, "
                f"and the limit is {MAX_BYTES >> 30} GiB"
            )
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)
    except _CORRUPTION_ERRORS as error:
        raise FormatError(f"not a readable .npy array: {error}") from error


def read_npz(source: PathLike | bytes) -> dict[str, np.ndarray]:
    """Read every array of an .npz, from its path or its bytes."""
    with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                members = [m for m in archive.infolist() if m.filename.endswith(".npy")]
                _check_members(members)
                arrays = {}
                for member in members:
                    with archive.open(member) as stream:
                        arrays[member.filename[:-4]] = read_npy(stream, member.file_size)
                return arrays
        except FormatError:
            raise
        except _CORRUPTION_ERRORS as error:
            raise FormatError(f"not a readable .npz: {error}") from error


def _check_members(members: list[zipfile.ZipInfo]) -> None:
    if len(members) > MAX_ARRAYS:
        raise FormatError(f"it holds {len(members):,} arrays; the limit is {MAX_ARRAYS:,}")
    if (size := sum(member.file_size for member in members)) > MAX_BYTES:
        raise FormatError(f"it expands to {size:,} bytes; the limit is {MAX_BYTES >> 30} GiB")
    # zipfile bounds what one read expands to only for the two methods that NumPy writes.
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise FormatError("it uses a compression method that NumPy does not write")
