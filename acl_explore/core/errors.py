"""The exceptions that callers distinguish. All invalid input raises a ValueError."""

from collections.abc import Sequence


class Rejected(ValueError):
    """The real library rejects the case. `reasons` lists every violated rule."""

    def __init__(self, runtime: str, reasons: Sequence[str]) -> None:
        super().__init__(runtime, list(reasons))
        self.runtime, self.reasons = runtime, list(reasons)

    def __str__(self) -> str:
        lines = (f"- {reason}" for reason in self.reasons)
        return "\n".join([f"{self.runtime} rejects this case:", *lines])


class NotModelled(Exception):
    """The real library may run the case, but its output bits are not modelled."""


class ShapeError(ValueError):
    """The input shapes are invalid for the operator."""


class FormatError(ValueError):
    """A file or a pasted text cannot be parsed in the expected format."""
