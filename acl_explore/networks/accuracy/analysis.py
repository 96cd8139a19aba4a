"""An AccuracyAnalysis: the error over a dataset, its sources, and measured fixes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from acl_explore.core.errors import NotModelled
from acl_explore.core.operator_schema import Category
from acl_explore.core.runtime import Runtime
from acl_explore.networks.accuracy.error_source import ErrorSource
from acl_explore.networks.accuracy.experiments import ErrorSplit, Experiments, show_progress
from acl_explore.networks.accuracy.fixes import MIN_GAIN, Fix, FixSearch
from acl_explore.networks.accuracy.sources import Source, find_sources
from acl_explore.networks.accuracy.statistics import LayerTotals, OutputTotals, Reservoir
from acl_explore.networks.alignment import find_measured_outputs, link_reference
from acl_explore.networks.datasets import Dataset, Sample, encode_inputs
from acl_explore.networks.float_program import FLOAT_TYPE, FloatProgram, has_category, is_real_type
from acl_explore.networks.network import Network
from acl_explore.networks.normalization import freeze_shapes, normalize_graph
from acl_explore.networks.statistics import dequantize_float32

_MAX_DOMINANT_COUNT = 3
_DOMINANT_SHARE = 0.8


class AccuracyAnalysis:
    """The measurements of `debug_accuracy`. The constructor makes the statistics pass.

    Attributes
    ----------
    sqnr : float or None
        Of the outputs against the reference, over the dataset, in dB. None without a reference.
    activation_sqnr : float or None
        Without a reference: against dequantised weights, so it excludes the weights' error.
    top1_agreement, accuracy, reference_accuracy : float or None
        Fractions of the samples. None unless the first output is class scores.
    layers : list of LayerError
    linked_network : Network
        `network.with_reference(reference)`, to which the fixes are applied.
    """

    def __init__(
        self,
        network: Network,
        dataset: Dataset,
        reference: Network | None,
        runtime: Runtime,
        capacity: int,
    ) -> None:
        samples = iter(show_progress(dataset, "statistics", dataset.item_count))
        first = next(samples)
        self.network = network = network.specialize(
            encode_inputs(network.graph, first.inputs.values())
        )
        graph = normalize_graph(network.graph, first.inputs)
        if reference:
            graph = link_reference(graph, reference.graph, first.inputs)
        self.runtime, self.linked_network = runtime, replace(network, graph=freeze_shapes(graph))
        self.has_reference = reference is not None or self.linked_network.has_float_weights
        program, self._splits = FloatProgram(graph), dict[Source, ErrorSplit]()
        outputs = find_measured_outputs(graph, program.computed_indices)
        if not outputs:
            raise NotModelled(f"{network.name} computes no real-valued output to measure")
        self._experiments = Experiments(graph, program, outputs, Reservoir(capacity))
        totals = self._collect_statistics(itertools.chain([first], samples))
        self.sample_count, self.accuracy = int(totals.weight), totals.accuracy
        self.sqnr = totals.sqnr if self.has_reference else None
        self.activation_sqnr = None if self.has_reference else totals.sqnr
        self.top1_agreement = totals.top1_agreement if self.has_reference else None
        self.reference_accuracy = totals.reference_accuracy if self.has_reference else None

    def _collect_statistics(self, samples: Iterator[Sample]) -> OutputTotals:
        experiments, totals, layer_totals = self._experiments, OutputTotals(), LayerTotals()
        graph = experiments.graph
        specs = graph.tensors
        types = {i: type for i in graph.producers if (type := specs[i].type) and is_real_type(type)}
        for sample in samples:
            for index, x in sample.inputs.items():
                if x.shape != (shape := graph.tensors[index].shape):
                    raise ValueError(
                        f"sample {totals.weight} has shape {x.shape}; the first has {shape}"
                    )
            run = self.network.run(encode_inputs(graph, sample.inputs.values()), self.runtime)
            outputs = dict.fromkeys(experiments.outputs, np.empty(0))
            for index, real in experiments.program.iterate_tensors(sample.inputs):
                if index in types and index in run.arrays:
                    layer_totals.add_tensor(index, run.arrays[index], types[index], real)
                if index in outputs:
                    outputs[index] = real
            expected = list(outputs.values())
            actual = [dequantize_float32(run.get_tensor(index)) for index in experiments.outputs]
            experiments.reservoir.add_sample(
                sample, expected, totals.add_sample(actual, expected, sample.label)
            )
        self.layers = [layer_totals.get_error(layer.output) for layer in self.network.layers]
        self._fallback_indices = sorted(run.fallbacks)
        return totals

    @property
    def samples(self) -> list[list[np.ndarray]]:
        """The retained samples' real inputs, on which the fixes are calibrated and measured."""
        return [
            [*sample.inputs.values()] for sample, _ in self._experiments.reservoir.select_samples()
        ]

    @property
    def sqnr_name(self) -> str:
        return "SQNR" if self.has_reference else "activation-only SQNR"

    @cached_property
    def _layer_indices(self) -> dict[int, int]:
        """The layer of `network` for each tensor of `linked_network`. The type that a quantize
        layer gives a float tensor is attributed to the layer that computed the tensor."""
        graph = self._experiments.graph
        indices = {layer.output: i for i, layer in enumerate(self.network.layers)}
        for index, node in graph.producers.items():
            if has_category(node, Category.CONVERSION) and node.sources.get("x") in graph.producers:
                source = node.sources["x"]
                if graph.tensors[source].type == FLOAT_TYPE:
                    indices[index] = indices[source]
        return indices

    @cached_property
    def _sources(self) -> list[Source]:
        (sample, _), *_ = self._experiments.reservoir.select_samples(1)
        return find_sources(self._experiments.graph, self._experiments.program.run(sample.inputs))

    @cached_property
    def ranking(self) -> list[ErrorSource]:
        """Every source of error, the worst first."""
        results = self._experiments.measure_sources(self._sources)
        noise = np.square([min(totals.mean_error, 1e100) for totals, _ in results])
        shares, ranking = (noise / (noise.sum() or 1)).tolist(), []
        for source, (totals, count), share in zip(self._sources, results, shares, strict=True):
            layer_index = self._layer_indices.get(source.tensor)
            op, name = "input", self.network.graph.tensors[source.tensor].name
            if layer_index is not None:
                op, name = (layer := self.network.layers[layer_index]).op, layer.name
            fields = layer_index, source.kind, op, name, totals.mean_error, totals.sqnr, share
            ranking.append(ErrorSource(*fields, count, source, self.split_errors))
        return sorted(ranking, key=lambda entry: -entry.share)

    def split_errors(self, entries: Sequence[ErrorSource]) -> list[ErrorSplit]:
        """Return `entry.split` for several entries of `ranking`, in one pass over the samples."""
        if missing := [entry._source for entry in entries if entry._source not in self._splits]:
            self._splits.update(zip(missing, self._experiments.split_errors(missing), strict=True))
        return [self._splits[entry._source] for entry in entries]

    @property
    def dominant(self) -> list[ErrorSource]:
        """The sources that stand out; empty if the error is spread over the network.

        They are the fewest, up to three, that cause 80% of the error. One must cause four times as
        much as the next source, and the least of several ten times.
        """
        shares = [entry.share for entry in self.ranking]
        for count in range(1, min(max(len(shares) // 2, 1), _MAX_DOMINANT_COUNT) + 1):
            least, following = [*shares, 0, 0][count - 1 : count + 1]
            if (
                sum(shares[:count]) >= _DOMINANT_SHARE
                and least >= (4 if count == 1 else 10) * following
            ):
                return self.ranking[:count]
        return []

    @cached_property
    def simulated_sqnr(self) -> float:
        """The outputs' SQNR with every source quantised and exact arithmetic, in dB."""
        return self._experiments.measure_together(self._sources).sqnr

    @cached_property
    def _fix_search(self) -> FixSearch:
        sources = [entry._source for entry in self.dominant or self.ranking[:2]]
        return FixSearch(
            self.linked_network, self.runtime, self._experiments, sources, self._layer_indices
        )

    @property
    def fixes(self) -> list[Fix]:
        """Every fix that was applied and measured, the largest gain first."""
        return self._fix_search.fixes

    @property
    def failed_fixes(self) -> dict[str, str]:
        """Why each other candidate could not be applied or run."""
        return self._fix_search.failures

    @property
    def suggested_fixes(self) -> list[Fix]:
        """The fixes that gain at least 0.5 dB, and that no other matches for a lower cost."""
        suggested, lowest_cost = [], math.inf
        for fix in self.fixes:
            cost = max(fix.extra_bytes, 0) + max(fix.extra_activation_bytes, 0)
            if fix.gain >= MIN_GAIN and cost < lowest_cost:
                suggested.append(fix)
                lowest_cost = cost
        return suggested
