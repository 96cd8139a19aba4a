"""Handles a hypothesis under which the kernel reads memory outside a tensor."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from acl_explore.core.text_formatting import format_count
from acl_explore.diagnosis.comparison import OutputComparison, find_mismatches
from acl_explore.diagnosis.configuration import KernelConfiguration, Transform
from acl_explore.diagnosis.hypothesis import FaultHypothesis

_MAX_EXEMPT_FRACTION = 0.6  # of the significant errors


def resolve_outside_reads(
    comparison: OutputComparison,
    hypothesis: FaultHypothesis,
    name: str,
    build_transform: Callable[[Any], Transform],
    likely_fills: Sequence[Any],
) -> FaultHypothesis:
    """Return `hypothesis` with a fill that fits, or else with the affected elements exempted.

    `build_transform(fill)` applies the hypothesis with `fill` outside the input `name`. A fill is
    one of `likely_fills`, or an array of codes that is repeated.
    """
    case, codes = comparison.case, comparison.case.arrays[name]
    extremes = np.array([codes.min(), codes.max()])
    fills = extremes[:1], extremes[1:], *np.random.default_rng(0).choice(extremes, (6, 257))
    first, *others = (build_transform(f)(comparison.configuration).predict_all() for f in fills)
    is_undefined = np.any([find_mismatches(first, other) for other in others], axis=0)
    is_exempt = is_undefined[comparison.positions]
    if not is_exempt.any():
        return hypothesis
    exempt = comparison.restrict(np.flatnonzero(is_exempt))
    for transform in map(build_transform, likely_fills):
        filled = OutputComparison(exempt.observed, transform(exempt.configuration), exempt.bound)
        if not filled.has_large_errors:
            return replace(hypothesis, apply=transform)
    if is_exempt[comparison.significant_error_rows].mean() > _MAX_EXEMPT_FRACTION:
        return hypothesis
    observed = np.zeros(first.size, comparison.observed.values.dtype)
    observed[comparison.positions] = comparison.observed.values

    def apply(configuration: KernelConfiguration) -> KernelConfiguration:
        if configuration.case != case:  # a smaller case, for which nothing was observed
            return hypothesis.apply(configuration)
        return hypothesis.apply(configuration).with_patch(
            lambda values, positions: np.where(is_undefined[positions], observed[positions], values)
        )

    elements = format_count(exempt.size, "element")
    text = f"{hypothesis.text} (memory outside the buffer determines {elements})"
    return replace(hypothesis, text=text, cost=hypothesis.cost + 3, apply=apply)
