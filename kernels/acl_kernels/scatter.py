"""Writes values at given indices of each row."""

import numpy as np

from acl_kernels.jit import kernel
from acl_kernels.memory import as_read_only


def scatter(values: np.ndarray, indices: np.ndarray, width: int) -> np.ndarray:
    """Write each row of `values` at its `indices` into `width` zeros. Later values overwrite."""
    if indices.view(np.uint32).max() >= width:
        raise IndexError(
            f"indices must be from 0 to {width - 1}; got {indices.min()} to {indices.max()}"
        )
    out, bits_dtype = np.zeros((len(values), width), values.dtype), f"u{values.itemsize}"
    _scatter(
        as_read_only(values.view(bits_dtype)),
        as_read_only(indices.view(np.uint32)),
        out.view(bits_dtype),
    )
    return out


@kernel
def _scatter(values: np.ndarray, indices: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(values)):
        for i in range(values.shape[1]):
            out[row, indices[row, i]] = values[row, i]
