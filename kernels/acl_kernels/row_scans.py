"""Reductions along short rows, for which NumPy's cost per row dominates."""

import numpy as np

from acl_kernels.jit import kernel
from acl_kernels.memory import as_read_only
from acl_kernels.threads import run_parallel_task

MAX_ROW_LENGTH = 256  # of `find_row_maxima`, whose keys have 8 bits for the index


def compute_row_products(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return Σ x[b, u, :] × weights[u, :] for int16 operands, in int32, wrapping."""
    if x.shape[1:] != weights.shape:
        raise ValueError(f"x of shape {x.shape} does not match weights of shape {weights.shape}")
    out = np.empty(x.shape[:2], np.int32)
    operands = (as_read_only(np.ascontiguousarray(array, np.int16)) for array in (x, weights))
    run_parallel_task(_sum_row_products, len(x), x.size, *operands, out)
    return out


@kernel
def _sum_row_products(
    first: int, stop: int, x: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    for batch in range(np.uint64(first), np.uint64(stop)):
        for unit in range(len(weights)):
            total = np.int32(0)
            for i in range(weights.shape[1]):
                total = np.int32(total + np.int32(x[batch, unit, i]) * np.int32(weights[unit, i]))
            out[batch, unit] = total


def find_row_maxima(rows: np.ndarray) -> np.ndarray:
    """Return the int32 index of the first maximum in each row of 8-bit codes."""
    if rows.itemsize != 1 or not 0 < rows.shape[1] <= MAX_ROW_LENGTH:
        raise ValueError(f"rows must have 1 to {MAX_ROW_LENGTH} 8-bit codes; got {rows.shape[1]}")
    out = np.empty(len(rows), np.int32)
    codes = as_read_only(np.ascontiguousarray(rows).view(np.uint8))
    sign_bit = np.uint8(128 * (rows.dtype.kind == "i"))
    run_parallel_task(_find_row_maxima, len(rows), 4 * rows.size, codes, sign_bit, out)
    return out


@kernel
def _find_row_maxima(
    first: int, stop: int, rows: np.ndarray, sign_bit: np.uint8, out: np.ndarray
) -> None:
    """A key has the code above the complement of its index, so the largest key is the answer."""
    for row in range(np.uint64(first), np.uint64(stop)):
        largest = np.uint16(0)
        for i in range(rows.shape[1]):
            largest = max(largest, np.uint16((rows[row, i] ^ sign_bit) << 8 | np.uint8(~i)))
        out[row] = np.uint8(~largest)
