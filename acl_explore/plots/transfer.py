"""The staircase view: each type's transfer function, over the histogram of its data."""

from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np

from acl_explore.core.analysis.distributions import (
    compute_finite_range,
    compute_histogram,
    compute_staircase,
    subsample_values,
)
from acl_explore.core.case import Case
from acl_explore.core.types.dtypes import QSYMM8, QSYMM8_PER_CHANNEL, TensorType
from acl_explore.core.types.shapes import Shape
from acl_explore.plots.chart import Chart
from acl_explore.plots.palette import BLUE, FOREGROUND, GREY, ORANGE, RED, apply_opacity
from acl_explore.plots.panels import Axis, Line, Mark, Panel, Points, Rectangles
from acl_explore.plots.tensor_panels import CHART_HEIGHT
from acl_explore.plots.text import format_compact
from acl_explore.plots.view_model import CaseViewModel

VALUE_KEY = "value"  # of a panel on which a click selects the element with the nearest exact result

_CLOSE_UP_STEP_COUNT = 4  # on each side of the selected element


def has_staircase(case: Case) -> bool:
    types = *[tensor.type for tensor in case.inputs.values()][:2], case.output
    return case.operator.uses_scales and any(type.dtype.is_quantized for type in types)


def build_staircase_charts(model: CaseViewModel) -> Iterator[Chart]:
    """Plot each tensor's representable range over its data, and the outputs on the ideal steps.

    A tensor with several scales is shown for the channel or block of the selected element.
    """
    case, panels = model.case, []
    exact, codes = model.analysis.exact, model.analysis.result.codes
    regions = case.operator.find_input_regions(case, model.element)
    for name, tensor in list(case.inputs.items())[:2]:
        if tensor.dtype.is_quantized:
            region = regions.get(name) or [range(1)] * len(tensor.shape)
            starts = zip(region, tensor.shape, strict=True)
            element = tuple(min(max(indices.start, 0), size - 1) for indices, size in starts)
            type, index, suffix = _select_group(tensor.type, tensor.shape, element)
            panels.append(_build_range_panel(name + suffix, type, tensor.original[index]))
    if case.operator.is_pointwise and case.operator.is_nonlinear:
        x = np.broadcast_to(next(iter(case.inputs.values())).real, codes.shape)
        axes = Axis("real input"), Axis("output code" if model.error_unit else "output")
        title = case.attrs.get("activation") or case.op
        panels.append(Panel(title, [_build_points(x, codes, 1000)], *axes))
    if case.output.dtype.is_quantized:
        type, index, suffix = _select_group(case.output, case.shape, model.element)
        points = _build_points(exact[index], codes[index], 150)
        selected = float(exact[model.element]), float(codes[model.element])
        panels.append(_build_range_panel("output" + suffix, type, exact[index], points))
        panels.append(_build_close_up_panel(type, exact[index], codes[index], *selected))
    if not panels:
        raise ValueError("the staircase view needs a quantised tensor; this case has none")
    yield Chart(*panels, height=CHART_HEIGHT + 16)


def _select_group(type: TensorType, shape: Shape, element: Shape) -> tuple[TensorType, Any, str]:
    """Return the type, the index and a title suffix for the channel or block of `element`."""
    if type.axis is None:
        return type, (...,), ""
    scale, offset = (
        np.broadcast_to(parameters, shape)[element]
        for parameters in (type.expand_scales(shape), type.expand_offsets(shape))
    )
    axis, size = type.axis % len(shape), type.block_size or 1
    start = element[axis] // size * size
    index = [slice(i, i + 1) if type.block_size else slice(None) for i in element]
    index[axis] = slice(start, start + size)
    suffix = f", block of {list(element)}" if type.block_size else f", channel {start}"
    dtype = QSYMM8 if type.dtype is QSYMM8_PER_CHANNEL else type.dtype
    return TensorType(dtype, float(scale), int(offset)), tuple(index), suffix


def _build_points(x: np.ndarray, y: np.ndarray, max_count: int) -> Points:
    xs, ys = subsample_values(x, max_count), subsample_values(y, max_count)
    return Points(xs, ys, ORANGE, "computed", 4 if x.size > 50 else 6)


def _build_range_panel(title: str, type: TensorType, real: np.ndarray, *marks: Mark) -> Panel:
    data_low, data_high = compute_finite_range(real)
    type_low, type_high = type.to_real([type.dtype.low, type.dtype.high]).tolist()
    # Show the whole representable range, up to 8 times the data's range on each side.
    max_margin = 8 * (data_high - data_low) or np.inf
    low = max(min(data_low, type_low), data_low - max_margin)
    high = min(max(data_high, type_high), data_high + max_margin)
    low, high = low - (high - low) / 25, high + (high - low) / 25
    xs, ys = compute_staircase(type, low, high)
    bottom, top = float(ys[0]), float(max(ys[-1], ys[0] + 1))
    edges, percentages = compute_histogram(real, low, high, 60)
    # The tallest bin is clipped, so that one spike does not flatten the others.
    peak = min(percentages.max(), 1.3 * np.sort(percentages)[-2] or 100) or 1
    heights = bottom + (top - bottom) * np.clip(percentages / peak, 0.012 * (percentages > 0), 1)
    overflows = ((edges[:-1] >= type_high) | (edges[1:] <= type_low)) & (percentages > 0)
    series = (~overflows, apply_opacity(GREY, 0.45), "data"), (overflows, RED, "out of range")
    histogram = [
        Rectangles(edges[:-1][mask], edges[1:][mask], bottom, heights[mask], colour, label)
        for mask, colour, label in series
        if mask.any()
    ]
    margin = (top - bottom) / 30
    return Panel(
        title,
        [*histogram, Line(xs, ys, BLUE), *marks],
        Axis("real value", (low, high)),
        Axis("code", (bottom - margin, top + margin), integer_ticks=not type.dtype.is_float),
        key=VALUE_KEY if marks else "",
        subtitle=f"representable: {format_compact(type_low)} to {format_compact(type_high)}",
    )


def _build_close_up_panel(
    type: TensorType, exact: np.ndarray, codes: np.ndarray, selected_exact: float, code: float
) -> Panel:
    centre, step = float(np.nan_to_num(selected_exact, posinf=0, neginf=0)), type.scale
    if type.dtype.is_float:
        info = ml_dtypes.finfo(type.dtype.storage)
        magnitude = max(abs(np.nan_to_num(code)), float(info.smallest_normal))
        step *= 2.0 ** (np.frexp(magnitude)[1] - 1 - info.nmant)
    low, high = centre - _CLOSE_UP_STEP_COUNT * step, centre + _CLOSE_UP_STEP_COUNT * step
    is_visible = (exact >= low) & (exact <= high)
    marks: list[Mark] = [
        Line(*compute_staircase(type, low, high), BLUE, "nearest"),
        _build_points(exact[is_visible], codes[is_visible], 400),
        Points(selected_exact, code, FOREGROUND, size=7),
    ]
    axes = Axis("exact result", (low, high)), Axis("code", integer_ticks=not type.dtype.is_float)
    subtitle = f"one step is {format_compact(step)}"
    return Panel("output, close up", marks, *axes, VALUE_KEY, subtitle=subtitle)
