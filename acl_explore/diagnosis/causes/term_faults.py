"""Bugs in which each sum of a linear operator reads other terms. Part of `loop` and `tail`."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from acl_explore.core.types.shapes import Shape
from acl_explore.diagnosis.accumulation_faults import with_accumulator_error
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import KernelConfiguration, Transform
from acl_explore.diagnosis.generic_recipes import GenericRecipeBuilder
from acl_explore.diagnosis.hypothesis import FaultHypothesis, format_possessive
from acl_explore.diagnosis.linear_terms import LinearOperator, TermSample
from acl_explore.diagnosis.location import get_axis_letters
from acl_explore.diagnosis.undefined_reads import resolve_outside_reads

type Addresses = dict[str, np.ndarray]  # by operand, as (element, term)
type TermError = Callable[[LinearOperator, Addresses], np.ndarray]  # for each element's sum

_BATCH_TERM_COUNT = 1 << 20


def build_term_transform(compute_error: TermError) -> Transform:
    def compute_errors(builder: GenericRecipeBuilder) -> np.ndarray:
        operator, size = LinearOperator(builder), math.prod(builder.case.shape)
        batch_count = 1 + size * math.prod(operator.term_shape) // _BATCH_TERM_COUNT
        batches = np.array_split(np.arange(size), min(batch_count, size))
        return np.concatenate([compute_error(operator, operator.get_addresses(b)) for b in batches])

    return partial(with_accumulator_error, compute_error=compute_errors)


def zero_weight_terms(
    configuration: KernelConfiguration, select_terms: Callable[[Shape], np.ndarray]
) -> KernelConfiguration:
    """Omit from each sum the terms in the flat mask `select_terms(term_shape)`."""
    case, name = configuration.case, str(configuration.case.operator.weight_input)
    weights = case.arrays[name].copy()
    filters = np.moveaxis(weights, get_axis_letters(case, name).index("O"), -1)
    term_shape = filters.shape[:-1]
    filters[select_terms(term_shape).reshape(term_shape)] = configuration.get_zero_code(name)
    return configuration.with_data(name, weights)


def generate_term_hypotheses(
    comparison: OutputComparison, sample: TermSample, nouns: list[str]
) -> Iterator[FaultHypothesis]:
    """`nouns` names each axis of the terms."""
    operator, owner = sample.operator, format_possessive(sample.operator.input_name)

    def matches_sample(compute_error: TermError) -> bool:
        return bool(
            sample.find_fits(compute_error(operator, sample.addresses) * sample.units).mean() > 0.6
        )

    for axis, (noun, length) in enumerate(zip(nouns, operator.term_shape, strict=True)):
        if length > 1 and matches_sample(error := partial(_hold_input_address, axis)):
            text = f"{owner} pointer did not advance from one {noun} to the next"
            yield FaultHypothesis(text, 13, build_term_transform(error))

    def build_transform(fill: Any) -> Transform:
        return build_term_transform(partial(_compute_extra_term, fill))

    if nouns[-1] == "input channel" and matches_sample(partial(_compute_extra_term, 0)):
        text = "each sum ran one input channel past the end, into the adjacent memory"
        hypothesis = FaultHypothesis(text, 12, build_transform(None))
        name = operator.input_name
        yield resolve_outside_reads(comparison, hypothesis, name, build_transform, (None, 0))


def _hold_input_address(axis: int, operator: LinearOperator, addresses: Addresses) -> np.ndarray:
    name = operator.input_name
    grid = addresses[name].reshape(-1, *operator.term_shape)
    held = np.broadcast_to(grid.take([0], axis + 1), grid.shape).reshape(len(grid), -1)
    wrong, correct = (operator.multiply(a).sum(1) for a in (addresses | {name: held}, addresses))
    return np.asarray(wrong - correct)


def _compute_extra_term(fill: Any, operator: LinearOperator, addresses: Addresses) -> np.ndarray:
    """`fill` has the codes after each buffer. None wraps around to the buffer's start."""
    product: Any = 1
    for name, array in addresses.items():
        last = array.reshape(len(array), -1, operator.term_shape[-1])[..., -1]
        data = operator.case.arrays[name]
        codes = data.take(last + 1, mode="wrap")
        if fill is not None:
            codes = np.where(last + 1 < data.size, codes, np.ravel(fill)[0])
        product = product * operator.subtract_offset(name, codes) * (last >= 0)
    return np.asarray(product.sum(1))
