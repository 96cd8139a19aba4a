"""Memory dumps: lines with an address that counts up, words, and an optional ASCII column.

Every combination of address radix, word size, word radix and byte order is tried. The address
step, the word width and the ASCII column eliminate all but one, or the dump is rejected.
"""

import math
import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise, product
from typing import Literal, NamedTuple

import numpy as np

from acl_explore.core.errors import FormatError
from acl_explore.core.types.shapes import MAX_BYTES
from acl_explore.diagnosis.dumps.number_parser import (
    NUMBER,
    parse_numbers,
    parse_other_radices,
    parse_raw_bytes,
)
from acl_explore.diagnosis.dumps.parsed_dump import ParsedDump
from acl_explore.diagnosis.dumps.tensor_spec import TensorSpec

_ACCEPTED_FORM = "dump single bytes in hex: xxd -g1, od -v -tx1 or hexdump -Cv"
_WORD = re.compile(rf"(?:{NUMBER}|[0-9a-f]{{1,32}}+)(?!\S)", re.IGNORECASE)
_LINE = re.compile(
    rf"(?P<prefix>(?:.{{0,120}}?[:\]>] ++|[a-z]{{1,3}}:)??) *+(?P<address>(?:0x)?[0-9a-f]{{4,16}}+)"
    rf"(?: <[^\n]{{1,200}}?>)?(?P<separator>:| =| ?\||)"
    rf"(?P<words>(?:[ \t]++{_WORD.pattern})++)(?P<rest>.*)",
    re.IGNORECASE,
)
_END_ADDRESS = re.compile(r"[0-9a-fA-F]{6,16}")

type ByteOrder = Literal["little", "big"]


class _Row(NamedTuple):
    line_number: int
    address: str
    words: list[str]
    ascii_column: str
    follows_repeat: bool  # a line with only `*` precedes it


class _Layout(NamedTuple):
    address_radix: int
    word_size: int
    word_radix: int  # 0 for floats
    byte_order: ByteOrder


def parse_memory_dump(lines: list[str], spec: TensorSpec) -> ParsedDump | None:
    """Return the tensor in a memory dump, or None if `lines` are not one."""
    matches = {n: m for n, line in enumerate(lines, 1) if (m := _LINE.match(line))}
    widths = Counter(len(match["address"]) for match in matches.values())
    if not widths or spec.storage is None:
        return None
    address_width = widths.most_common(1)[0][0]
    matches = {n: m for n, m in matches.items() if len(m["address"]) == address_width}
    first = next(iter(matches.values()))
    rows = _split_rows(matches, lines)
    has_address = _is_address(first, rows)
    words = [word for row in rows for word in row.words]
    if not has_address and (len(rows) < 2 or not _is_padded_hex(words)):
        return None
    has_xxd_address = first["separator"] == ":" and not first["address"].startswith("0x")
    layouts = _list_layouts(rows, words, has_xxd_address, spec)
    if not layouts:
        if has_address and (_is_padded_hex(words) or any(r.follows_repeat for r in rows)):
            raise FormatError(_describe_inconsistency(rows))
        return None
    if re.search(r"\s-?[0-9]+\s", rows[0].ascii_column) and not any(
        _matches_ascii(rows[:1], layout) for layout in layouts
    ):
        raise FormatError(
            f"line {rows[0].line_number}: the words are interrupted by "
            f"{rows[0].ascii_column[:20]!r}; {_ACCEPTED_FORM}"
        )
    dumps = {layout: _decode(rows, layout, spec) for layout in layouts}
    dumps = {k: d for k, d in dumps.items() if d.values.size == spec.element_count} or dumps
    if len(rows) == 1 and len(matches) < sum(bool(line.strip()) for line in lines) - 3:
        dumps = {k: d for k, d in dumps.items() if d.values.size == spec.element_count}
    return _select_dump(dumps) if dumps else None


