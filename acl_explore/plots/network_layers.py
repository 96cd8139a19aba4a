"""Charts with one position for each layer of a network."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from acl_explore.core.text_formatting import format_count
from acl_explore.core.timing import format_duration
from acl_explore.networks.comparison import Comparison
from acl_explore.networks.model import Model
from acl_explore.networks.run import Run
from acl_explore.plots.chart import Chart
from acl_explore.plots.palette import (
    BLUE,
    FOREGROUND,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    RED,
    TRANSLUCENT_GREY,
    apply_opacity,
)
from acl_explore.plots.panels import Axis, Labels, Line, Mark, Panel, Points, Rectangles, bars
from acl_explore.plots.text import truncate_text

LAYER_KEY = "layer"  # of a panel on which a click selects a layer

_MAX_SIDE_BY_SIDE_LAYERS = 150  # with more layers, a count panel takes the chart's full width
_GRAPH_WINDOW = 17  # layers


def count_saturated_elements(run: Run) -> np.ndarray:
    sizes = [np.size(run.arrays.get(layer.output, ())) for layer in run.network.layers]
    fractions = np.nan_to_num([statistics.saturated for statistics in run.statistics])
    return np.rint(fractions * sizes).astype(np.int64)


def build_statistics_charts(
    run: Run, selected: int | None = None, changed: Collection[int] = ()
) -> Iterator[Chart]:
    sqnr = np.array([statistics.sqnr for statistics in run.statistics])
    exact_count = np.count_nonzero(sqnr == np.inf)
    sqnr, indices = np.where(np.isfinite(sqnr), sqnr, np.nan), np.arange(len(sqnr))
    saturated, microseconds = count_saturated_elements(run), np.multiply(run.seconds, 1e6)
    builder = _LayerPanelBuilder(len(sqnr), selected, changed, run.left_out)
    sqnr_notes = [f"{exact_count} exact"] * bool(exact_count)
    if not run.network.has_float_weights:
        sqnr_notes.insert(0, "excludes the error in the weights")
    sqnr_panel = builder.build_linear_panel(
        f"{run.network.sqnr_name}, dB",
        "; ".join(sqnr_notes),
        sqnr,
        [Line(indices, sqnr, BLUE), Points(indices, sqnr, BLUE, size=builder.point_size)],
    )
    subtitle = f"{saturated.sum():,} in {format_count(int(np.count_nonzero(saturated)), 'layer')}"
    subtitle = subtitle if saturated.any() else "none"
    saturation_panel = builder.build_count_panel("saturated elements", subtitle, saturated, RED)
    time_panel = builder.build_linear_panel(
        "time on this host, µs",
        f"{format_duration(sum(run.seconds))} in total",
        microseconds,
        [bars(microseconds, GREEN)],
    )
    yield Chart(sqnr_panel, saturation_panel, time_panel, height=165)


def build_comparison_charts(
    comparison: Comparison, selected: int | None = None, changed: Collection[int] = ()
) -> Iterator[Chart]:
    caused, inherited, _ = np.array([[d.elements for d in layer] for layer in comparison.layers]).T
    builder = _LayerPanelBuilder(len(caused), selected, changed, comparison.not_compared)
    first = f"first at layer {comparison.causes[0]}" if comparison.causes else "none"
    panels = (
        builder.build_count_panel(
            "caused here: elements that differ", f"given the same input; {first}", caused, ORANGE
        ),
        builder.build_count_panel(
            "inherited: elements that differ", "because the inputs differed", inherited, BLUE
        ),
    )
    if len(caused) > _MAX_SIDE_BY_SIDE_LAYERS:
        yield from (Chart(panel, height=140) for panel in panels)
    else:
        yield Chart(*panels, height=150)


class _LayerPanelBuilder:
    """Marks the selected layer, and each changed or missing one, on every panel."""

    def __init__(
        self,
        layer_count: int,
        selected: int | None,
        changed: Collection[int],
        missing: Collection[int],
    ) -> None:
        self.x_axis = Axis("", (-0.6, layer_count - 0.4), integer_ticks=True)
        self.point_size = 4 if layer_count <= _MAX_SIDE_BY_SIDE_LAYERS else 3
        self.selected, self.changed, self.missing = (
            selected,
            np.array([*changed]),
            np.array([*missing]),
        )

    def build_linear_panel(
        self, title: str, subtitle: str, values: np.ndarray, marks: Sequence[Mark]
    ) -> Panel:
        finite = np.nan_to_num(values)
        limits = 1.08 * min(finite.min(initial=0), 0), 1.08 * max(finite.max(initial=0), 10)
        return self._build_panel(title, subtitle, marks, Axis(limits=limits))

    def build_count_panel(
        self, title: str, subtitle: str, counts: np.ndarray, colour: str
    ) -> Panel:
        """Use a logarithmic axis, so that a count of 1 is visible beside one of a million."""
        indices = np.flatnonzero(counts)
        marks: list[Mark] = [
            Rectangles(indices - 0.42, indices + 0.42, 0.3, counts[indices], colour),
            Points(indices, counts[indices], colour, size=self.point_size),
        ]
        top = 2.0 * max(counts.max(initial=0), 10)
        exponents = range(0, 10, 1 if top < 1e4 else 2)
        ticks = {10.0**exponent: f"{10**exponent:,}" for exponent in exponents}
        return self._build_panel(title, subtitle, marks, Axis("", (0.3, top), True, ticks))

    def _build_panel(self, title: str, subtitle: str, marks: Sequence[Mark], y: Axis) -> Panel:
        assert y.limits
        background: list[Mark] = [
            Rectangles(self.missing - 0.5, self.missing + 0.5, *y.limits, TRANSLUCENT_GREY)
        ]
        foreground: list[Mark] = [Points(self.changed, y.limits[1], PINK, size=12)]
        if self.selected is not None:  # a line, because a band would look like a bar
            foreground.append(Line(self.selected, y.limits, FOREGROUND, dashed=True, width=1))
        return Panel(
            title, [*background, *marks, *foreground], self.x_axis, y, LAYER_KEY, subtitle=subtitle
        )


def build_graph_chart(
    network: Model, selected: int, highlights: Mapping[tuple[str, str], Collection[int]]
) -> Chart:
    """Plot the layers around `selected`, with an arc for each edge that skips a layer.

    `highlights` has the layer indices for each (legend label, colour).
    """
    layers = network.layers
    start = max(min(selected - _GRAPH_WINDOW // 2, len(layers) - _GRAPH_WINDOW), 0)
    window = range(start, min(start + _GRAPH_WINDOW, len(layers)))
    marks: list[Mark] = [
        Rectangles(selected - 0.5, selected + 0.5, -1, 1, apply_opacity(GREY, 0.3))
    ]
    producers = {layer.output: index for index, layer in enumerate(layers)}
    edges = {
        (producers[tensor], target)
        for target, layer in enumerate(layers)
        for tensor in layer.sources.values()
        if tensor in producers and (producers[tensor] in window or target in window)
    }
    angles = np.linspace(0, np.pi, 25)
    for source, target in sorted(edges, key=lambda edge: (selected in edge, edge)):
        height = 0.95 * (1 - (target - source) ** -0.7)
        xs = source + (target - source) * (1 - np.cos(angles)) / 2
        colour = FOREGROUND if selected in (source, target) else GREY
        marks.append(Line(xs, height * np.sin(angles), colour, width=1.2))
    marks.append(Points(np.array(window), 0, BLUE, size=9))
    for rank, ((label, colour), indices) in enumerate(highlights.items()):
        if indices:  # concentric, so that a layer can show several
            visible = np.array([index for index in window if index in indices])
            marks.append(Points(visible, 0, colour, label, size=17 - 4 * rank))
    names = [truncate_text(layers[index].op, 68) for index in window]
    marks.append(Labels(np.array(window), -0.5, [str(index) for index in window], size=10))
    marks.append(Labels(np.array(window), -0.85, names, GREY, size=9))
    x = Axis(limits=(start - 0.5, start + _GRAPH_WINDOW - 0.5), ticks={})
    title = f"layers {window[0]} to {window[-1]} of {len(layers)}"
    panel = Panel(title, marks, x, Axis(limits=(-1.05, 1), ticks={}), LAYER_KEY)
    return Chart(panel, height=100 + 16 * any(highlights.values()))
