"""Locates a tensor in a buffer that has padded rows, or that starts early or late."""

import math
from typing import Any, NamedTuple

import numpy as np

from acl_explore.core.types.shapes import Shape

_PROBE_COUNT = 48  # the elements on which each candidate is tested
_MAX_PADDING = 160  # elements after a row, unless the buffer's length implies more


class StridedLayout(NamedTuple):
    shape: Shape
    start: int  # negative if the buffer lacks the tensor's first elements
    strides: Shape

    @property
    def gaps(self) -> list[tuple[int, int]]:
        """The (length, stride) of each run of elements that padding follows, shortest first."""
        axes = [(n, stride) for n, stride in zip(self.shape, self.strides, strict=True) if n > 1]
        lengths = [1, *(n * stride for n, stride in axes[:0:-1])]
        pairs = zip(lengths, (stride for _, stride in axes[::-1]), strict=False)
        return [(length, stride) for length, stride in pairs if length != stride]

    @property
    def is_dense(self) -> bool:
        return not self.start and not self.gaps

    def compute_positions(self) -> np.ndarray:
        """Return the buffer position of each tensor element."""
        axes = zip(np.indices(self.shape, sparse=True), self.strides, strict=True)
        return np.ravel(self.start + sum(index * stride for index, stride in axes))

    def compute_indices(self, positions: np.ndarray) -> np.ndarray:
        """Return the flat tensor index at each buffer position, or -1 in the padding."""
        remainder, flat_index = positions - self.start, 0 * positions
        is_inside = remainder >= 0
        for length, stride in zip(self.shape, self.strides, strict=True):
            if length > 1:
                index, remainder = np.divmod(remainder, stride)
                flat_index, is_inside = flat_index * length + index, is_inside & (index < length)
        return np.where(is_inside & (remainder == 0), flat_index, -1)

    def __str__(self) -> str:
        parts = [f"each {length:,} elements take up {stride:,}" for length, stride in self.gaps]
        if self.start:
            side = "into it" if self.start > 0 else "before it"
            parts.append(f"the tensor starts {abs(self.start):,} elements {side}")
        state = "has padded rows" if self.gaps else "is shifted"
        return f"the output buffer {state}: {', and '.join(parts)}"


def find_strided_layout(buffer: np.ndarray, tensor: np.ndarray) -> StridedLayout | None:
    """Return the start and strides under which most elements of `buffer` are near `tensor`'s."""
    rng = np.random.default_rng(0)
    shape, excess = tensor.shape, max(buffer.size - tensor.size, 0)
    axes = [axis for axis, length in enumerate(shape) if length > 1]
    if not axes:
        return None
    subsample = tensor.flat[:: 1 + tensor.size // 1024]
    if not (finite := subsample[np.isfinite(subsample)]).size:
        return None
    tolerance = max(float(np.std(finite)) / 8, tensor.dtype.kind != "f")

    def draw_probes(free_axes: list[int]) -> list[np.ndarray]:
        limits = (n if axis in free_axes else 1 for axis, n in enumerate(shape))
        return [rng.integers(limit, size=_PROBE_COUNT) for limit in limits]

    def compute_agreement(positions: Any, probes: list[np.ndarray]) -> Any:
        is_inside = (positions >= 0) & (positions < buffer.size)
        expected = tensor[tuple(probes)].astype(np.float64)
        error = np.abs(buffer.take(positions, mode="clip") - expected)
        agreement = is_inside * (0.9 * (error <= tolerance) + 0.1 * (error == 0))
        return agreement.sum(-1) / (is_inside.sum(-1) + 0.5)

    def locate_probes(probes: list[np.ndarray], start: int, strides: dict[int, int]) -> Any:
        return start + sum(probes[axis] * stride for axis, stride in strides.items())

    # A beam search from the innermost axis outwards: a short row leaves several candidates.
    first = 0 if excess else -min(_MAX_PADDING, tensor.size // 2)
    starts = np.arange(first, min(max(excess, _MAX_PADDING), 1 << 14) + 1)
    starts = starts[np.argsort(np.abs(starts), kind="stable")]
    probes = draw_probes(axes[-1:])
    scores = compute_agreement(starts[:, None] + probes[axes[-1]], probes)
    best_starts = dict.fromkeys([0, *starts[np.argsort(-scores, kind="stable")[:8]]])
    beam = [(int(start), {axes[-1]: 1}) for start in best_starts]
    for inner, axis in zip(axes[:0:-1], axes[-2::-1], strict=True):
        probes, ranked = draw_probes(axes[axes.index(axis) :]), []
        probes[axis] = rng.integers(1, min(shape[axis], 5), size=_PROBE_COUNT)
        max_padding = min(max(excess // (shape[axis] - 1), _MAX_PADDING), 1 << 12)
        for start, strides in beam:
            candidates = strides[inner] * shape[inner] + np.arange(max_padding + 1)
            positions = locate_probes(probes, start, strides) + candidates[:, None] * probes[axis]
            scores = compute_agreement(positions, probes)
            for best in np.argsort(-scores, kind="stable")[:3]:
                ranked.append((scores[best], start, strides | {axis: int(candidates[best])}))
        ranked.sort(key=lambda entry: -entry[0])
        beam = [(start, strides) for score, start, strides in ranked[:6] if score > 0.5]
    beam = beam or [(0, {axis: math.prod(shape[axis + 1 :]) for axis in axes})]
    probes = draw_probes(axes)
    final_scores = [compute_agreement(locate_probes(probes, *entry), probes) for entry in beam]
    if max(final_scores) < 0.8:
        return None
    start, strides = beam[int(np.argmax(final_scores))]
    return StridedLayout(shape, start, tuple(strides.get(axis, 0) for axis in range(len(shape))))
