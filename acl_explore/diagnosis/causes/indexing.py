"""The kernel reads or writes the wrong addresses: a pointer, a stride or a lane order is wrong."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from acl_explore.diagnosis.address_maps import AddressMap, generate_address_maps
from acl_explore.diagnosis.causes.permutation_solving import solve_output_maps, solve_weight_maps
from acl_explore.diagnosis.comparison import OutputComparison, find_mismatches
from acl_explore.diagnosis.configuration import OUTPUT, KernelConfiguration, OutputOrder, Transform
from acl_explore.diagnosis.hypothesis import Cause, FaultHypothesis
from acl_explore.diagnosis.linear_terms import TermSample, sample_terms
from acl_explore.diagnosis.undefined_reads import resolve_outside_reads

_PROBE_COUNT = 12  # mismatches on which each address map is screened
_MIN_FIT_FRACTION = 0.45  # other probes may read outside the buffer
_MAX_OUTSIDE_READ_RANK = 4
_MAX_UNSCREENED_COUNT = 1200  # shared among the inputs
_MAX_HYPOTHESES_PER_TENSOR = 6


def _generate_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    if not comparison.has_large_errors or comparison.configuration.order:
        return
    case, sample = comparison.case, None
    with suppress(ValueError):
        sample = sample_terms(comparison, comparison.significant_error_rows, _PROBE_COUNT)
    for name in case.inputs:
        address_maps = list(generate_address_maps(case, name))
        if sample and name == case.operator.weight_input:
            address_maps += solve_weight_maps(comparison)
        if sample:
            address_maps = _screen_on_terms(sample, name, address_maps)
        else:  # each map costs an evaluation of the recipe
            address_maps.sort(key=lambda address_map: address_map.cost)
            is_first = name == case.operator.inputs[0]
            del address_maps[_MAX_UNSCREENED_COUNT // (4 if is_first else len(case.inputs) ** 2) :]
        yield from _generate_input_hypotheses(comparison, name, address_maps)
    yield from _generate_output_hypotheses(comparison)


def _screen_on_terms(sample: TermSample, name: str, maps: list[AddressMap]) -> list[AddressMap]:
    data = sample.operator.case.arrays[name]
    if name in sample.addresses:
        addresses, coefficients = sample.addresses[name].clip(0), sample.get_coefficients(name)
    else:  # the bias is one more term
        addresses, coefficients = sample.indices[:, None] % data.size, sample.units[:, None]
    correct = np.einsum("ik,ik->i", coefficients, data.take(addresses))
    sums = [
        np.einsum(
            "ik,ik->i", coefficients, data.take(m.function(addresses, data.shape), mode="wrap")
        )
        for m in maps
    ]
    fractions = sample.find_fits(np.reshape(sums, (len(maps), len(correct))) - correct).mean(-1)
    return [m for m, fraction in zip(maps, fractions, strict=True) if fraction >= _MIN_FIT_FRACTION]


def _generate_input_hypotheses(
    comparison: OutputComparison, name: str, address_maps: list[AddressMap]
) -> Iterator[FaultHypothesis]:
    configuration, data = comparison.configuration, comparison.case.arrays[name]
    scores = {
        m: comparison.score(_build_remapping(name, m, "wrap")(configuration)) for m in address_maps
    }
    best_maps = sorted(scores, key=lambda m: scores[m] + m.cost)[:_MAX_HYPOTHESES_PER_TENSOR]
    for rank, address_map in enumerate(best_maps):
        if not scores[address_map] < comparison.residual_bits * 0.7:
            break
        build_transform = partial(_build_remapping, name, address_map)
        text, cost, function = address_map
        hypothesis = FaultHypothesis(text, cost, build_transform("wrap"), subject=name)
        addresses = function(np.arange(data.size), data.shape)
        if addresses.min() >= 0 and addresses.max() < data.size:
            yield hypothesis
        elif rank < _MAX_OUTSIDE_READ_RANK:
            zero_code = np.clip(np.max(comparison.case.inputs[name].offset), data.min(), data.max())
            fills = "wrap", "clip", 0, zero_code
            yield resolve_outside_reads(comparison, hypothesis, name, build_transform, fills)


def _build_remapping(name: str, address_map: AddressMap, fill: Any) -> Transform:
    """`fill` is the code or codes outside the tensor, or "wrap" or "clip"."""

    def remap(data: np.ndarray) -> np.ndarray:
        addresses = address_map.function(np.arange(data.size), data.shape)
        if isinstance(fill, str):
            return np.asarray(data.take(addresses, mode=fill))  # type: ignore[call-overload]
        is_inside = (addresses >= 0) & (addresses < data.size)
        outside = np.asarray(fill, data.dtype).take(addresses % np.size(fill))
        return np.where(is_inside, data.take(addresses, mode="clip"), outside)

    return partial(KernelConfiguration.with_mapped_data, name=name, function=remap)


def _generate_output_hypotheses(comparison: OutputComparison) -> Iterator[FaultHypothesis]:
    if not comparison.is_complete:
        return
    case, is_error = comparison.case, comparison.significant_error_mask
    positions, observed = (
        comparison.sample_positions[is_error],
        comparison.sample_observed[is_error],
    )
    tolerance = np.abs(observed) / 128 if case.output.dtype.is_float else 1
    for text, cost, function in (
        *generate_address_maps(case, OUTPUT),
        *solve_output_maps(comparison),
    ):
        predicted = comparison.predicted.take(function(positions, case.shape), mode="wrap")
        if 1 - find_mismatches(observed, predicted, tolerance).mean() >= _MIN_FIT_FRACTION:
            yield FaultHypothesis(
                text, cost - 0.5, partial(_remap_output, function), subject=OUTPUT
            )


def _remap_output(function: Any, configuration: KernelConfiguration) -> KernelConfiguration:
    shape = configuration.case.shape
    order = OutputOrder(lambda positions: function(positions, shape) % math.prod(shape))
    return replace(configuration, order=order)


CAUSE = Cause(
    "indexing",
    _generate_hypotheses,
    "Check that tensor's address arithmetic: its start, its strides, where the pointer is advanced "
    "or reset, and any lane shuffle. For the output, check the code that dumps it too.",
    is_structural=True,
)
