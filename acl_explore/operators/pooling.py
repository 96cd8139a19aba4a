"""pool2d and max_unpool."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from acl_explore.core.case import Case
from acl_explore.core.errors import ShapeError
from acl_explore.core.operator_schema import (
    Attribute,
    Category,
    Example,
    Operator,
    Region,
    create_choice_attribute,
)
from acl_explore.core.recipes.reductions import WindowMax, WindowSum, count_valid_cells
from acl_explore.core.recipes.step import Read
from acl_explore.core.samples import sample
from acl_explore.core.types.dtypes import QASYMM8, S32, TypeLike
from acl_explore.core.types.shapes import Shape, check_size, format_shape
from acl_explore.core.types.tensor import Tensor, as_tensor
from acl_explore.operators.common import (
    ACTIVATION_RANGES,
    FUSED_ACTIVATION,
    build_case,
    create_shape_error,
    get_image_shape,
)
from acl_explore.operators.weighted import build_window_region
from acl_explore.operators.windows import (
    compute_same_padding,
    create_window_attributes,
    is_same_padding,
    parse_sizes,
)
from acl_kernels.scatter import scatter
from acl_kernels.windows import Windows

_WINDOW = create_window_attributes(2)
_PAIR = Attribute((2, 2), partial(parse_sizes, 2))


def pool2d(
    x: Tensor | ArrayLike,
    kind: str = "AVG",
    size: ArrayLike | None = 2,
    out: TypeLike | None = None,
    *,
    stride: ArrayLike | None = None,
    padding: str | ArrayLike = "valid",
    exclude_padding: bool = True,
    activation: str | None = None,
) -> Case:
    """The mean or the maximum of each window.

    Parameters
    ----------
    x : Tensor or array_like
        NHWC.
    kind : str
        "AVG" or "MAX".
    size : int, (int, int) or None
        None is the whole image.
    out : TensorType or DType, optional
        Default: x's type.
    stride : int or (int, int), optional
        Default: `size`.
    padding : str, int or sequence
        As for `conv2d`.
    exclude_padding : bool
        False counts each padding element in a mean, as zero.
    activation : str, optional
        RELU, RELU6 or RELU_N1_TO_1.

    Returns
    -------
    Case
    """
    x = as_tensor(x)
    image = x.shape[1:3] if x.data.ndim == 4 else (1, 1)  # validation reports the invalid shape
    size = _PAIR.parse("size", image if size is None else size)
    stride = _PAIR.parse("stride", size if stride is None else stride)
    if is_same_padding(padding):
        padding = compute_same_padding(image, size, stride)
    attrs = {"kind": kind, "size": size, "stride": stride, "padding": padding}
    attrs |= {"exclude_padding": exclude_padding, "activation": activation}
    return build_case("pool2d", {"x": x}, x.type if out is None else out, **attrs)


def max_indices(pooling: Case) -> Tensor:
    """Find the first maximum of each window.

    Parameters
    ----------
    pooling : Case
        A pool2d.

    Returns
    -------
    Tensor
        S32 flat indices, each within its own image.
    """
    if pooling.op != "pool2d":
        raise ValueError(f"max_indices takes a pool2d case, not {pooling.op}")
    if pooling.shape_error:
        raise ShapeError(pooling.shape_error)
    w, x = build_pool_windows(pooling), pooling.arrays["x"]
    maxima = WindowMax(Read("x"), w, skips_nan=True).values(pooling.arrays)
    indices = np.zeros(maxima.shape, np.int32)
    starts = [np.arange(n) * s - b for n, s, b in zip(w.extent, w.stride, w.before, strict=True)]
    for tap in reversed(list(np.ndindex(*w.kernel))):
        # A padding position clips to a valid one in the same window.
        y, z = (np.clip(at + k, 0, n - 1) for at, k, n in zip(starts, tap, w.size, strict=True))
        flat_indices = np.add.outer(
            np.add.outer(y * w.size[1], z) * w.channels, np.arange(w.channels)
        )
        np.copyto(indices, flat_indices, "unsafe", where=x[:, y[:, None], z] == maxima)
    return Tensor(indices, S32)


def max_unpool(
    x: Tensor | ArrayLike,
    indices: Tensor | ArrayLike,
    out: TypeLike | None = None,
    *,
    size: ArrayLike = 2,
    stride: ArrayLike | None = None,
    padding: ArrayLike = 0,
    image: ArrayLike | None = None,
) -> Case:
    """Invert a MAX pool2d: scatter x to `indices`, with zero elsewhere.

    Parameters
    ----------
    x : Tensor or array_like
    indices : Tensor or array_like
        From `max_indices`.
    out : TensorType or DType, optional
        Default: x's type.
    size, stride, padding
        Those of the pool2d.
    image : (int, int), optional
        The output height and width, if the pool2d omitted rows or columns.

    Returns
    -------
    Case
    """
    x = as_tensor(x)
    inputs = {"x": x, "indices": indices if isinstance(indices, Tensor) else Tensor(indices, S32)}
    attrs = {"size": size, "stride": size if stride is None else stride, "padding": padding}
    return build_case("max_unpool", inputs, x.type if out is None else out, image=image, **attrs)


def build_pool_windows(case: Case) -> Windows:
    """Return which inputs each output position of a pool2d reads."""
    x, attrs = case.inputs["x"].shape, case.attrs
    before = tuple(pair[0] for pair in attrs["padding"])
    extent = case.inferred_shape[1:3]
    return Windows(x[0], x[1:3], x[3], attrs["size"], attrs["stride"], (1, 1), before, extent)


def _infer_pool_shape(case: Case) -> Shape:
    x, size = get_image_shape(case), case.attrs["size"]
    padded = [n + sum(pair) for n, pair in zip(x[1:3], case.attrs["padding"], strict=True)]
    if padded[0] < size[0] or padded[1] < size[1]:
        requirement = "be at least {}×{}, the window's size, but with its padding it is {}×{}"
        raise create_shape_error("x", x, requirement.format(*size, *padded))
    check_size("x with its padding", (x[0], *padded, x[3]), 1)
    axes = zip(padded, size, case.attrs["stride"], strict=True)
    return x[0], *((n - k) // stride + 1 for n, k, stride in axes), x[3]


def _compute_pooling(case: Case, real: Mapping[str, np.ndarray]) -> np.ndarray:
    w = build_pool_windows(case)
    if case.attrs["kind"] == "MAX":
        pooled = WindowMax(Read("x"), w).values(real)
    else:
        valid_counts = np.outer(*(count_valid_cells(w, axis).clip(0) for axis in (0, 1)))
        counts = valid_counts[..., None] if case.attrs["exclude_padding"] else math.prod(w.kernel)
        pooled = WindowSum(Read("x"), w).values(real) / counts
    return pooled.clip(*ACTIVATION_RANGES[case.attrs["activation"]], out=pooled)


def _infer_unpool_shape(case: Case) -> Shape:
    x, attrs = get_image_shape(case), case.attrs
    if (shape := case.inputs["indices"].shape) != x:
        raise create_shape_error("indices", shape, f"have x's shape, {format_shape(x)}")
    axes = zip(x[1:3], attrs["size"], attrs["stride"], attrs["padding"], strict=True)
    image = attrs["image"] or [(n - 1) * stride + k - sum(pair) for n, k, stride, pair in axes]
    if min(image) < 1:
        raise create_shape_error(
            "x", x, f"be large enough to have had {attrs['padding']} of padding"
        )
    return x[0], *image, x[3]


def scatter_to_indices(values: np.ndarray, indices: np.ndarray, shape: Shape) -> np.ndarray:
    """Return zeros of `shape`, with `values` at their indices within each image."""
    width, rows = shape[1] * shape[2] * shape[3], (shape[0], -1)
    try:
        flat_indices = indices.astype(np.int32, copy=False).reshape(rows)
        return scatter(np.ascontiguousarray(values).reshape(rows), flat_indices, width).reshape(
            shape
        )
    except IndexError:
        index = tuple(map(int, np.argwhere(~((indices >= 0) & (indices < width)))[0]))
        raise ValueError(
            f"indices{list(index)} is {indices[index]:.0f}; it should be from 0 to {width - 1}, "
            f"a flat index into one output image of shape {shape[1:]}"
        ) from None


def _map_pool_regions(case: Case, index: Shape) -> dict[str, Region]:
    channel = range(index[-1], index[-1] + 1)
    return {"x": build_window_region(build_pool_windows(case), index, channel)}


def _build_unpool_example(x: Tensor) -> Case:
    return max_unpool(x, max_indices(pool2d(sample("cat", (1, 24, 24, 4)), "MAX")))


Operator(
    "pool2d",
    ("x",),
    {
        "kind": create_choice_attribute(["AVG", "MAX"]),
        "size": _PAIR,
        "stride": _WINDOW["stride"],
        "padding": _WINDOW["padding"],
        "exclude_padding": create_choice_attribute([True, False]),
        "activation": FUSED_ACTIVATION,
    },
    _infer_pool_shape,
    _compute_pooling,
    category=Category.POOLING,
    example=Example(
        {"x": ("cat", (1, 48, 48, 3), QASYMM8)}, partial(pool2d, size=3, stride=2, padding=1)
    ),
    preserves_quantization=True,
    get_layouts=lambda case: {"x": "NHWC"},
    build_windows=build_pool_windows,
    is_average=lambda case: case.attrs["kind"] == "AVG",
    map_regions=_map_pool_regions,
)
Operator(
    "max_unpool",
    ("x", "indices"),
    {
        "size": _PAIR,
        "stride": _PAIR,
        "padding": _WINDOW["padding"],
        "image": Attribute(
            None, lambda name, value: None if value is None else _PAIR.parse(name, value)
        ),
    },
    _infer_unpool_shape,
    lambda case, real: scatter_to_indices(real["x"], real["indices"], case.shape),
    category=Category.DATA_MOVEMENT,
    example=Example({"x": ("cat", (1, 12, 12, 4), QASYMM8)}, _build_unpool_example),
    preserves_quantization=True,
    fixed_dtype_tensors=("indices",),
    get_layouts=lambda case: {"x": "NHWC"},
)
