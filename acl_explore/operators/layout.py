"""reshape, pad and concatenate: the operators that move elements."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.errors import ShapeError
from acl_explore.core.operator_schema import Attribute, Category, Example, Operator, Region
from acl_explore.core.types.dtypes import QASYMM8, TypeLike
from acl_explore.core.types.shapes import Shape, format_shape
from acl_explore.core.types.tensor import Tensor, as_tensor, convert_to_storage
from acl_explore.operators.common import (
    build_case,
    build_region,
    get_input_shape,
    parse_axis,
    parse_list,
)

CONCATENATE_INPUTS = tuple(f"x{i}" for i in range(32))


def reshape(x: Tensor | ArrayLike, shape: int | Sequence[int]) -> Case:
    """Give the same codes another shape.

    Parameters
    ----------
    x : Tensor or array_like
    shape : int or sequence of int
        One length may be -1.

    Returns
    -------
    Case
    """
    x = as_tensor(x)
    return Case("reshape", {"x": x}, x.type, {"new_shape": shape})


def pad(
    x: Tensor | ArrayLike, padding: Sequence[Sequence[int]], value: float | None = None
) -> Case:
    """Add constant padding along each axis.

    Parameters
    ----------
    x : Tensor or array_like
    padding : sequence of (int, int)
        (before, after) for each axis.
    value : number, optional
        A code. Default: x's offset (zero point).

    Returns
    -------
    Case
    """
    x = as_tensor(x)
    return Case("pad", {"x": x}, x.type, {"padding": padding, "value": value})


def concatenate(
    tensors: Sequence[Tensor | ArrayLike], out: TypeLike | None = None, *, axis: int = -1
) -> Case:
    """Concatenate tensors. Those with another scale or offset than `out` are requantised.

    Parameters
    ----------
    tensors : sequence of Tensor
    out : TensorType or DType, optional
        Default: the inputs' type if they share one; otherwise it is fitted.
    axis : int

    Returns
    -------
    Case
    """
    if not 0 < len(tensors) <= len(CONCATENATE_INPUTS):
        raise ValueError(
            f"concatenate takes 1 to {len(CONCATENATE_INPUTS)} tensors, not {len(tensors)}"
        )
    inputs = dict(zip(CONCATENATE_INPUTS, map(as_tensor, tensors), strict=False))
    if out is None and len({tensor.type for tensor in inputs.values()}) == 1:
        out = inputs["x0"].type
    return build_case("concatenate", inputs, out, axis=axis)


def get_padding_code(case: Case) -> np.ndarray:
    """Return the code of pad's padding, in the input's storage type."""
    x, value = case.inputs["x"], case.attrs["value"]
    return convert_to_storage(x.dtype, np.asarray(x.offset if value is None else value))


def get_concatenation_axis(case: Case) -> int:
    """Return concatenate's axis, counted from 0."""
    return int(case.attrs["axis"] % max(case.inputs["x0"].data.ndim, 1))


def _parse_lengths(name: str, value: Any) -> Shape:
    return tuple(
        parsing.parse_integer(f"a length in {name}", n, -1) for n in parse_list(name, value)
    )


def _parse_pairs(name: str, value: Any) -> tuple[Shape, ...]:
    pairs = [parse_list(name, pair) for pair in parse_list(name, value)]
    if any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"{name} must be a (before, after) pair for each axis, not {value!r}")
    return tuple(tuple(parsing.parse_integer(name, n, 0) for n in pair) for pair in pairs)


def _parse_code(name: str, value: Any) -> float | None:
    if value is None:
        return None
    is_integer = isinstance(value, int | np.integer)
    return parsing.parse_integer(name, value) if is_integer else parsing.parse_float32(name, value)


