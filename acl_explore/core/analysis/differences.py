"""The elementwise difference of two outputs."""

import numpy as np

from acl_explore.core.text_formatting import format_count, format_percentage


def find_mismatches(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the mask of the elements that differ. NaN equals NaN."""
    return (first != second) & ((first == first) | (second == second))


class ArrayDifference:
    """`second` minus `first`, in LSB. NaN equals NaN, and is infinitely far from a number."""

    def __init__(self, first: np.ndarray, second: np.ndarray) -> None:
        mismatch_mask = find_mismatches(first, second)
        if first.dtype.kind in "iub" and second.dtype.kind in "iub":
            self.values = np.asarray(np.subtract(second, first, dtype=np.int64, casting="unsafe"))
        else:
            with np.errstate(invalid="ignore"):
                values = second.astype(np.float64) - first.astype(np.float64)
            self.values = np.where(mismatch_mask, np.where(np.isnan(values), np.inf, values), 0)
        self.count = int(np.count_nonzero(mismatch_mask))
        magnitudes = np.abs(self.values)
        self.largest = magnitudes.max().item()
        flat_indices = np.flatnonzero(magnitudes == self.largest)
        median_index = flat_indices[len(flat_indices) // 2]
        self.worst = tuple(map(int, np.unravel_index(median_index, first.shape)))

    def __str__(self) -> str:
        size = self.values.size
        if not self.count:
            return f"agree on {'all ' * (size > 1)}{format_count(size, 'element')}"
        percentage = format_percentage(self.count, size)
        share = f"{self.count:,} of {format_count(size, 'element')} ({percentage})"
        return f"differ on {share}, by at most {self.largest:.4g}"
