"""Selects what the explorer can show for a state, and the element for a click."""

from collections.abc import Collection

import numpy as np

from acl_explore.core.runtime import Runtime, all_runtimes, what_if
from acl_explore.core.types.shapes import Shape
from acl_explore.plots.errors import CHANNEL_KEY
from acl_explore.plots.tensor_slices import TensorSlice
from acl_explore.plots.transfer import VALUE_KEY
from acl_explore.plots.view_model import (
    RECORDED_PREFIX,
    CaseViewModel,
    describe_failure,
    get_default_baseline,
    get_reference_runtime,
)
from acl_explore.widgets.items import Notice
from acl_explore.widgets.output import Click
from acl_explore.widgets.state import ExplorerState

_AXIS_NAMES = {4: ("batch", "height", "width"), 5: ("batch", "depth", "height", "width")}


def build_view_model(
    state: ExplorerState, element: Shape | None, view_names: Collection[str]
) -> tuple[CaseViewModel, list[Notice]]:
    """Return what can be shown, and a notice for each runtime or recording that cannot."""
    case, runtime, baseline, notices = state.case, state.effective_runtime, state.baseline, []
    shows_checks = "checks" in view_names  # that view gives the reasons for a rejection itself
    if baseline is None and "compare" in view_names:
        has_policies = any(state.policies.values())
        baseline = state.base_runtime if has_policies else get_default_baseline(case, runtime)
    if failure := describe_failure(case, runtime):
        if not shows_checks and (substitute := _find_substitute(state)):
            runtime, failure = substitute, f"{failure}\nShowing {substitute} instead."
        if not (shows_checks and case.validate(runtime)):
            notices.append(Notice(failure, "error"))
        if not shows_checks and (describe_failure(case, runtime) or str(baseline) == runtime.name):
            baseline = None
    if isinstance(baseline, str):
        if baseline.removeprefix(RECORDED_PREFIX) not in case.observed:
            notices.append(Notice("The recorded outputs apply only to the case as it was opened."))
            baseline = None
    elif baseline and [*view_names] != ["checks"] and (failure := describe_failure(case, baseline)):
        notices.append(Notice(failure, "warning"))
        baseline = None
    if element is None or len(element) != len(case.shape):
        return CaseViewModel(case, runtime, baseline), notices
    clamped = [min(index, size - 1) for index, size in zip(element, case.shape, strict=True)]
    return CaseViewModel(case, runtime, baseline, clamped), notices


def _find_substitute(state: ExplorerState) -> Runtime | None:
    """Return a reference runtime that has a result for the case, with the what-if policies."""
    candidates = [get_reference_runtime(state.base_runtime)]
    if state.case.features or not state.case.validate(state.base_runtime):
        candidates += (r for name, r in all_runtimes().items() if name.endswith("-reference"))
    runtimes = (what_if(runtime, **state.policies) for runtime in candidates)
    return next((r for r in runtimes if not describe_failure(state.case, r)), None)


def get_hidden_axis_names(model: CaseViewModel) -> dict[int, str]:
    rank = len(model.case.shape)
    names = dict(enumerate(_AXIS_NAMES.get(rank, ()))) | {rank - 1: "channel"}
    return {axis: names.get(axis, f"axis {axis}") for axis in model.output_slice.hidden_axes}


def move_element(model: CaseViewModel, axis: int, index: int) -> Shape:
    index = min(max(index, 0), model.case.shape[axis] - 1)
    return *model.element[:axis], index, *model.element[axis + 1 :]


def find_clicked_element(model: CaseViewModel, click: Click) -> Shape:
    element = model.element
    if not element or (click.key == VALUE_KEY and click.is_relative):
        return element
    if click.key == VALUE_KEY:
        distances = np.nan_to_num(np.abs(model.analysis.exact - click.x), nan=np.inf)
        return tuple(map(int, np.unravel_index(distances.argmin(), distances.shape)))
    if click.key == CHANNEL_KEY:
        index = round(click.x) + element[-1] * click.is_relative
        return move_element(model, len(element) - 1, index)
    return find_clicked_cell(model.output_slice, click)


def find_clicked_cell(tensor_slice: TensorSlice, click: Click) -> Shape:
    row, column = tensor_slice.position if click.is_relative else (0, 0)
    return tensor_slice.get_element_at(column + click.x, row + click.y)
