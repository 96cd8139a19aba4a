"""A network's input beside one tensor: its top classes, or a mask, a heat map or its values."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from acl_explore.core.analysis.distributions import compute_finite_range
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.predictions import Predictions, is_scores
from acl_explore.networks.preprocessing import get_channels_last_axes, is_image
from acl_explore.networks.run import Run
from acl_explore.plots.chart import Chart
from acl_explore.plots.palette import (
    BLUE,
    FOREGROUND,
    GREY,
    ORANGE,
    SERIES_COLOURS,
    SKY,
    YELLOW,
    Colormap,
    parse_rgba,
)
from acl_explore.plots.panels import Axis, Image, Labels, Line, Mark, Panel, Points, Rectangles
from acl_explore.plots.tensor_slices import TensorSlice
from acl_explore.plots.text import format_compact, truncate_text

_MAX_INPUT_COUNT = 3
_MAX_VALUE_COUNT = 1000  # in a line plot
_CLASS_COLOURS = "#303030", *SERIES_COLOURS, YELLOW
_HEAT_COLOURS = "#101030", BLUE, BLUE, YELLOW


def build_overview_chart(
    run: Run,
    tensor_index: int,
    baseline: Run | None = None,
    labels: Sequence[str] | None = None,
    top_count: int = 5,
) -> Chart:
    """Plot the inputs beside the computed tensor with this index."""
    inputs, specs = [*run.inputs.items()], run.network.graph.tensors
    panels = [
        _build_input_panel(
            "input" if len(inputs) == 1 else truncate_text(f"input {specs[index].name}", 150), x
        )
        for index, x in inputs[:_MAX_INPUT_COUNT]
    ]
    tensor = run.get_tensor(tensor_index)
    if has_class_scores(run, tensor_index, labels):
        others = {}
        if tensor_index in run.in_float:
            others[run.network.float_name] = run.in_float[tensor_index]
        if baseline and tensor_index in baseline.arrays:
            others[baseline.runtime.name] = baseline.get_tensor(tensor_index).real
        names = labels if labels and len(labels) == tensor.data.size else None
        predictions = Predictions(tensor, top_count, names)
        panels.append(build_predictions_panel(predictions, run.runtime.name, others))
    else:
        name = truncate_text(f"tensor {tensor_index} {specs[tensor_index].name}".strip(), 220)
        is_channels_first = run.network.graph.format == "onnx"
        panels += _build_tensor_panels(name, tensor, is_channels_first, labels)
    return Chart(*panels, height=70 + 22 * max(top_count, 5))


def has_class_scores(run: Run, tensor_index: int, labels: Sequence[str] | None) -> bool:
    """Return whether a tensor is a classifier's output, and not a box, a count or a signal."""
    tensor, outputs = run.get_tensor(tensor_index), run.network.outputs
    if tensor_index not in outputs or tensor.data.size < 2 or not is_scores(tensor.shape):
        return False
    if labels and len(labels) == tensor.data.size:
        return True
    is_signal = any(x.shape == tensor.shape for x in run.inputs.values())
    return len(outputs) == 1 and not is_signal and not _is_plain_integer(tensor)


def build_predictions_panel(
    predictions: Predictions, label: str = "", others: Mapping[str, np.ndarray] | None = None
) -> Panel:
    """Plot bars, with a point for each of `others`: the real scores of every class, by label."""
    rows, real = np.arange(len(predictions)), np.array([p.real for p in predictions])
    marks: list[Mark] = [Rectangles(0, real, rows - 0.36, rows + 0.36, SKY, label)]
    scores = [real, np.zeros(len(real))]
    styles = (FOREGROUND, -0.14), (ORANGE, 0.14)
    for (name, values), (colour, y_offset) in zip((others or {}).items(), styles, strict=False):
        scores.append(np.ravel(values)[[p.id for p in predictions]])
        marks.append(Points(scores[-1], rows + y_offset, colour, name))
    low, high = compute_finite_range(np.array(scores))
    span = high - low or 1
    texts = [
        format_compact(p.real) + f" (code {p.value})" * isinstance(p.value, int)
        for p in predictions
    ]
    marks.append(Labels(high + 0.04 * span, rows, texts, BLUE, "start"))
    ticks = {
        row: f"{truncate_text(p.label.split(',')[0], 140)} [{p.id}]"
        for row, p in enumerate(predictions)
    }
    x = Axis(limits=(low, high + 0.28 * span))
    y = Axis(limits=(len(rows) - 0.5, -0.5), ticks=ticks)
    return Panel(predictions.title(), marks, x, y, weight=3)


