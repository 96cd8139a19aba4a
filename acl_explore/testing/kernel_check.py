"""Runs a kernel on generated cases, and reduces and explains its failures."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from acl_explore.core.analysis.differences import find_mismatches
from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.runtime import RuntimeLike
from acl_explore.core.text_formatting import Report, format_count, format_share
from acl_explore.core.types.tensor import as_numbers
from acl_explore.diagnosis.diagnose import diagnose
from acl_explore.diagnosis.findings import Finding
from acl_explore.diagnosis.hypothesis import remove_numbers
from acl_explore.diagnosis.report import EXPLAINED, Diagnosis
from acl_explore.diagnosis.shrinking import shrink_case
from acl_explore.testing.conditions import evaluate_conditions, find_shared_conditions
from acl_explore.testing.generation import create_generator

type Kernel = Callable[[Case], Any]

_DIAGNOSED_COUNT = 6  # failures, whose diagnoses vote on the cause
_SHRUNK_COUNT = 4  # failures, of which the smallest result is kept


class Failure(NamedTuple):
    """A case on which the kernel returned a wrong `output`, or raised `error`."""

    case: Case
    output: np.ndarray | None = None
    mismatch_count: int = 0
    error: Exception | None = None


def run_kernel(kernel: Kernel, case: Case) -> Failure | None:
    """Return how `kernel` fails on `case`, or None if its output is the runtime's."""
    expected = case.run()
    try:
        output = as_numbers(kernel(case))
        if output.size != expected.data.size or (
            output.ndim > 1 and output.squeeze().shape != expected.data.squeeze().shape
        ):
            raise ValueError(f"the kernel returned shape {output.shape}; expected {case.shape}")
        if not case.output.dtype.is_float and np.any(output != np.rint(output)):
            raise ValueError(f"the kernel returned real values; expected codes of {case.output}")
    except Exception as error:  # any exception from the kernel is a failure of the kernel
        return Failure(case, error=error)
    output = output.reshape(case.shape).copy()
    mismatch_mask = find_mismatches(output, expected.codes)
    if not expected.exact:
        with np.errstate(invalid="ignore"):
            mismatch_mask &= ~(np.abs(output.astype(np.float64) - expected.codes) <= expected.bound)
    return Failure(case, output, int(mismatch_mask.sum())) if mismatch_mask.any() else None


def _count_elements(case: Case) -> int:
    return sum(array.size for array in case.arrays.values())


def _get_vote_keys(findings: Sequence[Finding]) -> set[str]:
    """A diagnosis votes for each cause, and for each particular bug, that fits its output."""
    return {key for finding in findings for key in (finding.cause, remove_numbers(finding.text))}


