"""The network explorer: change a layer or the input, and see the effect on every layer."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import ipywidgets

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled, Rejected
from acl_explore.networks.comparison import Comparison
from acl_explore.networks.network import Network
from acl_explore.networks.run import Run
from acl_explore.plots.network_layers import (
    build_comparison_charts,
    build_graph_chart,
    build_statistics_charts,
)
from acl_explore.plots.network_outputs import build_overview_chart
from acl_explore.plots.palette import GREY, ORANGE, PINK
from acl_explore.widgets import network_layer
from acl_explore.widgets.containers import create_button, create_row
from acl_explore.widgets.controls import create_control
from acl_explore.widgets.explorer import Explorer
from acl_explore.widgets.items import Notice
from acl_explore.widgets.live import Live
from acl_explore.widgets.network_input import ARRAY_SUFFIXES, NOISE
from acl_explore.widgets.network_state import NETWORK_SETTINGS, NetworkState
from acl_explore.widgets.output import Click
from acl_explore.widgets.upload import Upload, UploadWidget


class NetworkExplorer(Live):
    """The widget that `explore_network` returns.

    Attributes
    ----------
    run : Run or None
        None if the runtime rejects the network.
    comparison : Comparison or None
    opened : Explorer or None
        The explorer of the layer that was clicked.
    """

    children: tuple[ipywidgets.Widget, ...]
    run: Run | None = None
    comparison: Comparison | None = None
    opened: Explorer | None = None

    def __init__(
        self,
        state: NetworkState,
        labels: list[str] | None,
        top_count: int,
        supplied: Mapping[Any, Any] | None,
        notices: list[Notice],
        selects_first_cause: bool,
    ) -> None:
        self.state, self._labels, self._top_count = state, labels, top_count
        self._supplied, self._initial_inputs, self._notices = supplied, state.inputs, notices
        self._selects_first_cause = selects_first_cause
        self._run_state: NetworkState | None = None  # that of `run`
        self._opened_key: object = None
        self._baseline_failure = ""
        self._is_open_requested = False
        self.controls = {
            name: create_control(name, setting, setting.label, partial(self.set, name))
            for name, setting in NETWORK_SETTINGS.items()
        }
        accept = ["image/*"] * state.input_source.takes_images + [*ARRAY_SUFFIXES]
        self.upload = UploadWidget(
            lambda get_upload: self.update(partial(self._add_upload, get_upload)),
            label="Upload input",
            accept=",".join(accept),
        )
        widgets = {name: control.widget for name, control in self.controls.items()}
        revert = create_button("Undo all changes", lambda: self.update(self._revert_changes))
        open_layer = create_button(
            "Open", lambda: self.open_layer(self.state.layer_index), "Open this layer below"
        )
        layer_widgets = (widgets[name] for name in ("scale", "offset", "rounding"))
        rows = [
            create_row(widgets["input"], self.upload, widgets["output"], revert),
            create_row(widgets["runtime"], widgets["compare"]),
            create_row(widgets["layer"], open_layer, *layer_widgets).add_class("ax-layer-row"),
        ]
        super().__init__(self._build_items, on_click=self._handle_click)
        header = ipywidgets.VBox(rows, _dom_classes=["ax-header"])
        self.children = (ipywidgets.VBox([header, self.output]),)
        self.add_class("ax-explorer").add_class("ax-network")

    @property
    def network(self) -> Network:
        """The network with the user's changes."""
        return self.state.network

    @property
    def case(self) -> Case:
        """The selected layer's case, with this run's data and runtime."""
        if self.run is None:
            raise ValueError(f"the network has not run: {self.error}")
        return self.run.case(self.state.layer_index)

    def set(self, name: str, value: Any) -> None:
        """Change a control. An invalid value is reported in the widget.

        Parameters
        ----------
        name : str
            input, output, runtime, compare, layer, scale, offset or rounding.
        value : object
        """
        setting = NETWORK_SETTINGS[parsing.parse_choice("name", name, NETWORK_SETTINGS)]
        self.update(lambda: setattr(self, "state", setting.apply_value(self.state, value)))

    def open_layer(self, layer: int | str) -> None:
        """Show a layer in a case explorer below, as a click on it does.

        Parameters
        ----------
        layer : int or str
            Its index or name.
        """
        self.update(partial(self._request_layer, layer))

    def synchronize_controls(self) -> None:
        for control in self.controls.values():
            control.synchronize(self.state)

    def _request_layer(self, layer: int | str) -> None:
        self.state, self._is_open_requested = self.state.select_layer(layer), True

    def _handle_click(self, click: Click) -> None:
        index = round(click.x) + self.state.layer_index * click.is_relative
        self._request_layer(min(max(index, 0), len(self.network.layers) - 1))
        self._is_open_requested = not click.is_relative

    def _revert_changes(self) -> None:
        self.state = self.state.revert_changes()

    def _add_upload(self, get_upload: Callable[[], Upload]) -> None:
        self.state = self.state.select_input(self.state.input_source.add_file(*get_upload()))

    def _build_items(self) -> Iterator[Any]:
        is_open_requested, self._is_open_requested = self._is_open_requested, False
        try:
            run, comparison = self._update_runs()
        finally:
            if self._opened_key != (self.run, self.comparison, self.state.layer_index):
                self._replace_opened(None)
        if self._selects_first_cause and comparison and comparison.causes:
            self.state = self.state.select_layer(comparison.causes[0])
        state, self._selects_first_cause = self.state, False
        if state.input_name == NOISE:
            yield from self._notices
        if self._baseline_failure:
            yield Notice(self._baseline_failure, "error")
        if comparison:
            is_exact = run.first_inexact_layer is comparison.second.first_inexact_layer is None
            is_identical = is_exact and not (comparison.causes or comparison.not_compared)
            yield Notice(f"{comparison.title()}.", "good" if is_identical else "note")
        yield from self._build_overview_items(run, comparison)
        if comparison:
            yield from build_comparison_charts(comparison, state.layer_index, state.changes)
        yield from build_statistics_charts(run, state.layer_index, state.changes)
        highlights = {
            ("changed", PINK): state.changes.keys(),
            ("causes a difference", ORANGE): set(comparison.causes if comparison else ()),
            ("left out or fused", GREY): {*run.left_out, *run.fused},
        }
        yield build_graph_chart(run.network, state.layer_index, highlights)
        yield network_layer.describe_layer(run, comparison, state.layer_index)
        if state.changes:
            yield Notice(network_layer.describe_changes(state))
        notes = dict.fromkeys([*run.notes(), *(comparison.second.notes() if comparison else ())])
        yield from (Notice(note, "warning") for note in notes)
        if is_open_requested:
            self._replace_opened(network_layer.open_layer(run, comparison, state.layer_index))

    def _build_overview_items(self, run: Run, comparison: Comparison | None) -> Iterator[Any]:
        state, layers = self.state, run.network.layers
        index = (
            layers[state.layer_index].output if state.output_index is None else state.output_index
        )
        if index not in run.arrays:
            computed = [layer.output for layer in layers if layer.output in run.arrays]
            missing, index = index, (*run.arrays, *computed)[-1]
            yield Notice(
                f"Tensor {missing} was not computed. Showing the last that was, {index}.", "warning"
            )
        baseline = comparison.second if comparison else None
        yield build_overview_chart(run, index, baseline, self._labels, self._top_count)

    def _update_runs(self) -> tuple[Run, Comparison | None]:
        """Execute the layers that the changes since the last call affect."""
        state, old_state, old_run, old_comparison = (
            self.state,
            self._run_state,
            self.run,
            self.comparison,
        )
        names = "network", "inputs", "runtime", "baseline"
        if old_run and all(getattr(state, name) is getattr(old_state, name) for name in names):
            return old_run, old_comparison
        self.run = self.comparison = None
        supplied = self._supplied if state.inputs is self._initial_inputs else None
        run_network = partial(state.network.run, state.inputs, supplied=supplied)
        first = run_network(state.runtime, reuse=old_run)  # its times may include compilation
        run = run_network(state.runtime, reuse=old_run)
        run.seconds = [*map(min, first.seconds, run.seconds, strict=True)]
        self._baseline_failure = ""
        if state.baseline:
            try:
                second = run_network(
                    state.baseline, reuse=old_comparison.second if old_comparison else None
                )
                self.comparison = Comparison(run, second, old_comparison)
            except (Rejected, NotModelled) as error:
                self._baseline_failure = f"Not compared with {state.baseline}: {error}"
        self.run, self._run_state = run, state
        return run, self.comparison

    def _replace_opened(self, explorer: Explorer | None) -> None:
        old, self.opened = self.opened, explorer
        self._opened_key = explorer and (self.run, self.comparison, self.state.layer_index)
        if old is not explorer:
            self.children = (self.children[0], *filter(None, [explorer]))
        if old:
            old.close()
