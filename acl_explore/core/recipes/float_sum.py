"""The Source of a float layer: its products, summed in float64."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from acl_explore.core.recipes.step import Detail, Inputs, Source
from acl_explore.core.recipes.transposed_windows import TransposedWindows
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.weight_formats import to_bfloat16
from acl_kernels.float_sums import compute_window_sums
from acl_kernels.windows import Windows


def compute_grouped_window_sums(x: np.ndarray, filters: np.ndarray, windows: Windows) -> np.ndarray:
    """Return `compute_window_sums`, for filters that may each read one group of the channels."""
    if isinstance(windows, TransposedWindows):
        sums = np.empty((windows.batch, *windows.extent, filters.shape[-1]))
        for phase in windows.split_phases(filters):
            sums[phase.outputs] = compute_window_sums(x, phase.filters, phase.windows)
        return sums
    if (group_count := count_groups(filters, windows)) == 1:
        return compute_window_sums(x, filters, windows)
    group_windows = replace(windows, channels=filters.shape[-2])
    groups = zip(np.split(x, group_count, -1), np.split(filters, group_count, -1), strict=True)
    return np.concatenate([compute_window_sums(*group, group_windows) for group in groups], -1)


def count_groups(filters: np.ndarray, windows: Windows) -> int:
    """Return how many groups the input channels form. It is 1 for depthwise filters."""
    is_depthwise = filters.ndim == len(windows.kernel) + 1
    return 1 if is_depthwise else windows.channels // filters.shape[-2]


@dataclass(frozen=True, eq=False)
class FloatSum(Source):
    """Σ window × weights in float64. With `bfloat16`, both factors are first rounded to it."""

    windows: Windows
    weights: np.ndarray  # (*kernel, inputs, outputs) or, if depthwise, (*kernel, outputs)
    shape: Shape
    bfloat16: bool = False
    label = "sum of products"

    def _round_factors(self, values: np.ndarray) -> np.ndarray:
        return to_bfloat16(values) if self.bfloat16 else values

    @cached_property
    def _filters(self) -> np.ndarray:
        return self._round_factors(self.weights).astype(np.float64)

    def values(self, inputs: Inputs) -> np.ndarray:
        with np.errstate(all="ignore"):
            sums = compute_grouped_window_sums(
                self._round_factors(inputs["x"]), self._filters, self.windows
            )
        return sums.reshape(self.shape)

    def show(self) -> str:
        return "Σ window × weights" + (", both rounded to bfloat16" if self.bfloat16 else "")

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        w = self.windows
        pixel, output = divmod(int(np.ravel_multi_index(index, self.shape)), self.shape[-1])
        pixels = w.get_input_pixels(np.array([pixel])).reshape(w.kernel)
        weights = self._round_factors(self.weights[..., output])
        window = self._round_factors(inputs["x"].reshape(-1, w.channels)[pixels])
        padding = np.broadcast_to(pixels[..., None] < 0, window.shape)
        if weights.ndim < window.ndim:
            channel = output * w.channels // self.shape[-1]
            window, padding = window[..., channel], padding[..., channel]
        elif (size := weights.shape[-1]) < w.channels:
            start = output * count_groups(self.weights, w) // self.shape[-1] * size
            window, padding = window[..., start : start + size], padding[..., start : start + size]
        window = np.where(padding, 0, window)
        with np.errstate(all="ignore"):
            products = window.astype(np.float64) * weights
        return (
            Detail("window", window, padding=padding),
            Detail("weights", weights),
            Detail("products", products, padding=padding),
        )