def _is_address(first: re.Match[str], rows: list[_Row]) -> bool:
    """Return whether the first field cannot be a value, an index or a timestamp."""
    address = first["address"].lower()
    is_longer = len(address) != len(rows[0].words[0]) or bool(first["separator"])
    if address.startswith("0x"):
        return is_longer and (len(address) > 6 or bool(first["separator"]))
    has_marker = rows[0].ascii_column or first["separator"] not in ("", ":")
    has_marker = has_marker and all(re.fullmatch("(?:[0-9a-f]{2}){1,2}", w) for w in rows[0].words)
    return is_longer and len(address) >= 6 and (address[0] == "0" or bool(has_marker))


def _is_padded_hex(words: list[str]) -> bool:
    text = " ".join(words[:-1])
    has_one_width = len(set(map(len, words[:-1]))) == 1 and not re.search("[-.]", text)
    return has_one_width and bool(re.search(r"[a-fx]|\b0[0-9]", text))


def _split_rows(matches: dict[int, re.Match[str]], lines: list[str]) -> list[_Row]:
    """Separate the words from the ASCII column, which may itself look like words."""
    line_words = {n: match["words"].lower().split() for n, match in matches.items()}
    *full_lines, last_line = matches
    counts = Counter(len(line_words[n]) for n in full_lines or [last_line])
    word_count = min(counts, key=lambda count: (-counts[count], count))
    first = next(m for n, m in matches.items() if len(line_words[n]) == word_count)
    rows = []
    for number, match in matches.items():
        words, text = line_words[number][:word_count], match["words"] + match["rest"]
        if number == last_line and (first["rest"].strip() or not full_lines):
            # The padding of a short line is wider than any gap between its words.
            end = len(first["words"]) if full_lines else _find_padding(match["words"])
            words = match["words"][:end].lower().split()[:word_count]
        ascii_column = "".join(text.split(maxsplit=len(words))[len(words) :])
        follows_repeat = number > 1 and lines[number - 2].strip() == "*"
        rows.append(_Row(number, match["address"].lower(), words, ascii_column, follows_repeat))
    tail = [line.strip() for line in lines[last_line : last_line + 2]]
    follows_repeat = tail[:1] == ["*"]
    end_address = "".join(tail[follows_repeat:][:1])
    if _END_ADDRESS.fullmatch(end_address) and len(end_address) == len(rows[0].address):
        rows.append(_Row(last_line + 1, end_address, [], "", follows_repeat))
    elif follows_repeat:
        raise FormatError(f"line {last_line + 1}: no address follows the *; {_ACCEPTED_FORM}")
    return rows


def _find_padding(words: str) -> int:
    """Return the end of the hex words, of which the last may be the ASCII column."""
    match = re.fullmatch(r"(.*\S)  ++(\S++)", words[:400])
    is_ascii = match and len(match[1].replace(" ", "")) == 2 * len(match[2])
    return match.end(1) if match and is_ascii else len(words)


def _list_layouts(
    rows: list[_Row], words: list[str], has_xxd_address: bool, spec: TensorSpec
) -> list[_Layout]:
    layouts = []
    for word_size in (1, 2, 4, 8, 16):
        radices = [r for r in (16, 8, 10) if _has_consistent_addresses(rows, r, word_size)]
        word_radices = _list_word_radices(words, word_size, spec) if radices else []
        for address_radix, word_radix in product(radices, word_radices):
            # xxd prints groups in memory order unless -e is given. Other tools print words.
            is_group = has_xxd_address and word_size > 1 and word_radix in (2, 16)
            orders: list[ByteOrder] = ["little"]
            orders += ["big"] * (is_group and not words[0].startswith("0x"))
            layouts += [_Layout(address_radix, word_size, word_radix, order) for order in orders]
    gap_counts = {layout: _count_gaps(rows, layout) for layout in layouts}
    layouts = [layout for layout in layouts if gap_counts[layout] == min(gap_counts.values())]
    if len(layouts) > 1 and rows[0].ascii_column:
        layouts = [layout for layout in layouts if _matches_ascii(rows, layout)] or layouts
    return layouts


