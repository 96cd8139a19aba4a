"""Axis limits, ticks, and the transform from data coordinates to pixels."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from acl_explore.plots.panels import Axis, Panel, stack_coordinates
from acl_explore.plots.text import CHARACTER_WIDTH, format_compact


class AxisTransform(NamedTuple):
    """Maps the value `first` to the pixel `start`, and the value `last` to the pixel `end`."""

    axis: Axis
    first: float
    last: float
    ticks: Mapping[float, str]
    start: float = 0
    end: float = 1

    def to_pixels(self, values: np.ndarray) -> np.ndarray:
        first, last = self.first, self.last
        with np.errstate(all="ignore"):
            if self.axis.log:
                values, first, last = np.log(np.maximum(values, 1e-300)), *np.log([first, last])
            fractions = ((values - first) / (last - first)).clip(-1e3, 1e3)
        return self.start + fractions * (self.end - self.start)

    @property
    def tick_label_width(self) -> float:
        return max((CHARACTER_WIDTH * len(text) + 10 for text in self.ticks.values()), default=0)


def build_axis_transform(panel: Panel, dimension: int, max_tick_count: float) -> AxisTransform:
    """Choose the limits and ticks of the x (`dimension` 0) or y (`dimension` 1) axis."""
    image = panel.image
    axis = (panel.x, panel.y)[dimension] or Axis(ticks={} if image else None)
    first, last = axis.limits or (
        image.edges[2 * dimension : 2 * dimension + 2]
        if image
        else _compute_limits(panel, dimension, axis.log)
    )
    if not abs(last - first) > 1e-12 * abs(first):
        margin = abs(first) / 2 or 1
        first, last = first - margin, first + margin
    low, high = sorted((first, last))
    ticks = axis.ticks
    if ticks is None:
        ticks = _compute_ticks(axis, low, high, max(int(max_tick_count), 2))
    visible_ticks = {value: text for value, text in ticks.items() if low <= value <= high}
    return AxisTransform(axis, first, last, visible_ticks)


def _compute_limits(panel: Panel, dimension: int, log: bool) -> tuple[float, float]:
    """Return the range of the marks, with a margin at each nonzero limit."""
    coordinates = (stack_coordinates(mark).reshape(2, -1)[dimension] for mark in panel.marks)
    values = np.concatenate([[], *coordinates])
    values = values[np.isfinite(values) & ((values > 0) | (not log))]
    if not values.size:
        return (1, 10) if log else (0, 1)
    low, high = float(values.min()), float(values.max())
    if log:
        return low / 1.4, high * 1.4
    margin = (high - low) * 0.04
    return low and low - margin, high and high + margin


def _compute_ticks(axis: Axis, low: float, high: float, max_count: int) -> dict[float, str]:
    values: list[float] = []
    if axis.log:
        exponents = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        decade_count = math.log10(high) - math.log10(low)
        mantissas = (1, 2, 5) if decade_count <= max(2, max_count / 3) else (1,)
        exponents = exponents[:: len(exponents) // (max_count + 3) + 1]
        values = [mantissa * 10.0**exponent for exponent in exponents for mantissa in mantissas]
    if not any(low <= value <= high for value in values):
        from matplotlib.ticker import MaxNLocator  # slow to import, and an image has no ticks

        locator = MaxNLocator(
            max_count,
            steps=[1, 2, 5, 10],
            integer=axis.integer_ticks,
            min_n_ticks=1 + (high - low >= 1 or not axis.integer_ticks),
        )
        values = list(locator.tick_values(low, high))
    ticks = {value: format_compact(value) for value in values}
    are_distinct = len(set(ticks.values())) == len(ticks)
    return ticks if are_distinct else {value: f"{value:.10g}" for value in values}
