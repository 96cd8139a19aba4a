"""resize_bilinear and resize_nearest, with TensorFlow's coordinate conventions."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Attribute, Category, Example, Operator, Region
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.resampling import (
    Interpolation,
    Resampled,
    build_interpolation,
    find_clamped_neighbours,
)
from acl_explore.core.types.dtypes import QASYMM8, TypeLike
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor, as_tensor
from acl_explore.operators.common import FLAG, build_case, get_image_shape, get_input_shape
from acl_explore.operators.windows import parse_sizes


def resize_bilinear(
    x: Tensor | ArrayLike,
    size: ArrayLike,
    out: TypeLike | None = None,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Case:
    """Resize images by bilinear interpolation, without antialiasing.

    Output position i lies at input coordinate i × scale, where scale is the input size over the
    output size. Coordinates are clamped to the image.

    Parameters
    ----------
    x : Tensor or array_like
        NHWC.
    size : int or (int, int)
        The output height and width.
    out : TensorType or DType, optional
        Default: x's type.
    align_corners : bool
        The scale is (input size − 1) ÷ (output size − 1).
    half_pixel_centers : bool
        The coordinate is (i + 0.5) × scale − 0.5, as in TensorFlow 2 and PyTorch.

    Returns
    -------
    Case
    """
    return _build_resize("resize_bilinear", x, size, out, align_corners, half_pixel_centers)


def resize_nearest(
    x: Tensor | ArrayLike,
    size: ArrayLike,
    out: TypeLike | None = None,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Case:
    """Resize images by copying pixels.

    Output position i copies input position floor(i × scale), where scale is the input size over
    the output size.

    Parameters
    ----------
    x : Tensor or array_like
        NHWC.
    size : int or (int, int)
        The output height and width.
    out : TensorType or DType, optional
        Default: x's type.
    align_corners : bool
        The scale is (input size − 1) ÷ (output size − 1), and the position is rounded to nearest.
    half_pixel_centers : bool
        i + 0.5 replaces i, as in TensorFlow 2.

    Returns
    -------
    Case
    """
    return _build_resize("resize_nearest", x, size, out, align_corners, half_pixel_centers)


def _build_resize(
    op: str, x: Any, size: Any, out: Any, align_corners: bool, half_pixel_centers: bool
) -> Case:
    x = as_tensor(x)
    attrs = {"size": size, "align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
    return build_case(op, {"x": x}, x.type if out is None else out, **attrs)


def get_resize_ratio(case: Case, input_length: int, output_length: int) -> tuple[int, int]:
    """Return the numerator and the denominator of one axis's scale."""
    is_aligned = case.attrs["align_corners"] and output_length > 1
    return input_length - is_aligned, output_length - is_aligned


def _compute_positions(case: Case, input_length: int, output_length: int) -> np.ndarray:
    """Return (i + 0.5 or 0) × scale. It is rounded once, so an integer or a tie is exact."""
    numerator, denominator = get_resize_ratio(case, input_length, output_length)
    positions = np.arange(output_length) + case.attrs["half_pixel_centers"] / 2
    return np.asarray(positions * numerator / denominator)


def _build_exact_interpolation(case: Case) -> Interpolation:
    def find_neighbours(input_length: int, output_length: int) -> Any:
        positions = _compute_positions(case, input_length, output_length)
        coordinates = positions - case.attrs["half_pixel_centers"] / 2
        return find_clamped_neighbours(coordinates, input_length)

    return build_interpolation(get_input_shape(case), case.inferred_shape, find_neighbours)


def _interpolate(case: Case, real: Mapping[str, np.ndarray]) -> np.ndarray:
    steps = _build_exact_interpolation(case).build_weighted_sum()
    return Recipe(steps, case.inferred_shape).run(real)


def build_exact_nearest(case: Case) -> Resampled:
    """Return the Source of a resize_nearest whose coordinates have no rounding error."""

    def find_indices(input_length: int, output_length: int) -> np.ndarray:
        positions = _compute_positions(case, input_length, output_length)
        indices = (positions + case.attrs["align_corners"] / 2).astype(np.intp)
        return np.asarray(np.minimum(indices, input_length - 1))

    return Resampled(
        *map(find_indices, get_input_shape(case)[1:3], case.attrs["size"], strict=True)
    )


def _infer_shape(case: Case) -> Shape:
    x = get_image_shape(case)
    return x[0], *case.attrs["size"], x[3]


def _map_regions(first: Resampled, last: Resampled, index: Shape) -> dict[str, Region]:
    image, row, column, channel = index
    starts = image, first.rows[row], first.columns[column], channel
    ends = image, last.rows[row], last.columns[column], channel
    return {"x": tuple(range(start, end + 1) for start, end in zip(starts, ends, strict=True))}


def _map_bilinear_regions(case: Case, index: Shape) -> dict[str, Region]:
    interpolation = _build_exact_interpolation(case)
    return _map_regions(interpolation.read_corner(0, 0), interpolation.read_corner(1, 1), index)


def _map_nearest_regions(case: Case, index: Shape) -> dict[str, Region]:
    source = build_exact_nearest(case)
    return _map_regions(source, source, index)


def _create_resize(function: Callable[..., Case], reference: Any, map_regions: Any) -> Operator:
    return Operator(
        function.__name__,
        ("x",),
        {
            "size": Attribute((1, 1), partial(parse_sizes, 2)),
            "align_corners": FLAG,
            "half_pixel_centers": FLAG,
        },
        _infer_shape,
        reference,
        category=Category.RESAMPLING,
        example=Example(
            {"x": ("cat", (1, 20, 20, 3), QASYMM8)},
            partial(function, size=48, half_pixel_centers=True),
        ),
        preserves_quantization=True,
        get_layouts=lambda case: {"x": "NHWC"},
        map_regions=map_regions,
    )


_create_resize(resize_bilinear, _interpolate, _map_bilinear_regions)
_create_resize(
    resize_nearest, lambda case, real: build_exact_nearest(case).values(real), _map_nearest_regions
)
