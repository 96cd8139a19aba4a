"""The matplotlib renderer. It does not use pyplot, so it has no global state."""

import io
from typing import Any

import numpy as np
import PIL.Image
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from acl_explore.plots.layout import CHART_WIDTH, PanelLayout, compute_layout
from acl_explore.plots.palette import FOREGROUND, GREY, TRANSLUCENT_GREY
from acl_explore.plots.panels import (
    Image,
    Labels,
    Line,
    Mark,
    PanelRow,
    Points,
    Rectangles,
    stack_coordinates,
)
from acl_explore.plots.text import LINE_HEIGHT

_DPI = 100
_POINTS_PER_PIXEL = 72 / _DPI
_FONT_SCALE = 0.92 * _POINTS_PER_PIXEL  # DejaVu is wider than a browser's default font
_ALIGNMENTS = {"start": "left", "middle": "center", "end": "right"}
_TEXT_COLOUR = "#212121"
_PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


class NotebookFigure(Figure):
    """A Figure that a notebook displays even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        canvas, file = FigureCanvasAgg(self), io.BytesIO()
        canvas.draw()
        image = PIL.Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        image.save(file, "png", compress_level=4)
        return file.getvalue()


def render_figure(*rows: PanelRow | str) -> NotebookFigure:
    """Stack charts and text blocks. Each panel is an Axes; the last Axes holds the annotations."""
    heights = [
        LINE_HEIGHT * (row.count("\n") + 1) + 6 if isinstance(row, str) else row.height
        for row in rows
    ]
    total_height, top = sum(heights), 0
    figure = NotebookFigure((CHART_WIDTH / _DPI, total_height / _DPI), _DPI, facecolor="white")
    figure.set_layout_engine("none")  # overrides rcParams: compute_layout sets every position
    annotations: list[tuple[Mark, int]] = []
    for row, height in zip(rows, heights, strict=True):
        if isinstance(row, str):
            font: dict[str, Any] = {
                "family": "monospace",
                "size": 12 * _FONT_SCALE,
                "linespacing": 1.35,
            }
            baseline = 1 - (top + 4) / total_height
            figure.text(
                2 / CHART_WIDTH, baseline, row, va="top", color=_TEXT_COLOUR, **font, **_PLAIN_TEXT
            )
        else:
            for layout in compute_layout(row):
                x, y = layout.x, layout.y
                box = x.start, total_height - top - y.start, x.end - x.start, y.start - y.end
                axes = figure.add_axes(tuple(np.divide(box, [CHART_WIDTH, total_height] * 2)))
                _draw_panel(axes, layout)
                annotations += [(mark, top) for mark in layout.annotations]
        top += height
    overlay = figure.add_axes((0, 0, 1, 1), label="annotations", navigate=False, autoscale_on=False)
    overlay.set(xlim=(0, CHART_WIDTH), ylim=(total_height, 0))
    overlay.set_axis_off()
    for mark, top in annotations:
        _draw_mark(overlay, mark, top)
    return figure


def _draw_panel(axes: Axes, layout: PanelLayout) -> None:
    x, y, is_image = layout.x, layout.y, bool(layout.panel.image)
    axes.set_autoscale_on(False)
    for mark in layout.marks:
        _draw_mark(axes, mark)
    title_baseline = 13 + LINE_HEIGHT * (len(layout.title_lines) - 1)
    axes.set_title(
        "\n".join(layout.title_lines),
        loc="left",
        x=(layout.left - x.start) / (x.end - x.start),
        y=1,
        pad=(y.end - title_baseline) * _POINTS_PER_PIXEL,
        fontsize=12 * _FONT_SCALE,
        weight="bold",
        color=_TEXT_COLOUR,
        **_PLAIN_TEXT,
    )
    axes.set_facecolor(TRANSLUCENT_GREY if is_image else "none")
    font: dict[str, Any] = _PLAIN_TEXT | {"fontsize": 11 * _FONT_SCALE}
    for name, transform, axis in (("x", x, axes.xaxis), ("y", y, axes.yaxis)):
        if transform.axis.log:
            axes.set(**{f"{name}scale": "log"})
            axis.minorticks_off()
        axis.set_visible(bool(transform.ticks or transform.axis.label))
        if axis.get_visible():
            axis.set_tick_params(colors=GREY, length=3 * (name == "x"), pad=2)
            axis.set_ticks([*transform.ticks], [*transform.ticks.values()], **font)
            axis.set_label_text(transform.axis.label, color=GREY, **font)
            axis.labelpad = 2
    axes.set(xlim=(x.first, x.last), ylim=(y.first, y.last), axisbelow=True)
    axes.spines[:].set(visible=False, color=GREY)
    axes.spines["bottom"].set_visible(bool(x.ticks) and not is_image)
    if not is_image:
        axes.grid(axis="y", color=GREY, alpha=0.15)


def _draw_mark(axes: Axes, mark: Mark, y_offset: float = 0) -> None:
    coordinates = stack_coordinates(mark)
    half = len(coordinates) // 2
    xs, ys = coordinates[:half], coordinates[half:] + y_offset
    style: dict[str, Any] = {"zorder": 2}  # equal for all marks, so they are drawn in list order
    if isinstance(mark, Image):
        extent: Any = np.concatenate([*xs, *ys])
        style |= {"cmap": "gray", "vmin": 0, "vmax": 255}
        axes.imshow(mark.pixels, extent=extent, aspect="auto", origin="upper", **style)
        return
    style["color"] = _TEXT_COLOUR if mark.colour == FOREGROUND else mark.colour
    match mark:
        case Rectangles(outline=outline):
            corners: Any = np.transpose([np.repeat(xs, 2, axis=0), [*ys, *ys[::-1]]])
            polygons = PolyCollection(corners, linewidth=1.6 * _POINTS_PER_PIXEL * outline, **style)
            polygons.set(label=mark.label, facecolor="none" if outline else style["color"])
            axes.add_collection(polygons, autolim=False)
        case Line(width=width):
            style |= {"linewidth": width * _POINTS_PER_PIXEL, "label": mark.label}
            axes.plot(*xs, *ys, "--" if mark.dashed else "-", **style)
        case Points(size=size):
            axes.plot(*xs, *ys, "o", ms=size * _POINTS_PER_PIXEL, mew=0, label=mark.label, **style)
        case Labels(anchor=anchor, size=size):
            style |= {"ha": _ALIGNMENTS[anchor], "va": "center", "size": size * _FONT_SCALE}
            for x, y, text in zip(*xs, *ys, mark.texts, strict=True):
                axes.text(x, y, text, **style, **_PLAIN_TEXT)
