"""Sample data: photos and distributions, in any shape and type."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from acl_explore.core import parsing
from acl_explore.core.photos import PHOTOS, photo
from acl_explore.core.types.calibration import encode
from acl_explore.core.types.dtypes import F32, TensorType, TypeLike, as_dtype
from acl_explore.core.types.shapes import Shape, check_size
from acl_explore.core.types.tensor import Tensor

DISTRIBUTIONS: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "normal": lambda rng, n: rng.normal(0, 1 / 3, n),
    "uniform": lambda rng, n: rng.uniform(-1, 1, n),
    "after ReLU": lambda rng, n: rng.normal(0, 1 / 3, n).clip(0),
    "outliers": lambda rng, n: rng.standard_t(2.5, n) / 10,
    "ramp": lambda rng, n: np.linspace(-1, 1, n),
}
SAMPLES = (*PHOTOS, *DISTRIBUTIONS)


def sample(name: str, shape: int | Sequence[int], type: TypeLike = F32, seed: int = 0) -> Tensor:
    """Generate a tensor from a photo, from 0 to 1, or a distribution, from about −1 to 1.

    Parameters
    ----------
    name : str
        A sample photo, or "normal", "uniform", "after ReLU", "outliers" or "ramp".
    shape : int or sequence of int
    type : TensorType or DType
        A dtype without a scale is fitted. A plain integer type gets the values × 255 or, if it is
        unsigned, their magnitudes.
    seed : int

    Returns
    -------
    Tensor
    """
    name = parsing.parse_choice("the sample", name, SAMPLES)
    sizes = tuple(parsing.parse_integer("a dimension", n, 1) for n in np.ravel(shape).tolist())
    check_size("the sample", sizes, 8)
    if name in PHOTOS:
        real = _tile_photo(name, sizes) / np.float32(255)
    else:
        real = DISTRIBUTIONS[name](np.random.default_rng(seed), math.prod(sizes)).reshape(sizes)
    dtype = type.dtype if isinstance(type, TensorType) else as_dtype(type)
    if dtype.is_float or dtype.is_quantized:
        return encode(real.astype(np.float32), type)
    return Tensor(encode((real if dtype.low else abs(real)) * 255, dtype).data, type)


def select_image_axes(shape: Shape) -> Shape:
    """Return at most two axes to display: the height and width, if there are channels."""
    nontrivial = tuple(axis for axis, n in enumerate(shape) if n > 1)
    has_channels = len(nontrivial) > 2 and shape[-1] > 1 and (len(shape) > 3 or shape[-1] <= 4)
    return nontrivial[-3:-1] if has_channels else nontrivial[-2:]


def _tile_photo(name: str, shape: Shape) -> np.ndarray:
    """Return the photo, in RGB if the last axis has length 3. Slice i is rolled by i pixels."""
    axes = select_image_axes(shape)
    size = (1, 1, *(shape[axis] for axis in axes))[-2:]
    is_rgb = len(axes) == 2 and shape[-1] == 3 and len(shape) - 1 not in axes
    pixels = photo(name, (size[0], size[1]), grey=not is_rgb).reshape(*size, -1)
    outer_shape = [n for axis, n in enumerate(shape) if axis not in axes]
    slices = [np.roll(pixels, i, 1) for i in range(min(math.prod(outer_shape), size[1]))]
    stacked: Any = (*outer_shape, *(shape[axis] for axis in axes))
    stack = np.resize(np.moveaxis(np.stack(slices), -1, 1), stacked)
    return np.moveaxis(stack, range(len(outer_shape), len(shape)), axes)
