"""Splits lines into runs of numbers and the text between them."""

import re
from functools import lru_cache
from typing import NamedTuple

from acl_explore.diagnosis.dumps.candidate import ACCEPTED_FORM, Candidate
from acl_explore.diagnosis.dumps.number_parser import HEX_WORD, NUMBER, TOKEN_START, is_numbering

MAX_RUNS_PER_RECORD = 16

_SEPARATOR = r"(?:[ \t]*+[,;|][ \t]*+|[ \t]++|[\]})]++,? ?(?<!\] )[\[{(]++ *+|(?=-))"
_PATTERNS = {
    is_hex: (re.compile(rf"{TOKEN_START}({token}(?:{_SEPARATOR}{token})*+)"), re.compile(token))
    for is_hex, token in ((False, NUMBER), (True, HEX_WORD))
}
# One line may hold many records: `out[0] = 1, out[1] = 2`, or JSON objects.
_RECORD_START = re.compile(
    r"(?<![\w\].>])(?=[\w.>-]{0,80}+(?:\[[0-9, ]{1,60}+\]){1,6}+ *+=)|(?<=\},)(?= ?\{[a-z])"
)
_LOG_PREFIX_END = re.compile(r"[:\]>] *$")
_INDEX_VALUE_PAIR = re.compile(r"(?<=[ ,{])(?=[0-9]{1,9}: ?-?[0-9])")
_VARIABLE_TEXT = re.compile(r"[\s0-9]+|\b(?:pass(?:ed)?|fail(?:ed)?|ok|(?:mis)?match)\b:?")


class Record(NamedTuple):
    line_number: int
    texts: list[str]  # before each run, and after the last
    runs: list[list[str]]
    template: tuple[str, ...]  # `texts` without what varies between lines of one format


def split_records(lines: list[str], is_hex: bool = False) -> list[Record]:
    """Return the records of the lines that have numbers. Hex words get the prefix 0x."""
    run_pattern, token_pattern = _PATTERNS[is_hex]
    records = []
    for line_number, line in enumerate(lines, 1):
        for text in _split_line(line):
            parts = run_pattern.split(text, MAX_RUNS_PER_RECORD)
            if len(parts) == 1:
                continue
            runs = [token_pattern.findall(run) for run in parts[1::2]]
            if is_hex:
                runs = [[f"0x{token.removeprefix('0x')}" for token in run] for run in runs]
            texts = parts[::2]
            records.append(Record(line_number, texts, runs, tuple(map(_mask_text, texts[:-1]))))
    return records


def _split_line(line: str) -> list[str]:
    if line.count(":") > 4 and len(pairs := _INDEX_VALUE_PAIR.split(line)) > 4:
        return pairs
    if "]" not in line and "}," not in line:
        return [line]
    prefix, *records = _RECORD_START.split(line)
    if records and _LOG_PREFIX_END.search(prefix[-8:]) and len(prefix) < 200:
        label = re.sub(r"[0-9]+", "", prefix)
        return [label + record for record in records]
    return [line] if len(records) < 2 and "}," not in line else [prefix, *records]


@lru_cache(maxsize=256)
def _mask_text(text: str) -> str:
    return _VARIABLE_TEXT.sub("", text).removeprefix("[{").removeprefix("{").lstrip(",;|")


def find_invalid_cell(lines: list[str], is_hex: bool) -> str | None:
    """Return an error for the first line that has mostly numbers, but not only numbers."""
    for number, line in enumerate(lines, 1):
        cells, words = _split_cells(line, is_hex)
        is_label = bool(words) and re.search("[:=]", line)
        if words and 2 * len(words) < len(cells) and not is_label:
            return _describe_invalid_cell(number, line, words[0])
    return None


def _split_cells(line: str, is_hex: bool) -> tuple[list[str], list[str]]:
    """Return the cells of `line`, and those of them that are not numbers."""
    cells = re.split(r"[ \t]*+[,;|][ \t]*+|[ \t]++", line.strip().strip("|").strip().rstrip(",;"))
    return cells, [cell for cell in cells if not _PATTERNS[is_hex][1].fullmatch(cell)]


def _describe_invalid_cell(line_number: int, line: str, cell: str) -> str:
    cause = f"{cell[:40]!r} is not a number" if cell else "there is an empty cell"
    return f"line {line_number}: {cause}, in {line.strip()[:60]!r}; {ACCEPTED_FORM}"


def find_invalid_line(candidate: Candidate, lines: list[str], is_hex: bool) -> str | None:
    """Return an error for a line that resembles the rows of `candidate` but was not fully read."""
    used = set(candidate.line_numbers)
    first, last = min(used), max(used)
    records = {record.line_number: record for record in split_records(lines, is_hex)}
    counts = {number: sum(map(len, record.runs)) for number, record in records.items()}
    if not (row_counts := sorted(counts[number] for number in used if number in counts)):
        return None
    row_count = row_counts[len(row_counts) // 2]
    for number in range(max(first - 1, 1), min(last + 1, len(lines)) + 1):
        line, record = lines[number - 1], records.get(number)
        cells, words = _split_cells(line, is_hex)
        if number in used and "" in words and len(words) < len(cells):
            is_invalid = not any(words)
        elif number in used:
            is_numeric = record is not None and not record.texts[0].strip()
            is_invalid = (
                is_numeric and len(words) * 2 <= len(cells) and _is_broken_row(record, last)
            )
        elif record is None:
            is_invalid = first < number < last and row_count == len(cells) == 1 and any(cells)
        elif is_numbering(record.runs[-1]):
            is_invalid = False
        elif candidate.indices is not None:
            is_invalid = counts[number] >= row_count and _has_same_suffix(record, records[first])
        else:
            is_inside = first < number < last or 2 * len(words) <= len(cells)
            is_invalid = is_inside and counts[number] > 1 and 2 * counts[number] >= row_count
        if is_invalid and words:
            return _describe_invalid_cell(number, line, words[0])
    return None


def _is_broken_row(record: Record | None, last_line_number: int) -> bool:
    """Return whether the first run of numbers ends at an invalid cell."""
    if record is None or re.match(r" *(?:[:=\])(]|->|[a-z]+ +[a-z])", record.texts[1]):
        return False
    is_interrupted = len(record.runs) > 1 or record.line_number < last_line_number
    return is_interrupted and bool(record.texts[1].strip(" \t;|").removeprefix(","))


def _has_same_suffix(record: Record, model: Record) -> bool:
    return len(model.template) > 1 and record.template[-1] == model.template[-1]
