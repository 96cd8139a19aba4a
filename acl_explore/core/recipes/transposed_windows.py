"""The windows of a transposed convolution, and their split into ordinary convolutions."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from acl_kernels.windows import Windows


class Phase(NamedTuple):
    """The outputs that are one stride apart. They share their taps, so they are a convolution."""

    outputs: tuple[slice, ...]  # of an array of shape (batch, *extent, channels)
    windows: Windows
    filters: np.ndarray


class TransposedWindows(Windows):
    """Input position i and kernel position k add to the output at i × stride + k × dilation −
    before. A tap that falls between two input positions counts as padding.
    """

    def get_input_pixels(self, pixels: NDArray[np.intp]) -> NDArray[np.int64]:
        image, *position = np.unravel_index(pixels, (self.batch, *self.extent))
        input_pixels, is_inside = image[:, None], np.ones((len(pixels), 1), bool)
        for axis, tap in enumerate(np.indices(self.kernel)):
            shift = self.before[axis] - tap.ravel() * self.dilation[axis]
            coordinate, remainder = np.divmod(position[axis][:, None] + shift, self.stride[axis])
            input_pixels = input_pixels * self.size[axis] + coordinate
            is_inside = is_inside & (remainder == 0) & (coordinate >= 0)
            is_inside &= coordinate < self.size[axis]
        return np.where(is_inside, input_pixels, -1)

    def split_phases(self, filters: np.ndarray, zero: Any = 0) -> Iterator[Phase]:
        """Yield every phase. One without taps gets a 1×1 filter of `zero`, the weights' offset."""
        ones = (1,) * len(self.kernel)
        dilation = tuple(
            d // math.gcd(d, s) for d, s in zip(self.dilation, self.stride, strict=True)
        )
        for starts in product(*map(range, map(min, self.stride, self.extent, strict=True))):
            outputs = [slice(start, None, s) for start, s in zip(starts, self.stride, strict=True)]
            extent = tuple(len(range(n)[s]) for n, s in zip(self.extent, outputs, strict=True))
            taps, before = zip(
                *map(self._find_taps, range(len(ones)), starts, strict=True), strict=True
            )
            selected = filters[np.ix_(*taps)]
            if not selected.size:
                selected = np.full((*ones, *filters.shape[-2:]), zero).astype(filters.dtype)
            kernel = selected.shape[:-2]
            windows = Windows(
                self.batch, self.size, self.channels, kernel, ones, dilation, before, extent
            )
            yield Phase((slice(None), *outputs), windows, selected)

    def _find_taps(self, axis: int, position: int) -> tuple[np.ndarray, int]:
        """Return the taps that reach `position`, in input order, and the padding before them."""
        taps = np.arange(self.kernel[axis])[::-1]
        coordinates, remainders = np.divmod(
            position + self.before[axis] - taps * self.dilation[axis], self.stride[axis]
        )
        return taps[remainders == 0], -int(next(iter(coordinates[remainders == 0]), 0))
