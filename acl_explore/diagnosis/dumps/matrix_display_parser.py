"""Matrices displayed in column blocks and pages, as by MATLAB, Octave, R and LibTorch."""

import math
import re

import numpy as np

from acl_explore.core.errors import FormatError
from acl_explore.core.types.shapes import format_shape
from acl_explore.diagnosis.dumps.candidate import Candidate
from acl_explore.diagnosis.dumps.number_parser import NUMBER
from acl_explore.diagnosis.dumps.tensor_spec import TensorSpec

_ACCEPTED_FORM = "print one flat list in row-major order, or save a .npy file"
_PAGE = re.compile(
    r"\w*[(\[]:, ?:(?P<last>(?:, ?[0-9]{1,9})+)[)\]] =|, (?P<last_r>(?:, [0-9]{1,9})+)"
    r"|\((?P<first>(?:[0-9]{1,9},)+)\.,\.\) ="
)
_COLUMN_BLOCK = re.compile(r"columns? ([0-9]+)(?: (?:through|to|and) [0-9]+)?:?|\[,([0-9]+)\].*")
_COMMON_FACTOR = re.compile(rf"({NUMBER}) \*|common scale factor is ({NUMBER})")
_ROW = re.compile(rf"(?:\[[0-9]+,\] +)?((?:{NUMBER}[ \t]*+)++)")
_MARKER = re.compile(r"column|:, ?:|\.,\.\)|\[,[0-9]| \*$|scale factor", re.MULTILINE)


def parse_matrix_display(text: str, spec: TensorSpec) -> Candidate | None:
    """Return the matrix in normalised `text`, or None if it has no page or column headers."""
    if not _MARKER.search(text):
        return None
    pages: dict[tuple[int, ...], list[list[str]]] = {}
    page: tuple[int, ...] = ()
    row_index, exponent, has_header, is_page_first, line_numbers = 0, "", False, False, []
    for line_number, line in enumerate(text.split("\n"), 1):
        line = line.strip()
        if match := _PAGE.fullmatch(line):
            page, row_index = tuple(map(int, re.findall("[0-9]+", match[match.lastindex or 0]))), 0
            has_header, is_page_first = True, match["first"] is not None
            exponent = "" if is_page_first else exponent
            if page in pages:
                raise FormatError(f"line {line_number}: page {page} repeats; give one array")
        elif match := _COLUMN_BLOCK.fullmatch(line):
            row_index, has_header = 0, True
            column_count = len(pages[page][0]) if page in pages else 0
            if int(match[1] or match[2]) != column_count + 1:
                raise FormatError(f"line {line_number}: expected column {column_count + 1}")
        elif match := _COMMON_FACTOR.fullmatch(line):
            factor = float.fromhex(match[0][:-2]) if "x" in line else float(match[1] or match[2])
            if not 0 < factor < math.inf:
                raise FormatError(f"line {line_number}: the common factor is {factor}")
            exponent, has_header = f"e{round(math.log10(factor))}", True
        elif match := _ROW.fullmatch(line):
            rows = pages.setdefault(page, [])
            rows += [[]] * (row_index == len(rows))
            tokens = re.findall(NUMBER, match[1])
            rows[row_index] += [t if re.search("[enx]", t) else t + exponent for t in tokens]
            row_index += 1
            line_numbers.append(line_number)
    if not has_header or not pages:
        return None
    return _assemble_pages(pages, is_page_first, line_numbers, spec)


def parse_column_major_text(text: str, spec: TensorSpec) -> Candidate | None:
    """Return the array in a file of Octave's `save -text` that lists it in column-major order."""
    match = re.search(r"^# ndims: [0-9]+\n([ 0-9]{1,80})\n([^#]*)", text, re.MULTILINE)
    if not match:
        return None
    shape, tokens = tuple(map(int, match[1].split())), match[2].lower().split()
    is_valid = all(re.fullmatch(NUMBER, token) for token in tokens)
    if text.count("# name:") > 1 or not tokens or len(tokens) != math.prod(shape) or not is_valid:
        raise FormatError(f"the Octave file does not hold one complete array; {_ACCEPTED_FORM}")
    array = np.array(tokens, object).reshape(shape, order="F")
    return _orient_array(array, [text.count("\n", 0, match.start(2)) + 1], spec)


def _assemble_pages(
    pages: dict[tuple[int, ...], list[list[str]]],
    is_page_first: bool,
    line_numbers: list[int],
    spec: TensorSpec,
) -> Candidate:
    sizes = {(len(page), len(rows), len(row)) for page, rows in pages.items() for row in rows}
    extents = tuple(map(max, zip(*pages, strict=False)))
    if len(sizes) > 1 or math.prod(extents) != len(pages) or any(0 in page for page in pages):
        raise FormatError(f"the displayed matrix is incomplete; {_ACCEPTED_FORM}")
    array = np.array([pages[page] for page in sorted(pages)], object)
    array = array.reshape(extents + array.shape[1:])
    if is_page_first or not extents:
        return Candidate("", array.ravel().tolist(), line_numbers, array.shape)
    return _orient_array(np.moveaxis(array, (-2, -1), (0, 1)), line_numbers, spec)


def _orient_array(array: np.ndarray, line_numbers: list[int], spec: TensorSpec) -> Candidate:
    """Transpose a column-major array whose axes are the tensor's in reverse order."""
    extents, shape = (tuple(n for n in s if n > 1) for s in (array.shape, spec.shape or ()))
    if extents != shape and extents == shape[::-1]:
        note = f"The array has shape {format_shape(array.shape)}; its axes were reversed."
        return Candidate("", array.T.ravel().tolist(), line_numbers, array.T.shape, notes=[note])
    return Candidate("", array.ravel().tolist(), line_numbers, array.shape)
