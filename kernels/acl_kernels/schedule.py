"""A Schedule: a list of stage calls, planned once for some shapes and run by one compiled loop.

A call is a record of int64 words: (operand count, stage, rows, columns), then (buffer, offset,
stride) for each operand. The buffers are each thread's scratch, the workspace, the output and the
inputs, in that order.
"""

import threading
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from acl_kernels import memory, threads
from acl_kernels.emitter import I64, STAGE_TYPE
from acl_kernels.jit import kernel
from acl_kernels.memory import allocate_aligned, load_word

ABSOLUTE, SCRATCH, WORKSPACE, OUTPUT, FIRST_INPUT = range(-1, 4)  # buffer indices
HEADER_SIZE, MAX_OPERAND_COUNT = 4, 224  # words; the operand table then fits a stack page
SCRATCH_SIZE = 1 << 18  # bytes
_MAX_KEPT_WORKSPACE = 1 << 25  # bytes


class Pass(NamedTuple):
    """Calls in tasks that are independent of each other, so they may run on different threads."""

    records: np.ndarray  # [call, word]
    task_starts: np.ndarray  # the index of each task's first call, then the number of calls
    work: int  # in the units of threads.py


class _ThreadMemory(threading.local):
    """Kept between runs: a new page costs more in its page fault than in the arithmetic."""

    def __init__(self) -> None:
        self.scratch = allocate_aligned((SCRATCH_SIZE,), np.uint8)
        self.workspace = self.scratch[:0]

    def reserve_workspace(self, size: int) -> np.ndarray:
        if size > _MAX_KEPT_WORKSPACE:
            return allocate_aligned((size,), np.uint8)
        if size > len(self.workspace):
            self.workspace = allocate_aligned((1 << size.bit_length(),), np.uint8)
        return self.workspace


_thread_memory = _ThreadMemory()

# Once a block this large has been freed, glibc stops returning smaller ones to the system
# (mallopt(3), "dynamic mmap threshold"), so the outputs of repeated runs cause no page faults.
np.empty(30 << 20, np.uint8)


