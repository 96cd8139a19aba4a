"""Removes notation that does not affect the values, and lists the possible number formats."""

import re
import unicodedata

from acl_explore.core.errors import FormatError
from acl_explore.diagnosis.dumps.number_parser import NUMBER
from acl_explore.diagnosis.dumps.tensor_spec import TensorSpec

MAX_CHARACTERS = 32 << 20

_TERMINAL_CONTROL = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]|[\0\ufeff\u200b]")
_COMMENT = re.compile(
    r"/\*(?:.*?\*/|.*)|(?<!:)//[^\n]*|(?<!\S)#(?![a-z/0]+[!?]|n/a|define|[0-9#])[^\n]*", re.DOTALL
)
_REPEAT = re.compile(rf"(?<![\w.+-])({NUMBER}|\{{[^{{}}]*+\}}) <repeats ([0-9]{{1,9}}) times>")
_QUOTED_THOUSANDS = re.compile(r'"-?[1-9][0-9]{0,2}(?:,[0-9]{3})++(?:\.[0-9]+)?"')  # a CSV cell
_TYPE_NAME = r"(?:u?int|b?float)[0-9]{1,2}"

# (substring that the text must contain, pattern, replacement), applied in order.
_REWRITES = [
    (substring, re.compile(pattern, re.MULTILINE), replacement)
    for substring, pattern, replacement in [
        ("#define", r"#define\b", ""),
        ("\\", r"\\ *$", ""),
        ("<inf>", "<inf>", "_"),  # a log level
        ("×", r"[0-9]{1,9}(?: ?× ?[0-9]{1,9}){1,9}", "_"),  # a shape
        # Durations, dates and times of day.
        ("s", r"(?<![\w.])[0-9]{1,20}+(?:\.[0-9]{1,9}+)? ?[muμn]s\b", "_"),
        ("-", r"\b(?:[0-9]{4}-[0-9]{2}-[0-9]{2}t?|[0-9]{2}-[0-9]{2}(?= [0-9]{2}:))", "_ "),
        ("/", r"\b[0-9]{1,4}/[0-9]{1,2}/[0-9]{1,4}\b", "_ "),
        (":", r"(?<![0-9])[0-9]{1,3}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+|,[0-9]{3}(?= ))?", "_"),
        # Scalar constructors, casts and literal suffixes: np.int8(3), (int8_t)3, 3u, 1.5f.
        ("(", rf"\b(?:np\.|numpy\.)?{_TYPE_NAME}(?:_c)?\(({NUMBER})\)", r"\1"),
        ("(", rf"\((?:{_TYPE_NAME}_t|q[0-9]{{1,2}}_t|float|char) ?\) ?(?=[-0-9])", ""),
        ("u", r"\b(0x[0-9a-f]{1,16}+|[0-9]{1,20}+)(?:ul{0,2}|_?u(?:8|16|32|64))\b", r"\1"),
        ("l", r"\b(0x[0-9a-f]{1,16}+|[0-9]{1,20}+)ll?\b", r"\1"),
        ("i", r"(?<=[0-9])_?i(?:8|16|32|64)\b", ""),
        ("f", r"(\.[0-9]{0,40}(?:e[-+]?[0-9]{1,3})?|[0-9]e[-+][0-9]{1,3})f\b", r"\1"),
        ("nan(", r"nan\((?:ind|0x[0-9a-f]+)\)", "nan"),
        ("more item", r"\.\.\. [0-9]+ more items?", "..."),
    ]
]
_DEBUGGER_CHARACTER = re.compile(r"(?<=[0-9]) '(?:\\[0-7]{3}|\\.|[^\\\n])'(?=[,}.\t\r\n]| <|$)")


def split_lines(text: str) -> list[str]:
    """Split `text` at any line ending, without terminal control sequences or GDB's characters."""
    if len(text) > MAX_CHARACTERS:
        raise FormatError(f"text is limited to {MAX_CHARACTERS >> 20} million characters: use .npy")
    if "'" in text:  # GDB prints 35 as `35 '#'`
        text = _DEBUGGER_CHARACTER.sub("", text)
    return re.split(r"\r{0,2}\n|\r", _TERMINAL_CONTROL.sub("", text))


