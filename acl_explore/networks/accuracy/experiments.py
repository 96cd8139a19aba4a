"""Measures a source's error at the outputs, by quantising only that source in the float graph."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from tqdm.auto import tqdm

from acl_explore.core.graph import Graph
from acl_explore.core.graph_nodes import Arrays, CaseNode
from acl_explore.networks.accuracy.sources import Source
from acl_explore.networks.accuracy.statistics import OutputTotals, Reservoir, RetainedSample
from acl_explore.networks.float_program import FloatProgram, Perturbation
from acl_explore.networks.model import count_multiply_adds
from acl_explore.networks.statistics import compute_sqnr

PARTS = ("clipping", "resolution", "bias")

_REMEASURED_COUNT = 10  # of the worst sources, after screening
_MIN_SCREENING_COUNT = 4
_SCREENING_MULTIPLY_ADDS = 10**11  # the work after which sources are screened on fewer samples


def show_progress[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`, with a progress bar in a terminal or a notebook if they take over 0.5 s."""
    yield from tqdm(items, description, total, leave=False, delay=0.5, disable=None)


@dataclass(frozen=True, eq=False)
class ErrorSplit:
    """A source's error in three parts, which add up to it.

    Clipping is from values outside the type's range. Of the rest, bias is each channel's mean,
    and resolution is what remains.

    Attributes
    ----------
    clipping, resolution, bias : float
        Each part's share of the error at the network's outputs, when injected alone.
    channel_power : dict of str to ndarray
        For "signal" and each part, the mean square of each channel of the layer's output.
    """

    clipping: float
    resolution: float
    bias: float
    channel_power: Mapping[str, np.ndarray]

    @property
    def channel_sqnr(self) -> np.ndarray:
        """Each output channel's SQNR in dB, with only this source quantised."""
        noise = np.sum([self.channel_power[part] for part in PARTS], 0)
        return np.array(list(map(compute_sqnr, self.channel_power["signal"], noise, strict=True)))


