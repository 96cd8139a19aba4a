"""From number tokens to values: decimal, hexadecimal bit patterns, and printed precision."""

import math
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from acl_explore.core.errors import FormatError
from acl_explore.core.text_formatting import format_count
from acl_explore.core.types.dtypes import TensorType
from acl_explore.diagnosis.dumps.parsed_dump import ParsedDump
from acl_explore.diagnosis.dumps.tensor_spec import TensorSpec

# These patterns match lower-case text.
NUMBER = (
    r"[-+]?(?:0x[0-9a-f]{1,16}+(?:(?:\.[0-9a-f]{0,16})?p[-+]?[0-9]{1,3})?"
    r"|(?:[0-9]{1,330}+(?:\.(?!\.)[0-9]{0,330}+)?+|\.[0-9]{1,330}+)(?:e[-+]?[0-9]{1,3})?+"
    r"|nan|inf(?:inity)?)(?!\w|\.[0-9])"
)
HEX_WORD = r"(?:0x)?[0-9a-f]++(?!\w|\.[0-9])"
TOKEN_START = r"(?<![\w+-])(?<![\w.]\.)"

_ZERO_PADDED = re.compile(r"(?<![\w.+-])0[0-9]")


def parse_raw_bytes(content: bytes, spec: TensorSpec) -> ParsedDump:
    """Interpret `content` as little-endian values of type `spec.storage`."""
    if (storage := spec.storage) is None:
        raise FormatError("raw bytes need a dtype")
    if not content or len(content) % storage.itemsize:
        raise FormatError(
            f"{format_count(len(content), 'byte')} cannot be a whole number of {storage} values"
        )
    values = np.frombuffer(content, f"<u{storage.itemsize}")
    dtype = spec.tensor_type.dtype if spec.tensor_type else None
    if dtype and spec.is_integer and dtype.bits < 8 and values.max() < 1 << dtype.bits:
        # A negative code may be stored without sign extension.
        values = np.where(values > dtype.high, values | np.uint8(dtype.low % 256), values)
    return ParsedDump(values.astype(f"=u{storage.itemsize}", copy=False).view(storage))


def parse_floats(tokens: list[str]) -> np.ndarray:
    """Return the numeric value of each token as float64."""
    try:
        return np.array(tokens, np.float64)
    except ValueError:
        return np.array([float.fromhex(t) if "x" in t else float(t) for t in tokens])


def is_hexadecimal(tokens: list[str]) -> bool:
    """Return whether `tokens` are bit patterns. The format %#x prints zero without a prefix."""
    has_patterns = all(t == "0" or (t.startswith("0x") and "p" not in t) for t in tokens)
    return has_patterns and any(token != "0" for token in tokens)


def is_numbering(tokens: list[str]) -> bool:
    """Return whether `tokens` count up from 0 or 1, as column numbers do."""
    return len(tokens) > 1 and any(
        all(token == str(number) for number, token in enumerate(tokens, first)) for first in (0, 1)
    )


def count_elements(tokens: list[str], spec: TensorSpec) -> int:
    """Return the element count of `tokens`, which may be bytes or words rather than elements."""
    if not is_hexadecimal(tokens):
        return len(tokens)
    return len(tokens) * _get_word_size(tokens, spec) // spec.itemsize


def parse_numbers(tokens: list[str], spec: TensorSpec) -> ParsedDump:
    """Return the values of `tokens`: in `spec.storage` if it holds them all, else unchanged."""
    if spec.storage is not None and is_hexadecimal(tokens):
        return _parse_bit_patterns(tokens, spec)
    return replace(_parse_decimals(tokens, spec), other_radices=parse_other_radices(tokens, spec))


def parse_other_radices(tokens: list[str], spec: TensorSpec) -> dict[str, np.ndarray]:
    """Return `tokens` as hex and as octal bit patterns, where their digits and widths allow it."""
    readings = {}
    for name, radix, digits in (("hex", 16, "0-9e"), ("octal", 8, "0-7")):
        word = re.compile(f"[{digits}]{{1,{math.ceil(8 * spec.itemsize / math.log2(radix))}}}")
        if spec.storage is not None and all(map(word.fullmatch, tokens)):
            with suppress(OverflowError):
                patterns = np.array([int(token, radix) for token in tokens], f"u{spec.itemsize}")
                readings[name] = patterns.view(spec.storage)
    return readings


def _parse_decimals(tokens: list[str], spec: TensorSpec) -> ParsedDump:
    values = parse_floats(tokens)
    _reject_ambiguous_radix(tokens, values, spec)
    with np.errstate(all="ignore"):
        if spec.is_float:
            return ParsedDump(values.astype(spec.storage), uncertainty=_compute_uncertainty(tokens))
        if np.abs(values).max() >= 2**53:  # float64 has lost digits
            with suppress(ValueError, OverflowError):
                return ParsedDump(np.array([int(token) for token in tokens], np.int64))
        if not np.all((values == np.floor(values)) & (np.abs(values) <= 2**53)):
            return ParsedDump(values, uncertainty=_compute_uncertainty(tokens))
        has_exponents = spec.is_integer and any("e" in token for token in tokens)
        if has_exponents and (is_rounded := _compute_uncertainty(tokens) > 0.5).any():
            raise FormatError(
                f"{tokens[is_rounded.argmax()]} has too few digits to determine an integer; "
                f"print integers with %d"
            )
    integers = values.astype(np.int64)
    is_in_range = spec.is_integer and np.all(integers.astype(spec.storage) == integers)
    return ParsedDump(integers.astype(spec.storage) if is_in_range else integers)


