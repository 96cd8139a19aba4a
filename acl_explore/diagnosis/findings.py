"""Converts the accepted hypothesis sets into the findings that a user reads."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from acl_explore.core.runtime import Runtime, find_runtime
from acl_explore.core.text_formatting import format_count
from acl_explore.diagnosis.causes.registry import CAUSES
from acl_explore.diagnosis.causes.targets import TARGETS_FIELD, sort_by_distance
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.configuration import INAPPLICABLE
from acl_explore.diagnosis.hypothesis import FaultHypothesis, HypothesisSet, apply_hypotheses

_MAX_FINDINGS_PER_CAUSE = 2  # for alternatives
_ALTERNATIVE_BITS = 16  # by which a set's description may be longer than the best one's
_MAX_INTEGER_DISTANCE = 128
_RELATIVE_DISTANCES = tuple(0.5 / 4**power for power in range(10))


@dataclass(frozen=True)
class Finding:
    """`role` is "and" for a part of the best explanation, and "or" for an alternative."""

    cause: str
    text: str
    check: str = field(repr=False)  # what to inspect in the kernel
    role: str = "and"
    hypothesis_set: HypothesisSet | None = field(default=None, repr=False, compare=False)


class TargetNames(list[str]):
    """Full target names. `in` also accepts a short name, such as "xnnpack-x86"."""

    def __contains__(self, name: object) -> bool:
        try:
            return super().__contains__(name) or super().__contains__(find_runtime(str(name)).name)
        except INAPPLICABLE:
            return False


def create_finding(
    hypothesis: FaultHypothesis,
    text: str = "",
    role: str = "and",
    hypothesis_set: HypothesisSet | None = None,
) -> Finding:
    advice = hypothesis.advice or CAUSES[hypothesis.cause].advice
    return Finding(hypothesis.cause, text or hypothesis.text, advice, role, hypothesis_set)


def find_matching_targets(accepted: Sequence[HypothesisSet], baseline: Runtime) -> TargetNames:
    """Return the targets that give exactly the observed output, nearest to `baseline` first."""
    singles = (s.hypotheses[0] for s in accepted if s.is_exact and len(s.hypotheses) == 1)
    runtimes = [find_runtime(name) for hypothesis in singles for name in hypothesis.runtimes]
    return TargetNames(runtime.name for runtime in sort_by_distance(runtimes, baseline))


def generate_findings(
    accepted: Sequence[HypothesisSet], root: OutputComparison, targets: Sequence[str]
) -> Iterator[Finding]:
    """Yield the best set's hypotheses, then the new ones of each set that fits as well."""
    nearest = (s for s in accepted if s.is_exact and {*s.hypotheses[0].runtimes} & {*targets[:1]})
    best, reported = next(nearest, accepted[0]), list[FaultHypothesis]()
    for candidate in (best, *(s for s in accepted if s is not best and _is_alternative(s, best))):
        for hypothesis in candidate.ranked_hypotheses:
            if candidate is not best and _is_redundant(hypothesis, reported):
                continue
            reported.append(hypothesis)
            names = targets if set(hypothesis.runtimes) <= set(targets) else hypothesis.runtimes
            text = _format_text(hypothesis, candidate, root)
            text = text.replace(
                TARGETS_FIELD, _format_targets(names) if hypothesis.runtimes else ""
            )
            yield create_finding(hypothesis, text, "and" if candidate is best else "or", candidate)


def _is_alternative(candidate: HypothesisSet, best: HypothesisSet) -> bool:
    return (
        candidate.comparison.mismatch_count <= best.comparison.mismatch_count
        and len(candidate.hypotheses) <= len(best.hypotheses)
        and candidate.description_length < best.description_length + _ALTERNATIVE_BITS
    )


def _is_redundant(hypothesis: FaultHypothesis, reported: list[FaultHypothesis]) -> bool:
    same_cause = [other for other in reported if other.cause == hypothesis.cause]
    return len(same_cause) >= _MAX_FINDINGS_PER_CAUSE or any(
        other.text.startswith(hypothesis.text)
        or (other.runtimes and hypothesis.runtimes)
        or (other.cause == "indexing" and hypothesis.subject in (other.subject, "region"))
        for other in same_cause
    )


def _format_targets(names: Sequence[str]) -> str:
    return names[0] + f" and {format_count(len(names) - 1, 'other target')}" * (len(names) > 1)


def _format_text(
    hypothesis: FaultHypothesis, candidate: HypothesisSet, root: OutputComparison
) -> str:
    """Return the text, with a fitted value stated only as precisely as the data determine it."""
    if not hypothesis.parameter:
        return hypothesis.text
    template, value, _ = hypothesis.parameter
    if not candidate.is_exact:
        return template.format(f"about {value}" if isinstance(value, int) else f"about {value:.3g}")
    low, high = (_find_limit(hypothesis, candidate, root, sign) for sign in (-1, 1))
    if math.isinf(low) or math.isinf(high):
        return template.format(f"{value:.3g} (or any of a wide range of values)")
    if isinstance(value, int):
        return template.format(value if low == high else f"between {low} and {high}")
    low, high = sorted((low, high))
    if (high - low) / abs(value) > 0.05:
        return template.format(f"between {low:.2g} and {high:.2g}")
    decimals = math.ceil(-math.log10(high - low))
    return template.format(f"{round(value, decimals):.7g}")


def _find_limit(
    hypothesis: FaultHypothesis, candidate: HypothesisSet, root: OutputComparison, sign: int
) -> float:
    """Return a limit, on the side `sign`, beyond which the fitted value is no longer exact."""
    assert hypothesis.parameter
    _, value, build_transform = hypothesis.parameter
    comparison, is_integer = candidate.comparison, isinstance(value, int)

    def is_exact(other_value: float) -> bool:
        variant = FaultHypothesis("", 0, build_transform(other_value))
        hypotheses = (variant if h is hypothesis else h for h in candidate.hypotheses)
        try:
            configuration = apply_hypotheses(hypotheses, root.configuration)
            if comparison.score(configuration):
                return False
            return not OutputComparison(
                root.observed, configuration, comparison.bound
            ).mismatch_count
        except INAPPLICABLE:
            return False

    if is_integer:  # bisect for the last exact distance
        inside, outside = 0, 1
        while is_exact(value + sign * outside):
            inside, outside = outside, 2 * outside
            if outside > _MAX_INTEGER_DISTANCE:
                return sign * math.inf
        while outside - inside > 1:
            middle = (inside + outside) // 2
            inside, outside = (
                (middle, outside) if is_exact(value + sign * middle) else (inside, middle)
            )
        return value + sign * inside
    limit = sign * math.inf
    for distance in _RELATIVE_DISTANCES:
        if is_exact(probe := value * (1 + sign * distance)):
            break
        limit = probe
    return limit
