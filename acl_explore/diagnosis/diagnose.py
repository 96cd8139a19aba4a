"""`ax.diagnose`: parse, compare, generate hypotheses, score, report."""

from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.runtime import Runtime, RuntimeLike, find_runtime
from acl_explore.core.text_formatting import format_alternatives
from acl_explore.diagnosis.alignment import align_dump
from acl_explore.diagnosis.configuration import INAPPLICABLE, KernelConfiguration
from acl_explore.diagnosis.dumps.reader import parse_dump
from acl_explore.diagnosis.explanation import find_explanation
from acl_explore.diagnosis.report import Diagnosis


def diagnose(
    case: Case,
    observed: Any = None,
    runtime: RuntimeLike | None = None,
    *,
    allow_partial: bool = False,
) -> Diagnosis:
    """Find why an observed output differs from what a runtime computes.

    Parameters
    ----------
    case : Case
    observed : array, path or str, optional
        The output, a dump of it, or a key of `case.observed`. Default: its only entry.
    runtime : Runtime or str, optional
        The baseline. Default: the case's runtime.
    allow_partial : bool
        Whether a dump that omits elements can match. By default it is "incomplete".

    Returns
    -------
    Diagnosis

    Raises
    ------
    FormatError
        If `observed` is unreadable, or has the wrong number of elements.
    Rejected, NotModelled
        As `case.run` does.
    """
    if not isinstance(case, Case):
        raise ValueError(
            f"diagnose needs the operator call as a Case, such as multiply(a, b, out), not a "
            f"{type(case).__name__}: two outputs alone cannot show a cause"
        )
    runtime = case.get_runtime(runtime)
    configuration = KernelConfiguration.from_case(case, runtime)
    with np.errstate(all="ignore"):
        expected = case.run(runtime)
        dump = parse_dump(_select_source(case, observed, runtime), case.output, case.shape)
        aligned = align_dump(dump, configuration, expected.codes.ravel())
        explanation = find_explanation(aligned.observed, configuration)
        return Diagnosis(expected, aligned, explanation, allow_partial)


def _select_source(case: Case, observed: Any, runtime: Runtime) -> Any:
    if isinstance(observed, str):
        return case.observed.get(observed, observed)
    if observed is not None:
        return observed
    names = [name for name in case.observed if not _is_name_of(runtime, name)] or [*case.observed]
    if len(names) != 1:
        reason = f"name one of {format_alternatives(names)}" if names else "the case has none"
        raise ValueError(f"an observed output is needed: {reason}")
    return case.observed[names[0]]


def _is_name_of(runtime: Runtime, name: str) -> bool:
    try:
        return name in (runtime.name, runtime.target.library) or find_runtime(name) is runtime
    except INAPPLICABLE:
        return False
