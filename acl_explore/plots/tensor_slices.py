"""A two-dimensional slice of a tensor, and the mapping between its cells and tensor indices."""

import math
from collections.abc import Sequence

import numpy as np

from acl_explore.core.samples import select_image_axes
from acl_explore.core.types.shapes import Shape
from acl_explore.plots.palette import YELLOW
from acl_explore.plots.panels import Image, Line, Mark, Points

_MAX_IMAGE_SIZE = 256  # pixels along each side
_MAX_ROW_LENGTH = 40  # a longer vector is wrapped into rows
_MAX_MARKER_COUNT = 300
_MAX_LARGE_MARKER_COUNT = 10
MAX_STRIP_ASPECT_RATIO = 1 / 4  # rows / columns; such an image spans the chart's whole width


class TensorSlice:
    """The slice through `element` (by default the centre) of any tensor of `shape`."""

    def __init__(self, shape: Shape, element: Sequence[int] | None = None) -> None:
        self.shape, self.axes = shape, select_image_axes(shape)
        centre = [size // 2 * (axis in self.axes) for axis, size in enumerate(shape)]
        self.element = tuple(centre if element is None else element)
        self.hidden_axes = [a for a, size in enumerate(shape) if size > 1 and a not in self.axes]
        self.sizes = tuple(shape[axis] for axis in self.axes)
        self.cell_count = math.prod(self.sizes)
        if tuple(self.axes) == (len(shape) - 2,) and self.cell_count <= _MAX_ROW_LENGTH:
            self.column_count = 1  # a column vector
        elif len(self.axes) == 2 or self.cell_count <= _MAX_ROW_LENGTH:
            self.column_count = (1, *self.sizes)[-1]
        else:  # a multiple of 16 aligns SIMD lanes in columns
            self.column_count = 16 * math.ceil(math.sqrt(self.cell_count) / 16)
        self.row_count = math.ceil(self.cell_count / self.column_count)
        self.strides = tuple(
            math.ceil(size / _MAX_IMAGE_SIZE) for size in (self.row_count, self.column_count)
        )

    @property
    def is_rgb(self) -> bool:
        """Whether to draw three channels as colour. A small slice shows its values instead."""
        has_channels = len(self.shape) - 1 in self.hidden_axes and self.shape[-1] == 3
        return has_channels and self.cell_count > 400

    @property
    def _is_strip(self) -> bool:
        return self.row_count <= MAX_STRIP_ASPECT_RATIO * self.column_count

    @property
    def has_visible_cells(self) -> bool:
        """Whether a single cell is large enough to see, and to outline."""
        if self._is_strip:
            return self.row_count <= 24 and self.column_count <= 128
        return max(self.row_count, self.column_count) <= 48

    @property
    def label(self) -> str:
        """Such as " [0, :, :, 3]"; empty if the slice is the whole tensor."""
        indices = (":" if axis in self.axes else str(i) for axis, i in enumerate(self.element))
        return f" [{', '.join(indices)}]" if self.hidden_axes else ""

    @property
    def position(self) -> tuple[int, int]:
        """The row and column of `element`."""
        flat_index = np.ravel_multi_index([self.element[a] for a in self.axes], self.sizes)
        return divmod(int(flat_index), self.column_count)

    def get_element_at(self, x: float, y: float) -> Shape:
        row, column = np.clip([round(y), round(x)], 0, [self.row_count - 1, self.column_count - 1])
        flat_index = min(int(row * self.column_count + column), self.cell_count - 1)
        indices = dict(zip(self.axes, np.unravel_index(flat_index, self.sizes), strict=True))
        return tuple(int(indices.get(axis, i)) for axis, i in enumerate(self.element))

    def split_channels(self) -> list[TensorSlice]:
        return [TensorSlice(self.shape, (*self.element[:-1], c)) for c in range(self.shape[-1])]

    def extract_matrix(self, array: np.ndarray) -> np.ndarray:
        """Return the slice of `array`. The last row of a wrapped vector is padded with zeros."""
        index = (slice(None) if axis in self.axes else i for axis, i in enumerate(self.element))
        values = np.asarray(array[tuple(index)])
        if padding := self.row_count * self.column_count - self.cell_count:
            values = np.pad(values, (0, padding))
        return values.reshape(self.row_count, self.column_count)

    def extract_subsampled(self, array: np.ndarray) -> np.ndarray:
        return self.extract_matrix(array)[:: self.strides[0], :: self.strides[1]]

    def extract_max_pooled(self, array: np.ndarray) -> np.ndarray:
        """Downsample by keeping the value of largest magnitude, so that no outlier is dropped."""
        values, (height, width) = self.extract_matrix(array), self.strides
        if height == width == 1:
            return values
        values = np.pad(values, [(0, -self.row_count % height), (0, -self.column_count % width)])
        blocks = values.reshape(len(values) // height, height, -1, width)
        high, low = blocks.max(axis=1).max(axis=2), blocks.min(axis=1).min(axis=2)
        return np.where(high >= -low, high, low)

    def build_image(self, pixels: np.ndarray, values: np.ndarray | None = None) -> Image:
        if self.strides != (1, 1):
            return Image(pixels, (-0.5, self.column_count - 0.5, self.row_count - 0.5, -0.5))
        flat_indices = np.arange(self.row_count * self.column_count).reshape(self.row_count, -1)
        if (is_padding := flat_indices >= self.cell_count).any():
            if pixels.ndim == 2:
                pixels = np.dstack([pixels] * 3 + [np.full_like(pixels, 255)])
            pixels = pixels * ~is_padding[..., None]
            values = None if values is None else np.ma.masked_where(is_padding, values)
        return Image(pixels, values=values)

    def build_markers(self, mask: np.ndarray, colour: str) -> list[Mark]:
        """Mark the cells of a sparse downsampled `mask`, if single cells are too small to see."""
        count = np.count_nonzero(mask)
        # A wide slice has small cells if it shares its row with other panels.
        max_count = _MAX_LARGE_MARKER_COUNT if self.has_visible_cells else _MAX_MARKER_COUNT
        if max(mask.shape) <= 48 or not 0 < count <= max_count:
            return []
        rows, columns = np.nonzero(mask)
        size = 9 if count <= _MAX_LARGE_MARKER_COUNT else 4
        return [Points(columns * self.strides[1], rows * self.strides[0], colour, size=size)]

    def build_cursor(self) -> list[Mark]:
        """Mark `element` with an outline or, if its cell is too small, with cross-hairs."""
        y, x = self.position
        if self.has_visible_cells:
            return build_outline(range(y, y + 1), range(x, x + 1))
        # The cells of an elongated image are not square, so each arm follows its own axis.
        size = max(self.row_count, self.column_count) / 16
        width, height = min(size, self.column_count * 3 / 16), size
        if self._is_strip:
            width, height = self.column_count / 64, self.row_count / 8
        arm = np.array([-1, -0.45, np.nan, 0.45, 1, np.nan])
        return _build_highlight(x + np.r_[arm, arm * 0] * width, y + np.r_[arm * 0, arm] * height)


def build_outline(rows: range, columns: range) -> list[Mark]:
    left, right, top, bottom = columns[0] - 0.5, columns[-1] + 0.5, rows[0] - 0.5, rows[-1] + 0.5
    xs, ys = [left, right, right, left, left, right], [top, top, bottom, bottom, top, top]
    return _build_highlight(np.array(xs), np.array(ys))


def _build_highlight(xs: np.ndarray, ys: np.ndarray) -> list[Mark]:
    """Yellow on black has contrast with any image."""
    return [Line(xs, ys, "#000000", width=3.6), Line(xs, ys, YELLOW)]