def recover_quantized_values(dump: ParsedDump, tensor_type: TensorType) -> ParsedDump:
    """Quantise a dump of dequantised values. Return any other dump unchanged."""
    if tensor_type.axis is not None or not np.isfinite(dump.values).all():
        return dump
    scale = tensor_type.scale
    uncertainty = 0 if dump.uncertainty is None else dump.uncertainty
    quantized = np.rint(tensor_type.to_codes(dump.values))
    tolerance = uncertainty + np.abs(dump.values) * 2.0**-22  # float32 dequantisation rounds too
    if np.any(np.abs(tensor_type.to_real(quantized) - dump.values) > tolerance):
        return dump
    if np.max(tolerance) >= scale / 2:
        raise FormatError(
            f"the dequantised values have too few digits to determine the integers: they are "
            f"rounded by up to {np.max(tolerance):.1g}, and the scale is {scale:.3g}; print the "
            f"integers (int_repr() in PyTorch), or floats with %.9g"
        )
    note = f"The dump holds dequantised values; they were quantised with scale {scale:.6g}."
    notes = (*dump.parser_notes, note)
    return replace(dump, values=quantized.astype(np.int64), uncertainty=None, parser_notes=notes)


def _compute_uncertainty(tokens: list[str]) -> np.ndarray:
    """Return half a unit of the last digit that the printer could have shown for each token.

    A printer that keeps trailing zeros shows each token's precision. Otherwise the precision is
    that of the longest token: in decimals or in significant digits, whichever is coarser.
    """
    # NumPy and PyTorch print `3.` for every element only if all are integers.
    if any("x" in token for token in tokens) or all(token[-1] in ".nf" for token in tokens):
        return np.zeros(len(tokens))
    strings = np.strings.lstrip(np.array(tokens, np.dtypes.StringDType()), "+-")
    mantissas, _, exponents = np.strings.partition(strings, np.array("e", strings.dtype))
    lengths, points = np.strings.str_len(mantissas), np.strings.find(mantissas, ".")
    decimal_counts = np.where(points < 0, 0, lengths - points - 1)
    keeps_zeros = np.any((decimal_counts > 1) & np.strings.endswith(mantissas, "0"))
    decimal_counts = np.where(keeps_zeros & (points >= 0), decimal_counts, decimal_counts.max())
    digits = np.strings.lstrip(np.strings.replace(mantissas, ".", ""), "0")
    values = np.abs(parse_floats(tokens))
    is_finite, has_exponent = np.isfinite(values), exponents != ""
    digit_count = np.strings.str_len(digits)[is_finite].max(initial=1)
    fixed_exponents = np.where(has_exponent, exponents, "0").astype(float) - decimal_counts
    significant_exponents = np.floor(np.log10(values)) + 1 - digit_count
    uncertainty = 0.5 * 10.0 ** np.maximum(fixed_exponents, significant_exponents)
    is_exact_zero = (values == 0) & (has_exponent.any() and not _has_common_factor(exponents))
    return np.where(is_finite & ~is_exact_zero, uncertainty, 0)


def _has_common_factor(exponents: np.ndarray) -> bool:
    """Return whether all tokens share one exponent, so that a zero may be a rounded value."""
    return bool(np.all(exponents == exponents[0]))


def _reject_ambiguous_radix(tokens: list[str], values: np.ndarray, spec: TensorSpec) -> None:
    """Reject zero-padded digits that have the width of a hexadecimal or octal word."""
    width = len(tokens[0])
    if not all(len(token) == width and token.isdigit() for token in tokens):
        return
    text = " ".join(tokens)
    if not (match := _ZERO_PADDED.search(text)) or np.all(values < 8):
        return
    token = text[match.start() : match.start() + width]
    if width in (2, 2 * spec.itemsize) and np.any(values > 9):
        raise FormatError(f"{token!r} may be hex or decimal; write hex as 0x{token}")
    if width in (math.ceil(8 * spec.itemsize / 3), 8 * spec.itemsize) and not set("89") & set(text):
        raise FormatError(f"{token!r} may be decimal, octal or binary; print with %d or 0x%02x")


def _get_word_size(tokens: list[str], spec: TensorSpec) -> int:
    """Return the number of bytes in each hexadecimal token."""
    size = math.ceil((max(map(len, tokens)) - 2) / 2)
    if size == 1 and spec.is_float and any(int(token, 16) for token in tokens):
        return 1  # as bit patterns, these would be subnormal floats
    if len(tokens) == spec.element_count:
        return spec.itemsize
    is_padded = len(set(map(len, tokens[:-1]))) <= 1  # the last token may be truncated
    if size in (1, 2, 4, 8) and len(tokens) * size == spec.byte_count:
        return size
    return 1 if size == 1 and is_padded else spec.itemsize


def _parse_bit_patterns(tokens: list[str], spec: TensorSpec) -> ParsedDump:
    """In int8, 0xff is -1, and so is 0xffffffff, its sign extension by printf."""
    storage, word_size = spec.storage, _get_word_size(tokens, spec)
    if len(longest := max(tokens, key=len)) > 18:
        raise FormatError(f"{longest[:40]} has more bits than {storage}")
    patterns = np.array([int(token, 16) for token in tokens], np.uint64)
    words = patterns.astype(f"<u{word_size}")
    signed_words = words.view(f"<i{word_size}")
    is_valid = (
        (patterns == words)
        | (patterns == signed_words.astype(np.uint32))
        | (patterns == signed_words.astype(np.uint64))
    )
    if not is_valid.all():
        raise FormatError(f"{tokens[is_valid.argmin()]} has more bits than {storage}")
    dump = parse_raw_bytes(words.tobytes(), spec)
    if word_size == spec.itemsize:
        return dump
    note = f"The hex values were read as little-endian memory, {word_size * 8} bits each."
    return replace(dump, parser_notes=(note,))
