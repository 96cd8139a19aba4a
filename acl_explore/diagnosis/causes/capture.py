"""The dump is not the finished output. Each hypothesis predicts the values that replace it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from acl_explore.core.text_formatting import format_count, format_number
from acl_explore.diagnosis.comparison import OutputComparison, find_mismatches
from acl_explore.diagnosis.configuration import (
    OUTPUT,
    KernelConfiguration,
    OutputOrder,
    PositionMask,
)
from acl_explore.diagnosis.hypothesis import Cause, FaultHypothesis, format_tensor_name
from acl_explore.diagnosis.location import Region, describe_indices, get_axis_noun
from acl_explore.diagnosis.strides import find_strided_layout

_MIN_FILL_RUN = 12  # equal elements, which saturation rarely produces


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    error_values = comparison.observed.values[comparison.sample_rows][
        comparison.significant_error_mask
    ]
    if not find_mismatches(error_values, error_values[:1]).any():
        yield from _generate_unwritten_parts(comparison, error_values[0])
    elif comparison.has_large_errors:
        yield from _find_unwritten_suffix(comparison)
    if comparison.has_only_small_errors:
        return
    yield from _generate_input_copies(comparison)
    if comparison.predicted.itemsize > 1 and not comparison.configuration.edits:
        text = "the dump has the opposite byte order (big-endian)"
        yield FaultHypothesis(text, 10, lambda c: c.with_output_map(np.ndarray.byteswap))
    if (
        comparison.is_complete
        and comparison.has_large_errors
        and not comparison.configuration.order
    ):
        yield from _find_strides(comparison)


def compute_fill_cost(comparison: OutputComparison, value: np.generic) -> float:
    """Return the bits that specify `value` as a buffer's initial content."""
    if value == 0 or np.isnan(value):
        return 0
    if value == comparison.case.output.offset:
        return 4
    is_byte_pattern = len(set(value.tobytes())) == 1
    return 5 if is_byte_pattern else 6 + comparison.extra_width_bits


def describe_fill(comparison: OutputComparison, value: np.generic) -> str:
    """Return `value`, and the ways in which part of an output comes to hold only that value."""
    text = f"{format_number(value)}, as in a buffer that was not written"
    if value in comparison.builder.bounds:
        return f"{text} or a result that saturated"
    return text + " or the result of an invalid operation" * bool(np.isnan(value))


def _fill(
    is_unwritten: PositionMask, value: np.generic, configuration: KernelConfiguration
) -> KernelConfiguration:
    return configuration.with_patch(lambda values, p: np.where(is_unwritten(p), value, values))


def _create_range_hypothesis(
    comparison: OutputComparison, start: int, stop: int, value: np.generic
) -> FaultHypothesis:
    size = math.prod(comparison.case.shape)
    if stop - start == size:
        elements, cost = "every element is", 6.0
    elif stop == size or not start:
        side, cost = ("first", 13) if stop < size else ("last", 12)
        elements = f"the {side} {stop - start:,} of {size:,} elements all hold"
    else:
        elements, cost = f"elements {start:,} to {stop - 1:,} all hold", 10 + math.log2(size)
    text = f"{elements} {describe_fill(comparison, value)}"
    cost += 8 * bool(value and value in comparison.builder.bounds)  # many kernel bugs saturate
    apply = partial(_fill, lambda positions: (positions >= start) & (positions < stop), value)
    return FaultHypothesis(text, cost + compute_fill_cost(comparison, value), apply)


def _generate_unwritten_parts(
    comparison: OutputComparison, value: np.generic
) -> Iterator[FaultHypothesis]:
    """Part of the buffer still holds the one value with which it was initialised."""
    size, get_positions = math.prod(comparison.case.shape), comparison.observed.get_positions
    is_fill = ~find_mismatches(comparison.observed.values, np.asarray(value))
    if is_fill.all():
        yield _create_range_hypothesis(comparison, 0, size, value)
        return
    first, last = get_positions(_find_span(is_fill & comparison.mismatch_mask)).tolist()
    first_written, last_written = get_positions(_find_span(~is_fill))
    if first > last_written:
        yield _create_range_hypothesis(comparison, first, size, value)
    elif last < first_written:
        yield _create_range_hypothesis(comparison, 0, last + 1, value)
    elif last - first >= 3:
        yield _create_range_hypothesis(comparison, first, last + 1, value)
    if comparison.is_complete:
        yield from _generate_unwritten_slices(comparison, is_fill, value)


