"""The memory layout of sliding windows. A matrix product is the case with no spatial axes."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Sizes = tuple[int, ...]


def _compute_offsets(counts: Sizes, strides: Sizes, origin: int = 0) -> NDArray[np.int64]:
    """Return origin + index · strides for every index below `counts`, in C order."""
    offsets = np.array(origin, np.int64)
    for count, stride in zip(counts, strides, strict=True):
        offsets = np.add.outer(offsets, np.arange(count) * stride)
    return offsets.ravel()


@dataclass(frozen=True)
class Windows:
    """Windows over an input of shape (batch, *size, channels). Each tuple has one entry per axis.

    Output position p and kernel position k read the input at p * stride + k * dilation - before.
    `before` is the leading padding; a negative value skips the input's first elements.
    """

    batch: int
    size: Sizes
    channels: int
    kernel: Sizes
    stride: Sizes
    dilation: Sizes
    before: Sizes
    extent: Sizes  # of the output

    @property
    def pixels(self) -> int:
        return self.batch * math.prod(self.extent)

    @property
    def input_shape(self) -> Sizes:
        return (self.batch, *self.size, self.channels)

    @property
    def _is_pointwise(self) -> bool:
        """Whether each window is the single input pixel at the output's position."""
        has_unit_kernel = {*self.kernel, *self.stride} <= {1}
        return has_unit_kernel and self.size == self.extent and not any(self.before)

    def get_input_pixels(self, pixels: NDArray[np.intp]) -> NDArray[np.int64]:
        """For each output pixel and kernel tap, return the flat input pixel, or -1 for padding."""
        if self._is_pointwise:
            return pixels[:, None]
        image, *position = np.unravel_index(pixels, (self.batch, *self.extent))
        input_pixels, is_inside = image[:, None], np.ones((len(pixels), 1), bool)
        for axis, tap in enumerate(np.indices(self.kernel)):
            first = position[axis] * self.stride[axis] - self.before[axis]
            coordinate = first[:, None] + tap.ravel() * self.dilation[axis]
            input_pixels = input_pixels * self.size[axis] + coordinate
            is_inside = is_inside & (coordinate >= 0) & (coordinate < self.size[axis])
        return np.where(is_inside, input_pixels, -1)

    # The compiled kernels read a padded copy of the input, so they need no boundary checks.

    @cached_property
    def padded_shape(self) -> Sizes:
        axes = zip(
            self.size,
            self.kernel,
            self.stride,
            self.dilation,
            self.before,
            self.extent,
            strict=True,
        )
        size = (
            max(before, 0) + max(size, (extent - 1) * stride + (kernel - 1) * dilation + 1 - before)
            for size, kernel, stride, dilation, before, extent in axes
        )
        return (self.batch, *size, self.channels)

    @property
    def padding(self) -> tuple[tuple[int, int], ...]:
        """The (before, after) on each axis that turn `input_shape` into `padded_shape`."""
        befores = 0, *(max(before, 0) for before in self.before), 0
        axes = zip(befores, self.input_shape, self.padded_shape, strict=True)
        return tuple((before, padded - size - before) for before, size, padded in axes)

    def pad_input(self, x: np.ndarray, value: float) -> np.ndarray:
        """Return a copy of `x` in `padded_shape`, with `value` as its padding."""
        padded = np.full(self.padded_shape, value, x.dtype)
        axes = zip(self.padding, self.input_shape, strict=True)
        padded[*(slice(start, start + n) for (start, _), n in axes)] = x.reshape(self.input_shape)
        return padded

    def view_tap(self, padded: np.ndarray, tap: Sizes) -> np.ndarray:
        """Return the element at `tap` of every window, as (batch, *extent, channels)."""
        axes = zip(tap, self.dilation, self.before, self.stride, strict=True)
        spans = (slice(k * d + max(-before, 0), None, stride) for k, d, before, stride in axes)
        return padded[:, *spans][:, *map(slice, self.extent)]

    @cached_property
    def _strides(self) -> Sizes:
        shape = self.padded_shape
        return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape) - 1))

    def _scale_by_strides(self, counts: Sizes) -> Sizes:
        return tuple(n * stride for n, stride in zip(counts, self._strides[1:], strict=True))

    def get_window_offsets(self) -> NDArray[np.int64]:
        """Return the offset in the padded copy of each output pixel's window."""
        origin = sum(self._scale_by_strides(tuple(max(-n, 0) for n in self.before)))
        strides = (self._strides[0], *self._scale_by_strides(self.stride))
        return _compute_offsets((self.batch, *self.extent), strides, origin)

    def get_tap_offsets(self) -> NDArray[np.int64]:
        """Return the offset of each kernel tap from the start of its window."""
        return _compute_offsets(self.kernel, self._scale_by_strides(self.dilation))
