"""Converts a user's argument to a validated value, or raises ValueError with the cause."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from acl_explore.core.suggestions import format_suggestion
from acl_explore.core.text_formatting import format_alternatives

_FLOAT32_MAX = float(np.finfo(np.float32).max)


def parse_choice[T](name: str, value: object, choices: Iterable[T]) -> T:
    """Return the element of `choices` that `value` names, in any letter case."""
    normalized = str(value).strip().upper()
    for choice in choices:
        if choice is value or str(choice).upper() == normalized:
            return choice
    suggestion = format_suggestion(value, choices)
    raise ValueError(f"{name} must be {format_alternatives(choices)}, not {value!r}.{suggestion}")


def reject_unknown_keys(owner: str, kind: str, keys: Iterable[str], known: Iterable[str]) -> None:
    """Raise ValueError if `keys` has an element that is not in `known`."""
    for key in keys:
        if key not in known:
            valid = format_alternatives(known) if known else "none"
            suggestion = format_suggestion(key, known)
            raise ValueError(f"{owner} has no {kind} {key!r}; it takes {valid}.{suggestion}")


def parse_integer(name: str, value: Any, low: int = -(2**31), high: int = 2**31 - 1) -> int:
    """Return `value` as an int from `low` to `high`, inclusive."""
    number = _get_real_scalar(value)
    if number is None or not (low <= number <= high and number == int(number)):
        raise ValueError(f"{name} must be an integer from {low} to {high}, not {value!r}")
    return int(number)


def parse_float32(name: str, value: Any) -> float:
    """Return `value` rounded to float32, as every runtime stores it."""
    number = _get_real_scalar(value)
    if number is None or not abs(number) <= _FLOAT32_MAX:
        raise ValueError(f"{name} must be a finite number in float32's range, not {value!r}")
    return float(np.float32(number))


def _get_real_scalar(value: Any) -> Any:
    """Return `value` as a Python number, or None if it is not a real scalar."""
    if isinstance(value, (np.ndarray, np.generic)) and not value.ndim:
        value = value.item()
    return value if isinstance(value, numbers.Real) and not isinstance(value, bool) else None
