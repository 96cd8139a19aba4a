"""A beam search for the sets of one to three hypotheses that best reproduce an observed output."""

import math
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from acl_explore.core.operator_schema import Category
from acl_explore.diagnosis.acceptance import (
    MAX_LISTED_COST,
    MIN_BUG_BITS,
    SIMPLE_COST,
    explains_minimal_example,
    meets_evidence_threshold,
)
from acl_explore.diagnosis.causes.registry import CAUSES
from acl_explore.diagnosis.comparison import MAX_UNSAMPLED_SIZE, OutputComparison
from acl_explore.diagnosis.configuration import INAPPLICABLE, KernelConfiguration
from acl_explore.diagnosis.generic_recipes import GENERIC_KERNEL
from acl_explore.diagnosis.hypothesis import (
    COMBINATION_BITS,
    Cause,
    FaultHypothesis,
    HypothesisSet,
    apply_hypotheses,
)

_BEAM_WIDTHS = 4, 2  # how many sets of one hypothesis, and of two, are extended
_MAX_RESIDUAL_FRACTION = 0.9  # of the null model's bits, where evaluation is expensive
_MAX_REFITS = 8
_MAX_EXACT_PER_CAUSE = 3

_get_description_length = attrgetter("description_length")


class SearchResult(NamedTuple):
    accepted: list[HypothesisSet]  # best first
    inconclusive: list[HypothesisSet]  # exact, but below the evidence threshold


class _Candidate(NamedTuple):
    residual_bits: float  # estimated from the sample
    hypothesis: FaultHypothesis
    configuration: KernelConfiguration


def search_hypotheses(root: OutputComparison, max_depth: int = 3) -> SearchResult:
    """Return the sets of at most `max_depth` hypotheses that account for `root`'s mismatches."""
    sets = level = list(_extend_set(HypothesisSet((), root), root))
    for depth, beam_width in enumerate(_BEAM_WIDTHS[: max_depth - 1]):
        exact_costs = (s.cost for s in sets if s.is_exact and _is_accepted(s, root))
        lowest_cost = min(exact_costs, default=math.inf)
        if lowest_cost <= SIMPLE_COST + COMBINATION_BITS * depth:
            break
        parents = [
            parent
            for parent in sorted(level, key=_get_description_length)
            if not (parent.is_exact or parent.location_evidence)
            and parent.cost + COMBINATION_BITS < lowest_cost
            and (depth == 0 or meets_evidence_threshold(parent, root))
        ][:beam_width]
        if root.case.operator.category is Category.RECURRENT:
            # Each score runs the whole sequence, and any hypothesis changes most elements.
            limit = _MAX_RESIDUAL_FRACTION * root.null_model_bits
            parents = [p for p in parents[:1] if p.comparison.residual_bits < limit]
        elif depth == 0:
            parents += _create_exact_kernel_root(root)
        level = [child for parent in parents for child in _extend_set(parent, root)]
        sets = sets + level
    sets.sort(key=_get_description_length)
    accepted = [s for s in sets if _is_accepted(s, root)]
    single_exact = (s for s in sets if s.is_exact and len(s.hypotheses) == 1)
    return SearchResult(accepted, [s for s in single_exact if s not in accepted])


def _is_accepted(candidate: HypothesisSet, root: OutputComparison) -> bool:
    return meets_evidence_threshold(candidate, root) or explains_minimal_example(candidate, root)


def _create_exact_kernel_root(root: OutputComparison) -> Iterator[HypothesisSet]:
    """Yield a second search root that computes in float64 and rounds once. Integer outputs only."""
    if root.case.output.dtype.is_float or (root.is_large and not root.deviates_from_reference):
        return
    text = "the result is computed exactly and rounded once"
    hypothesis = FaultHypothesis(text, 6, KernelConfiguration.with_exact_kernel, "rounding")
    candidate = _Candidate(0, hypothesis, hypothesis.apply(root.configuration))
    for result in _evaluate_in_full(HypothesisSet((), root), root, candidate):
        if not result.is_exact and np.any(result.comparison.predicted != root.predicted):
            yield result


