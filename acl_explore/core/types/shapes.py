"""Shapes, their limits and their formatting."""

import math

type Shape = tuple[int, ...]

MAX_DIMENSIONS = 6  # ACL's own limit
MAX_BYTES = 1 << 30  # for one tensor, and for all that one file expands to


def format_shape(shape: Shape) -> str:
    """Return the shape in NumPy's order, then in ACL's reversed order if that differs."""
    shape = tuple(shape)
    if shape == shape[::-1]:
        return str(shape)
    return f"{shape} [ACL order {'×'.join(map(str, shape[::-1]))}]"


def check_size(name: str, shape: Shape, itemsize: int) -> None:
    """Raise ValueError for a tensor that is empty or exceeds the limits, before allocation."""
    if len(shape) > MAX_DIMENSIONS:
        raise ValueError(f"{name} has {len(shape)} dimensions; the limit is {MAX_DIMENSIONS}")
    if min(shape, default=1) < 1:
        raise ValueError(f"{name} is empty: its shape is {format_shape(shape)}")
    if (size := math.prod(shape) * itemsize) > MAX_BYTES:
        raise ValueError(
            f"{name} of shape {format_shape(shape)} would take {size:,} bytes; "
            f"the limit is {MAX_BYTES >> 30} GiB"
        )