def _infer_reshape_shape(case: Case) -> Shape:
    x, requested = case.inputs["x"], case.attrs["new_shape"]
    known = math.prod(n for n in requested if n > 0)
    shape = tuple(x.data.size // known if n == -1 else n for n in requested)
    if requested.count(-1) > 1 or math.prod(shape) != x.data.size:
        raise ShapeError(
            f"x of shape {format_shape(x.shape)} has {x.data.size:,} elements, "
            f"which does not match the shape {requested}"
        )
    return shape


def _infer_padded_shape(case: Case) -> Shape:
    shape, padding = case.inputs["x"].shape, case.attrs["padding"]
    if len(padding) != len(shape):
        raise ShapeError(
            f"padding has {len(padding)} pairs; x of shape {format_shape(shape)} needs {len(shape)}"
        )
    try:
        get_padding_code(case)
    except ValueError:
        x, value = case.inputs["x"], case.attrs["value"]
        code = x.offset if value is None else value
        raise ShapeError(f"the padding's code is {code}, outside the range of {x.dtype}") from None
    return tuple(n + sum(pair) for n, pair in zip(shape, padding, strict=True))


def _infer_concatenated_shape(case: Case) -> Shape:
    first, axis = case.inputs["x0"].shape, get_concatenation_axis(case)
    if not -len(first) <= case.attrs["axis"] < len(first):
        raise ShapeError(f"x0 of shape {format_shape(first)} has no axis {case.attrs['axis']}")
    before, after = first[:axis], first[axis + 1 :]
    for name, x in case.inputs.items():
        if x.data.ndim != len(first) or (x.shape[:axis], x.shape[axis + 1 :]) != (before, after):
            raise ShapeError(
                f"{name} has shape {format_shape(x.shape)}; except on axis {axis} it should equal "
                f"x0's, {format_shape(first)}"
            )
    return *before, sum(x.shape[axis] for x in case.inputs.values()), *after


def _compute_padding(case: Case, real: Mapping[str, np.ndarray]) -> np.ndarray:
    x = case.inputs["x"]
    constant = 0 if case.attrs["value"] is None else x.type.to_real(get_padding_code(case))
    return (
        np.pad(real["x"], case.attrs["padding"], constant_values=constant) if x.shape else real["x"]
    )


def _map_reshape_regions(case: Case, index: Shape) -> dict[str, Region]:
    flat_index = np.ravel_multi_index(index, case.shape) if index else 0
    return {"x": build_region(tuple(map(int, np.unravel_index(flat_index, get_input_shape(case)))))}


def _map_padding_regions(case: Case, index: Shape) -> dict[str, Region]:
    axes = zip(index, case.attrs["padding"], strict=True)
    return {"x": build_region(tuple(i - before for i, (before, _) in axes))}


def _map_concatenation_regions(case: Case, index: Shape) -> dict[str, Region]:
    axis, input_index = get_concatenation_axis(case), list(index)
    for name, x in case.inputs.items():
        if input_index[axis] < x.shape[axis]:
            return {name: build_region(tuple(input_index))}
        input_index[axis] -= x.shape[axis]
    return {}


DATA_MOVEMENT_TRAITS: dict[str, Any] = {
    "category": Category.DATA_MOVEMENT,
    "preserves_quantization": True,
}

Operator(
    "reshape",
    ("x",),
    {"new_shape": Attribute((-1,), _parse_lengths)},
    _infer_reshape_shape,
    lambda case, real: real["x"].reshape(case.inferred_shape),
    example=Example({"x": ("ramp", (6, 8), QASYMM8)}, partial(reshape, shape=(4, -1))),
    map_regions=_map_reshape_regions,
    **DATA_MOVEMENT_TRAITS,
)
Operator(
    "pad",
    ("x",),
    {"padding": Attribute((), _parse_pairs), "value": Attribute(None, _parse_code)},
    _infer_padded_shape,
    _compute_padding,
    example=Example({"x": ("normal", (6, 6), QASYMM8)}, partial(pad, padding=[(1, 1), (2, 0)])),
    map_regions=_map_padding_regions,
    **DATA_MOVEMENT_TRAITS,
)
Operator(
    "concatenate",
    CONCATENATE_INPUTS,
    {"axis": Attribute(-1, parse_axis)},
    _infer_concatenated_shape,
    lambda case, real: np.concatenate(list(real.values()), case.attrs["axis"]),
    optional=CONCATENATE_INPUTS[1:],
    example=Example(
        {"x0": ("normal", (8, 4), QASYMM8), "x1": ("ramp", (8, 6), QASYMM8)},
        lambda x0, x1: concatenate([x0, x1]),
    ),
    map_regions=_map_concatenation_regions,
    **DATA_MOVEMENT_TRAITS,
)
