"""`ax.diagnose_network`: which layer of a network went wrong first, given dumps of some layers."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from acl_explore.core.graph_nodes import OpaqueNode
from acl_explore.core.io.files import PathLike
from acl_explore.core.runtime import DEFAULT_RUNTIME, RuntimeLike
from acl_explore.core.text_formatting import Report, format_alternatives, format_count
from acl_explore.core.types.tensor import Tensor
from acl_explore.diagnosis.comparison import find_mismatches
from acl_explore.diagnosis.dumps.reader import parse_dump, read_tensor
from acl_explore.diagnosis.layer_checking import (
    INHERITED,
    MISSING,
    UNCHECKED,
    WRONG,
    LayerChecker,
    read_like,
)
from acl_explore.diagnosis.layer_dumps import index_layer_dumps
from acl_explore.diagnosis.report import INCOMPLETE, MATCH
from acl_explore.networks.network import Network
from acl_explore.networks.run import Run


class NetworkDiagnosis(Report):
    """The result of `diagnose_network`.

    Attributes
    ----------
    layers : list of LayerVerdict
    wrong : list of int
        The indices of the layers that are wrong on their own input. `first` is the first, or None.
    input_differences : int
        The number of elements in which the dumped inputs differ from the given ones.
    unverified : list of int
        The layers that no complete dump verifies, neither their own nor a later layer's.
    """

    header = ("layer", "operator", "tensor", "status", "differ", "why")

    def __init__(
        self, run: Run, dumps: dict[int, Any], notes: list[str], allow_partial: bool
    ) -> None:
        self.network, self.runtime, self._allow_partial = run.network, run.runtime, allow_partial
        device_inputs = {
            index: _read_device_input(dumps[index], tensor)
            for index, tensor in run.inputs.items()
            if index in dumps
        }
        self.input_differences = sum(
            int(find_mismatches(data, run.inputs[index].data).sum())
            for index, data in device_inputs.items()
        )
        checker = LayerChecker(run, device_inputs, dumps, allow_partial)
        self.layers = [checker.check_layer(i, layer) for i, layer in enumerate(run.network.layers)]
        self.wrong = [i for i, verdict in enumerate(self.layers) if verdict.status == WRONG]
        self.first = self.wrong[0] if self.wrong else None
        self.unverified = self._find_unverified_layers()
        self._notes = notes + [
            f"Layer {i} does not run on {run.runtime}; it was compared with {run.fallbacks[i][0]}."
            for i in self.wrong
            if i in run.fallbacks
        ]

    def _find_unverified_layers(self) -> list[int]:
        verified_tensors, unverified = set[int](), []
        for i, layer in reversed(list(enumerate(self.network.layers))):
            status = self.layers[i].status
            is_compared = status in (MATCH, INHERITED, WRONG)
            if is_compared or (layer.output in verified_tensors and status != UNCHECKED):
                verified_tensors.update(layer.sources.values())
            else:
                unverified.append(i)
        return unverified[::-1]

    def passes(self, allow: Collection[str] | str = ()) -> bool:
        """Return whether every layer matches, or differs only by the causes in `allow`."""
        diagnoses = [self.layers[i].diagnosis for i in self.wrong]
        is_complete = self._allow_partial or not self.unverified
        is_allowed = all(diagnosis and diagnosis.passes(allow) for diagnosis in diagnoses)
        return is_complete and is_allowed and not self.input_differences

    def title(self) -> str:
        if self.first is not None:
            verdict = self.layers[self.first]
            name = f"{self.first} ({self.network.layers[self.first].op})"
            if verdict.suspects:
                suspects = f"{format_alternatives(verdict.suspects)} before it, which had no dump"
                return f"The first bug is in layer {name}, or in {suspects}. {verdict.text}"
            return f"Layer {name} is the first to be wrong on its own input. {verdict.text}"
        count = sum(verdict.status in (MATCH, INHERITED) for verdict in self.layers)
        agreement = f"{self.runtime} agrees with {format_count(count, 'dumped layer')}"
        if self.input_differences:
            return f"{self._describe_input_differences()} On the dumped input, {agreement}."
        if self.unverified and not self._allow_partial:
            unverified = format_count(len(self.unverified), "layer")
            unverified += f", from layer {self.unverified[0]} on"
            return f"Incomplete: {agreement}, but no dump verifies {unverified}."
        return f"Match: {agreement}."

    def _describe_input_differences(self) -> str:
        elements = format_count(self.input_differences, "element")
        return (
            f"The dumped input differs from the given one in {elements}: check the preprocessing."
        )

    def iterate_rows(self) -> Iterator[Sequence[object]]:
        for i, (layer, verdict) in enumerate(zip(self.network.layers, self.layers, strict=True)):
            if verdict.status != MISSING:
                reason = (
                    verdict.text if verdict.status in (UNCHECKED, INCOMPLETE) else verdict.cause
                )
                if verdict.suspects:
                    reason += f", here or in layer {format_alternatives(verdict.suspects)}"
                yield i, layer.op, layer.output, verdict.status, f"{verdict.differences:,}", reason

    def notes(self) -> Iterator[str]:
        if any(verdict.status == INHERITED for verdict in self.layers):
            yield "Inherited: correct for the input that it was given, which already differed."
        if self.first is not None:
            verdict = self.layers[self.first]
            if self.input_differences:
                yield self._describe_input_differences()
            if verdict.diagnosis and not verdict.suspects:
                yield from (f"Layer {self.first}: {note}" for note in verdict.diagnosis.notes())
        yield from self._notes

    def to_json(self) -> dict[str, Any]:
        layers = [
            verdict._asdict()
            | {"layer": i, "op": layer.op, "tensor": layer.output}
            | {"diagnosis": verdict.diagnosis and verdict.diagnosis.to_json()}
            for i, (layer, verdict) in enumerate(zip(self.network.layers, self.layers, strict=True))
        ]
        fields = {key: getattr(self, key) for key in ("first", "input_differences", "unverified")}
        return {"sentence": self.title(), **fields, "layers": layers, "notes": self._notes}


def _read_device_input(source: Any, given: Tensor) -> np.ndarray:
    dump = parse_dump(source, given.type, given.shape, is_output=False)
    values = read_like(dump, given.codes).ravel()
    return read_tensor(replace(dump, values=values), given.type, given.shape).data


def diagnose_network(
    network: Network | PathLike,
    x: Any,
    dumps: Any,
    runtime: RuntimeLike = DEFAULT_RUNTIME,
    *,
    allow_partial: bool = False,
) -> NetworkDiagnosis:
    """Check each dumped layer on the input that it was really given.

    Parameters
    ----------
    network : Network or path
    x : array, list, dict or None
        The input's codes, as for `Network.run`. None takes them from `dumps`.
    dumps : path or mapping
        A directory, an .npz file or a mapping. Each entry is named by its tensor's index (`12.npy`,
        `tensor_12.bin`), its layer's index (`layer_3.txt`), or its layer's or tensor's name.
    runtime : Runtime or str
    allow_partial : bool
        Whether the network can match although elements or final layers were not dumped.

    Returns
    -------
    NetworkDiagnosis
    """
    network = network if isinstance(network, Network) else Network.load(network)
    sources, notes = index_layer_dumps(network, dumps)
    if x is None:
        if missing := [index for index in network.graph.inputs if index not in sources]:
            raise ValueError(f"the network's input is needed: give x, or dump tensor {missing[0]}")
        x = [read_network_tensor(network, index, sources[index]) for index in network.graph.inputs]
    supplied = {
        layer.output: read_network_tensor(network, layer.output, sources[layer.output])
        for layer in network.layers
        if isinstance(layer.node, OpaqueNode) and layer.output in sources
    }
    return NetworkDiagnosis(
        network.run(x, runtime, supplied=supplied), sources, notes, allow_partial
    )


def read_network_tensor(network: Network, index: int, source: Any) -> Any:
    """Read a whole tensor of `network` from a dump. A dynamic shape is taken from the dump."""
    spec = network.graph.tensors[index]
    dump = parse_dump(source, spec.type, spec.shape, is_output=index not in network.graph.inputs)
    has_own_shape = spec.shape is None or (spec.dynamic_axes and len(dump.shape or ()) > 1)
    shape = dump.shape if has_own_shape else spec.shape
    if spec.type is None:
        return dump.to_array(shape or (dump.values.size,))
    return read_tensor(dump, spec.type, shape)
