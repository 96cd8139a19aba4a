"""Decodes a .tflite file into records, through the `tflite` schema package.

FlatBuffers accessors do not check offsets, so every count, index and size is checked before use.
"""

import math
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
import tflite

from acl_explore.networks.formats import UnsupportedModel
from acl_explore.networks.tflite import schema
from acl_explore.runtimes.litert.file_records import FileOperator, FileTensor

MAX_FILE_BYTES = 2**29
MAX_ENTRY_COUNT = 20_000  # of tensors, of operators, of metadata entries and of signatures
MAX_NAME_LENGTH = 1000
_EXTERNAL_BUFFER_VTABLE_OFFSET = 24  # Tensor.external_buffer, which the `tflite` package lacks


class Signature(NamedTuple):
    """A SignatureDef of the main subgraph. The mappings give tensor indices by name."""

    key: str
    inputs: Mapping[str, int]
    outputs: Mapping[str, int]


@dataclass(frozen=True)
class FileGraph:
    """The main subgraph of a file. `annotations` is this package's metadata entry."""

    tensors: tuple[FileTensor, ...]
    operators: tuple[FileOperator, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    annotations: bytes = b""
    signatures: tuple[Signature, ...] = ()


class _InvalidField(Exception):
    """A count, index or size that no valid file has."""


def has_identifier(content: bytes) -> bool:
    """Return whether `content` starts like a .tflite file."""
    return content[4:8] == schema.FILE_IDENTIFIER


def decode_model(content: bytes) -> FileGraph:
    """Decode the first subgraph, which is the one that LiteRT invokes.

    Parameters
    ----------
    content
        The bytes of a .tflite file.

    Returns
    -------
    FileGraph
        Its constants are views of `content`. Raises ValueError if the file is damaged.
    """
    if not has_identifier(content):
        raise ValueError(f"it has no TFL3 identifier at byte 4; it starts with {content[:12]!r}")
    with _open_reader(content) as reader:
        return reader.read_graph()


def decode_metadata(content: bytes) -> dict[str, bytes]:
    """Return every metadata entry of a .tflite file, by name. Raises ValueError if damaged."""
    with _open_reader(content) as reader:
        return {name: reader.read_bytes(index) for name, index in reader.list_metadata().items()}


@contextmanager
def _open_reader(content: bytes) -> Iterator[_Reader]:
    try:
        yield _Reader(content)
    except UnsupportedModel:
        raise
    except _InvalidField as error:
        raise ValueError(f"it is damaged: {error}") from None
    except (struct.error, TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"it is truncated or damaged: an offset points outside its {len(content):,} bytes"
        ) from error


def check_entry_count(count: int, description: str) -> int:
    """Return `count`. Raises UnsupportedModel if it exceeds `MAX_ENTRY_COUNT`."""
    if count > MAX_ENTRY_COUNT:
        raise UnsupportedModel(f"it has {count:,} {description}; the limit is {MAX_ENTRY_COUNT:,}")
    return count


class _Reader:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.model = tflite.Model.GetRootAs(content, 0)
        # Entries may share one long string or vector, so the decoded size needs its own limit.
        self.max_decoded_length = 2 * len(content) + 2**20
        self.decoded_length = 0

    def read_graph(self) -> FileGraph:
        if self.model.Version() != schema.SCHEMA_VERSION:
            raise _InvalidField(
                f"its schema version is {self.model.Version()}; expected {schema.SCHEMA_VERSION}"
            )
        if self.model.SubgraphsLength() == 0:
            raise _InvalidField("it has no subgraph")
        graph = self.model.Subgraphs(0)
        self.tensor_count = check_entry_count(graph.TensorsLength(), "tensors")
        operator_count = check_entry_count(graph.OperatorsLength(), "operators")
        return FileGraph(
            tuple(self.read_tensor(i, graph.Tensors(i)) for i in range(self.tensor_count)),
            tuple(self.read_operator(graph.Operators(i)) for i in range(operator_count)),
            self.read_indices(graph.InputsAsNumpy()),
            self.read_indices(graph.OutputsAsNumpy()),
            self.read_bytes(self.list_metadata().get(schema.ANNOTATIONS_KEY, 0)),
            self.read_signatures(),
        )

    def list_metadata(self) -> dict[str, int]:
        """Return each metadata entry's buffer index, by name."""
        count = check_entry_count(self.model.MetadataLength(), "metadata entries")
        entries = map(self.model.Metadata, range(count))
        return {self.read_string(entry.Name()): entry.Buffer() for entry in entries}

    def read_bytes(self, buffer_index: int) -> bytes:
        return self.read_vector(self.read_buffer(buffer_index)).tobytes()

    def read_signatures(self) -> tuple[Signature, ...]:
        def read_names(get_entry: Any, count: int) -> dict[str, int]:
            self.add_decoded_length(64 * count)
            entries = map(get_entry, range(count))
            return {self.read_string(entry.Name()): entry.TensorIndex() for entry in entries}

        count = check_entry_count(self.model.SignatureDefsLength(), "signatures")
        return tuple(
            Signature(
                self.read_string(entry.SignatureKey()),
                read_names(entry.Inputs, entry.InputsLength()),
                read_names(entry.Outputs, entry.OutputsLength()),
            )
            for entry in map(self.model.SignatureDefs, range(count))
            if entry.SubgraphIndex() == 0
        )

    def add_decoded_length(self, length: int) -> None:
        self.decoded_length += length
        if self.decoded_length > self.max_decoded_length:
            raise _InvalidField(
                f"the total length of decoded strings and vectors exceeds "
                f"{self.max_decoded_length:,} for a file of {len(self.content):,} bytes"
            )

    def read_string(self, encoded: bytes | None) -> str:
        self.add_decoded_length(len(encoded or b""))
        return (encoded or b"")[:MAX_NAME_LENGTH].decode(errors="replace")

    def read_vector(self, values: np.ndarray | int) -> np.ndarray:
        vector = np.empty(0, int) if isinstance(values, int) else values  # 0 means absent
        self.add_decoded_length(vector.size)
        return vector

    def read_indices(self, values: np.ndarray | int, min_index: int = 0) -> tuple[int, ...]:
        indices = tuple(self.read_vector(values).tolist())
        for index in indices:
            if not min_index <= index < self.tensor_count:
                raise _InvalidField(f"it refers to tensor {index} of {self.tensor_count}")
        return indices

    def read_tensor(self, index: int, entry: tflite.Tensor) -> FileTensor:
        shape = tuple(self.read_vector(entry.ShapeAsNumpy()).tolist())
        signature = self.read_vector(entry.ShapeSignatureAsNumpy())[: len(shape)]
        tensor = FileTensor(
            self.read_string(entry.Name()),
            schema.TYPE_NAMES.get(entry.Type(), f"TensorType {entry.Type()}"),
            shape,
            dynamic_axes=tuple(np.flatnonzero(signature < 0).tolist()),
            is_variable=bool(entry.IsVariable()),
            unsupported_feature=_find_unsupported_feature(entry, shape),
        )
        buffer = self.read_buffer(entry.Buffer())
        is_empty = 0 in shape
        has_known_type = tensor.type in (*schema.STORAGE, schema.PACKED_TYPE)
        if (buffer.size or is_empty) and has_known_type and not tensor.unsupported_feature:
            tensor = replace(tensor, data=self.read_constant(index, tensor, buffer))
        if (quantization := entry.Quantization()) is None:
            return tensor
        return replace(
            tensor,
            scales=self.read_vector(quantization.ScaleAsNumpy()),
            offsets=self.read_vector(quantization.ZeroPointAsNumpy()),
            axis=quantization.QuantizedDimension(),
        )

    def read_constant(self, index: int, tensor: FileTensor, buffer: np.ndarray) -> np.ndarray:
        size, is_packed = math.prod(tensor.shape), tensor.type == schema.PACKED_TYPE
        storage = np.dtype("i1" if is_packed else schema.STORAGE[tensor.type])
        byte_count = (size + 1) // 2 if is_packed else size * storage.itemsize
        if buffer.size < byte_count:
            raise _InvalidField(
                f"tensor {index}, {tensor.type} {tensor.shape}, needs {byte_count} bytes "
                f"but has {buffer.size}"
            )
        values = buffer[:byte_count].view(storage)
        if is_packed:
            self.add_decoded_length(byte_count)
            values = np.stack([values << 4, values], -1).ravel()[:size] >> 4
        return values.reshape(tensor.shape)

    def read_buffer(self, index: int) -> np.ndarray:
        if index == 0:  # reserved for tensors without data
            return np.empty(0, np.uint8)
        if index >= self.model.BuffersLength():
            raise _InvalidField(f"it refers to buffer {index} of {self.model.BuffersLength()}")
        buffer = self.model.Buffers(index)
        if not buffer.DataIsNone():
            return buffer.DataAsNumpy()
        if buffer.Offset() > 1:  # the data follows the flatbuffer
            return np.frombuffer(self.content, np.uint8, buffer.Size(), buffer.Offset())
        return np.empty(0, np.uint8)

    def read_operator(self, entry: tflite.Operator) -> FileOperator:
        code_index, code_count = entry.OpcodeIndex(), self.model.OperatorCodesLength()
        if code_index >= code_count:
            raise _InvalidField(f"it refers to operator code {code_index} of {code_count}")
        code = self.model.OperatorCodes(code_index)
        number = _read_builtin_code(code)
        table, stored = schema.TABLE_NAMES.get(entry.BuiltinOptionsType()), entry.BuiltinOptions()
        if table == "NONE" or stored is None:
            table = None
        return FileOperator(
            schema.OPERATOR_NAMES.get(number, f"BuiltinOperator {number}"),
            self.read_indices(entry.InputsAsNumpy(), -1),
            self.read_indices(entry.OutputsAsNumpy(), -1),
            table,
            self.read_options(table, stored) if table else {},
            code.Version(),
            self.read_string(code.CustomCode()),
            self.read_indices(entry.IntermediatesAsNumpy(), -1),
            bool(table) and has_newer_fields(stored, schema.count_option_slots(table)),
        )

    def read_options(self, table: str, stored: Any) -> dict[str, Any]:
        view, options = getattr(tflite, table)(), dict[str, Any]()
        view.Init(stored.Bytes, stored.Pos)
        for name in schema.get_option_names(table):
            if read_array := getattr(view, f"{name}AsNumpy", None):
                options[name] = tuple(self.read_vector(read_array()).tolist())
            else:
                value = getattr(view, name)()
                options[name] = (
                    self.read_string(value) if isinstance(value, bytes | None) else value
                )
        return options


def has_newer_fields(table: flatbuffers.Table, known_slot_count: int) -> bool:
    """Return whether `table` sets a field after those that the `tflite` package defines."""
    vtable = table.Pos - struct.unpack_from("<i", table.Bytes, table.Pos)[0]
    slot_count = struct.unpack_from("<H", table.Bytes, vtable)[0] // 2 - 2
    return bool(
        np.frombuffer(table.Bytes, "<u2", slot_count + 2, vtable)[known_slot_count + 2 :].any()
    )


def _read_builtin_code(code: tflite.OperatorCode) -> int:
    """Return the larger of the two code fields, as LiteRT does. `BuiltinCode()` does not."""
    table = code._tab
    field_offset = table.Offset(10)
    builtin_code = struct.unpack_from("<i", table.Bytes, table.Pos + field_offset)[0]
    return int(max(builtin_code if field_offset else 0, code.DeprecatedBuiltinCode()))


def _find_unsupported_feature(entry: tflite.Tensor, shape: tuple[int, ...]) -> str:
    quantization = entry.Quantization()
    if entry.Sparsity() is not None:
        return "sparse"
    if quantization is not None and quantization.DetailsType() > 1:  # 1 is ignored by LiteRT
        return "quantised by block or along several axes"
    field_offset = entry._tab.Offset(_EXTERNAL_BUFFER_VTABLE_OFFSET)
    if field_offset and entry._tab.Get(
        flatbuffers.number_types.Uint32Flags, entry._tab.Pos + field_offset
    ):
        return "stored in an external file"
    return f"declared with shape {shape[:8]}" if len(shape) > 8 or min(shape, default=0) < 0 else ""
