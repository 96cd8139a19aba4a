"""Plans a Schedule on placeholders: uninitialised arrays, whose views give offsets and strides."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from acl_kernels.memory import CACHE_LINE_SIZE
from acl_kernels.schedule import (
    ABSOLUTE,
    FIRST_INPUT,
    MAX_OPERAND_COUNT,
    OUTPUT,
    WORKSPACE,
    Pass,
    Schedule,
)

MAX_OVERRUN = CACHE_LINE_SIZE  # bytes past the end of an intermediate array that a stage may read
_FIRST_INTERMEDIATE = 1 << 16  # a buffer index, until `build_schedule` assigns the final one


class Pointer(NamedTuple):
    """A stage's table entry. The offset and stride are integers, or arrays with one per call."""

    buffer: int
    offset: Any
    stride: Any = 0

    def advance(self, size: Any, stride: Any = 0) -> Pointer:
        return Pointer(self.buffer, self.offset + size, stride)


class Calls(NamedTuple):
    """Calls of one stage. The fields broadcast to the shape of `task`, an index for each call."""

    stage: int
    task: np.ndarray
    rows: Any
    columns: Any
    entries: Sequence[Pointer]


class Planner:
    """Collects buffers and passes. A pass finishes before the next one starts."""

    def __init__(self) -> None:
        self._memory = np.empty(0, np.uint8)
        self._inputs: list[np.ndarray] = []
        self._intermediates: list[np.ndarray] = []
        self._buffer_indices: dict[int, int] = {}  # by the id of the placeholder's base
        self._constants: list[np.ndarray] = []
        self._passes: list[tuple[int, Sequence[Calls]]] = []

    def add_input(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """Return the placeholder of the schedule's next input."""
        return self._add_buffer(self._inputs, FIRST_INPUT, shape, dtype)

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """Return the placeholder of an intermediate array, or of the output."""
        return self._add_buffer(self._intermediates, _FIRST_INTERMEDIATE, shape, dtype)

    def _add_buffer(
        self, buffers: list[np.ndarray], first: int, shape: tuple[int, ...], dtype: DTypeLike
    ) -> np.ndarray:
        """The placeholders share their untouched memory, but each has its own `base`."""
        count = math.prod(shape)
        if (size := count * np.dtype(dtype).itemsize) > len(self._memory):
            self._memory = np.empty(size, np.uint8)
        array = np.frombuffer(self._memory.data, dtype, count).reshape(shape)
        self._buffer_indices[id(array.base)] = first + len(buffers)
        buffers.append(array)
        return array

    def locate(self, value: np.ndarray | np.generic) -> Pointer:
        """Return the start of a placeholder's view or of a constant array, or a scalar's bits."""
        if isinstance(value, np.generic):
            return Pointer(ABSOLUTE, int.from_bytes(value.tobytes(), "little", signed=True))
        owner = value.base
        if owner is None or id(owner) not in self._buffer_indices:
            self._constants.append(value)
            return Pointer(ABSOLUTE, value.ctypes.data)
        is_whole = value.size == owner.size and value.flags.c_contiguous
        offset = 0 if is_whole else value.ctypes.data - owner.ctypes.data
        return Pointer(self._buffer_indices[id(owner)], offset)

    def is_whole_intermediate(self, view: np.ndarray) -> bool:
        """Return whether `view` is all of an allocated array, in C order."""
        index = self.locate(view).buffer - _FIRST_INTERMEDIATE
        is_whole = index >= 0 and view.nbytes == self._intermediates[index].nbytes
        return is_whole and view.flags.c_contiguous

    def add_pass(self, work: int, *groups: Calls) -> None:
        """Append the calls of `groups`. A task's calls run on one thread, in the groups' order."""
        self._passes.append((work, groups))

    def build_schedule(self, output: np.ndarray) -> Schedule:
        """Return the schedule that computes `output`, for which `is_whole_intermediate` holds."""
        size, starts = 0, {self.locate(output).buffer: (OUTPUT, 0)}
        for index, array in enumerate(self._intermediates, _FIRST_INTERMEDIATE):
            if index not in starts:
                starts[index] = WORKSPACE, size
                size += round_up(array.nbytes, CACHE_LINE_SIZE)
        passes = [_encode_pass(work, groups, starts) for work, groups in self._passes]
        return Schedule(passes, self._inputs, output, size and size + MAX_OVERRUN, self._constants)


def _encode_pass(work: int, groups: Sequence[Calls], starts: Mapping[int, tuple[int, int]]) -> Pass:
    """`starts` has the final buffer and offset of each intermediate array."""
    operand_count, sections = max(len(calls.entries) for calls in groups), []
    if operand_count > MAX_OPERAND_COUNT:
        raise ValueError(f"a stage has {operand_count} operands; the limit is {MAX_OPERAND_COUNT}")
    for calls in groups:
        fields: list[Any] = [operand_count, calls.stage, calls.rows, calls.columns]
        for buffer, offset, stride in calls.entries:
            buffer, start = starts.get(buffer, (buffer, 0))
            fields += buffer, start + offset if start else offset, stride
        fields += [ABSOLUTE, 0, 0] * (operand_count - len(calls.entries))
        sections.append(_stack_fields(fields, calls.task.shape))
    if len(groups) == 1:  # a group has one call for each task, unless it shares the pass
        return Pass(sections[0], np.arange(len(sections[0]) + 1), work)
    tasks = np.concatenate([calls.task.ravel() for calls in groups])
    order = np.argsort(tasks, kind="stable")
    tasks = tasks[order]
    task_starts = np.concatenate([[0], np.flatnonzero(tasks[1:] != tasks[:-1]) + 1, [len(tasks)]])
    return Pass(np.concatenate(sections)[order], task_starts, work)


def _stack_fields(fields: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    """Return [call, field], for fields that broadcast to `shape`."""
    if not shape:
        return np.array([fields], np.int64)
    records = np.empty((*shape, len(fields)), np.int64)
    records[...] = [0 if type(field) is np.ndarray else field for field in fields]
    for i, field in enumerate(fields):
        if type(field) is np.ndarray:
            records[..., i] = field
    return records.reshape(-1, len(fields))


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def split_range(count: int, size: int, min_size: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and lengths of spans of `size`. A last one under `min_size` is merged."""
    starts = np.arange(0, max(count - min_size + 1, 1), size)
    lengths = np.full(len(starts), size)
    lengths[-1] = count - starts[-1]
    return starts, lengths


def enumerate_tasks(*shape: int) -> np.ndarray:
    """Return consecutive task indices, as an array of `shape`."""
    return np.arange(math.prod(shape)).reshape(shape)


def run_once(plan: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
    """Compute `plan(planner, *arguments)` on real arrays. The other arguments must be hashable."""
    arrays = [np.asarray(a, order="C") for a in arguments if isinstance(a, np.ndarray)]
    return _build_schedule(plan, *map(_get_key, arguments)).run_equivalent(arrays)


class _Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    content: bytes | None  # of a scalar, whose value would not distinguish 0 from -0


def _get_key(argument: Any) -> Hashable:
    if isinstance(argument, np.ndarray):
        return _Layout(argument.shape, argument.dtype, None)
    is_scalar = isinstance(argument, np.generic)
    return _Layout((), argument.dtype, argument.tobytes()) if is_scalar else argument


@lru_cache(256)
def _build_schedule(plan: Callable[..., np.ndarray], *keys: Hashable) -> Schedule:
    planner = Planner()

    def restore_argument(key: Hashable) -> Any:
        if not isinstance(key, _Layout):
            return key
        if key.content is None:
            return planner.add_input(key.shape, key.dtype)
        return np.frombuffer(key.content, key.dtype)[0]

    return planner.build_schedule(plan(planner, *map(restore_argument, keys)))