def _generate_unwritten_slices(
    comparison: OutputComparison, is_fill: np.ndarray, value: np.generic
) -> Iterator[FaultHypothesis]:
    """Whole rows, columns or channels point to a loop bound, not to an interrupted run."""
    case = comparison.case
    for axis, length in enumerate(case.shape):
        stride = math.prod(case.shape[axis + 1 :])
        mask = np.asarray(is_fill.reshape(-1, length, stride).all(axis=(0, 2)))
        if not mask.any() or length == is_fill.size:
            continue
        phrase, cost = describe_indices(mask, get_axis_noun(case, OUTPUT, axis))
        is_unwritten = partial(Region({axis: mask}, phrase, cost).contains, shape=case.shape)
        is_off_by_one = mask.sum() == 1 and (mask[0] or mask[-1])
        yield FaultHypothesis(
            f"in {phrase}, every value is {describe_fill(comparison, value)}",
            (11 if is_off_by_one else 12 + cost) + compute_fill_cost(comparison, value),
            partial(_fill, is_unwritten, value),
            "loop",
            subject=OUTPUT,
        )


def _find_unwritten_suffix(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    """The end of the buffer is unwritten, and the elements before it have a bug of their own."""
    values = comparison.observed.values
    if find_mismatches(values[-_MIN_FILL_RUN:], values[-1:]).any():
        return
    first_row = _find_span(find_mismatches(values, values[-1:]))[-1] + 1
    if comparison.mismatch_mask[first_row:].sum() >= _MIN_FILL_RUN:
        start = int(comparison.observed.get_positions(first_row))
        yield _create_range_hypothesis(
            comparison, start, math.prod(comparison.case.shape), values[-1]
        )


def _find_span(mask: np.ndarray) -> np.ndarray:
    """Return the indices of the first and last set elements."""
    return np.array([mask.argmax(), mask.size - 1 - mask[::-1].argmax()])


def copy_input(name: str, start: int, configuration: KernelConfiguration) -> KernelConfiguration:
    """Make the output hold the input `name` from position `start` on."""
    data = configuration.case.arrays[name].ravel()
    return configuration.with_patch(
        lambda values, positions: np.where(positions >= start, data[positions % data.size], values)
    )


def _generate_input_copies(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    case = comparison.case
    for name, data in case.arrays.items():
        if data.size < math.prod(case.shape) or name in case.operator.constant_inputs:
            continue
        text = f"the dump holds the codes of {format_tensor_name(name)}, unchanged"
        yield FaultHypothesis(text, 8, partial(copy_input, name, 0))
        is_copy = data.flat[comparison.sample_positions] == comparison.sample_observed
        if is_copy[comparison.significant_error_mask].all():
            start = int(comparison.observed.get_positions(comparison.significant_error_rows[0]))
            text = f"after {format_count(start, 'element')}, {text}"
            yield FaultHypothesis(text, 14, partial(copy_input, name, start))


def _find_strides(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    """The dump has the tensor's size, but is the start of a padded or shifted buffer."""
    values = comparison.observed.values
    layout = find_strided_layout(values, comparison.predicted.reshape(comparison.case.shape))
    if layout is None or layout.is_dense:
        return
    filler = values[layout.compute_indices(comparison.positions) < 0]
    if filler.size and not find_mismatches(filler, filler[:1]).any():
        filler_cost = compute_fill_cost(comparison, filler[0])
    else:
        filler_cost = len(filler) * (8 + comparison.extra_width_bits)

    def apply(configuration: KernelConfiguration) -> KernelConfiguration:
        if configuration.case.shape != layout.shape:
            raise ValueError(f"the strides are for shape {layout.shape}")
        order = OutputOrder(lambda positions: layout.compute_indices(positions).clip(0))
        return replace(configuration, order=order).with_patch(
            lambda predicted, p: np.where(layout.compute_indices(p) < 0, values[p], predicted)
        )

    yield FaultHypothesis(str(layout), 14 + filler_cost, apply, "" if layout.gaps else "indexing")


CAUSE = Cause(
    "capture",
    _generate_hypotheses,
    "Check that the dump was taken from the output tensor, after the run finished, and with the "
    "tensor's own strides (ACL may pad rows). If so, check the kernel's loop bounds and stores.",
    similar_causes=("tail", "padding", "activation"),
)
