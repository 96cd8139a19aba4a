"""The attributes of a sliding window, and TensorFlow's SAME and VALID padding."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from acl_explore.core import parsing
from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Attribute
from acl_explore.core.types.shapes import Shape
from acl_explore.operators.weighted import get_kernel_size

type Padding = tuple[tuple[int, int], ...]


def is_same_padding(padding: object) -> bool:
    """Return whether `padding` is "same". A string other than that or "valid" raises ValueError."""
    is_scheme = isinstance(padding, str)
    return is_scheme and parsing.parse_choice("padding", padding, ("same", "valid")) == "same"


def same_padding(case: Case) -> Padding:
    """Compute TensorFlow's SAME padding: ceil(size ÷ stride) outputs, any odd element after.

    Parameters
    ----------
    case : Case
        A convolution or a pool2d.

    Returns
    -------
    tuple
        (before, after) for each spatial axis.
    """
    rank = len(case.attrs["stride"])
    names = case.operator.get_layouts(case)
    if any(n not in case.inputs or case.inputs[n].data.ndim != rank + 2 for n in names):
        return ((0, 0),) * rank  # validation reports the invalid shape
    return compute_same_padding(
        case.inputs["x"].shape[1:-1], compute_dilated_kernel_size(case), case.attrs["stride"]
    )


def compute_same_padding(
    sizes: Sequence[int], spans: Sequence[int], strides: Sequence[int]
) -> Padding:
    """Return SAME's (before, after) on each axis. `spans` are the dilated kernel sizes."""
    axes = zip(sizes, spans, strides, strict=True)
    totals = (max((size - 1) // stride * stride + span - size, 0) for size, span, stride in axes)
    return tuple((total // 2, total - total // 2) for total in totals)


def find_padding_scheme(case: Case) -> str | None:
    """Return "VALID" or "SAME" if it gives the same windows as the case's padding."""
    sizes, strides = case.inputs["x"].shape[1:-1], case.attrs["stride"]
    spans = compute_dilated_kernel_size(case)

    def compute_geometry(padding: Padding) -> list[tuple[int, int]]:
        axes = zip(sizes, spans, strides, padding, strict=True)
        return [(pair[0], (n + sum(pair) - span) // stride) for n, span, stride, pair in axes]

    schemes = {
        "VALID": ((0, 0),) * len(sizes),
        "SAME": compute_same_padding(sizes, spans, strides),
    }
    actual = compute_geometry(case.attrs["padding"])
    return next((name for name in schemes if compute_geometry(schemes[name]) == actual), None)


def compute_dilated_kernel_size(case: Case) -> Shape:
    """Return the number of input elements that a window spans on each spatial axis."""
    if "size" in case.attrs:
        return case.attrs["size"]
    axes = zip(get_kernel_size(case), case.attrs["dilation"], strict=True)
    return tuple((size - 1) * dilation + 1 for size, dilation in axes)


def _parse_entries(rank: int, name: str, value: Any, description: str) -> list[Any]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    entries = list(value) if isinstance(value, list | tuple) else [value] * rank
    if len(entries) != rank:
        raise ValueError(
            f"{name} is {value!r}; it should be a number, or {rank} of them: {description}"
        )
    return entries


def parse_sizes(rank: int, name: str, value: Any, low: int = 1) -> Shape:
    """Return an integer of at least `low` for each of `rank` spatial axes."""
    entries = _parse_entries(rank, name, value, "one for each spatial axis")
    return tuple(parsing.parse_integer(name, n, low) for n in entries)


def _parse_padding(rank: int, name: str, value: Any) -> Any:
    if isinstance(value, str):
        if is_same_padding(value):
            raise ValueError('"same" depends on the shapes: give padding=same_padding(case)')
        value = 0
    axes = _parse_entries(rank, name, value, "a number or (before, after) for each spatial axis")
    pairs = (_parse_entries(2, f"an axis's {name}", axis, "before and after") for axis in axes)
    return tuple(tuple(parsing.parse_integer(name, n, 0) for n in pair) for pair in pairs)


def create_window_attributes(rank: int) -> dict[str, Attribute]:
    """Return `stride`, `padding` and `dilation`, with an entry for each of `rank` spatial axes."""
    ones = Attribute((1,) * rank, partial(parse_sizes, rank))
    padding = Attribute(((0, 0),) * rank, partial(_parse_padding, rank))
    return {"stride": ones, "padding": padding, "dilation": ones}
