"""The items that a widget displays, and their HTML."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any, Literal

from acl_explore.core.text_formatting import (
    Report,
    format_html_table,
    format_html_text,
)
from acl_explore.plots.panels import PanelRow
from acl_explore.plots.svg import render_svg

type Severity = Literal["note", "good", "warning", "error", "hint"]

_LONG_STRING = re.compile(r"(?<=&quot;)([A-Za-z0-9+/]{24})([A-Za-z0-9+/=]{200,})")


@dataclass(frozen=True, repr=False)
class Notice:
    text: str
    severity: Severity = "note"

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return f'<div class="ax-notice ax-{self.severity}">{escape(self.text)}</div>'


@dataclass(frozen=True, repr=False)
class Code:
    """Source code with a copy button. Long base64 strings are collapsed, but copied in full."""

    text: str

    def __repr__(self) -> str:
        return re.sub(r"([A-Za-z0-9+/]{24})[A-Za-z0-9+/=]{200,}", r"\1…", self.text)

    def _repr_html_(self) -> str:
        content = _LONG_STRING.sub(
            r'\1<i class="ax-elided"><i hidden>\2</i></i>', escape(self.text)
        )
        return (
            f'<div class="ax-code"><button class="ax-copy">Copy</button><pre>{content}</pre></div>'
        )


@dataclass(repr=False)
class Table(Report):
    """A table with highlighted rows. With `column_count` 2, its halves are side by side."""

    caption: str
    rows: Sequence[Sequence[object]]
    header: Sequence[str] = ()
    footnotes: Iterable[str] = ()
    row_severities: dict[int, Severity] = field(default_factory=dict)
    column_count: int = 1
    is_trace: bool = False

    @classmethod
    def from_report(cls, report: Report, **overrides: Any) -> Table:
        fields: dict[str, Any] = {
            "caption": report.title(),
            "header": report.header,
            "footnotes": [*report.notes()],
        }
        return cls(rows=list(report.iterate_rows()), **(fields | overrides))

    def title(self) -> str:
        return self.caption

    def iterate_rows(self) -> Iterable[Sequence[object]]:
        return self.rows

    def notes(self) -> Iterable[str]:
        return self.footnotes

    def _repr_html_(self) -> str:
        size = -(-len(self.rows) // self.column_count) or 1
        tables = "".join(self._render_rows(i, i + size) for i in range(0, len(self.rows), size))
        caption = format_html_text(self.caption, bold=True)
        notes = "".join(map(format_html_text, self.footnotes))
        body = f'<div class="ax-columns{" ax-trace" * self.is_trace}">{tables}</div>'
        return caption + (notes + body if self.is_trace else body + notes)

    def _render_rows(self, start: int, stop: int) -> str:
        head, _, body = format_html_table(self.rows[start:stop], self.header).partition("<tbody>")
        rows = (
            f'<tr class="ax-marked ax-{severity}">{row}'
            if (severity := self.row_severities.get(index))
            else f"<tr>{row}"
            for index, row in enumerate(body.split("<tr>")[1:], start)
        )
        return f"{head}<tbody>{''.join(rows)}"


def render_html(item: Any) -> str:
    """Render a chart, plain text, or any object with `_repr_html_`."""
    match item:
        case PanelRow():
            return render_svg(item)
        case str():
            return f'<div class="ax-text">{escape(item)}</div>'
        case Notice() | Code():
            return item._repr_html_()
    return f'<div class="ax-report">{item._repr_html_()}</div>'