class Experiments:
    """Runs perturbed float evaluations on the retained samples."""

    def __init__(
        self, graph: Graph, program: FloatProgram, outputs: Sequence[int], reservoir: Reservoir
    ) -> None:
        self.graph, self.program, self.outputs, self.reservoir = graph, program, outputs, reservoir

    def iterate_evaluations(
        self, description: str, count: int | None = None
    ) -> Iterator[tuple[RetainedSample, float, Arrays]]:
        for sample, weight in show_progress(self.reservoir.select_samples(count), description):
            yield sample, weight, self.program.run(sample.inputs)

    def measure_perturbations(
        self,
        experiments: Sequence[Mapping[int, Perturbation]],
        description: str,
        count: int | None = None,
    ) -> list[OutputTotals]:
        totals = [OutputTotals() for _ in experiments]
        for sample, weight, base in self.iterate_evaluations(description, count):
            for perturbations, total in zip(experiments, totals, strict=True):
                tensors = self.program.rerun(base, perturbations)
                total.add_sample(
                    [tensors[i] for i in self.outputs], sample.expected, sample.label, weight
                )
        return totals

    def measure_sources(self, sources: Sequence[Source]) -> list[tuple[OutputTotals, int]]:
        """Return each source's totals and sample count. In a large network all the sources are
        screened on a few samples, and only the worst are measured on every retained one."""
        cases = (
            case for node in self.graph.nodes if isinstance(node, CaseNode) for case in node.cases
        )
        work = sum(map(count_multiply_adds, cases)) * len(sources) // 2
        full_count = len(self.reservoir.select_samples())
        count = min(max(_SCREENING_MULTIPLY_ADDS // max(work, 1), _MIN_SCREENING_COUNT), full_count)
        experiments = [source.quantize for source in sources]
        results = [(t, count) for t in self.measure_perturbations(experiments, "ranking", count)]
        while count < full_count:
            worst = sorted(range(len(sources)), key=lambda i: -results[i][0].mean_error)
            if all(results[i][1] == full_count for i in worst[: _REMEASURED_COUNT // 2]):
                break
            indices = [i for i in worst[:_REMEASURED_COUNT] if results[i][1] < full_count]
            totals = self.measure_perturbations(
                [experiments[i] for i in indices], "ranking the worst"
            )
            for i, total in zip(indices, totals, strict=True):
                results[i] = total, full_count
        return results

    def measure_together(self, sources: Sequence[Source]) -> OutputTotals:
        """Return the totals with every source quantised, which is an ideal integer runtime."""
        chains: dict[int, list[Perturbation]] = {}
        for source in sorted(sources, key=lambda source: source.kind != "weights"):
            for index, perturbation in source.quantize.items():
                chains.setdefault(index, []).append(perturbation)
        combined = {index: partial(_apply_chain, chain) for index, chain in chains.items()}
        return self.measure_perturbations([combined], "simulating")[0]

    def split_errors(self, sources: Sequence[Source]) -> list[ErrorSplit]:
        moments: dict[tuple[Source, int], np.ndarray] = {}
        total_weight = 0.0
        for _, weight, base in self.iterate_evaluations("channels"):
            total_weight += weight
            for source in sources:
                for index in source.quantize:
                    x = base[index]
                    clipped = source.clip[index](x, base)
                    rest = source.quantize[index](x, base) - clipped
                    signal, clipping, rest = (
                        self._to_rows(index, a) for a in (x, clipped - x, rest)
                    )
                    means = [a.mean(0, np.float64) for a in (signal**2, clipping**2, rest**2, rest)]
                    sums = moments.get((source, index), 0)
                    moments[source, index] = sums + weight * np.array(means)
        moments = {key: sums / total_weight for key, sums in moments.items()}
        experiments = [
            {
                i: self._isolate_part(source, i, part, moments[source, i][-1])
                for i in source.quantize
            }
            for source in sources
            for part in PARTS
        ]
        totals = self.measure_perturbations(experiments, "splitting")
        splits = []
        for source, noise in zip(
            sources, np.reshape([t.noise for t in totals], (-1, 3)), strict=True
        ):
            index = (
                source.tensor if source.tensor in source.quantize else next(iter(source.quantize))
            )
            signal, clipping, rest, mean = moments[source, index]
            powers = clipping, np.maximum(rest - mean**2, 0), mean**2
            channel_power = {"signal": signal, **dict(zip(PARTS, powers, strict=True))}
            splits.append(ErrorSplit(*(noise / (noise.sum() or 1)).tolist(), channel_power))  # type: ignore[call-arg]
        return splits

    def _get_channel_axis(self, index: int) -> int:
        node = self.graph.producers.get(index)
        axes = node.output_axes if isinstance(node, CaseNode) else None
        return axes.index(len(axes) - 1) - len(axes) if axes else -1

    def _to_rows(self, index: int, x: np.ndarray) -> np.ndarray:
        x = np.moveaxis(np.atleast_1d(x), self._get_channel_axis(index), -1)
        return x.reshape(-1, x.shape[-1])

    def _isolate_part(
        self, source: Source, index: int, part: str, mean: np.ndarray
    ) -> Perturbation:
        quantize, clip = source.quantize[index], source.clip[index]
        bias = np.float32(mean).reshape(-1, *[1] * (-1 - self._get_channel_axis(index)))
        parts: dict[str, Callable[[np.ndarray, Arrays], np.ndarray]] = {
            "clipping": clip,
            "resolution": lambda x, tensors: x + quantize(x, tensors) - clip(x, tensors) - bias,
            "bias": lambda x, _: x + bias,
        }
        return parts[part]


def _apply_chain(chain: Sequence[Perturbation], x: np.ndarray, tensors: Arrays) -> np.ndarray:
    for perturbation in chain:
        x = perturbation(x, tensors)
    return x
