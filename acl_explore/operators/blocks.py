"""The operators that move spatial blocks to and from the channel axis or the batch axis."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Attribute, Example
from acl_explore.core.recipes.data_movement import make_contiguous
from acl_explore.core.types.dtypes import QASYMM8
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor, as_tensor
from acl_explore.operators.common import create_shape_error, get_image_shape
from acl_explore.operators.rearrangement import create_rearrangement
from acl_explore.operators.windows import create_window_attributes
from acl_kernels.strided_copy import copy_strided

type Arrays = Mapping[str, np.ndarray]
type Attrs = Mapping[str, Any]


def space_to_depth(x: Tensor | ArrayLike, block_size: int = 2) -> Case:
    """Move each square block of pixels into the channels of one pixel.

    Parameters
    ----------
    x : Tensor or array_like
        NHWC.
    block_size : int

    Returns
    -------
    Case
    """
    return _build_block_case("space_to_depth", x, block_size=block_size)


def depth_to_space(x: Tensor | ArrayLike, block_size: int = 2) -> Case:
    """Invert `space_to_depth`.

    Parameters
    ----------
    x : Tensor or array_like
        NHWC.
    block_size : int

    Returns
    -------
    Case
    """
    return _build_block_case("depth_to_space", x, block_size=block_size)


def space_to_batch(x: Tensor | ArrayLike, block_shape: ArrayLike = 2, padding: Any = 0) -> Case:
    """Pad with zero, and move each position within a block to its own batch item.

    Parameters
    ----------
    x : Tensor or array_like
        NHWC.
    block_shape : int or (int, int)
    padding : int or sequence
        One value, or a value or (before, after) for the height and for the width.

    Returns
    -------
    Case
    """
    return _build_block_case("space_to_batch", x, block_shape=block_shape, padding=padding)


def batch_to_space(x: Tensor | ArrayLike, block_shape: ArrayLike = 2, crops: Any = 0) -> Case:
    """Invert `space_to_batch`.

    Parameters
    ----------
    x : Tensor or array_like
        NHWC.
    block_shape : int or (int, int)
    crops : int or sequence
        The padding to remove.

    Returns
    -------
    Case
    """
    return _build_block_case("batch_to_space", x, block_shape=block_shape, crops=crops)


def _build_block_case(op: str, x: Tensor | ArrayLike, **attrs: Any) -> Case:
    x = as_tensor(x)
    return Case(op, {"x": x}, x.type, attrs)


def _infer_space_to_depth_shape(case: Case) -> Shape:
    (batch, height, width, channels), size = get_image_shape(case), case.attrs["block_size"]
    if height % size or width % size:
        requirement = f"have a height and a width that are multiples of block_size, {size}"
        raise create_shape_error("x", get_image_shape(case), requirement)
    return batch, height // size, width // size, channels * size**2


def _infer_depth_to_space_shape(case: Case) -> Shape:
    (batch, height, width, channels), size = get_image_shape(case), case.attrs["block_size"]
    if channels % size**2:
        requirement = f"have a multiple of block_size², {size**2}, channels"
        raise create_shape_error("x", get_image_shape(case), requirement)
    return batch, height * size, width * size, channels // size**2


def _compute_items_shape(x: Shape, block: Shape, padding: tuple[Shape, Shape]) -> Shape:
    size = ((n + sum(pair)) // b for n, b, pair in zip(x[1:3], block, padding, strict=True))
    return x[0] * math.prod(block), *size, x[3]


def _compute_images_shape(x: Shape, block: Shape, crops: tuple[Shape, Shape]) -> Shape:
    size = (n * b - sum(pair) for n, b, pair in zip(x[1:3], block, crops, strict=True))
    return x[0] // math.prod(block), *size, x[3]


def _infer_space_to_batch_shape(case: Case) -> Shape:
    x, block = get_image_shape(case), case.attrs["block_shape"]
    height, width = (n + sum(pair) for n, pair in zip(x[1:3], case.attrs["padding"], strict=True))
    if height % block[0] or width % block[1]:
        requirement = f"be a multiple of block_shape, {block}, but padded it is {height}×{width}"
        raise create_shape_error("x", x, requirement)
    return _compute_items_shape(x, block, case.attrs["padding"])


def _infer_batch_to_space_shape(case: Case) -> Shape:
    x, block, crops = get_image_shape(case), case.attrs["block_shape"], case.attrs["crops"]
    shape = _compute_images_shape(x, block, crops)
    if x[0] % math.prod(block):
        raise create_shape_error("x", x, f"have a multiple of {math.prod(block)} batch items")
    if min(shape[1:3]) < 1:
        raise create_shape_error("x", x, f"be larger than the crops, {crops}")
    return shape


def _move_space_to_depth(attrs: Attrs, arrays: Arrays, _: Any) -> np.ndarray:
    (batch, height, width, _), size = arrays["x"].shape, attrs["block_size"]
    blocks = arrays["x"].reshape(batch, height // size, size, width // size, -1)
    return make_contiguous(blocks.swapaxes(2, 3)).reshape(batch, height // size, width // size, -1)


def _move_depth_to_space(attrs: Attrs, arrays: Arrays, _: Any) -> np.ndarray:
    (batch, height, width, _), size = arrays["x"].shape, attrs["block_size"]
    blocks = arrays["x"].reshape(batch, height, width, size, -1)
    return make_contiguous(blocks.swapaxes(2, 3)).reshape(batch, height * size, width * size, -1)


def _pair_block_views(
    images: np.ndarray, items: np.ndarray, block_shape: Shape, margins: tuple[Shape, Shape]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each position in a block, yield its pixels in `images` and the same pixels in `items`.

    `items` covers `images` and its `margins`, which are the padding or the crops.
    """
    (rows, columns), ((top, _), (left, _)) = block_shape, margins
    items = items.reshape(rows, columns, -1, *items.shape[1:])
    for y, x in np.ndindex(min(rows, images.shape[1]), min(columns, images.shape[2])):
        pixels = images[:, y::rows, x::columns]
        (first_y, row), (first_x, column) = divmod(y + top, rows), divmod(x + left, columns)
        item = items[row, column, :, first_y:, first_x:]
        yield pixels, item[:, : pixels.shape[1], : pixels.shape[2]]


