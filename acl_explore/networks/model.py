"""A Model: a graph with its name, labels and layers. `Network` extends it with the operations."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import OpaqueNode, create_placeholder
from acl_explore.core.runtime import DEFAULT_RUNTIME, Runtime, RuntimeLike, find_runtime
from acl_explore.core.text_formatting import Report, format_count
from acl_explore.core.types.shapes import MAX_BYTES, MAX_DIMENSIONS
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.execution import ExecutionPlan
from acl_explore.networks.floats import has_float_weights
from acl_explore.networks.inputs import format_spec_shape
from acl_explore.networks.labels import read_labels
from acl_explore.networks.layer import Layer
from acl_explore.networks.layer_notes import group_notes
from acl_explore.networks.preprocessing import Preprocessing
from acl_explore.networks.weight_levels import describe_weight_levels

MAX_MULTIPLY_ADDS = 10**11  # in one run; ResNet-50 has 4 × 10^9
MAX_CACHED_PLANS = 16
ACTIVATION_ERROR_NOTE = (
    "The float original is not available, so SQNR is the activation error only: it excludes the "
    "error in the weights. Give the float model to debug_accuracy to measure both."
)


@dataclass(frozen=True, eq=False, repr=False)
class Model(Report):
    """The part of a network that runs and reports depend on."""

    graph: Graph
    name: str = "network"
    labels: tuple[str, ...] | None = None
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    _plans: dict[tuple[Runtime, int], ExecutionPlan] = field(default_factory=dict, init=False)

    header = ("layer", "operator", "reads", "writes", "shape", "type", "name")

    def __post_init__(self) -> None:
        if (labels := self.labels) is not None:
            names = read_labels(labels) if isinstance(labels, str | os.PathLike) else labels
            vars(self)["labels"] = tuple(map(str, names))
        if not self.graph.outputs:
            raise ValueError("a network needs at least one output")
        if (size := sum(tensor.data.nbytes for tensor in self.tensors.values())) > MAX_BYTES:
            raise ValueError(f"its tensors take {size:,} bytes; the limit is {MAX_BYTES >> 30} GiB")
        cases = (layer.case for layer in self.layers if layer.case)
        if (count := sum(map(count_multiply_adds, cases))) > MAX_MULTIPLY_ADDS:
            raise ValueError(
                f"one run takes {count:,} multiply-adds; the limit is {MAX_MULTIPLY_ADDS:,}"
            )

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """One layer for each output of each node, in execution order."""
        return tuple(Layer(node, i) for node in self.graph.nodes for i in range(len(node.outputs)))

    @cached_property
    def tensors(self) -> dict[int, Tensor]:
        """A placeholder for each input and layer output whose type and shape are known."""
        specs = ((i, self.graph.tensors[i]) for i in (*self.graph.inputs, *self.graph.producers))
        return {
            index: create_placeholder(spec.shape, spec.type)
            for index, spec in specs
            if spec.type and spec.shape is not None
            if all(spec.shape) and len(spec.shape) <= MAX_DIMENSIONS
        }

    @cached_property
    def inputs(self) -> dict[int, Tensor]:
        """The inputs' placeholders, by tensor index."""
        return {index: self.tensors[index] for index in self.graph.inputs if index in self.tensors}

    @property
    def input(self) -> Tensor:
        """The first input's placeholder."""
        if not self.graph.inputs or self.graph.inputs[0] not in self.tensors:
            raise ValueError(f"{self.name} does not declare the type and shape of a first input")
        return self.tensors[self.graph.inputs[0]]

    @property
    def outputs(self) -> tuple[int, ...]:
        """The outputs' tensor indices."""
        return self.graph.outputs

    @property
    def input_names(self) -> list[str]:
        return [self.graph.tensors[index].name for index in self.graph.inputs]

    @property
    def output_names(self) -> list[str]:
        specs = self.graph.tensors
        return [specs[index].name if index in specs else "" for index in self.graph.outputs]

    @cached_property
    def has_float_weights(self) -> bool:
        """False for a quantised file, whose float evaluation has dequantised weights."""
        return has_float_weights(self.graph)

    @property
    def float_name(self) -> str:
        """What a report calls `Run.in_float`."""
        return "float" if self.has_float_weights else "dequantised weights"

    @property
    def sqnr_name(self) -> str:
        """What a report calls `LayerStatistics.sqnr`."""
        return "SQNR against float" if self.has_float_weights else "activation-only SQNR"

    def get_layer_index(self, layer: int | str) -> int:
        """Return the index in `layers` of the layer with this index (negative too) or name."""
        layer_count = len(self.layers)
        if not isinstance(layer, str):
            return (
                parsing.parse_integer("layer", layer, -layer_count, layer_count - 1) % layer_count
            )
        indices = [i for i, candidate in enumerate(self.layers) if candidate.name == layer]
        if len(indices) != 1:
            raise ValueError(
                f"{layer!r} names {format_count(len(indices), 'layer')}; give an index"
            )
        return indices[0]

    def preprocess(self, image: Any, **changes: Any) -> Tensor:
        """Convert a photo to the network's input.

        Parameters
        ----------
        image : str, path, Pillow image or uint8 array
            A sample photo's name, a file, or pixels.
        **changes
            Fields that replace those of `self.preprocessing`.

        Returns
        -------
        Tensor
        """
        if (input_count := len(self.graph.inputs)) != 1:
            raise ValueError(f"{self.name} has {input_count} inputs, so a photo cannot fill them")
        return replace(self.preprocessing, **changes).apply(image, self.input)

    def get_plan(self, runtime: RuntimeLike = DEFAULT_RUNTIME) -> ExecutionPlan:
        """Return the graph as `runtime` executes it. It is cached, with its recipes."""
        key = find_runtime(runtime), Runtime.revision
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= MAX_CACHED_PLANS:
                self._plans.clear()
            plan = self._plans[key] = ExecutionPlan(self.graph, key[0])
        return plan

    def title(self) -> str:
        specs = (self.graph.tensors[index] for index in self.graph.inputs)
        inputs = ", ".join(f"{s.type or '?'} of shape {format_spec_shape(s)}" for s in specs)
        return (
            f"{self.name}: {format_count(len(self.layers), 'layer')}, from {inputs or 'no input'}"
        )

    def iterate_rows(self) -> Iterator[Sequence[object]]:
        for index, layer in enumerate(self.layers):
            sources = ", ".join(map(str, layer.sources.values()))
            spec = self.graph.tensors[layer.output]
            shape = format_spec_shape(spec)
            yield index, layer.op, sources, layer.output, shape, spec.type or "?", layer.name

    def notes(self) -> list[str]:
        notes = [
            f"Layer {index} ({layer.op}) is opaque: {layer.node.reason}."
            for index, layer in enumerate(self.layers)
            if isinstance(layer.node, OpaqueNode) and not layer.output_index
        ]
        notes += self.describe_weights()
        return notes if self.has_float_weights else [*notes, ACTIVATION_ERROR_NOTE]

    def describe_weights(self, layer_indices: Mapping[int, int] | None = None) -> list[str]:
        """Return a note for each layer whose quantised weights use few of their levels.

        `layer_indices` gives other layer numbers, by output tensor.
        """
        notes = (
            (layer_indices[layer.output] if layer_indices else index, describe_weight_levels(x))
            for index, layer in enumerate(self.layers)
            if layer.case
            for name, x in layer.case.inputs.items()
            if name not in layer.sources
        )
        return list(group_notes((index, text) for index, text in notes if text))


def count_multiply_adds(case: Case) -> int:
    """Return an estimate of the work in one run of `case`."""
    output_size = math.prod(case.shape)
    if "weights" in case.inputs:
        return output_size * case.inputs["weights"].data.size // case.shape[-1]
    largest_size = max(output_size, *(x.data.size for x in case.inputs.values()))
    window_size = math.prod(case.attrs["size"]) if {"size", "stride"} <= case.attrs.keys() else 1
    return max(largest_size, output_size * window_size)
