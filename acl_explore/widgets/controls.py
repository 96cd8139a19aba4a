"""The widgets for one Setting. They are stateless: `synchronize` sets them from a state.

A slider's `max` is sent before its `value`, in a separate message. A browser that receives both
at once clips the value to the old `max`, and reports the clipped value as user input.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import ipywidgets
import numpy as np

from acl_explore.core import parsing
from acl_explore.core.runtime import Runtime, all_targets, find_runtime
from acl_explore.core.targets import Target
from acl_explore.widgets.containers import create_row
from acl_explore.widgets.value_parsing import format_value, parse_value

DISABLED = ""  # the value of a setting that does not apply, such as the scale of a float tensor


class Setting[State](NamedTuple):
    """One value of an immutable state, and the kind of control that edits it.

    `get_choices` makes a dropdown, `get_stops` a slider with a text field, and neither a field.
    """

    label: str
    read: Callable[[State], Any]
    write: Callable[[State, Any], State]
    get_choices: Callable[[State], Sequence[Any]] | None = None
    get_stops: Callable[[State], Sequence[Any]] | None = None
    none_label: str = "none"
    is_runtime: bool = False  # it also takes any target; `get_choices` lists only the other values
    format_choice: Callable[[State, Any], str] | None = None

    def apply_value(self, state: State, value: Any) -> State:
        """Return `state` with `value`, which may be given as text."""
        if isinstance(value, str):
            choices = self.get_choices(state) if self.get_choices else ()
            if self.is_runtime and value.lower() not in (str(c).lower() for c in choices):
                value = find_runtime(value)
            elif choices:
                value = parsing.parse_choice(self.label, value, choices)
            else:
                value = parse_value(self.label, value)
        return self.write(state, value)


class Control[State]:
    """A dropdown, a text field, or a slider with a text field. `on_change` gets each new value."""

    def __init__(
        self, name: str, setting: Setting[State], label: str, on_change: Callable[[Any], object]
    ) -> None:
        self.setting, self.on_change = setting, on_change
        self.values: Sequence[Any] = ()  # by dropdown index or slider position
        self.dropdown: Any = None
        self.slider: Any = None
        self.text_field: Any = None
        self.parts = self._create_parts()
        self.parts[0].description, self.parts[0].tooltip = label, setting.label
        self.widget = ipywidgets.Box(self.parts) if len(self.parts) > 1 else self.parts[0]
        kind = "runtime" if setting.is_runtime else name.rpartition(".")[2]
        self.widget._dom_classes = (
            "ax-control",
            f"ax-kind-{kind}",
            f"ax-is-{name.replace('.', '-')}",
        )

    def _create_parts(self) -> list[Any]:
        if self.setting.get_choices:
            self.dropdown = ipywidgets.Dropdown()
            self.dropdown.observe(lambda change: self._select_value(change.new), "index")
            return [self.dropdown]
        self.text_field = ipywidgets.Text(continuous_update=False)
        self.text_field.observe(lambda change: self.on_change(change.new), "value")
        if not self.setting.get_stops:
            return [self.text_field]
        self.slider = ipywidgets.IntSlider(readout=False)
        self.slider.observe(lambda change: self._select_value(change.new), "value")
        return [self.slider, self.text_field]

    def _select_value(self, index: int | None) -> None:
        if index is not None and index < len(self.values):
            self.on_change(self.values[index])

    def synchronize(self, state: State) -> None:
        value = self.setting.read(state)
        for part in self.parts:
            part.disabled = value is DISABLED
        if self.setting.get_choices:
            self._synchronize_dropdown(state, value, [*self.setting.get_choices(state)])
            return
        self.text_field.value = format_value(value)
        if self.setting.get_stops and value is not DISABLED and value is not None:
            self._synchronize_slider(float(np.ravel(value)[0]), self.setting.get_stops(state))

    def _synchronize_dropdown(self, state: State, value: Any, choices: list[Any]) -> None:
        index = next((i for i, choice in enumerate(choices) if _is_equivalent(choice, value)), None)
        self.values = [value, *choices] if index is None else choices
        labels = [self.setting.none_label if v is None else format_value(v) for v in self.values]
        if self.setting.format_choice:
            labels = [self.setting.format_choice(state, choice) for choice in self.values]
        set_options(self.dropdown, labels, index or 0)

    def _synchronize_slider(self, value: float, stops: Sequence[Any]) -> None:
        """Keep the old stops while `value` is the slider's own, so the handle does not jump."""
        is_at_stop = self.values and np.float32(self.values[self.slider.value]) == np.float32(value)
        if not is_at_stop or isinstance(stops, range):
            self.values = stops
            self.slider.max = len(stops) - 1
            self.slider.value = int(np.abs(np.subtract(stops, value)).argmin())


