"""Separates the data columns of a numeric table from its header, index and timestamp columns."""

import re

import numpy as np

from acl_explore.core.errors import FormatError
from acl_explore.diagnosis.dumps.candidate import Role, classify_label
from acl_explore.diagnosis.dumps.element_indices import is_index_like, is_integral, is_sorted
from acl_explore.diagnosis.dumps.number_parser import (
    NUMBER,
    is_hexadecimal,
    is_numbering,
    parse_floats,
)
from acl_explore.diagnosis.dumps.tensor_spec import TensorSpec

INDEX_WORDS = r"i|j|k|n|h|w|c|id|idx|index|element|elem|at|pos|row|col|column|batch|ch|channel"
MAX_INDEX_COLUMNS = 7

type Rows = list[list[str]]


def parse_columns(rows: Rows, start: int, stop: int | None = None) -> np.ndarray:
    """Return columns `start` to `stop` (by default, one column) as a float64 matrix."""
    stop = start + 1 if stop is None else stop
    tokens = [token for row in rows for token in row[start : stop or None]]
    return parse_floats(tokens).reshape(len(rows), -1)


def is_outside_type(values: np.ndarray, spec: TensorSpec) -> bool:
    """Return whether some of `values` cannot be integers of the tensor's width."""
    limit = 256**spec.itemsize
    return spec.is_integer and bool(np.any((values >= limit) | (values != np.floor(values))))


def is_header_row(rows: Rows, spec: TensorSpec) -> bool:
    """Return whether the first row has column numbers, the shape or the element count."""
    first, remaining_count = rows[0], sum(map(len, rows[1:]))
    index_column_count = len(rows[1]) - len(first) if len(rows) > 2 else 0
    if index_column_count > 0 and (
        first == ["0"] or (index_column_count == 1 and is_numbering(first))
    ):
        return True
    if not remaining_count or remaining_count + len(first) == spec.element_count:
        return False
    if is_numbering(first) and len(rows[1]) - len(first) in (0, 1):
        return remaining_count == spec.element_count or len(rows[1]) > len(first) or len(first) > 3
    is_shape = len(first) <= MAX_INDEX_COLUMNS and np.prod(parse_floats(first)) == remaining_count
    return bool(is_shape) and remaining_count == spec.element_count


def check_header(header: str, rows: Rows) -> None:
    """Raise FormatError if `header` shows that `rows` have only indices or permuted columns."""
    names = re.findall(r"[^\s,;|]+", header)
    if names[:1] in (["index"], ["idx"]) and all(len(row) == 1 for row in rows):
        raise FormatError(f"the table has only the column {names[0]!r}, and no values")
    matches = [m for name in names if (m := re.fullmatch(r"([a-z_]+)([0-9]{1,9})", name))]
    numbers = [int(match[2]) for match in matches]
    is_series = len({match[1] for match in matches}) == 1 and len(matches) == len(rows[0])
    if is_series and numbers != sorted(numbers):
        raise FormatError(f"the columns {header[:60]!r} are not in ascending order; sort them")


def classify_named_columns(
    header: str, rows: Rows, spec: TensorSpec
) -> tuple[list[int], dict[str, list[int]]] | None:
    """Return the index columns and the data columns by label, or None if `header` names neither."""
    separator = r"[,;|\t]" if re.search(r"[,;|\t]", header) else r"\s+"
    names = [name.strip() for name in re.split(separator, header.strip(" |").rstrip(",;\t"))]
    width = len(rows[0])
    names = names[-width:] if not any(names[:-width]) else names
    names = [""] * (len(names) == width - 1 and len(rows) == spec.element_count) + names
    if width < 2 or len(names) != width or any(len(row) != width for row in rows):
        return None
    if any(re.fullmatch(NUMBER, name) for name in names):
        return None  # the line above is data or a numbered heading
    roles = [classify_label(name) for name in names]
    index_columns = [i for i, n in enumerate(names) if not n or re.fullmatch(INDEX_WORDS, n)]
    data_columns = [
        i for i, role in enumerate(roles) if i not in index_columns and role is not Role.METADATA
    ]
    is_one_per_line = len({roles[i] for i in data_columns}) > 1 or len(rows) == spec.element_count
    has_index = any(is_index_like(parse_columns(rows, i), 1, 1) for i in index_columns)
    is_plain = not (has_index or Role.REFERENCE in roles)
    if not data_columns or (is_plain and len(rows) * width == spec.element_count):
        return None
    if is_one_per_line:
        return index_columns, {f"{names[i]} (column {i + 1})": [i] for i in data_columns}
    return (index_columns, {"": data_columns}) if len(data_columns) < width else None


