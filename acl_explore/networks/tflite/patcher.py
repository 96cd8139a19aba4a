"""Edits an existing .tflite file without decoding the rest of it.

FlatBuffers offsets point forwards, so a new root and the edited tables can be placed before the
original bytes and refer into them. Whatever is not edited stays bit for bit, including fields of
newer schemas and an appended archive of associated files.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import tflite

from acl_explore.networks.tflite import schema
from acl_explore.networks.tflite.reader import check_entry_count, has_newer_fields
from acl_explore.networks.tflite.writer import TableWriter, encode_data
from acl_explore.runtimes.litert.file_records import FileTensor

_PREFIX_ALIGNMENT = 64  # preserves the alignment of everything in the original bytes

# The fields of each editable table in slot order, with a `struct` code, or "*" for an offset.
_FIELDS = {
    tflite.Model: "version:I operator_codes:* subgraphs:* description:* buffers:* "
    "metadata_buffer:* metadata:* signature_defs:* external_buffer_groups:* external_buffers:*",
    tflite.SubGraph: "tensors:* inputs:* outputs:* operators:* name:* debug_metadata_index:i",
    tflite.Tensor: "shape:* type:B buffer:I name:* quantization:* is_variable:B sparsity:* "
    "shape_signature:* has_rank:B variant_tensors:* external_buffer:I",
    tflite.QuantizationParameters: "min:* max:* scale:* zero_point:* details_type:B details:* "
    "quantized_dimension:i",
    tflite.Operator: "opcode_index:I inputs:* outputs:* builtin_options_type:B builtin_options:* "
    "custom_options:* custom_options_format:B mutating_variable_inputs:* intermediates:* "
    "large_custom_options_offset:Q large_custom_options_size:Q builtin_options_2_type:B "
    "builtin_options_2:* debug_metadata_index:i",
}
_PREPEND_METHODS = {
    "*": "PrependUOffsetTRelativeSlot",
    "B": "PrependUint8Slot",
    "I": "PrependUint32Slot",
    "i": "PrependInt32Slot",
    "Q": "PrependUint64Slot",
}


@dataclass
class Patch:
    """Edits of the main subgraph.

    Attributes
    ----------
    annotations
        The new content of this package's metadata entry, or None to keep it.
    tensors
        For each edited or appended tensor index, the index of the original tensor to copy (or -1),
        and a record with the new scales, offsets and (unless None) data.
    operator_inputs
        The new inputs, by operator index.
    """

    annotations: bytes | None = None
    tensors: dict[int, tuple[int, FileTensor]] = field(default_factory=dict)
    operator_inputs: dict[int, list[int]] = field(default_factory=dict)


def apply_patch(content: bytes, patch: Patch) -> bytes:
    """Return the .tflite file `content` with `patch` applied; `content` itself if it is empty."""
    if patch == Patch():
        return content
    try:
        prefix = _PrefixWriter(content).write_model(patch)
        return prefix + _shift_absolute_offsets(content, len(prefix))
    except (struct.error, TypeError, OverflowError) as error:
        raise ValueError("the loaded file is damaged outside its main subgraph") from error


class _PrefixWriter(TableWriter):
    def __init__(self, content: bytes) -> None:
        self.reserved_size = len(content) + -len(content) % _PREFIX_ALIGNMENT
        super().__init__(self.reserved_size + 2**16)
        self.builder.Prep(_PREFIX_ALIGNMENT, self.reserved_size)
        self.builder.head -= self.reserved_size  # the original bytes will follow the prefix
        self.content = content
        self.model = tflite.Model.GetRootAs(content, 0)
        self.buffers = self.list_tables(self.model.Buffers, self.model.BuffersLength())

    def to_offset(self, position: int) -> int:
        """Convert a position in the original bytes to an offset of the builder."""
        if not 0 <= position < len(self.content):
            raise OverflowError(position)
        return self.reserved_size - position

    def list_tables(self, get_table: Callable[[int], Any], count: int) -> list[int]:
        return [self.to_offset(get_table(index)._tab.Pos) for index in range(count)]

    def append_buffer(self, data: bytes) -> int:
        self.buffers = self.buffers or [self.write_buffer(b"")]  # index 0 is reserved
        self.buffers.append(self.write_buffer(data))
        return len(self.buffers) - 1

    def copy_table(self, original: Any, **changes: int) -> int:
        """Write a copy of the table `original`, with other values for some fields."""
        table, fields = original._tab, [f.split(":") for f in _FIELDS[type(original)].split()]
        if has_newer_fields(table, len(fields)):
            raise ValueError(
                f"a {type(original).__name__} table has a field of a newer schema, "
                "which an edited copy would lose"
            )
        self.builder.StartObject(len(fields))
        for slot, (name, code) in enumerate(fields):
            value, field_offset = changes.get(name), table.Offset(4 + 2 * slot)
            if value is None and field_offset and code == "*":
                value = self.to_offset(table.Indirect(table.Pos + field_offset))
            elif value is None and field_offset:
                (value,) = struct.unpack_from(f"<{code}", self.content, table.Pos + field_offset)
            if value is not None:
                getattr(self.builder, _PREPEND_METHODS[code])(slot, value, None)
        return int(self.builder.EndObject())

    def write_model(self, patch: Patch) -> bytes:
        model, changes = self.model, {}
        subgraphs = self.list_tables(model.Subgraphs, model.SubgraphsLength())
        subgraphs[0] = self.write_subgraph(model.Subgraphs(0), patch)
        if patch.annotations is not None:
            entries = [
                self.to_offset(entry._tab.Pos)
                for entry in map(model.Metadata, range(model.MetadataLength()))
                if entry.Name() != schema.ANNOTATIONS_KEY.encode()
            ]
            buffer_index = self.append_buffer(patch.annotations)
            entries.append(self.write_metadata_entry(schema.ANNOTATIONS_KEY, buffer_index))
            changes["metadata"] = self.write_offsets(entries)
        changes["subgraphs"] = self.write_offsets(subgraphs)
        changes["buffers"] = self.write_offsets(self.buffers)
        self.builder.Finish(self.copy_table(model, **changes), schema.FILE_IDENTIFIER)
        return bytes(self.builder.Output()[: -self.reserved_size])

    def write_subgraph(self, subgraph: tflite.SubGraph, patch: Patch) -> int:
        if not patch.tensors:
            return self.to_offset(subgraph._tab.Pos)
        tensors = dict(enumerate(self.list_tables(subgraph.Tensors, subgraph.TensorsLength())))
        for index, (original_index, tensor) in sorted(patch.tensors.items()):
            if original_index < 0:
                tensors[index] = self.write_tensor(tensor, self.append_buffer(encode_data(tensor)))
            else:
                tensors[index] = self.copy_tensor(subgraph.Tensors(original_index), tensor)
        operators = self.list_tables(subgraph.Operators, subgraph.OperatorsLength())
        for index, inputs in patch.operator_inputs.items():
            operator = subgraph.Operators(index)
            operators[index] = self.copy_table(operator, inputs=self.write_numbers(inputs))
        return self.copy_table(
            subgraph,
            tensors=self.write_offsets(list(tensors.values())),
            operators=self.write_offsets(operators),
        )

    def copy_tensor(self, original: tflite.Tensor, tensor: FileTensor) -> int:
        changes = {}
        if tensor.data is not None:
            changes["buffer"] = self.append_buffer(encode_data(tensor))
        quantization = original.Quantization()
        if quantization is not None and quantization.ScaleLength():
            changes["quantization"] = self.copy_table(
                quantization,
                scale=self.write_numbers(tensor.scales, "<f4"),
                zero_point=self.write_numbers(tensor.offsets, "<i8"),
                **({"quantized_dimension": tensor.axis} if len(tensor.scales) > 1 else {}),
            )
        return self.copy_table(original, **changes)


def _shift_absolute_offsets(content: bytes, distance: int) -> bytearray:
    """Return `content` with `distance` added to the offsets that count from the file's start."""
    model, shifted = tflite.Model.GetRootAs(content, 0), bytearray(content)

    def shift(get_table: Callable[[int], Any], count: int, vtable_offset: int) -> None:
        for table in (get_table(index)._tab for index in range(count)):
            position = table.Pos + table.Offset(vtable_offset)
            if (
                position > table.Pos
                and (value := struct.unpack_from("<Q", content, position)[0]) > 1
            ):
                struct.pack_into("<Q", shifted, position, value + distance)

    shift(model.Buffers, model.BuffersLength(), 6)  # Buffer.offset
    subgraph_count = check_entry_count(model.SubgraphsLength(), "subgraphs")
    subgraphs = {s._tab.Pos: s for s in map(model.Subgraphs, range(subgraph_count))}
    for subgraph in subgraphs.values():
        shift(subgraph.Operators, subgraph.OperatorsLength(), 22)  # large_custom_options_offset
    return shifted