def _has_consistent_addresses(rows: list[_Row], radix: int, word_size: int) -> bool:
    """Return whether the address advances by whole lines, and mostly by one."""
    try:
        addresses = [int(row.address, radix) for row in rows]
    except ValueError:
        return False
    gap_count = 0
    for (row, address), (following, next_address) in pairwise(zip(rows, addresses, strict=True)):
        step, size = next_address - address, len(row.words) * word_size
        if not following.words and not following.follows_repeat:  # the total length
            if not size - word_size < step <= size:
                return False
        elif step <= 0 or not size or step % size or len(row.words) != len(rows[0].words):
            return False
        gap_count += step > size and not following.follows_repeat
    return 3 * gap_count < len(rows)


def _count_gaps(rows: list[_Row], layout: _Layout) -> int:
    return sum(
        int(following.address, layout.address_radix) - int(row.address, layout.address_radix)
        > len(row.words) * layout.word_size
        for row, following in pairwise(rows)
    )


def _list_word_radices(words: list[str], word_size: int, spec: TensorSpec) -> list[int]:
    """Return the radices in which `words` can have `word_size` bytes. 0 means floats."""
    text = " ".join(words)
    width = len(words[0].removeprefix("0x"))
    is_uniform = all(len(word) == len(words[0]) for word in words[:-1])
    has_leading_zero = bool(re.search(r"(?:^| )0[0-9]", text))
    if words[0].startswith("0x"):
        is_valid = re.fullmatch(r"(?:0x[0-9a-f]++ ?)++", text) and len(set(map(len, words))) == 1
        return [16] if is_valid and width == 2 * word_size else []
    radices = [
        radix
        for radix, digits in ((16, "0-9a-f"), (8, "0-7"), (2, "01"))
        if is_uniform
        and width == math.ceil(8 * word_size / math.log2(radix))
        and (len(words[-1]) == width or (radix == 16 and len(words[-1]) in range(2, width, 2)))
        and re.fullmatch(f"[{digits} ]+", text)
    ]
    if has_leading_zero and not is_uniform and re.fullmatch("(?:0[0-7]*+ ?)++", text):
        radices = [8]
    is_decimal_width = not (is_uniform and has_leading_zero) or width == len(str(256**word_size))
    if not (radices and has_leading_zero) and word_size <= 8 and is_decimal_width:
        is_float_word = spec.is_float and word_size == spec.itemsize
        if re.fullmatch(r"(?:-?[0-9]++ ?)++", text):
            # As bit patterns, small integers would be subnormal floats.
            smallest_normal = 1 << {2: 10, 4: 23, 8: 52}.get(word_size, 0)
            is_float = is_float_word and any(0 < abs(int(w)) < smallest_normal for w in words)
            radices.append(0 if is_float else 10)
        elif is_float_word and re.search(r"[.n]|e[-+]", text):
            return [0] if all(re.fullmatch(NUMBER, word) for word in words) else []
    limit = 256**word_size
    return [
        r
        for r in radices
        if r in (0, 16) or all(-limit <= 2 * int(w, r) < 2 * limit for w in words)
    ]


def _encode_row(row: _Row, layout: _Layout) -> bytes:
    if layout.word_radix == 16:
        groups = [bytes.fromhex(word.removeprefix("0x")) for word in row.words]
        return (
            b"".join(g[::-1] for g in groups) if layout.byte_order == "little" else b"".join(groups)
        )
    size = layout.word_size
    return b"".join(
        (int(word, layout.word_radix) % 256**size).to_bytes(size, layout.byte_order)
        for word in row.words
    )


