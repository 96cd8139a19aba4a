"""transpose, strided_slice, tile, gather and gather_nd."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.errors import ShapeError
from acl_explore.core.operator_schema import Attribute, Example
from acl_explore.core.recipes.data_movement import make_contiguous
from acl_explore.core.types.dtypes import QASYMM8, S32, S64
from acl_explore.core.types.shapes import MAX_DIMENSIONS, Shape
from acl_explore.core.types.tensor import Tensor, as_tensor
from acl_explore.operators.common import (
    create_shape_error,
    get_input_shape,
    get_nonscalar_shape,
    parse_axis,
    parse_list,
)
from acl_explore.operators.rearrangement import create_rearrangement

type Arrays = Mapping[str, np.ndarray]
type Attrs = Mapping[str, Any]


def transpose(x: Tensor | ArrayLike, axes: Sequence[int] | None = None) -> Case:
    """Permute the axes.

    Parameters
    ----------
    x : Tensor or array_like
    axes : sequence of int, optional
        The input axis for each output axis. Default: reversed.

    Returns
    -------
    Case
    """
    x = as_tensor(x)
    axes = [*range(x.data.ndim)][::-1] if axes is None else axes
    return Case("transpose", {"x": x}, x.type, {"axes": axes})


def strided_slice(x: Tensor | ArrayLike, slices: Any) -> Case:
    """Select a slice of each axis, as NumPy does.

    Parameters
    ----------
    x : Tensor or array_like
    slices : slice or sequence
        For each leading axis, a slice or (start, stop, step), such as `np.s_[1:, ::2]`.

    Returns
    -------
    Case
    """
    x = as_tensor(x)
    return Case("strided_slice", {"x": x}, x.type, {"slices": slices})


def tile(x: Tensor | ArrayLike, repeats: Sequence[int]) -> Case:
    """Repeat the tensor along each axis.

    Parameters
    ----------
    x : Tensor or array_like
    repeats : sequence of int
        One count for each axis.

    Returns
    -------
    Case
    """
    x = as_tensor(x)
    return Case("tile", {"x": x}, x.type, {"repeats": repeats})


def gather(
    x: Tensor | ArrayLike, indices: Tensor | ArrayLike, axis: int = 0, *, batch_dims: int = 0
) -> Case:
    """Select entries along one axis, as an embedding lookup does.

    Parameters
    ----------
    x : Tensor or array_like
    indices : Tensor or array_like
        Non-negative integers. Their shape replaces `axis` in the output.
    axis : int
    batch_dims : int
        The number of leading axes that `x` and `indices` share.

    Returns
    -------
    Case
    """
    x, attrs = as_tensor(x), {"axis": axis, "batch_dims": batch_dims}
    return Case("gather", {"x": x, "indices": _as_indices(indices)}, x.type, attrs)


def gather_nd(x: Tensor | ArrayLike, indices: Tensor | ArrayLike) -> Case:
    """Select elements or slices by their indices along several leading axes.

    Parameters
    ----------
    x : Tensor or array_like
    indices : Tensor or array_like
        Non-negative integers. The last axis holds one component for each leading axis of `x`.

    Returns
    -------
    Case
    """
    x = as_tensor(x)
    return Case("gather_nd", {"x": x, "indices": _as_indices(indices)}, x.type)


def get_slice_ranges(case: Case) -> list[range]:
    """Return the indices that a strided_slice selects along each axis."""
    shape, slices = get_input_shape(case), case.attrs["slices"]
    slices = *slices, *[(None,)] * (len(shape) - len(slices))
    return [range(length)[slice(*entry)] for length, entry in zip(shape, slices, strict=True)]


def _as_indices(indices: Tensor | ArrayLike) -> Tensor:
    return indices if isinstance(indices, Tensor) else Tensor(indices, S32)


def _parse_axes(name: str, value: Any) -> Shape:
    return tuple(parse_axis(name, axis) for axis in parse_list(name, value))


def _parse_repeats(name: str, value: Any) -> Shape:
    return tuple(parsing.parse_integer(name, count, 1) for count in parse_list(name, value))


def _parse_slices(name: str, value: Any) -> tuple[tuple[int | None, ...], ...]:
    slices = []
    for entry in parse_list(name, value):
        entry = (entry.start, entry.stop, entry.step) if isinstance(entry, slice) else entry
        if not isinstance(entry, list | tuple) or len(entry) != 3 or entry[2] == 0:
            raise ValueError(
                f"each of {name} must be a slice or (start, stop, step), with a step other than 0; "
                f"got {entry!r}"
            )
        slices.append(tuple(n if n is None else parsing.parse_integer(name, n) for n in entry))
    return tuple(slices)


def _infer_transposed_shape(case: Case) -> Shape:
    shape, axes = get_input_shape(case), case.attrs["axes"]
    if sorted(axis + len(shape) * (axis < 0) for axis in axes) != [*range(len(shape))]:
        raise ShapeError(f"axes is {axes}; it should be a permutation of x's {len(shape)} axes")
    return tuple(shape[axis] for axis in axes)


def _infer_sliced_shape(case: Case) -> Shape:
    x, slices = get_input_shape(case), case.attrs["slices"]
    if len(slices) > len(x):
        raise create_shape_error("x", x, f"have at least {len(slices)} axes, one for each slice")
    if 0 in (shape := tuple(map(len, get_slice_ranges(case)))):
        raise ShapeError(f"slices selects no element of x along axis {shape.index(0)}")
    return shape


def _infer_tiled_shape(case: Case) -> Shape:
    shape, repeats = get_input_shape(case), case.attrs["repeats"]
    if len(repeats) != len(shape):
        raise create_shape_error("x", shape, f"have {len(repeats)} axes, one for each of repeats")
    return tuple(n * count for n, count in zip(shape, repeats, strict=True))


def _get_indices_shape(case: Case) -> Shape:
    if (indices := case.inputs["indices"]).type not in (S32(), S64()):
        raise ShapeError(f"indices is {indices.type}; it should be S32 or S64")
    return indices.shape


def _infer_gathered_shape(case: Case) -> Shape:
    x, indices = get_nonscalar_shape(case), _get_indices_shape(case)
    axis, batch_dims = case.attrs["axis"], case.attrs["batch_dims"]
    if not -len(x) <= axis < len(x) or batch_dims > axis % len(x):
        raise create_shape_error("x", x, f"have an axis {axis}, after {batch_dims} batch axes")
    if indices[:batch_dims] != x[:batch_dims]:
        raise create_shape_error("indices", indices, f"start with the batch, {x[:batch_dims]}")
    return *x[: axis % len(x)], *indices[batch_dims:], *x[axis % len(x) + 1 :]


def _infer_gathered_nd_shape(case: Case) -> Shape:
    x, indices = get_nonscalar_shape(case), _get_indices_shape(case)
    if not indices or indices[-1] > len(x):
        raise create_shape_error("indices", indices, f"end in an axis of at most {len(x)}")
    return *indices[:-1], *x[indices[-1] :]


def _check_indices(indices: np.ndarray, lengths: Any) -> None:
    is_invalid = (indices < 0) | (indices >= lengths)
    if is_invalid.any():
        index = tuple(map(int, np.argwhere(np.atleast_1d(is_invalid))[0]))[: indices.ndim]
        length = np.broadcast_to(lengths, indices.shape)[index]
        raise ValueError(
            f"indices{list(index)} is {indices[index]}; it should be from 0 to {length - 1}"
        )


def _slice(attrs: Attrs, arrays: Arrays, _: Any) -> np.ndarray:
    index: Any = *(slice(*entry) for entry in attrs["slices"]), ...
    return arrays["x"][index]


def _tile(attrs: Attrs, arrays: Arrays, _: Any) -> np.ndarray:
    x = arrays["x"]
    pairs = list(zip(attrs["repeats"], x.shape, strict=True))
    copies = np.broadcast_to(x[(None, slice(None)) * x.ndim], [n for pair in pairs for n in pair])
    return make_contiguous(copies).reshape([count * length for count, length in pairs])


def _gather(attrs: Attrs, arrays: Arrays, _: Any) -> np.ndarray:
    x, indices, batch_dims = arrays["x"], arrays["indices"], attrs["batch_dims"]
    axis = attrs["axis"] % x.ndim
    _check_indices(indices, x.shape[axis])
    if not batch_dims:
        return np.asarray(x.take(indices, axis))
    batch_size = math.prod(x.shape[:batch_dims])
    items = x.reshape(batch_size, math.prod(x.shape[batch_dims:axis]), x.shape[axis], -1)
    pairs = zip(items, indices.reshape(batch_size, -1), strict=True)
    shape = *x.shape[:axis], *indices.shape[batch_dims:], *x.shape[axis + 1 :]
    return np.stack([item.take(selection, 1) for item, selection in pairs]).reshape(shape)


def _gather_nd(_: Attrs, arrays: Arrays, __: Any) -> np.ndarray:
    x, indices = arrays["x"], arrays["indices"]
    leading, trailing = x.shape[: indices.shape[-1]], x.shape[indices.shape[-1] :]
    try:
        rows = np.ravel_multi_index(tuple(np.moveaxis(indices, -1, 0)), leading)
    except ValueError:  # NumPy checks the range, but does not name the invalid index
        _check_indices(indices, leading)
        raise
    return np.asarray(x.reshape(-1, *trailing).take(rows, 0))


def _build_gather_example(x: Tensor, indices: Tensor, is_nd: bool = False) -> Case:
    rows = np.abs(indices.data) % len(x)
    return gather_nd(x, rows[:, None]) if is_nd else gather(x, rows)


_MATRIX = {"x": ("ramp", (6, 8), QASYMM8)}
_TABLE = {"x": ("normal", (12, 8), QASYMM8), "indices": ("uniform", (5,), S32)}

create_rearrangement(
    "transpose",
    {"axes": Attribute((1, 0), _parse_axes)},
    _infer_transposed_shape,
    lambda attrs, arrays, _: arrays["x"].transpose(attrs["axes"]),
    Example(_MATRIX, transpose),
)
create_rearrangement(
    "strided_slice",
    {"slices": Attribute((), _parse_slices)},
    _infer_sliced_shape,
    _slice,
    Example(_MATRIX, partial(strided_slice, slices=np.s_[1:5, ::2])),
)
create_rearrangement(
    "tile",
    {"repeats": Attribute((), _parse_repeats)},
    _infer_tiled_shape,
    _tile,
    Example(_MATRIX, partial(tile, repeats=(2, 3))),
)
create_rearrangement(
    "gather",
    {
        "axis": Attribute(0, parse_axis),
        "batch_dims": Attribute(0, partial(parsing.parse_integer, low=0, high=MAX_DIMENSIONS)),
    },
    _infer_gathered_shape,
    _gather,
    Example(_TABLE, _build_gather_example),
    fixed_dtype_tensors=("indices",),
)
create_rearrangement(
    "gather_nd",
    {},
    _infer_gathered_nd_shape,
    _gather_nd,
    Example(_TABLE, partial(_build_gather_example, is_nd=True)),
    fixed_dtype_tensors=("indices",),
)