def _extend_set(parent: HypothesisSet, root: OutputComparison) -> Iterator[HypothesisSet]:
    """Yield `parent` with each hypothesis that improves it. Only the best are evaluated in full."""
    comparison = parent.comparison
    explaining: list[HypothesisSet] = []
    inexact: list[_Candidate] = []
    for cause in CAUSES.values():
        if _is_skipped(cause, parent, explaining):
            continue
        fitting: list[_Candidate] = []
        for candidate in _score_hypotheses(parent, cause):
            if evidence := candidate.hypothesis.location_evidence:
                hypotheses = *parent.hypotheses, candidate.hypothesis
                yield HypothesisSet(hypotheses, comparison, (*parent.gains, evidence))
            else:
                (fitting if _fits_sample(candidate, comparison) else inexact).append(candidate)
        for result in _verify_candidates(parent, root, fitting):
            is_simple = result.hypotheses[-1].cost <= SIMPLE_COST
            if result.is_exact and is_simple and meets_evidence_threshold(result, root):
                explaining.append(result)
            yield result
    if explaining:
        return
    evaluated_causes: set[str] = set()
    inexact.sort(key=lambda candidate: candidate.residual_bits + candidate.hypothesis.cost)
    for rank, candidate in enumerate(inexact):
        is_new_cause = candidate.hypothesis.cause not in evaluated_causes
        if len(evaluated_causes) < _BEAM_WIDTHS[0] and (rank < 2 or is_new_cause):
            evaluated_causes.add(candidate.hypothesis.cause)
            for result in _evaluate_in_full(parent, root, candidate):
                yield result
                if result.is_exact:
                    return


def _is_skipped(cause: Cause, parent: HypothesisSet, explaining: list[HypothesisSet]) -> bool:
    comparison, last = parent.comparison, [result.hypotheses[-1] for result in explaining]
    is_similar = any(cause.name in CAUSES[h.cause].similar_causes for h in last)
    if cause.is_structural:
        has_simpler = any(h.cost <= MAX_LISTED_COST or CAUSES[h.cause].is_structural for h in last)
        if parent.hypotheses or (has_simpler and not is_similar):
            return True
    # On a large output with many distinct values, a second exact cause is not a coincidence.
    if last and comparison.is_large and len(np.unique(comparison.sample_observed)) > 4:
        return not is_similar
    return False


def _fits_sample(candidate: _Candidate, comparison: OutputComparison) -> bool:
    """On a large output, a fitted value that is close counts too, because it will be refitted."""
    is_refittable = comparison.is_large and candidate.hypothesis.refit is not None
    is_close = candidate.residual_bits < comparison.residual_bits / 8
    return not candidate.residual_bits or (is_refittable and is_close)


def _score_hypotheses(parent: HypothesisSet, cause: Cause) -> Iterator[_Candidate]:
    """Yield the hypotheses of `cause` that score better on the sample than `parent` does."""
    comparison = parent.comparison
    used = {(hypothesis.cause, hypothesis.subject) for hypothesis in parent.hypotheses}
    limit = (
        _MAX_RESIDUAL_FRACTION * comparison.null_model_bits
        if comparison.is_large
        else comparison.residual_bits - 1
    )
    is_screened = (
        comparison.is_large
        and comparison.has_mostly_large_errors
        and comparison.builder.accumulator
        and not comparison.deviates_from_reference
    )
    for hypothesis in cause.generate_hypotheses(comparison):
        if (hypothesis.cause, hypothesis.subject) in used:
            continue
        if hypothesis.location_evidence:
            # A slightly inaccurate fitted value would otherwise be reported as a rounding mode.
            if not (hypothesis.is_arithmetic and parent.cost >= SIMPLE_COST):
                yield _Candidate(comparison.residual_bits, hypothesis, comparison.configuration)
            continue
        try:
            configuration = hypothesis.apply(comparison.configuration)
        except INAPPLICABLE:
            continue
        # Building a generic recipe is much faster than a runtime's validation of a new case.
        has_new_case = configuration.builder is not comparison.builder
        if is_screened and has_new_case and limit > 0:  # noqa: SIM102
            if comparison.score(configuration.with_exact_kernel()) >= limit:
                continue
        bits = comparison.score(configuration)
        if bits and bits >= limit:
            continue
        if hypothesis.is_arithmetic or not _is_fallback_gain(comparison, configuration, bits):
            yield _Candidate(bits, hypothesis, configuration)
            is_listed = not hypothesis.runtimes and hypothesis.cost <= MIN_BUG_BITS
            if is_screened and is_listed and not bits:
                return  # no fitted value can score better