def _build_input_panel(title: str, x: Tensor) -> Panel:
    if not is_image(x.shape):
        if not x.data.size or is_scores(x.shape):
            return next(_build_tensor_panels(title, x))
        return _build_heat_map_panel(title, f"shape {x.shape}", x.real)
    stride = -(-max(x.shape) // 128)
    codes = x.codes.transpose(get_channels_last_axes(x.shape))[0, ::stride, ::stride]
    pixels = Colormap(*compute_finite_range(codes)).normalize_values(codes)
    return Panel(title, [Image(pixels if pixels.shape[2] == 3 else pixels[..., 0])], weight=0.65)


def _build_tensor_panels(
    title: str,
    tensor: Tensor,
    is_channels_first: bool = False,
    labels: Sequence[str] | None = None,
) -> Iterator[Panel]:
    real, shape = tensor.real, f"shape {tensor.shape}"
    if not real.size or is_scores(real.shape):
        values = real.ravel()[:_MAX_VALUE_COUNT]
        subtitle = shape + f"; the first {values.size:,} values" * (values.size < real.size)
        indices = np.arange(values.size)
        mark = (Points if values.size <= 32 else Line)(indices, values, BLUE)
        yield Panel(title, [mark], Axis(integer_ticks=True), weight=2, subtitle=subtitle)
        return
    if real.ndim >= 4:
        shape += "; the first batch" * (real.size > math.prod(real.shape[-3:]))
        real = real.reshape(-1, *real.shape[-3:])[0]
        real = np.moveaxis(real, 0, -1) if is_channels_first else real
        if real.shape[-1] > 1 and min(real.shape[:2]) > 1:
            yield _build_mask_panel(
                f"{title}: argmax over channels", shape, real.argmax(-1), labels
            )
            yield _build_heat_map_panel("maximum over channels", "", real.max(-1))
            return
    if _is_plain_integer(tensor) and real.min() >= 0:
        yield _build_mask_panel(title, shape, real.astype(np.int64), labels)
    else:
        yield _build_heat_map_panel(title, shape, real)


def _build_heat_map_panel(title: str, subtitle: str, real: np.ndarray) -> Panel:
    tensor_slice = TensorSlice(real.shape)
    values = tensor_slice.extract_max_pooled(real)
    colormap = Colormap(*compute_finite_range(values), _HEAT_COLOURS)
    image = tensor_slice.build_image(colormap.map_to_rgba(values), values)
    return Panel(
        title + tensor_slice.label, [image], colormap=colormap, subtitle=subtitle, weight=1.3
    )


def _build_mask_panel(
    title: str, subtitle: str, classes: np.ndarray, labels: Sequence[str] | None
) -> Panel:
    """Colour the most frequent classes, and the others grey."""
    tensor_slice = TensorSlice(classes.shape)
    cells = tensor_slice.extract_subsampled(classes)
    ids, counts = np.unique(cells, return_counts=True)
    frequent = np.sort(ids[np.argsort(-counts, kind="stable")[: len(_CLASS_COLOURS)]])
    pixels, legend = np.tile(parse_rgba(GREY), (*cells.shape, 1)), []
    for class_id, colour in zip(frequent.tolist(), _CLASS_COLOURS, strict=False):
        pixels[cells == class_id] = parse_rgba(colour)
        name = labels[class_id] if labels and class_id < len(labels) else str(class_id)
        legend.append((truncate_text(name, 80), colour))
    legend += [(f"{len(ids) - len(frequent)} others", GREY)] * (len(ids) > len(frequent))
    image = tensor_slice.build_image(pixels, cells)
    return Panel(title + tensor_slice.label, [image], legend=legend, subtitle=subtitle, weight=2)


def _is_plain_integer(tensor: Tensor) -> bool:
    return not tensor.dtype.is_float and tensor.scale is None
