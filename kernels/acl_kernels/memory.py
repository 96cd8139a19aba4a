"""Passes arrays to kernels so that each kernel compiles only once.

Passing an array by `id` gives one signature for all dtypes and a cheaper call. The caller must
keep the array alive.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import DTypeLike

CACHE_LINE_SIZE, PAGE_SIZE = 64, 4096  # bytes

# Byte offsets in CPython's and NumPy's ABIs: of an object's type, of a tuple's length and first
# item, and of an ndarray's fields.
TYPE_FIELD = object.__basicsize__ - 8
LENGTH_FIELD, ITEMS_FIELD = object.__basicsize__, tuple.__basicsize__
DATA_FIELD, RANK_FIELD, SHAPE_FIELD, _, _, DTYPE_FIELD, FLAGS_FIELD = (
    object.__basicsize__ + 8 * i for i in range(7)
)
C_CONTIGUOUS_FLAG = 1


def as_read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view: Numba compiles separately for writable and read-only arrays."""
    if array.flags.writeable:
        array = array.view()
        array.setflags(write=False)
    return array


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return zeros on a cache-line boundary: a vector that spans two lines costs two loads."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE_SIZE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE_SIZE
    return raw[start : start + size].view(dtype).reshape(shape)


def _define_load_word(_: Any, address: Any) -> Any:
    """Define the load of the int64 at `address`."""

    def emit(_context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> ir.Value:
        return builder.load(builder.inttoptr(arguments[0], arguments[0].type.as_pointer()))

    return types.int64(types.int64), emit


load_word: Any = intrinsic(_define_load_word)
