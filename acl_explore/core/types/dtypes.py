"""Data types, named as in ACL, and their quantisation: real = scale × (code − offset)."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Flag, StrEnum, auto
from functools import cached_property
from typing import Any, Self

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from acl_explore.core import parsing
from acl_explore.core.errors import ShapeError
from acl_explore.core.text_formatting import format_float32
from acl_explore.core.types import granularity
from acl_explore.core.types.shapes import MAX_DIMENSIONS, Shape, format_shape
from acl_kernels.arithmetic import Number


class _Trait(Flag):
    PLAIN = 0
    FLOAT = auto()
    SCALE = auto()  # it requires a scale
    OFFSET = auto()  # it may have an offset (zero point)
    OPTIONAL_SCALE = auto()  # an accumulator or a bias
    FEATURE = auto()  # only a model that declares it among its features gets it
    AFFINE = SCALE | OFFSET
    SCALED_FLOAT = FLOAT | SCALE | FEATURE


class DType(StrEnum):
    """A data type. Call one to give it a scale and an offset (zero point): `QASYMM8(0.1, 128)`."""

    storage: Number  # the type of `Tensor.data`
    storage_name: str  # its NumPy name, such as "int8"
    compute_type: Number  # `storage` or, if that is from ml_dtypes, a NumPy type that contains it
    bits: int
    low: Any  # the minimum and maximum finite values
    high: Any
    is_float: bool
    is_quantized: bool
    is_symmetric: bool
    is_asymmetric_8_bit: bool  # QASYMM8 or QASYMM8_SIGNED
    is_feature: bool
    allows_scale: bool

    # name, storage, traits, compute type
    U8 = "U8", np.uint8, _Trait.PLAIN
    S16 = "S16", np.int16, _Trait.PLAIN
    S32 = "S32", np.int32, _Trait.OPTIONAL_SCALE
    F16 = "F16", np.float16, _Trait.FLOAT
    F32 = "F32", np.float32, _Trait.FLOAT
    QASYMM8 = "QASYMM8", np.uint8, _Trait.AFFINE
    QASYMM8_SIGNED = "QASYMM8_SIGNED", np.int8, _Trait.AFFINE
    QSYMM8 = "QSYMM8", np.int8, _Trait.SCALE
    QSYMM8_PER_CHANNEL = "QSYMM8_PER_CHANNEL", np.int8, _Trait.SCALE
    QSYMM16 = "QSYMM16", np.int16, _Trait.SCALE
    QASYMM16 = "QASYMM16", np.uint16, _Trait.AFFINE
    QASYMM16_SIGNED = "QASYMM16_SIGNED", np.int16, _Trait.AFFINE | _Trait.FEATURE
    QASYMM4 = "QASYMM4", ml_dtypes.uint4, _Trait.AFFINE | _Trait.FEATURE, np.uint8
    QASYMM4_SIGNED = "QASYMM4_SIGNED", ml_dtypes.int4, _Trait.AFFINE | _Trait.FEATURE, np.int8
    QSYMM4 = "QSYMM4", ml_dtypes.int4, _Trait.SCALE | _Trait.FEATURE, np.int8
    QASYMM2 = "QASYMM2", ml_dtypes.uint2, _Trait.AFFINE | _Trait.FEATURE, np.uint8
    QASYMM2_SIGNED = "QASYMM2_SIGNED", ml_dtypes.int2, _Trait.AFFINE | _Trait.FEATURE, np.int8
    BF16 = "BF16", ml_dtypes.bfloat16, _Trait.FLOAT | _Trait.FEATURE, np.float32
    FP8_E4M3 = "FP8_E4M3", ml_dtypes.float8_e4m3fn, _Trait.SCALED_FLOAT, np.float32
    FP8_E5M2 = "FP8_E5M2", ml_dtypes.float8_e5m2, _Trait.SCALED_FLOAT, np.float32
    FP4_E2M1 = "FP4_E2M1", ml_dtypes.float4_e2m1fn, _Trait.SCALED_FLOAT, np.float32
    S8 = "S8", np.int8, _Trait.FEATURE
    U16 = "U16", np.uint16, _Trait.FEATURE
    U32 = "U32", np.uint32, _Trait.FEATURE
    S64 = "S64", np.int64, _Trait.OPTIONAL_SCALE | _Trait.FEATURE
    F64 = "F64", np.float64, _Trait.FLOAT | _Trait.FEATURE

    def __new__(cls, name: str, *record: Any) -> Self:
        member = str.__new__(cls, name)
        member._value_ = name
        return member

    def __init__(self, name: str, storage: Any, traits: _Trait, compute_type: Any = None) -> None:
        self.storage, self.compute_type = storage, compute_type or storage
        self.storage_name = np.dtype(storage).name
        self.is_float, self.is_quantized = _Trait.FLOAT in traits, _Trait.SCALE in traits
        info: Any = ml_dtypes.finfo(storage) if self.is_float else ml_dtypes.iinfo(storage)
        convert = float if self.is_float else int
        self.bits, self.low, self.high = info.bits, convert(info.min), convert(info.max)
        self.is_symmetric = self.is_quantized and _Trait.OFFSET not in traits
        self.is_asymmetric_8_bit = _Trait.OFFSET in traits and self.bits == 8
        self.is_feature = _Trait.FEATURE in traits
        self.allows_scale = self.is_quantized or _Trait.OPTIONAL_SCALE in traits

    def __call__(self, scale: Any = None, offset: Any = 0, *args: Any, **kwargs: Any) -> TensorType:
        return TensorType(self, scale, offset, *args, **kwargs)

    def __repr__(self) -> str:
        return self.value


U8, S16, S32, F16, F32 = DType.U8, DType.S16, DType.S32, DType.F16, DType.F32
S8, U16, U32, S64, F64, BF16 = DType.S8, DType.U16, DType.U32, DType.S64, DType.F64, DType.BF16
QASYMM8, QASYMM8_SIGNED = DType.QASYMM8, DType.QASYMM8_SIGNED
QSYMM8, QSYMM8_PER_CHANNEL = DType.QSYMM8, DType.QSYMM8_PER_CHANNEL
QASYMM16, QASYMM16_SIGNED, QSYMM16 = DType.QASYMM16, DType.QASYMM16_SIGNED, DType.QSYMM16
QASYMM4, QASYMM4_SIGNED, QSYMM4 = DType.QASYMM4, DType.QASYMM4_SIGNED, DType.QSYMM4
QASYMM2, QASYMM2_SIGNED = DType.QASYMM2, DType.QASYMM2_SIGNED
FP8_E4M3, FP8_E5M2, FP4_E2M1 = DType.FP8_E4M3, DType.FP8_E5M2, DType.FP4_E2M1
ASYMMETRIC_8 = (QASYMM8, QASYMM8_SIGNED)

type DTypeName = DType | str | DTypeLike
type TypeLike = TensorType | DTypeName

_BY_STORAGE = {
    name: [dtype for dtype in DType if dtype.storage_name == name]
    for name in dict.fromkeys(dtype.storage_name for dtype in DType)
}


def as_dtype(name: object, has_scale: bool = True, has_offset: bool = False) -> DType:
    """Return the DType for one of its names, a NumPy type, or a NumPy type's name.

    Several dtypes share a NumPy type. The result is the first that suits the two flags: "uint8"
    is QASYMM8, or U8 without `has_scale`; "int16" is QSYMM16, or QASYMM16_SIGNED with `has_offset`.
    """
    if isinstance(name, DType):
        return name
    if isinstance(name, type | np.dtype):
        name = np.dtype(name).name
    choice = parsing.parse_choice("dtype", name, [*DType, *_BY_STORAGE])
    if isinstance(choice, DType):
        return choice
    return min(
        _BY_STORAGE[choice],
        key=lambda dtype: (dtype.is_quantized != has_scale, has_offset and dtype.is_symmetric),
    )


@dataclass(frozen=True, init=False, repr=False, eq=False)
class TensorType:
    """A dtype with its quantisation.

    Parameters
    ----------
    dtype : DType, str or NumPy type
    scale : float or array, optional
        Rounded to float32. With `axis`, one for each index of that axis (kept as a tuple). With
        `block_size` too, an array of the tensor's rank, with one for each block along `axis`.
    offset : int or array
        The zero point: one, or one for each scale. As in ACL, it may lie outside the dtype.
    axis : int, optional
    block_size : int, optional
    zero_point : int or array, optional
        The same as `offset`.
    """

    dtype: DType
    scale: Any
    offset: Any
    axis: int | None
    block_size: int | None

    def __init__(
        self,
        dtype: DTypeName,
        scale: Any = None,
        offset: Any = 0,
        axis: int | None = None,
        block_size: int | None = None,
        *,
        zero_point: Any = None,
    ) -> None:
        if zero_point is not None:
            if np.any(offset):
                raise ValueError("offset and zero_point are the same parameter: give only one")
            offset = zero_point
        offset = _parse_offset(offset, is_uniform=axis is None)
        has_offset = not isinstance(offset, int) or offset != 0
        dtype = as_dtype(dtype, scale is not None, has_offset)
        if scale is None and dtype.is_quantized:
            raise ValueError(f"{dtype} needs a scale, as in {dtype}(0.1)")
        if has_offset if scale is None else not dtype.allows_scale:
            raise ValueError(f"{dtype} is not quantised, so it takes no scale or offset")
        if has_offset and dtype.is_symmetric:
            raise ValueError(f"{dtype} is symmetric, so its offset must be 0, not {offset}")
        if axis is not None or block_size is not None or dtype is QSYMM8_PER_CHANNEL:
            if axis is None or not np.ndim(scale):
                raise ValueError(f"{dtype} needs a list of scales and the axis that they run along")
            axis = parsing.parse_integer("axis", axis, -MAX_DIMENSIONS, MAX_DIMENSIONS - 1)
            if block_size is not None:
                block_size = parsing.parse_integer("block_size", block_size, 1)
            scale, offset = _parse_parameter_arrays(scale, offset, block_size is not None)
            if dtype in (QSYMM8, QSYMM8_PER_CHANNEL):
                dtype = QSYMM8 if block_size else QSYMM8_PER_CHANNEL
        elif isinstance(scale, list | tuple | np.ndarray) and np.ndim(scale):
            raise ValueError(
                f"{dtype} without an axis has one scale, not {np.size(scale)}. For per-channel "
                f"weights, use {QSYMM8_PER_CHANNEL}(scales, axis=0), with the output channel axis"
            )
        elif scale is not None:
            scale = _parse_scale(scale)
        vars(self).update(dtype=dtype, scale=scale, offset=offset, axis=axis, block_size=block_size)

    @property
    def zero_point(self) -> Any:
        """The same as `offset`."""
        return self.offset

    @property
    def is_offset_in_range(self) -> bool:
        """Whether every offset is one of the dtype's codes, so that zero is representable."""
        return bool(np.all(np.clip(self.offset, self.dtype.low, self.dtype.high) == self.offset))

    @property
    def features(self) -> frozenset[str]:
        """What a model must declare to get this type: see `Runtime.models`."""
        features = frozenset([self.dtype] if self.dtype.is_feature else ())
        if self.axis is None or self.dtype is QSYMM8_PER_CHANNEL:
            return features
        return features | {granularity.PER_BLOCK if self.block_size else granularity.PER_AXIS}

    def has_quantization_of(self, other: TensorType) -> bool:
        """Return whether the scales and offsets are equal, whatever the dtypes."""
        return self._key[1:] == other._key[1:]

    def check_shape(self, shape: Shape, name: str = "the tensor") -> None:
        """Raise ShapeError unless the scales match a tensor of `shape`."""
        if self.axis is None:
            return
        if not -len(shape) <= self.axis < len(shape):
            raise ShapeError(f"the scales run along axis {self.axis}, but the shape is {shape}")
        expected = granularity.compute_parameter_shape(shape, self.axis, self.block_size)
        if (actual := self._scale_array.shape) != expected:
            unit = f"block of {self.block_size} along" if self.block_size else "index of"
            raise ShapeError(
                f"{name} of shape {format_shape(shape)} has {'×'.join(map(str, actual))} scales; "
                f"it needs {'×'.join(map(str, expected))}, one for each {unit} axis {self.axis}"
            )

    @cached_property
    def _scale_array(self) -> np.ndarray:
        return np.asarray(self.scale, np.float32)

    def expand_scales(self, shape: Shape) -> Any:
        """Return the float32 scales (1 if there is none), broadcastable to `shape`."""
        if self.axis is None:
            return np.float32(self.scale or 1)
        return granularity.expand_parameter(self._scale_array, shape, self.axis, self.block_size)

    def expand_offsets(self, shape: Shape) -> Any:
        """Return the int32 offsets, broadcastable to `shape`."""
        if self.axis is None or isinstance(self.offset, int):
            return np.int32(self.offset)
        offsets = np.asarray(self.offset, np.int32)
        return granularity.expand_parameter(offsets, shape, self.axis, self.block_size)

    def to_real(self, codes: Any) -> Any:
        """Dequantise `codes`, in float64."""
        codes = np.asarray(codes, np.float64)
        return (codes - self.expand_offsets(codes.shape)) * self.expand_scales(codes.shape)

    def to_codes(self, real: Any) -> Any:
        """Return real ÷ scale + offset in float64, neither rounded nor clipped."""
        real = np.asarray(real, np.float64)
        return real / self.expand_scales(real.shape) + self.expand_offsets(real.shape)

    def to_json(self) -> dict[str, Any]:
        if self.scale is None:
            return {"dtype": self.dtype.value}
        scale, offset = np.asarray(self.scale).tolist(), np.asarray(self.offset).tolist()
        optional = {"axis": self.axis, "block_size": self.block_size}
        fields = {"dtype": self.dtype.value, "scale": scale, "offset": offset}
        return fields | {key: value for key, value in optional.items() if value is not None}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> TensorType:
        known = "dtype", "scale", "offset", "zero_point", "axis", "block_size"
        parsing.reject_unknown_keys("a type", "field", fields, known)
        return cls(fields["dtype"], **{key: fields[key] for key in known[1:] if key in fields})

    @cached_property
    def _key(self) -> tuple[Any, ...]:
        parameters = (
            (value.shape, value.tobytes()) if isinstance(value, np.ndarray) else value
            for value in (self.scale, self.offset)
        )
        return self.dtype, *parameters, self.axis, self.block_size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorType) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        if self.scale is None:
            return self.dtype.value
        if self.axis is None:
            offset = "" if self.dtype.is_symmetric else f", offset={self.offset}"
            return f"{self.dtype}(scale={format_float32(self.scale)}{offset})"
        low, high = format_float32(np.min(self.scale)), format_float32(np.max(self.scale))
        parts = [f"{np.size(self.scale)} scales from {low} to {high}"]
        if np.any(self.offset):
            parts.append(f"offsets from {np.min(self.offset)} to {np.max(self.offset)}")
        parts += [f"axis={self.axis}"] + [f"block_size={self.block_size}"] * bool(self.block_size)
        return f"{self.dtype}({', '.join(parts)})"


