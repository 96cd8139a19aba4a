"""What `ax.diagnose` returns."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from acl_explore.core import parsing
from acl_explore.core.result import Result
from acl_explore.core.text_formatting import Report, format_count
from acl_explore.core.types.shapes import Shape
from acl_explore.diagnosis.acceptance import compute_evidence, is_weak
from acl_explore.diagnosis.alignment import AlignedDump
from acl_explore.diagnosis.case_warnings import generate_case_warnings
from acl_explore.diagnosis.causes.precision import OPERATION_ORDER
from acl_explore.diagnosis.causes.registry import CAUSES
from acl_explore.diagnosis.comparison import OutputComparison, find_mismatches
from acl_explore.diagnosis.distribution import MismatchDistribution, compute_distribution
from acl_explore.diagnosis.explanation import Explanation
from acl_explore.diagnosis.findings import (
    Finding,
    create_finding,
    find_matching_targets,
    generate_findings,
)
from acl_explore.diagnosis.hypothesis import ARITHMETIC_CAUSES
from acl_explore.diagnosis.location import find_error_region
from acl_explore.diagnosis.report_text import (
    Experiment,
    describe_differences,
    describe_experiment,
    describe_unexplained,
    format_target_list,
)
from acl_explore.diagnosis.reproducer import Reproducer, build_reproducer
from acl_explore.diagnosis.shrinking import HypothesisSetPair, find_distinguishing_case
from acl_explore.diagnosis.trace_comparison import TraceComparison, compare_with_observed

MATCH, INCOMPLETE = "match", "incomplete"
EXPLAINED, PARTLY, UNEXPLAINED = "explained", "partly explained", "unexplained"


class Diagnosis(Report):
    """The result of `diagnose`.

    Attributes
    ----------
    verdict : str
        "match", "incomplete", "explained", "partly explained" or "unexplained".
    findings : list of Finding
        Best first.
    runtimes : list of str
        The other targets that give exactly the observed output, nearest to the baseline first.
    compared, differences, remaining : int
        How many elements were compared, differ from the runtime's, and differ after the findings.
    is_partial : bool
        Whether the dump omits elements.
    has_weak_evidence : bool
        Whether so few elements differ that the findings may fit by chance.
    """

    def __init__(
        self, expected: Result, dump: AlignedDump, explanation: Explanation, allow_partial: bool
    ) -> None:
        root, accepted, self._inconclusive = explanation
        self.comparison, self.case, self.expected = root, root.case, expected
        self._baseline, self._dump_notes = root.configuration.runtime, dump.notes
        self.runtime, self.is_partial = self._baseline.name, not root.is_complete
        self._lacks_elements = self.is_partial and not allow_partial
        self.runtimes = find_matching_targets(accepted, self._baseline)
        self.findings = [create_finding(dump.layout_hypothesis)] if dump.layout_hypothesis else []
        if accepted:
            self.findings += generate_findings(accepted, root, self.runtimes)
        elif not root.mismatch_count and _differs_within_bound(root):
            self.findings.append(create_finding(OPERATION_ORDER))
        self._best = next((f.hypothesis_set for f in self.findings if f.hypothesis_set), None)
        self.has_weak_evidence = bool(self._best and is_weak(self._best, root))
        self.compared, self.differences = root.size, root.mismatch_count
        self.remaining = (self._best.comparison if self._best else root).mismatch_count
        if self.remaining:
            self.verdict = PARTLY if self.findings else UNEXPLAINED
        elif self.differences or dump.layout_hypothesis:
            self.verdict = EXPLAINED
        else:
            self.verdict = INCOMPLETE if self._lacks_elements else MATCH

    @cached_property
    def sentence(self) -> str:
        """The verdict and its main reason, in one sentence."""
        causes = "; and ".join(f.text for f in self.findings if f.role == "and")
        if self.verdict == UNEXPLAINED:
            return f"Unexplained: {describe_unexplained(self._inconclusive, self.location)}."
        if self.verdict in (EXPLAINED, PARTLY):
            # The output may not determine which tensor was indexed wrongly.
            if self.verdict == EXPLAINED and self.findings[0].cause == "indexing":
                others = (f.text for f in self._alternatives if f.cause == "indexing")
                causes += "".join(f"; or, with the same output, {text}" for text in others)
            qualifier = ", on weak evidence" * self.has_weak_evidence
            return f"{self.verdict.capitalize()}{qualifier}: {causes}."
        agreement = self.runtime + " to within its error bound" * (
            self.comparison.bound is not None
        )
        if self.verdict == INCOMPLETE:
            counts = f"{self.compared:,} of the {self.expected.data.size:,} elements"
            return f"Incomplete: the dump has only {counts}; those agree with {agreement}."
        elements = f"all {self.compared:,}{' dumped' * self.is_partial} elements agree"
        subject = elements if self.compared > 1 else "it agrees"
        return f"Match: {subject} with {agreement}{f'; {causes}' if causes else ''}."

    @cached_property
    def location(self) -> str:
        """Where the differences that remain after the findings lie, or "" if they are scattered."""
        comparison = self._best.comparison if self._best else self.comparison
        with np.errstate(all="ignore"):
            region = find_error_region(comparison) if comparison.mismatch_count else None
            if not region:
                return ""
            has_others = len(comparison.significant_error_rows) < comparison.mismatch_count
        return region.text + ", apart from errors of 1 LSB" * has_others

    @cached_property
    @np.errstate(all="ignore")
    def largest(self) -> float:
        """The largest absolute difference, in LSB or, for floats, real units."""
        root = self.comparison
        observed = root.observed.values[root.mismatch_rows].astype(np.float64)
        return float(np.abs(observed - root.predicted[root.mismatch_rows]).max(initial=0))

    def passes(self, allow: Collection[str] | str = ()) -> bool:
        """Return whether the output matches, or the causes in `allow` alone reproduce it."""
        names = [allow] if isinstance(allow, str) else allow
        allowed = {parsing.parse_choice("a cause to allow", name, sorted(CAUSES)) for name in names}
        causes = {finding.cause for finding in self.findings if finding.role == "and"}
        is_allowed = self.verdict == EXPLAINED and causes <= allowed and not self._lacks_elements
        return self.verdict == MATCH or is_allowed

    @cached_property
    @np.errstate(all="ignore")
    def example(self) -> Shape:
        """The index of an element with a significant error, explained if possible."""
        root = self.comparison
        rows = root.significant_error_rows if root.mismatch_count else np.array([0])
        row = rows[self._best.comparison.mismatch_mask[rows].argmin() if self._best else 0]
        return tuple(map(int, np.unravel_index(root.observed.get_positions(row), self.case.shape)))

    def trace(self, index: int | Sequence[int] | None = None) -> TraceComparison:
        """Trace the element at `index` (default: `example`) on the runtime and as diagnosed."""
        root = self.comparison
        expected = self.case.trace(self.example if index is None else index, self._baseline)
        row = np.searchsorted(root.positions, expected.flat_index).clip(max=root.size - 1)
        if root.positions[row] != expected.flat_index:
            raise ValueError(f"the dump does not give element {list(expected.element)}")
        configuration = self._best.comparison.configuration if self._best else None
        return compare_with_observed(expected, configuration, root.observed.values[row])

    @cached_property
    def smallest(self) -> Reproducer | None:
        """The smallest case found with the same first finding; see `no_smallest_reason`."""
        if self.no_smallest_reason or not self._best:
            return None
        return build_reproducer(self.case, self._baseline, self._best, self._best_text)

    @property
    def _best_text(self) -> str:
        return next(finding.text for finding in self.findings if finding.hypothesis_set)

    @property
    def no_smallest_reason(self) -> str:
        """Why there is no smallest case, or "" if there is one."""
        if not self.differences:
            return "no element differs"
        main = self._best.ranked_hypotheses[0] if self._best else None
        if main is None or main.location_evidence:
            return "no cause was identified, so the output for a smaller case cannot be predicted"
        if main.cause == "capture" or main.is_dump_problem:
            return "the first finding concerns this dump, not the kernel's arithmetic"
        return ""

    def tell_apart(self, other: Finding | None = None) -> Experiment | None:
        """Find a small case on which the best explanation and an alternative disagree.

        Parameters
        ----------
        other : Finding, optional
            Default: the first alternative for which such a case is found.

        Returns
        -------
        Experiment or None
        """
        for alternative in [other] if other else self._alternatives[:3]:
            if self._best and (second := alternative.hypothesis_set):
                pair = HypothesisSetPair(self._baseline, self._best.hypotheses, second.hypotheses)
                if case := find_distinguishing_case(self.case, pair):
                    first_output, second_output = pair.compute_outputs(case)
                    outputs = {self._best_text: first_output, alternative.text: second_output}
                    return Experiment(case, outputs)
        return None

    @property
    def _alternatives(self) -> list[Finding]:
        """Those of other causes first. Two descriptions of one rounding scheme are not distinct."""
        alternatives = [f for f in self.findings if f.role == "or"]
        distinct = [f for f in alternatives if f.cause != self.findings[0].cause]
        similar = [
            f for f in alternatives if f not in distinct and f.cause not in ARITHMETIC_CAUSES
        ]
        return distinct + similar

    @cached_property
    def distribution(self) -> MismatchDistribution:
        return compute_distribution(self.comparison)

    def chart(self, element: Sequence[int] | None = None) -> Any:
        """Return a Chart of the differences by position, channel, lane and distance to a tie."""
        from acl_explore.plots.diagnosis import build_diagnosis_chart  # imports matplotlib

        return build_diagnosis_chart(self.distribution, element or self.example or (0,))

    def _repr_html_(self) -> str:
        from acl_explore.plots.svg import render_svg  # imports matplotlib

        if not self.differences:
            return super()._repr_html_()
        style = "max-width:900px;margin:8px 0;fill:currentColor;image-rendering:pixelated"
        chart = f'<div style="{style}">{render_svg(self.chart())}</div>'
        return super()._repr_html_() + chart + self.trace()._repr_html_()

    def to_json(self) -> dict[str, Any]:
        keys = ["verdict", "sentence", "runtime", "compared", "differences", "remaining", "largest"]
        keys += ["is_partial", "has_weak_evidence", "location", "runtimes", "warnings"]
        findings = [
            {key: getattr(finding, key) for key in ("cause", "text", "role", "check")}
            for finding in self.findings
        ]
        return {key: getattr(self, key) for key in keys} | {
            "findings": findings,
            "known_faults": self.expected.faults,
            "notes": self._dump_notes,
        }

    @cached_property
    def warnings(self) -> list[str]:
        """A sentence for each way in which the case is probably not what was meant."""
        return list(generate_case_warnings(self.case, self.expected.codes))

    def title(self) -> str:
        return self.sentence

    def notes(self) -> Iterator[str]:
        yield from self.warnings
        yield from self._dump_notes
        if self.verdict == INCOMPLETE:
            yield "Check that the run finished. To accept a partial dump, pass allow_partial=True."
        if self.differences:
            yield describe_differences(self.comparison, self.largest)
        if self.verdict == PARTLY and self._best and not self._best.location_evidence:
            location = f", in {self.location}" if self.location else ""
            yield f"That leaves {format_count(self.remaining, 'element')} unexplained{location}."
        if self._best and self.has_weak_evidence:
            bits = format_count(round(compute_evidence(self._best, self.comparison)), "bit")
            yield (
                f"It reproduces every element, but the differences hold only {bits} of "
                f"evidence, so it may fit by chance. Confirm it with more elements."
            )
        yield from (f"Also fits ({f.cause}): {f.text}." for f in self.findings if f.role == "or")
        if self._alternatives:
            yield self._experiment_note
        if self.runtimes:
            yield f"Bit-exact match with: {format_target_list(self.runtimes)}."
        if self.findings and self.verdict in (EXPLAINED, PARTLY):
            yield self.findings[0].check
        if self.verdict == UNEXPLAINED:
            yield "Check that the inputs, weights and types are those of the run that was dumped."
        for bug in self.expected.faults:
            if bug.rstrip(".").partition(". ")[0][1:] not in self.sentence:
                yield f"Known bug of {self.runtime}: {bug}"

    @cached_property
    def _experiment_note(self) -> str:
        return describe_experiment(self.tell_apart(), self.case)


def _differs_within_bound(root: OutputComparison) -> bool:
    values, uncertainty = root.observed.values, root.observed.uncertainty
    is_different = find_mismatches(values, root.predicted, uncertainty)
    return root.bound is not None and bool(is_different.any())
