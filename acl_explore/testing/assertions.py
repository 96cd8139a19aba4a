"""Assertions for a kernel's own test suite."""

from collections.abc import Collection
from typing import Any

from acl_explore.core.case import Case
from acl_explore.core.runtime import RuntimeLike
from acl_explore.diagnosis.diagnose import diagnose


def assert_matches(
    case: Case,
    observed: Any = None,
    runtime: RuntimeLike | None = None,
    *,
    allow: Collection[str] | str = (),
    allow_partial: bool = False,
) -> None:
    """Raise AssertionError, with the diagnosis, unless `observed` is what `runtime` computes.

    Parameters
    ----------
    case, observed, runtime
        As for `diagnose`.
    allow : str or collection of str
        Causes, such as "rounding". An output that they alone reproduce exactly also passes.
    allow_partial : bool
        Whether a dump that omits elements can pass.
    """
    __tracebackhide__ = True
    diagnosis = diagnose(case, observed, runtime, allow_partial=allow_partial)
    if not diagnosis.passes(allow):
        trace = f"\n\n{diagnosis.trace()}" if diagnosis.differences else ""
        raise AssertionError(f"{diagnosis}{trace}")
