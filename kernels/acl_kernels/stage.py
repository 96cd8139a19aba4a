"""Compiles a formula into a stage: one fused vector loop over a 2-D block."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from acl_kernels.emitter import I32, I64, StageEmitter, Word
from acl_kernels.lanes import Lanes, emit_shuffle, get_element_type
from acl_kernels.memory import CACHE_LINE_SIZE, PAGE_SIZE

MAX_LANE_COUNT = 64

type Formula = Callable[..., Any]


class Access(Enum):
    CONSTANT = 0  # the table holds the value's bits in place of an address
    PER_ROW = 1  # one value serves the whole row
    STREAM = 2  # consecutive values, one for each column
    PER_COLUMN = 3  # as STREAM, but shared by all rows; for blocks that fit in the cache
    STRIDED = 4  # as STREAM, but not consecutive; for the terms of a fold
    TABLE = 5  # 256 entries, which the formula indexes with 8-bit codes


class Operand(NamedTuple):
    dtype: np.dtype
    access: Access
    depth: int = 1  # a column may hold a few values, such as a pixel's channels


@lru_cache(1024)
def get_vector_width(columns: int, max_width: int = MAX_LANE_COUNT) -> int:
    """Return the power-of-two width with the lowest cost per row, counting overlapped columns."""
    widths = [1 << bits for bits in reversed(range(min(columns, max_width).bit_length()))]
    return min(widths, key=lambda width: -(-columns // width) * (max(width, 16) + 8))


@cache
def get_result_type(formula: Formula, dtypes: tuple[np.dtype, ...]) -> np.dtype:
    with np.errstate(all="ignore"):
        return np.dtype(formula(*(np.ones(1, dtype) for dtype in dtypes)).dtype)


@cache
def compile_stage(
    formula: Formula, operands: tuple[Operand, ...], width: int, depth: int = 1
) -> int:
    """Compile `formula(*operands)` for rows of at least `width` columns of `depth` values.

    The table has an entry for each operand, then the output's. The last vector of a row overlaps
    the previous one, so the output must not alias an operand.
    """
    emitter = _FormulaEmitter(operands, width, depth)
    with emitter.emit_loops():
        emitter.load_operands(Access.STREAM)
        result = formula(*emitter.values)
        result = result.astype(_get_storage_type(result.dtype))
        used_lanes = emit_shuffle(emitter.builder, range(width * depth), result.value)
        (emitter.starts[-1] + emitter.column * (depth * result.dtype.itemsize)).store(used_lanes)
    return emitter.compile()


@cache
def compile_fold(
    combine: Formula, start: Operand, terms: Operand, width: int, folds_lanes: bool = False
) -> int:
    """Compile `total = combine(total, term)`, from `start` and over a 2-D window of terms.

    The table's entries are those of `start`, the terms and the output, then (count, stride) for
    each axis of the window, then (0, stride) for the terms' columns. With `folds_lanes`, a row is
    one vector, whose lanes are finally combined into one output.
    """
    emitter = _FormulaEmitter((start, terms), width, 1, extra_entry_count=3)
    (outer_count, outer_stride), (inner_count, inner_stride), (_, stride) = emitter.entries[3:]
    builder, storage_type = emitter.builder, _get_storage_type(terms.dtype)
    element = get_element_type(storage_type)
    with emitter.emit_loops():
        emitter.load_operands(Access.STREAM, operand_count=1)
        total = cgutils.alloca_once_value(builder, emitter.values[0].value)
        column_stride = stride if terms.access == Access.STRIDED else terms.dtype.itemsize
        origin = emitter.starts[1] + emitter.column * column_stride
        with outer_count.emit_loop() as i, inner_count.emit_loop() as j:
            address = origin + i * outer_stride + j * inner_stride
            term = (
                _emit_gather(element, [address + stride * lane for lane in range(width)])
                if terms.access == Access.STRIDED
                else address.load(ir.VectorType(element, width))
            )
            previous = Lanes(builder, builder.load(total), start.dtype)
            next_term = Lanes(builder, term, storage_type).astype(terms.dtype)
            builder.store(combine(previous, next_term).value, total)
        result = Lanes(builder, builder.load(total), start.dtype)
        while folds_lanes and (count := result.value.type.count // 2):
            halves = (emit_shuffle(builder, range(i, i + count), result.value) for i in (0, count))
            result = combine(*(Lanes(builder, half, start.dtype) for half in halves))
        (emitter.starts[2] + emitter.column * start.dtype.itemsize).store(result.value)
    return emitter.compile()


class _FormulaEmitter(StageEmitter):
    """Emits a stage's loops, with each load in the outermost loop that fixes its address."""

    def __init__(
        self, operands: tuple[Operand, ...], width: int, depth: int, extra_entry_count: int = 0
    ) -> None:
        super().__init__(len(operands) + 1 + extra_entry_count)
        self.operands, self.width, self.depth = operands, width, depth
        self.column = Word(self.builder, I64(0))
        self.starts = [address for address, _ in self.entries]  # of the current row
        self.values: list[Any] = [
            _Table(start, operand.dtype, width) if operand.access == Access.TABLE else None
            for operand, start in zip(operands, self.starts, strict=False)
        ]

    @contextmanager
    def emit_loops(self) -> Iterator[None]:
        self.load_operands(Access.CONSTANT)
        loops = [self._emit_row_loop, self._emit_column_loop]
        # Column-major order lets LLVM hoist each channel's masks and shifts out of the row loop.
        if any(operand.access == Access.PER_COLUMN for operand in self.operands):
            loops.reverse()
        with loops[0](), loops[1]():
            yield

    @contextmanager
    def _emit_row_loop(self) -> Iterator[None]:
        with self.rows.emit_loop() as row:
            self.starts = [address + stride * row for address, stride in self.entries]
            self.load_operands(Access.PER_ROW)
            yield

    @contextmanager
    def _emit_column_loop(self) -> Iterator[None]:
        with self.columns.emit_loop(self.width) as self.column:
            self.load_operands(Access.PER_COLUMN)
            yield

    def load_operands(self, selected_access: Access, operand_count: int | None = None) -> None:
        builder, used_lane_count = self.builder, self.width * self.depth
        varies_by_column = selected_access in (Access.STREAM, Access.PER_COLUMN)
        width = self.width if varies_by_column else 1
        for i, (dtype, access, depth) in enumerate(self.operands[:operand_count]):
            if access != selected_access:
                continue
            storage_type = _get_storage_type(dtype)
            vector_type = ir.VectorType(get_element_type(storage_type), width * depth)
            if access == Access.CONSTANT:
                bits = builder.trunc(self.starts[i].value, ir.IntType(8 * dtype.itemsize))
                loaded = builder.bitcast(bits, vector_type)
            else:
                address = self.starts[i] + self.column * (depth * dtype.itemsize * varies_by_column)
                loaded = address.load(vector_type)
                if access == Access.STREAM:
                    _emit_prefetch(address, width * depth * dtype.itemsize)
            # Broadcast to a power-of-two lane count: LLVM compiles other counts slowly.
            lane_positions = (
                divmod(i % used_lane_count, self.depth)
                for i in range(1 << (used_lane_count - 1).bit_length())
            )
            indices = [
                position % width * depth + inner % depth for position, inner in lane_positions
            ]
            lanes = Lanes(builder, emit_shuffle(builder, indices, loaded), storage_type)
            self.values[i] = lanes.astype(dtype)


