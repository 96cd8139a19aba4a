"""Numbers in lines of text: tables, CSV and logs.

Each line is split into runs of numbers and the text between them. Runs that follow the same text,
ignoring digits, form a field. A field that is constant or counts up before another field is a log
prefix or an index. Every other field is a candidate for the tensor.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from acl_explore.core.errors import FormatError
from acl_explore.diagnosis.dumps import table_columns
from acl_explore.diagnosis.dumps.candidate import Candidate, Role, classify_label
from acl_explore.diagnosis.dumps.element_indices import (
    is_index_like,
    is_integral,
    is_sorted,
    locate_rows,
)
from acl_explore.diagnosis.dumps.line_records import Record, split_records
from acl_explore.diagnosis.dumps.number_parser import count_elements, is_numbering
from acl_explore.diagnosis.dumps.table_columns import INDEX_WORDS, Rows, parse_columns
from acl_explore.diagnosis.dumps.tensor_spec import TensorSpec

_INDEX_LABEL = re.compile(rf"(?:\b(?:{INDEX_WORDS}) ?[=:#]? ?[(\[]?|\w\[) *$")
_SUBSCRIPT_END = re.compile(r" *[\])] *=")
_CLOSING_PUNCTUATION = re.compile(r" *(?:[:\])=]|->)")
_FIELD_NAME = re.compile(r"[a-z] ?[:=] *$")


@dataclass
class _Index:
    """The coordinates of each row, and their base if the notation determines it."""

    coordinates: np.ndarray
    base: int | None


def find_table_candidates(lines: list[str], spec: TensorSpec, is_hex: bool) -> list[Candidate]:
    """Return a candidate for each field of `lines` that is not a prefix or an index.

    With `is_hex`, numbers are hexadecimal words without a prefix.
    """
    records = split_records(lines, is_hex)
    fields: dict[tuple[str, ...], list[Record]] = {}
    for record in records:
        for length in range(1, len(record.runs) + 1):
            fields.setdefault(record.template[:length], []).append(record)
    sizes = {key: sum(len(r.runs[len(key) - 1]) for r in field) for key, field in fields.items()}
    min_size = min(max(sizes.values(), default=0), spec.element_count or np.inf) / 16
    candidates: list[Candidate] = []
    prefix_keys: set[tuple[str, ...]] = set()
    for key in sorted(fields, key=len, reverse=True):
        is_output = sizes[key] > 1 and classify_label(key[-1]) is Role.OUTPUT
        if key in prefix_keys or (sizes[key] < min_size and not is_output and key != ("",)):
            continue
        position = len(key) - 1
        if _is_index_field(fields[key], position):  # the values after it are not numbers
            continue
        prefix_positions, index = _classify_preceding_fields(fields[key], position, spec)
        # A field on few lines says nothing about the fields that all lines have before it.
        prefix_keys.update(
            key[: p + 1]
            for p in prefix_positions
            if len(fields[key[: p + 1]]) < 4 * len(fields[key])
        )
        for section in _split_sections(fields[key], position, lines, spec):
            section_index = index
            if len(section) < len(fields[key]):
                section_index = _classify_preceding_fields(section, position, spec)[1]
            candidates += _create_candidates(section, position, section_index, lines, spec, is_hex)
    return candidates


def _is_index_field(records: list[Record], position: int) -> bool:
    """Return whether the field is the `i` of `out[i] = v`, or counts up before another cell."""
    suffixes = [record.texts[position + 1] for record in records]
    if all(map(_SUBSCRIPT_END.match, suffixes)):
        return True
    tokens = [token for record in records for token in record.runs[position]]
    has_value = all(re.match(r" *(?::|[,;\t] *\w)", suffix) for suffix in suffixes)
    return has_value and (is_numbering(tokens) or (len(tokens) == 1 and not tokens[0].strip("0")))


def _classify_preceding_fields(
    records: list[Record], position: int, spec: TensorSpec
) -> tuple[list[int], _Index | None]:
    """Return which fields before `position` are not data, and the index that they form."""
    texts, width = records[0].texts, len(records[0].runs[position])
    role = classify_label(texts[position])
    prefix_positions: list[int] = []
    labelled, unlabelled, base = [], None, None
    for p in range(position):
        rows = [record.runs[p] for record in records]
        if len(set(map(len, rows))) > 1 or len(rows[0]) > table_columns.MAX_INDEX_COLUMNS:
            continue
        columns = parse_columns(rows, 0, len(rows[0]))
        is_constant = len(rows) > 1 and not np.ptp(columns, axis=0).any()
        is_labelled = _INDEX_LABEL.search(texts[p][-40:]) or _SUBSCRIPT_END.match(texts[p + 1])
        if is_labelled and is_integral(columns):
            if not (is_constant and table_columns.is_outside_type(columns, spec)):
                labelled.append(columns)
                base = {"[": 0, "(": 1}.get(texts[p].rstrip()[-1:], base)
        elif classify_label(texts[p][-40:]) is Role.OUTPUT and _FIELD_NAME.search(texts[p][-40:]):
            continue
        elif is_index_like(columns, width, spec.itemsize) and (
            role in (Role.OUTPUT, Role.UNKNOWN) or _CLOSING_PUNCTUATION.match(texts[p + 1])
        ):
            unlabelled = columns
        elif not _is_log_prefix(columns, texts[p], texts[p + 1], width, role, spec):
            continue
        prefix_positions.append(p)
    if prefix_positions and role in (Role.OUTPUT, Role.UNKNOWN):  # a prefix starts the line
        prefix_positions += [
            p
            for p in range(prefix_positions[-1])
            if classify_label(texts[p][-40:]) is not Role.OUTPUT
            and all(record.runs[p] == records[0].runs[p] for record in records)
        ]
    varying = [columns for columns in labelled if np.ptp(columns, axis=0).any()]
    if labelled and (varying or unlabelled is None):
        is_flat = len(varying) == 1 and len(labelled) != len(spec.shape or ())
        return prefix_positions, _Index(np.hstack(varying if is_flat else labelled), base)
    return prefix_positions, None if unlabelled is None else _Index(unlabelled, None)


def _is_log_prefix(
    columns: np.ndarray, before: str, after: str, data_width: int, data_role: Role, spec: TensorSpec
) -> bool:
    """Return whether `columns`, between the texts `before` and `after`, are timestamps or IDs.

    A faulty kernel's output may be constant too, so that alone is not enough.
    """
    is_wider_tensor = columns.size == spec.element_count and columns.shape[1] > data_width
    if not is_sorted(columns) or is_wider_tensor:
        return False
    if _CLOSING_PUNCTUATION.match(after) or data_role is Role.OUTPUT:
        return True
    if data_role is not Role.UNKNOWN:
        return False
    is_terminated = bool(re.search(r"[:\]>]", after)) and not _FIELD_NAME.search(before[-40:])
    is_counter = len(columns) > 7 and bool(np.all(np.diff(columns[:, 0]) > 0))
    return is_terminated or is_counter or table_columns.is_outside_type(columns, spec)


def _split_sections(
    records: list[Record], position: int, lines: list[str], spec: TensorSpec
) -> list[list[Record]]:
    """Split a field at its headings if it holds several tensors."""
    rows = [record.runs[position] for record in records]
    is_one_tensor = count_elements(_join_rows(rows), spec) == spec.element_count or bool(
        table_columns.classify_named_columns(_find_heading(records[0], lines), rows, spec)
    )
    sections = [[records[0]]]
    for previous, record in pairwise(records):
        between = lines[previous.line_number : record.line_number - 1][:50]
        is_whole = not is_one_tensor and len(previous.runs[position]) == spec.element_count != 1
        if is_whole or any(re.search("[a-z]", line) for line in between):
            sections.append([])
        sections[-1].append(record)
    if len(sections) == 1:
        return sections
    sizes = [sum(len(record.runs[position]) for record in section) for section in sections]
    roles = {classify_label(_find_heading(section[0], lines)) for section in sections}
    has_reference = Role.REFERENCE in roles and len(roles) > 1
    return sections if has_reference or spec.element_count in sizes else [records]


def _find_heading(record: Record, lines: list[str]) -> str:
    """Return the nearest line above `record` that has words, within three lines."""
    above = lines[max(record.line_number - 4, 0) : record.line_number - 1]
    return next((line[-200:] for line in reversed(above) if re.search(r"[^\s|:=+-]", line)), "")


def _create_candidates(
    records: list[Record],
    position: int,
    index: _Index | None,
    lines: list[str],
    spec: TensorSpec,
    is_hex: bool,
) -> list[Candidate]:
    rows = [record.runs[position] for record in records]
    line_numbers = [record.line_number for record in records]
    heading = _find_heading(records[0], lines)
    label = _get_label(records[0], position, heading)
    notes = []
    if index is None and table_columns.is_header_row(rows, spec):
        notes.append(f"Line {line_numbers[0]} was read as a header.")
        rows, line_numbers, records = rows[1:], line_numbers[1:], records[1:]
    if index is None and (
        first_row := _find_labelled_first_row(records, rows, lines, spec, is_hex)
    ):
        rows, line_numbers = [first_row, *rows], [line_numbers[0] - 1, *line_numbers]
    try:
        tables, column_index = _select_columns(heading, rows, spec, notes)
    except FormatError as error:
        return [Candidate(label, _join_rows(rows), line_numbers, error=str(error))]
    index = column_index or index
    candidates = []
    for name, table in tables.items():
        candidate = Candidate(name or label, _join_rows(table), line_numbers, notes=list(notes))
        if not candidate.tokens:
            continue
        if index and count_elements(candidate.tokens, spec) == len(candidate.tokens):
            widths = np.array([len(row) for row in table])
            locate_rows(candidate, index.coordinates, widths, index.base, spec)
        candidates.append(candidate)
    return candidates


def _get_label(record: Record, position: int, heading: str) -> str:
    """Return the text before a field; if that does not say what it is, include the heading."""
    for label in (record.texts[position], " ".join(record.texts[: position + 1])):
        if classify_label(label) is not Role.UNKNOWN:
            return label
    is_title = classify_label(heading) is not Role.METADATA and len(heading.split()) < 12
    return f"{heading} {label}" if is_title else label


def _find_labelled_first_row(
    records: list[Record], rows: Rows, lines: list[str], spec: TensorSpec, is_hex: bool
) -> list[str] | None:
    """Return the values of `output: 1 2 3` if `rows` are its continuation lines."""
    missing_count = (spec.element_count or 0) - sum(map(len, rows))
    if missing_count < 2 or records[0].line_number < 2:
        return None
    above = split_records([lines[records[0].line_number - 2]], is_hex)
    if above and len(above[-1].runs[-1]) == missing_count and above[-1].texts[-2].strip(" ,;\t"):
        is_data = not is_numbering(above[-1].runs[-1])
        if is_data and re.search(r"[:=] *$|^ *\w+ +$", above[-1].texts[-2]):
            return above[-1].runs[-1]
    return None


def _select_columns(
    heading: str, rows: Rows, spec: TensorSpec, notes: list[str]
) -> tuple[dict[str, Rows], _Index | None]:
    """Return the data columns of `rows` by label, and the index that the other columns form."""
    table_columns.check_header(heading, rows)
    if named := table_columns.classify_named_columns(heading, rows, spec):
        index_columns, data_columns = named
        tables = {n: [[row[i] for i in c] for row in rows] for n, c in data_columns.items()}
        notes.append("The columns were selected by their header.")
        if not index_columns:
            return tables, None
        coordinates = np.hstack([parse_columns(rows, i) for i in index_columns])
        return tables, _Index(coordinates, None) if is_integral(coordinates) else None
    if count := table_columns.count_leading_columns(rows, spec):
        columns = parse_columns(rows, 0, count)
        names = "Column 1 counts" if count == 1 else f"Columns 1 to {count} count"
        notes.append(f"{names} up, and so cannot be data.")
        is_index = is_index_like(columns, len(rows[0]) - count, spec.itemsize)
        rows = [row[count:] for row in rows]
        if len(rows) == spec.element_count and len(set(map(len, rows))) == 1 < len(rows[0]):
            tables = {
                f"column {count + i + 1}": [[row[i]] for row in rows] for i in range(len(rows[0]))
            }
        else:
            tables = {"": rows}
        return tables, _Index(columns, None) if is_index else None
    if table_columns.has_trailing_counter(rows, spec):
        notes.append("The last column counts up, and so cannot be data.")
        return {"": [row[:-1] for row in rows]}, None
    return {"": rows}, None


def _join_rows(rows: Rows) -> list[str]:
    return [token for row in rows for token in row]
