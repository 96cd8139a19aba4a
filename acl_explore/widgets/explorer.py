"""The case explorer: controls for a case, and views of it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import ipywidgets

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.runtime import Runtime
from acl_explore.core.tracing import validate_index
from acl_explore.core.types.shapes import Shape
from acl_explore.plots.view_model import CaseViewModel, describe_failure
from acl_explore.widgets import selection
from acl_explore.widgets.code_export import generate_explorer_code
from acl_explore.widgets.containers import close_widgets, create_button, create_row, create_tabs
from acl_explore.widgets.control_panel import SLICE_CONTROL, ControlPanel
from acl_explore.widgets.controls import SliceControl
from acl_explore.widgets.items import Code, Notice, Table
from acl_explore.widgets.live import Live
from acl_explore.widgets.output import Click
from acl_explore.widgets.state import ExplorerState
from acl_explore.widgets.views import VIEWS, build_summary_items

_HINT = Notice("Click to trace another element.", "hint")
_DEFAULT_FILE_NAME = "case.npz"
_MAX_CODE_BYTES = 16 << 20  # of input data that the code view embeds in the page


class Explorer(Live):
    """The widget that `explore` returns. Each control has an equivalent in Python."""

    def __init__(
        self,
        state: ExplorerState,
        controls: Mapping[str, Any] | None = None,
        views: Sequence[str] | None = None,
        tab: str = "result",
        element: int | Sequence[int] | None = None,
    ) -> None:
        self.state = self._initial_state = state
        self._view_names, self._tab = views, tab
        self._element = None if element is None else validate_index(element, state.case.shape)
        self._model = CaseViewModel(state.case, state.effective_runtime)
        self._save_notices: list[Notice] = []

        self.panel = ControlPanel(state, controls, self.set, lambda: self.update(self._reset_state))
        self._slice_control = SliceControl(
            lambda axis, index: self.update(partial(self._move_element, axis, index))
        )
        self.tabs = create_tabs([])
        self.tabs.observe(lambda change: self.update(partial(self._open_tab, change.new)), "value")
        self.file_name = ipywidgets.Text(
            _DEFAULT_FILE_NAME, description="file", placeholder=_DEFAULT_FILE_NAME
        )
        self.save_button = create_button("Save the case", lambda: self.update(self._save_case))
        self._save_row = create_row(self.file_name, self.save_button).add_class("ax-saving")

        super().__init__(self._build_items, on_click=self._handle_click)
        bar = self._slice_control.widget
        bar = create_row(self.tabs, bar).add_class("ax-bar") if views is None else bar
        self.header = ipywidgets.VBox([self.panel.widget, bar], _dom_classes=["ax-header"])
        self.children = [self.header, self._save_row, self.output]
        self.add_class("ax-explorer")

    @property
    def case(self) -> Case:
        """The case on screen. Its `runtime` is that of the result shown, with any what-if policy.

        Setting it opens another case.
        """
        return self.state.case.replace(runtime=self.runtime)

    @case.setter
    def case(self, case: Case) -> None:
        self._initial_state = self.state.open_case(case)
        self.update(self._reset_state)

    @property
    def runtime(self) -> Runtime:
        """The runtime whose result is shown, with any what-if policy."""
        return self._model.runtime

    @property
    def element(self) -> Shape:
        """The index of the output element that is marked and traced."""
        return self._model.element

    @element.setter
    def element(self, element: int | Sequence[int]) -> None:
        self._element = validate_index(element, self.state.case.shape)
        self.update()

    @property
    def code(self) -> str:
        """Self-contained Python source that builds `case`."""
        return generate_explorer_code(self.state, self.case, self._model.baseline)

    def set(self, name: str, value: Any) -> None:
        """Change a control. An invalid value is reported in the widget.

        Parameters
        ----------
        name : str
            Such as "out.scale".
        value : object
            The value, or the text that the control's field takes.
        """
        setting = self.panel.settings[parsing.parse_choice("name", name, self.panel.settings)]
        self.update(lambda: setattr(self, "state", setting.apply_value(self.state, value)))

    def show(self, view: str) -> None:
        """Open a tab.

        Parameters
        ----------
        view : str
            Such as "error".
        """
        self.update(partial(self._open_tab, parsing.parse_choice("view", view, VIEWS)))

    def synchronize_controls(self) -> None:
        self.panel.synchronize(self.state)

    def get_static_items(self) -> list[Any]:
        """Omit the tables that a tab adds below its chart."""
        has_trace = self._view_names is None and VIEWS[self._tab].selects_element
        items = (item for item in self.items if item is not _HINT)
        return [item for item in items if not (has_trace and isinstance(item, Table))]

    def close(self) -> None:
        if self.comm is not None:
            close_widgets(self.tabs, *self._slice_control.sliders.values())
        super().close()

    def _open_tab(self, tab: str) -> None:
        self._tab = tab

    def _reset_state(self) -> None:
        self.state, self._element = self._initial_state, None

    def _move_element(self, axis: int, index: int) -> None:
        self._element = selection.move_element(self._model, axis, index)

    def _handle_click(self, click: Click) -> None:
        self._element = selection.find_clicked_element(self._model, click)

    def _save_case(self) -> None:
        name = self.file_name.value.strip() or _DEFAULT_FILE_NAME
        path = Path(name).expanduser()
        if path.is_dir() or name.endswith("/"):
            path /= _DEFAULT_FILE_NAME
        elif not path.suffix:
            path = path.with_name(f"{path.name}.npz")
        if path.exists():
            raise FileExistsError(f"{path} exists already: choose another name")
        self.case.save(path)
        self._save_notices.append(Notice(f"Saved {path.resolve()}, for {self.runtime}", "good"))

    def _build_items(self) -> Iterator[Any]:
        names = self._synchronize_tabs() if self._view_names is None else self._view_names
        views = [VIEWS[name] for name in names]
        self._save_row.layout.display = None if "code" in names else "none"
        while self._save_notices:
            yield self._save_notices.pop()

        model, notices = selection.build_view_model(self.state, self._element, names)
        self._model, has_result = model, not describe_failure(model.case, model.runtime)
        yield from notices
        is_clickable = has_result and any(view.selects_element for view in views)
        if is_clickable and (self.panel.requested is None or SLICE_CONTROL in self.panel.requested):
            axis_names = selection.get_hidden_axis_names(model)
            self._slice_control.synchronize(axis_names, model.case.shape, model.element)
        else:
            self._slice_control.synchronize({}, (), ())
        if has_result and any(view.needs_result for view in views):
            yield from build_summary_items(model)
        for name, view in zip(names, views, strict=True):
            if name == "trace" and is_clickable and not (self._element or model.baseline):
                yield _HINT
            if name == "code":
                yield self._build_code_item()
            elif has_result or not view.needs_result:
                yield from view.build_items(model)

    def _build_code_item(self) -> Code | Notice:
        byte_count = sum(tensor.data.nbytes for tensor in self.state.case.inputs.values())
        if byte_count <= _MAX_CODE_BYTES:
            return Code(self.code)
        return Notice(
            f"The inputs take {byte_count >> 20:,} MiB, too much to embed in code here. Save the "
            "case: the file holds the runtime too, and ax.Case.load(path) reads it."
        )

    def _synchronize_tabs(self) -> list[str]:
        """Return the open tab's views. It closes if a change makes it inapplicable."""
        model, _ = selection.build_view_model(self.state, None, ())
        if VIEWS[self._tab].has_tab(self._model) and not VIEWS[self._tab].has_tab(model):
            self._tab = "result"
        names = tuple(n for n, view in VIEWS.items() if n == self._tab or view.has_tab(model))
        if self.tabs.options != names:
            self.tabs.options = names
        self.tabs.value = self._tab
        return [self._tab, "trace"] if VIEWS[self._tab].selects_element else [self._tab]
