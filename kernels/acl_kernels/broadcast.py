"""Plans formulas over whole arrays, broadcasting their operands without copying them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from acl_kernels.loop_nest import LoopNest, View, broadcast_view
from acl_kernels.planner import Planner
from acl_kernels.stage import (
    MAX_LANE_COUNT,
    Access,
    Formula,
    compile_stage,
    get_result_type,
    get_vector_width,
)

_MIN_COLUMN_COUNT = 16  # a shorter last axis would leave a vector nearly empty
_SCALAR_LOOK_UP_WIDTH = 8
_MAX_SIZE_TO_FILL = 1 << 16  # filling all of a smaller array costs less than planning its borders


def apply_formula(
    planner: Planner, formula: Formula, operands: Sequence[Any], shape: tuple[int, ...]
) -> np.ndarray:
    """Plan `formula(*operands)` as a new array of `shape`. An operand may be a NumPy scalar."""
    out = planner.allocate(shape, get_result_type(formula, tuple(x.dtype for x in operands)))
    assign_formula(planner, formula, operands, out)
    return out


def assign_formula(
    planner: Planner, formula: Formula, operands: Sequence[Any], out: np.ndarray
) -> None:
    """Plan `out[...] = formula(*operands)`. No operand may overlap `out`."""
    dtype = get_result_type(formula, tuple(x.dtype for x in operands))
    if dtype != out.dtype:
        raise ValueError(f"the formula gives {dtype}, but its output holds {out.dtype}")
    views = [broadcast_view(planner, value, out.shape) for value in (*operands, out)]
    add_loop(planner, formula, out.shape, views)


def add_loop(
    planner: Planner,
    formula: Formula,
    shape: Sequence[int],
    views: Sequence[View],
    max_width: int = MAX_LANE_COUNT,
) -> None:
    """Plan the loop that stores `formula` of the other views in the last view."""
    if 0 in shape:
        return
    nest, sizes = LoopNest(shape, views), [view.dtype.itemsize for view in views]
    columns, depths = nest.pop_axis(sizes), [1] * len(views)
    if 1 < columns.extent < _MIN_COLUMN_COUNT:  # the last axis becomes the depth of a column
        merged_depths = [columns.extent if stride else 1 for stride in columns.strides]
        outer = nest.pop_axis([n * size for n, size in zip(merged_depths, sizes, strict=True)])
        if outer.extent > 1:
            columns, depths = outer, merged_depths
    width = get_vector_width(columns.extent, max(1, max_width // depths[-1]))
    stage = compile_stage(formula, nest.describe_operands(columns, depths), width, depths[-1])
    planner.add_pass(*nest.split_calls(stage, columns, depths[-1]))


def copy_value(x: Any) -> Any:
    return x


def convert_value(x: Any, example: Any) -> Any:
    return x.astype(example.dtype)


def copy_array(planner: Planner, view: np.ndarray) -> np.ndarray:
    """Plan a copy of `view` in C order."""
    return apply_formula(planner, copy_value, [view], view.shape)


def pad_array(
    planner: Planner,
    x: np.ndarray,
    padding: Sequence[Sequence[int]],
    fill: np.generic,
    shift: np.generic | None = None,
) -> np.ndarray:
    """Plan x + `shift` in the type of `fill`, with (before, after) elements of it on each axis."""
    shape = tuple(length + sum(pair) for length, pair in zip(x.shape, padding, strict=True))
    interior = out = planner.allocate(shape, fill.dtype)
    if is_small := x.size < out.size <= _MAX_SIZE_TO_FILL:
        assign_formula(planner, copy_value, [fill], out)
    for axis, (before, _) in enumerate(padding):
        outer, stop = (slice(None),) * axis, before + x.shape[axis]
        for border in interior[*outer, :before], interior[*outer, stop:]:
            if border.size and not is_small:
                assign_formula(planner, copy_value, [fill], border)
        interior = interior[*outer, before:stop]
    formula, parameter = (_shift_value, shift) if shift else (convert_value, fill)
    assign_formula(planner, formula, [x, parameter], interior)
    return out


def _shift_value(x: Any, shift: Any) -> Any:
    return convert_value(x, shift) + shift


def concatenate(planner: Planner, axis: int, *arrays: np.ndarray) -> np.ndarray:
    """Plan `np.concatenate(arrays, axis)`."""
    shape, stops = list(arrays[0].shape), np.cumsum([array.shape[axis] for array in arrays])
    shape[axis] = int(stops[-1])
    out = planner.allocate(tuple(shape), np.result_type(*arrays))
    for array, section in zip(arrays, np.split(out, stops[:-1], axis), strict=True):
        assign_formula(planner, convert_value, [array, out.dtype.type(0)], section)
    return out


def look_up(planner: Planner, table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Plan `table[codes]`, for 256 entries indexed by bit pattern (-128 follows 127)."""
    if table.shape != (256,) or not table.flags.c_contiguous or codes.itemsize != 1:
        raise ValueError(
            "table must be contiguous with shape (256,), and codes must be 8-bit; "
            f"got {table.shape} and {codes.dtype}"
        )
    out = planner.allocate(codes.shape, table.dtype)
    entries = View(planner.locate(table), [0] * out.ndim, table.dtype, Access.TABLE)
    views = [entries, *(broadcast_view(planner, array, out.shape) for array in (codes, out))]
    max_width = MAX_LANE_COUNT if table.itemsize == 1 else _SCALAR_LOOK_UP_WIDTH
    add_loop(planner, _get_entries, out.shape, views, max_width)
    return out


def _get_entries(table: Any, codes: Any) -> Any:
    return table[codes]
