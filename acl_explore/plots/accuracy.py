"""Charts of an accuracy report: each source's share of the error, and one source's channels."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from acl_explore.networks.accuracy.error_source import ErrorSource
from acl_explore.networks.accuracy.experiments import PARTS
from acl_explore.networks.accuracy.report import AccuracyReport
from acl_explore.plots.chart import Chart
from acl_explore.plots.figure import render_figure
from acl_explore.plots.network_layers import LAYER_KEY
from acl_explore.plots.palette import BLUE, GREEN, GREY, ORANGE, PINK, RED, TRANSLUCENT_GREY
from acl_explore.plots.panels import Axis, Line, Mark, Panel, Points, Rectangles

INPUT_POSITION = -1  # on the layer axis

_SOURCE_COLOURS = {"weights": ORANGE, "activations": BLUE}
_PART_COLOURS = dict(zip(PARTS, (RED, GREEN, PINK), strict=True))


def plot_accuracy(report: AccuracyReport, source: ErrorSource | None = None) -> Figure:
    """Plot each layer's share of the output error and its SQNR, and one source by channel.

    Parameters
    ----------
    report : AccuracyReport
        From `debug_accuracy`.
    source : ErrorSource, optional
        An entry of `report.ranking`. Default: the first.

    Returns
    -------
    Figure
    """
    return render_figure(*build_accuracy_charts(report, source or next(iter(report.ranking), None)))


def get_position(source: ErrorSource) -> int:
    return INPUT_POSITION if source.layer_index is None else source.layer_index


def build_accuracy_charts(report: AccuracyReport, selected: ErrorSource | None) -> Iterator[Chart]:
    yield _build_layer_chart(report, selected)
    if selected:
        yield _build_channel_chart(selected)


def _build_layer_chart(report: AccuracyReport, selected: ErrorSource | None) -> Chart:
    first = min([0, *map(get_position, report.ranking)])
    positions = np.arange(first, len(report.layers))
    shares = {kind: np.zeros(len(positions)) for kind in _SOURCE_COLOURS}
    for entry in report.ranking:
        shares[entry.source][get_position(entry) - first] += 100 * entry.share
    if not report.has_reference:
        del shares["weights"]
    top = 1.08 * (np.sum([*shares.values()], 0).max() or 1)
    band = []
    if selected:
        position = get_position(selected)
        band = [Rectangles(position - 0.5, position + 0.5, 0, top, TRANSLUCENT_GREY)]
    label = "layer (−1 is the input)" if first else "layer"
    layer_axis = Axis(label, (first - 0.5, len(report.layers) - 0.5), integer_ticks=True)
    share_panel = Panel(
        f"share of the {'output' if report.has_reference else 'activation'} error, %",
        [*band, *_stack_bars(positions, shares, _SOURCE_COLOURS)],
        layer_axis,
        Axis(limits=(0, top)),
        key=LAYER_KEY,
        subtitle="with one source quantised at a time",
    )
    sqnr = np.array([layer.sqnr for layer in report.layers])
    sqnr_panel = Panel(
        f"{report.sqnr_name} of each layer's output, dB",
        _build_curve(sqnr),
        layer_axis,
        key=LAYER_KEY,
        subtitle="includes inherited error, so a drop may follow its cause",
    )
    return Chart(share_panel, sqnr_panel, height=210)


def _build_channel_chart(source: ErrorSource) -> Chart:
    power = source.split.channel_power
    channels = np.arange(len(power["signal"]))
    channel_axis = Axis("channel", (-0.5, len(channels) - 0.5), integer_ticks=True)
    total = sum(power[part].sum() for part in PARTS) or 1
    shares = {part: 100 * power[part] / total for part in PARTS}
    return Chart(
        Panel(
            "error in the layer's output by channel, %",
            _stack_bars(channels, shares, _PART_COLOURS),
            channel_axis,
            subtitle=source.description,
        ),
        Panel(
            "SQNR of each channel, dB",
            _build_curve(source.split.channel_sqnr),
            channel_axis,
            subtitle="with only this source quantised",
        ),
        height=210,
    )


def _stack_bars(
    positions: np.ndarray, heights: dict[str, np.ndarray], colours: dict[str, str]
) -> list[Mark]:
    marks: list[Mark] = []
    bottom = np.zeros(len(positions))
    for label, height in heights.items():
        marks.append(
            Rectangles(
                positions - 0.42, positions + 0.42, bottom, bottom + height, colours[label], label
            )
        )
        bottom = bottom + height
    return marks


def _build_curve(values: np.ndarray) -> list[Mark]:
    x, y = np.arange(len(values)), np.where(np.isfinite(values), values, np.nan)
    return [
        Line([-0.5, len(x) - 0.5], 0, GREY, width=0.5),
        Line(x, y, GREY),
        Points(x, y, GREY, size=5 if len(x) < 100 else 2),
    ]
