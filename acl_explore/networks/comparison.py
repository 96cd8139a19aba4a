"""Two runtimes on one network: which layers cause a difference, and which only propagate it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from acl_explore.core.analysis.differences import ArrayDifference
from acl_explore.core.text_formatting import Report, format_count, format_percentage
from acl_explore.networks.layer_notes import format_layer_indices
from acl_explore.networks.run import Run


class Difference(NamedTuple):
    elements: int  # how many differ
    share: float  # as a fraction of the tensor
    largest: float  # the maximum absolute difference, in LSB for an integer tensor

    def __str__(self) -> str:
        if not self.elements:
            return "–"
        percentage = format_percentage(self.elements, round(self.elements / self.share))
        return f"{percentage}, up to {self.largest:g}"


class LayerDifference(NamedTuple):
    """Element by element, total = caused + inherited."""

    caused: Difference  # both runtimes are given the first one's input
    inherited: Difference  # the second runtime is given its own input, then the first one's
    total: Difference  # each runtime is given its own input


_NO_DIFFERENCE = LayerDifference(*[Difference(0, 0.0, 0.0)] * 3)


class Comparison(Report):
    """`layers[i]` is layer i's LayerDifference.

    `not_compared` lists the layers that either run left out, fused away or was supplied with.
    """

    header = ("layer", "operator", "tensor", "caused", "inherited", "total")

    def __init__(self, first: Run, second: Run, reuse: Comparison | None = None) -> None:
        self.first, self.second, self.network = first, second, first.network
        self.layers: list[LayerDifference] = []
        self.not_compared: list[int] = []
        computed = (first.arrays.keys() & second.arrays.keys()) - first.supplied.keys()
        for layer_index, layer in enumerate(self.network.layers):
            index = layer.output
            if index not in computed or index not in second.plan.producers:
                self.not_compared.append(layer_index)
                self.layers.append(_NO_DIFFERENCE)
            elif reuse and self._has_same_arrays(reuse, index):
                self.layers.append(reuse.layers[layer_index])
            else:
                a, b = first.arrays[index], second.arrays[index]
                isolated = second.plan.compute_tensor(index, first.arrays)
                pairs = (a, isolated), (isolated, b), (a, b)
                self.layers.append(LayerDifference(*(compute_difference(*pair) for pair in pairs)))

    def _has_same_arrays(self, previous: Comparison, index: int) -> bool:
        runs = (self.first, previous.first), (self.second, previous.second)
        return all(new.arrays[index] is old.arrays.get(index) for new, old in runs)

    @property
    def causes(self) -> list[int]:
        """The indices of the layers that differ when given the same input."""
        return [i for i, layer in enumerate(self.layers) if layer.caused.elements]

    def title(self) -> str:
        count = len(self.first.fallbacks.keys() | self.second.fallbacks.keys())
        suffix = f"; {format_count(count, 'layer')} ran on a fallback runtime" if count else ""
        inexact = {self.first.first_inexact_layer, self.second.first_inexact_layer}
        if indices := [index for index in inexact if index is not None]:
            suffix += f"; not bit-exact from layer {min(indices)} on, so the libraries may differ"
        return self._describe_verdict() + suffix

    def _describe_verdict(self) -> str:
        runtimes, layer_count = f"{self.first.runtime} and {self.second.runtime}", len(self.layers)
        if self.causes:
            return (
                f"{runtimes} first differ at layer {self.causes[0]} of {self.network.name}; "
                f"{len(self.causes)} of its {layer_count} layers cause a difference"
            )
        if self.not_compared:
            return (
                f"{runtimes} agree on the {layer_count - len(self.not_compared)} layers of "
                f"{self.network.name} that both compute; it has {layer_count}"
            )
        return f"{runtimes} agree on every layer of {self.network.name}"

    def iterate_rows(self) -> Iterator[Sequence[object]]:
        not_compared = set(self.not_compared)
        for index, layer in enumerate(self.network.layers):
            cells = ("not compared", "", "") if index in not_compared else self.layers[index]
            yield index, layer.op, layer.output, *cells

    def notes(self) -> list[str]:
        notes = [
            "Caused: both were given the same input. Inherited: their inputs already differed."
        ]
        if self.not_compared:
            notes.append(f"{format_layer_indices(self.not_compared)}: not computed by both.")
        return list(dict.fromkeys([*notes, *self.first.notes(), *self.second.notes()]))


def compute_difference(a: np.ndarray, b: np.ndarray) -> Difference:
    """Return how many elements of two arrays of one shape and dtype differ, and by how much."""
    if not a.size:
        return _NO_DIFFERENCE.total
    if a.dtype.kind not in "iu":
        if a.dtype.kind != "f":
            a, b = a.astype(np.float32), b.astype(np.float32)
        difference = ArrayDifference(a, b)
        return Difference(difference.count, difference.count / a.size, float(difference.largest))
    # The distance between two integers fits in the unsigned type of their width.
    distances = np.ravel(np.subtract(np.maximum(a, b), np.minimum(a, b))).view(f"u{a.itemsize}")
    count = int(np.count_nonzero(distances))
    return Difference(count, count / a.size, float(distances.max()))
