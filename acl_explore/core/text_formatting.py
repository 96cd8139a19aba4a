"""Numbers and tables, as text for a terminal and as HTML for a notebook."""

import re
from collections.abc import Iterable, Sequence
from functools import wraps
from html import escape
from typing import Any

import numpy as np

_DISABLE_MATHJAX = "tex2jax_ignore mathjax_ignore"  # CSS classes: "$" does not start a formula
_CELL_STYLE = "text-align:left;vertical-align:top;padding:2px 10px;line-height:1.4"
# C0 and C1 controls, Unicode line separators and bidirectional overrides.
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escape_control_characters(text: object) -> str:
    """Return `text` as one line, with each control character as a Python escape sequence."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], str(text))


def format_number(value: object) -> str:
    """Return the shortest text that identifies `value` within its type."""
    return str(value).removesuffix(".0")


def format_float32(value: float) -> str:
    return format_number(np.float32(value))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_percentage(count: int, total: int) -> str:
    """Return count ÷ total with two decimals. Only 0 reads 0.00%, and only `total` 100.00%."""
    text = f"{count / total:.2%}"
    if 0 < count < total:
        return {"0.00%": "<0.01%", "100.00%": ">99.99%"}.get(text, text)
    return text


def format_share(count: int, total: int) -> str:
    return f"{count:,} of {total:,} ({format_percentage(count, total)})"


def format_alternatives(choices: Iterable[object]) -> str:
    *leading, last = map(str, choices)
    return f"{', '.join(leading)} or {last}" if leading else last


def format_text_table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    all_rows = [header, *rows] if header else rows
    cells = [[escape_control_characters(cell) for cell in row] for row in all_rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)


def format_html_table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    """Return a table with every cell escaped. It sets no colour, so it inherits the theme's."""

    def format_row(tag: str, cells: Sequence[object]) -> str:
        tags = (f'<{tag} style="{_CELL_STYLE}">{escape(str(cell))}</{tag}>' for cell in cells)
        return f"<tr>{''.join(tags)}</tr>"

    head = f"<thead>{format_row('th', header)}</thead>" if header else ""
    body = "".join(format_row("td", row) for row in rows)
    style = "margin:4px 0;table-layout:auto;border-collapse:collapse"
    return f'<table class="{_DISABLE_MATHJAX}" style="{style}">{head}<tbody>{body}</tbody></table>'


def format_html_text(text: str, bold: bool = False) -> str:
    """Return `text`, escaped, as a paragraph."""
    style = f"margin:2px 0;line-height:1.4;font-weight:{'bold' if bold else 'normal'}"
    return f'<div class="{_DISABLE_MATHJAX}" style="{style}">{escape(text)}</div>'


def format_html_pre(text: str) -> str:
    return f'<pre style="margin:4px 0;line-height:1.3">{escape(text)}</pre>'


class Lines(list[str]):
    """A list of strings that prints one on each line, with control characters escaped."""

    def __str__(self) -> str:
        return "\n".join(map(escape_control_characters, self))


class Report:
    """A title, a table and notes: `repr` formats them as text, and a notebook as HTML.

    The title, each cell and each note take one line. A subclass's `notes` may be a generator;
    callers get Lines.
    """

    header: Sequence[str] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if iterate_notes := vars(cls).get("notes"):

            @wraps(iterate_notes)
            def collect_notes(self: Report, *args: Any, **kwargs: Any) -> Lines:
                return Lines(iterate_notes(self, *args, **kwargs))

            cls.notes = collect_notes  # type: ignore[method-assign]

    def title(self) -> str:
        raise NotImplementedError

    def iterate_rows(self) -> Iterable[Sequence[object]]:
        return ()

    def notes(self) -> Iterable[str]:
        return Lines()

    def __repr__(self) -> str:
        rows = list(self.iterate_rows())
        table = format_text_table(rows, self.header).split("\n") if rows else []
        return str(Lines([self.title(), *table, *self.notes()]))

    def _repr_html_(self) -> str:
        rows = list(self.iterate_rows())
        table = format_html_table(rows, self.header) if rows else ""
        notes = "".join(map(format_html_text, self.notes()))
        return format_html_text(self.title(), bold=True) + table + notes
