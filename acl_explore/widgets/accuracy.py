"""The accuracy explorer: the sources of a network's error, their channels, and measured fixes."""

from collections.abc import Iterator
from typing import Any

import ipywidgets

from acl_explore.networks.accuracy.debugging import debug_accuracy
from acl_explore.networks.accuracy.error_source import ErrorSource
from acl_explore.networks.accuracy.report import SHOWN_COUNT, AccuracyReport
from acl_explore.plots.accuracy import build_accuracy_charts, get_position
from acl_explore.widgets.compilation import report_compilation_in_cell
from acl_explore.widgets.containers import create_row
from acl_explore.widgets.items import Notice, Table
from acl_explore.widgets.live import Live
from acl_explore.widgets.output import Click


def explore_accuracy(network: Any, *arguments: Any, **keywords: Any) -> AccuracyExplorer:
    """Open a widget that shows which layers lose a quantised network its accuracy.

    Parameters
    ----------
    network : AccuracyReport, Network or path
        A report, or the first argument of `debug_accuracy`.
    *arguments, **keywords
        The other arguments of `debug_accuracy`.

    Returns
    -------
    AccuracyExplorer
    """
    if not isinstance(network, AccuracyReport):
        with report_compilation_in_cell():
            return AccuracyExplorer(debug_accuracy(network, *arguments, **keywords))
    if arguments or keywords:
        raise ValueError("explore_accuracy takes no other argument with a report")
    return AccuracyExplorer(network)


class AccuracyExplorer(Live):
    """The widget that `explore_accuracy` returns. `report` is what it shows."""

    def __init__(self, report: AccuracyReport) -> None:
        self.report = report
        options = [(f"{e.description}: {e.share:.1%}", i) for i, e in enumerate(report.ranking)]
        self.source_control = ipywidgets.Dropdown(
            options=options, description="source", layout={"width": "auto"}
        )
        self.fixes_control = ipywidgets.Checkbox(
            description="try fixes", indent=False, disabled=not options
        )
        controls = [create_row(self.source_control, self.fixes_control)]
        super().__init__(self._build_items, controls, self._select_layer)

    @property
    def source(self) -> ErrorSource | None:
        """The selected entry of `report.ranking`; None if nothing is quantised."""
        rank = self.source_control.value
        return None if rank is None else self.report.ranking[rank]

    def _select_layer(self, click: Click) -> None:
        """Select the worst source of the nearest layer. An arrow key steps through the ranking."""
        if not (ranks := range(len(self.report.ranking))):
            return
        if click.is_relative:
            rank = min(max(self.source_control.value + int(click.x), 0), ranks[-1])
        else:
            rank = min(ranks, key=lambda i: abs(get_position(self.report.ranking[i]) - click.x))
        self.source_control.value = rank

    def _build_items(self) -> Iterator[Any]:
        report, rank = self.report, self.source_control.value
        yield Notice(report.title())
        yield from report.describe_findings()
        yield from build_accuracy_charts(report, self.source)
        if rank is None:
            return
        ranks = sorted({*range(min(SHOWN_COUNT, len(report.ranking))), rank})
        rows = report.format_sources([report.ranking[i] for i in ranks])
        caption = "Sources of error, measured at the outputs"
        yield Table(caption, rows, report.header, row_severities={ranks.index(rank): "note"})
        if self.fixes_control.value:
            yield self._build_fix_table()

    def _build_fix_table(self) -> Table:
        report = self.report
        columns = {
            "gain": ("gain, dB", "+.1f"),
            "sqnr": (f"{report.sqnr_name}, dB", ".1f"),
            "top1_agreement": ("top-1 agreement", ".1%"),
            "accuracy": ("accuracy", ".1%"),
            "extra_bytes": ("constant bytes", "+,"),
            "extra_activation_bytes": ("activation bytes", "+,"),
        }
        columns = {
            key: c
            for key, c in columns.items()
            if key == "sqnr" or getattr(report, key, 0) is not None
        }
        rows = [
            (
                index,
                fix.description,
                *(format(getattr(fix, key), c[1]) for key, c in columns.items()),
            )
            for index, fix in enumerate(report.fixes)
        ]
        notes = [
            "Highlighted: the largest gains for their size. To keep one, call "
            "report.fixes[index].network.save(path) on this widget's report.",
            *(f"Not applied: {name}: {reason}" for name, reason in report.failed_fixes.items()),
        ]
        return Table(
            f"Fixes, calibrated and measured on {len(report.samples)} samples",
            rows,
            ("index", "fix", *(title for title, _ in columns.values())),
            notes,
            {report.fixes.index(fix): "good" for fix in report.suggested_fixes},
        )
