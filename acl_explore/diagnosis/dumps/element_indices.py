"""From the index or coordinates on each line to the flat index of each value."""

import math

import numpy as np

from acl_explore.core.errors import FormatError
from acl_explore.core.types.shapes import Shape, format_shape
from acl_explore.diagnosis.dumps.candidate import Candidate
from acl_explore.diagnosis.dumps.tensor_spec import TensorSpec


def is_sorted(rows: np.ndarray) -> bool:
    """Return whether the rows of a matrix are in non-decreasing lexicographic order."""
    return bool(np.all(np.lexsort(rows.T[::-1]) == np.arange(len(rows))))


def is_index_like(columns: np.ndarray, row_width: int, itemsize: int) -> bool:
    """Return whether unlabelled `columns` count lines, elements or bytes from 0 or 1."""
    if len(columns) < 2 or not is_integral(columns) or columns.min(axis=0).max() > 1:
        return False
    distinct = np.unique(columns, axis=0)
    if columns.shape[1] > 1:  # coordinates, of which the outermost may be incomplete
        grid_size = np.prod(np.ptp(distinct, axis=0) + 1)
        return 2 * len(distinct) > max(grid_size, len(columns))
    steps = np.diff(distinct[:, 0])
    is_periodic = np.array_equal(np.resize(distinct, columns.shape), columns)
    return (
        len(steps) > 0
        and (is_periodic or len(distinct) > 0.9 * len(columns) or _is_repeated(columns, distinct))
        and any(2 * np.sum(steps == n) >= len(steps) for n in (1, row_width, row_width * itemsize))
    )


def _is_repeated(columns: np.ndarray, distinct: np.ndarray) -> bool:
    return len(distinct) > 2 and np.array_equal(columns[: len(distinct)], distinct)


def is_integral(columns: np.ndarray) -> bool:
    return bool(np.all((columns >= 0) & (columns < 2**53) & (columns == np.floor(columns))))


def locate_rows(
    candidate: Candidate,
    coordinates: np.ndarray,
    widths: np.ndarray,
    base: int | None,
    spec: TensorSpec,
) -> None:
    """Order the tokens of `candidate` by `coordinates`, and set its indices if it is partial.

    Row i has `widths[i]` tokens. `base` is the first index (0 or 1), or None if the notation
    does not determine it.
    """
    try:
        starts = _compute_row_starts(coordinates.astype(np.int64), widths, base, spec)
        if starts is not None:
            offsets = np.arange(widths.sum()) - np.repeat(np.cumsum(widths) - widths, widths)
            assign_indices(candidate, np.repeat(starts, widths) + offsets, spec)
    except FormatError as error:
        candidate.error = str(error)


def assign_indices(candidate: Candidate, flat_indices: np.ndarray, spec: TensorSpec) -> None:
    """Sort and deduplicate the tokens of `candidate`, whose flat indices are `flat_indices`."""
    tokens_by_index: dict[int, str] = {}
    for index, token in zip(flat_indices.tolist(), candidate.tokens, strict=True):
        if tokens_by_index.setdefault(index, token) != token:
            raise FormatError(
                f"flat element {index} is both {tokens_by_index[index]} and {token}: "
                f"give the output of one run"
            )
    indices = sorted(tokens_by_index)
    candidate.tokens = [tokens_by_index[index] for index in indices]
    if indices[-1] == len(indices) - 1 and len(indices) >= (spec.element_count or 0):
        return
    if spec.shape is None:
        raise FormatError("the dump has only some elements, so the tensor's shape is needed")
    if indices[-1] >= math.prod(spec.shape):
        raise FormatError(f"element {indices[-1]} lies outside shape {format_shape(spec.shape)}")
    candidate.shape, candidate.indices = spec.shape, np.array(indices)


def ravel_coordinates(coordinates: np.ndarray, shape: Shape) -> np.ndarray:
    """Return flat indices. Missing leading coordinates are 0, and missing leading extents 1."""
    ndim = max(len(shape), coordinates.shape[1])
    padded = np.pad(coordinates, ((0, 0), (ndim - coordinates.shape[1], 0)))
    extents = (1,) * (ndim - len(shape)) + shape
    if (is_outside := np.any((padded >= extents) | (padded < 0), axis=1)).any():
        element = tuple(coordinates[is_outside.argmax()].tolist())
        raise FormatError(f"element {element} lies outside shape {format_shape(shape)}")
    return np.ravel_multi_index(tuple(padded.T), extents)


