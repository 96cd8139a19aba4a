"""Each view as a function that returns a matplotlib Figure."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from matplotlib.figure import Figure

from acl_explore.core.case import Case
from acl_explore.core.runtime import RuntimeLike
from acl_explore.plots.accumulation import build_accumulator_charts, build_window_charts
from acl_explore.plots.broadcasting import build_broadcast_charts
from acl_explore.plots.chart import Chart
from acl_explore.plots.errors import build_channel_charts, build_error_charts
from acl_explore.plots.figure import render_figure
from acl_explore.plots.maps import build_compare_charts, build_result_charts
from acl_explore.plots.timing_charts import build_timing_charts
from acl_explore.plots.transfer import build_staircase_charts
from acl_explore.plots.view_model import BaselineLike, CaseViewModel, get_default_baseline
from acl_explore.plots.weight_layout import build_weight_charts, build_weight_format_charts

_DOCSTRING_SECTIONS = """

Parameters
----------
case : Case
runtime : Runtime or str, optional
    The default is the case's own runtime, or else acl-neon.
compare : Runtime, str or array_like, optional
    The baseline: a second runtime, the name of a recorded output, or an array of output codes.
element : int or sequence of int, optional
    The output element to mark.

Returns
-------
Figure
"""


class PlotFunction(Protocol):
    def __call__(
        self,
        case: Case,
        runtime: RuntimeLike | None = ...,
        compare: BaselineLike | None = ...,
        *,
        element: int | Sequence[int] | None = ...,
    ) -> Figure: ...


def _create_plot_function(
    name: str, build_charts: Callable[[CaseViewModel], Iterable[Chart]]
) -> PlotFunction:
    def plot_case(
        case: Case,
        runtime: RuntimeLike | None = None,
        compare: BaselineLike | None = None,
        *,
        element: int | Sequence[int] | None = None,
    ) -> Figure:
        model = CaseViewModel(case, runtime, compare, element)
        if build_charts is build_compare_charts and compare is None:
            model.baseline = get_default_baseline(case, model.runtime)
        return render_figure(*build_charts(model))

    plot_case.__name__ = plot_case.__qualname__ = name
    plot_case.__doc__ = f"{build_charts.__doc__}{_DOCSTRING_SECTIONS}"
    return plot_case


result = _create_plot_function("result", build_result_charts)
error = _create_plot_function("error", build_error_charts)
staircase = _create_plot_function("staircase", build_staircase_charts)
broadcast = _create_plot_function("broadcast", build_broadcast_charts)
channels = _create_plot_function("channels", build_channel_charts)
window = _create_plot_function("window", build_window_charts)
accumulator = _create_plot_function("accumulator", build_accumulator_charts)
weights = _create_plot_function("weights", build_weight_charts)
compare = _create_plot_function("compare", build_compare_charts)
timing = _create_plot_function("timing", build_timing_charts)


def weight_format(name: str, shape: tuple[int, int] = (10, 18)) -> Figure:
    """Plot the memory layout of a fixed weight format.

    Parameters
    ----------
    name : str
        Such as "OHWIo8i4".
    shape : (int, int)
        The numbers of outputs and of inputs.

    Returns
    -------
    Figure
    """
    return render_figure(*build_weight_format_charts(name, shape))
