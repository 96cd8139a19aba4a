"""The names and types of the .tflite schema, and their counterparts in this package."""

from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import tflite

from acl_explore.core.errors import NotModelled
from acl_explore.core.types.dtypes import DType, TensorType
from acl_explore.core.types.shapes import Shape
from acl_explore.networks.inputs import PLAIN_TYPES
from acl_explore.runtimes.litert.file_records import FileTensor

FILE_IDENTIFIER = b"TFL3"
SCHEMA_VERSION = 3
ANNOTATIONS_KEY = "acl_explore"  # the name of this package's metadata entry

STORAGE = {
    "FLOAT64": "<f8", "FLOAT32": "<f4", "FLOAT16": "<f2", "BOOL": "?",
    "INT64": "<i8", "INT32": "<i4", "INT16": "<i2", "INT8": "i1",
    "UINT64": "<u8", "UINT32": "<u4", "UINT16": "<u2", "UINT8": "u1",
}  # fmt: skip
PACKED_TYPE = "INT4"  # two elements in each byte, the first in the low bits
_TYPE_NAMES_BY_STORAGE = {np.dtype(storage): name for name, storage in STORAGE.items()}
_TYPE_NAMES_BY_STORAGE[np.dtype(DType.QSYMM4.storage)] = PACKED_TYPE
_QUANTIZED_DTYPES = {
    "UINT8": DType.QASYMM8,
    "INT8": DType.QASYMM8_SIGNED,
    "INT4": DType.QASYMM4_SIGNED,
    "INT16": DType.QASYMM16_SIGNED,
    "INT32": DType.S32,
}
_SYMMETRIC_DTYPES = {"INT4": DType.QSYMM4, "INT16": DType.QSYMM16}  # if the zero point is 0


def get_enum_names(enumeration: type) -> dict[int, str]:
    """Return the names in one of the schema's enumerations, by value."""
    return {value: name for name, value in vars(enumeration).items() if not name.startswith("_")}


TYPE_NAMES = get_enum_names(tflite.TensorType)
OPERATOR_NAMES = get_enum_names(tflite.BuiltinOperator)
TABLE_NAMES = get_enum_names(tflite.BuiltinOptions)
ACTIVATION_NAMES = get_enum_names(tflite.ActivationFunctionType)


@cache
def get_option_names(table: str) -> tuple[str, ...]:
    """Return the accessor names of an options table, such as "StrideH" in "Conv2DOptions"."""
    prefix = f"{table}Add"
    return tuple(name.removeprefix(prefix) for name in vars(tflite) if name.startswith(prefix))


@cache
def count_option_slots(table: str) -> int:
    """Return the number of known fields of an options table, deprecated ones included."""
    slot_counts: list[int] = []
    getattr(tflite, f"{table}Start")(SimpleNamespace(StartObject=slot_counts.append))
    return slot_counts[0]


def import_type(tensor: FileTensor) -> TensorType:
    """Return the type of `tensor`. Raises NotModelled or ValueError if this package has none."""
    if tensor.unsupported_feature:
        raise NotModelled(f"tensor {tensor.name!r} is {tensor.unsupported_feature}")
    scale_count, dtype = len(tensor.scales), _QUANTIZED_DTYPES.get(tensor.type)
    if dtype is None or not np.any(tensor.scales) or (dtype is DType.S32 and scale_count > 1):
        return import_plain_type(tensor)
    if len(tensor.offsets) != scale_count:
        raise ValueError(
            f"tensor {tensor.name!r} has {scale_count} scales but {len(tensor.offsets)} zero points"
        )
    if scale_count > 1:
        return _import_per_channel_type(tensor)
    dtype = dtype if tensor.offset else _SYMMETRIC_DTYPES.get(tensor.type, dtype)
    return dtype(tensor.scale, tensor.offset)


def import_plain_type(tensor: FileTensor) -> TensorType:
    """Return the type of `tensor` without its quantisation parameters."""
    if (type := PLAIN_TYPES.get(np.dtype(STORAGE.get(tensor.type, "V")))) is None:
        raise NotModelled(f"tensor {tensor.name!r} has the unsupported type {tensor.type}")
    return type


def _import_per_channel_type(tensor: FileTensor) -> TensorType:
    scales, axis = tensor.scales, tensor.axis
    if tensor.type not in ("INT8", "UINT8", "INT4"):
        raise NotModelled(f"tensor {tensor.name!r} is {tensor.type} with per-channel scales")
    if not 0 <= axis < len(tensor.shape) or tensor.shape[axis] != len(scales):
        raise ValueError(
            f"{tensor.name!r} of shape {tensor.shape} has {len(scales)} scales on axis {axis}"
        )
    # Some converters give an all-zero channel a scale of 0. The smallest float32 is equivalent.
    smallest = np.finfo(np.float32).smallest_subnormal
    scales = np.where(np.equal(scales, 0), smallest, scales)
    if tensor.type == "UINT8" or np.any(tensor.offsets):
        return _QUANTIZED_DTYPES[tensor.type](scales, tensor.offsets, axis)
    return _SYMMETRIC_DTYPES.get(tensor.type, DType.QSYMM8_PER_CHANNEL)(scales, axis=axis)


def export_tensor(name: str, type: TensorType, shape: Shape, data: Any = None) -> FileTensor:
    """Return the record of a tensor. Raises ValueError if the format has no such type."""
    type_name = _TYPE_NAMES_BY_STORAGE.get(np.dtype(type.dtype.storage))
    is_storable = not type.dtype.is_quantized or type_name in _QUANTIZED_DTYPES
    if type_name is None or not is_storable or type.block_size:
        raise ValueError(f"the format has no {type.dtype}{' in blocks' * bool(type.block_size)}")
    scales = np.ravel(type.scale or ())
    axis = 0 if type.axis is None else type.axis % len(shape)
    offsets = np.broadcast_to(type.offset, len(scales))
    return FileTensor(name, type_name, shape, scales, offsets, axis, data)