class KernelReport(Report):
    """What `check_kernel` returns.

    Attributes
    ----------
    passed : bool
    cases : list of Case
    failures : list of Failure
        Each has `case`, and either `output` or `error`.
    shared_conditions : list of str
        What all the failing cases have in common, beyond chance.
    coverage : dict of str to int
        The number of cases that meet each edge condition.
    """

    def __init__(
        self, kernel: Kernel, cases: Sequence[Case], check_case: Callable[[Case], None]
    ) -> None:
        self._kernel, self.cases, self._check_case = kernel, cases, check_case
        outcomes = [run_kernel(kernel, case) for case in cases]
        self.failures = [failure for failure in outcomes if failure]
        self.passed = not self.failures
        results = [evaluate_conditions(case) for case in cases]
        self.shared_conditions = find_shared_conditions(results, [x is not None for x in outcomes])
        self.coverage: dict[str, int] = {}
        for condition, is_met in (item for result in results for item in result.items()):
            self.coverage[condition.text] = self.coverage.get(condition.text, 0) + is_met

    def __bool__(self) -> bool:
        return self.passed

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        """The diagnosis of a wrong output, whose cause most of several failures support."""
        wrong = [failure for failure in self.failures if failure.output is not None]
        wrong.sort(key=lambda failure: (-failure.mismatch_count, -math.prod(failure.case.shape)))
        selected = wrong[: len(wrong) // 2 + 1 : max(len(wrong) // 2 // _DIAGNOSED_COUNT, 1)]
        diagnoses = [
            diagnose(failure.case, failure.output) for failure in selected[:_DIAGNOSED_COUNT]
        ]
        explained = [d for d in diagnoses if d.verdict == EXPLAINED and not d.has_weak_evidence]
        if not explained:
            return max(
                diagnoses, key=lambda d: (d.verdict == EXPLAINED, len(d.findings)), default=None
            )
        votes = Counter(key for d in explained for key in _get_vote_keys(d.findings))

        def count_votes(diagnosis: Diagnosis) -> tuple[int, int]:
            keys = _get_vote_keys(diagnosis.findings[:1])
            return sum(votes[key] for key in keys), -len(diagnosis.findings)

        return self._probe_alternatives(max(explained, key=count_votes))

    def _probe_alternatives(self, diagnosis: Diagnosis) -> Diagnosis:
        """Run the kernel on a case that separates the best cause from an alternative."""
        if experiment := diagnosis.tell_apart():
            failure = self._run_if_valid(experiment.case.replace(runtime=diagnosis.case.runtime))
            _, alternative = experiment.outputs.values()
            if failure and np.array_equal(failure.output, alternative):  # type: ignore[arg-type]
                second = diagnose(failure.case, failure.output)
                return second if second.verdict == EXPLAINED else diagnosis
        return diagnosis

    def _run_if_valid(self, case: Case) -> Failure | None:
        """Run the kernel on a derived case, unless the generator would have rejected that."""
        try:
            self._check_case(case)
        except ValueError, NotModelled:
            return None
        return run_kernel(self._kernel, case)

    @cached_property
    def minimal_failure(self) -> Failure | None:
        """The smallest case found on which the kernel still fails in the same way."""
        smallest = sorted(self.failures, key=lambda failure: _count_elements(failure.case))
        shrunk = map(self._shrink_failure, smallest[:_SHRUNK_COUNT])
        return min(shrunk, key=lambda failure: _count_elements(failure.case), default=None)

    @property
    def minimal_case(self) -> Case | None:
        """`minimal_failure`'s case. Any output of the kernel is its `observed["kernel"]`."""
        failure = self.minimal_failure
        if failure is None or failure.output is None:
            return failure and failure.case
        return failure.case.replace(observed={"kernel": failure.output})

    def _shrink_failure(self, failure: Failure) -> Failure:
        smallest = failure

        def reproduces_failure(case: Case) -> bool:
            nonlocal smallest
            outcome = self._run_if_valid(case)
            if outcome and type(outcome.error) is type(failure.error):
                smallest = outcome
            return smallest is outcome

        for _ in range(2):  # a simpler attribute may allow shorter axes, and the reverse
            for name, attribute in failure.case.operator.attrs.items():
                if smallest.case.attrs[name] != attribute.default:
                    with suppress(ValueError):
                        reproduces_failure(smallest.case.replace(**{name: attribute.default}))
            shrink_case(smallest.case, reproduces_failure)
        return smallest

    def title(self) -> str:
        case = self.cases[0]
        if self.passed:
            count = format_count(len(self.cases), "case")
            return f"Passed: {count} of {case.op} match {case.runtime}."
        share = format_share(len(self.failures), len(self.cases))
        return f"Failed: {share} cases of {case.op} do not match {case.runtime}."

    def notes(self) -> Iterator[str]:
        if self.shared_conditions:
            yield f"It fails only when {' and '.join(self.shared_conditions)}."
        errors = [failure.error for failure in self.failures if failure.error]
        if errors:
            yield f"The kernel raised on {format_count(len(errors), 'case')}, first {errors[0]!r}"
        if self.diagnosis:
            yield self.diagnosis.sentence
        if case := self.minimal_case:
            parts = [f"{name} of shape {x.shape}" for name, x in case.inputs.items()]
            schema = case.operator.attrs
            parts += [
                f"{n}={value}" for n, value in case.attrs.items() if value != schema[n].default
            ]
            yield f"Minimal case: {', '.join(parts)}."
        uncovered = [text for text, count in self.coverage.items() if not count]
        covered = format_share(len(self.coverage) - len(uncovered), len(self.coverage))
        yield f"Edge conditions covered: {covered}."
        if uncovered:
            yield f"Not covered: {'; '.join(uncovered)}."


def check_kernel(
    kernel: Kernel,
    op: str,
    runtime: RuntimeLike | None = None,
    *,
    count: int = 400,
    seed: int = 0,
    **restrictions: Any,
) -> KernelReport:
    """Test a kernel against a runtime on generated cases.

    Parameters
    ----------
    kernel : callable
        From a Case to its output codes, flat or in the output's shape. An exception is a failure.
    op, runtime, count, seed, **restrictions
        As for `generate_cases`. The restrictions also hold for the cases that shrinking tries.

    Returns
    -------
    KernelReport
        With `passed`, `minimal_case`, `diagnosis`, `shared_conditions` and `coverage`.
    """
    generator = create_generator(op, runtime, **restrictions)
    return KernelReport(kernel, generator.generate_cases(count, seed), generator.check_case)
