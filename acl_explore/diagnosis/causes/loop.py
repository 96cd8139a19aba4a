"""A loop has the wrong bounds or step, so each sum omits some terms or counts them twice."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from acl_explore.core.types.shapes import Shape
from acl_explore.diagnosis.causes.nonlinear_reductions import generate_nonlinear_hypotheses
from acl_explore.diagnosis.causes.term_faults import (
    build_term_transform,
    generate_term_hypotheses,
    zero_weight_terms,
)
from acl_explore.diagnosis.causes.zeroed_operands import generate_zeroed_hypotheses
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import KernelConfiguration
from acl_explore.diagnosis.hypothesis import Cause, FaultHypothesis
from acl_explore.diagnosis.linear_terms import LinearOperator, TermSample, sample_terms
from acl_explore.diagnosis.location import describe_indices, get_axis_letters, get_axis_noun

_SAMPLE_SIZE = 256


class _Loop(NamedTuple):
    """The term axes `start` to `stop`, flattened. A `period` takes the index modulo it."""

    noun: str
    start: int
    stop: int
    period: int = 0

    def get_indices(self, term_shape: Shape) -> np.ndarray:
        """Return each term's index in this loop, flat."""
        indices = np.arange(math.prod(term_shape)) // math.prod(term_shape[self.stop :])
        indices %= math.prod(term_shape[self.start : self.stop])
        return indices % self.period if self.period else indices


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    if comparison.has_only_small_errors:
        return
    yield from generate_nonlinear_hypotheses(comparison.case)
    sample = sample_terms(comparison, np.arange(comparison.size), _SAMPLE_SIZE)
    has_rare_errors = sample.find_fits(0 * sample.exact).mean() > 0.5
    if has_rare_errors:  # most rows would carry no information
        sample = sample_terms(comparison, comparison.significant_error_rows, _SAMPLE_SIZE)
    term_shape, nouns = sample.operator.term_shape, _get_term_nouns(sample.operator)
    seen = set()
    for loop, sums in _generate_loop_sums(sample, nouns):
        for gain in (-1, 1):
            mask = sample.solve_subset(gain * sums)
            # Counting every term twice is a wrong multiplier.
            if mask is not None and not (mask.all() and (gain > 0 or loop.period)):
                gains = gain * mask
                if (key := gains[loop.get_indices(term_shape)].tobytes()) not in seen:
                    seen.add(key)
                    yield _create_hypothesis(loop, gains)
    if has_rare_errors or not seen:
        yield from generate_term_hypotheses(comparison, sample, nouns)
        yield from generate_zeroed_hypotheses(comparison.configuration, sample)


def _get_term_nouns(operator: LinearOperator) -> list[str]:
    case, name = operator.case, operator.weight_name
    if name:
        axes = [a for a, letter in enumerate(get_axis_letters(case, name)) if letter in "DHWI"]
        return [get_axis_noun(case, name, axis) for axis in axes]
    if get_reduced_axes := case.operator.get_reduced_axes:
        return [get_axis_noun(case, "x", axis) for axis in sorted(get_reduced_axes(case))]
    return ["window depth slice", "window row", "window column"][-len(operator.term_shape) :]


def _generate_loop_sums(sample: TermSample, nouns: list[str]) -> Iterator[tuple[_Loop, np.ndarray]]:
    """Yield each loop, and the contribution of each of its indices to each row, in LSB."""
    rank, loops = len(nouns), [_Loop(noun, axis, axis + 1) for axis, noun in enumerate(nouns)]
    if (spatial_rank := rank - (nouns[-1] == "input channel")) > 1:
        loops.append(_Loop("tap", 0, spatial_rank))
    shape, row_count = sample.operator.term_shape, len(sample.units)
    if 0 < spatial_rank < rank and math.prod(shape[:-1]) > 1:
        loops.append(_Loop("product", 0, rank))
    for loop in loops:
        outer, length = math.prod(shape[: loop.start]), math.prod(shape[loop.start : loop.stop])
        if length > 1:
            sums = np.einsum("rolk->rl", sample.products.reshape(row_count, outer, length, -1))
            for period in (n for n in (2, 4, 8, 16) if 2 * n <= length):
                is_in_lane = np.arange(length)[:, None] % period == np.arange(period)
                yield loop._replace(period=period), sums @ is_in_lane
            yield loop, sums


def _create_hypothesis(loop: _Loop, gains: np.ndarray) -> FaultHypothesis:
    """`gains` is -1 for an omitted index, and 1 for one that is counted twice."""
    mask = gains != 0
    phrase, cost = describe_indices(mask, loop.noun)
    if loop.period:
        residues = ", ".join(map(str, np.flatnonzero(mask)))
        phrase, cost = f"each {loop.noun} whose index mod {loop.period} is {residues}", cost + 1
    elif mask.sum() == 1 and (mask[0] or mask[-1]):
        cost = 1  # an off-by-one bound
    elif mask.all():
        phrase = "every term"
    text = f"each sum left out {phrase}" if gains.min() < 0 else f"each sum counted {phrase} twice"
    return FaultHypothesis(text, 10 + cost, partial(_apply_gains, loop, gains))


def _apply_gains(
    loop: _Loop, gains: np.ndarray, configuration: KernelConfiguration
) -> KernelConfiguration:
    operator = LinearOperator(configuration.builder)
    indices, name = loop.get_indices(operator.term_shape), operator.weight_name
    if indices.max() + 1 != len(gains):
        raise ValueError(f"the loop over each {loop.noun} no longer has {len(gains)} iterations")
    term_gains, case = gains[indices], configuration.case
    has_zero_code = name and case.inputs[name].type.is_offset_in_range
    if gains.min() < 0 and has_zero_code and case.operator.offset_sign > 0:
        return zero_weight_terms(configuration, lambda _: term_gains < 0)
    transform = build_term_transform(lambda op, addresses: op.multiply(addresses) @ term_gains)
    return transform(configuration)


CAUSE = Cause(
    "loop",
    _generate_hypotheses,
    "Check that loop's start, bound and step, and that each iteration adds to the accumulator and "
    "does not overwrite it.",
    is_structural=True,
)
