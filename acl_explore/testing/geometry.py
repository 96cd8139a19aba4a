"""Draws an operator's input shapes and attributes from its schema's layouts and example."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Attribute
from acl_explore.core.types.shapes import Shape

type ShapePatterns = Mapping[str, Sequence[int | None]]

# Lengths on both sides of each vector width.
_CHANNEL_COUNTS = 1, 2, 3, 4, 4, 5, 7, 8, 8, 9, 12, 15, 16, 16, 17, 24, 31, 32, 33, 48, 64, 67
_LENGTHS = {
    "N": (1, 1, 1, 2, 3),
    "D": (1, 2, 3, 4, 5),
    "H": (1, 2, 3, 4, 5, 6, 7, 8, 9),
    "W": (1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 17),
    "C": _CHANNEL_COUNTS,
    "O": _CHANNEL_COUNTS[:-3],
    "kernel": (1, 1, 2, 3, 3, 3, 3, 4, 5),
    "outer": (1, 1, 2, 3, 4, 5, 8),
    "1": (1,),
}


def choose_option[T](rng: np.random.Generator, options: Sequence[T]) -> T:
    return options[int(rng.integers(len(options)))]


def list_alternatives(option: Any) -> Sequence[Any]:
    """Return the values that a user's option allows: those of a list or a range, or itself."""
    return option if isinstance(option, list | range) else [option]


def draw_shapes(
    rng: np.random.Generator, example: Case, patterns: ShapePatterns, attrs: Mapping[str, Any]
) -> dict[str, Shape]:
    """Return a shape for each of the example's inputs. A length in `patterns` is kept."""
    symbols = _name_axes(rng, example, patterns)
    lengths: dict[Hashable, int] = {
        symbol: length
        for name, pattern in patterns.items()
        for symbol, length in zip(symbols[name], pattern, strict=True)
        if length is not None
    }
    for symbol in (symbol for axes in symbols.values() for symbol in axes):
        if symbol not in lengths and symbol[0] == "depthwise":
            lengths[symbol] = lengths["C",] * choose_option(rng, (1, 1, 1, 2, 3, 4))
        lengths.setdefault(symbol, choose_option(rng, _LENGTHS.get(symbol[0], (1,))))
    shapes = {name: tuple(lengths[symbol] for symbol in axes) for name, axes in symbols.items()}
    if "time_weights" in shapes:  # two lengths of an SVDF are derived from the others
        filter_count, memory_size = shapes["time_weights"]
        shapes["bias"] = (max(filter_count // attrs["rank"], 1),)
        shapes["state"] = shapes["x"][0], filter_count * memory_size
    return shapes


def _name_axes(
    rng: np.random.Generator, example: Case, patterns: ShapePatterns
) -> dict[str, list[tuple[Any, ...]]]:
    """Return a symbol for each axis. Axes of equal symbols have equal lengths."""
    layouts, inputs = example.operator.get_layouts(example), example.inputs
    if example.operator.is_pointwise:
        rank = max(map(len, patterns.values()), default=rng.integers(1, 5))
        axes: list[tuple[Any, ...]] = [*(("outer", axis) for axis in range(rank - 1)), ("C",)]
        symbols = dict.fromkeys(inputs, axes)
        if len(inputs) > 1 and rng.random() < 0.4:
            broadcast = [choose_option(rng, (symbol, ("1",))) for symbol in axes]
            symbols[choose_option(rng, [*inputs][::-1] + [*inputs][1:])] = broadcast
        for name, pattern in patterns.items():
            trailing = zip(pattern, axes[rank - len(pattern) :], strict=True)
            symbols[name] = [("1",) if length == 1 else symbol for length, symbol in trailing]
        return symbols
    if "x" in layouts:
        output = "O" if "I" in layouts.get("weights", "I") else "depthwise"
        weights = {"I": ("C",), "O": (output,), "1": ("1",)}
        return {
            name: [weights.get(letter, ("kernel", letter)) for letter in layouts[name]]
            if name == "weights"
            else [(letter,) for letter in ([output] if name == "bias" else layouts["x"])]
            for name in inputs
        }
    # Axes that have equal lengths in the example keep equal lengths.
    kinds = {x.shape[-2]: "W" for x in inputs.values() if len(x.shape) > 1}
    kinds |= {x.shape[-1]: "C" for x in inputs.values()}
    return {
        name: [(kinds.get(length, "outer"), length) for length in x.shape]
        for name, x in inputs.items()
    }


def draw_attributes(
    rng: np.random.Generator, example: Case, options: Mapping[str, Any]
) -> dict[str, Any]:
    """Return each attribute: from `options`, from its choices, or by varying the example's."""
    attrs = dict(example.attrs)
    for name, attribute in example.operator.attrs.items():
        if name in options:
            attrs[name] = choose_option(rng, list_alternatives(options[name]))
        elif attribute.is_varied and not attribute.is_optional:
            if rng.random() < 0.35:
                attrs[name] = choose_option(rng, (attrs[name], attribute.default))
            elif attribute.choices:
                attrs[name] = choose_option(rng, attribute.choices)
            else:
                attrs[name] = _draw_valid_variation(rng, name, attribute, attrs[name])
    return attrs


def _draw_valid_variation(
    rng: np.random.Generator, name: str, attribute: Attribute, value: Any
) -> Any:
    for _ in range(20):
        with suppress(ValueError):
            return attribute.parse(name, _vary_value(rng, value))
    return value


def _vary_value(rng: np.random.Generator, value: Any) -> Any:
    """Return a value of the same structure, with nearby integers and rescaled floats."""
    if isinstance(value, tuple):
        return tuple(_vary_value(rng, element) for element in value)
    if isinstance(value, float):
        value = value or 1.0
        if value > 0 and rng.random() < 1 / 3:  # a small power of two produces many ties
            return 2.0 ** int(rng.integers(-4, 1))
        return value * 2.0 ** choose_option(rng, (rng.uniform(-4, 2), float(rng.integers(-12, 3))))
    if isinstance(value, int) and value >= 0:
        return max(value + choose_option(rng, (-1, -1, 0, 0, 0, 1, 1, 2)), 0)
    return value
