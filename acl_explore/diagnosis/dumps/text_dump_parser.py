"""The pipeline for text: normalise it, find the candidate sequences, select one and parse it."""

import base64
import binascii
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from acl_explore.core.errors import FormatError
from acl_explore.core.types.dtypes import S32, TensorType
from acl_explore.diagnosis.dumps.candidate import Candidate
from acl_explore.diagnosis.dumps.matrix_display_parser import (
    parse_column_major_text,
)
from acl_explore.diagnosis.dumps.memory_dump_parser import parse_memory_dump
from acl_explore.diagnosis.dumps.number_formats import CHARACTERS_MESSAGE, find_tensor_candidate
from acl_explore.diagnosis.dumps.number_parser import (
    NUMBER,
    is_hexadecimal,
    parse_numbers,
    parse_raw_bytes,
    recover_quantized_values,
)
from acl_explore.diagnosis.dumps.parsed_dump import ParsedDump
from acl_explore.diagnosis.dumps.tensor_spec import TensorSpec
from acl_explore.diagnosis.dumps.text_normalization import (
    split_lines,
)

_BYTES_LITERAL = re.compile(r"""\s*(?:bytearray\()?b(['"])([ -~]*)\1\)?\s*""")
_STATED_QUANTIZATION = re.compile(r"\bscale=([0-9][0-9.e+-]{0,30}),\s*zero_point=(-?[0-9]{1,9})")
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{60,}+\n)*+[A-Za-z0-9+/]*+=*+\s*+")
_ACCOUNTING_NEGATIVE = re.compile(  # a spreadsheet cell such as `3-` or `(3)`
    r"(?<![^\n,;\t])(?:[0-9][0-9.]*+-|\([0-9][0-9.]*+\))(?![^\n,;\t])"
)
_UNFINISHED_LINE = re.compile(r"[^)\]};|]")
_CHARACTER_DUMP = re.compile(  # od -c: cells of four columns, of which one is not a digit
    r"^[0-9a-f]{7}(?: [0-7]{3}|   [0-9 ])*+(?:   [!-~]|  \\.)(?: [0-7]{3}|   .|  \\.)*+$",
    re.MULTILINE,
)


def parse_text(text: str, spec: TensorSpec) -> ParsedDump:
    """Return the tensor in `text`. Raise FormatError if there is none, or more than one reading."""
    lines = split_lines(text)
    if len(lines) == 1 or not _UNFINISHED_LINE.search(lines[-1][-1:]):
        return _parse_lines(lines, spec)
    whole = _try_parse_lines(lines, spec)
    if isinstance(whole, ParsedDump) and whole.values.size == spec.element_count:
        return whole
    # The log may end in the middle of its last line. The lines before that one are reliable.
    shortened = _try_parse_lines([*lines[:-1], ""], spec)
    if isinstance(shortened, ParsedDump) and _is_leading_part(shortened):
        note = f"Line {len(lines)} has no newline, so it may be truncated and was not read."
        return replace(shortened, parser_notes=(*shortened.parser_notes, note))
    if isinstance(whole, FormatError):
        raise whole
    if isinstance(shortened, FormatError) and _is_leading_part(whole):
        raise shortened
    return whole


def _is_leading_part(dump: ParsedDump) -> bool:
    """Return whether `dump` is partial, and has every element up to its last one."""
    return dump.indices is not None and dump.indices[-1] == len(dump.indices) - 1


def _try_parse_lines(lines: list[str], spec: TensorSpec) -> ParsedDump | FormatError:
    try:
        return _parse_lines(lines, spec)
    except FormatError as error:
        return error


def _parse_lines(lines: list[str], spec: TensorSpec) -> ParsedDump:
    text = "\n".join(lines)
    if (content := _decode_byte_string(text, spec)) is not None:
        return parse_raw_bytes(content, spec)
    if _CHARACTER_DUMP.search(text):
        raise FormatError(CHARACTERS_MESSAGE)
    if dump := parse_memory_dump(lines, spec):
        return dump
    if repeat := re.search(r"[0-9a-f] *\n\*$", text, re.MULTILINE):
        line_number = text.count("\n", 0, repeat.end()) + 1
        raise FormatError(f"line {line_number}: * omits repeated lines; give -v to od or hexdump")
    if negative := _ACCOUNTING_NEGATIVE.search(text):
        raise FormatError(
            f"{negative[0]!r} may be negative; write the minus sign before the digits"
        )
    if omitted := re.search(r"\.\.\. [0-9]+ more bytes?", text):
        raise FormatError(f"the print ends with {omitted[0]!r}; write the bytes to a .bin file")
    candidate = parse_column_major_text(text, spec) or find_tensor_candidate(text, spec)
    _drop_truncated_value(candidate, text, spec)
    stated = _STATED_QUANTIZATION.search(text)
    if stated and (dump := _parse_quantized_print(candidate, stated, spec)):
        return dump
    dump = candidate.parse(spec)
    tensor_type = spec.tensor_type
    if (
        tensor_type is not None
        and tensor_type.scale
        and spec.is_integer
        and dump.values.dtype.kind == "f"
    ):
        return recover_quantized_values(dump, tensor_type)
    return dump


def _decode_byte_string(text: str, spec: TensorSpec) -> bytes | None:
    """Return the bytes of a Python bytes literal, or of Base64 that has the tensor's size."""
    if match := _BYTES_LITERAL.fullmatch(text):
        return match[2].encode().decode("unicode_escape").encode("latin-1")
    if _BASE64.fullmatch(text) and re.search("[G-WYZg-wyz=]", text):
        with suppress(binascii.Error):
            content = base64.b64decode(text)
            return content if len(content) == spec.byte_count else None
    return None


def _drop_truncated_value(candidate: Candidate, text: str, spec: TensorSpec) -> None:
    """Drop the last value of a truncated dump if the text may end in the middle of it."""
    indices, tokens = candidate.indices, candidate.tokens
    if indices is None and candidate.is_unclosed and len(tokens) == spec.element_count:
        indices = np.arange(len(tokens))
    if indices is None or len(indices) < 2 or indices[-1] != len(indices) - 1:
        return
    last = tokens[-1]
    if not text[-len(last) - 2 :].lower().replace(",", ".").endswith(last.removeprefix("0x")):
        return
    if spec.is_integer and re.fullmatch("-?[0-9]+", last) and not is_hexadecimal(tokens):
        limits = np.iinfo(spec.storage)
        if last == "0" or not limits.min <= int(last) * 10 <= limits.max:
            return
    candidate.tokens, candidate.indices, candidate.shape = tokens[:-1], indices[:-1], spec.shape
    candidate.notes.append(
        f"The text ends at {last!r} without a newline, so element {indices[-1]} may be truncated "
        f"and was not read."
    )


def _parse_quantized_print(
    candidate: Candidate, stated: re.Match[str], spec: TensorSpec
) -> ParsedDump | None:
    """PyTorch prints the dequantised values, followed by the scale and zero point."""
    is_dequantized = any("." in token for token in candidate.tokens)
    if spec.is_float or not is_dequantized or not re.fullmatch(NUMBER, stated[1]):
        return None
    if not 1e-30 < float(stated[1]) < 1e30:
        return None
    printed = candidate.parse(TensorSpec(np.dtype(np.float64)))
    dump = recover_quantized_values(printed, TensorType(S32, float(stated[1]), int(stated[2])))
    if dump is printed:
        return None
    return replace(dump, values=parse_numbers(list(map(str, dump.values.tolist())), spec).values)
