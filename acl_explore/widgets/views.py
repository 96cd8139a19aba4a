"""The explorer's views by name."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled, Rejected
from acl_explore.core.operator_schema import Category
from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.result import Result
from acl_explore.core.runtime import Runtime, all_runtimes
from acl_explore.core.runtime_comparison import compare_runtimes
from acl_explore.core.text_formatting import format_number
from acl_explore.diagnosis.trace_comparison import TraceComparison
from acl_explore.plots.accumulation import build_accumulator_charts, build_window_charts
from acl_explore.plots.broadcasting import build_broadcast_charts
from acl_explore.plots.errors import build_channel_charts, build_error_charts
from acl_explore.plots.maps import (
    build_compare_charts,
    build_result_charts,
    build_target_group_charts,
)
from acl_explore.plots.text import format_compact
from acl_explore.plots.timing_charts import build_timing_charts
from acl_explore.plots.transfer import build_staircase_charts, has_staircase
from acl_explore.plots.view_model import CaseViewModel, describe_failure
from acl_explore.plots.weight_layout import build_weight_charts
from acl_explore.widgets.items import Notice, Severity, Table


class View(NamedTuple):
    build_items: Callable[[CaseViewModel], Iterable[Any]]
    has_tab: Callable[[CaseViewModel], Any] = lambda model: True
    selects_element: bool = False  # by a click, so its tab also shows the trace
    needs_result: bool = True


def build_aligned_table(comparison: TraceComparison) -> Table:
    index = comparison.first_difference
    severities: dict[int, Severity] = {} if index is None else {index: "warning"}
    return Table.from_report(comparison, row_severities=severities, is_trace=True)


def build_summary_items(model: CaseViewModel) -> Iterator[Any]:
    analysis, total = model.analysis, model.analysis.total
    if total.rms:
        max_error = f"{format_compact(total.max)} {model.error_unit}".strip()
        yield f"{analysis.title()}. Maximum error {max_error}; SQNR {total.sqnr:.1f} dB."
    else:
        yield f"{analysis.title()}. No error."
    yield from (Notice(note, "warning") for note in analysis.notes())
    if model.baseline is not None:
        yield _describe_difference(model)


def _describe_difference(model: CaseViewModel) -> Notice:
    """Equal outputs of two bounded models do not show that the real libraries agree."""
    text = f"{model.runtime} and {model.baseline} {model.difference}."
    outputs = model.analysis.result, model.baseline_output
    bounds = [x.bound for x in outputs if isinstance(x, Result) and not x.exact]
    if not bounds:
        return Notice(text, "note" if model.difference.count else "good")
    if not model.difference.count:
        return Notice(f"{text} That is not bit-exact: real outputs may differ within the bound.")
    count = np.count_nonzero(np.abs(model.difference.values) > sum(bounds))
    return Notice(f"{text} The difference exceeds the error bound on {count:,} of them.")


def _build_trace_items(model: CaseViewModel) -> Iterator[Any]:
    if isinstance(model.baseline, Runtime):
        baseline_trace = model.case.trace(model.element, model.baseline)
        yield build_aligned_table(TraceComparison(model.trace, baseline_trace))
        return
    notes = [*model.trace.notes()]
    if model.baseline:
        recorded = format_number(model.baseline_output.codes[model.element])
        notes.append(f"{model.baseline} has {recorded} here.")
    column_count = 2 if len(model.trace) > 5 else 1
    yield Table.from_report(model.trace, footnotes=notes, column_count=column_count, is_trace=True)


def _build_analysis_items(model: CaseViewModel) -> Iterator[Any]:
    caption = model.append_unit("Output − exact") + ", and in real units" * bool(model.error_unit)
    yield Table.from_report(model.analysis, caption=caption, footnotes=())


def _build_check_items(model: CaseViewModel) -> Iterator[Any]:
    case = model.case
    for runtime in (model.runtime, model.baseline):
        if isinstance(runtime, Runtime):
            checks = case.checks(runtime)
            failures: Any = {i: "error" for i, check in enumerate(checks) if not check.passed}
            yield Table.from_report(checks, row_severities=failures)
    for name, message in case.refused.items():
        yield Notice(f"Recorded from the real {name}: {message}")
    rows = [(runtime.name, _describe_kernel(case, runtime)) for runtime in all_runtimes().values()]
    yield Table("The kernel that each library selects, on its default target", rows)


def _build_runtime_items(model: CaseViewModel) -> Iterator[Any]:
    comparison = compare_runtimes(model.case, model.runtime)
    yield comparison.title()
    if comparison.groups and not describe_failure(model.case, model.runtime):
        yield from build_target_group_charts(model, comparison)
    yield Table.from_report(comparison, caption="")


def _describe_kernel(case: Case, runtime: Runtime) -> str:
    try:
        return case.recipe(runtime).kernel or "accepts"
    except Rejected as rejection:
        return f"rejects. {rejection.reasons[0]}"
    except NotModelled as error:
        return f"not modelled: {error}" if case.op in runtime.ops else "not modelled"


def _has_accumulator(model: CaseViewModel) -> bool:
    if describe_failure(model.case, model.runtime):
        return model.case.operator.category in (Category.LAYER, Category.MATRIX_PRODUCT)
    return any(isinstance(step, Accumulate) for step in model.case.recipe(model.runtime).steps)


VIEWS = {
    "result": View(build_result_charts, selects_element=True),
    "error": View(
        lambda model: [*build_error_charts(model), *_build_analysis_items(model)],
        selects_element=True,
    ),
    "staircase": View(build_staircase_charts, lambda model: has_staircase(model.case), True),
    "broadcast": View(
        build_broadcast_charts, lambda model: model.case.operator.is_pointwise, True, False
    ),
    "window": View(build_window_charts, lambda model: model.case.operator.build_windows, True),
    "accumulator": View(build_accumulator_charts, _has_accumulator, True),
    "weights": View(
        build_weight_charts, lambda model: "weight_format" in model.case.attrs, False, False
    ),
    "channels": View(build_channel_charts, selects_element=True),
    "compare": View(
        lambda model: build_compare_charts(model) if model.baseline else (), selects_element=True
    ),
    "runtimes": View(_build_runtime_items, needs_result=False),
    "checks": View(_build_check_items, needs_result=False),
    "timing": View(build_timing_charts),
    "trace": View(_build_trace_items, lambda model: False),
    "analysis": View(_build_analysis_items, lambda model: False),
    "code": View(lambda model: (), needs_result=False),  # Explorer builds it from its state
}
