"""Marks, axes and panels: the plain data that the SVG and matplotlib renderers draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from acl_explore.plots.palette import BLUE, FOREGROUND, Colormap

type Coordinates = Any  # a number or a sequence; the coordinates of one mark broadcast together


@dataclass(frozen=True)
class Rectangles:
    left: Coordinates
    right: Coordinates
    bottom: Coordinates
    top: Coordinates
    colour: str = BLUE
    label: str = ""  # a mark with a label appears in its panel's legend
    outline: bool = False


@dataclass(frozen=True)
class Line:
    """A polyline. A NaN coordinate splits it."""

    x: Coordinates
    y: Coordinates
    colour: str = BLUE
    label: str = ""
    dashed: bool = False
    width: float = 1.6


@dataclass(frozen=True)
class Points:
    x: Coordinates
    y: Coordinates
    colour: str = BLUE
    label: str = ""
    size: float = 6


@dataclass(frozen=True)
class Labels:
    x: Coordinates
    y: Coordinates
    texts: Sequence[str]
    colour: str = FOREGROUND
    anchor: Literal["start", "middle", "end"] = "middle"
    size: float = 11


@dataclass(frozen=True)
class Image:
    """uint8 pixels, grey, RGB or RGBA, with row 0 at the top. Cell (i, j) is at x = j, y = i."""

    pixels: np.ndarray
    extent: tuple[float, float, float, float] | None = None  # left, right, bottom, top
    values: np.ndarray | None = None  # cell annotations; masked entries are omitted

    @property
    def edges(self) -> tuple[float, float, float, float]:
        row_count, column_count = self.pixels.shape[:2]
        return self.extent or (-0.5, column_count - 0.5, row_count - 0.5, -0.5)


type Mark = Rectangles | Line | Points | Labels | Image


@dataclass(frozen=True)
class Axis:
    """One axis of a panel.

    Parameters
    ----------
    label : str
    limits : (float, float), optional
        The default is the range of the marks. Descending limits invert the axis.
    log : bool
    ticks : mapping, optional
        Tick labels by position. An empty mapping hides the ticks.
    integer_ticks : bool
        Restrict automatic ticks to integers.
    """

    label: str = ""
    limits: tuple[float, float] | None = None
    log: bool = False
    ticks: Mapping[Any, str] | None = None
    integer_ticks: bool = False


@dataclass(frozen=True)
class Panel:
    """One pair of axes with its marks.

    Parameters
    ----------
    title, subtitle : str
    marks : sequence of Mark
        If the first is an Image, the default axes span it and have no ticks.
    x, y : Axis, optional
    key : str
        Makes the panel clickable: a widget reports this key with the position.
    weight : float
        The panel's width relative to the other panels of its chart.
    colormap : Colormap, optional
        Drawn as a colour bar.
    legend : sequence of (label, colour)
        Entries in addition to those of the marks.
    max_cell_size : (float, float), optional
        The maximum width and height of an Image's cells, in pixels.
    """

    title: str
    marks: Sequence[Mark]
    x: Axis | None = None
    y: Axis | None = None
    key: str = ""
    weight: float = 1
    colormap: Colormap | None = None
    legend: Sequence[tuple[str, str]] = ()
    subtitle: str = ""
    max_cell_size: tuple[float, float] | None = None

    @property
    def image(self) -> Image | None:
        return self.marks[0] if self.marks and isinstance(self.marks[0], Image) else None


SPACER = Panel("", [], Axis(ticks={}), Axis(ticks={}), weight=2)


class PanelRow:
    """Panels side by side, `height` pixels high."""

    def __init__(self, *panels: Panel, height: int = 260) -> None:
        self.panels, self.height = panels, height

    def __repr__(self) -> str:
        return f"<chart: {'; '.join(panel.title for panel in self.panels if panel.title)}>"


def bars(
    heights: Coordinates,
    colour: str = BLUE,
    label: str = "",
    *,
    x: Coordinates = None,
    width: float = 0.84,
) -> Rectangles:
    """Create the mark for a vertical bar chart.

    Parameters
    ----------
    heights : array_like
    colour, label : str
    x : array_like, optional
        The centres of the bars. The default is 0, 1, 2, ...
    width : float
        In units of the x axis.

    Returns
    -------
    Rectangles
    """
    x = np.arange(len(heights)) if x is None else np.asarray(x)
    return Rectangles(x - width / 2, x + width / 2, 0, heights, colour, label)


def stack_coordinates(mark: Mark) -> np.ndarray:
    """Return the rows (x, y), or (left, right, bottom, top) for Rectangles and an Image."""
    if isinstance(mark, Rectangles):
        components: Sequence[Coordinates] = mark.left, mark.right, mark.bottom, mark.top
    else:
        components = mark.edges if isinstance(mark, Image) else (mark.x, mark.y)
    stacked = np.empty((len(components), *np.broadcast(*components).shape))
    for index, values in enumerate(components):
        stacked[index] = values
    return stacked.reshape(len(components), -1)