def normalize_text(text: str) -> str:
    """Return `text` in lower case without comments, quotes or timestamps. Keeps line numbers."""
    text = unicodedata.normalize("NFKC", text).lower().replace("−", "-").replace("–", "-")
    if not re.search(r"^[^#\n]", text, re.MULTILINE):  # a prefix of every line, not a comment
        text = re.sub(r"^# ", "", text, flags=re.MULTILINE)
    text = _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)
    for substring, pattern, replacement in _REWRITES:
        if substring in text:
            text = pattern.sub(replacement, text)
    if "<repeats" in text:
        text = _expand_repeats(_expand_repeats(text))  # elements, then rows
    return text.replace('"', "").replace("'", "")


def list_number_formats(text: str, spec: TensorSpec) -> dict[str, str]:
    """Return `text` rewritten with plain numbers, for each regional format that it may have."""
    formats = {}
    if spec.itemsize > 1 or spec.storage is None:
        for name, mark in (
            ("commas", ","),
            ("apostrophes", "['’_]"),
            ("no-break spaces", "[\xa0\u202f\u2009]"),
            ("spaces", " "),
            *[("points", r"\.")] * spec.is_integer,
        ):
            rewritten = _remove_group_marks(text, mark)
            if rewritten != text and not re.search(rf"[0-9]{mark}[0-9]", rewritten):
                formats[f"{name} as thousands separators"] = rewritten
        if (unquoted := _QUOTED_THOUSANDS.sub(lambda m: m[0].replace(",", ""), text)) != text:
            formats["commas as thousands separators"] = unquoted
    if re.search(r"[0-9],[0-9]", text) and (spec.is_float or _has_scale(spec)):
        rewritten = _remove_group_marks(text, r"\.|[\xa0\u202f]")
        if not re.search(r"(?<![\w.:])[0-9]+(?:\.[0-9]+(?![0-9]*[\]:])|,[0-9]+,[0-9])", rewritten):
            formats["decimal commas"] = re.sub(r"(?<=[0-9]),(?=[0-9])", ".", rewritten)
    return formats


def remove_thousands_points(text: str, tokens: list[str], spec: TensorSpec) -> str | None:
    """Return `text` without its points if `tokens` are integers written as 1.234, else None."""
    if not spec.is_integer or spec.itemsize == 1 or not any("." in token for token in tokens):
        return None
    if not all(re.fullmatch(r"0|-?[1-9][0-9]{0,2}(?:\.[0-9]{3})*", token) for token in tokens):
        return None
    if _has_scale(spec) and all("." in token for token in tokens):
        raise FormatError(
            f"{tokens[0]!r} may be a dequantised value or an integer with a thousands separator; "
            f"print the integers without separators"
        )
    return _remove_group_marks(text, r"\.")


def _has_scale(spec: TensorSpec) -> bool:
    return spec.tensor_type is not None and spec.tensor_type.scale is not None


def _remove_group_marks(text: str, mark: str) -> str:
    pattern = rf"(?<![\w.])(?<![0-9],)[1-9][0-9]{{0,2}}(?:(?:{mark})[0-9]{{3}})++(?![0-9])"
    return re.sub(pattern, lambda number: re.sub(mark, "", number[0]), text)


def _expand_repeats(text: str) -> str:
    """Expand GDB's `0 <repeats 12 times>`."""
    length = len(text) + sum((len(m[1]) + 2) * int(m[2]) for m in _REPEAT.finditer(text))
    if length > MAX_CHARACTERS:
        raise FormatError(
            f"<repeats> expands to more than {MAX_CHARACTERS >> 20} million characters"
        )
    return _REPEAT.sub(lambda match: ", ".join([match[1]] * int(match[2])), text)
