"""The distribution of the differences between an observed output and a runtime's."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from acl_explore.plots.chart import Chart
from acl_explore.plots.maps import build_signed_marks
from acl_explore.plots.palette import ORANGE, Colormap
from acl_explore.plots.panels import Axis, Panel, Rectangles
from acl_explore.plots.tensor_slices import TensorSlice

DIFFERENCES_KEY = "differences"


class Distribution(Protocol):
    """Each `by_` array holds the fraction of a bin's elements that differ."""

    @property
    def differences(self) -> np.ndarray: ...
    @property
    def by_channel(self) -> np.ndarray: ...
    @property
    def channels_per_bin(self) -> int: ...
    @property
    def by_lane(self) -> np.ndarray: ...
    @property
    def by_tie(self) -> np.ndarray | None: ...


def build_diagnosis_chart(distribution: Distribution, element: Sequence[int]) -> Chart:
    """Plot the largest difference at each position, and the mismatch rate in each bin."""
    differences, by_lane, by_tie = (
        distribution.differences,
        distribution.by_lane,
        distribution.by_tie,
    )
    output_slice = TensorSlice(differences.shape, element)
    hidden_axes = tuple(output_slice.hidden_axes)
    high, low = (reduce(differences, hidden_axes, keepdims=True) for reduce in (np.max, np.min))
    largest = np.broadcast_to(np.where(high >= -low, high, low), output_slice.shape)
    values = output_slice.extract_max_pooled(largest)
    limit = float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1
    if by_tie is not None:  # an integer output
        values = np.nan_to_num(values).astype(np.int64)
    colormap = Colormap.create_diverging(limit, "" if by_tie is None else "LSB")
    axis_list = ", ".join(map(str, hidden_axes))
    channel_bins = distribution.by_channel, distribution.channels_per_bin
    panels = [
        Panel(
            "observed − expected",
            build_signed_marks(output_slice, values, colormap),
            key=DIFFERENCES_KEY,
            weight=1.2,
            colormap=colormap,
            subtitle=axis_list and f"the largest along axis {axis_list}",
        ),
        _build_rate_panel("by channel", "index on the last axis", *channel_bins),
        _build_rate_panel("by vector lane", f"flat index mod {len(by_lane)}", by_lane, 1),
    ]
    if by_tie is not None:
        title = "by distance to the rounding boundary"
        panels.append(_build_rate_panel(title, "distance, LSB", by_tie, 0.5 / len(by_tie)))
    return Chart(*panels, height=230)


def _build_rate_panel(title: str, label: str, rates: np.ndarray, bin_width: float) -> Panel:
    is_discrete = bin_width >= 1
    left = np.arange(len(rates)) * bin_width - 0.5 * is_discrete
    mark = Rectangles(left + 0.06 * bin_width, left + 0.94 * bin_width, 0, 100 * rates, ORANGE)
    y_axis = Axis("% that differ", (0, 100 * rates.max() or 100))
    return Panel(title, [mark], Axis(label, integer_ticks=is_discrete), y_axis)