def as_type(value: TypeLike) -> TensorType:
    return value if isinstance(value, TensorType) else TensorType(value)


def _parse_scale(value: Any) -> float:
    scale = parsing.parse_float32("scale", value)
    if scale <= 0:
        raise ValueError(f"scale must be above zero in float32, not {value}")
    return scale


def _parse_offset(value: Any, is_uniform: bool) -> Any:
    """Return an int or, if the offsets differ, an int32 array."""
    if is_uniform or not np.ndim(value):
        return parsing.parse_integer("offset", value)
    distinct = [parsing.parse_integer("offset", offset) for offset in np.unique(value)]
    return distinct[0] if len(distinct) == 1 else np.array(value, np.int32)


def _parse_parameter_arrays(scale: Any, offset: Any, is_blocked: bool) -> tuple[Any, Any]:
    """Return immutable scales and offsets: tuples per axis, read-only arrays per block."""
    values = np.asarray(scale)
    if not values.size or (values.ndim != 1 and not is_blocked):
        raise ValueError(f"without block_size, scale must be a list; got shape {values.shape}")
    for extreme in (values.min(), values.max()) if values.dtype.kind in "iuf" else values.flat:
        _parse_scale(extreme)
    scales = values.astype(np.float32, order="C")
    if np.ndim(offset) and offset.shape != scales.shape:
        raise ValueError(f"offset has shape {offset.shape}, but scale has shape {scales.shape}")
    if not is_blocked:
        return tuple(scales.tolist()), tuple(offset.tolist()) if np.ndim(offset) else offset
    for array in (scales, offset) if np.ndim(offset) else (scales,):
        array.setflags(write=False)
    return scales, offset
