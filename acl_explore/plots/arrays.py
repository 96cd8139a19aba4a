"""Figures of plain arrays: images side by side, and line plots."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from acl_explore.plots.chart import Chart
from acl_explore.plots.figure import render_figure
from acl_explore.plots.palette import SERIES_COLOURS, Colormap
from acl_explore.plots.panels import Axis, Image, Line, Panel
from acl_explore.plots.tensor_panels import arrange_panels


def pictures(images: Mapping[str, ArrayLike], low: float = 0, high: float = 255) -> Figure:
    """Plot images side by side, on a common intensity scale.

    Parameters
    ----------
    images : mapping
        Arrays of shape (height, width) or (height, width, 3), by title.
    low, high : float
        The values drawn as black and as white.

    Returns
    -------
    Figure
    """
    if not (isinstance(images, Mapping) and images):
        raise ValueError('images must map titles to arrays, as in {"cat": ax.photo("cat")}')
    panels = []
    for title, image in images.items():
        values = np.asarray(image)
        if values.ndim < 2 or values.shape[2:] not in ((), (3,)):
            raise ValueError(f"{title!r} must have shape (H, W) or (H, W, 3); got {values.shape}")
        pixels = Colormap(low, high).normalize_values(values)
        panels.append(Panel(title, [Image(pixels, values=values if values.ndim == 2 else None)]))
    return render_figure(*arrange_panels(*panels, height=250))


def curves(
    x: ArrayLike,
    lines: Mapping[str, ArrayLike] | ArrayLike,
    *,
    across: str = "",
    title: str = "",
    log: bool = False,
) -> Figure:
    """Plot one or more lines over a common x.

    Parameters
    ----------
    x : array_like
    lines : array_like or mapping
        The y values of one line, or of several by label.
    across : str
        The label of the x axis.
    title : str
    log : bool
        Use a logarithmic scale on both axes.

    Returns
    -------
    Figure
    """
    lines = lines if isinstance(lines, Mapping) else {"": lines}
    for label, y in lines.items():
        if np.shape(y) not in ((), np.shape(x)):
            raise ValueError(f"{label or 'y'} has shape {np.shape(y)}, but x has {np.shape(x)}")
    series = zip(lines.items(), cycle(SERIES_COLOURS))
    marks = [Line(x, y, colour, label) for (label, y), colour in series]
    x_axis = Axis(across, log=log, integer_ticks=_has_integers(x))
    y_axis = Axis(log=log, integer_ticks=all(map(_has_integers, lines.values())))
    return Chart(Panel(title, marks, x_axis, y_axis), height=280).figure()


def _has_integers(values: ArrayLike) -> bool:
    return np.asarray(values).dtype.kind in "iu"
