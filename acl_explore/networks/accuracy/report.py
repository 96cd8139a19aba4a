"""An AccuracyReport: an analysis as text and as JSON."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from acl_explore.core.errors import NotModelled, Rejected
from acl_explore.core.text_formatting import Report, format_count
from acl_explore.networks.accuracy.analysis import AccuracyAnalysis
from acl_explore.networks.accuracy.error_source import ErrorSource
from acl_explore.networks.accuracy.experiments import PARTS
from acl_explore.networks.accuracy.fixes import MIN_GAIN
from acl_explore.networks.constant_matching import compute_weight_excess
from acl_explore.networks.datasets import encode_inputs
from acl_explore.networks.layer_notes import format_layer_indices
from acl_explore.networks.statistics import compute_sqnr

SHOWN_COUNT = 5


class AccuracyReport(AccuracyAnalysis, Report):
    """The result of `debug_accuracy`. AccuracyAnalysis lists its attributes."""

    header = ("layer", "operator", "source", "share", "SQNR alone", *PARTS)

    def title(self) -> str:
        sqnr = self.sqnr if self.has_reference else self.activation_sqnr
        figures = [f"output {self.sqnr_name} {sqnr:.1f} dB"]
        if self._experiments.outputs != list(self.linked_network.outputs):
            figures = [f"{self.sqnr_name} {sqnr:.1f} dB at the last measurable layers"]
        for name, value in (
            ("top-1 agreement", self.top1_agreement),
            ("accuracy", self.accuracy),
            ("float accuracy", self.reference_accuracy),
        ):
            figures += [] if value is None else [f"{name} {value:.1%}"]
        samples = format_count(self.sample_count, "sample")
        return f"{self.network.name} on {self.runtime}, {samples}: {', '.join(figures)}"

    def iterate_rows(self) -> Iterator[Sequence[object]]:
        return iter(self.format_sources(self.ranking[:SHOWN_COUNT]))

    def format_sources(self, entries: Sequence[ErrorSource]) -> list[Sequence[object]]:
        """Return a row under `header` for each entry of `ranking`."""
        rows: list[Sequence[object]] = []
        for entry, split in zip(entries, self.split_errors(entries), strict=True):
            layer = "input" if entry.layer_index is None else entry.layer_index
            figures = f"{entry.share:.1%}", f"{entry.sqnr:.1f} dB"
            parts = (f"{getattr(split, part):.0%}" for part in PARTS)
            rows.append((layer, entry.op, entry.source, *figures, *parts))
        return rows

    def describe_findings(self) -> Iterator[str]:
        """Yield the verdict, and whatever qualifies it."""
        if not self.has_reference:
            yield (
                "There is no float reference, so these figures are the activation error only and "
                "exclude the error in the weights. Give reference= to measure both."
            )
        subject = "error" if self.has_reference else "activation error"
        if finding := self._runtime_finding:
            yield finding
            subject = f"remaining {subject}"
        if dominant := self.dominant:
            share = sum(entry.share for entry in dominant)
            sources = " and ".join(entry.description for entry in dominant)
            yield f"{share:.0%} of the {subject} is from {sources}."
        elif self.ranking and self.ranking[0].share:
            worst = self.ranking[0]
            yield (
                f"No layer stands out: the largest share of the {subject}, {worst.share:.0%}, is "
                f"from {worst.description}."
            )
        else:
            sources = "weights or output type" if self.has_reference else "output type"
            yield f"No layer's {sources} causes an error on these samples."
        entries = self.ranking[:SHOWN_COUNT]
        splits = zip(entries, self.split_errors(entries), strict=True)
        clipped = [e for e, split in splits if e.source == "activations" and split.clipping > 0.8]
        if sum(entry.share for entry in clipped) > 0.6:
            count = format_count(len(clipped), "range")
            yield f"Most of it is clipping in {count}: calibration was too narrow for this data."
        yield from self.linked_network.describe_weights(self._layer_indices)
        yield from self._describe_qualifications()

    @cached_property
    def _runtime_finding(self) -> str:
        """Describes an error that is the runtime's, as it is absent from the simulation."""
        retained = self._experiments.reservoir.select_samples()
        noise = sum(weight * sample.noise for sample, weight in retained)
        signal = sum(w * np.square(x, dtype=float).sum() for s, w in retained for x in s.expected)
        if not self.ranking or not (loss := self.simulated_sqnr - compute_sqnr(signal, noise)) > 3:
            return ""
        text = f"The runtime's own arithmetic loses {loss:.1f} dB, which no source includes"
        graph, worst = self.network.graph, max((s for s, _ in retained), key=lambda s: s.noise)
        baseline, inputs = graph.fallback_runtimes[0], encode_inputs(graph, worst.inputs.values())
        with suppress(NotModelled, Rejected):
            layers = self.network.compare(inputs, baseline, self.runtime).layers
            if causes := [i for i, layer in enumerate(layers) if layer.caused.largest > 1]:
                layer_text = format_layer_indices(causes).lower()
                return f"{text}: it differs from {baseline} by over 1 LSB in {layer_text}."
        return f"{text}: it rounds imprecisely, or quantises float inputs at run time."

    def _describe_qualifications(self) -> Iterator[str]:
        experiments, graph = self._experiments, self._experiments.graph
        retained = experiments.reservoir.select_samples()
        if edited := [
            i for i, node in graph.producers.items() if compute_weight_excess(node) > 1e-4
        ]:
            layers = format_layer_indices(self._layer_indices[index] for index in edited)
            yield f"{layers}: the weights differ from the reference's by more than rounding."
        if experiments.outputs != list(graph.outputs):
            layers = format_layer_indices(self._layer_indices[i] for i in experiments.outputs)
            yield f"{layers}: measured in place of outputs that are opaque or not real-valued."
        if self._fallback_indices:
            yield f"{format_layer_indices(self._fallback_indices)}: ran on a fallback runtime."
        if len(retained) < self.sample_count:
            yield f"The ranking and the fixes are estimated from {len(retained)} of the samples."

    def notes(self) -> Iterator[str]:
        yield from self.describe_findings()
        if not self.ranking:
            return
        if fixes := self.suggested_fixes:
            yield (
                f"Of {format_count(len(self.fixes), 'change')} tried, these gain the most for "
                "their size. They were calibrated and measured on the same samples."
            )
            yield from (f"- {fix}" for fix in fixes)
        else:
            yield f"None of the {len(self.fixes)} changes that were tried gains {MIN_GAIN} dB."

    def to_json(self, includes_fixes: bool = True) -> dict[str, Any]:
        """Return the report as plain values. Infinite figures stay floats."""
        self.split_errors(self.ranking[:SHOWN_COUNT])
        summary = (
            "sample_count",
            "sqnr",
            "activation_sqnr",
            "top1_agreement",
            "accuracy",
            "reference_accuracy",
        )
        ranking = [
            {key: value for key, value in vars(entry).items() if not key.startswith("_")}
            | ({part: getattr(entry.split, part) for part in PARTS} if i < SHOWN_COUNT else {})
            for i, entry in enumerate(self.ranking)
        ]
        fixes = [
            {key: value for key, value in vars(fix).items() if key not in ("network", "edits")}
            for fix in (self.fixes if includes_fixes and self.ranking else ())
        ]
        return {
            "model": self.network.name,
            "runtime": self.runtime.name,
            **{key: getattr(self, key) for key in summary},
            "layers": [error._asdict() for error in self.layers],
            "ranking": ranking,
            "dominant_count": len(self.dominant),
            "fixes": fixes,
            "notes": list(self.describe_findings()),
        }
