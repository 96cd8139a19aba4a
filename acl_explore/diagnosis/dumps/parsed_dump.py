"""The result of parsing a dump."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from acl_explore.core.errors import FormatError
from acl_explore.core.text_formatting import Report, format_count
from acl_explore.core.types.shapes import Shape, format_shape

MAX_RELATIVE_UNCERTAINTY = 0.01


@dataclass(frozen=True, eq=False, repr=False)
class ParsedDump(Report):
    """The elements of an observed tensor that a dump contains.

    Attributes
    ----------
    values
        The elements, flat and in C order. Their count and type may differ from the tensor's.
    shape
        The shape that the dump states, or that `indices` refer to. None if there is neither.
    indices
        The ascending flat index of each value, if the dump is partial and locates its values.
    uncertainty
        For printed floats, the maximum error of each value that is due to printing.
    parser_notes
        Sentences for the report: the text that was skipped and the assumptions that were made.
    other_radices
        By the name of each other radix that the digits allow, the values that they have in it.
    """

    values: np.ndarray
    shape: Shape | None = None
    indices: np.ndarray | None = None
    uncertainty: np.ndarray | None = None
    parser_notes: tuple[str, ...] = ()
    other_radices: Mapping[str, np.ndarray] = field(default_factory=dict)

    def reorder(self, rows: np.ndarray, indices: np.ndarray | None) -> ParsedDump:
        """Return the values at `rows`, as the elements at `indices`."""
        return replace(
            self,
            values=self.values[rows],
            shape=None,
            indices=indices,
            uncertainty=None if self.uncertainty is None else self.uncertainty[rows],
            other_radices={name: values[rows] for name, values in self.other_radices.items()},
        )

    def to_array(self, shape: Shape) -> np.ndarray:
        """Return `values` in `shape`. Raise FormatError unless every element is present."""
        if self.indices is not None or self.values.size != math.prod(shape):
            raise FormatError(
                f"the dump has {format_count(self.values.size, 'element')}, "
                f"but shape {format_shape(shape)} has {math.prod(shape):,}"
            )
        return self.values.reshape(shape)

    def check_radix(self, expected: np.ndarray) -> None:
        """Raise FormatError if the digits fit `expected` in another radix, and not as decimals.

        `expected` has one element for each of `values`.
        """
        for name, values in self.other_radices.items():
            is_ambiguous = values != self.values
            reference = np.ravel(expected)[is_ambiguous].astype(float)
            tolerance = 1 if values.dtype.kind in "iu" else np.abs(reference) / 100
            decimal_count, other_count = (
                np.count_nonzero(np.abs(x[is_ambiguous].astype(float) - reference) <= tolerance)
                for x in (self.values, values)
            )
            if other_count > decimal_count and 2 * other_count >= len(reference):
                raise FormatError(
                    f"the digits may be decimal or {name}, and fit the expected values better as "
                    f"{name}; write hex with the prefix 0x, or give the values as an array"
                )

    def check_precision(self, expected: np.ndarray) -> None:
        """Raise FormatError if the dump agrees with `expected` only because it has few digits.

        `expected` has one element for each of `values`. A dump that equals it, or differs from it
        by more than `uncertainty`, passes.
        """
        if self.uncertainty is None or self.values.dtype.kind != "f":
            return
        expected = np.ravel(expected)
        is_finite = np.isfinite(expected)
        reference, uncertainty = expected[is_finite].astype(float), self.uncertainty[is_finite]
        rounding_error = np.abs(np.spacing(expected[is_finite])).astype(float)
        difference = np.abs(self.values[is_finite] - reference)
        if not difference.any() or not np.all(difference <= uncertainty + rounding_error):
            return
        if np.linalg.norm(uncertainty) > MAX_RELATIVE_UNCERTAINTY * np.linalg.norm(reference):
            raise FormatError(
                f"the dump has too few digits to compare: its values are rounded by up to "
                f"{uncertainty.max():.1g}, and the expected magnitude is at most "
                f"{np.abs(reference).max():.2g}; print floats with %.9g"
            )

    def title(self) -> str:
        kind = "Dump" if self.indices is None else "Partial dump"
        suffix = "" if self.shape is None else f" of a tensor of shape {self.shape}"
        return f"{kind} with {format_count(self.values.size, f'{self.values.dtype} value')}{suffix}"

    def notes(self) -> list[str]:
        return [np.array2string(self.values, threshold=32), *self.parser_notes]