def _is_fallback_gain(
    comparison: OutputComparison, configuration: KernelConfiguration, bits: float
) -> bool:
    """Return whether a score improves only because a generic recipe replaced the runtime's."""
    if configuration.recipe.kernel.startswith(GENERIC_KERNEL):
        baseline = comparison.configuration
        return not baseline.kernel and bits >= comparison.score(baseline.with_exact_kernel())
    return False


def _verify_candidates(
    parent: HypothesisSet, root: OutputComparison, candidates: list[_Candidate]
) -> Iterator[HypothesisSet]:
    """Evaluate `candidates` in full, cheapest first. Mismatches screen the later ones."""
    failures: list[OutputComparison] = []
    remaining_count = 1 if root.is_large else _MAX_EXACT_PER_CAUSE
    for candidate in sorted(candidates, key=lambda candidate: candidate.hypothesis.cost):
        if remaining_count <= 0 and not candidate.hypothesis.runtimes:
            continue
        if any(failure.score(candidate.configuration) for failure in failures):
            continue
        for result in _evaluate_in_full(parent, root, candidate):
            if result.is_exact:
                remaining_count -= 1
            else:
                failures.append(result.comparison)
            yield result


def _evaluate_in_full(
    parent: HypothesisSet, root: OutputComparison, candidate: _Candidate
) -> Iterator[HypothesisSet]:
    """Yield `parent` extended by `candidate`, unless that is inapplicable or degenerate."""
    hypotheses = [*parent.hypotheses, candidate.hypothesis]
    try:
        result = OutputComparison(root.observed, candidate.configuration, parent.comparison.bound)
        result = _refit_parameters(hypotheses, result, root)
    except INAPPLICABLE:
        return
    # Any bug that saturates every element is close to an output that is mostly one value.
    if result.mismatch_count and _is_constant(result.predicted) > _is_constant(root.predicted):
        return
    gain = parent.comparison.residual_bits - result.residual_bits
    yield HypothesisSet(tuple(hypotheses), result, (*parent.gains, gain))


def _is_constant(values: np.ndarray) -> bool:
    return bool(values[0] == values[-1] and np.all(values == values[0]))


def _refit_parameters(
    hypotheses: list[FaultHypothesis], best: OutputComparison, root: OutputComparison
) -> OutputComparison:
    """Refit each fitted value on the rows that it mispredicts. Updates `hypotheses` in place."""
    refit_count = _MAX_REFITS if root.size > MAX_UNSAMPLED_SIZE else len(hypotheses) > 1
    for i, hypothesis in enumerate(hypotheses):
        others, latest = hypotheses[:i] + hypotheses[i + 1 :], best
        for _ in range(refit_count):
            if not (hypothesis.refit and latest.mismatch_count) or latest.has_large_errors:
                break
            hypothesis = hypothesis.refit(latest, apply_hypotheses(others, root.configuration))
            configuration = apply_hypotheses([*others, hypothesis], root.configuration)
            previous_count, rows = latest.mismatch_count, latest.counterexample_rows
            latest = OutputComparison(root.observed, configuration, best.bound, rows)
            if latest.mismatch_count < best.mismatch_count:
                hypotheses[i], best = hypothesis, latest
            if latest.mismatch_count > max(0.8 * previous_count, _MAX_REFITS):
                break  # no convergence, so there is a second bug
    return best
