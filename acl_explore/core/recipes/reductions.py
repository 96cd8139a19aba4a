"""Sources that reduce: over a pooling window, or over some axes (softmax's row, or a mean's).

Each reduces the values `of` another Source: `Read("x")`, or `Computed(recipe)` for a sum of
values that need their own steps.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Context, Detail, Inputs, KernelSource, Source
from acl_explore.core.types.shapes import Shape
from acl_kernels import folds
from acl_kernels.arithmetic import Rounding
from acl_kernels.stage import Formula
from acl_kernels.windows import Windows


@dataclass(frozen=True, eq=False)
class Computed(KernelSource):
    """The output of another recipe."""

    recipe: Recipe
    label = "values"

    def compute(self, context: Context) -> np.ndarray:
        return context.compute_recipe(self.recipe)

    def with_rounding(self, rounding: Rounding) -> Self:
        return replace(self, recipe=self.recipe.what_if(rounding))


@dataclass(frozen=True, eq=False)
class Reduction(KernelSource):
    of: Source

    def with_rounding(self, rounding: Rounding) -> Self:
        return replace(self, of=self.of.with_rounding(rounding))


def count_valid_cells(windows: Windows, axis: int) -> np.ndarray:
    """Return each window's length inside the image along `axis`; negative if it is outside."""
    first = np.arange(windows.extent[axis]) * windows.stride[axis] - windows.before[axis]
    return np.minimum(first + windows.kernel[axis], windows.size[axis]) - np.maximum(first, 0)


def get_min_window_length(windows: Windows) -> int:
    """Return the minimum `count_valid_cells` on either axis: below 1 if a window is all padding."""
    return int(min(count_valid_cells(windows, axis).min() for axis in (0, 1)))


def count_window_elements(windows: Windows, exclude_padding: bool = True) -> Any:
    """Return a mean's int32 divisor: a scalar, or an array of shape (H, W, 1)."""
    if not exclude_padding:
        return np.int32(math.prod(windows.kernel))
    counts = np.outer(count_valid_cells(windows, 0), count_valid_cells(windows, 1)).astype(np.int32)
    return counts[0, 0] if (counts == counts[0, 0]).all() else counts[:, :, None]


@dataclass(frozen=True, eq=False)
class WindowReduction(Reduction):
    windows: Windows

    def _fold(self, context: Context, combine: Formula) -> np.ndarray:
        return context.call(folds.fold_windows, context.read(self.of), combine, self.windows)

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        w = self.windows
        pixel = np.ravel_multi_index(index[:-1], (w.batch, *w.extent))
        pixels = w.get_input_pixels(np.array([pixel])).reshape(w.kernel)
        padding, arrays = pixels < 0, {"window": self.of.values(inputs)}
        if isinstance(self.of, Computed):
            arrays = {"window": inputs["x"], f"window's {self.of.title}": arrays["window"]}
        grids = (
            Detail(
                name,
                np.where(padding, 0, x.reshape(-1, w.channels)[pixels, index[-1]]),
                "",
                padding,
            )
            for name, x in arrays.items()
        )
        return *grids, Detail("elements inside the image", np.int32((~padding).sum()))

    @property
    def _size_label(self) -> str:
        return "×".join(map(str, self.windows.kernel))


@dataclass(frozen=True, eq=False)
class WindowSum(WindowReduction):
    """The sum of the window's elements in row order. Padding adds nothing."""

    label = "window sum"

    def compute(self, context: Context) -> np.ndarray:
        return self._fold(context, folds.add_term)

    def show(self) -> str:
        return f"Σ over the {self._size_label} window"


@dataclass(frozen=True, eq=False)
class WindowMax(WindowReduction):
    """The window's maximum. Padding is ignored; a NaN propagates, unless `skips_nan`."""

    skips_nan: bool = False
    label = "window maximum"

    def compute(self, context: Context) -> np.ndarray:
        return self._fold(context, folds.select_greater if self.skips_nan else folds.select_maximum)

    def show(self) -> str:
        return f"max over the {self._size_label} window"


@dataclass(frozen=True, eq=False)
class AxisReduction(Reduction):
    """Over `axes`, which stay as axes of length 1 if `keep_dims`. By default, over each row."""

    axes: tuple[int, ...] = (-1,)
    keep_dims: bool = True

    def _fold(self, context: Context, combine: Formula, lanes: int = 1) -> np.ndarray:
        total = context.call(folds.fold_axes, context.read(self.of), combine, self.axes, lanes)
        return total if self.keep_dims else total.squeeze(self.axes)

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        x = self.of.values(inputs)
        axes, components = [axis % x.ndim for axis in self.axes], iter(index)
        fixed = {
            axis: next(components) for axis in range(x.ndim) if self.keep_dims or axis not in axes
        }
        terms = x[tuple(slice(None) if a in axes else fixed[a] for a in range(x.ndim))]
        name = self.of.title if isinstance(self.of, Computed) else f"x over {self._axes_label}"
        return (Detail(name, terms),)

    @property
    def _axes_label(self) -> str:
        if self.axes == (-1,):
            return "the row"
        return f"ax{'i' if len(self.axes) == 1 else 'e'}s {', '.join(map(str, self.axes))}"


@dataclass(frozen=True, eq=False)
class AxisSum(AxisReduction):
    """The sum in index order; along a float32 row, in 4 or 16 `lanes` if a vector loop does it."""

    lanes: int = 1
    label = "sum"

    def compute(self, context: Context) -> np.ndarray:
        return self._fold(context, folds.add_term, self.lanes)

    def show(self) -> str:
        return f"Σ over {self._axes_label}" + (f", in {self.lanes} lanes" if self.lanes > 1 else "")


@dataclass(frozen=True, eq=False)
class AxisMax(AxisReduction):
    label = "maximum"

    @property
    def cost_per_element(self) -> float:
        return 8  # it starts a softmax, whose exp takes NumPy many passes

    def compute(self, context: Context) -> np.ndarray:
        return self._fold(context, folds.select_maximum)

    def show(self) -> str:
        return f"max over {self._axes_label}"