def count_leading_columns(rows: Rows, spec: TensorSpec) -> int:
    """Return how many unlabelled leading columns count up, and so are not data."""
    width, total = min(map(len, rows[:-1] or rows)), sum(map(len, rows))
    if width < 2:
        return 0
    first = parse_columns(rows, 0)
    is_counter = len(rows) > 1 and _is_counter(rows, first, width, spec)
    if total == spec.element_count:
        is_row_length = spec.shape is not None and width in np.cumprod(spec.shape[::-1])
        if is_counter and len(rows) > 4 and not is_row_length:
            raise FormatError(
                "column 1 counts up, so it is either data or the index of an incomplete dump; "
                "add a header line, or print out[i] = v"
            )
        return 0
    count, remainder = divmod(total - (spec.element_count or 0), len(rows))
    if not remainder and 0 < count < min(width, MAX_INDEX_COLUMNS + 1, len(rows[-1]) + 1):
        columns = parse_columns(rows, 0, count)
        if is_index_like(columns, width - count, spec.itemsize) or all(
            _is_line_metadata(column[:, None], width - count, spec) for column in columns.T
        ):
            return count
        is_plausible = len(rows) > 2 or (is_integral(first) and not 1 < first[0, 0] < 1 << 20)
        if count == 1 and is_plausible and np.all(np.diff(first[:, 0]) > 0):
            raise FormatError(
                "column 1 is either an index or timestamp, or data in padded rows; "
                "end an index or timestamp with a colon, or dump the rows without padding"
            )
    if len(rows) > 3 and 2 < width == len(rows[-1]) == len(spec.shape or ()) + 1:
        coordinates = parse_columns(rows, 0, width - 1)
        is_distinct = len(np.unique(coordinates, axis=0)) == len(rows)
        if is_distinct and is_sorted(coordinates) and is_index_like(coordinates, 1, spec.itemsize):
            return width - 1
    return int(is_counter and len(rows) > 2)


def has_trailing_counter(rows: Rows, spec: TensorSpec) -> bool:
    """Return whether the last column counts up, and the others have the tensor's element count."""
    if len(rows) < 3 or sum(map(len, rows)) - len(rows) != spec.element_count:
        return False
    last = parse_columns(rows, -1)
    return np.ptp(last) > 0 and _is_line_metadata(last, len(rows[0]) - 1, spec)


def _is_counter(rows: Rows, first: np.ndarray, width: int, spec: TensorSpec) -> bool:
    """Return whether the first column counts up in a way that the last one does not."""
    if is_hexadecimal([row[-1] for row in rows]) and len(rows[0][0]) == len(rows[0][-1]):
        return False
    last = parse_columns(rows[:-1], -1)
    if is_outside_type(first, spec) and not is_outside_type(last, spec):
        return is_sorted(first)
    is_arange = len(set(np.diff(last[:, 0]))) == 1 and np.ptp(last) > 0
    is_increasing = bool(np.all(np.diff(first[:, 0]) > 0))
    return is_increasing and is_index_like(first, width - 1, spec.itemsize) and not is_arange


def _is_line_metadata(column: np.ndarray, row_width: int, spec: TensorSpec) -> bool:
    """Return whether `column` is an index, a timestamp or an identifier."""
    steps = np.diff(column[:, 0])
    if not steps.size or not np.all(steps >= 0):
        return False
    if is_outside_type(column, spec) or is_index_like(column, row_width, spec.itemsize):
        return True
    return bool(np.all(steps > 0)) and (len(steps) > 6 or (len(steps) > 1 and np.ptp(steps) == 0))
