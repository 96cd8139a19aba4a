"""A Tensor: immutable codes with their type."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from acl_explore.core.text_formatting import Report, format_html_pre, format_html_text
from acl_explore.core.types.dtypes import DType, TensorType, TypeLike, as_dtype, as_type
from acl_explore.core.types.shapes import Shape, check_size

# The arrays that need no type. An int8 or int64 array is more often a mistake than a plain type.
_INFERRED_DTYPES = {
    dtype.storage_name: dtype
    for dtype in (DType.U8, DType.S16, DType.S32, DType.F16, DType.F32, DType.BF16)
}
_COMPUTE_TYPES = {
    dtype.storage: dtype.compute_type for dtype in DType if dtype.storage is not dtype.compute_type
}


class Tensor(Report):
    """Codes with their type. To quantise real values, use `encode`.

    Parameters
    ----------
    data : array_like
        The codes. They are copied, and the attribute `data` is read-only.
    type : TensorType, optional
        Such as `QASYMM8(0.1, 128)`. A uint8, int16, int32 or float array needs none.
    source : array_like, optional
        The real values that the codes were quantised from.
    """

    data: np.ndarray
    type: TensorType
    source: np.ndarray | None = None

    def __init__(
        self, data: ArrayLike, type: TypeLike | None = None, *, source: ArrayLike | None = None
    ) -> None:
        array = as_numbers(data)
        type = _infer_type(array, data) if type is None else as_type(type)
        check_size("the tensor", array.shape, np.dtype(type.dtype.storage).itemsize)
        type.check_shape(array.shape)
        codes = convert_to_storage(type.dtype, array)
        vars(self).update(data=make_read_only(codes, array), type=type)
        if source is not None:
            real = as_numbers(source)
            if real.shape != array.shape:
                raise ValueError(f"source has shape {real.shape}, but data has {array.shape}")
            floats = np.asarray(real, np.result_type(real, np.float32), order="C")
            vars(self)["source"] = make_read_only(floats, real)

    @classmethod
    def wrap(cls, data: np.ndarray, type: TensorType, **fields: Any) -> Self:
        """Take ownership of C-contiguous `data` in the type's storage: no check and no copy."""
        return cls.adopt(data, fields | {"type": type})

    @classmethod
    def adopt(cls, data: np.ndarray, fields: dict[str, Any]) -> Self:
        """As `wrap`, and take ownership of `fields` too, which has the other attributes."""
        tensor = object.__new__(cls)
        data.setflags(False)  # type: ignore[call-arg]  # the keyword `write` would triple its cost
        fields["data"] = data
        object.__setattr__(tensor, "__dict__", fields)
        return tensor

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a Tensor is immutable: construct a new one to change {name}")

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def scale(self) -> Any:
        return self.type.scale

    @property
    def offset(self) -> Any:
        return self.type.offset

    zero_point = offset

    @property
    def shape(self) -> Shape:
        return self.data.shape

    @property
    def codes(self) -> np.ndarray:
        """`data` in the dtype's `compute_type`, such as int8 for 4-bit codes."""
        return self.data.astype(self.dtype.compute_type, copy=False)

    @property
    def real(self) -> np.ndarray:
        """scale × (code − offset), in float64."""
        return self.type.to_real(self.data)

    @property
    def original(self) -> np.ndarray:
        """`source` if it is known, else `real`."""
        return self.real if self.source is None else self.source

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.data, dtype, copy=copy)

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]

    def __len__(self) -> int:
        return len(self.data)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tensor):
            return NotImplemented
        return self.type == other.type and np.array_equal(self.codes, other.codes, equal_nan=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Tensor, source=self.source), (self.data, self.type)

    def title(self) -> str:
        return f"{self.type}, shape {self.shape}"

    def _format_codes(self) -> str:
        return np.array2string(self.codes, threshold=64, max_line_width=100)

    def __repr__(self) -> str:
        title, *notes = super().__repr__().split("\n")
        return "\n".join([title, self._format_codes(), *notes])

    def _repr_html_(self) -> str:
        title = format_html_text(self.title(), bold=True)
        notes = "".join(map(format_html_text, self.notes()))
        return title + format_html_pre(self._format_codes()) + notes


def as_tensor(value: Tensor | ArrayLike) -> Tensor:
    return value if isinstance(value, Tensor) else Tensor(value)


def as_numbers(data: ArrayLike) -> np.ndarray:
    """Return `data` as an array of a NumPy integer or float type, within the size limit."""
    if np.ma.is_masked(data):
        raise ValueError("the data has masked elements: fill them first")
    array = np.asarray(data)
    if array.size:
        check_size("the data", (array.size,), 1)
    if compute_type := _COMPUTE_TYPES.get(array.dtype.type):
        return array.astype(compute_type)
    if array.dtype.kind not in "iuf":
        actual = "text" if array.dtype.kind in "SU" else array.dtype
        raise ValueError(f"the data must be integers or floats, not {actual}")
    return array


def convert_to_storage(dtype: DType, array: np.ndarray) -> np.ndarray:
    """Return `array` in the C-contiguous storage of `dtype`. Only a plain float type may round."""
    if array.dtype == dtype.storage:
        return np.asarray(array, order="C")
    with np.errstate(all="ignore"):
        stored = array.astype(dtype.storage, order="C")
        codes = stored.astype(dtype.compute_type, copy=False)
    if dtype.is_float and not dtype.is_quantized:
        is_invalid = np.isinf(codes) & np.isfinite(array)
    else:
        is_invalid = (codes != array) & ~(np.isnan(codes) & np.isnan(array))
    if is_invalid.any():
        index = tuple(map(int, np.unravel_index(is_invalid.argmax(), is_invalid.shape)))
        kind = f"{dtype.bits}-bit floats" if dtype.is_float else "integers"
        raise ValueError(
            f"{dtype} holds {kind} from {dtype.low} to {dtype.high}, but element {index} is "
            f"{array[index]}.{_suggest_fix(dtype, array)}"
        )
    return stored


def _suggest_fix(dtype: DType, array: np.ndarray) -> str:
    if array.dtype.kind == "f":
        return " To quantise real values, use encode()." * dtype.is_quantized
    if dtype.bits not in (8, 16):
        return ""
    other = as_dtype(f"{'uint' if dtype.low else 'int'}{dtype.bits}", dtype.is_quantized)
    if other.low <= array.min() and array.max() <= other.high:
        return f" The data fits {np.dtype(other.storage)}: use {other}."
    return ""


def make_read_only(array: np.ndarray, caller_array: np.ndarray | None = None) -> np.ndarray:
    """Return `array` read-only. It is copied, unless it is a conversion of `caller_array`."""
    is_shared = caller_array is None or np.may_share_memory(array, caller_array)
    result = array.copy() if is_shared else array.view()
    result.setflags(write=False)
    return result


def _infer_type(array: np.ndarray, data: object) -> TensorType:
    name = (data if isinstance(data, np.ndarray) else array).dtype.name
    if name in _INFERRED_DTYPES:
        return TensorType(_INFERRED_DTYPES[name])
    if not isinstance(data, np.ndarray) or name == "float64":
        return TensorType(DType.F32 if array.dtype.kind == "f" else DType.S32)
    dtype = as_dtype(name) if name != "uint64" else DType.S64
    example = f"{dtype}(0.1)" if dtype.is_quantized else dtype
    raise ValueError(f"{name} data needs a type, as in Tensor(data, {example})")
