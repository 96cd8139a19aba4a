"""Panels that show a tensor slice as an image, and their arrangement in charts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from acl_explore.core.analysis.distributions import compute_finite_range
from acl_explore.core.types.dtypes import DType
from acl_explore.core.types.tensor import Tensor
from acl_explore.plots.chart import Chart
from acl_explore.plots.layout import CHART_WIDTH, compute_strip_height
from acl_explore.plots.palette import Colormap
from acl_explore.plots.panels import SPACER, Mark, Panel
from acl_explore.plots.tensor_slices import MAX_STRIP_ASPECT_RATIO, TensorSlice
from acl_explore.plots.text import LINE_HEIGHT

ELEMENT_KEY = "element"  # of a panel on which a click selects an output element
CHART_HEIGHT = 230


def create_grey_colormap(dtype: DType, *arrays: np.ndarray) -> Colormap:
    """Span all of an integer type of up to 8 bits, so that unused range shows; else the data."""
    if not dtype.is_float and dtype.high - dtype.low < 256:
        return Colormap(dtype.low, dtype.high)
    limits = [0.0, *(limit for array in arrays for limit in compute_finite_range(array))]
    return Colormap(min(limits), max(limits))


def build_tensor_panel(
    title: str,
    tensor: Tensor,
    tensor_slice: TensorSlice,
    marks: Sequence[Mark] = (),
    colormap: Colormap | None = None,
    **options: Any,
) -> Panel:
    """Show a tensor's codes in grey or, if it has three channels, as RGB."""
    if tensor_slice.is_rgb:
        channels = [c.extract_subsampled(tensor.codes) for c in tensor_slice.split_channels()]
        codes, cell_values = np.dstack(channels), None
    else:
        codes = cell_values = tensor_slice.extract_subsampled(tensor.codes)
        title += tensor_slice.label
    colormap = colormap or create_grey_colormap(tensor.dtype, codes)
    image = tensor_slice.build_image(colormap.normalize_values(codes), cell_values)
    options.setdefault("subtitle", f"{tensor.dtype} {tensor.shape}")
    return Panel(title, [image, *marks], colormap=colormap, **options)


def create_strip_chart(panel: Panel, row_count: float) -> Chart:
    """Return a chart of one image with a `max_cell_size`, just high enough for its rows."""
    return Chart(panel, height=compute_strip_height(panel, row_count))


def arrange_panels(*panels: Panel, height: int = CHART_HEIGHT) -> Iterator[Chart]:
    """Put `panels` in one row, unless every image is wide and flat: then stack the images."""
    edges = {index: panel.image.edges for index, panel in enumerate(panels) if panel.image}
    sizes = {i: (bottom - top, right - left) for i, (left, right, bottom, top) in edges.items()}
    aspects = [rows / columns for rows, columns in sizes.values() if columns > 1]
    max_aspect = max(aspects, default=max(rows for rows, _ in sizes.values()))
    if max_aspect > MAX_STRIP_ASPECT_RATIO:
        if len(sizes) == len(panels):
            image_height = max_aspect * CHART_WIDTH / sum(panel.weight for panel in panels)
            height = min(height, round(image_height) + 6 * LINE_HEIGHT)
        yield Chart(*panels, height=height)
        return
    if plots := [panel for panel in panels if not panel.image]:
        yield Chart(*plots, *[SPACER] * (len(plots) == 1), height=180)
    for index, (row_count, _) in sizes.items():
        panel = panels[index]
        strip = replace(
            panel,
            title=" · ".join(filter(None, [panel.title, panel.subtitle])),
            subtitle="",
            colormap=panel.colormap if row_count > 1 else None,  # one row shows its values
            max_cell_size=(56, min(26, 110 / row_count)),
        )
        yield create_strip_chart(strip, row_count)
