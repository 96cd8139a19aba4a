"""Plans sums and maxima over pooling windows and axes. Each float sum has a specified order."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from acl_kernels.broadcast import apply_formula, copy_array
from acl_kernels.loop_nest import Axis, LoopNest, broadcast_view
from acl_kernels.planner import Planner, Pointer
from acl_kernels.schedule import ABSOLUTE
from acl_kernels.stage import (
    MAX_LANE_COUNT,
    Access,
    Formula,
    Operand,
    compile_fold,
    get_vector_width,
)
from acl_kernels.windows import Windows

_MAX_GATHER_WIDTH = 8  # also for float16, whose emulated arithmetic takes many registers
_MIN_BLOCK_DEPTH, _MAX_BLOCK_DEPTH = 4, 64  # terms
_MAX_BLOCK_WIDTH = 512  # elements
_MIN_ROW_LENGTH, _MAX_ROW_WIDTH = 16, 32  # elements; a shorter row is gathered across rows


def add_term(total: Any, term: Any) -> Any:
    return total + term.astype(total.dtype)


def select_maximum(maximum: Any, term: Any) -> Any:
    """FMAX: NaN propagates, and 0 is greater than -0."""
    if term.dtype.kind != "f":
        return np.maximum(maximum, term)
    replaces_negative_zero = (term == maximum) & (np.copysign(1, maximum) < 0)
    return np.where((term > maximum) | np.isnan(term) | replaces_negative_zero, term, maximum)


def select_greater(maximum: Any, term: Any) -> Any:
    """`if (term > maximum) maximum = term`, which skips NaN."""
    return np.where(term > maximum, term, maximum)


def _get_identity(combine: Formula, dtype: np.dtype) -> np.generic:
    """Integers are summed in int32. The maximum of no terms is −∞, or the minimum code."""
    if combine is add_term:
        return dtype.type(0) if dtype.kind == "f" else np.int32(0)  # type: ignore[no-any-return]
    return dtype.type(-np.inf if dtype.kind == "f" else np.iinfo(dtype).min)  # type: ignore[no-any-return]


def _get_partial_identity(combine: Formula, dtype: np.dtype, term_count: int) -> np.generic:
    """A short sum of 8-bit codes fits in int16, which takes half the instructions."""
    fits_int16 = combine is add_term and dtype.itemsize == 1 and term_count <= 128
    return np.int16(0) if fits_int16 else _get_identity(combine, dtype)


def _add_fold(
    planner: Planner,
    combine: Formula,
    start: Any,
    first_terms: np.ndarray,
    window: Sequence[tuple[int, int]],
    out: np.ndarray,
) -> None:
    """Plan `out` = the fold of a window at each of `first_terms`, given as two (count, stride)."""
    views = [broadcast_view(planner, value, out.shape) for value in (start, first_terms, out)]
    nest = LoopNest(out.shape, views)
    columns = nest.pop_axis([start.itemsize, None, out.itemsize])
    initial, terms = nest.describe_operands(columns, (1, 1))
    is_gathered = columns.strides[1] != first_terms.itemsize
    terms = terms._replace(access=Access.STRIDED if is_gathered else Access.STREAM)
    max_width = _MAX_GATHER_WIDTH if is_gathered or out.dtype == np.float16 else MAX_LANE_COUNT
    stage = compile_fold(combine, initial, terms, get_vector_width(columns.extent, max_width))
    entries = [Pointer(ABSOLUTE, *pair) for pair in (*window, (0, columns.strides[1]))]
    term_count = max(1, math.prod(count for count, _ in window))
    planner.add_pass(*nest.split_calls(stage, columns, term_count, entries))


def fold_windows(
    planner: Planner, x: np.ndarray, combine: Formula, windows: Windows, start: Any = None
) -> np.ndarray:
    """Plan the fold of each 2-D window's elements in row-major order, excluding padding."""
    x, w = x.reshape(windows.input_shape, copy=False), windows
    start = _get_identity(combine, x.dtype) if start is None else start
    if x.dtype.kind != "f" and min(*w.kernel, w.extent[1]) > 1:
        # Integer folds are associative, and one axis at a time takes fewer steps.
        first, second = split_window_axes(w)
        partial_start = _get_partial_identity(combine, x.dtype, w.kernel[0])
        x = fold_windows(planner, x, combine, first, partial_start)
        return fold_windows(planner, x, combine, second)
    out = planner.allocate((w.batch, *w.extent, w.channels), start.dtype)
    for rows, columns in product(_find_regions(w, 0), _find_regions(w, 1)):
        window = (rows.tap_count, x.strides[1]), (columns.tap_count, x.strides[2])
        first_terms = x[:, rows.first_inputs, columns.first_inputs]
        _add_fold(
            planner, combine, start, first_terms, window, out[:, rows.outputs, columns.outputs]
        )
    return out


def split_window_axes(w: Windows) -> tuple[Windows, Windows]:
    """Return the windows that reduce each column of a 2-D window, and those that then follow."""
    size = w.extent[0], w.size[1]
    (height, width), (stride_y, stride_x), (top, left) = w.kernel, w.stride, w.before
    return (
        replace(w, kernel=(height, 1), stride=(stride_y, 1), before=(top, 0), extent=size),
        replace(w, kernel=(1, width), stride=(1, stride_x), before=(0, left), size=size),
    )


class _Region(NamedTuple):
    """Consecutive outputs along one axis, whose windows have the same taps inside the image."""

    outputs: slice
    first_inputs: slice
    tap_count: int


