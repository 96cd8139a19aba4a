"""Fails a property test that executed too few cases, for example if all raised `NotModelled`."""

from collections import Counter
from contextlib import contextmanager

_counts = Counter()


def count_executed_case(count=1):
    """Record `count` cases whose results were computed and compared."""
    _counts["executed"] += count


@contextmanager
def require_executed_cases(minimum_count):
    """Assert that the body counts at least `minimum_count` cases with `count_executed_case`.

    Use it as a context manager, or as a decorator above `@given` and `@settings`, where it
    covers all of the test's examples.
    """
    initial_count = _counts["executed"]
    yield
    executed_count = _counts["executed"] - initial_count
    assert executed_count >= minimum_count, (
        f"executed {executed_count} cases; expected at least {minimum_count}"
    )
