"""Solves for a part of an operand that was read as zero. Part of the cause `loop`."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from acl_explore.diagnosis.configuration import KernelConfiguration
from acl_explore.diagnosis.hypothesis import FaultHypothesis, format_tensor_name
from acl_explore.diagnosis.linear_terms import TermSample
from acl_explore.diagnosis.location import describe_indices, get_axis_noun

_MAX_GROUP_COUNT = 2048


def generate_zeroed_hypotheses(
    configuration: KernelConfiguration, sample: TermSample
) -> Iterator[FaultHypothesis]:
    case, row_count = configuration.case, len(sample.units)
    for name, addresses in sample.addresses.items():
        data, coefficients = case.arrays[name], sample.get_coefficients(name)
        fills = {0: "held code 0"}
        with suppress(ValueError):
            fills[int(configuration.get_zero_code(name))] = "contributed nothing, like padding"
        changes = {
            code: (sample.operator.subtract_offset(name, np.asarray(code)) - sample.operands[name])
            * coefficients
            for code in fills
        }
        for noun, first, last in _list_axis_ranges(configuration, name):
            length = math.prod(data.shape[first : last + 1])
            if not 1 < length <= _MAX_GROUP_COUNT:
                continue
            indices = addresses // math.prod(data.shape[last + 1 :])
            groups = indices + length * (np.arange(row_count)[:, None] - indices // length)
            for code, phrase in fills.items():
                sums = np.bincount(groups.ravel(), changes[code].ravel(), row_count * length)
                if (mask := sample.solve_subset(sums.reshape(row_count, length))) is not None:
                    part, cost = describe_indices(mask, noun)
                    text = f"{part} of {format_tensor_name(name)} {phrase}"
                    fill = partial(_fill_groups, first, last, mask, code)
                    apply = partial(KernelConfiguration.with_mapped_data, name=name, function=fill)
                    yield FaultHypothesis(text, 13 + cost + 2 * (first < last), apply, subject=name)


def _list_axis_ranges(configuration: KernelConfiguration, name: str) -> list[tuple[str, int, int]]:
    """Return each axis, the pixels of an image, and the flattened tensor."""
    case, rank = configuration.case, configuration.case.arrays[name].ndim
    ranges = [(get_axis_noun(case, name, axis), axis, axis) for axis in range(rank)]
    if rank > 3 and name != case.operator.weight_input:
        ranges.append(("pixel", 0, rank - 2))
    return [*ranges, ("flat element", 0, rank - 1)]


def _fill_groups(
    first: int, last: int, mask: np.ndarray, code: int, data: np.ndarray
) -> np.ndarray:
    if math.prod(data.shape[first : last + 1]) != len(mask):
        raise ValueError(
            f"axes {first} to {last} of shape {data.shape} do not have {len(mask)} elements"
        )
    groups = data.reshape(math.prod(data.shape[:first]), len(mask), -1).copy()
    groups[:, mask] = code
    return groups
