"""A chart as plain data. Widgets render it as SVG, and `Chart.figure` with matplotlib.

Chart(Panel("error per layer", [bars(errors)], Axis("layer"), Axis("LSB"), key="layer"))
"""

from typing import TYPE_CHECKING

from acl_explore.plots.panels import Axis, Panel, PanelRow, bars

if TYPE_CHECKING:
    from acl_explore.plots.figure import NotebookFigure

__all__ = ["Axis", "Chart", "Panel", "bars"]


class Chart(PanelRow):
    """A row of panels that a notebook displays as an image.

    Parameters
    ----------
    *panels : Panel
    height : int
        In pixels.
    """

    def figure(self) -> NotebookFigure:
        """Render the chart as a matplotlib Figure, with one Axes for each panel."""
        from acl_explore.plots.figure import render_figure  # matplotlib is slow to import

        return render_figure(self)

    def _repr_png_(self) -> bytes:
        return self.figure()._repr_png_()
