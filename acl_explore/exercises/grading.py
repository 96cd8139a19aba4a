"""Runs a student's function on each trial, and reports the first failure."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.text_formatting import Report, format_count
from acl_explore.exercises.catalogue import EXERCISES
from acl_explore.exercises.exercise import Trial

_MAX_SHOWN_ELEMENTS = 16
_SCALAR_ONLY_ERROR = re.compile("truth value of an array|__round__|converted to Python scalars")
_USE_NUMPY_HINT = (
    "An array needs NumPy's functions: np.round, np.clip and np.where for round, min and if."
)


@dataclass(frozen=True, repr=False)
class GradingResult(Report):
    """True if every trial passed. On failure, `details` has the call, both values and a hint."""

    passed: bool
    summary: str
    details: tuple[tuple[str, str], ...] = ()

    def __bool__(self) -> bool:
        return self.passed

    def title(self) -> str:
        return self.summary

    def iterate_rows(self) -> Iterator[tuple[str, str]]:
        return iter(self.details)


def check(function: Callable[..., Any], trials: Iterable[Trial] | None = None) -> GradingResult:
    """Grade `function` on `trials`.

    A wrong answer raises no exception, so the rest of the notebook still runs.

    Parameters
    ----------
    function : callable
        The student's answer.
    trials : iterable of Trial, optional
        The default is the trials of the course's exercise with the function's name.

    Returns
    -------
    GradingResult
        True if every trial passed. It displays the first failing call and a hint.
    """
    if not callable(function):
        raise ValueError(
            f"function must be callable, as in check(to_codes); got {type(function).__name__}"
        )
    name = getattr(function, "__name__", "answer")
    mistakes: Mapping[str, Callable[..., Any]] = {}
    if trials is None:
        exercise = EXERCISES[parsing.parse_choice("the function's name", name, EXERCISES)]
        trials, mistakes = exercise.generate_trials(), exercise.mistakes
    trials = list(trials)
    for index, trial in enumerate(trials):
        answer = _call_function(function, trial)
        if index == 0 and (answer is ... or isinstance(answer, NotImplementedError)):
            return GradingResult(
                False, f"○ {name} is not attempted yet: write its body and run again."
            )
        if failure := _describe_mismatch(answer, trial.expected):
            hint = (
                _USE_NUMPY_HINT
                if _SCALAR_ONLY_ERROR.search(failure)
                else _identify_mistake(function, trials, mistakes) or trial.hint
            )
            details = (
                ("call", f"{name}({', '.join(map(_format_argument, trial.arguments))})"),
                ("expected", _format_value(trial.expected)),
                ("got", failure),
                ("hint", hint),
            )
            return GradingResult(
                False, f"✗ {name} fails trial {index + 1} of {len(trials)}.", details
            )
    return GradingResult(True, f"✓ {name} is right, on {format_count(len(trials), 'trial')}.")


def _call_function(function: Callable[..., Any], trial: Trial) -> Any:
    """Return the function's result for a copy of the arguments, or the exception that it raises."""
    try:
        with np.errstate(all="ignore"):
            return function(*deepcopy(trial.arguments))
    except Exception as error:  # raised by the student's code, so it is reported
        return error


def _identify_mistake(
    function: Callable[..., Any], trials: list[Trial], mistakes: Mapping[str, Callable[..., Any]]
) -> str | None:
    """Return the hint of the mistake that gives the same result as `function` in every trial."""
    for hint, mistake in mistakes.items():
        if not any(
            _describe_mismatch(_call_function(function, trial), _call_function(mistake, trial))
            for trial in trials
        ):
            return hint
    return None


def _describe_mismatch(answer: Any, expected: Any) -> str:
    """Describe the mismatch, or return "". Integers must be equal; floats have rtol=1e-6."""
    if isinstance(answer, Exception):
        return f"{type(answer).__name__}: {answer}"
    if answer is None:
        return "None: is the return missing?"
    if isinstance(answer, Case):
        return "a case: is the .run() missing?"
    expected_array = np.asarray(expected)
    try:
        actual = np.asarray(answer, np.float64)
    except TypeError, ValueError:
        return repr(answer)
    if actual.shape != expected_array.shape:
        requirement = (
            f"the shape should be {expected_array.shape}"
            if expected_array.ndim
            else "it should be one number"
        )
        return f"{_format_value(answer)}; {requirement}"
    # Each member of a tuple has its own type.
    is_float = (
        np.array([np.asarray(member).dtype.kind == "f" for member in expected])
        if isinstance(expected, tuple) and expected_array.ndim == 1
        else expected_array.dtype.kind == "f"
    )
    mismatch_mask = ~np.isclose(actual, expected_array, 1e-6 * is_float, atol=0, equal_nan=True)
    if not mismatch_mask.any():
        return ""
    if expected_array.size <= _MAX_SHOWN_ELEMENTS:
        return _format_value(answer)
    index = tuple(np.argwhere(mismatch_mask)[0].tolist())
    return (
        f"{mismatch_mask.sum():,} mismatches; the first, at index {index}, "
        f"is {actual[index]:g} but should be {expected_array[index]}"
    )


def _format_value(value: Any) -> str:
    if isinstance(value, Case):
        return "case"
    if isinstance(value, tuple):
        return f"({', '.join(map(_format_value, value))})"
    array = np.asarray(value)
    if array.size > _MAX_SHOWN_ELEMENTS:
        return f"<{array.dtype} array of shape {array.shape}>"
    return repr(array.tolist())


def _format_argument(value: Any) -> str:
    """Format `value` as Python source, so that the call can be pasted into a cell."""
    is_array_literal = isinstance(value, np.ndarray) and value.size <= _MAX_SHOWN_ELEMENTS
    if not is_array_literal:
        return _format_value(value)
    dtype = "" if value.dtype in (np.int64, np.float64, bool) else f", np.{value.dtype}"
    return f"np.array({_format_value(value)}{dtype})"
