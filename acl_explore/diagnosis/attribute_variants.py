"""Enumerates the neighbouring values of a case's attributes, from their schema and their types."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Attribute
from acl_explore.operators.windows import compute_same_padding

_MAX_UNIFORM_VALUE = 4


def generate_attribute_variants(case: Case) -> Iterator[tuple[str, Any]]:
    """Yield (name, value) for each other value of each attribute. Some may be invalid."""
    for name, attribute in case.operator.attrs.items():
        if not (attribute.is_feature or attribute.is_optional):
            values = dict.fromkeys(_generate_values(case, name, attribute))
            yield from ((name, value) for value in values if value != case.attrs[name])


def _generate_values(case: Case, name: str, attribute: Attribute) -> Iterator[Any]:
    value, rank = case.attrs[name], max(array.ndim for array in case.arrays.values())
    if attribute.choices:
        yield from attribute.choices
    elif name == "axes":
        yield from (axes for count in (1, 2, 3) for axes in combinations(range(rank), count))
    elif name == "axis":
        yield from (axis for axis in range(rank) if axis != value % rank)
    elif isinstance(value, float):
        yield from (attribute.default, -value, 1 / value if value else 1.0)
    elif isinstance(value, int):
        yield from (attribute.default, 0, -value, value - 1, value + 1)
    elif isinstance(value, tuple) and value and isinstance(value[0], tuple):
        yield from (((n, n),) * len(value) for n in range(_MAX_UNIFORM_VALUE))
        yield tuple((before, after + 1) for before, after in value)
        yield from generate_same_padding(case)
    elif isinstance(value, tuple) and len(value) <= rank:
        yield from ((n,) * len(value) for n in range(1, _MAX_UNIFORM_VALUE + 1))
        for delta in (-1, 1):
            yield tuple(n + delta for n in value)
        for axis, n in enumerate(value):
            yield from ((*value[:axis], other, *value[axis + 1 :]) for other in (1, n - 1, n + 1))


def generate_same_padding(case: Case) -> Iterator[tuple[tuple[int, int], ...]]:
    """Yield SAME padding for a valid case with windows, and nothing for any other case."""
    if case.operator.build_windows and not case.shape_error:
        windows = case.operator.build_windows(case)
        spans = [(k - 1) * d + 1 for k, d in zip(windows.kernel, windows.dilation, strict=True)]
        yield compute_same_padding(windows.size, spans, windows.stride)


def format_changes(changes: dict[str, Any]) -> str:
    return " and ".join(f"{name}={value}" for name, value in changes.items())
