"""Reads a dumped tensor from an array, a file, an upload or pasted text."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from acl_explore.core import parsing
from acl_explore.core.errors import FormatError
from acl_explore.core.io.text_decoding import decode_text
from acl_explore.core.types.dtypes import DType, TensorType, TypeLike, as_dtype, as_type
from acl_explore.core.types.shapes import MAX_BYTES, Shape, format_shape
from acl_explore.core.types.tensor import Tensor, as_numbers
from acl_explore.diagnosis.dumps.array_files import (
    TENSOR_PROTO_SUFFIXES,
    read_array_file,
    read_tensor_proto,
)
from acl_explore.diagnosis.dumps.number_parser import parse_raw_bytes
from acl_explore.diagnosis.dumps.parsed_dump import ParsedDump
from acl_explore.diagnosis.dumps.tensor_spec import TensorSpec
from acl_explore.diagnosis.dumps.text_dump_parser import parse_text
from acl_explore.diagnosis.dumps.text_normalization import MAX_CHARACTERS

RAW_SUFFIXES = (".bin", ".raw", ".dat")

_FILE_SUFFIXES = (
    *RAW_SUFFIXES, *TENSOR_PROTO_SUFFIXES,
    ".npy", ".npz", ".safetensors", ".txt", ".csv", ".tsv", ".log", ".json", ".hex", ".h", ".c",
)  # fmt: skip
_BINARY_BYTE = re.compile(rb"[\0-\x08\x0e-\x1a\x1c-\x1f]")
_NUMERIC_TEXT = re.compile(rb"[-+0-9.e,; \t\r\n]+\n")
_TENSOR_PROTO_TEXT = re.compile(r"(?:dims: [0-9]+\s+)*+data_type: [0-9]")


def read_tensor(
    source: Any, type: TypeLike, shape: Shape | int | None = None, *, key: str | None = None
) -> Tensor:
    """Read a whole tensor from a dump, such as an operator's input or output on a device.

    Parameters
    ----------
    source
        A path, pasted text, bytes, an array or an ONNX TensorProto.
    type
        The tensor's type, such as `QASYMM8(0.1, 128)` or `F32`.
    shape
        The tensor's shape. Its element count separates the values from indices and log text.
        By default, the shape that the source states, or else one dimension.
    key
        The name of the array, column or line label to read, if the source has several.

    Returns
    -------
    Tensor
        Floats that were printed are only as precise as their digits.

    Raises
    ------
    FormatError
        If the source is unreadable, ambiguous or incomplete, or does not fit `type` and `shape`.
    """
    tensor_type = as_type(type)
    if shape is not None:
        extents = np.atleast_1d(np.asarray(shape, object))
        shape = tuple(parsing.parse_integer("shape", extent, 1) for extent in extents)
    dump = parse_dump(source, tensor_type, shape, key=key, is_output=False)
    if shape is None:
        shape = (dump.values.size,) if dump.shape is None else dump.shape
    array = dump.to_array(shape)
    stated, requested = ([n for n in s if n > 1] for s in (dump.shape or (), shape))
    if stated != requested and sorted(stated) == sorted(requested):
        raise FormatError(
            f"the dump has shape {format_shape(dump.shape or ())}, but shape={shape}: "
            f"read it with its own shape, then transpose it"
        )
    try:
        return Tensor(array, tensor_type)
    except ValueError as error:
        raise FormatError(f"the dump does not fit type={tensor_type}: {error}") from error


def parse_dump(
    source: Any,
    dtype: Any = None,
    shape: Shape | None = None,
    *,
    filename: str = "",
    key: str | None = None,
    planar: bool = False,
    is_output: bool = True,
) -> ParsedDump:
    """Parse an observed output, which may be partial or have the wrong size.

    Parameters
    ----------
    source
        A path, pasted text, bytes, an array, an ONNX TensorProto or a ParsedDump.
    dtype, shape
        The expected type and shape. They determine how bytes, hex, columns and ellipses are read.
        Values of another type or count are returned unchanged.
    filename
        The name of the file that bytes came from.
    key
        The name of the array, column or line label to read, if the source has several.
    planar
        Whether an ACL validation log has NCHW coordinates for this NHWC tensor.
    is_output
        Whether to reject values that are labelled as an input or as expected.

    Returns
    -------
    ParsedDump
    """
    spec = replace(_create_spec(dtype, shape), key=key, planar=planar, is_output=is_output)
    return _convert_to_numpy_type(_read_source(source, spec, filename))


def parse_text_dump(text: str, dtype: Any = None, shape: Shape | None = None) -> ParsedDump:
    """Like `parse_dump`, but `text` is never interpreted as a path."""
    return _convert_to_numpy_type(_parse_text(text, _create_spec(dtype, shape)))


def _convert_to_numpy_type(dump: ParsedDump) -> ParsedDump:
    """Widen the float types of ml_dtypes, where rounding has at most doubled the printing error."""
    values = as_numbers(dump.values)
    if values.dtype == dump.values.dtype:
        return dump
    uncertainty = None if dump.uncertainty is None else 2 * dump.uncertainty
    return replace(dump, values=values, uncertainty=uncertainty)


def _read_source(source: Any, spec: TensorSpec, filename: str) -> ParsedDump:
    if isinstance(source, ParsedDump):
        return source
    if isinstance(source, str) and not os.path.isfile(source):
        if "\n" not in source and source.lower().endswith(_FILE_SUFFIXES):
            raise FileNotFoundError(f"there is no file {source!r}")
        return _parse_text(source, spec)
    if isinstance(source, str | os.PathLike):
        filename = os.fspath(source)
        if (size := os.path.getsize(source)) > MAX_BYTES:
            raise FormatError(f"{filename} has {size:,} bytes; the limit is {MAX_BYTES >> 30} GiB")
        source = Path(source).read_bytes()
    if not isinstance(source, bytes | bytearray | memoryview):
        return _wrap_array(read_tensor_proto(source) if hasattr(source, "raw_data") else source)
    try:
        return _parse_file(bytes(source), Path(filename).suffix.lower(), spec)
    except ValueError as error:
        raise FormatError(f"cannot read {filename or 'the dump'}: {error}") from error


def _parse_file(content: bytes, suffix: str, spec: TensorSpec) -> ParsedDump:
    has_tensor_size = len(content) == spec.byte_count
    if suffix in RAW_SUFFIXES and has_tensor_size:
        return parse_raw_bytes(content, spec)
    if (array := read_array_file(content, suffix, spec)) is not None:
        return _wrap_array(array)
    if suffix in RAW_SUFFIXES and not _NUMERIC_TEXT.fullmatch(content):
        return parse_raw_bytes(content, spec)
    if has_tensor_size and suffix not in _FILE_SUFFIXES and _BINARY_BYTE.search(content):
        return parse_raw_bytes(content, spec)
    text = decode_text(content[: 4 * MAX_CHARACTERS + 8])
    sample = text[:4096]
    if sum(not (c.isprintable() or c.isspace() or c == "\x1b") for c in sample) > len(sample) / 10:
        raise FormatError("it is not text; raw bytes need a file name that ends in .bin")
    return _parse_text(text, spec)


def _parse_text(text: str, spec: TensorSpec) -> ParsedDump:
    if _TENSOR_PROTO_TEXT.match(text) and len(text) <= MAX_CHARACTERS:
        return _wrap_array(read_tensor_proto(text))
    try:
        with np.errstate(all="ignore"):
            return parse_text(text, spec)
    except UnicodeError as error:
        raise FormatError(f"the bytes literal has an invalid escape: {error}") from error


def _wrap_array(data: Any) -> ParsedDump:
    if not (array := as_numbers(data)).size:
        raise FormatError(f"the array of shape {array.shape} has no elements")
    return ParsedDump(array.astype(array.dtype.newbyteorder("=")).ravel(), array.shape)


def _create_spec(dtype: Any, shape: Shape | None) -> TensorSpec:
    tensor_type = dtype if isinstance(dtype, TensorType) else None
    storage = None if dtype is None else _get_storage(tensor_type.dtype if tensor_type else dtype)
    return TensorSpec(storage, None if shape is None else tuple(shape), tensor_type)


def _get_storage(dtype: Any) -> np.dtype:
    if not isinstance(dtype, str | DType):
        return np.dtype(dtype)
    numpy_names = [n for n in np.sctypeDict if n[-1].isdigit() and np.dtype(n).kind in "iuf"]
    if dtype in numpy_names:
        return np.dtype(dtype)
    choice = parsing.parse_choice("dtype", dtype, [*numpy_names, *DType])
    if choice in numpy_names:
        return np.dtype(choice)
    dtype = as_dtype(choice)
    return np.dtype(dtype.storage if dtype.is_float else dtype.compute_type)
