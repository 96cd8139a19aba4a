"""Splits a loop over strided N-D operands into the 2-D blocks that a stage covers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acl_kernels.planner import Calls, Planner, Pointer, enumerate_tasks, split_range
from acl_kernels.stage import MAX_LANE_COUNT, Access, Operand

_MAX_CALL_WORK = 1 << 16  # threads share the calls, so one call must be short
_MIN_CALL_WORK = 1 << 10  # below this, a call's own cost matters more than locality
_ONE_TASK = enumerate_tasks()


class View(NamedTuple):
    """An operand's first element, and its stride in bytes along each axis of the loop."""

    start: Pointer
    strides: Sequence[int]
    dtype: np.dtype
    access: Access | None = None  # None: it follows from the strides


def broadcast_view(planner: Planner, value: np.ndarray | np.generic, shape: Sequence[int]) -> View:
    """Return the view of an array or a NumPy scalar, with stride 0 along its broadcast axes."""
    strides = [0] * len(shape)
    for axis in range(-value.ndim, 0):
        if value.shape[axis] != 1:
            if -axis > len(shape) or value.shape[axis] != shape[axis]:
                raise ValueError(f"an operand of shape {value.shape} does not broadcast to {shape}")
            strides[axis] = value.strides[axis]
    access = Access.CONSTANT if isinstance(value, np.generic) else None
    return View(planner.locate(value), strides, value.dtype, access)


class Axis(NamedTuple):
    extent: int
    strides: list[int]  # of each view


class LoopNest:
    """The axes of a loop over `views`, outermost first. The last view is the output."""

    def __init__(self, shape: Sequence[int], views: Sequence[View]) -> None:
        self.views, self.axes = views, list[Axis]()
        for i, extent in enumerate(shape):
            if extent == 1:
                continue
            strides = [view.strides[i] for view in views]
            if self.axes and self.axes[-1].strides == [stride * extent for stride in strides]:
                extent *= self.axes.pop().extent
            self.axes.append(Axis(extent, strides))

    def pop_axis(self, sizes: Sequence[int | None]) -> Axis:
        """Remove and return the last axis if its strides are 0 or `sizes`, else an axis of 1.

        A size of None allows any stride.
        """
        if self.axes:
            pairs = zip(self.axes[-1].strides, sizes, strict=True)
            if all(size is None or stride in (0, size) for stride, size in pairs):
                return self.axes.pop()
        return Axis(1, [0] * len(self.views))

    def describe_operands(self, columns: Axis, depths: Sequence[int]) -> tuple[Operand, ...]:
        """Return how a stage accesses each view but the output."""
        return tuple(
            Operand(view.dtype, view.access or (Access.STREAM if stride else Access.PER_ROW), depth)
            for view, stride, depth in zip(self.views[:-1], columns.strides, depths, strict=False)
        )

    def split_calls(
        self, stage: int, columns: Axis, column_work: int, extra_entries: Sequence[Pointer] = ()
    ) -> tuple[int, Calls]:
        """Return the total work, and the calls that cover `columns` for every remaining axis."""
        axes = self.axes or [Axis(1, [0] * len(self.views))]
        extents, row_work = [axis.extent for axis in axes], columns.extent * column_work
        work, row_axis = math.prod(extents) * row_work, len(axes) - 1
        if row_axis == 0 and work <= _MAX_CALL_WORK:  # a single call, which is quick to plan
            pairs = zip(self.views, axes[0].strides, strict=True)
            entries = [*(view.start.advance(0, stride) for view, stride in pairs), *extra_entries]
            return work, Calls(stage, _ONE_TASK, extents[0], columns.extent, entries)
        if extents[row_axis] * row_work < _MIN_CALL_WORK:
            row_axis = max(reversed(range(len(axes))), key=extents.__getitem__)
        max_rows = _MAX_CALL_WORK // (math.prod(extents[row_axis + 1 :]) * row_work)
        row_starts, row_counts = split_range(extents[row_axis], max(1, max_rows))
        max_columns = max(1, _MAX_CALL_WORK // (column_work * MAX_LANE_COUNT)) * MAX_LANE_COUNT
        column_starts, column_counts = split_range(columns.extent, max_columns, MAX_LANE_COUNT)

        starts = [row_starts if i == row_axis else np.arange(n) for i, n in enumerate(extents)]
        starts.append(column_starts)
        grid = [
            (axis, indices.reshape(-1, *[1] * (len(axes) - i)))
            for i, (axis, indices) in enumerate(zip([*axes, columns], starts, strict=True))
            if len(indices) > 1
        ]
        entries = [
            view.start.advance(
                sum(axis.strides[i] * indices for axis, indices in grid if axis.strides[i]),
                axes[row_axis].strides[i],
            )
            for i, view in enumerate(self.views)
        ]
        rows = row_counts.reshape(-1, *[1] * (len(axes) - row_axis))
        tasks = enumerate_tasks(*map(len, starts))
        calls = Calls(stage, tasks, rows, column_counts, [*entries, *extra_entries])
        return work, calls
