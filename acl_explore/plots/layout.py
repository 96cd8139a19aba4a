"""The position of everything in a chart, in pixels from its top left corner."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from acl_explore.plots.axes import AxisTransform, build_axis_transform
from acl_explore.plots.palette import FOREGROUND, GREY, TRANSLUCENT_GREY, Colormap, apply_opacity
from acl_explore.plots.panels import (
    Axis,
    Image,
    Labels,
    Line,
    Mark,
    Panel,
    PanelRow,
    Points,
    Rectangles,
)
from acl_explore.plots.text import (
    CHARACTER_WIDTH,
    LINE_HEIGHT,
    format_compact,
    truncate_text,
    wrap_text,
)

CHART_WIDTH = 940  # a notebook's output in a 1366-pixel window, with the file browser open
_PANEL_GAP = 18
_GRID_COLOUR = apply_opacity(GREY, 0.3)
_MAX_ASPECT_RATIO = 3  # a more elongated image is stretched
_BOLD_WIDTH_RATIO = 1.2  # of a title's characters to CHARACTER_WIDTH


class PanelLayout(NamedTuple):
    panel: Panel
    x: AxisTransform
    y: AxisTransform
    left: float  # of the title and the legend
    title_lines: list[str]
    annotations: list[Mark]  # subtitle, legend and colour bar, in pixels
    marks: Sequence[Mark]  # the panel's, with an image's grid and cell values


def compute_strip_height(panel: Panel, row_count: float) -> int:
    """Return the height of a chart that holds only `panel`, an image with a `max_cell_size`."""
    assert panel.max_cell_size
    x, width = panel.x or Axis(ticks={}), CHART_WIDTH - 4
    line_count = sum(map(len, _wrap_header(panel, width))) + _count_footer_lines(panel, width)
    text_height = LINE_HEIGHT * (line_count + bool(x.label)) + 18 * (x.ticks != {})
    return math.ceil(row_count * panel.max_cell_size[1] + 14 + text_height)


def compute_layout(chart: PanelRow) -> list[PanelLayout]:
    panels = chart.panels
    total_width = CHART_WIDTH - _PANEL_GAP * (len(panels) - 1) - 4
    widths = [total_width * panel.weight / sum(p.weight for p in panels) for panel in panels]
    header_lines = max(
        sum(map(len, header)) for header in map(_wrap_header, panels, widths, strict=True)
    )
    top = 6 + LINE_HEIGHT * max(header_lines, 1)
    bottom = (
        chart.height - LINE_HEIGHT * max(map(_count_footer_lines, panels, widths, strict=True)) - 8
    )
    layouts, left = [], 2.0
    for panel, width in zip(panels, widths, strict=True):
        layouts.append(_compute_panel_layout(panel, left, width, top, bottom))
        left += width + _PANEL_GAP
    return layouts


def _wrap_header(panel: Panel, width: float) -> tuple[list[str], list[str]]:
    return wrap_text(panel.title, width / _BOLD_WIDTH_RATIO), wrap_text(panel.subtitle, width)


def _count_footer_lines(panel: Panel, width: float) -> int:
    return len(_wrap_legend(panel, width)) + bool(panel.colormap)


def _compute_panel_layout(
    panel: Panel, panel_left: float, width: float, top: float, bottom: float
) -> PanelLayout:
    x = build_axis_transform(panel, 0, width / 50)
    y = build_axis_transform(panel, 1, (bottom - top) / 42)
    x_axis_height = 18 * bool(x.ticks) + LINE_HEIGHT * bool(x.axis.label)
    left = panel_left + y.tick_label_width + LINE_HEIGHT * bool(y.axis.label)
    right = panel_left + width - 10 * bool(x.ticks)
    bottom -= x_axis_height
    marks = list(panel.marks)
    if image := panel.image:
        column_count, row_count = abs(x.last - x.first), abs(y.last - y.first)
        if panel.max_cell_size:
            right = min(right, left + column_count * panel.max_cell_size[0])
            bottom = min(bottom, top + row_count * panel.max_cell_size[1])
        else:
            aspect = min(max(column_count / row_count, 1 / _MAX_ASPECT_RATIO), _MAX_ASPECT_RATIO)
            image_width = min(right - left, (bottom - top) * aspect)
            right, bottom = left + image_width, top + image_width / aspect
        border = Rectangles(*image.edges, _GRID_COLOUR, outline=True)
        marks[1:1] = border, *_build_cell_marks(image, right - left, bottom - top)
    annotations = list(_build_footer(panel, panel_left, width, bottom + x_axis_height + 14))
    title_lines, subtitle_lines = _wrap_header(panel, width)
    if subtitle_lines:
        line_centres = 11 + LINE_HEIGHT * (len(title_lines) + np.arange(len(subtitle_lines)))
        annotations.append(Labels(panel_left, line_centres, subtitle_lines, GREY, "start"))
    x, y = x._replace(start=left, end=right), y._replace(start=bottom, end=top)
    return PanelLayout(panel, x, y, panel_left, title_lines, annotations, marks)


def _build_cell_marks(image: Image, image_width: float, image_height: float) -> Iterator[Mark]:
    """Yield the grid lines and the cell values, if the cells are large enough for them."""
    row_count, column_count = image.pixels.shape[:2]
    width, height = image_width / column_count, image_height / row_count
    if min(width, height) < 8 or image.extent:
        return
    xs, ys = np.arange(0.5, column_count - 1), np.arange(0.5, row_count - 1)
    yield Rectangles(xs - 0.5 / width, xs + 0.5 / width, -0.5, row_count - 0.5, _GRID_COLOUR)
    yield Rectangles(-0.5, column_count - 0.5, ys - 0.5 / height, ys + 0.5 / height, _GRID_COLOUR)
    if image.values is None:
        return
    y, x = np.nonzero(~np.ma.getmaskarray(image.values))
    values = np.asarray(image.values)[y, x].tolist()
    texts = np.array([format_compact(v) if isinstance(v, float) else str(v) for v in values], str)
    font_size = min(12, (width - 3) / (0.62 * max(map(len, texts), default=1)))
    if font_size < 7:
        return
    backgrounds = np.atleast_3d(image.pixels)[y, x]
    colours = np.where(backgrounds[:, :3].mean(axis=1) < 125, "#ffffff", "#000000")
    if backgrounds.shape[1] == 4:
        colours = np.where(backgrounds[:, 3] < 200, FOREGROUND, colours)
    for colour in np.unique(colours):
        mask = colours == colour
        yield Labels(x[mask], y[mask], texts[mask].tolist(), str(colour), size=round(font_size, 1))


def _wrap_legend(panel: Panel, width: float) -> list[list[tuple[float, str, str]]]:
    """Return the (x offset, label, colour) of each entry, line by line."""
    entries = [
        (m.label, m.colour) for m in panel.marks if isinstance(m, Rectangles | Line | Points)
    ]
    lines: list[list[tuple[float, str, str]]] = []
    offset = math.inf
    for label, colour in dict([*entries, *panel.legend]).items():
        if label:
            if offset + 14 + CHARACTER_WIDTH * len(label) > width:
                lines.append([])
                offset = 0
            lines[-1].append((offset, truncate_text(label, width - 14), colour))
            offset += 28 + CHARACTER_WIDTH * len(label)
    return lines


def _build_footer(panel: Panel, left: float, width: float, y: float) -> Iterator[Mark]:
    if panel.colormap:
        yield from _build_colour_bar(panel.colormap, left, width, y)
        y += LINE_HEIGHT
    for line in _wrap_legend(panel, width):
        for offset, label, colour in line:
            yield Rectangles(left + offset, left + offset + 10, y + 5, y - 5, colour)
            yield Labels(left + offset + 14, y, [label], anchor="start")
        y += LINE_HEIGHT


def _build_colour_bar(colormap: Colormap, left: float, width: float, y: float) -> Iterator[Mark]:
    unit = colormap.unit.removesuffix("s") if colormap.high == 1 else colormap.unit
    low, high = format_compact(colormap.low), f"{format_compact(colormap.high)} {unit}".strip()
    start = left + CHARACTER_WIDTH * len(low) + 8
    end = min(start + 90, left + width - CHARACTER_WIDTH * len(high) - 8)
    gradient = colormap.map_to_rgba(np.linspace(colormap.low, colormap.high, 64)[None])
    yield Labels(left, y, [low], anchor="start")
    yield Rectangles(start, end, y + 4, y - 4, TRANSLUCENT_GREY)
    yield Image(gradient, (start, end, y + 4, y - 4))
    yield Labels(end + 6, y, [high], anchor="start")
