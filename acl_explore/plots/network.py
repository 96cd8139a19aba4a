"""Figures of a network's run: its predictions, each layer's statistics, and a comparison."""

from matplotlib.figure import Figure

from acl_explore.networks.comparison import Comparison
from acl_explore.networks.predictions import Predictions
from acl_explore.networks.run import Run
from acl_explore.plots.chart import Chart
from acl_explore.plots.figure import render_figure
from acl_explore.plots.network_layers import build_comparison_charts, build_statistics_charts
from acl_explore.plots.network_outputs import build_predictions_panel


def plot_predictions(predictions: Predictions) -> Figure:
    """Plot the highest-scoring classes.

    Parameters
    ----------
    predictions : Predictions
        From `Run.top`.

    Returns
    -------
    Figure
    """
    return Chart(build_predictions_panel(predictions), height=70 + 26 * len(predictions)).figure()


def plot_layers(run: Run) -> Figure:
    """Plot each layer's SQNR, saturated element count and time.

    Parameters
    ----------
    run : Run
        Without the float original's weights, the SQNR is the activation error only.

    Returns
    -------
    Figure
    """
    return render_figure(*build_statistics_charts(run))


def plot_comparison(comparison: Comparison) -> Figure:
    """Plot how many differing elements each layer causes, and how many it inherits.

    Parameters
    ----------
    comparison : Comparison
        From `Network.compare`.

    Returns
    -------
    Figure
    """
    return render_figure(*build_comparison_charts(comparison))