class RuntimePicker[State](Control[State]):
    """Dropdowns for library, version and CPU. The first also has the setting's other choices."""

    def _create_parts(self) -> list[Any]:
        self.target = Target("")
        self.version_dropdown, self.cpu_dropdown = (
            ipywidgets.Dropdown(tooltip=part, _dom_classes=[f"ax-{part.lower()}"])
            for part in ("version", "CPU")
        )
        for part, dropdown in (("version", self.version_dropdown), ("cpu", self.cpu_dropdown)):
            dropdown.observe(lambda change, p=part: self._select_target(**{p: change.new}), "value")
        return [*super()._create_parts(), self.version_dropdown, self.cpu_dropdown]

    def _select_value(self, index: int | None) -> None:
        if index is not None and isinstance(self.values[index], Target):
            self._select_target(library=self.values[index].library)
        else:
            super()._select_value(index)

    def _select_target(self, **changes: str) -> None:
        """Keep the other parts of the target where they exist, and otherwise use the defaults."""
        requested = self.target._replace(**changes)
        candidates = [r for r in _list_runtimes(requested.library) if _has_parts(r, changes)]
        if candidates:
            default = find_runtime(requested.library).target

            def count_matches(runtime: Runtime) -> list[int]:
                parts = runtime.target
                return [
                    sum(map(str.__eq__, parts, other, strict=True))
                    for other in (requested, default)
                ]

            self.on_change(max(candidates, key=count_matches))

    def synchronize(self, state: State) -> None:
        assert self.setting.get_choices
        value, targets = self.setting.read(state), all_targets().values()
        self.target = value.target if any(value is runtime for runtime in targets) else Target("")
        libraries = dict.fromkeys(Target(runtime.target.library) for runtime in targets)
        others = [c for c in self.setting.get_choices(state) if all(c is not r for r in targets)]
        selected = Target(self.target.library) if self.target.library else value
        if selected not in (values := [*others, *libraries]):
            values.insert(0, selected)
        self.values = values
        labels = [self.setting.none_label if v is None else str(v) for v in values]
        set_options(self.dropdown, labels, values.index(selected))

        siblings = [runtime.target for runtime in _list_runtimes(self.target.library)]
        versions = [target.version for target in siblings]
        cpus = [target.cpu for target in siblings if target.version == self.target.version]
        for dropdown, names, current in (
            (self.version_dropdown, versions, self.target.version),
            (self.cpu_dropdown, cpus, self.target.cpu),
        ):
            options = [*dict.fromkeys(names)] or [""]
            set_options(dropdown, options, options.index(current))
            dropdown.layout.display = None if current else "none"


def create_control[State](
    name: str, setting: Setting[State], label: str, on_change: Callable[[Any], object]
) -> Control[State]:
    return (RuntimePicker if setting.is_runtime else Control)(name, setting, label, on_change)


def set_options(dropdown: ipywidgets.Dropdown, labels: Sequence[str], index: int) -> None:
    if list(dropdown.options) != list(labels):
        dropdown.options = labels
    dropdown.index = index


def _list_runtimes(library: str) -> list[Runtime]:
    return [runtime for runtime in all_targets().values() if runtime.target.library == library]


def _has_parts(runtime: Runtime, parts: Mapping[str, str]) -> bool:
    return all(getattr(runtime.target, name) == value for name, value in parts.items())


def _is_equivalent(choice: Any, value: Any) -> bool:
    """Compare as a case normalises: "wrap" is WRAP, and a stride of 2 is 2 on each axis."""
    if isinstance(choice, int) and isinstance(value, tuple):
        return set(np.ravel(value)) == {choice}
    if isinstance(choice, str) and isinstance(value, Runtime):
        return choice in (value.name, value.target.library) and find_runtime(choice) is value
    return format_value(choice).lower() == format_value(value).lower()


class SliceControl:
    """A slider for each output axis that the two-dimensional slice does not show."""

    def __init__(self, on_change: Callable[[int, int], object]) -> None:
        self.on_change, self.sliders = on_change, dict[int, ipywidgets.IntSlider]()
        self.widget = create_row()

    def synchronize(
        self, axis_names: Mapping[int, str], shape: Sequence[int], element: Sequence[int]
    ) -> None:
        for axis, name in axis_names.items():
            if axis not in self.sliders:
                self.sliders[axis] = slider = ipywidgets.IntSlider(_dom_classes=["ax-slice"])
                slider.observe(lambda change, axis=axis: self.on_change(axis, change.new), "value")
            slider = self.sliders[axis]
            slider.description, slider.max, slider.value = name, shape[axis] - 1, element[axis]
        self.widget.children = [self.sliders[axis] for axis in axis_names]
