"""The layout of the explorer's controls."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import ipywidgets

from acl_explore.core import parsing
from acl_explore.widgets.containers import close_widgets, create_button, create_row
from acl_explore.widgets.controls import Control, create_control
from acl_explore.widgets.settings import build_settings, get_tensor_names, restrict_setting
from acl_explore.widgets.state import ExplorerState

SLICE_CONTROL = "slice"

_VISIBLE_ROW_COUNT = 5
_HEADINGS = "", "data", "shape", "", "bits", "scale per", "scale", "offset (zero point)"


class ControlPanel:
    """Shows every control, or only those in `requested`.

    `requested` maps a name to a slider's (low, high), a list of choices, or None for the default.
    """

    def __init__(
        self,
        state: ExplorerState,
        requested: Mapping[str, Any] | None,
        on_change: Callable[[str, Any], None],
        on_reset: Callable[[], None],
    ) -> None:
        self.requested, self._on_change, self._on_reset = requested, on_change, on_reset
        self.widget = ipywidgets.VBox()
        self.controls: dict[str, Control[ExplorerState]] = {}
        self.settings = build_settings(state)
        self._layout_key: object = None
        if requested is not None:
            names = [*self.settings, *get_tensor_names(state), "what_if", SLICE_CONTROL]
            self.requested = {
                parsing.parse_choice("a control", key, names): limits
                for key, limits in requested.items()
            }
            for name, limits in self._expand_names(self.requested).items():
                restrict_setting(self.settings[name], limits)  # raises now, not in a redraw

    def synchronize(self, state: ExplorerState) -> None:
        old_rows, rows = (), self.widget.children
        if self._layout_key != (
            key := (state.case.op, get_tensor_names(state), [*state.case.stated_attrs])
        ):
            old_rows, self._layout_key = rows, key
            self.settings, self.controls = build_settings(state), {}
            rows = self._build_all_rows(state) if self.requested is None else [self._build_row()]
        for control in self.controls.values():
            control.synchronize(state)
        self.widget.children = rows  # last, so that the browser renders each control once
        close_widgets(*old_rows)

    def _build_all_rows(self, state: ExplorerState) -> list[ipywidgets.Widget]:
        add, headings = self._add_control, "".join(f"<span>{name}</span>" for name in _HEADINGS)
        reset = create_button("Reset", self._on_reset, "Restore the case as it was opened")
        cells = [ipywidgets.HTML(headings, _dom_classes=["ax-headings"]), add("types", ""), reset]
        tensor_names = get_tensor_names(state)
        if len(tensor_names) > _VISIBLE_ROW_COUNT:  # the grid scrolls, so move the output up
            tensor_names.insert(1, tensor_names.pop())
        for tensor in tensor_names:
            cells.append(ipywidgets.Label(tensor, _dom_classes=["ax-tensor-name"]))
            cells += [add(name, "") for name in self._expand_names({tensor: None}) if "." in name]
        policies = add("what_if.rounding"), add("what_if.overflow", "")
        return [
            create_row(*map(add, ["op", *state.case.stated_attrs])).add_class("ax-dense"),
            ipywidgets.Box(cells, _dom_classes=["ax-tensors"]),
            create_row(add("runtime"), *policies, add("compare")),
        ]

    def _build_row(self) -> ipywidgets.Widget:
        limits = self._expand_names(self.requested or {})
        return create_row(*(self._add_control(name, limits=limits[name]) for name in limits))

    def _expand_names(self, requested: Mapping[str, Any]) -> dict[str, Any]:
        """Replace a prefix, such as a tensor's name, with the names of all its settings."""
        return {
            name: limits
            for key, limits in requested.items()
            for name in self.settings
            if key in (name, name.partition(".")[0])
        }

    def _add_control(
        self, name: str, label: str | None = None, limits: Any = None
    ) -> ipywidgets.Widget:
        setting = restrict_setting(self.settings[name], limits)
        label = setting.label if label is None else label
        self.controls[name] = create_control(name, setting, label, partial(self._on_change, name))
        return self.controls[name].widget
