"""Midpoint-radius interval arithmetic, which bounds the error of a chain of float32 operations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

ROUNDING_ERROR = 2.0**-24  # the largest relative error of one float32 rounding
_FLUSH_ERROR = 2.0**-126  # a subnormal value may be flushed to zero
_MAX_MAGNITUDE = 2.0**127


@dataclass(frozen=True)
class Interval:
    """The float32 computation's result is within `radius` of `value`, the float64 result."""

    value: np.ndarray
    radius: Any = 0.0

    __array_ufunc__ = None  # so that `array * interval` calls `__rmul__`

    @property
    def magnitude(self) -> Any:
        return np.abs(self.value) + self.radius

    def add_rounding(self, count: int = 1, magnitude: Any = None) -> Interval:
        """Widen it by `count` roundings of values up to `magnitude` (default: its own)."""
        magnitude = self.magnitude if magnitude is None else magnitude
        error = np.expm1(count * ROUNDING_ERROR) * magnitude + count * _FLUSH_ERROR
        return Interval(
            self.value, np.where(magnitude < _MAX_MAGNITUDE, self.radius + error, np.inf)
        )

    def __add__(self, other: Any) -> Interval:
        other = as_interval(other)
        total = Interval(self.value + other.value, self.radius + other.radius)
        return total.add_rounding(2, self.magnitude + other.magnitude)

    def __mul__(self, other: Any) -> Interval:
        other = as_interval(other)
        radius = (self.radius + _FLUSH_ERROR) * other.magnitude
        radius = radius + (other.radius + _FLUSH_ERROR) * np.abs(self.value)
        return Interval(self.value * other.value, radius).add_rounding(2)

    __radd__, __rmul__ = __add__, __mul__

    def __matmul__(self, matrix: np.ndarray) -> Interval:
        """The bound holds for any order of the sum."""
        magnitudes = np.abs(matrix) + _FLUSH_ERROR / ROUNDING_ERROR
        radius = np.broadcast_to(self.radius + _FLUSH_ERROR, self.value.shape) @ magnitudes
        product = Interval(self.value @ matrix, radius)
        return product.add_rounding(len(matrix) + 4, self.magnitude @ magnitudes)

    def apply_monotonic(self, function: Callable[[Any], Any], error: float = 0) -> Interval:
        """Apply a nondecreasing `function` whose implementation has an absolute `error`."""
        radius = np.nan_to_num(self.radius, nan=np.inf, posinf=np.inf)
        low, value, high = map(function, (self.value - radius, self.value, self.value + radius))
        return Interval(value, np.maximum(high - value, value - low) + error)


def as_interval(value: Any) -> Interval:
    return value if isinstance(value, Interval) else Interval(np.asarray(value, np.float64))
