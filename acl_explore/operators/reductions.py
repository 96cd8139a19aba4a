"""mean, reduce_sum, reduce_max and arg_max."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core.case import Case
from acl_explore.core.errors import ShapeError
from acl_explore.core.operator_schema import Attribute, Category, Example, Operator, Region
from acl_explore.core.types.dtypes import QASYMM8, S32, TypeLike
from acl_explore.core.types.shapes import MAX_DIMENSIONS, Shape
from acl_explore.core.types.tensor import Tensor, as_tensor
from acl_explore.operators.common import (
    FLAG,
    build_case,
    build_region,
    create_shape_error,
    get_input_shape,
    parse_axis,
)


def mean(
    x: Tensor | ArrayLike,
    axes: ArrayLike = (1, 2),
    out: TypeLike | None = None,
    *,
    keep_dims: bool = False,
) -> Case:
    """The mean over some axes.

    Parameters
    ----------
    x : Tensor or array_like
    axes : int or sequence of int
        Default: the height and width of an NHWC tensor.
    out : TensorType or DType, optional
        Default: x's type.
    keep_dims : bool

    Returns
    -------
    Case
    """
    x = as_tensor(x)
    return build_case(
        "mean", {"x": x}, x.type if out is None else out, axes=axes, keep_dims=keep_dims
    )


def reduce_sum(
    x: Tensor | ArrayLike,
    axes: ArrayLike = -1,
    out: TypeLike | None = None,
    *,
    keep_dims: bool = False,
) -> Case:
    """The sum over some axes.

    Parameters
    ----------
    x : Tensor or array_like
    axes : int or sequence of int
    out : TensorType or DType, optional
        A dtype without a scale is fitted to the result. Default: x's dtype.
    keep_dims : bool

    Returns
    -------
    Case
    """
    return build_case("reduce_sum", {"x": x}, out, axes=axes, keep_dims=keep_dims)


def reduce_max(
    x: Tensor | ArrayLike,
    axes: ArrayLike = -1,
    out: TypeLike | None = None,
    *,
    keep_dims: bool = False,
) -> Case:
    """The maximum over some axes.

    Parameters
    ----------
    x : Tensor or array_like
    axes : int or sequence of int
    out : TensorType or DType, optional
        Default: x's type.
    keep_dims : bool

    Returns
    -------
    Case
    """
    x = as_tensor(x)
    output = x.type if out is None else out
    return build_case("reduce_max", {"x": x}, output, axes=axes, keep_dims=keep_dims)


def arg_max(x: Tensor | ArrayLike, axis: int = -1, out: TypeLike = S32) -> Case:
    """The index of the first maximum along an axis, which the output does not have.

    Parameters
    ----------
    x : Tensor or array_like
    axis : int
    out : DType
        S32 or S64.

    Returns
    -------
    Case
    """
    return Case("arg_max", {"x": x}, out, {"axis": axis})


def get_reduced_axes(case: Case) -> Shape:
    """Return a reduction's axes, counted from 0, in the order given."""
    return tuple(axis % case.inputs["x"].data.ndim for axis in _get_requested_axes(case))


def _get_requested_axes(case: Case) -> Shape:
    return case.attrs["axes"] if "axes" in case.attrs else (case.attrs["axis"],)


def _parse_axes(name: str, value: Any) -> Shape:
    axes = np.ravel(value).tolist()
    if not 1 <= len(axes) <= MAX_DIMENSIONS:
        raise ValueError(f"{name} must be from 1 to {MAX_DIMENSIONS} axes, not {value!r}")
    return tuple(parse_axis(name, axis) for axis in axes)


def _infer_shape(case: Case) -> Shape:
    x, requested = get_input_shape(case), _get_requested_axes(case)
    if invalid := [axis for axis in requested if not -len(x) <= axis < len(x)]:
        raise create_shape_error("x", x, f"have an axis {invalid[0]} to reduce over")
    if len(axes := set(get_reduced_axes(case))) < len(requested):
        raise ShapeError(f"axes is {requested}; it should name each axis of x at most once")
    keep_dims = case.attrs.get("keep_dims")
    return tuple(1 if a in axes else n for a, n in enumerate(x) if keep_dims or a not in axes)


def _map_regions(case: Case, index: Shape) -> dict[str, Region]:
    shape, axes, components = get_input_shape(case), get_reduced_axes(case), iter(index)
    is_kept = len(index) == len(shape)
    input_index = (next(components) if is_kept or a not in axes else 0 for a in range(len(shape)))
    return {"x": build_region(tuple(input_index), shape, axes)}


_TRAITS: dict[str, Any] = {
    "category": Category.REDUCTION,
    "get_reduced_axes": get_reduced_axes,
    "map_regions": _map_regions,
}


def _create_reduction(
    op: str, function: Callable[..., Any], default_axes: Shape, example: Example, **traits: Any
) -> Operator:
    return Operator(
        op,
        ("x",),
        {"axes": Attribute(default_axes, _parse_axes), "keep_dims": FLAG},
        _infer_shape,
        lambda case, real: function(
            real["x"], get_reduced_axes(case), keepdims=case.attrs["keep_dims"]
        ),
        example=example,
        **_TRAITS,
        **traits,
    )


_INPUTS = {"x": ("normal", (24, 16, 4), QASYMM8)}
_create_reduction(
    "mean",
    np.mean,
    (1, 2),
    Example({"x": ("after ReLU", (4, 7, 7, 24), QASYMM8)}, mean),
    is_average=lambda case: True,
)
_create_reduction(
    "reduce_sum", np.sum, (-1,), Example(_INPUTS, lambda x: reduce_sum(x, out=x.type))
)
_create_reduction(
    "reduce_max", np.max, (-1,), Example(_INPUTS, reduce_max), preserves_quantization=True
)
Operator(
    "arg_max",
    ("x",),
    {"axis": Attribute(-1, parse_axis)},
    _infer_shape,
    lambda case, real: real["x"].argmax(case.attrs["axis"]),
    example=Example({"x": ("normal", (24, 24, 10), QASYMM8)}, arg_max),
    fixed_dtype_tensors=("out",),
    uses_scales=False,
    **_TRAITS,
)
