"""Applies candidate fixes to a network, and measures each one on the runtime."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from acl_explore.core.errors import NotModelled, Rejected
from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import CaseNode
from acl_explore.core.operator_schema import Category
from acl_explore.core.runtime import Runtime
from acl_explore.core.types.dtypes import F32, QASYMM8, QASYMM8_SIGNED, QSYMM16
from acl_explore.networks.accuracy.experiments import Experiments, show_progress
from acl_explore.networks.accuracy.sources import Source
from acl_explore.networks.accuracy.statistics import OutputTotals
from acl_explore.networks.datasets import encode_inputs, index_inputs
from acl_explore.networks.float_program import FloatProgram, has_category
from acl_explore.networks.floats import list_origins
from acl_explore.networks.layer_notes import format_layer_indices
from acl_explore.networks.network import Network
from acl_explore.networks.normalization import freeze_shapes
from acl_explore.networks.quantization.calibration import Calibration
from acl_explore.networks.quantization.changes import RANGE_METHODS, Options, apply_options
from acl_explore.networks.quantization.weights import has_constant_weights
from acl_explore.networks.statistics import dequantize_float32

MIN_GAIN = 0.5  # dB
_BYTES_PER_SCALE = 12  # a float32 scale and an int64 zero point, as in a .tflite file
_DESCRIPTIONS: dict[tuple[str, Any], str] = {
    ("per_channel", True): "per-channel weights",
    ("weight_method", "mse"): "weights clipped by MSE",
    ("correct_bias", True): "bias correction",
    ("equalize", True): "cross-layer equalisation",
    ("method", "minmax"): "min-max calibration",
    ("method", "percentile"): "percentile calibration",
    ("method", "mse"): "MSE calibration",
    ("method", "kl"): "KL calibration",
    ("dtype", QASYMM8_SIGNED): "int8 with per-channel weights",
    ("dtype", QSYMM16): "int16 activations",
    ("dtype", F32): "float",
}


class Edit(NamedTuple):
    """One option of `Network.change`, for the nodes that write `tensors`; None is all of them."""

    tensors: frozenset[int] | None
    option: str
    value: Any

    @property
    def options(self) -> dict[str, Any]:
        """The purpose of converting uint8 to int8 is that LiteRT then takes per-channel weights."""
        return {self.option: self.value} | (
            {"per_channel": True} if self.value is QASYMM8_SIGNED else {}
        )


@dataclass(frozen=True, eq=False, repr=False)
class Fix:
    """A change that was applied and measured on the retained samples.

    Attributes
    ----------
    description : str
    network : Network
        The changed network.
    changes : list of (list of int, dict)
        The arguments of each `change` on `report.linked_network` that gives it.
    sqnr, gain : float
        The outputs' SQNR, and its increase, in dB.
    top1_agreement, accuracy : float or None
    extra_bytes, extra_activation_bytes : int
        The growth of the constants with their scales, and of all the layer outputs of one run.
    """

    description: str
    network: Network
    changes: list[tuple[list[int], dict[str, Any]]]
    sqnr: float
    gain: float
    top1_agreement: float | None
    accuracy: float | None
    extra_bytes: int
    extra_activation_bytes: int
    edits: tuple[Edit, ...]

    def __repr__(self) -> str:
        cost = f"{self.extra_bytes:+,} bytes of constants"
        if self.extra_activation_bytes:
            cost += f", {self.extra_activation_bytes:+,} of activations"
        return f"{self.description}: {self.gain:+.1f} dB, to {self.sqnr:.1f} dB; {cost}"


class FixSearch:
    """`fixes` is in descending order of gain. `failures` says why other candidates failed."""

    def __init__(
        self,
        network: Network,
        runtime: Runtime,
        experiments: Experiments,
        sources: Sequence[Source],
        layer_indices: Mapping[int, int],
    ) -> None:
        self._network, self._runtime, self._experiments = network, runtime, experiments
        self._layer_indices, self._samples = layer_indices, experiments.reservoir.select_samples()
        self._calibration: Calibration | None = None
        self.fixes: list[Fix] = []
        self.failures: dict[str, str] = {}
        self._baseline = self._measure_network(network)
        candidates = dict.fromkeys(_propose_edits(network.graph, sources))
        for edit in show_progress(list(candidates), "trying fixes"):
            if fix := self._try_edits((edit,), network.graph):
                self.fixes.append(fix)
        self._add_combination()
        self.fixes.sort(key=lambda fix: (-round(fix.gain, 1), fix.extra_bytes))

    def _add_combination(self) -> None:
        """Greedily extend the best fix that keeps the dtypes. A whole-network edit is tried even
        if it gains nothing alone, since the first source's error may mask a second's."""
        fixes = sorted(
            (f for f in self.fixes if f.edits[0].option != "dtype"), key=lambda f: -f.gain
        )
        if not fixes or (best := fixes[0]).gain < MIN_GAIN:
            return
        for fix in fixes[1:]:
            (edit,) = fix.edits
            is_repeated = any(edit[:2] == applied[:2] for applied in best.edits)
            if not is_repeated and (fix.gain >= MIN_GAIN or edit.tensors is None):
                combined = self._try_edits((*best.edits, edit), best.network.graph)
                best = combined if combined and combined.gain >= best.gain + MIN_GAIN else best
        if len(best.edits) > 1:
            self.fixes.append(best)

    def _try_edits(self, edits: tuple[Edit, ...], graph: Graph) -> Fix | None:
        """Apply the last of `edits` to `graph`, which has the others already."""
        description, last = " + ".join(map(self._describe_edit, edits)), edits[-1]
        try:
            options = Options(**last.options)
            graph = apply_options(graph, last.tensors or graph.producers, options, self._calibrate)
            totals = self._measure_network(
                network := replace(self._network, graph=freeze_shapes(graph))
            )
        except (ValueError, NotModelled, Rejected) as error:
            if len(edits) == 1:
                self.failures[description] = " ".join(str(error).split())
            return None
        layers = {layer.output: i for i, layer in enumerate(self._network.layers)}
        changes = [
            (sorted(layers[i] for i in edit.tensors or layers), edit.options) for edit in edits
        ]
        sizes = np.subtract(_count_bytes(network), _count_bytes(self._network)).tolist()
        gain = totals.sqnr - self._baseline.sqnr if totals.noise != self._baseline.noise else 0
        figures = totals.sqnr, gain, totals.top1_agreement, totals.accuracy
        return Fix(description, network, changes, *figures, sizes[0], sizes[1], edits)

    def _describe_edit(self, edit: Edit) -> str:
        scope = "every layer"
        if edit.tensors:
            scope = format_layer_indices(self._layer_indices[i] for i in edit.tensors).lower()
        return f"{_DESCRIPTIONS[edit.option, edit.value]} in {scope}"

    def _calibrate(self, graph: Graph) -> Calibration:
        """Only equalisation and new dtypes change the float tensors, so the rest share one."""
        is_shared = list_origins(graph) == list_origins(self._network.graph)
        if is_shared and self._calibration:
            return self._calibration
        program = self._experiments.program if is_shared else FloatProgram(graph)
        samples = (index_inputs(graph, sample.inputs.values()) for sample, _ in self._samples)
        calibration = Calibration(program.run, samples, has_histograms=True)
        self._calibration = calibration if is_shared else self._calibration
        return calibration

    def _measure_network(self, network: Network) -> OutputTotals:
        totals = OutputTotals()
        renamed = dict(zip(self._network.outputs, network.outputs, strict=True))
        for sample, weight in self._samples:
            run = network.run(encode_inputs(network.graph, sample.inputs.values()), self._runtime)
            outputs = (run.get_tensor(renamed.get(i, i)) for i in self._experiments.outputs)
            totals.add_sample(
                [*map(dequantize_float32, outputs)], sample.expected, sample.label, weight
            )
        if network is self._network:
            self._fallback_count = len(run.fallbacks)
        elif len(run.fallbacks) > self._fallback_count:
            raise NotModelled(next(reversed(run.fallbacks.values()))[1])
        return totals


def _propose_edits(graph: Graph, sources: Sequence[Source]) -> Iterator[Edit]:
    for source in sources:
        node = graph.producers.get(source.tensor)
        own = frozenset([source.tensor])
        if node is None:  # an input is calibrated with the layers that read it
            readers = frozenset(each.outputs[0] for each in graph.consumers[source.tensor])
            yield from (Edit(readers, "method", method) for method in RANGE_METHODS)
            continue
        if source.kind == "weights":
            if _has_per_tensor_weights(graph, own):
                yield from _propose_per_channel(graph, own)
                yield Edit(own, "equalize", True)
            yield Edit(own, "weight_method", "mse")
            yield Edit(own, "correct_bias", True)
            yield Edit(own, "dtype", F32)
        else:
            yield from (Edit(own, "method", method) for method in RANGE_METHODS)
            if has_constant_weights(node):
                yield Edit(own, "equalize", True)
            users = [n for i in source.group for n in (graph.producers.get(i), *graph.consumers[i])]
            region = frozenset(
                n.outputs[0] for n in users if n and not has_category(n, Category.CONVERSION)
            )
            yield from (Edit(region, "dtype", dtype) for dtype in (QSYMM16, F32) if region)
    if _has_per_tensor_weights(graph, frozenset(graph.producers)):
        yield from _propose_per_channel(graph, None)
        yield Edit(None, "equalize", True)
    yield from (Edit(None, "method", method) for method in ("minmax", "mse"))
    yield Edit(None, "correct_bias", True)
    yield Edit(None, "dtype", QSYMM16)


def _propose_per_channel(graph: Graph, tensors: frozenset[int] | None) -> Iterator[Edit]:
    yield Edit(tensors, "per_channel", True)
    types = (graph.tensors[index].type for index in tensors or graph.producers)
    if any(type and type.dtype is QASYMM8 for type in types):
        yield Edit(tensors, "dtype", QASYMM8_SIGNED)


def _has_per_tensor_weights(graph: Graph, tensors: frozenset[int]) -> bool:
    nodes = (graph.producers[index] for index in tensors)
    weights = (n.cases[0].inputs.get("weights") for n in nodes if isinstance(n, CaseNode))
    return any(w is not None and w.dtype.is_quantized and w.type.axis is None for w in weights)


def _count_bytes(network: Network) -> tuple[int, int]:
    """Return the bytes of the constants with their scales, and of the layers' outputs."""
    constant_bytes = 0
    for layer in network.layers:
        inputs = layer.case.inputs if layer.case and not layer.output_index else {}
        for name, tensor in inputs.items():
            if name not in layer.sources:
                scale = inputs.get("weights", tensor).scale if name == "bias" else tensor.scale
                scale_count = 0 if scale is None else np.size(scale)
                constant_bytes += (
                    tensor.data.size * tensor.dtype.bits // 8 + scale_count * _BYTES_PER_SCALE
                )
    return constant_bytes, sum(tensor.data.nbytes for tensor in network.tensors.values())
