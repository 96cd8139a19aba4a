"""Formatting and measuring the text in charts."""

import textwrap

CHARACTER_WIDTH = 6.2  # mean, in pixels, at a font size of 11 pixels
LINE_HEIGHT = 16


def format_compact(value: float) -> str:
    """Format a tick or an annotation with about three significant digits."""
    if value and not 1e-3 <= abs(value) < 1e6:
        return f"{value:.3g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
    return f"{value + 0.0:,.0f}" if abs(value) >= 1e3 else f"{value + 0.0:.3g}"


def truncate_text(text: str, width: float) -> str:
    """Shorten `text` to `width` pixels, with an ellipsis."""
    max_length = max(int(width / CHARACTER_WIDTH), 2)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def wrap_text(text: str, width: float) -> list[str]:
    """Split `text` into at most three lines of `width` pixels."""
    max_length = max(int(width / CHARACTER_WIDTH), 4)
    if len(text) <= max_length:
        return [text] if text else []
    return textwrap.wrap(text, max_length, max_lines=3, placeholder="…", break_on_hyphens=False)