def _find_regions(windows: Windows, axis: int) -> Iterator[_Region]:
    stride, kernel = windows.stride[axis], windows.kernel[axis]
    origins = np.arange(windows.extent[axis]) * stride - windows.before[axis]
    first_taps, stop_taps = ((edge - origins).clip(0, kernel) for edge in (0, windows.size[axis]))
    changes = np.flatnonzero(np.diff(first_taps) | np.diff(stop_taps)) + 1
    for first, stop in pairwise([0, *changes.tolist(), len(origins)]):
        tap, count = first_taps[first], int(stop_taps[first] - first_taps[first])
        inputs = slice(origins[first] + tap, origins[stop - 1] + tap + 1, stride)
        yield _Region(slice(first, stop), inputs if count else slice(1), count)


def fold_axes(
    planner: Planner, x: np.ndarray, combine: Formula, axes: tuple[int, ...], lanes: int = 1
) -> np.ndarray:
    """Plan the fold over `axes` in index order, keeping them with length 1.

    A float sum of rows in 4 or 16 `lanes` (8 in float16) models a vector loop: each lane has its
    own sum, the lanes are added pairwise, and the scalar tail is then added in order.
    """
    reduced = sorted(axis % x.ndim for axis in axes)
    earlier = [axis for axis in range(reduced[-1]) if axis not in reduced]
    later = range(reduced[-1] + 1, x.ndim)
    sizes = [math.prod(x.shape[axis] for axis in part) for part in (earlier, reduced, later)]
    terms = x.transpose(*earlier, *reduced, *later)
    terms = (terms if terms.flags.c_contiguous else copy_array(planner, terms)).reshape(sizes)
    start = _get_identity(combine, x.dtype)
    if x.dtype.kind != "f":
        total = _fold_integers(planner, combine, start, terms)
    elif sizes[2] == 1 and 1 < lanes <= sizes[1]:
        total = _sum_in_lanes(planner, start, terms, lanes)
    else:
        total = _fold_in_order(planner, combine, start, terms)
    return total.reshape([1 if axis in reduced else n for axis, n in enumerate(x.shape)])


def _fold_in_order(planner: Planner, combine: Formula, start: Any, x: np.ndarray) -> np.ndarray:
    """Plan the fold of `x` along its second-last axis."""
    if not x.shape[-2]:
        return start  # type: ignore[no-any-return]
    out = planner.allocate((*x.shape[:-2], x.shape[-1]), start.dtype)
    _add_fold(planner, combine, start, x[..., 0, :], [(1, 0), (x.shape[-2], x.strides[-2])], out)
    return out


def _fold_integers(planner: Planner, combine: Formula, start: Any, x: np.ndarray) -> np.ndarray:
    """Fold blocks of joined rows first, which fill the vectors."""
    batch, count, width = x.shape
    if width == 1 and count >= _MIN_ROW_LENGTH and isinstance(start, np.generic):
        return _fold_integer_rows(planner, combine, start, x)
    joined = min(MAX_LANE_COUNT // math.gcd(width, MAX_LANE_COUNT), -(-_MAX_BLOCK_WIDTH // width))
    depth = min(count // joined, _MAX_BLOCK_DEPTH)
    identity = _get_partial_identity(combine, x.dtype, depth)
    if depth < _MIN_BLOCK_DEPTH or (depth == count and identity.dtype == start.dtype):
        return _fold_in_order(planner, combine, start, x)
    used = count - count % (depth * joined)
    blocks = x[:, :used].reshape(batch, -1, depth, joined * width, copy=False)
    partial_totals = _fold_in_order(planner, combine, identity, blocks).reshape(batch, -1, width)
    total = _fold_integers(planner, combine, start, partial_totals)
    return _fold_integers(planner, combine, total, x[:, used:])


def _fold_integer_rows(planner: Planner, combine: Formula, start: Any, x: np.ndarray) -> np.ndarray:
    """Plan the fold of each contiguous row's whole vectors, then of its tail."""
    (batch, count, _), width = x.shape, min(_MAX_ROW_WIDTH, 1 << x.shape[1].bit_length() - 1)
    out = planner.allocate((batch, 1), start.dtype)
    views = [broadcast_view(planner, value, out.shape) for value in (start, x[:, 0], out)]
    operands = Operand(start.dtype, Access.CONSTANT), Operand(x.dtype, Access.STREAM)
    stage = compile_fold(combine, *operands, width, folds_lanes=True)
    entries = [
        Pointer(ABSOLUTE, *pair) for pair in ((1, 0), (count // width, width * x.itemsize), (0, 0))
    ]
    nest, vector = LoopNest(out.shape, views), Axis(width, [0, 0, 0])
    planner.add_pass(*nest.split_calls(stage, vector, count // width, entries))
    return _fold_in_order(planner, combine, out, x[:, count - count % width :])


def _sum_in_lanes(planner: Planner, start: np.generic, x: np.ndarray, lanes: int) -> np.ndarray:
    used = x.shape[1] - x.shape[1] % lanes
    vectors = x[:, :used].reshape(len(x), -1, lanes, copy=False)
    sums = _fold_in_order(planner, add_term, start, vectors)
    while sums.shape[1] > 1:
        distance = 4 if sums.shape[1] > 4 and x.dtype == np.float32 else 1  # registers, then lanes
        a, b = np.moveaxis(sums.reshape(len(x), -1, 2, distance), 2, 0)
        sums = apply_formula(planner, add_term, (a, b), a.shape).reshape(len(x), -1)
    return _fold_in_order(planner, add_term, sums, x[:, used:])
