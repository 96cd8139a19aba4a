"""Tightens the error bound of a float layer.

The bound holds even if every rounding error has the same sign. For a few hundred F16 products it
is as large as the result, so a missing bias would lie within it.
"""

from dataclasses import replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.float_sum import FloatSum
from acl_explore.core.runtime import Runtime
from acl_explore.core.types.dtypes import F16
from acl_explore.diagnosis.acceptance import MAX_LISTED_COST
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.hypothesis import HypothesisSet
from acl_explore.diagnosis.search import search_hypotheses

_SAMPLED_SUM_COUNT = 48
_SAFETY_FACTOR = 6  # times the largest sampled error
_MIN_ROUNDING_COUNT = 8
_F32_FRACTION = 1 / 32  # of the bound; a correct F32 sum rarely uses more
_NEGLIGIBLE_ULPS = 2
_MIN_ERROR_REDUCTION = 2.5  # by which a cause must divide the total error


def estimate_bound_fraction(case: Case, runtime: Runtime) -> float:
    """Return the fraction of an F16 layer's bound to allow, based on sequential summation."""
    recipe = case.recipe(runtime)
    sums = recipe.steps[0]
    is_direct_f16 = case.output.dtype is F16 and not case.attrs.get("fast_math")
    if not (is_direct_f16 and isinstance(sums, FloatSum) and recipe.bound):
        return 1
    bound = np.broadcast_to(recipe.bound(case.arrays), case.shape)
    bias = case.arrays.get("bias", np.zeros(case.shape[-1]))
    fraction = 0.0
    for flat_index in np.random.default_rng(0).permutation(bound.size)[:_SAMPLED_SUM_COUNT]:
        index = tuple(map(int, np.unravel_index(flat_index, case.shape)))
        terms = np.append(bias[index[-1]], sums.get_details(case.arrays, index)[-1].value)
        flushed = np.where(np.abs(terms) < np.finfo(np.float16).smallest_normal, 0, terms)
        error = abs(np.cumsum(flushed.astype(np.float16))[-1] - terms.sum())
        minimum = _MIN_ROUNDING_COUNT / len(terms)
        fraction = np.fmax(fraction, np.fmax(_SAFETY_FACTOR * error / bound[index], minimum))
    return float(min(fraction, 1))


def search_within_bound(root: OutputComparison) -> tuple[OutputComparison, list[HypothesisSet]]:
    """Look for a cause that fits much better than the runtime, although `root` has no mismatch.

    Returns the comparison under a tighter tolerance and its exact sets, or `root` and no set.
    """
    if root.bound is None:
        return root, []
    errors = np.abs(root.observed.values.astype(np.float64) - root.predicted)
    if root.observed.uncertainty is not None:
        errors -= root.observed.uncertainty
    is_significant = errors > _NEGLIGIBLE_ULPS * np.abs(np.spacing(root.predicted))
    used_fraction = np.nan_to_num(errors / root.bound.flat[root.positions])[is_significant]
    if not used_fraction.any():
        return root, []
    largest, is_f32 = float(used_fraction.max()), root.predicted.itemsize == 4
    if is_f32 and largest > _F32_FRACTION:
        tightened, exact_sets = _search_with_fraction(root, _F32_FRACTION, 3)
        if exact_sets:
            return tightened, exact_sets
    # A correct F32 sum is off by about one rounding error of the sum of the terms' magnitudes.
    sums = root.configuration.recipe.steps[0]
    term_count = sums.weights[..., 0].size if isinstance(sums, FloatSum) else 1
    if is_f32 and largest < 4 / term_count:
        return root, []
    tightened, exact_sets = _search_with_fraction(root, largest / 2, 1)
    better_sets = [
        candidate
        for candidate in exact_sets
        if candidate.cost <= MAX_LISTED_COST
        and not candidate.hypotheses[0].is_arithmetic
        and _MIN_ERROR_REDUCTION * candidate.comparison.total_error <= root.total_error
    ]
    return (tightened, better_sets) if better_sets else (root, [])


def _search_with_fraction(
    root: OutputComparison, fraction: float, max_depth: int
) -> tuple[OutputComparison, list[HypothesisSet]]:
    configuration = replace(root.configuration, bound_fraction=fraction)
    tightened = OutputComparison(root.observed, configuration)
    accepted = search_hypotheses(tightened, max_depth).accepted if tightened.mismatch_count else []
    exact_sets = [s for s in accepted if s.is_exact and not any(h.runtimes for h in s.hypotheses)]
    return tightened, exact_sets
