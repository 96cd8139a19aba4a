"""Views of whole tensors: the result with its saturation, and the difference of two outputs."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.analysis.saturation import SaturationStatus
from acl_explore.core.operator_schema import Region
from acl_explore.core.runtime_comparison import RuntimeComparison
from acl_explore.core.text_formatting import format_share
from acl_explore.plots.chart import Chart
from acl_explore.plots.palette import BLUE, GREEN, PINK, RED, Colormap, parse_rgba
from acl_explore.plots.panels import Axis, Mark, Panel, Rectangles
from acl_explore.plots.tensor_panels import (
    CHART_HEIGHT,
    ELEMENT_KEY,
    arrange_panels,
    build_tensor_panel,
    create_grey_colormap,
)
from acl_explore.plots.tensor_slices import TensorSlice, build_outline
from acl_explore.plots.text import LINE_HEIGHT
from acl_explore.plots.view_model import CaseViewModel

_MAX_GROUP_COUNT = 6
_SATURATION_STYLES = {
    SaturationStatus.HIGH: ("high", RED),
    SaturationStatus.LOW: ("low", BLUE),
    SaturationStatus.WRAPPED_HIGH: ("wrapped high", PINK),
    SaturationStatus.WRAPPED_LOW: ("wrapped low", GREEN),
}


def build_result_charts(model: CaseViewModel) -> Iterator[Chart]:
    """Plot the inputs, the result, and the elements that saturated or wrapped."""
    case, result, output_slice = model.case, model.analysis.result, model.output_slice
    regions = case.operator.find_input_regions(case, model.element)
    names = [name for name in case.inputs if name != "bias"][:2]
    cursor = output_slice.build_cursor()
    yield from arrange_panels(
        *(_build_input_panel(model, name, regions.get(name)) for name in names),
        build_tensor_panel("result", result, output_slice, cursor, key=ELEMENT_KEY),
        _build_saturation_panel(model),
    )


def _build_input_panel(model: CaseViewModel, name: str, region: Region | None) -> Panel:
    """Show a slice through the `region` that the selected element reads, and outline it."""
    tensor = model.case.inputs[name]
    key = ELEMENT_KEY if tensor.shape == model.case.shape else ""
    if region is None or not all(region):
        return build_tensor_panel(name, tensor, TensorSlice(tensor.shape), key=key)
    centre = [
        min(max(indices[len(indices) // 2], 0), size - 1)
        for indices, size in zip(region, tensor.shape, strict=True)
    ]
    input_slice = TensorSlice(tensor.shape, centre)
    spans, marks = [region[axis] for axis in input_slice.axes], list[Mark]()
    if all(len(span) == 1 for span in spans):
        marks = input_slice.build_cursor()
    elif len(spans) == 2:
        marks = build_outline(*spans)
    return build_tensor_panel(name, tensor, input_slice, marks, key=key)


def _build_saturation_panel(model: CaseViewModel) -> Panel:
    output_slice, analysis = model.output_slice, model.analysis
    title = "wrapping" if analysis.wrapped and not analysis.saturated else "saturation"
    if output_slice.is_rgb:
        channels = [
            c.extract_max_pooled(analysis.saturation) for c in output_slice.split_channels()
        ]
        statuses, title = np.select([c != 0 for c in channels], channels), f"{title}, any channel"
    else:
        statuses = output_slice.extract_max_pooled(analysis.saturation)
        title += output_slice.label
    counts = (
        analysis.saturated_high,
        analysis.saturated_low,
        analysis.wrapped_high,
        analysis.wrapped_low,
    )
    pixels, markers, legend = np.zeros((*statuses.shape, 4), np.uint8), list[Mark](), []
    for (status, (label, colour)), count in zip(_SATURATION_STYLES.items(), counts, strict=True):
        if count:
            mask = statuses == status.value
            pixels.view(np.uint32)[mask] = parse_rgba(colour).view(np.uint32)
            markers += output_slice.build_markers(mask, colour)
        if count or not (analysis.wrapped or label.startswith("wrapped")):
            legend.append((f"{label} {count:,}", colour))
    total = sum(counts)
    subtitle = format_share(total, analysis.size)
    if total and not statuses.any():
        first = np.unravel_index(np.argmax(analysis.saturation != 0), output_slice.shape)
        subtitle += f", in other slices; the first is {[*map(int, first)]}"
    marks = [output_slice.build_image(pixels), *markers, *output_slice.build_cursor()]
    return Panel(title, marks, key=ELEMENT_KEY, legend=legend, subtitle=subtitle)


def build_signed_marks(
    tensor_slice: TensorSlice, values: np.ndarray, colormap: Colormap
) -> list[Mark]:
    """Draw a downsampled slice of signed `values`, with markers if few of them are nonzero."""
    image = tensor_slice.build_image(colormap.map_to_rgba(values), np.ma.masked_equal(values, 0))
    return [
        image,
        *tensor_slice.build_markers(values < 0, BLUE),
        *tensor_slice.build_markers(values > 0, RED),
        *tensor_slice.build_cursor(),
    ]


def build_signed_panel(
    model: CaseViewModel, title: str, values: np.ndarray, limit: float, subtitle: str
) -> Panel:
    """Show one signed value for each output element, from blue at -`limit` to red at `limit`."""
    output_slice = model.output_slice
    colormap = Colormap.create_diverging(limit or 1, model.error_unit)
    marks = build_signed_marks(output_slice, output_slice.extract_max_pooled(values), colormap)
    title += output_slice.label
    return Panel(title, marks, key=ELEMENT_KEY, colormap=colormap, subtitle=subtitle)


def build_compare_charts(model: CaseViewModel) -> Iterator[Chart]:
    """Plot two outputs, their difference, and its histogram."""
    output_slice, difference = model.output_slice, model.difference
    outputs = {"first": model.analysis.result, "second": model.baseline_output}
    colormap = create_grey_colormap(model.case.output.dtype, *(x.codes for x in outputs.values()))
    limit = difference.largest if np.isfinite(difference.largest) else 1
    cursor, sources = output_slice.build_cursor(), (model.runtime, model.baseline)
    panels = [
        build_tensor_panel(
            title, output, output_slice, cursor, colormap, key=ELEMENT_KEY, subtitle=str(source)
        )
        for (title, output), source in zip(outputs.items(), sources, strict=True)
    ]
    panels.append(
        build_signed_panel(model, "difference", difference.values, limit, "second − first")
    )
    if difference.count:
        panels.append(_build_difference_histogram(model, limit))
    yield from arrange_panels(*panels, height=CHART_HEIGHT + LINE_HEIGHT // 2)


def build_target_group_charts(
    model: CaseViewModel, comparison: RuntimeComparison
) -> Iterator[Chart]:
    """Plot where each of the first groups of targets differs from group 1."""
    panels = [
        build_signed_panel(
            model,
            f"group {number} − group 1",
            group.difference.values,
            group.difference.largest if np.isfinite(group.difference.largest) else 1,
            format_share(group.difference.count, group.result.data.size),
        )
        for number, group in enumerate(comparison.groups[1:_MAX_GROUP_COUNT], 2)
    ]
    if panels:
        yield from arrange_panels(*panels, height=CHART_HEIGHT - 2 * LINE_HEIGHT)


def _build_difference_histogram(model: CaseViewModel, limit: float) -> Panel:
    values = model.difference.values[model.difference.values != 0]
    bin_count = 41
    if model.is_integer and limit <= 30:  # one bin for each integer
        limit, bin_count = limit + 1.5, 2 * int(limit) + 3
    counts, edges = np.histogram(values[np.isfinite(values)], bin_count, (-limit, limit))
    left, right = edges[:-1], edges[1:]
    gap, masks = (right - left) / 12, {BLUE: left + right < 0, RED: left + right >= 0}
    top = max(int(counts.max()), 1)
    heights = np.where(counts > 0, np.maximum(counts, top / 60), 0)  # a count of 1 stays visible
    return Panel(
        "histogram of differences",
        [
            Rectangles(left + gap, right - gap, 0, heights * m, colour)
            for colour, m in masks.items()
        ],
        Axis(model.append_unit("second − first"), integer_ticks=model.is_integer),
        Axis("elements", (0, top * 1.05), integer_ticks=True),
        subtitle=f"{values.size:,} of {model.analysis.size:,} elements",
    )
