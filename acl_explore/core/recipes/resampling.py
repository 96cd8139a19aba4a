"""The steps of nearest-neighbour and bilinear resizing of an NHWC tensor."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from acl_explore.core.recipes.data_movement import Move
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Detail, FastPathSteps, Indices, Inputs, Step, Steps
from acl_explore.core.recipes.steps import Multiply, Sum
from acl_explore.core.types.shapes import Shape
from acl_kernels.pixel_gather import PixelGather
from acl_kernels.stage import MAX_LANE_COUNT

_BLOCK_SIZE = 1 << 19  # output elements, so that the four corners stay in the cache
CORNERS = (0, 0), (0, 1), (1, 0), (1, 1)  # (row, column); 0 is the neighbour with the lower index


@dataclass(frozen=True, eq=False)
class Resampled(Move):
    """The pixel of x in one of `rows` and one of `columns`, which have the output's lengths."""

    rows: np.ndarray
    columns: np.ndarray
    label = "read the nearest pixel"

    @cached_property
    def _gather(self) -> PixelGather:
        return PixelGather(self.rows, self.columns)

    def values(self, inputs: Inputs) -> np.ndarray:
        return self._gather(inputs["x"])

    def evaluate_at(self, inputs: Inputs, indices: Indices) -> np.ndarray:
        image, row, column, channel = indices
        return np.asarray(inputs["x"][image, self.rows[row], self.columns[column], channel])

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        return Detail("row", self.rows[index[1]]), Detail("column", self.columns[index[2]])

    def show(self, *_: Any, **__: Any) -> str:
        return "x at that row and column"


class Neighbours(NamedTuple):
    """For each output position on one axis, two input indices and their weights."""

    indices: tuple[np.ndarray, np.ndarray]
    weights: tuple[np.ndarray, np.ndarray]

    def convert_weights(self, dtype: type[np.generic]) -> Neighbours:
        return self._replace(weights=(self.weights[0].astype(dtype), self.weights[1].astype(dtype)))


class Interpolation(NamedTuple):
    """The four neighbours of each output pixel. A corner is one of `CORNERS`."""

    rows: Neighbours
    columns: Neighbours
    channel_count: int

    def read_corner(self, row: int, column: int) -> Resampled:
        name = f"read {('top', 'bottom')[row]} {('left', 'right')[column]}"
        return Resampled(self.rows.indices[row], self.columns.indices[column], name=name)

    def get_row_weights(self, row: int) -> np.ndarray:
        return self.rows.weights[row][:, None, None]

    def get_column_weights(self, column: int) -> np.ndarray:
        """Unless the channels fill whole vectors, they are repeated so that vectors span pixels."""
        repeat_count = self.channel_count if self.channel_count % MAX_LANE_COUNT else 1
        return self.columns.weights[column][:, None].repeat(repeat_count, 1)

    def build_weighted_sum(self) -> Steps:
        """Interpolate along each of the two rows, then between them, in the weights' type."""
        row_dtype, column_dtype = (axis.weights[0].dtype.type for axis in (self.rows, self.columns))

        def build_column_term(row: int, column: int) -> Steps:
            weights = self.get_column_weights(column)
            return self.read_corner(row, column), Multiply(weights, name="weight the column")

        def build_row_term(row: int) -> Steps:
            weight = Multiply(self.get_row_weights(row), name="weight the row")
            return *build_column_term(row, 0), *build_column_term(row, 1), Sum(column_dtype), weight

        return *build_row_term(0), *build_row_term(1), Sum(row_dtype)


@dataclass(frozen=True, eq=False)
class RowBlocks(Move):
    """The output of `steps`, computed for a few rows at a time."""

    steps: Steps
    shape: Shape

    @cached_property
    def _blocks(self) -> list[tuple[slice, Recipe]]:
        batch, height, *row_shape = self.shape
        row_count, blocks = max(1, _BLOCK_SIZE * height // math.prod(self.shape)), []
        for start in range(0, height, row_count):
            rows = slice(start, min(start + row_count, height))
            steps = tuple(_slice_rows(step, rows) for step in self.steps)
            blocks.append((rows, Recipe(steps, (batch, rows.stop - start, *row_shape))))
        return blocks

    def values(self, inputs: Inputs) -> np.ndarray:
        out = None
        for rows, recipe in self._blocks:
            values = recipe.run(inputs)
            out = np.empty(self.shape, values.dtype) if out is None else out
            out[:, rows] = values
        assert out is not None
        return out


def _slice_rows(step: Step, rows: slice) -> Step:
    """The parameters with three axes are the weights of the rows."""
    if isinstance(step, Resampled):
        return replace(step, rows=step.rows[rows])
    return step.with_fields({k: v[rows] for k, v in step.get_parameters().items() if v.ndim == 3})


def split_row_blocks(steps: Steps, shape: Shape) -> Steps:
    """Return the complete `steps` of an interpolation, with a fast path for a large output."""
    if math.prod(shape) <= _BLOCK_SIZE:
        return steps
    return FastPathSteps(steps, (RowBlocks(steps, shape),))


def build_interpolation(
    input_shape: Shape, output_shape: Shape, find_neighbours: Callable[[int, int], Neighbours]
) -> Interpolation:
    """Apply `find_neighbours(input length, output length)` to the height and to the width."""
    rows, columns = map(find_neighbours, input_shape[1:3], output_shape[1:3], strict=True)
    return Interpolation(rows, columns, output_shape[3])


def find_clamped_neighbours(coordinates: np.ndarray, length: int) -> Neighbours:
    """Return the neighbours of float `coordinates`, after clamping those to an axis of `length`."""
    clamped = coordinates.clip(0, length - 1)
    lower = clamped.astype(np.intp)
    fractions = clamped - np.floor(clamped)
    return Neighbours((lower, np.minimum(lower + 1, length - 1)), (1 - fractions, fractions))
