"""Decides whether the evidence for a hypothesis set exceeds what chance would produce."""

from typing import Any

import numpy as np

from acl_explore.core.operator_schema import Category
from acl_explore.diagnosis.comparison import OutputComparison, find_mismatches
from acl_explore.diagnosis.hypothesis import COMBINATION_BITS, PARTIAL_BITS, HypothesisSet

MIN_BUG_BITS = 11  # with less evidence, one byte matches one of the many hypotheses by chance
MAX_LISTED_COST = 13  # a hypothesis that costs more is rare, or has fitted values
SIMPLE_COST = 17  # an exact set that costs at most this ends the search
_PERMUTATION_BITS = 2  # the evidence for a bug in every expected value being present
_MIN_PARTIAL_FRACTION = 0.4  # of the residual bits, which an inexact set must remove
_MIN_CORRECTED_FRACTION = 0.6  # of the large errors, which an inexact set must correct
_MAX_CHECKED_SIZE = 1 << 16  # elements; a larger output is subsampled for that test
MAX_MINIMAL_SIZE = 16  # elements of a minimal example
_MINIMAL_MARGIN_BITS = 4
_MIN_MISMATCHES_PER_PARAMETER = 3
_SEARCHED_CAUSES = "loop", "indexing"  # they have so many hypotheses that one acts as a parameter


def meets_evidence_threshold(candidate: HypothesisSet, root: OutputComparison) -> bool:
    """Return whether `candidate` saves more bits of `root`'s residual than it costs."""
    hypotheses, comparison = candidate.hypotheses, candidate.comparison
    is_arithmetic = all(h.is_arithmetic or h.runtimes for h in hypotheses)
    required_bits = candidate.cost if is_arithmetic else max(candidate.cost, MIN_BUG_BITS)
    if compute_evidence(candidate, root) < required_bits:
        return False
    if len(hypotheses) > 1:
        for hypothesis, gain in zip(hypotheses, candidate.gains, strict=True):
            # Another kernel is expected to round differently, so that needs no evidence.
            is_expected = hypothesis.is_arithmetic and (
                candidate.is_exact or hypothesis.location_evidence or root.deviates_from_reference
            )
            if gain < hypothesis.cost + COMBINATION_BITS and not is_expected:
                return False
    if candidate.is_exact:
        return comparison.bound is None or _is_close_within_bound(comparison, root)
    if root.case.operator.category is Category.RECURRENT:
        return False  # a recurrence amplifies any change, so only an exact fit is evidence
    if len(hypotheses) == 1 and candidate.location_evidence:
        return True
    widens_bound = comparison.bound is not None and hypotheses[-1].cause == "precision"
    if (
        widens_bound
        and len(hypotheses) == 1
        and 2 * comparison.mismatch_count > root.mismatch_count
    ):
        return False  # a wider tolerance shortens the code of any error
    if root.has_large_errors and not _corrects_elements(comparison, root):
        return False
    gain = root.null_model_bits - comparison.residual_bits + candidate.location_evidence
    return gain >= max(candidate.cost + PARTIAL_BITS, _MIN_PARTIAL_FRACTION * root.null_model_bits)


def _is_close_within_bound(comparison: OutputComparison, root: OutputComparison) -> bool:
    """A bound may admit a prediction that fits one outlier but no other element, or anything."""
    magnitudes = np.abs(root.observed.values.astype(np.float64))
    limit = min(2 * root.total_error, magnitudes[np.isfinite(magnitudes)].sum() / 8)
    return bool(comparison.total_error <= limit)


def _corrects_elements(comparison: OutputComparison, root: OutputComparison) -> bool:
    """Return whether an inexact prediction corrects most large errors and introduces few.

    A wrong hypothesis can shorten the residual merely by moving the prediction closer, or by
    predicting the saturated values. A correct one reproduces the elements that it affects.
    """
    rows = np.arange(0, root.size, 1 + root.size // _MAX_CHECKED_SIZE * 2)
    observed = root.observed.values[rows]
    tolerance: Any = int(not root.has_few_output_levels)  # another kernel's rounding error
    if root.predicted.dtype.kind == "f":
        magnitudes = np.nan_to_num(np.abs(observed, dtype=np.float64), posinf=0)
        tolerance = 16 * np.finfo(root.predicted.dtype).eps * (magnitudes + magnitudes.mean())
    was_wrong, is_wrong = (
        c.mismatch_mask[rows] & find_mismatches(observed, c.predicted[rows], tolerance)
        for c in (root, comparison)
    )
    corrected_count = np.count_nonzero(was_wrong & ~is_wrong)
    is_interior = (observed > observed.min()) & (observed < observed.max())
    return bool(
        corrected_count >= _MIN_CORRECTED_FRACTION * was_wrong.sum()
        and np.count_nonzero(is_wrong & ~was_wrong) <= corrected_count / 20
        and np.count_nonzero(is_wrong & is_interior) <= is_interior.sum() / 3
    )


def compute_evidence(candidate: HypothesisSet, root: OutputComparison) -> float:
    """Return the bits of `root`'s residual that `candidate` accounts for."""
    return min(sum(candidate.gains), root.permutation_bits + _PERMUTATION_BITS)


def is_weak(candidate: HypothesisSet, root: OutputComparison) -> bool:
    """Return whether an accepted `candidate` may reproduce a minimal example by chance."""
    required_bits = max(candidate.cost, MIN_BUG_BITS) + _MINIMAL_MARGIN_BITS
    return root.size <= MAX_MINIMAL_SIZE and compute_evidence(candidate, root) < required_bits


def explains_minimal_example(candidate: HypothesisSet, root: OutputComparison) -> bool:
    """Return whether `candidate` is reported for an output too small to meet the threshold.

    A fitted value reproduces any one element, and a buffer can hold any value, so neither counts.
    """
    hypothesis, *others = candidate.hypotheses
    if root.size > MAX_MINIMAL_SIZE or others or not candidate.is_exact:
        return False
    if hypothesis.parameter or hypothesis.cause in _SEARCHED_CAUSES:
        is_overdetermined = root.mismatch_count >= _MIN_MISMATCHES_PER_PARAMETER
        return is_overdetermined and hypothesis.cost <= SIMPLE_COST
    return hypothesis.cost <= MAX_LISTED_COST and hypothesis.cause != "capture"
