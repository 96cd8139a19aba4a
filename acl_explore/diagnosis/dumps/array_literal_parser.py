"""Numbers in nested brackets: printed arrays, JSON and C initialisers."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from acl_explore.core.errors import FormatError
from acl_explore.core.types.shapes import Shape, format_shape
from acl_explore.diagnosis.dumps.candidate import Candidate
from acl_explore.diagnosis.dumps.number_parser import NUMBER
from acl_explore.diagnosis.dumps.tensor_spec import TensorSpec

MAX_NESTING = 10
ELLIPSIS = "..."

_MAX_LABEL_LENGTH = 200
_NUMBER = re.compile(NUMBER)
_OPENING_BRACKET = re.compile(r"[\[{(]")
_TOKEN = re.compile(
    rf"(?P<subscript>(?:\[[0-9, ]{{1,60}}+\]){{1,6}}+ ?[=:])|(?P<open>[\[{{(])|(?P<close>[\]}})])"
    rf"|(?P<numbers>{NUMBER}(?:[\s,;]*+{NUMBER})*+)|(?P<ellipsis>\.\.\.)"
    rf"|(?P<word>[^\s,;\[\]{{}}()]+)"
)
_STATED_SHAPE = re.compile(r"\b(?:shape|size|dims)\W{0,3}[(\[]([0-9, ]{1,60})[)\]]")


@dataclass
class _Literal:
    label: str
    start: tuple[int, int]  # line index and column
    end: tuple[int, int]
    items: list[Any]  # tokens and nested lists
    is_truncated: bool = False
    error: str | None = None


def extract_array_literals(lines: list[str], spec: TensorSpec) -> list[Candidate]:
    """Return the array literals in `lines`, and replace their text there with a placeholder.

    A short literal on one line is left in place: it may be one row of a table.
    """
    groups: dict[str, list[tuple[_Literal, list[str]]]] = {}
    for literal in _scan_literals(lines):
        if tokens := list(_flatten(literal.items)):
            label_pattern = re.sub(r"[\W\d]+|dtype=\w+", "", literal.label)
            groups.setdefault(label_pattern, []).append((literal, tokens))
    candidates, extracted = [], []
    for group in groups.values():
        parts = [entry for entry in group if len(entry[1]) > 1]
        arrays = [entry for entry in group if _is_array(*entry, lines, spec, len(parts))]
        if not arrays:
            continue
        if len(parts) > 1 and _are_consecutive_parts(parts, spec):
            tokens = [token for _, part_tokens in parts for token in part_tokens]
            line_numbers = range(parts[0][0].start[0] + 1, parts[-1][0].end[0] + 2)
            candidates.append(Candidate(parts[0][0].label, tokens, line_numbers))
            arrays = parts
        else:
            candidates += [_create_candidate(*entry, lines, spec) for entry in arrays]
        extracted += [literal for literal, _ in arrays]
    _erase_literals(lines, extracted)
    return candidates


def _scan_literals(lines: list[str]) -> Iterator[_Literal]:
    """Yield each outermost bracket pair that contains only numbers, brackets and ellipses."""
    stack: list[list[Any]] = []
    literal = _Literal("", (0, 0), (0, 0), [])
    log_prefix = heading = ""
    for line_index, line in enumerate(lines):
        label_start = 0
        if stack or _OPENING_BRACKET.search(line):
            column = _skip_log_prefix(line, log_prefix) if stack else 0
            for match in _TOKEN.finditer(line, column):
                kind, position = match.lastgroup, (line_index, match.start())
                if kind == "open":
                    if not stack:
                        label = line[
                            max(label_start, position[1] - _MAX_LABEL_LENGTH) : position[1]
                        ]
                        label = label if label.strip() or label_start else heading
                        literal = _Literal(label, position, position, [])
                        log_prefix = line[: min(position[1], _MAX_LABEL_LENGTH)]
                    if len(stack) == MAX_NESTING:
                        raise FormatError(f"brackets nest more than {MAX_NESTING} deep")
                    items = [] if stack else literal.items
                    if stack:
                        stack[-1].append(items)
                    stack.append(items)
                elif not stack:
                    continue
                elif kind == "numbers":
                    stack[-1] += _NUMBER.findall(match[0])
                elif kind == "ellipsis":
                    stack[-1].append(ELLIPSIS)
                elif kind == "close":
                    stack.pop()
                    if not stack:
                        literal.end = (line_index, match.end())
                        label_start = match.end() if len(literal.items) > 1 else label_start
                        yield literal
                elif _is_invalid_element(match, stack):
                    literal.error = literal.error or (
                        f"line {line_index + 1}: {match[0][:40]!r} is not a number"
                    )
                    stack[-1].append("nan")
                else:
                    # `array([1, 2], dtype=int8)` is complete; `[1, 2, Killed` is not.
                    is_wrapper = len(stack) == len(literal.items) == 1
                    literal.is_truncated = not (is_wrapper and isinstance(literal.items[0], list))
                    literal.end = position
                    label_start = position[1] if literal.items else label_start
                    stack.clear()
                    yield literal
        if line.strip() and not stack:
            heading = line[label_start:][-_MAX_LABEL_LENGTH:].strip() or heading
    if stack:
        literal.end, literal.is_truncated = (len(lines) - 1, len(lines[-1])), True
        yield literal


def _is_invalid_element(word: re.Match[str], stack: list[list[Any]]) -> bool:
    """Return whether `word` is among the numbers of a row that continues or closes after it."""
    row = stack[-1]
    is_in_row = isinstance(row[-1], str) if row else len(stack) > 1 and len(stack[-2]) > 1
    if not is_in_row or word.lastgroup != "word" or re.search("[:=]", word[0]):
        return False
    return bool(re.match(rf"[\s,;]*(?:[\]}}]|{NUMBER})", word.string[word.end() : word.end() + 80]))


def _skip_log_prefix(line: str, first_line_prefix: str) -> int:
    """Return the length of the prefix that `line` shares with the first line, ignoring digits."""
    column = first_line_prefix.rfind(":") + 1
    column *= line.startswith(first_line_prefix[:column])
    field_pattern = r"\[ *[0-9.]+\]|\S+"
    fields = re.finditer(field_pattern, line[:_MAX_LABEL_LENGTH])
    for field, first_field in zip(
        fields, re.findall(field_pattern, first_line_prefix), strict=False
    ):
        if re.sub(r"[0-9 ]+", "0", field[0]) != re.sub(r"[0-9 ]+", "0", first_field):
            break
        if not _NUMBER.fullmatch(field[0].rstrip(",")):
            column = max(column, field.end())
    return column


def _is_array(
    literal: _Literal, tokens: list[str], lines: list[str], spec: TensorSpec, group_size: int
) -> bool:
    """Return whether `literal` is an array, rather than a subscript, a prefix or a table row."""
    line = lines[literal.start[0]]
    is_nested = len(_measure_shape(literal.items)) > 1
    is_whole = len(tokens) == spec.element_count and (is_nested or line[literal.start[1]] != "(")
    if len(tokens) == 1:
        suffix = lines[literal.end[0]][literal.end[1] :][:20]
        return is_whole and (is_nested or bool(re.match(r" *(?:$|[,;)}])", suffix)))
    is_irregular = literal.is_truncated or literal.error or _has_ellipsis(literal.items)
    return (
        literal.start[0] != literal.end[0]
        or len(tokens) >= max(spec.element_count or math.inf, 8)
        or (group_size == 1 and (bool(is_irregular) or is_nested or is_whole))
        or _has_ellipsis(literal.items)
    )


def _are_consecutive_parts(parts: list[tuple[_Literal, list[str]]], spec: TensorSpec) -> bool:
    """Return whether the literals are slices of one tensor, printed in a loop."""
    return sum(len(tokens) for _, tokens in parts) <= (spec.element_count or 0) and not any(
        literal.error or _has_ellipsis(literal.items) for literal, _ in parts
    )


def _create_candidate(
    literal: _Literal, tokens: list[str], lines: list[str], spec: TensorSpec
) -> Candidate:
    line_numbers = range(literal.start[0] + 1, literal.end[0] + 2)
    candidate = Candidate(literal.label, tokens, line_numbers, error=literal.error)
    candidate.is_unclosed = literal.is_truncated
    items = literal.items
    while len(items) == 1 and isinstance(items[0], list):
        items = items[0]
    if _has_ellipsis(items):
        line_index, column = literal.end
        context = " ".join([lines[line_index][column : column + 80], *lines[line_index + 1 :][:1]])
        stated = _STATED_SHAPE.search(context[:160]) or _STATED_SHAPE.search(literal.label)
        shape = tuple(map(int, re.findall("[0-9]+", stated[1]))) if stated else spec.shape
        locate_elided_values(candidate, items, shape)
    elif literal.is_truncated and len(tokens) < (spec.element_count or 0):
        candidate.shape, candidate.indices = spec.shape, np.arange(len(tokens))
        candidate.notes.append(f"The bracket on line {line_numbers[0]} is never closed.")
    elif literal.is_truncated and spec.shape is None:
        candidate.error = f"the bracket on line {line_numbers[0]} is never closed"
    elif math.prod(shape := _measure_shape(items)) == len(tokens):
        is_wrapped = lines[literal.start[0]][literal.start[1]] == "("
        leading_ones = len(_measure_shape(literal.items)) - len(shape) - is_wrapped
        candidate.shape = (1,) * leading_ones + shape
    return candidate


def locate_elided_values(candidate: Candidate, items: list[Any], shape: Shape | None) -> None:
    """Set the indices of `candidate`, whose nested `items` omit elements with ellipses."""
    if shape is None or not 0 < math.prod(shape) < 2**62:
        candidate.error = "the print omits elements (...), so the tensor's shape is needed"
        return
    try:
        extents = _match_extents(len(_measure_shape(items)), shape)
        candidate.shape, candidate.indices = shape, np.array(list(_list_indices(items, extents, 0)))
    except FormatError as error:
        candidate.error = f"{error}; print every element, or save a .npy file"


def _erase_literals(lines: list[str], literals: list[_Literal]) -> None:
    spans: dict[int, list[tuple[int, int]]] = {}
    for literal in literals:
        (first, start), (last, end) = literal.start, literal.end
        for index in range(first, last + 1):
            span = (start if index == first else 0, end if index == last else len(lines[index]))
            spans.setdefault(index, []).append(span)
    for index, line_spans in spans.items():
        bounds = [0, *(bound for span in sorted(line_spans) for bound in span), len(lines[index])]
        kept = zip(bounds[::2], bounds[1::2], strict=True)
        lines[index] = " _ ".join(lines[index][start:end] for start, end in kept)


def _flatten(items: list[Any]) -> Iterator[str]:
    for item in items:
        if isinstance(item, list):
            yield from _flatten(item)
        elif item != ELLIPSIS:
            yield item


def _has_ellipsis(items: list[Any]) -> bool:
    return ELLIPSIS in items or any(_has_ellipsis(i) for i in items if isinstance(i, list))


def _measure_shape(items: Any) -> Shape:
    return (len(items), *_measure_shape(items[0])) if isinstance(items, list) and items else ()


def _match_extents(depth: int, shape: Shape) -> Shape:
    """Return `shape` as printed: whole, without leading ones, squeezed or flattened."""
    for extents in (shape, shape[-depth:], tuple(n for n in shape if n > 1), (math.prod(shape),)):
        if len(extents) == depth and math.prod(extents) == math.prod(shape):
            return extents
    raise FormatError(f"the print has {depth} dimensions, but the shape is {format_shape(shape)}")


def _list_indices(items: Any, extents: Shape, outer_index: int) -> Iterator[int]:
    if isinstance(items, list) != bool(extents):
        raise FormatError("the printed rows have different nesting depths")
    if not extents:
        yield outer_index
        return
    printed = [item for item in items if item != ELLIPSIS]
    ellipsis_count, omitted_count = len(items) - len(printed), extents[0] - len(printed)
    if ellipsis_count > 1:
        raise FormatError("a row has more than one ..., so its elements cannot be located")
    if omitted_count < 0 or (omitted_count and not ellipsis_count):
        raise FormatError(f"the print has {len(printed)} entries where the shape has {extents[0]}")
    head_count = items.index(ELLIPSIS) if ellipsis_count else len(printed)
    for position, item in enumerate(printed):
        index = position + (omitted_count if position >= head_count else 0)
        yield from _list_indices(item, extents[1:], outer_index * extents[0] + index)
