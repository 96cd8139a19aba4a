"""Validation rules, and their results for a case."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from acl_explore.core.operator_call import OperatorCall
from acl_explore.core.text_formatting import Report, format_alternatives
from acl_explore.core.types.dtypes import DType
from acl_explore.core.types.shapes import format_shape

SHAPE_RULE = "the shapes are compatible"


class Check(NamedTuple):
    """One rule: `Check("stride is at most 3", False, "stride is 4", "use 3")`."""

    rule: str
    passed: bool
    found: str = ""  # the actual values that the rule tested
    fix: str = ""  # the nearest setting that would pass

    @property
    def reason(self) -> str:
        fix = f" Nearest accepted: {self.fix}." if self.fix else ""
        return f"Needs: {self.rule}." + (f" Found: {self.found}." if self.found else "") + fix


class Checklist(Report, list[Check]):
    """Every rule that a runtime applies to a case, passed or failed, in the runtime's order."""

    header = ("", "rule", "actual", "nearest accepted")

    def __init__(
        self, runtime: str, checks: Sequence[Check], describe_coverage: Callable[[], str] = str
    ) -> None:
        list.__init__(self, checks)
        self.runtime, self._describe_coverage = runtime, describe_coverage

    @property
    def reasons(self) -> Reasons:
        reasons = [check.reason for check in self if not check.passed]
        return Reasons(self.runtime, reasons, self._describe_coverage)

    def title(self) -> str:
        return self.reasons.title()

    def iterate_rows(self) -> Iterator[Sequence[object]]:
        for check in self:
            mark, fix = ("✓", "") if check.passed else ("✗", check.fix)
            yield mark, check.rule, check.found, fix


class Reasons(Report, list[str]):
    """Why a runtime rejects a case or a network. An empty list means that no rule fails."""

    def __init__(
        self,
        runtime: str,
        reasons: Sequence[str],
        describe_coverage: Callable[[], str] = str,
        subject: str = "case",
    ) -> None:
        list.__init__(self, reasons)
        self.runtime, self.subject, self._describe_coverage = runtime, subject, describe_coverage

    @cached_property
    def not_modelled(self) -> str:
        """The message of the NotModelled that `run` raises although no rule fails, or ""."""
        return "" if self else self._describe_coverage()

    def title(self) -> str:
        if self.not_modelled:
            return (
                f"{self.runtime} accepts this {self.subject} by its known rules, "
                f"but the result is not modelled: {self.not_modelled}"
            )
        return f"{self.runtime} {'rejects' if self else 'accepts'} this {self.subject}"

    def notes(self) -> Iterator[str]:
        return (f"- {reason}" for reason in self)


def find_nearest_dtype(dtype: DType, allowed: Collection[DType]) -> DType:
    return min(allowed, key=lambda other: compute_dtype_distance(dtype, other))


def compute_dtype_distance(a: DType, b: DType) -> int:
    """Return a weighted count of the properties in which `a` and `b` differ."""
    kind = 4 * (a.is_float != b.is_float) + 2 * (a.is_quantized != b.is_quantized)
    return kind + 2 * (a.high - a.low != b.high - b.low) + (a.storage != b.storage) + (a != b)


def check_dtype(name: str, dtype: DType, allowed: Collection[DType]) -> Check:
    passed = dtype in allowed
    fix = "" if passed else f"{name} as {find_nearest_dtype(dtype, allowed)}"
    return Check(f"{name} is {format_alternatives(allowed)}", passed, f"{name} is {dtype}", fix)


def format_signature(dtypes: Sequence[object]) -> str:
    """Return the input types, an arrow, and the output type, which is last in `dtypes`."""
    return f"{', '.join(map(str, dtypes[:-1]))} → {dtypes[-1]}"


def check_dtype_combination(call: OperatorCall, signatures: Collection[tuple[DType, ...]]) -> Check:
    """Check that the input dtypes, followed by the output's, are one of `signatures`."""
    actual, fix = call.dtypes, ""

    def compute_distance(signature: tuple[DType, ...]) -> int:
        return sum(map(compute_dtype_distance, actual, signature, strict=False))

    if actual not in signatures:
        fix = format_signature(min(signatures, key=compute_distance))
    rule = "there is a kernel for this combination of types"
    return Check(rule, not fix, format_signature(actual), fix)


def check_shapes(call: OperatorCall) -> Check:
    """Check that the input shapes are valid, and that they give the declared output shape."""
    if call.shape_error:
        return Check(SHAPE_RULE, False, call.shape_error)
    actual = f"the output has shape {format_shape(call.shape)}"
    if call.shape == call.inferred_shape:
        return Check(SHAPE_RULE, True, actual)
    fix = f"an output of shape {format_shape(call.inferred_shape)}"
    return Check(SHAPE_RULE, False, actual, fix)
