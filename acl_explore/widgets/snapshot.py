"""The static image of a widget that a saved notebook keeps.

A widget's model does not survive its kernel, and JupyterLab then shows an error in its output
instead of a fallback MIME type. So a widget has three consecutive outputs: its view, a caption and
the image. A live view hides the other two, and the caption's style sheet hides a view that has no
model.
"""

import base64
import textwrap
from collections.abc import Sequence
from typing import Any

from acl_explore.plots.panels import PanelRow

_STYLE = (
    ".jp-OutputArea-child:has(> .lm-Panel.jp-OutputArea-output)"
    ":has(+ .jp-OutputArea-child [data-ax-snapshot]):not(:has(.ax-live)) {display: none}"
)
_CAPTION = "A static image. Run the cell to use the controls."
_MAX_LINE_LENGTH = 130
_MAX_LINE_COUNT = 60  # of one item


def build_caption_bundle(snapshot_id: str) -> dict[str, str]:
    caption = f'<div style="color:#8a8a8a;font-size:12px">{_CAPTION}</div>'
    html = f'<div data-ax-snapshot="{snapshot_id}"><style>{_STYLE}</style>{caption}</div>'
    return {"text/html": html, "text/plain": ""}


def render_snapshot(items: Sequence[Any]) -> str:
    """Return one PNG of `items`, in base64."""
    from acl_explore.plots.figure import render_figure  # slow to import: display the view first

    rows = [item if isinstance(item, PanelRow) else _wrap_lines(str(item)) for item in items]
    return base64.b64encode(render_figure(*rows or [""])._repr_png_()).decode()


def _wrap_lines(text: str) -> str:
    lines = [
        part for line in text.splitlines() for part in textwrap.wrap(line, _MAX_LINE_LENGTH) or [""]
    ]
    return "\n".join(lines[:_MAX_LINE_COUNT] + ["…"] * (len(lines) > _MAX_LINE_COUNT))
