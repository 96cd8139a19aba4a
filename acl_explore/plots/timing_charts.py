"""The timing view: run time over sizes, a comparison at the case's size, and throughput."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from acl_explore.core.threads import using_threads
from acl_explore.core.timing import (
    SAMPLE_COUNT,
    Measurement,
    Timings,
    format_duration,
    time_kernels,
)
from acl_explore.plots.chart import Chart
from acl_explore.plots.palette import BLUE, GREEN, GREY, ORANGE
from acl_explore.plots.panels import Axis, Labels, Line, Mark, Panel, Points, Rectangles
from acl_explore.plots.peer_timing import measure_throughput, time_peer_libraries
from acl_explore.plots.text import format_compact
from acl_explore.plots.view_model import CaseViewModel


class _Bar(NamedTuple):
    value: float
    label: str
    colour: str
    interval: tuple[float, float] | None = None


def build_timing_charts(model: CaseViewModel) -> Iterator[Chart]:
    """Plot this host's Numba kernels against NumPy, the installed libraries and its limits."""
    with using_threads(1):
        timings = time_kernels(model.case, model.runtime)
    own_index = [point.elements for point in timings].index(timings.case_size)
    kernel, numpy = timings.measurements[own_index]
    peers, peer_notes = time_peer_libraries(model.case)
    implementations = {"Numba": (kernel, BLUE), "NumPy": (numpy, ORANGE)}
    implementations |= {name: (measurement, GREEN) for name, measurement in peers.items()}
    time_bars = {
        name: _Bar(m.median, format_duration(m.median), colour, (m.minimum, m.maximum))
        for name, (m, colour) in implementations.items()
    }
    time_notes = [f"median and range of {SAMPLE_COUNT} samples", *peer_notes]

    throughput = measure_throughput(model.case, model.runtime, kernel.median)
    rates = {"Numba": (throughput.rate, BLUE), "limit": (throughput.limit, GREY)}
    rate_bars = {name: _Bar(x, format_compact(x), colour) for name, (x, colour) in rates.items()}
    yield Chart(
        _build_size_panel(timings),
        _build_bar_panel(f"this case, {timings.case_size:,} outputs", time_bars, time_notes, 1.2),
        _build_bar_panel(
            f"throughput, {throughput.unit}", rate_bars, [throughput.description], 0.9
        ),
        height=285,
    )


def _build_size_panel(timings: Timings) -> Panel:
    sizes = [point.elements for point in timings]
    numpy_label = "the same steps in NumPy" if timings.all_numpy else "NumPy, after the same gather"
    marks: list[Mark] = []
    all_series = zip(*timings.measurements, strict=True)
    for series, colour, label in zip(
        all_series, (BLUE, ORANGE), ("Numba", numpy_label), strict=True
    ):
        medians = [measurement.median for measurement in series]
        marks += Line(sizes, medians, colour, label), Points(sizes, medians, colour)
        for size, measurement in zip(sizes, series, strict=True):
            marks.append(Line(size, [measurement.minimum, measurement.maximum], colour))
    measurements: list[Measurement] = [m for pair in timings.measurements for m in pair]
    x = _build_log_axis("output elements", min(sizes), max(sizes))
    y = _build_log_axis(
        "", min(m.minimum for m in measurements), max(m.maximum for m in measurements)
    )
    marks.insert(0, Line(timings.case_size, y.limits, GREY, "this case", dashed=True))
    compilation = format_duration(timings.compilation)
    subtitle = f"one thread of this host, not an Arm device; excludes {compilation} of compilation"
    return Panel("time for one call", marks, x, y, weight=1.3, subtitle=subtitle)


def _build_log_axis(label: str, low: float, high: float) -> Axis:
    """Return an axis of counts or, without a `label`, durations. It spans at least one tick."""
    if label:
        ticks = {10.0**e: f"{10 ** (e % 3)}{' kMG'[e // 3]}".strip() for e in range(11)}
    else:
        ticks = {10.0**e: format_duration(10.0**e) for e in range(-8, 11)}
    margin = 1.5 if high > 10 * low else 3.3
    return Axis(label, (low / margin, high * margin), log=True, ticks=ticks)


def _build_bar_panel(
    title: str, bars: Mapping[str, _Bar], notes: list[str], weight: float
) -> Panel:
    marks: list[Mark] = []
    ends = [bar.interval[1] if bar.interval else bar.value for bar in bars.values()]
    x = Axis(limits=(0, 1.4 * max(ends)), ticks={})
    if starts := [bar.interval[0] for bar in bars.values() if bar.interval]:
        x = _build_log_axis("", min(starts) / 2, max(ends) * 6)
    for y, (bar, end) in enumerate(zip(bars.values(), ends, strict=True)):
        if bar.interval:  # a bar's length has no meaning on a logarithmic axis
            marks += (
                Line(bar.interval, y, bar.colour, width=3),
                Points(bar.value, y, bar.colour, size=9),
            )
        else:
            marks.append(Rectangles(0, bar.value, y - 0.3, y + 0.3, bar.colour))
        marks.append(Labels(end, y, [2 * "\N{NO-BREAK SPACE}" + bar.label], anchor="start"))
    y_axis = Axis(limits=(max(len(bars), 4) - 0.4, -0.6), ticks=dict(enumerate(bars)))
    return Panel(title, marks, x, y_axis, weight=weight, subtitle="; ".join(notes))
