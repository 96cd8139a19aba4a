"""Copies the pixels in chosen rows and columns of NHWC images."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from acl_kernels.jit import kernel
from acl_kernels.memory import DATA_FIELD, as_read_only, load_word
from acl_kernels.threads import run_parallel_task


class PixelGather:
    """Computes x[:, rows][:, :, columns] for any x of at least that height and width."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray) -> None:
        if min(rows.min(), columns.min()) < 0:
            raise IndexError("rows and columns must not be negative")
        self.rows, self.columns = (as_read_only(axis.astype(np.int64)) for axis in (rows, columns))
        self.last_row, self.last_column = int(rows.max()), int(columns.max())

    def __call__(self, x: np.ndarray) -> np.ndarray:
        batch, height, width, channel_count = x.shape
        if self.last_row >= height or self.last_column >= width:
            raise IndexError(f"x of shape {x.shape} has no pixel {self.last_row, self.last_column}")
        x = np.ascontiguousarray(x)
        out = np.empty((batch, len(self.rows), len(self.columns), channel_count), x.dtype)
        geometry = self.rows, self.columns, height, width, channel_count * x.itemsize
        row_count = batch * len(self.rows)
        run_parallel_task(_gather_rows, row_count, out.nbytes // 4, id(x), id(out), *geometry)
        return out


def _define_copy_bytes(_: Any, target: Any, source: Any, size: Any) -> Any:
    """Define memcpy between two addresses. LLVM inlines it if the size is a constant."""

    def emit(_context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> None:
        target, source = (builder.inttoptr(address, cgutils.voidptr_t) for address in arguments[:2])
        cgutils.raw_memcpy(builder, target, source, arguments[2], 1)

    return types.none(types.int64, types.int64, types.int64), emit


_copy_bytes: Any = intrinsic(_define_copy_bytes)


@kernel(inline="always")
def _copy_pixels(target: int, source: int, columns: np.ndarray, size: int, chunk: int) -> None:
    """Copy each pixel of `chunk` to 2 × `chunk` bytes as two chunks, which may overlap."""
    for i in range(len(columns)):
        start, end = source + columns[i] * size, target + (i + 1) * size
        _copy_bytes(end - size, start, chunk)
        _copy_bytes(end - chunk, start + size - chunk, chunk)


@kernel
def _gather_rows(
    first: int,
    stop: int,
    x: int,
    out: int,
    rows: np.ndarray,
    columns: np.ndarray,
    height: int,
    width: int,
    size: int,
) -> None:
    """Write the output rows from `first` to `stop`. A pixel has `size` bytes."""
    row_size, previous_source = len(columns) * size, 0
    for index in range(first, stop):
        input_row = index // len(rows) * height + rows[index % len(rows)]
        source = load_word(x + DATA_FIELD) + input_row * width * size
        target = load_word(out + DATA_FIELD) + index * row_size
        if source == previous_source:
            _copy_bytes(target, target - row_size, row_size)
        elif size <= 2:
            _copy_pixels(target, source, columns, size, 1)
        elif size <= 4:
            _copy_pixels(target, source, columns, size, 2)
        elif size <= 8:
            _copy_pixels(target, source, columns, size, 4)
        elif size <= 16:
            _copy_pixels(target, source, columns, size, 8)
        elif size <= 32:
            _copy_pixels(target, source, columns, size, 16)
        elif size <= 64:
            _copy_pixels(target, source, columns, size, 32)
        else:
            for i in range(len(columns)):
                _copy_bytes(target + i * size, source + columns[i] * size, size)
        previous_source = source