def _matches_ascii(rows: list[_Row], layout: _Layout) -> bool:
    def get_visible(text: str) -> str:
        return re.sub(r"[^!-~]", ".", text.replace(" ", ""))

    return layout.word_radix != 0 and all(
        get_visible(_encode_row(row, layout).decode("latin-1")) in get_visible(row.ascii_column)
        for row in rows
    )


def _decode(rows: list[_Row], layout: _Layout, spec: TensorSpec) -> ParsedDump:
    addresses = [int(row.address, layout.address_radix) for row in rows]
    start, is_float = addresses[0], layout.word_radix == 0
    if addresses[-1] - start > min(MAX_BYTES, 16 * (spec.byte_count or 1 << 20) + (1 << 16)):
        raise FormatError(f"the addresses span {addresses[-1] - start:,} bytes; dump one tensor")
    content, tokens, offsets = bytearray(), [], []
    for i, row in enumerate(rows):
        row_bytes = (
            bytes(len(row.words) * layout.word_size) if is_float else _encode_row(row, layout)
        )
        repeat_count = 1
        if i + 1 < len(rows) and rows[i + 1].follows_repeat:
            repeat_count = (addresses[i + 1] - addresses[i]) // len(row_bytes)
        content += row_bytes * repeat_count
        tokens += row.words * repeat_count
        offsets.append(addresses[i] - start + np.arange(len(row_bytes) * repeat_count))
    size = len(content)
    is_contiguous = size >= addresses[-1] - start + len(row_bytes)
    if not rows[-1].words and is_contiguous:
        size = addresses[-1] - start
    elif 0 < size - (spec.byte_count or size) < layout.word_size:  # the last word overhangs
        size = spec.byte_count or size
    size -= size % spec.itemsize
    dump = parse_numbers(tokens, spec) if is_float else parse_raw_bytes(bytes(content[:size]), spec)
    if layout.word_radix == 10 and len(tokens) == dump.values.size:
        dump = replace(dump, other_radices=parse_other_radices(tokens, spec))
    indices, misalignments = np.divmod(
        np.concatenate(offsets)[:: spec.itemsize][: dump.values.size], spec.itemsize
    )
    if is_contiguous and (start or dump.values.size >= (spec.element_count or 0)):
        return dump
    spans_tensor = indices[-1] + 1 == spec.element_count
    if (
        (start and not spans_tensor)
        or misalignments.any()
        or indices[-1] >= (spec.element_count or 0)
    ):
        raise FormatError(_describe_inconsistency(rows))
    return replace(dump, shape=spec.shape, indices=indices)


def _select_dump(dumps: dict[_Layout, ParsedDump]) -> ParsedDump:
    distinct = {dump.values.tobytes(): layout for layout, dump in reversed(dumps.items())}
    layouts = list(distinct.values())
    if len(layouts) > 1:
        readings = " or ".join(map(_describe_layout, layouts[:3]))
        raise FormatError(f"the memory dump may hold {readings}; {_ACCEPTED_FORM}")
    note = f"The text was read as a memory dump of {_describe_layout(layouts[0])}."
    return replace(dumps[layouts[0]], parser_notes=(note,))


def _describe_layout(layout: _Layout) -> str:
    radix = {0: "float", 2: "binary", 8: "octal", 10: "decimal", 16: "hex"}[layout.word_radix]
    if layout.word_size == 1:
        return f"{radix} bytes"
    return f"{8 * layout.word_size}-bit {layout.byte_order}-endian {radix} words"


def _describe_inconsistency(rows: list[_Row]) -> str:
    steps = [int(b.address, 16) - int(a.address, 16) for a, b in pairwise(rows)]
    irregular = (
        following.line_number
        for step, (row, following) in zip(steps, pairwise(rows), strict=True)
        if step != steps[0] or len(row.words) != len(rows[0].words)
    )
    return (
        f"line {next(irregular, rows[0].line_number)}: the address does not advance by the bytes "
        f"of the line before it; give one unbroken dump, and {_ACCEPTED_FORM}"
    )