def _compute_row_starts(
    coordinates: np.ndarray, widths: np.ndarray, base: int | None, spec: TensorSpec
) -> np.ndarray | None:
    """Return the flat index of the first value of each row, or None to keep the line order."""
    is_complete = widths.sum() == spec.element_count
    width = int(widths.max())
    if len(widths) > 2 and widths[-1] > widths[:-1].max():
        raise FormatError("the last numbered row is longer than the others; is the text truncated?")
    if coordinates.shape[1] > 1:
        return _ravel_row_coordinates(coordinates, width, is_complete, base or 0, spec)
    indices = coordinates[:, 0]
    distinct = np.unique(indices)
    steps = np.diff(distinct)
    if is_complete:
        is_regular = np.array_equal(np.resize(distinct, len(indices)), indices) and (
            len(indices) % len(distinct) == 0 and len(set(steps)) <= 1
        )
        is_timestamp = (base is None or distinct[0] > 1) and is_sorted(coordinates)
        if is_regular or is_timestamp:
            return None
        base = min(int(distinct[0]), 1)
    elif distinct[0] == 0:
        base = 0
    elif base is None and distinct[0] == 1:
        if len(distinct) == len(indices) and len(set(steps)) <= 1:
            return None
        raise FormatError("the indices are incomplete and may count from 0 or 1; print out[i] = v")
    if width > 1 and len(distinct) == 1:
        return None if distinct[0] != base or len(indices) > 1 else np.zeros(1, np.int64)
    indices = indices - (base or 0)
    if width == 1 or steps.min() < widths[:-1].min(initial=width):
        if np.any(widths[:-1] != width):
            raise FormatError("the numbered rows have different lengths; is part of one missing?")
        return indices * width
    is_byte_offset = steps.min() == width * spec.itemsize
    return indices // spec.itemsize if is_byte_offset else indices


def _ravel_row_coordinates(
    coordinates: np.ndarray, width: int, is_complete: bool, base: int, spec: TensorSpec
) -> np.ndarray | None:
    relative = coordinates - coordinates.min(axis=0)
    extents = tuple((relative.max(axis=0) + 1).tolist())
    is_grid = math.prod(extents) == len(coordinates) == len(np.unique(relative, axis=0))
    grid, squeezed = (tuple(n for n in shape if n > 1) for shape in (extents, spec.shape or ()))
    is_transposed = is_grid and grid != squeezed and sorted(grid) == sorted(squeezed)
    is_in_order = is_sorted(coordinates) and len(np.unique(relative, axis=0)) == len(relative)
    if is_complete and is_in_order and not is_transposed:
        return None
    if spec.shape is None or (is_grid and math.prod(extents) * width > math.prod(spec.shape)):
        if is_grid and not coordinates.min(axis=0).any():
            return ravel_coordinates(relative, extents) * width
        raise FormatError("the coordinates do not cover a tensor, and do not fit a known shape")
    if is_complete and is_grid:
        if grid != squeezed[: len(grid)]:
            raise FormatError(
                f"the coordinates span {format_shape(extents)}, but the shape is "
                f"{format_shape(spec.shape)}; print them in the order of its axes"
            )
        return ravel_coordinates(relative, extents) * width
    count = coordinates.shape[1]
    for shape in (spec.shape, squeezed, (1,) * (count - len(spec.shape)) + spec.shape):
        if len(shape) >= count and math.prod(shape[count:]) == width:
            return ravel_coordinates(coordinates - base, shape[:count]) * width
    if width == 1 and count < len(spec.shape) and math.prod(spec.shape[:-count]) == 1:
        return ravel_coordinates(coordinates - base, spec.shape)
    raise FormatError(
        f"{count} coordinates and {width} values on a line do not fit shape "
        f"{format_shape(spec.shape)}; print the flat index, as in out[i] = v"
    )
