"""Selects the notation of the numbers in a text: plain, regional or unprefixed hex."""

import re

from acl_explore.core.errors import FormatError
from acl_explore.diagnosis.dumps.array_literal_parser import (
    ELLIPSIS,
    extract_array_literals,
    locate_elided_values,
)
from acl_explore.diagnosis.dumps.candidate import ACCEPTED_FORM, Candidate, select_candidate
from acl_explore.diagnosis.dumps.line_records import find_invalid_cell, find_invalid_line
from acl_explore.diagnosis.dumps.matrix_display_parser import (
    parse_matrix_display,
)
from acl_explore.diagnosis.dumps.number_parser import (
    NUMBER,
    parse_floats,
)
from acl_explore.diagnosis.dumps.table_parser import find_table_candidates
from acl_explore.diagnosis.dumps.tensor_spec import TensorSpec
from acl_explore.diagnosis.dumps.text_normalization import (
    list_number_formats,
    normalize_text,
    remove_thousands_points,
)
from acl_explore.diagnosis.dumps.validation_log_parser import parse_validation_log

CHARACTERS_MESSAGE = "the values are printed as characters; print integers (p/d in GDB, od -td1)"

_HEX_BYTES = re.compile(r"(?:\s*+[0-9a-fA-F]{2}\b)++\s*+")
# From three rows on, a column that counts up is taken as an index.
_SHORT_INDEXED_LIST = re.compile(r"0,[0-9]+(?:\s+1,[0-9]+)?|1,[0-9]+(?:\s+2,[0-9]+)?")
_UNSUPPORTED_NOTATIONS = {
    r"\\[0-3][0-7]{2}|\\x[0-9a-f]{2}|(?:\\0 +){2}": CHARACTERS_MESSAGE,
    r"(?m)^ +[0-9]+(?: +[0-9]+)++ +\\$|\[[0-9]+ rows x [0-9]+ columns\]": (
        "the DataFrame is wrapped or abbreviated; print to_csv() or to_string()"
    ),
}


def find_tensor_candidate(text: str, spec: TensorSpec) -> Candidate:
    """Return the numbers in `text` that are the tensor.

    Plain numbers are tried first; if their count is wrong, hex words and the regional formats.
    """
    is_byte_list = _HEX_BYTES.fullmatch(text) and re.search("[a-fA-F]", text)
    byte_list = _find_hex_candidate(text, spec) if is_byte_list else None
    if byte_list and _is_complete(byte_list, spec):
        return byte_list
    plain = _try_find_candidate(text, spec)
    if _is_complete(plain, spec):
        if (rewritten := remove_thousands_points(text, plain.tokens, spec)) is None:
            return plain
        readings = {"points as thousands separators": _try_find_candidate(rewritten, spec)}
    else:
        formats = list_number_formats(text, spec)
        readings = {name: _try_find_candidate(t, spec) for name, t in formats.items()}
    complete = {name: c for name, c in readings.items() if _is_complete(c, spec)}
    if len({parse_floats(c.tokens).tobytes() for c in complete.values()}) > 1:
        raise FormatError(f"the numbers may have {' or '.join(complete)}; {ACCEPTED_FORM}")
    if "decimal commas" in complete and _SHORT_INDEXED_LIST.fullmatch(text.strip()):
        raise FormatError(f"each comma may be a decimal mark or follow an index; {ACCEPTED_FORM}")
    for name, candidate in complete.items():
        candidate.notes.append(f"The numbers were read with {name}.")
        return candidate
    hex_candidate = None if plain.is_complete(spec) else _find_hex_candidate(text, spec)
    if hex_candidate and (
        _is_complete(hex_candidate, spec) or len(hex_candidate.tokens) >= len(plain.tokens)
    ):
        return hex_candidate
    for pattern, message in _UNSUPPORTED_NOTATIONS.items():
        if re.search(pattern, text):
            raise FormatError(message)
    has_cell_separator = re.search(r"[0-9][;\t]-?[0-9]", text)
    for name in readings if spec.shape is None else ():
        if "thousands" in name and (has_cell_separator or not name.startswith("spaces")):
            raise FormatError(f"the numbers may have {name}; give the tensor's shape")
    has_inner_commas = re.search("[0-9],[0-9]", text) and re.search(r'[0-9][;\t "]+-?[0-9]', text)
    if has_inner_commas and plain.indices is None:
        if spec.shape is None and list(readings) == ["decimal commas"]:
            return readings["decimal commas"]
        raise FormatError(
            "the text mixes commas with another separator, and has the wrong element count whether "
            f"they separate values, thousands or decimals; {ACCEPTED_FORM}"
        )
    alternatives = [n for n, c in readings.items() if not c.error and c.tokens != plain.tokens]
    if plain.indices is not None and alternatives:
        raise FormatError(f"the partial dump may have {' or '.join(alternatives)}; {ACCEPTED_FORM}")
    return plain


