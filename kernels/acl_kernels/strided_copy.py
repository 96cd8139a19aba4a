"""Copies between strided views whose contiguous rows are short, which NumPy does slowly."""

from functools import lru_cache

import numpy as np

from acl_kernels.broadcast import add_loop, copy_value
from acl_kernels.loop_nest import LoopNest, View
from acl_kernels.planner import Planner, Pointer
from acl_kernels.schedule import FIRST_INPUT, Schedule

MIN_BYTES_TO_COMPILE = 4096
_MAX_ROW_BYTES = 256  # NumPy's overhead for each row is negligible beyond this

type Integers = tuple[int, ...]


def copy_strided(target: np.ndarray, source: np.ndarray) -> None:
    """Do `target[...] = source` for views that do not overlap."""
    if (
        target.nbytes >= MIN_BYTES_TO_COMPILE
        and (source.shape, source.dtype) == (target.shape, target.dtype)
        and target.flags.writeable
        and (schedule := _plan_copy(target.shape, target.itemsize, source.strides, target.strides))
    ):
        schedule.run_unchecked(None, None, source, target)
    else:
        target[...] = source


@lru_cache(256)
def _plan_copy(shape: Integers, item_size: int, *strides: Integers) -> Schedule | None:
    """Return the schedule that copies its first input to its second; None if NumPy is as fast."""
    views = [
        View(Pointer(FIRST_INPUT + i, 0), [*each, 1], np.dtype(np.uint8))
        for i, each in enumerate(strides)
    ]
    nest = LoopNest((*shape, item_size), views)
    row = nest.pop_axis([1, 1])
    if row.strides != [1, 1] or not item_size < row.extent <= _MAX_ROW_BYTES:
        return None
    # An axis with a small stride in either view runs inside the others, to reuse cache lines.
    axes = [*sorted(nest.axes, key=lambda axis: -min(map(abs, axis.strides))), row]
    views = [view._replace(strides=[a.strides[i] for a in axes]) for i, view in enumerate(views)]
    planner = Planner()
    add_loop(planner, copy_value, [axis.extent for axis in axes], views)
    return planner.build_schedule(planner.allocate((), np.uint8))
