"""The base class of every widget: controls above an output that is redrawn when they change."""

import threading
import traceback
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import ipywidgets
from IPython.display import display, update_display

from acl_explore.core.errors import NotModelled
from acl_explore.widgets.compilation import (
    COMPILING_MESSAGE,
    observe_compilation,
    report_compilation_in_cell,
)
from acl_explore.widgets.containers import close_widgets, iterate_descendants
from acl_explore.widgets.items import Notice
from acl_explore.widgets.output import Click, OutputWidget
from acl_explore.widgets.snapshot import build_caption_bundle, render_snapshot


class Live(ipywidgets.VBox):
    """A reactive widget. It displays an exception in its output, and the controls stay usable.

    Parameters
    ----------
    draw : callable
        Yields the items to display: charts, strings, and objects with `_repr_html_`.
    controls : sequence of Widget
        A change to the value of any of them calls `draw` again.
    on_click : callable, optional
        Receives a Click on a panel that has a `key`, before `draw` is called again.

    Attributes
    ----------
    items : list
        What is displayed.
    error : Exception or None
        What the last update raised.
    """

    def __init__(
        self,
        draw: Callable[[], Iterable[Any]],
        controls: Sequence[ipywidgets.Widget] = (),
        on_click: Callable[[Click], object] | None = None,
    ) -> None:
        self.output = OutputWidget(snapshot_id=uuid.uuid4().hex)
        self.items: list[Any] = []
        self.error: Exception | None = None
        self._draw_items = draw
        self._lock, self._is_updating = threading.RLock(), False  # events arrive on any thread
        self._snapshot_html: str | None = None  # `output.html` at the last displayed snapshot
        super().__init__([*controls, self.output], _dom_classes=["ax-live"])
        for control in iterate_descendants(*controls):
            if isinstance(control, ipywidgets.ValueWidget):
                control.observe(lambda _: self.update(), "value")
        if on_click:
            self.output.on_click(lambda click: self.update(lambda: on_click(click)))
        self.output.on_idle(self._update_snapshot)
        with report_compilation_in_cell():
            self.update()

    def update(self, action: Callable[[], object] = lambda: None) -> None:
        """Call `action`, then redraw once, however many controls it sets."""
        with self._lock:
            if self._is_updating:
                return
            self._is_updating, self.error, self.items = True, None, []
            try:
                with observe_compilation(lambda: setattr(self.output, "status", COMPILING_MESSAGE)):
                    self._call_safely(action)
                    self._call_safely(lambda: self.items.extend(self._draw_items()))
                for step in (lambda: self.output.show_items(self.items), self.synchronize_controls):
                    if not self._call_safely(step):
                        self.output.show_items(self.items[-1:])
            finally:
                self._is_updating, self.output.status = False, ""

    def _call_safely(self, function: Callable[[], object]) -> bool:
        """Return whether `function` succeeded. Jupyter hides an exception in a widget callback."""
        try:
            function()
        except Exception as error:
            self.error = error
            is_expected = isinstance(error, ValueError | NotModelled | OSError)
            self.items.append(
                Notice(str(error) if is_expected else traceback.format_exc(), "error")
            )
            return False
        return True

    def synchronize_controls(self) -> None:
        """Set the controls from the state. Called after the redraw, so it adds no latency."""

    def get_static_items(self) -> list[Any]:
        """Return the items of the snapshot in a saved notebook."""
        return self.items

    @property
    def text(self) -> str:
        """What is displayed, as plain text."""
        return "\n".join(map(str, self.items))

    def _build_snapshot(self) -> dict[str, str]:
        return {"image/png": render_snapshot(self.get_static_items()), "text/plain": self.text}

    def _update_snapshot(self) -> None:
        with self._lock:
            if self._snapshot_html not in (None, self.output.html):
                self._snapshot_html = self.output.html
                update_display(self._build_snapshot(), raw=True, display_id=self.output.snapshot_id)

    def _ipython_display_(self) -> None:
        display(super()._repr_mimebundle_() | {"text/plain": ""}, raw=True)
        display(build_caption_bundle(self.output.snapshot_id), raw=True)
        self._snapshot_html = self.output.html
        display(self._build_snapshot(), raw=True, display_id=self.output.snapshot_id)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return super()._repr_mimebundle_(**options) | self._build_snapshot()

    def __repr__(self) -> str:
        return self.text

    def close(self) -> None:
        """Close the widget and its controls. ipywidgets keeps a reference to every open widget."""
        if self.comm is not None:
            self._update_snapshot()
            close_widgets(*self.children, self.layout)
        super().close()
