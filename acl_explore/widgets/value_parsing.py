"""Conversion between a setting's value and the text in its input field."""

import json
import re
from typing import Any

import numpy as np

from acl_explore.core.text_formatting import format_float32


def format_value(value: Any) -> str:
    """Return text that `parse_value` converts back to `value`, to float32 precision."""
    if value is None:
        return "none"
    if isinstance(value, float):
        denominator = round(1 / value) if 1e-5 < value < 1 else 0
        is_common = denominator.bit_count() == 1 or denominator == 255
        is_fraction = is_common and np.float32(1 / denominator) == np.float32(value)
        return f"1/{denominator}" if is_fraction else format_float32(value)
    if isinstance(value, tuple | list):
        parts = (
            f"({format_value(item)})" if isinstance(item, tuple | list) else format_value(item)
            for item in value
        )
        return ", ".join(parts) if value else "()"
    return str(value)


def parse_value(name: str, text: str) -> Any:
    """Parse "0.1", "1/255", "2^-7", "3×3", "1, 8, 8, 3", "(1, 1), (0, 1)", "none" or a word."""
    text = text.strip().lower().replace("−", "-")
    if text in ("", "none"):
        return None
    if text.isalpha():
        return text
    try:
        if power := re.fullmatch(r"2\s*(?:\^|\*\*)\s*(-?\d{1,3})", text):
            return 2.0 ** int(power[1])
        if "/" in text:
            numerator, denominator = map(float, text.split("/"))
            return numerator / denominator
        if re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", text):
            return int(text) if text.lstrip("+-").isdigit() else float(text)
        items = re.sub(r"(?<=[\d)\]])\s*[x×* ]\s*(?=[\d(\[-])", ",", text)
        values = json.loads(
            re.sub(r",\s*]", "]", f"[{items}]".translate(str.maketrans("()", "[]")))
        )
        return values[0] if len(values) == 1 else values
    except ValueError, TypeError, ArithmeticError, RecursionError:
        raise ValueError(f"{name} must be a number or a list of numbers; got {text!r}") from None
