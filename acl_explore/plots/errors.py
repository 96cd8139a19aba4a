"""Views of the error against the exact result: by element, by source and by channel."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from acl_explore.core.analysis.distributions import (
    compute_channel_errors,
    compute_finite_range,
    compute_histogram,
)
from acl_explore.plots.chart import Chart
from acl_explore.plots.maps import build_signed_panel
from acl_explore.plots.palette import BLUE, GREEN, GREY, ORANGE, RED, apply_opacity
from acl_explore.plots.panels import Axis, Labels, Mark, Panel, Points, Rectangles, bars
from acl_explore.plots.tensor_panels import CHART_HEIGHT, arrange_panels
from acl_explore.plots.text import format_compact
from acl_explore.plots.view_model import CaseViewModel

CHANNEL_KEY = "channel"  # of a panel on which a click selects an index of the last axis


def build_error_charts(model: CaseViewModel) -> Iterator[Chart]:
    """Plot each element's error, their histogram, and the RMS error from each source."""
    analysis = model.analysis
    overflow_count = analysis.saturated + analysis.wrapped
    # A clipping error can be 100 times a rounding error, so it does not set the colour scale.
    excludes_overflow = 0 < overflow_count < analysis.size
    errors = analysis.error[analysis.saturation == 0] if excludes_overflow else analysis.error
    limit = max(map(abs, compute_finite_range(errors))) or 1
    edges, percentages = compute_histogram(errors, -limit, limit, 41)
    subtitle = "output − exact" + "; overflow is off scale" * excludes_overflow

    sources = {
        "total": (analysis.total.rms, GREY),
        "clipping": (analysis.clipping.rms, RED),
        "rounding": (analysis.rounding.rms, BLUE),
        "inputs": (analysis.input.rms, GREEN),
    }
    source_marks: list[Mark] = []
    for y, (rms, colour) in enumerate(sources.values()):
        label = f"\N{NO-BREAK SPACE}{format_compact(rms)}"
        source_marks += (
            Rectangles(0, rms, y - 0.3, y + 0.3, colour),
            Labels(rms, y, [label], anchor="start"),
        )
    max_rms = max(rms for rms, _ in sources.values()) or 1
    yield from arrange_panels(
        build_signed_panel(model, "error", analysis.error, limit, subtitle),
        Panel(
            "histogram",
            [Rectangles(edges[:-1], edges[1:], 0, percentages)],
            Axis(model.append_unit("error")),
            Axis("% of elements"),
            weight=1.3,
            subtitle=f"excluding the {overflow_count:,} that overflow" * excludes_overflow,
        ),
        Panel(
            "error sources",
            source_marks,
            Axis(model.append_unit("RMS error"), (0, 1.35 * max_rms)),
            Axis(limits=(-0.6, 3.6), ticks=dict(enumerate(sources))),
            weight=1.2,
        ),
    )


def build_channel_charts(model: CaseViewModel) -> Iterator[Chart]:
    """Plot the error, the SQNR and the overflow count for each index of the last axis."""
    analysis, selected = model.analysis, (0, *model.element)[-1]
    rms, bias, sqnr, overflow_counts, group_size = compute_channel_errors(analysis)
    starts = np.arange(len(rms)) * group_size
    centres = starts + (group_size - 1) / 2
    label = "channel (last axis)" + f", in groups of {group_size:,}" * (group_size > 1)
    x_axis = Axis(label, (-0.6, len(rms) * group_size - 0.4), integer_ticks=True)
    build_bars = partial(bars, x=centres, width=group_size * (0.84 if len(rms) < 100 else 1))

    def build_panel(
        title: str, unit: str, values: np.ndarray, *marks: Mark, subtitle: str = ""
    ) -> Panel:
        low, high = compute_finite_range(np.r_[0, values])
        limits = low * 1.05, high * 1.05 or 1
        highlight = Rectangles(selected - 0.5, selected + 0.5, *limits, apply_opacity(GREY, 0.25))
        ticks: dict[float, str] | None = None if np.isfinite(values).any() else {}
        y_axis = Axis(unit, limits, ticks=ticks, integer_ticks=values.dtype.kind == "i")
        return Panel(title, [highlight, *marks], x_axis, y_axis, CHANNEL_KEY, subtitle=subtitle)

    point_size = 6 if len(rms) < 40 else 3
    exact_count, overflows = np.count_nonzero(rms == 0), overflow_counts > 0
    yield Chart(
        build_panel(
            "error",
            model.error_unit,
            np.r_[rms, bias],
            build_bars(rms, BLUE, "RMS"),
            Points(centres, bias, ORANGE, "bias", point_size),
        ),
        build_panel(
            "SQNR",
            "dB",
            sqnr,
            build_bars(np.where(np.isfinite(sqnr), sqnr, np.nan), GREEN),
            subtitle=f"infinite (no error) in {exact_count:,} of {len(rms):,}" * bool(exact_count),
        ),
        build_panel(
            "saturated or wrapped",
            "elements",
            overflow_counts,
            build_bars(overflow_counts, RED),
            Points(centres[overflows], overflow_counts[overflows], RED, size=4),
            subtitle=f"{overflow_counts.sum():,} of {analysis.size:,}",
        ),
        height=CHART_HEIGHT,
    )