def _move_space_to_batch(attrs: Attrs, arrays: Arrays, zero: Any) -> np.ndarray:
    images, block, padding = arrays["x"], attrs["block_shape"], attrs["padding"]
    items = np.full(_compute_items_shape(images.shape, block, padding), zero, images.dtype)
    for pixels, item in _pair_block_views(images, items, block, padding):
        copy_strided(item, pixels)
    return items


def _move_batch_to_space(attrs: Attrs, arrays: Arrays, _: Any) -> np.ndarray:
    items, block, crops = arrays["x"], attrs["block_shape"], attrs["crops"]
    images = np.empty(_compute_images_shape(items.shape, block, crops), items.dtype)
    for pixels, item in _pair_block_views(images, items, block, crops):
        copy_strided(pixels, item)
    return images


_WINDOW = create_window_attributes(2)
_BLOCK_SIZE = {"block_size": Attribute(2, partial(parsing.parse_integer, low=1))}
_BLOCK_SHAPE = _WINDOW["stride"]._replace(default=(2, 2))
_IMAGES = {"x": ("cat", (4, 12, 12, 4), QASYMM8)}
_create_block_operator = partial(create_rearrangement, get_layouts=lambda case: {"x": "NHWC"})

_create_block_operator(
    "space_to_depth",
    _BLOCK_SIZE,
    _infer_space_to_depth_shape,
    _move_space_to_depth,
    Example(_IMAGES, space_to_depth),
)
_create_block_operator(
    "depth_to_space",
    _BLOCK_SIZE,
    _infer_depth_to_space_shape,
    _move_depth_to_space,
    Example(_IMAGES, depth_to_space),
)
_create_block_operator(
    "space_to_batch",
    {"block_shape": _BLOCK_SHAPE, "padding": _WINDOW["padding"]},
    _infer_space_to_batch_shape,
    _move_space_to_batch,
    Example(_IMAGES, partial(space_to_batch, padding=1)),
)
_create_block_operator(
    "batch_to_space",
    {"block_shape": _BLOCK_SHAPE, "crops": _WINDOW["padding"]},
    _infer_batch_to_space_shape,
    _move_batch_to_space,
    Example(_IMAGES, partial(batch_to_space, crops=1)),
)