class Schedule:
    """Runs `passes` in order, on arrays with the shapes and types of `inputs` and `output`."""

    def __init__(
        self,
        passes: Sequence[Pass],
        inputs: Sequence[np.ndarray],
        output: np.ndarray,
        workspace_size: int,
        constants: object,
    ) -> None:
        self.shape, self.dtype, self.workspace_size = output.shape, output.dtype, workspace_size
        self.input_types = [array.dtype for array in inputs]
        # `_run_calls` compares these words with each run's inputs; the passes' records follow them.
        layouts = [len(inputs), id(np.ndarray)]
        for array in inputs:
            layouts += id(array.dtype), array.ndim, *array.shape
        sections = [np.array(layouts, np.int64), *(each.records.ravel() for each in passes)]
        self._words = np.concatenate(sections)
        self._constants = constants  # the records hold their addresses
        self._layouts = self._words.ctypes.data
        _, *starts = accumulate((section.nbytes for section in sections), initial=self._layouts)
        self._tasks = [
            (start + task_starts * records.strides[0], work)
            for start, (records, task_starts, work) in zip(starts, passes, strict=False)
        ]
        self._first, self._stop = starts[0], starts[-1]
        self._work = sum(each.work for each in passes)
        self._is_short = self._work < 2 * threads.MIN_WORK_PER_THREAD  # for any number of threads
        self._run_calls = _compile_driver()

    def run(self, inputs: tuple[Any, ...]) -> np.ndarray | None:
        """Return the output, or None unless `inputs` are C-contiguous and of the planned layout."""
        out, local = np.empty(self.shape, self.dtype), _thread_memory
        size = self.workspace_size  # if it is 0, no call reads the workspace
        buffers = (local.scratch, size and local.reserve_workspace(size), out) + inputs  # noqa: RUF005
        # A single chunk runs in the same compiled call that checks the inputs.
        stop = self._stop if self._is_short or threads.is_single_chunk(self._work) else 0
        if not self._run_calls(self._first, stop, id(buffers), self._layouts):
            return None
        if not stop:
            self.run_unchecked(*buffers[WORKSPACE:])
        return out

    def run_equivalent(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Run on contiguous `inputs` whose dtypes equal the planned ones, as other objects may."""
        pairs = zip(inputs, self.input_types, strict=True)
        out = self.run(tuple([x if x.dtype is dtype else x.view(dtype) for x, dtype in pairs]))
        assert out is not None
        return out

    def run_unchecked(self, *buffers: Any) -> None:
        """Run on the workspace, the output and the inputs, without checking their layouts."""
        for addresses, work in self._tasks:
            threads.run_parallel_task(_run_tasks, len(addresses) - 1, work, addresses, buffers)


def _run_tasks(first: int, stop: int, addresses: np.ndarray, shared: tuple[Any, ...]) -> None:
    buffers = (_thread_memory.scratch, *shared)
    _compile_driver()(addresses.item(first), addresses.item(stop), id(buffers), 0)


@cache
def _compile_driver() -> Callable[[int, int, int, int], bool]:
    """Return the entry point of `_run_calls`, which skips the dispatch on argument types."""
    return _run_calls.compile((types.int64,) * 4)  # type: ignore[no-any-return]


@kernel(_nrt=False)
def _run_calls(call: int, stop: int, buffers: int, layouts: int) -> bool:
    """Run the records from address `call` to `stop`, on the tuple whose `id` is `buffers`.

    Unless `layouts` is 0, first compare the inputs with the layouts at that address.
    """
    items = buffers + memory.ITEMS_FIELD
    if layouts:
        input_count, array_type, layout = load_word(layouts), load_word(layouts + 8), layouts + 16
        if load_word(buffers + memory.LENGTH_FIELD) != FIRST_INPUT + input_count:
            return False
        for i in range(FIRST_INPUT, FIRST_INPUT + input_count):
            array, rank = load_word(items + 8 * i), load_word(layout + 8)
            if (
                load_word(array + memory.TYPE_FIELD) != array_type
                or load_word(array + memory.DTYPE_FIELD) != load_word(layout)
                or load_word(array + memory.RANK_FIELD) & 0xFFFF_FFFF != rank  # a C int
                or not load_word(array + memory.FLAGS_FIELD) & memory.C_CONTIGUOUS_FLAG
            ):
                return False
            shape, layout = load_word(array + memory.SHAPE_FIELD), layout + 16
            for axis in range(rank):
                if load_word(shape + 8 * axis) != load_word(layout):
                    return False
                layout += 8

    table = _allocate_table()
    while call < stop:
        operand = call + 8 * HEADER_SIZE
        for i in range(load_word(call)):
            buffer, address = load_word(operand), load_word(operand + 8)
            if buffer != ABSOLUTE:
                address += load_word(load_word(items + 8 * buffer) + memory.DATA_FIELD)
            table[2 * i], table[2 * i + 1] = address, load_word(operand + 16)
            operand += 24
        _call_stage(load_word(call + 8), table, load_word(call + 16), load_word(call + 24))
        call = operand
    return True


def _define_allocate_table(_: Any) -> Any:
    def emit(_context: Any, builder: ir.IRBuilder, *_: Any) -> ir.Value:
        return builder.alloca(I64, 2 * MAX_OPERAND_COUNT)

    return types.CPointer(types.int64)(), emit


def _define_call_stage(_: Any, address: Any, table: Any, rows: Any, columns: Any) -> Any:
    def emit(_context: Any, builder: ir.IRBuilder, _signature: Any, arguments: Any) -> None:
        builder.call(builder.inttoptr(arguments[0], STAGE_TYPE.as_pointer()), arguments[1:])

    return types.void(types.int64, table, types.int64, types.int64), emit


_allocate_table: Any = intrinsic(_define_allocate_table)
_call_stage: Any = intrinsic(_define_call_stage)
