"""Encodes records as a new .tflite file."""

from collections.abc import Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np
import tflite

from acl_explore.networks.tflite import schema
from acl_explore.networks.tflite.reader import FileGraph, Signature
from acl_explore.runtimes.litert.file_records import FileOperator, FileTensor

BUFFER_ALIGNMENT = 16  # kernels load constants in place


def encode_model(graph: FileGraph, metadata: Mapping[str, bytes] | None = None) -> bytes:
    """Return a .tflite file whose only subgraph is `graph`, with further `metadata` entries."""
    writer = TableWriter()
    codes = list(dict.fromkeys(map(_get_code_fields, graph.operators)))
    tensors = [writer.write_tensor(tensor, i + 1) for i, tensor in enumerate(graph.tensors)]
    operators = [
        writer.write_operator(operator, codes.index(_get_code_fields(operator)))
        for operator in graph.operators
    ]
    subgraph = writer.write_table(
        "SubGraph",
        Tensors=writer.write_offsets(tensors),
        Operators=writer.write_offsets(operators),
        Inputs=writer.write_numbers(graph.inputs),
        Outputs=writer.write_numbers(graph.outputs),
    )
    metadata = {**(metadata or {}), schema.ANNOTATIONS_KEY: graph.annotations}
    buffers = [b"", *map(encode_data, graph.tensors), *metadata.values()]
    entries = [
        writer.write_metadata_entry(name, buffer_index)
        for buffer_index, name in enumerate(metadata, 1 + len(graph.tensors))
    ]
    model = writer.write_table(
        "Model",
        Version=schema.SCHEMA_VERSION,
        OperatorCodes=writer.write_offsets([writer.write_code(*code) for code in codes]),
        Subgraphs=writer.write_offsets([subgraph]),
        Buffers=writer.write_offsets(list(map(writer.write_buffer, buffers))),
        Metadata=writer.write_offsets(entries),
        SignatureDefs=writer.write_offsets(list(map(writer.write_signature, graph.signatures))),
        Description=writer.builder.CreateString("acl_explore"),
    )
    writer.builder.Finish(model, schema.FILE_IDENTIFIER)
    return bytes(writer.builder.Output())


def encode_data(tensor: FileTensor) -> bytes:
    """Return the content of a tensor's buffer."""
    if tensor.data is None:
        return b""
    if tensor.type == schema.PACKED_TYPE:
        nibbles = np.append(tensor.data.astype(np.int8), np.int8(0)).view(np.uint8) & 15
        return bytes(nibbles[:-1:2] | nibbles[1::2] << 4)
    return np.asarray(tensor.data, schema.STORAGE[tensor.type]).tobytes()


def _get_code_fields(operator: FileOperator) -> tuple[str, int, str]:
    return operator.name, operator.version, operator.custom_code


class TableWriter:
    """Each method appends one object to `builder` and returns its offset."""

    def __init__(self, initial_size: int = 2**16) -> None:
        self.builder = flatbuffers.Builder(initial_size)

    def write_table(self, table: str, **fields: Any) -> int:
        getattr(tflite, f"{table}Start")(self.builder)
        for name, value in fields.items():
            getattr(tflite, f"{table}Add{name}")(self.builder, value)
        return int(self.builder.EndObject())

    def write_offsets(self, offsets: Sequence[int]) -> int:
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return int(self.builder.EndVector())

    def write_numbers(self, values: Sequence[float] | np.ndarray, dtype: str = "<i4") -> int:
        return int(self.builder.CreateNumpyVector(np.asarray(values, dtype)))

    def write_buffer(self, data: bytes) -> int:
        if not data:
            return self.write_table("Buffer")
        self.builder.Prep(BUFFER_ALIGNMENT, len(data))
        return self.write_table("Buffer", Data=self.builder.CreateByteVector(data))

    def write_metadata_entry(self, name: str, buffer_index: int) -> int:
        name_offset = self.builder.CreateString(name)
        return self.write_table("Metadata", Name=name_offset, Buffer=buffer_index)

    def write_tensor(self, tensor: FileTensor, buffer_index: int) -> int:
        fields = {
            "Name": self.builder.CreateString(tensor.name),
            "Shape": self.write_numbers(tensor.shape),
            "Type": getattr(tflite.TensorType, tensor.type),
            "IsVariable": tensor.is_variable,
        }
        if tensor.dynamic_axes:
            fields["ShapeSignature"] = self.write_numbers(tensor.signature)
        if len(tensor.scales):
            fields["Quantization"] = self.write_table(
                "QuantizationParameters",
                Scale=self.write_numbers(tensor.scales, "<f4"),
                ZeroPoint=self.write_numbers(tensor.offsets, "<i8"),
                QuantizedDimension=tensor.axis,
            )
        return self.write_table("Tensor", Buffer=buffer_index, **fields)

    def write_code(self, name: str, version: int, custom_code: str) -> int:
        number = getattr(tflite.BuiltinOperator, name)
        fields = {"CustomCode": self.builder.CreateString(custom_code)} if custom_code else {}
        return self.write_table(
            "OperatorCode",
            DeprecatedBuiltinCode=min(number, 127),
            BuiltinCode=number,
            Version=version,
            **fields,
        )

    def write_operator(self, operator: FileOperator, code_index: int) -> int:
        fields = {
            "Inputs": self.write_numbers(operator.inputs),
            "Outputs": self.write_numbers(operator.outputs),
        }
        if operator.intermediates:
            fields["Intermediates"] = self.write_numbers(operator.intermediates)
        if operator.table is not None:
            options = {name: self.write_option(value) for name, value in operator.options.items()}
            fields["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, operator.table)
            fields["BuiltinOptions"] = self.write_table(operator.table, **options)
        return self.write_table("Operator", OpcodeIndex=code_index, **fields)

    def write_option(self, value: Any) -> Any:
        """Write a string or a vector of int32. A scalar is stored inline, so it is returned."""
        if isinstance(value, str):
            return self.builder.CreateString(value)
        return self.write_numbers(value) if isinstance(value, tuple | list) else value

    def write_signature(self, signature: Signature) -> int:
        def write_names(indices: Mapping[str, int]) -> int:
            entries = [
                self.write_table("TensorMap", Name=self.builder.CreateString(name), TensorIndex=i)
                for name, i in indices.items()
            ]
            return self.write_offsets(entries)

        return self.write_table(
            "SignatureDef",
            Inputs=write_names(signature.inputs),
            Outputs=write_names(signature.outputs),
            SignatureKey=self.builder.CreateString(signature.key),
        )