def _is_complete(candidate: Candidate, spec: TensorSpec) -> bool:
    return candidate.error is None and candidate.is_complete(spec)


def _try_find_candidate(text: str, spec: TensorSpec, is_hex: bool = False) -> Candidate:
    """Return the selected candidate, or an empty one with the reason in `error`."""
    try:
        return _find_candidate(normalize_text(text), spec, is_hex)
    except FormatError as error:
        return Candidate("", [], [], error=str(error))


def _find_candidate(text: str, spec: TensorSpec, is_hex: bool) -> Candidate:
    if not is_hex and (
        candidate := parse_validation_log(text, spec) or parse_matrix_display(text, spec)
    ):
        return candidate
    lines = text.split("\n")
    literals = [] if is_hex else extract_array_literals(lines, spec)
    if not literals and (candidate := _parse_elided_list(text, spec)):
        return candidate
    candidates = literals + find_table_candidates(lines, spec, is_hex)
    try:
        candidate = select_candidate(candidates, spec)
    except FormatError as error:
        if any(c.is_complete(spec) for c in candidates) or literals:
            raise
        raise FormatError(find_invalid_cell(lines, is_hex) or str(error)) from None
    if not candidate.is_complete(spec) and not any(candidate is c for c in literals):
        candidate.error = candidate.error or find_invalid_line(candidate, lines, is_hex)
    return candidate


def _parse_elided_list(text: str, spec: TensorSpec) -> Candidate | None:
    """Return the elements of `1 2 3 ... 8 9`, which has no brackets."""
    if text.count(ELLIPSIS) != 1:
        return None
    if re.search(r"^[0-9]+ +\S+\n *\.\.\. *\n[0-9]+ +\S", text, re.MULTILINE):
        return None  # an index on each line
    label, _, body = text.rpartition(":")
    items = re.findall(r"[^\s,;]+", body)
    tokens = [item for item in items if item != ELLIPSIS]
    if ELLIPSIS not in items or not tokens or not all(re.fullmatch(NUMBER, t) for t in tokens):
        return None
    if re.search(r"[0-9]\s", label) or len(tokens) == spec.element_count:
        return None
    candidate = Candidate(label, tokens, [1])
    locate_elided_values(candidate, items, spec.shape)
    return candidate


def _find_hex_candidate(text: str, spec: TensorSpec) -> Candidate | None:
    """Return hex words that have no 0x prefix, if the text consists of them."""
    if spec.storage is None or not re.search(
        r"(?i)\b(?:[0-9]*+[a-f][0-9a-f]*+|0[0-9]++|[0-9]{22,}+)\b", text
    ):
        return None
    # A word that is longer than any integer, or is the whole text, is a stream of bytes.
    is_one_word = len(text.split()) == 1 and len(text.strip()) != 2 * spec.itemsize
    is_byte_stream = is_one_word or bool(re.search(r"(?i)\b[0-9a-f]{18}", text))
    if is_byte_stream:
        text = re.sub(
            r"(?im)(?:(?<=[ =])(?=[0-9a-f]{18})|^)((?:[0-9a-f]{2})++) *$",
            lambda match: bytes.fromhex(match[1]).hex(" "),
            text,
        )
    text = re.sub(
        r"(?i)\b[0-9a-f]{2}(?:[:-][0-9a-f]{2}){5,}+\b", lambda m: re.sub("[:-]", " ", m[0]), text
    )
    candidate = _try_find_candidate(text, spec, is_hex=True)
    words = [token[2:] for token in candidate.tokens]
    widths = set(map(len, words[:-1] or words))  # the last word may be truncated
    letter_count = sum(not word.isdigit() for word in words)
    is_padded = len(widths - {8}) <= 1 and min(widths, default=1) % 2 == 0
    if is_padded and words:
        is_not_decimal = is_byte_stream or any(word[0] == "0" for word in words)
        is_hex = letter_count > 0 or (
            is_not_decimal and widths == {2} and _is_complete(candidate, spec)
        )
    else:
        is_hex = (
            letter_count > max(2, len(words) / 5)
            and max(widths - {8}, default=0) <= 2 * spec.itemsize
        )
    if not is_hex or (candidate.error and letter_count < 3):
        return None
    if min(widths) > 2 * spec.itemsize and len(words) != spec.element_count:
        raise FormatError(
            f"hex words of {min(widths)} digits without addresses may be little-endian or in "
            f"memory order; dump single bytes, as with xxd -g1 or od -v -tx1"
        )
    if widths == {2} and spec.itemsize > 1 and len(words) == spec.element_count:
        raise FormatError(
            f"the dump has {len(words):,} bytes, but the tensor has {spec.byte_count:,}"
        )
    return candidate
