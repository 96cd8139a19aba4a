"""The elements after the last whole vector were computed differently."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.text_formatting import format_count
from acl_explore.core.types.shapes import Shape
from acl_explore.diagnosis.accumulation_faults import (
    DotProducts,
    get_dot_product_source,
    with_dot_product_error,
)
from acl_explore.diagnosis.causes.region import generate_region_hypotheses
from acl_explore.diagnosis.causes.term_faults import zero_weight_terms
from acl_explore.diagnosis.comparison import OutputComparison, compute_log2_binomial
from acl_explore.diagnosis.configuration import KernelConfiguration
from acl_explore.diagnosis.hypothesis import Cause, FaultHypothesis, create_location_hypothesis
from acl_explore.diagnosis.location import get_axis_letters, is_best_location

_LANE_COUNTS = 16, 8, 4, 32, 64, 2  # most common first


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    if comparison.configuration.region:
        return
    if not comparison.has_only_small_errors:
        yield from _generate_truncated_sums(comparison.case)
        yield from _generate_tail_offsets(comparison)
    shape, contrasts = comparison.case.shape, {}
    for row_length, axis_count in {math.prod(shape[-n:]): n for n in (1, 2, len(shape))}.items():
        for lane_count in _select_lane_counts(row_length, _LANE_COUNTS):
            is_tail = _is_in_tail(axis_count, lane_count, comparison.sample_positions, shape)
            if is_tail[comparison.significant_error_mask].all():
                yield from _generate_tail_hypotheses(comparison, axis_count, lane_count)
            elif not comparison.has_large_errors:
                contrast = _compute_contrast(is_tail, comparison.sample_mismatch_mask)
                contrasts[axis_count, lane_count] = contrast
    # If the vector body also rounds differently, the tail only has a higher mismatch rate.
    if max(contrasts.values(), default=0) > 10:
        yield from _generate_tail_hypotheses(comparison, *max(contrasts, key=contrasts.__getitem__))


def _select_lane_counts(row_length: int, lane_counts: tuple[int, ...]) -> list[int]:
    """Return the first of `lane_counts` for each distinct nonzero tail length."""
    by_tail = {row_length % n: n for n in reversed(lane_counts) if n < row_length}
    return [n for n in lane_counts if row_length % n and n in by_tail.values()]


def _is_in_tail(
    axis_count: int, lane_count: int, positions: np.ndarray, shape: Shape
) -> np.ndarray:
    row_length = math.prod(shape[-axis_count:])
    return positions % row_length >= row_length - row_length % lane_count


def _generate_truncated_sums(case: Case) -> Iterator[FaultHypothesis]:
    name = case.operator.weight_input
    if not name or "I" not in (letters := get_axis_letters(case, name)):
        return
    shape = case.arrays[name].shape
    depth, channel_count = math.prod(shape) // shape[letters.index("O")], shape[letters.index("I")]
    for length, noun in {depth: "product", channel_count: "input channel"}.items():
        for lane_count in _select_lane_counts(length, (16, 8, 4, 32, 2)):
            omitted = f"the last {format_count(length % lane_count, noun)}"
            text = f"each sum left out {omitted}, after the last whole vector of {lane_count}"
            yield FaultHypothesis(text, 12, partial(_truncate_sums, lane_count, noun == "product"))


def _truncate_sums(
    lane_count: int, spans_window: bool, configuration: KernelConfiguration
) -> KernelConfiguration:
    def select_tail(term_shape: Shape) -> np.ndarray:
        axis_count = len(term_shape) if spans_window else 1
        return _is_in_tail(axis_count, lane_count, np.arange(math.prod(term_shape)), term_shape)

    return zero_weight_terms(configuration, select_tail)


def _generate_tail_offsets(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    """The scalar loop of a dot product omits an offset that the vector loop subtracts."""
    if (sums := get_dot_product_source(comparison.builder)) is None:
        return
    offsets = {"the input's": sums.input_offset, "the weights'": sums.weight_offset}
    for length, noun in {sums.depth: "product", sums.filters.shape[-2]: "input channel"}.items():
        for lane_count, (operand, owner) in product(
            _select_lane_counts(length, (16, 8, 4)), enumerate(offsets)
        ):
            if offsets[owner] and (noun == "product" or not sums.depthwise):
                tail = f"the last {format_count(length % lane_count, noun)} of each sum"
                tail += f", after the last whole vector of {lane_count}"
                text = f"{owner} offset was left out in {tail}"
                error = partial(_compute_tail_offset_error, operand, length, lane_count)
                yield FaultHypothesis(
                    text, 13, partial(with_dot_product_error, compute_error=error)
                )


def _compute_tail_offset_error(
    operand: int, length: int, lane_count: int, operands: DotProducts
) -> np.ndarray:
    """`operand` is 0 for the input's offset, and 1 for the weights'."""
    if operand:
        errors = operands.weight_offset * (operands.x - operands.x_offset)
    else:
        errors = operands.x_offset * (operands.weights - operands.weight_offset)
    if (depth := errors.shape[1]) % length:
        raise ValueError(f"a sum of {depth} products has no rows of {length}")
    return np.asarray(errors[:, _is_in_tail(1, lane_count, np.arange(depth), (length,))].sum(1))


def _compute_contrast(is_tail: np.ndarray, is_mismatch: np.ndarray) -> float:
    """Return the bits saved by encoding the tail's mismatches separately from the others."""
    if not is_tail.any() or is_mismatch[is_tail].mean() <= is_mismatch.mean():
        return 0
    masks = is_mismatch, is_mismatch[is_tail], is_mismatch[~is_tail]
    total, *parts = (compute_log2_binomial(len(mask), mask.sum()) for mask in masks)
    return total - sum(parts)


def _generate_tail_hypotheses(
    comparison: OutputComparison, axis_count: int, lane_count: int
) -> Iterator[FaultHypothesis]:
    shape, contains = comparison.case.shape, partial(_is_in_tail, axis_count, lane_count)
    row_length = math.prod(shape[-axis_count:])
    rarity = 2 * (lane_count in (2, 64)) + 2 * (1 < axis_count < len(shape))
    row = "the tensor" if row_length == math.prod(shape) else f"each row of {row_length}"
    location = f"the last {row_length % lane_count} of {row}"
    location += f", after the last whole vector of {lane_count}"
    is_tail = contains(comparison.positions, shape)
    if is_tail.all() or not comparison.mismatch_mask[is_tail].any():
        return
    yield from generate_region_hypotheses(comparison, contains, location, 6 + rarity)
    if is_tail[comparison.significant_error_rows].all():
        evidence = comparison.compute_confinement_bits(int(is_tail.sum()))
        if evidence >= 14 + rarity and is_best_location(comparison, evidence):
            text = f"every difference is in {location}"
            yield create_location_hypothesis(text, 10 + rarity, evidence)


CAUSE = Cause(
    "tail",
    _generate_hypotheses,
    "Check the scalar loop that follows the vector loop: it must run, and do the same arithmetic. "
    "With a length that is a multiple of the vector's, the difference disappears.",
    similar_causes=("loop",),
)
