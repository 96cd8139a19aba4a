"""The widget that displays charts, tables and notices, and reports clicks on the charts."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import anywidget
import traitlets

from acl_explore.widgets.items import render_html


class Click(NamedTuple):
    """A position in the data coordinates of the panel with this `key`.

    If `is_relative`, `x` and `y` are an arrow key's increments: -1, 0 or 1.
    """

    key: str
    x: float
    y: float
    is_relative: bool = False


class OutputWidget(anywidget.AnyWidget):
    _esm = Path(__file__).with_suffix(".js").read_text("utf-8")
    _css = Path(__file__).with_suffix(".css").read_text("utf-8")
    html = traitlets.Unicode().tag(sync=True)
    frame = traitlets.Int().tag(sync=True)  # incremented by each update, even if `html` is equal
    status = traitlets.Unicode().tag(sync=True)
    snapshot_id = traitlets.Unicode().tag(sync=True)  # a view hides the snapshot with this id
    scrolls_into_view = traitlets.Bool().tag(sync=True)  # when a view is first attached

    def show_items(self, items: Iterable[Any]) -> None:
        with self.hold_sync():
            self.html = "".join(map(render_html, items))
            self.frame += 1

    def on_click(self, callback: Callable[[Click], object]) -> None:
        self._add_event_listener("click", lambda fields: callback(Click(**fields)))

    def on_idle(self, callback: Callable[[], object]) -> None:
        """Call `callback` when the browser has had no new frame for a short time."""
        self._add_event_listener("idle", lambda _: callback())

    def _add_event_listener(self, name: str, callback: Callable[[Any], object]) -> None:
        self.on_msg(lambda _, content, buffers: name in content and callback(content[name]))
