"""Reads class labels from a text file, a table or JSON."""

import csv
import json
import os
import re
from pathlib import Path

from acl_explore.core.io.text_decoding import decode_text

MAX_BYTES = 2**24

_NUMBERED_LINE = re.compile(
    r"""(?:["'](?=\d+["']))?(\d{1,9})["']?(\s*[:,;|\t]\s*|[.)]\s+|\s+)(\S.*)"""
)
_BLANK_CHARACTERS = " \t\xa0,;"
_MAX_TITLE_LINES = 5
# Column names without punctuation. Label columns are in descending priority.
_LABEL_COLUMN = [
    re.compile(pattern)
    for pattern in (
        "displayname", "(class|label|category)name", "names?", "labels?", "class(es)?|category"
    )
]  # fmt: skip
_INDEX_COLUMN = re.compile(r"(class|label|category)?(id|idx|index|number|no)?")


def read_labels(path: str | os.PathLike[str]) -> list[str]:
    """Read a label file.

    Parameters
    ----------
    path
        Text with one label per line, each with or without its class index; a table with a header
        that names the label column; or a .json file with a list, a mapping from class indices or
        a Hugging Face configuration. Class indices start at 0 or 1.

    Returns
    -------
    list of str
        The labels in the order of their class indices.

    Raises
    ------
    ValueError
        If the file is malformed or ambiguous.
    """
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
        text = decode_text(content)
        if "\0" in text:
            raise ValueError("it is not text; save it as UTF-8")
        is_json = Path(path).suffix.lower() == ".json"
        labels = _parse_json(json.loads(text)) if is_json else _parse_text(text)
        if not labels:
            raise ValueError("it is empty")
    except (ValueError, RecursionError, csv.Error) as error:
        raise ValueError(f"cannot read labels from {path}: {error}") from None
    return labels


def _parse_text(text: str) -> list[str]:
    lines = [line for line in re.split(r"[\r\n]", text) if line.strip(_BLANK_CHARACTERS)]
    for title_count in range(min(len(lines), _MAX_TITLE_LINES)):
        if labels := _parse_table(lines[title_count:]):
            return labels
    lines = [line.strip().rstrip(",;") for line in lines]
    return _parse_numbered_lines(lines) or [_remove_quotes(line) for line in lines]


def _parse_numbered_lines(lines: list[str]) -> list[str]:
    """Return the labels of lines such as `0 tench`, or [] if the numbers are not class indices."""
    matches = [_NUMBERED_LINE.fullmatch(line) for line in lines]
    title_count = next((i for i, match in enumerate(matches) if match), len(lines))
    rows = [match for match in matches if match]
    if len(rows) < 2 or title_count + len(rows) < len(lines):
        return []
    first_index = min(int(row[1]) for row in rows)
    is_prose = all(row[2] == " " for row in rows)  # as in `3 wood` and `20 km/h`
    if first_index > 1 and (title_count or is_prose):
        return []
    labels = _sort_by_index([(int(row[1]), _remove_quotes(row[3])) for row in rows])
    if is_prose and first_index == 1:
        raise ValueError(
            f"the number in {rows[0][0]!r} may be a class index or part of the label: put a colon "
            f"after each index, or put each label in double quotes"
        )
    return labels


def _parse_table(lines: list[str]) -> list[str]:
    """Return the label column, or [] if `lines[0]` is not a header that names one."""
    separator = max(",;\t", key=lines[0].count)
    header = next(csv.reader([lines[0][:10_000]], delimiter=separator, skipinitialspace=True))
    names = [re.sub(r"[\W_]", "", name.lower()) for name in header]
    label_columns = [i for p in _LABEL_COLUMN for i, name in enumerate(names) if p.fullmatch(name)]
    if not label_columns or len(names) < 2 or len(lines) < 2 or separator not in lines[1]:
        return []
    # The space replaces a line break inside a quoted cell.
    rows = list(
        csv.reader((f"{s} " for s in lines[1:]), delimiter=separator, skipinitialspace=True)
    )
    column_count = max(i for i, name in enumerate(names) if name) + 1
    for row in rows:
        if len(row) <= min(label_columns) or any(cell.strip() for cell in row[column_count:]):
            raise ValueError(
                f"the row {separator.join(row)[:60]!r} has {len(row)} cells, but the header has "
                f"{column_count}; put a label that contains {separator!r} in double quotes"
            )
    columns = [["".join(row[i : i + 1]).strip() for row in rows] for i in range(column_count)]
    is_numeric = [all(re.fullmatch(r"\d{1,9}", cell) for cell in column) for column in columns]
    label_column = min(label_columns, key=lambda i: is_numeric[i])
    index_columns = [
        i
        for i, name in enumerate(names[:column_count])
        if i != label_column and is_numeric[i] and _INDEX_COLUMN.fullmatch(name)
    ]
    if not index_columns:
        return columns[label_column]
    # An unnamed column is the row number that pandas writes; a named one takes priority.
    indices = columns[min(index_columns, key=lambda i: not names[i])]
    return _sort_by_index(list(zip(map(int, indices), columns[label_column], strict=True)))


def _remove_quotes(label: str) -> str:
    """Remove the CSV quoting that a spreadsheet applies to a label with a comma."""
    return next(csv.reader([label]))[0] if re.fullmatch(r'"(?:[^"]|"")*"[,;]*', label) else label


def _parse_json(value: object) -> list[str]:
    if isinstance(value, dict):
        value = value.get("id2label", value)
    if isinstance(value, dict) and all(key.isdecimal() for key in value):
        # Keras and torchvision map each index to ["n01440764", "tench"].
        pairs = [
            (int(key), label[-1] if isinstance(label, list) and label else label)
            for key, label in value.items()
        ]
        value = _sort_by_index(pairs)
    if not isinstance(value, list) or not all(isinstance(label, str) for label in value):
        raise ValueError("JSON must be a list of strings, or a mapping from class index to string")
    return value


def _sort_by_index(pairs: list[tuple[int, str]]) -> list[str]:
    """Sort (index, label) pairs. The indices must be consecutive, and start at 0 or 1."""
    pairs = sorted(pairs, key=lambda pair: pair[0])
    first_index = min(pairs[0][0], 1) if pairs else 0
    for expected, (index, label) in enumerate(pairs, first_index):
        if index != expected:
            raise ValueError(f"expected class {expected}, but found class {index} ({label!r})")
    return [label for _, label in pairs]
