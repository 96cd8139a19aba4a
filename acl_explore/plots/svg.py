"""The SVG renderer. Its output is resolution-independent and inherits the page's text colour."""

import base64
import io
import json
from collections.abc import Iterator
from html import escape

import numpy as np
import PIL.Image

from acl_explore.plots.axes import AxisTransform
from acl_explore.plots.layout import CHART_WIDTH, PanelLayout, compute_layout
from acl_explore.plots.palette import GREY, TRANSLUCENT_GREY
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


def render_svg(chart: PanelRow) -> str:
    content = "".join(part for layout in compute_layout(chart) for part in _render_panel(layout))
    view_box = f'viewBox="0 0 {CHART_WIDTH} {chart.height}"'
    return f'<svg {view_box} role="group" aria-label="{escape(repr(chart)[1:-1])}">{content}</svg>'


def _render_panel(layout: PanelLayout) -> Iterator[str]:
    panel, x, y = layout[:3]
    box = f"{x.start:.1f} {y.end:.1f} {x.end - x.start:.1f} {y.start - y.end:.1f}"
    bounds = 'x="{}" y="{}" width="{}" height="{}"'.format(*box.split())
    for index, line in enumerate(layout.title_lines):
        position = f'x="{layout.left:.1f}" y="{13 + LINE_HEIGHT * index}"'
        yield f'<text class="ax-title" {position}>{escape(line)}</text>'
    for mark in (*_build_axis_marks(layout), *layout.annotations):
        yield _render_mark(mark, stack_coordinates(mark))
    if y.axis.label:
        centre = f"{x.start - y.tick_label_width - 6:.1f} {(y.start + y.end) / 2:.1f}"
        style = f'transform="translate({centre}) rotate(-90)" text-anchor="middle" fill="{GREY}"'
        yield f'<text {style} font-size="11">{escape(y.axis.label)}</text>'
    yield f'<svg {bounds} viewBox="{box}">'  # a nested <svg> clips its content
    yield from (_render_mark(mark, _transform_mark(mark, x, y)) for mark in layout.marks)
    yield "</svg>"
    if panel.key:
        limits = json.dumps([[float(t.first), float(t.last), t.axis.log] for t in (x, y)])
        target = f'data-key="{escape(panel.key)}" data-axes="{limits}" tabindex="0"'
        yield f'<rect {bounds} fill="transparent" {target}/>'


def _build_axis_marks(layout: PanelLayout) -> Iterator[Mark]:
    x, y = layout.x, layout.y
    x_ticks, y_ticks = x.to_pixels(np.array([*x.ticks])), y.to_pixels(np.array([*y.ticks]))
    if layout.panel.image:
        yield Rectangles(x.start, x.end, y.start, y.end, TRANSLUCENT_GREY)
        if not (x.ticks or y.ticks):
            return
    else:
        yield Rectangles(x.start, x.end, y_ticks - 0.5, y_ticks + 0.5, TRANSLUCENT_GREY)
        yield Rectangles(x.start, x.end, y.start, y.start + 1 * bool(x.ticks), GREY)
    yield Rectangles(x_ticks - 0.5, x_ticks + 0.5, y.start, y.start + 4, GREY)
    yield Labels(x_ticks, y.start + 12, [*x.ticks.values()], GREY)
    yield Labels(x.start - 6, y_ticks, [*y.ticks.values()], GREY, "end")
    if x.axis.label:
        yield Labels((x.start + x.end) / 2, y.start + 10 + 17 * bool(x.ticks), [x.axis.label], GREY)


def _transform_mark(mark: Mark, x: AxisTransform, y: AxisTransform) -> np.ndarray:
    coordinates = stack_coordinates(mark)
    half = len(coordinates) // 2
    return np.concatenate([x.to_pixels(coordinates[:half]), y.to_pixels(coordinates[half:])])


def _render_mark(mark: Mark, pixel_coordinates: np.ndarray) -> str:
    points = pixel_coordinates.T.round(1)
    is_finite = np.isfinite(points).all(axis=1)
    rows = points[is_finite].tolist()
    match mark:
        case Rectangles(colour=colour):
            path = "".join(f"M{x0} {y0}H{x1}V{y1}H{x0}z" for x0, x1, y0, y1 in rows)
            stroke = f'fill="none" stroke-width="1.6" stroke="{colour}"'
            return f'<path d="{path}" ' + (stroke if mark.outline else f'fill="{colour}"') + "/>"
        case Line(colour=colour, width=width):
            commands = np.where(np.r_[False, is_finite[:-1]], "L", "M")[is_finite]
            path = "".join(f"{c}{x} {y}" for c, (x, y) in zip(commands, rows, strict=True))
            dash = ' stroke-dasharray="4 3"' * mark.dashed
            return f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width}"{dash}/>'
        case Points(colour=colour, size=size):
            path = "".join(f"M{x} {y}h0" for x, y in rows)
            return (
                f'<path d="{path}" stroke="{colour}" stroke-width="{size}" stroke-linecap="round"/>'
            )
        case Labels(colour=colour, anchor=anchor, size=size):
            texts = (text for text, finite in zip(mark.texts, is_finite, strict=True) if finite)
            content = "".join(
                f'<text x="{x}" y="{y}" dy=".35em">{escape(text)}</text>'
                for (x, y), text in zip(rows, texts, strict=True)
            )
            return f'<g fill="{colour}" text-anchor="{anchor}" font-size="{size}">{content}</g>'
        case Image(pixels=pixels):
            left, right, bottom, top = rows[0]
            bounds = f'x="{left}" y="{top}" width="{right - left:.1f}" height="{bottom - top:.1f}"'
            is_magnified = right - left > 2 * pixels.shape[1]
            style = 'preserveAspectRatio="none"' + ' class="ax-cells"' * is_magnified
            return f'<image {bounds} {style} href="{_encode_data_url(pixels, is_magnified)}"/>'


def _encode_data_url(pixels: np.ndarray, is_magnified: bool) -> str:
    """Use JPEG for an opaque image that is not magnified: a tenth of PNG's time and size."""
    image_format = "png" if is_magnified or pixels.shape[2:] == (4,) else "jpeg"
    file = io.BytesIO()
    PIL.Image.fromarray(pixels).save(
        file, image_format, compress_level=1, quality=88, subsampling=0
    )
    return f"data:image/{image_format};base64,{base64.b64encode(file.getvalue()).decode()}"
