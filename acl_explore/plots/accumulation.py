"""Views of a sum: one element's window, and the bits that the accumulator needs."""

import math
from collections.abc import Iterator

import numpy as np

from acl_explore.core.analysis.accumulator import compute_headroom
from acl_explore.core.analysis.distributions import compute_finite_range
from acl_explore.core.recipes.step import Detail
from acl_explore.core.types.shapes import Shape
from acl_explore.plots.chart import Chart
from acl_explore.plots.palette import (
    BLUE,
    ORANGE,
    PINK,
    RED,
    TRANSLUCENT_GREY,
    Colormap,
    apply_opacity,
    parse_rgba,
)
from acl_explore.plots.panels import Axis, Image, Line, Mark, Panel, bars
from acl_explore.plots.tensor_panels import (
    ELEMENT_KEY,
    arrange_panels,
    create_grey_colormap,
    create_strip_chart,
)
from acl_explore.plots.view_model import CaseViewModel

MAX_COLUMN_COUNT = 24  # of annotated cells in one chart
_MAX_ROW_COUNT = 6


def build_window_charts(model: CaseViewModel) -> Iterator[Chart]:
    """Plot the inputs, weights and products of the selected element, padding included."""
    details = [detail for step in model.trace for detail in step.details if np.ndim(detail.value)]
    if not details:
        raise ValueError(f"{model.case.op} on {model.runtime} has no window in its trace")
    indices, tile_labels = _tile_indices(details[0].value.shape)
    for detail in details:
        x_axis = Axis(ticks=tile_labels if detail is details[-1] else {})
        yield create_strip_chart(_build_detail_panel(model, detail, indices, x_axis), len(indices))


def _tile_indices(shape: Shape) -> tuple[np.ndarray, dict[float, str]]:
    """Arrange a window's flat indices in a matrix, with -1 for a gap, and label each tile.

    Each channel of each depth is a tile. A window with only channels is wrapped into rows.
    """
    indices = np.arange(math.prod(shape)).reshape(shape)
    if len(shape) == 2:
        return indices, {}
    if math.prod(shape[:-1]) == 1:
        column_count = min(indices.size, 16)
        padded = np.pad(indices.ravel(), (0, -indices.size % column_count), constant_values=-1)
        return padded.reshape(-1, column_count)[:_MAX_ROW_COUNT], {}
    *_, row_count, column_count, channel_count = shape
    depths, gap = indices.reshape(-1, *shape[-3:]), np.full((row_count, 1), -1)
    max_tile_count = max(MAX_COLUMN_COUNT // (column_count + 1), 1)
    tiles = list(np.ndindex(channel_count, len(depths)))[:max_tile_count]
    matrix = np.hstack([part for c, d in tiles for part in (depths[d, ..., c], gap)])[:, :-1]
    labels = (f"depth {d}, " * (len(shape) > 3) + f"channel {c}" for c, d in tiles)
    centres = np.arange(len(tiles)) * (column_count + 1) + (column_count - 1) / 2
    return matrix, dict(zip(centres.tolist(), labels, strict=True))


def _build_detail_panel(
    model: CaseViewModel, detail: Detail, indices: np.ndarray, x_axis: Axis
) -> Panel:
    values, is_cell = np.asarray(detail.value), indices >= 0
    cells = values.flat[indices]
    tensors = dict(zip(("window", "weights"), model.case.inputs.values(), strict=False))
    if detail.name in tensors:
        colormap = create_grey_colormap(tensors[detail.name].dtype, cells)
    else:
        colormap = Colormap.create_diverging(max(map(abs, compute_finite_range(cells))) or 1)
    pixels = colormap.map_to_rgba(cells)
    title_parts = [detail.name, detail.formula, "×".join(map(str, values.shape))]
    if is_cell.sum() < values.size:
        title_parts[-1] += f", of which {is_cell.sum()} are shown"
    if detail.padding is not None and detail.padding.any():
        pixels[np.broadcast_to(detail.padding, values.shape).flat[indices]] = parse_rgba(PINK)
        title_parts.append("pink is padding")
    pixels[~is_cell] = 0
    image = Image(pixels, values=np.ma.masked_where(~is_cell, cells))
    return Panel(" · ".join(filter(None, title_parts)), [image], x_axis, max_cell_size=(56, 20))


def build_accumulator_charts(model: CaseViewModel) -> Iterator[Chart]:
    """Plot the bits that each sum needs, and the worst case for these weights."""
    output_slice = model.output_slice
    sums, bit_counts, worst_case = compute_headroom(model.case, model.case.recipe(model.runtime))
    max_bit_count = int(bit_counts.max())
    widths = np.arange(1, max(32, max_bit_count, worst_case) + 1)
    counts = np.bincount(bit_counts.ravel(), minlength=len(widths) + 1)[1:]
    top, overflow_count = 1.1 * counts.max(), int(counts[32:].sum())
    heights = np.where(counts > 0, np.maximum(counts, top / 60), 0)  # a count of 1 stays visible
    overflow_label = f"overflows int32: {overflow_count:,}" if overflow_count else ""
    marks: list[Mark] = [
        bars(heights * (widths <= 32), BLUE, "this input", x=widths),
        bars(heights * (widths > 32), RED, overflow_label, x=widths),
        Line([worst_case + 0.5] * 2, [0, top], ORANGE, f"worst-case input: {worst_case}", True),
        Line([32.5] * 2, [0, top], RED, "int32"),
    ]
    cells = output_slice.extract_max_pooled(bit_counts)
    colours = apply_opacity(BLUE, 0), BLUE
    colormap = Colormap(max(max_bit_count - 8, 1), max_bit_count, colours, "bits")
    image = output_slice.build_image(colormap.map_to_rgba(cells), cells)
    yield from arrange_panels(
        Panel(
            "bits needed" + output_slice.label,
            [image, *output_slice.build_cursor()],
            key=ELEMENT_KEY,
            colormap=colormap,
            subtitle="including the sign bit",
        ),
        Panel(
            f"{max_bit_count} of 32 bits used",
            marks,
            Axis("bits", (0.5, len(widths) + 1), ticks={n: str(n) for n in (1, 8, 16, 24, 32)}),
            Axis("sums", (0, top), integer_ticks=True),
            weight=2.6,
            subtitle=f"the sums range from {sums.min():,} to {sums.max():,}",
        ),
    )
    yield _build_register_chart(
        model.element, int(sums[model.element]), int(bit_counts[model.element])
    )


def _build_register_chart(element: Shape, total: int, bit_count: int) -> Chart:
    bits = np.array([list(map(int, np.binary_repr(total % 2**32, 32)))])
    is_significant = (np.arange(32, 0, -1) <= bit_count)[None, :, None]
    pixels = np.where(is_significant, parse_rgba(BLUE), parse_rgba(TRANSLUCENT_GREY))
    title = f"the exact sum at {list(element)} is {total:,}: {bit_count} bits"
    return create_strip_chart(Panel(title, [Image(pixels, values=bits)], max_cell_size=(30, 22)), 1)
