"""A Calibration: statistics of a graph's float tensors over sample inputs."""

import copy
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from acl_explore.core.graph_nodes import Arrays, CaseNode
from acl_explore.core.types.calibration import fit
from acl_explore.core.types.dtypes import DType, TensorType

_DROPPED_BITS = 14  # of a float32, which leaves a histogram bin 9 bits of mantissa


class _TensorStatistics:
    """Elementwise extremes and sums, and a histogram whose bins are proportional to the value."""

    def __init__(self, x: np.ndarray, has_histogram: bool) -> None:
        self.low, self.high = x.copy(), x.copy()
        self.total, self.square_total = np.zeros_like(x), np.zeros_like(x)
        self.counts = np.zeros(2 ** (32 - _DROPPED_BITS), np.int64) if has_histogram else None

    def add_sample(self, x: np.ndarray) -> None:
        np.minimum(self.low, x, out=self.low)
        np.maximum(self.high, x, out=self.high)
        self.total += x
        self.square_total += np.square(x)
        if self.counts is not None:
            np.add.at(self.counts, x.ravel().view(np.uint32) >> _DROPPED_BITS, 1)

    def get_histogram(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the centre and the count of each bin that is not empty."""
        assert self.counts is not None
        bins = np.flatnonzero(self.counts).astype(np.uint32)
        bits = bins << _DROPPED_BITS
        bits[bits << 1 != 0] |= 1 << _DROPPED_BITS - 1  # zero stays exact
        return np.clip(bits.view(np.float32), self.low.min(), self.high.max()), self.counts[bins]


class Calibration:
    """Its memory does not depend on the number of samples.

    Parameters
    ----------
    compute_tensors
        Returns the float tensors for one sample.
    samples
    has_histograms
        Required by every method but "minmax".
    """

    def __init__[T](
        self, compute_tensors: Callable[[T], Arrays], samples: Iterable[T], has_histograms: bool
    ) -> None:
        self._statistics: dict[int, _TensorStatistics] = {}
        self.sample_count = 0
        for sample in samples:
            self.sample_count += 1
            for index, x in compute_tensors(sample).items():
                if x.dtype != np.float32 or not x.size:
                    continue
                if index not in self._statistics:
                    self._statistics[index] = _TensorStatistics(x, has_histograms)
                with np.errstate(all="ignore"):
                    self._statistics[index].add_sample(x)

    def add_aliases(self, aliases: Mapping[int, int]) -> Calibration:
        """Return a copy in which each key of `aliases` has the statistics of its value."""
        result = copy.copy(self)
        known = self._statistics
        result._statistics = known | {new: known[i] for new, i in aliases.items() if i in known}
        return result

    def _get_statistics(self, index: int) -> _TensorStatistics:
        if index not in self._statistics:
            raise ValueError(f"cannot calibrate: tensor {index} depends on an opaque layer")
        return self._statistics[index]

    def get_range(self, index: int) -> np.ndarray:
        """Return the minimum and the maximum of a tensor."""
        statistics = self._get_statistics(index)
        limits = np.array([statistics.low.min(), statistics.high.max()])
        if not np.isfinite(limits).all():
            raise ValueError(f"cannot calibrate: tensor {index} is not finite")
        return limits

    def get_peaks(self, index: int) -> np.ndarray:
        """Return each element's largest magnitude."""
        statistics = self._get_statistics(index)
        return np.maximum(-statistics.low, statistics.high)

    def get_mean(self, index: int) -> np.ndarray:
        """Return each element's mean."""
        return self._get_statistics(index).total / self.sample_count

    def get_input_power(self, node: CaseNode, channel_count: int) -> np.ndarray:
        """Return the mean square of each input channel of a weighted layer."""
        power = self._get_statistics(node.sources["x"]).square_total / self.sample_count
        return node.to_case_layout("x", power, node.cases[0]).reshape(-1, channel_count).mean(0)

    def fit_type(
        self, indices: Iterable[int], dtype: DType, method: str, percentile: float
    ) -> TensorType:
        """Return one type for the values of all these tensors, from their histograms."""
        histograms = (self._get_statistics(index).get_histogram() for index in indices)
        values, counts = map(np.concatenate, zip(*histograms, strict=True))
        return fit(values, dtype, method, percentile=percentile, counts=counts)
