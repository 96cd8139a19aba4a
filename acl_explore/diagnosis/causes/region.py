"""Applies the hypotheses of other causes to a part of the output only."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from acl_explore.core.types.shapes import Shape
from acl_explore.diagnosis.causes import (
    activation,
    bias,
    offset,
    overflow,
    precision,
    rounding,
    scale,
    signedness,
)
from acl_explore.diagnosis.causes.capture import compute_fill_cost, copy_input, describe_fill
from acl_explore.diagnosis.causes.targets import TARGETS_FIELD
from acl_explore.diagnosis.comparison import OutputComparison, find_mismatches
from acl_explore.diagnosis.configuration import INAPPLICABLE, KernelConfiguration, Transform
from acl_explore.diagnosis.hypothesis import Cause, FaultHypothesis, FittedParameter

type RegionMask = Callable[[np.ndarray, Shape], np.ndarray]  # from positions and the output's shape

NUMERIC_CAUSES = tuple(
    module.CAUSE
    for module in (rounding, overflow, offset, scale, bias, activation, signedness, precision)
)
_MAX_HYPOTHESIS_COUNT = 3


def generate_region_hypotheses(
    comparison: OutputComparison,
    contains: RegionMask,
    location: str,
    location_cost: float,
    causes: Iterable[Cause] = NUMERIC_CAUSES,
    keeps_cause: bool = False,
) -> Iterator[FaultHypothesis]:
    """Yield the hypotheses of `causes` that best fit the positions that `contains` selects."""
    region = comparison.restrict(
        np.flatnonzero(contains(comparison.positions, comparison.case.shape))
    )
    scored = []
    for hypothesis in _generate_candidates(region, causes):
        try:
            bits = region.score(hypothesis.apply(region.configuration))
        except INAPPLICABLE:
            continue
        if bits < region.residual_bits / 2 and not hypothesis.location_evidence:
            scored.append((bits + hypothesis.cost, hypothesis))
    scored.sort(key=lambda entry: entry[0])
    for _, hypothesis in scored[:_MAX_HYPOTHESIS_COUNT]:
        text = hypothesis.text.replace(TARGETS_FIELD, "".join(hypothesis.runtimes[:1]))
        # The location is itself evidence of a bug, so a listed hypothesis costs half as much.
        cost = location_cost + max(hypothesis.cost, 6) / 2 + max(hypothesis.cost - 12, 0) / 2
        apply = partial(_apply_in_region, contains, hypothesis.apply)
        cause = hypothesis.cause if keeps_cause else ""
        parameter = hypothesis.parameter and _confine_parameter(
            hypothesis.parameter, contains, location
        )
        text = f"in {location}, {text}"
        yield FaultHypothesis(text, cost, apply, cause, subject="region", parameter=parameter)


def _confine_parameter(
    parameter: FittedParameter, contains: RegionMask, location: str
) -> FittedParameter:
    def build_transform(value: float) -> Transform:
        return partial(_apply_in_region, contains, parameter.build_transform(value))

    return FittedParameter(f"in {location}, {parameter.template}", parameter.value, build_transform)


def _apply_in_region(
    contains: RegionMask, transform: Transform, configuration: KernelConfiguration
) -> KernelConfiguration:
    shape = configuration.case.shape
    return replace(configuration, region=(lambda positions: contains(positions, shape), transform))


def _generate_candidates(
    region: OutputComparison, causes: Iterable[Cause]
) -> Iterator[FaultHypothesis]:
    value = region.observed.values[-1]
    if not find_mismatches(region.observed.values, np.asarray(value)).any():
        yield FaultHypothesis(
            f"every value is {describe_fill(region, value)}",
            3 * compute_fill_cost(region, value),
            lambda c: c.with_output_map(lambda values: np.full(values.shape, value)),
            "loop",
        )
    for name, data in region.case.arrays.items():
        if data.shape == region.case.shape:
            yield FaultHypothesis(f"{name} was copied unchanged", 10, partial(copy_input, name, 0))
    for cause in causes:
        yield from cause.generate_hypotheses(region)