class _Table:
    """The value of an `Access.TABLE` operand: `table[codes]` emits loads of its storage type."""

    def __init__(self, address: Word, dtype: np.dtype, width: int) -> None:
        from acl_kernels import x86  # deferred: importing it initialises LLVM

        self.address, self.dtype = address, _get_storage_type(dtype)
        is_vectorised = (dtype.itemsize, width) == (1, MAX_LANE_COUNT)
        self.emit_look_up = x86.load_byte_table(address) if is_vectorised else None

    def __getitem__(self, codes: Lanes) -> Lanes:
        builder = codes.builder
        if self.emit_look_up:
            return Lanes(builder, self.emit_look_up(codes.value), self.dtype)
        lanes = (
            builder.extract_element(codes.value, I32(i)) for i in range(codes.value.type.count)
        )
        indices = (Word(builder, builder.zext(code, I64)) for code in lanes)
        addresses = [self.address + index * self.dtype.itemsize for index in indices]
        return Lanes(builder, _emit_gather(get_element_type(self.dtype), addresses), self.dtype)


def _get_storage_type(dtype: np.dtype) -> np.dtype:
    """Return the type to load and store. NumPy stores a bool in a byte, and LLVM in a bit."""
    if not dtype.isnative:
        raise TypeError(f"a compiled loop needs operands in native byte order; got {dtype.str}")
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype


def _emit_gather(element: ir.Type, addresses: list[Word]) -> ir.Value:
    vector = ir.VectorType(element, len(addresses))(None)
    for lane, address in enumerate(addresses):
        vector = address.builder.insert_element(vector, address.load(element), I32(lane))
    return vector


def _emit_prefetch(address: Word, size: int) -> None:
    """Prefetch the same bytes of the next page: hardware prefetchers stop at page boundaries."""
    if size < 4 * CACHE_LINE_SIZE:  # the hardware prefetcher suffices for a slower loop
        return
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
    function = cgutils.get_or_insert_function(address.builder.module, signature, "llvm.prefetch.p0")
    for offset in range(PAGE_SIZE, PAGE_SIZE + size, CACHE_LINE_SIZE):
        pointer = (address + offset).as_pointer(cgutils.int8_t)
        read_access, max_locality, data_cache = I32(0), I32(3), I32(1)
        address.builder.call(function, [pointer, read_access, max_locality, data_cache])
