"""Quantisation parameters that vary within a tensor: per axis, or per block along an axis."""

from typing import Any

import numpy as np

from acl_explore.core.types.shapes import Shape

# Features: see `Runtime.models`.
PER_AXIS = "per-axis quantisation"
PER_BLOCK = "per-block quantisation"


def compute_parameter_shape(shape: Shape, axis: int, block_size: int | None) -> Shape:
    """Return the shape of the scales of a tensor of `shape`. The last block may be partial."""
    if block_size is None:
        return (shape[axis],)
    axis %= len(shape)
    return *shape[:axis], -(-shape[axis] // block_size), *shape[axis + 1 :]


def expand_parameter(values: np.ndarray, shape: Shape, axis: int, block_size: int | None) -> Any:
    """Return per-axis or per-block `values` in a shape that broadcasts to `shape`."""
    if block_size is None:
        return values.reshape(-1, *[1] * (len(shape) - 1 - axis % len(shape)))
    return values.take(np.arange(shape[axis]) // block_size, axis)


def split_groups(values: np.ndarray, axis: int, block_size: int | None) -> np.ndarray:
    """Return floats as (*parameter shape, the elements that share a scale), padded with NaN."""
    if block_size is None:
        return np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)
    rows = np.moveaxis(values, axis, -1)
    block_size = min(block_size, rows.shape[-1])
    padding = [(0, 0)] * (rows.ndim - 1) + [(0, -rows.shape[-1] % block_size)]
    blocks = np.pad(rows, padding, constant_values=np.nan).reshape(*rows.shape[:-1], -1, block_size)
    return np.moveaxis(blocks, -2, axis % values.ndim)
