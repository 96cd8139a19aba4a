"""The longer sentences of a diagnosis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.runtime_comparison import abbreviate_targets
from acl_explore.core.text_formatting import format_count, format_number
from acl_explore.diagnosis.acceptance import SIMPLE_COST
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.hypothesis import HypothesisSet
from acl_explore.diagnosis.reproducer import format_values


class Experiment(NamedTuple):
    """A small case on which two findings disagree, and the output that each predicts."""

    case: Case
    outputs: dict[str, np.ndarray]  # by the finding's text


def describe_unexplained(inconclusive: Sequence[HypothesisSet], location: str) -> str:
    for candidate in inconclusive:
        (hypothesis,) = candidate.hypotheses
        is_fitted = hypothesis.parameter or hypothesis.cost > SIMPLE_COST
        if not is_fitted and hypothesis.cause != "capture":
            reason = "too few elements differ to exclude chance"
            return f"{reason}, but they are reproduced if {hypothesis.text}"
    suffix = f", which all lie in {location}" if location else ""
    return f"no tested cause accounts for the differences{suffix}"


def describe_differences(root: OutputComparison, largest: float) -> str:
    row, count = root.mismatch_rows[0], root.mismatch_count
    index = list(map(int, np.unravel_index(root.observed.get_positions(row), root.case.shape)))
    observed, expected = (format_number(x[row]) for x in (root.observed.values, root.predicted))
    return (
        f"{count:,} of {format_count(root.size, 'element')} "
        f"differ{'s' * (count == 1)} from {root.configuration.runtime}, "
        f"by up to {largest:.6g}. The first is {index}: {observed}, not {expected}."
    )


def describe_experiment(experiment: Experiment | None, original: Case) -> str:
    if experiment is None:
        return "No input was found that tells these apart."
    inputs = "; ".join(
        f"{name} = {format_values(x.codes)} of shape {x.shape}"
        + f" with offset {x.offset}" * (not np.array_equal(x.offset, original.inputs[name].offset))
        for name, x in experiment.case.inputs.items()
    )
    first, second = map(format_values, experiment.outputs.values())
    return (
        f"To tell them apart, run {inputs}. The first gives {first}, but {second} "
        f"if {list(experiment.outputs)[-1]}."
    )


def format_target_list(targets: Sequence[str]) -> str:
    """Merge the names that differ only in their CPU, and keep the order of `targets`."""
    prefixes = [name.partition(":")[0] for name in targets]
    merged = abbreviate_targets(targets)
    return "; ".join(sorted(merged, key=lambda name: prefixes.index(name.partition(":")[0])))
