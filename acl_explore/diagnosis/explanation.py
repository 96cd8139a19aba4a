"""Runs the comparison and the search for one set of observed values."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from acl_explore.diagnosis.comparison import ObservedValues, OutputComparison
from acl_explore.diagnosis.configuration import KernelConfiguration
from acl_explore.diagnosis.float_tolerance import estimate_bound_fraction, search_within_bound
from acl_explore.diagnosis.hypothesis import HypothesisSet
from acl_explore.diagnosis.search import search_hypotheses


class Explanation(NamedTuple):
    root: OutputComparison  # with the runtime's own output
    accepted: list[HypothesisSet]  # best first
    inconclusive: list[HypothesisSet]  # exact, but below the evidence threshold


def compare_with_runtime(
    observed: ObservedValues, configuration: KernelConfiguration
) -> OutputComparison:
    fraction = estimate_bound_fraction(configuration.case, configuration.runtime)
    return OutputComparison(observed, replace(configuration, bound_fraction=fraction))


@np.errstate(all="ignore")
def find_explanation(observed: ObservedValues, configuration: KernelConfiguration) -> Explanation:
    root = compare_with_runtime(observed, configuration)
    if root.mismatch_count:
        return Explanation(root, *search_hypotheses(root))
    return Explanation(*search_within_bound(root), [])
