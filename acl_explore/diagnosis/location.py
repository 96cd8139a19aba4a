"""Finds the smallest simple region of the output that contains every significant error."""

import math
from dataclasses import dataclass

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.types.shapes import Shape
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import OUTPUT

_AXIS_NOUNS = {"N": "batch item", "D": "depth slice", "H": "row", "W": "column", "C": "channel"}
_AXIS_NOUNS |= {"I": "input channel", "O": "output channel"}
_MAX_LISTED_RUNS = 6
_MAX_PERIOD = 64
_MARGIN_BITS = 6  # the evidence required of a constraint, beyond its cost


@dataclass(frozen=True, eq=False)
class Region:
    """The positions whose index is selected on every constrained axis."""

    masks: dict[int | None, np.ndarray]  # by axis; None means the flattened output
    text: str
    cost: float
    gain: float = 0  # the bits that it saves in encoding the errors' positions
    simplified: Region | None = None  # without the irregular constraints, which clamping can cause

    def contains(self, positions: np.ndarray, shape: Shape) -> np.ndarray:
        is_inside = np.ones(positions.shape, bool)
        for axis, mask in self.masks.items():
            length, stride = _get_length_and_stride(shape, axis)
            if length != len(mask):
                raise ValueError(f"axis {axis} has length {length}; the region needs {len(mask)}")
            is_inside &= mask[positions // stride % length]
        return is_inside


def _get_length_and_stride(shape: Shape, axis: int | None) -> tuple[int, int]:
    return (math.prod(shape), 1) if axis is None else (shape[axis], math.prod(shape[axis + 1 :]))


def get_tensor_shape(case: Case, name: str) -> Shape:
    return case.shape if name == OUTPUT else case.arrays[name].shape


def get_axis_letters(case: Case, name: str) -> str:
    """Return the layout of the tensor `name`, such as "NHWC", or "" if it has none."""
    rank = len(get_tensor_shape(case, name))
    letters = case.operator.get_layouts(case).get(name, "")
    return letters if len(letters) == rank else {4: "NHWC", 5: "NDHWC"}.get(rank, "")


def get_axis_noun(case: Case, name: str, axis: int) -> str:
    """Return the term for one index of `axis`, such as "row" or "axis-2 position"."""
    letter = get_axis_letters(case, name)[axis : axis + 1]
    if name == case.operator.weight_input and letter and letter in "DHW":
        return f"kernel {_AXIS_NOUNS[letter]}"
    rank = len(get_tensor_shape(case, name))
    fallbacks = {1: ["element"], 2: ["row", "column"]}.get(rank)
    return _AXIS_NOUNS.get(letter) or (fallbacks[axis] if fallbacks else f"axis-{axis} position")


def describe_indices(mask: np.ndarray, noun: str) -> tuple[str, float]:
    """Return a phrase for the indices that `mask` selects, and its cost in bits."""
    length, count = len(mask), int(mask.sum())
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    runs = edges.reshape(-1, 2).tolist() if len(edges) <= 2 * _MAX_LISTED_RUNS else []
    for period in range(2, min(length // 2, _MAX_PERIOD) + 1) if len(edges) > 4 else ():
        if np.array_equal(mask[period:], mask[:-period]):
            residues = ", ".join(map(str, np.flatnonzero(mask[:period])))
            return f"each {noun} whose index mod {period} is {residues}", 3 + period
    inner_edge_count = np.count_nonzero((edges > 0) & (edges < length))
    cost = min(1 + inner_edge_count * math.log2(length), length)
    if not runs:
        return f"{count:,} of the {length:,} {noun}s", cost
    ranges = (f"{start}" + f" to {stop - 1}" * (stop > start + 1) for start, stop in runs)
    return f"{noun}{'s' * (count > 1)} {', '.join(ranges)} of {length}", cost


def find_error_region(comparison: OutputComparison) -> Region | None:
    """Return the region of the significant errors, or None if they are spread out."""
    shape, rows = comparison.case.shape, comparison.significant_error_rows
    positions = comparison.observed.get_positions(rows)
    if not len(rows) or not shape:
        return None
    is_error = np.zeros(math.prod(shape), bool)
    is_error[positions] = True
    is_error = is_error.reshape(shape)
    masks: dict[int | None, np.ndarray] = {}
    for axis, length in enumerate(shape):
        stride = math.prod(shape[axis + 1 :])
        masks[axis] = is_error.reshape(-1, length * stride).any(0).reshape(length, -1).any(1)
    span = np.zeros(is_error.size, bool)
    span[positions[0] : positions[-1] + 1] = True
    flat_masks: dict[int | None, np.ndarray] = {None: span}
    region = max((_create_region(comparison, m) for m in (masks, flat_masks)), key=lambda r: r.gain)
    return region if region.gain > 0 else None


def is_best_location(comparison: OutputComparison, evidence: float) -> bool:
    """Return whether no region describes the errors much better than a subset with `evidence`."""
    region = find_error_region(comparison)
    return region is None or region.gain <= 1.2 * evidence + _MARGIN_BITS


def _create_region(comparison: OutputComparison, masks: dict[int | None, np.ndarray]) -> Region:
    """Keep the masks that chance does not account for."""
    case, count = comparison.case, len(comparison.significant_error_rows)
    kept, phrases, cost, gain = {}, [], 0.0, 0.0
    for axis, mask in masks.items():
        if mask.all():
            continue
        selected = mask
        if not comparison.is_complete:
            length, stride = _get_length_and_stride(case.shape, axis)
            selected = mask[comparison.positions // stride % length]
        evidence = comparison.compute_confinement_bits(
            max(round(comparison.size * selected.mean()), count)
        )
        noun = "flat element" if axis is None else get_axis_noun(case, OUTPUT, axis)
        phrase, bits = describe_indices(mask, noun)
        if evidence > bits + _MARGIN_BITS:
            kept[axis] = mask
            phrases.append(phrase)
            cost, gain = cost + bits, gain + evidence - bits
    regular = {a: m for a, m in kept.items() if np.count_nonzero(np.diff(m)) <= 1 or a is None}
    simplified = _create_region(comparison, regular) if 0 < len(regular) < len(kept) else None
    return Region(kept, " and ".join(phrases), cost, gain, simplified)
