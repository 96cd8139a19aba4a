"""The network explorer's immutable state, and its settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from acl_explore.core import parsing
from acl_explore.core.runtime import Runtime
from acl_explore.core.types.dtypes import TensorType
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.network import Network
from acl_explore.widgets.controls import DISABLED, Setting
from acl_explore.widgets.network_input import InputSource
from acl_explore.widgets.settings import SCALE_FACTORS, has_one_offset, list_offset_stops
from acl_kernels.arithmetic import Rounding

SELECTED_LAYER = "the selected layer"  # a choice beside the network's outputs


@dataclass(frozen=True)
class NetworkState:
    original: Network
    network: Network  # with `changes`
    input_source: InputSource
    input_name: str
    inputs: Mapping[int, Tensor]
    runtime: Runtime
    baseline: Runtime | None
    user_runtimes: tuple[Runtime, ...]
    layer_index: int
    output_index: int | None  # the tensor to plot; None is the selected layer's
    changes: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)  # by layer index

    def get_output_type(self, network: Network) -> TensorType | None:
        """Return the selected layer's type in `network`, if it has one scale."""
        type = network.graph.tensors[network.layers[self.layer_index].output].type
        return type if type and type.dtype.is_quantized and type.axis is None else None

    def select_input(self, name: str) -> NetworkState:
        return replace(self, input_name=name, inputs=self.input_source.get_inputs(name))

    def select_layer(self, layer: int | str) -> NetworkState:
        return replace(self, layer_index=self.network.get_layer_index(layer))

    def change_layer(self, name: str, value: Any) -> NetworkState:
        """Set one argument of `Network.change`. Setting the original value removes the change."""
        if name != "rounding":
            value = (parsing.parse_float32 if name == "scale" else parsing.parse_integer)(
                name, value
            )
        layer = self.original.layers[self.layer_index]
        original = getattr(
            layer if name == "rounding" else self.get_output_type(self.original), name
        )
        arguments = {**self.changes.get(self.layer_index, {}), name: value}
        if value == original:
            del arguments[name]
        changes = {
            i: each for i, each in {**self.changes, self.layer_index: arguments}.items() if each
        }
        network = self.original
        for layer_index, layer_changes in changes.items():
            network = network.change(layer_index, **layer_changes)
        return replace(self, network=network, changes=changes)

    def revert_changes(self) -> NetworkState:
        return replace(self, network=self.original, changes={})

    def format_layer(self, index: int) -> str:
        return f"{index} {self.network.layers[index].op}" + " (changed)" * (index in self.changes)

    def format_output(self, index: int | None) -> str:
        if index is None:
            return SELECTED_LAYER
        spec = self.network.graph.tensors.get(index)
        return f"{index} {spec.name if spec else ''}".strip()


def _list_scale_stops(state: NetworkState) -> list[float]:
    type = state.get_output_type(state.original)
    return (type.scale * SCALE_FACTORS).tolist() if type else []


def _list_offset_stops(state: NetworkState) -> range:
    type = state.get_output_type(state.original)
    return list_offset_stops(type.dtype) if type else range(0)


def _read_scale(state: NetworkState) -> Any:
    type = state.get_output_type(state.network)
    return type.scale if type else DISABLED


def _read_offset(state: NetworkState) -> Any:
    type = state.get_output_type(state.network)
    return type.offset if type and has_one_offset(type) else DISABLED


NETWORK_SETTINGS: dict[str, Setting[NetworkState]] = {
    "input": Setting(
        "input",
        lambda state: state.input_name,
        NetworkState.select_input,
        lambda state: state.input_source.names,
    ),
    "output": Setting(
        "show",
        lambda state: state.output_index,
        lambda state, index: replace(state, output_index=index),
        lambda state: [*dict.fromkeys(state.network.outputs), None],
        format_choice=NetworkState.format_output,
    ),
    "runtime": Setting(
        "runtime",
        lambda state: state.runtime,
        lambda state, runtime: replace(state, runtime=runtime),
        lambda state: state.user_runtimes,
        is_runtime=True,
    ),
    "compare": Setting(
        "compare with",
        lambda state: state.baseline,
        lambda state, baseline: replace(state, baseline=baseline),
        lambda state: [None, *state.user_runtimes],
        is_runtime=True,
    ),
    "layer": Setting(
        "layer",
        lambda state: state.layer_index,
        NetworkState.select_layer,
        lambda state: range(len(state.network.layers)),
        format_choice=NetworkState.format_layer,
    ),
    "scale": Setting(
        "scale",
        _read_scale,
        lambda state, scale: state.change_layer("scale", scale),
        get_stops=_list_scale_stops,
    ),
    "offset": Setting(
        "offset",
        _read_offset,
        lambda state, offset: state.change_layer("offset", offset),
        get_stops=_list_offset_stops,
    ),
    "rounding": Setting(
        "rounding",
        lambda state: state.network.layers[state.layer_index].rounding,
        lambda state, rounding: state.change_layer("rounding", rounding),
        lambda _: [None, *Rounding],
        none_label="default",
    ),
}
