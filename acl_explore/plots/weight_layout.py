"""The memory layout of a fixed weight format."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.types.weight_formats import WeightFormat
from acl_explore.plots.accumulation import MAX_COLUMN_COUNT
from acl_explore.plots.chart import Chart
from acl_explore.plots.palette import GREY, SERIES_COLOURS, apply_opacity, parse_rgba
from acl_explore.plots.panels import Axis, Image, Labels, Mark, Panel, Rectangles
from acl_explore.plots.tensor_panels import create_strip_chart
from acl_explore.plots.view_model import CaseViewModel


def build_weight_charts(model: CaseViewModel) -> Iterator[Chart]:
    """Plot the memory offset that the case's `weight_format` gives each weight."""
    case = model.case
    if "weight_format" not in case.attrs:
        raise ValueError(f"{case.op} has no weight_format attribute")
    if case.shape_error:
        raise ValueError(case.shape_error)
    shape = case.inputs["weights"].shape[:: -1 if case.attrs["transposed"] else 1]
    yield from build_weight_format_charts(case.attrs["weight_format"] or "OHWI", shape)


def build_weight_format_charts(name: str, shape: tuple[int, ...]) -> Iterator[Chart]:
    weight_format = WeightFormat(name)
    source_indices = weight_format.sources(shape)
    group_count, block_count, group_size, block_size = source_indices.shape
    padded_shape = group_count * group_size, block_count * block_size
    offsets = weight_format.restore(np.arange(source_indices.size), padded_shape)
    offsets = offsets[: min(max(2 * group_size, 8), 16), :MAX_COLUMN_COUNT]
    rows, columns = np.mgrid[: offsets.shape[0], : offsets.shape[1]]
    is_padding = source_indices.flat[offsets] < 0
    colours = [apply_opacity(colour, 0.4) for colour in (*SERIES_COLOURS[:4], GREY)]
    palette = np.array([parse_rgba(colour) for colour in colours])
    marks: list[Mark] = [Image(palette[np.where(is_padding, -1, rows % 4)], values=offsets)]
    if group_size > 1:
        left, top = (x[::group_size, ::block_size].ravel() - 0.5 for x in (columns, rows))
        marks.append(Rectangles(left, left + block_size, top, top + group_size, GREY, outline=True))
    subtitle = (
        f"{shape[0]}×{shape[1]} weights, in blocks of {group_size} outputs × {block_size} inputs"
    )
    panel = Panel(
        f"{weight_format.name}: the memory offset of each weight",
        marks,
        Axis("input channel", integer_ticks=True),
        Axis("output channel", integer_ticks=True),
        legend=[("zero padding", colours[-1])] * bool(is_padding.any()),
        subtitle=subtitle + "; the top left corner" * (offsets.size < source_indices.size),
        max_cell_size=(44, 23),
    )
    yield create_strip_chart(panel, len(offsets))

    leading = source_indices.ravel()[:MAX_COLUMN_COUNT]
    outputs, inputs = np.divmod(leading, shape[1])
    labels = [f"{o},{i}" if o >= 0 else "0" for o, i in zip(outputs, inputs, strict=True)]
    image = Image(palette[np.where(leading < 0, -1, outputs % 4)][None])
    marks = [image, Labels(np.arange(len(leading)), 0, labels)]
    title = "memory from offset 0, as (output, input)"
    yield create_strip_chart(Panel(title, marks, max_cell_size=(44, 26)), 1)
