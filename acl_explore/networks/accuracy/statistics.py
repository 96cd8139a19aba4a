"""The statistics pass: one run of the network and of its float origin for each sample."""

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from acl_explore.core.graph_nodes import Arrays
from acl_explore.core.types.dtypes import TensorType
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.datasets import Sample
from acl_explore.networks.predictions import is_scores
from acl_explore.networks.statistics import compute_sqnr, dequantize_float32
from acl_kernels.float_layers import compute_error_sums


class LayerError(NamedTuple):
    """A layer's output over the dataset. Both are NaN if it is not computed or not real-valued."""

    sqnr: float  # in dB; it includes the error inherited from earlier layers
    clipped: float  # the fraction of the float values that lie outside the output type's range


class LayerTotals:
    """Sums of squares and clipped counts, by tensor index."""

    def __init__(self) -> None:
        self._sums: dict[int, np.ndarray] = {}

    def add_tensor(
        self, index: int, codes: np.ndarray, type: TensorType, expected: np.ndarray
    ) -> None:
        dtype, expected = type.dtype, np.asarray(expected, np.float32)
        if dtype.is_float or type.axis is not None:
            codes = dequantize_float32(Tensor.wrap(codes.view(), type))
            scale, offset, limits = 1, 0, (-np.inf, np.inf)
        else:
            codes = codes.astype(dtype.compute_type, copy=False)
            scale, offset = type.scale, type.offset
            limits = (dtype.low - 0.5 - offset) * scale, (dtype.high + 0.5 - offset) * scale
        axes = np.argsort(expected.strides, stable=True)[::-1]  # NCHW views of NHWC need no copy
        sums = compute_error_sums(
            codes.transpose(axes), expected.transpose(axes), scale, offset, limits
        )
        self._sums[index] = self._sums.get(index, 0) + np.array([*sums, expected.size])

    def get_error(self, index: int) -> LayerError:
        if index not in self._sums:
            return LayerError(math.nan, math.nan)
        signal, noise, clipped_count, size = self._sums[index].tolist()
        return LayerError(compute_sqnr(signal, noise), clipped_count / (size or 1))


@dataclass
class OutputTotals:
    """Weighted sums over samples, for the outputs against the reference's."""

    weight: float = 0
    signal: float = 0
    noise: float = 0
    signal_norm: float = 0
    noise_norm: float = 0
    scored_weight: float = 0  # of the samples whose first output is one score for each class
    agreeing_weight: float = 0
    labelled_weight: float = 0
    correct_weight: float = 0
    reference_correct_weight: float = 0

    def add_sample(
        self,
        actual: Sequence[np.ndarray],
        expected: Sequence[np.ndarray],
        label: int | None,
        weight: float = 1,
    ) -> float:
        """Add one sample's real outputs, and return their squared error."""
        signal = noise = 0.0
        for x, y in zip(actual, expected, strict=True):
            noise += float(np.square(np.subtract(x, y, dtype=np.float64)).sum())
            signal += float(np.square(y, dtype=np.float64).sum())
        noise = math.inf if math.isnan(noise) else noise
        self.weight += weight
        self.signal += weight * signal
        self.noise += weight * noise
        self.signal_norm += weight * math.sqrt(signal)
        self.noise_norm += weight * math.sqrt(noise)
        class_count = expected[0].size if is_scores(expected[0].shape) else 0
        if label is not None and not label < class_count > 1:
            raise ValueError(
                f"label {label} is not a class of an output of shape {expected[0].shape}"
            )
        if class_count > 1:
            top, reference_top = int(actual[0].argmax()), int(expected[0].argmax())
            self.scored_weight += weight
            self.agreeing_weight += weight * (top == reference_top)
            if label is not None:
                self.labelled_weight += weight
                self.correct_weight += weight * (top == label)
                self.reference_correct_weight += weight * (reference_top == label)
        return noise

    @property
    def sqnr(self) -> float:
        return compute_sqnr(self.signal, self.noise)

    @property
    def mean_error(self) -> float:
        """Σ ‖error‖ ÷ Σ ‖output‖ over the samples. One outlier moves it less than the SQNR."""
        return self.noise_norm / (self.signal_norm or 1)

    @property
    def top1_agreement(self) -> float | None:
        return self.agreeing_weight / self.scored_weight if self.scored_weight else None

    @property
    def accuracy(self) -> float | None:
        return self.correct_weight / self.labelled_weight if self.labelled_weight else None

    @property
    def reference_accuracy(self) -> float | None:
        return (
            self.reference_correct_weight / self.labelled_weight if self.labelled_weight else None
        )


class RetainedSample(NamedTuple):
    inputs: Arrays
    label: int | None
    expected: list[np.ndarray]  # the reference's outputs
    noise: float  # the network's squared output error


class Reservoir:
    """Retains a fixed number of samples by priority sampling, with their error's norm as weight.

    A rare sample with a large error is therefore kept, and weighted sums over the retained samples
    are unbiased estimates of sums over the dataset.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity, self._count = capacity, 0
        self._heap: list[tuple[float, int, RetainedSample]] = []
        self._rng = np.random.default_rng(0)

    def add_sample(self, sample: Sample, expected: Iterable[np.ndarray], noise: float) -> None:
        noise = min(max(noise, 1e-100), 1e100)
        retained = RetainedSample(sample.inputs, sample.label, list(expected), noise)
        self._count += 1
        heapq.heappush(self._heap, (noise**0.5 / (1 - self._rng.random()), self._count, retained))
        if len(self._heap) > self.capacity + 1:  # the extra one gives the threshold
            heapq.heappop(self._heap)

    def select_samples(self, count: int | None = None) -> list[tuple[RetainedSample, float]]:
        """Return at most `count` samples in the dataset's order, each with its weight."""
        count = min(count or self.capacity, self.capacity)
        ranked = sorted(self._heap, reverse=True)
        threshold = ranked[count][0] if len(ranked) > count else 0
        selected = sorted(ranked[:count], key=lambda entry: entry[1])
        return [(sample, max(1, threshold / sample.noise**0.5)) for *_, sample in selected]
