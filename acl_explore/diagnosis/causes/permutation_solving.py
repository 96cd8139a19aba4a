"""Solves for an arbitrary reordering or repetition along an axis of the weights or the output."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from acl_explore.diagnosis.address_maps import (
    AddressMap,
    describe_lane_order,
    map_axis,
    permute_lanes,
)
from acl_explore.diagnosis.comparison import OutputComparison, find_mismatches
from acl_explore.diagnosis.configuration import OUTPUT
from acl_explore.diagnosis.hypothesis import format_possessive
from acl_explore.diagnosis.linear_terms import sample_terms
from acl_explore.diagnosis.location import get_axis_letters, get_axis_noun

_MAX_MIXED_LENGTH = 9  # its square is the number of unknowns
_MAX_SLICE_COUNT = 256
_FINGERPRINT_SIZE = 24  # elements of each slice
_MAX_LISTED_CHANGES = 4


def solve_weight_maps(comparison: OutputComparison) -> Iterator[AddressMap]:
    """Fit a matrix M in Σ x[i] × M[i, j] × weights[j], over the lanes of each summed axis."""
    case, name = comparison.case, str(comparison.case.operator.weight_input)
    sample = sample_terms(comparison, np.arange(comparison.size), 3 * _MAX_MIXED_LENGTH**2)
    row_count, term_shape = len(sample.units), sample.operator.term_shape
    x = sample.get_coefficients(name).reshape(row_count, *term_shape)
    weights = sample.operands[name].reshape(x.shape)
    letters = get_axis_letters(case, name)
    summed_axes = [axis for axis, letter in enumerate(letters) if letter in "DHWI"]
    for term_axis, (axis, length) in enumerate(zip(summed_axes, term_shape, strict=True), 1):
        for size in dict.fromkeys((4, 8, length)):
            if not 1 < size <= _MAX_MIXED_LENGTH or length % size or row_count < 2 * size**2:
                continue
            a, b = (
                np.moveaxis(v, term_axis, -1).reshape(row_count, -1, size) for v in (x, weights)
            )
            features = (a.swapaxes(1, 2) @ b).reshape(row_count, -1)
            solution = np.linalg.lstsq(features, sample.residuals)[0]
            matrix = np.rint(solution).reshape(size, size) + np.eye(size)
            order = matrix.argmax(1)
            if np.array_equal(matrix, np.eye(size)[order]) and np.any(order != np.arange(size)):
                subject = f"{format_possessive(name)} {get_axis_noun(case, name, axis)} index"
                yield _create_map(subject, axis, order, length)


def solve_output_maps(comparison: OutputComparison) -> Iterator[AddressMap]:
    """Match each observed slice along an axis with the predicted slice that it equals."""
    case, shape = comparison.case, comparison.case.shape
    views: list[tuple[int | None, int, int]] = [
        (axis, length, math.prod(shape[axis + 1 :])) for axis, length in enumerate(shape)
    ]
    views += [(None, size, 1) for size in (4, 8, 16, 32) if comparison.size % size == 0]
    for axis, length, stride in views:
        if 1 < length <= min(_MAX_SLICE_COUNT, comparison.size // 3):
            order = _match_slices(comparison, length, stride)
            if order is not None:
                noun = "flat" if axis is None else get_axis_noun(case, OUTPUT, axis)
                total_length = comparison.size if axis is None else length
                yield _create_map(f"the output's {noun} index", axis, order, total_length)


def _match_slices(comparison: OutputComparison, length: int, stride: int) -> np.ndarray | None:
    slice_size = comparison.size // length
    elements = np.random.default_rng(0).choice(
        slice_size, min(_FINGERPRINT_SIZE, slice_size), False
    )
    rows = (elements // stride * length + np.arange(length)[:, None]) * stride + elements % stride
    observed, predicted = comparison.observed.values[rows], comparison.predicted[rows]
    tolerance = np.abs(predicted) / 128 if predicted.dtype.kind == "f" else 1

    def count_mismatches(slices: np.ndarray) -> np.ndarray:
        return np.asarray(find_mismatches(slices[:, None], predicted, tolerance).sum(-1))

    if count_mismatches(observed[[1, -1]]).min(1).any():  # rejects noise quickly
        return None
    counts = count_mismatches(observed)
    order = np.where(counts.diagonal(), counts.argmin(1), np.arange(length))
    return order if counts.diagonal().any() and not counts.min(1).any() else None


def _create_map(subject: str, axis: int | None, order: np.ndarray, length: int) -> AddressMap:
    """Describe `order` by its shortest period, or by the indices that it changes."""
    indices = np.arange(len(order))
    for size in range(2, len(order)):
        if np.array_equal(permute_lanes(order[:size], indices, len(order)), order):
            order = order[:size] if order[:size].max() < size and 2 * size <= len(order) else order
            if len(order) == size:
                break
    changed = np.flatnonzero(order != np.arange(len(order)))
    phrase = describe_lane_order(order)
    if len(order) == length and len(changed) <= _MAX_LISTED_CHANGES:
        phrase = "was " + ", ".join(f"{order[i]} in place of {i}" for i in changed)
    cost = 15 + min(2 * len(changed), len(order)) * math.log2(len(order))
    return AddressMap(f"{subject} {phrase}", cost, map_axis(axis, partial(permute_lanes, order)))
