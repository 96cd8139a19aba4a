"""The arithmetic primitives of every runtime model.

Each is plain NumPy on typed values, and runs unchanged on `Lanes` when a loop is compiled.
Integers wrap at their own width, as in a CPU register.
"""

from enum import StrEnum
from functools import cache
from typing import Any

import numpy as np

type Value = Any  # an ndarray, a NumPy scalar or Lanes
type Number = type[np.number[Any]]  # np.int32, np.float32, ...

# Within these magnitudes, `sum_scaled_bytes` can be computed in 16-bit lanes.
MAX_BYTE_FACTOR_SUM, MAX_BYTE_SUM = 126 * 128, 2**22 - 1


class Rounding(StrEnum):
    """The first three are ACL's policies. The comments give the results for 2.5 and -2.5."""

    TO_ZERO = "TO_ZERO"  # 2, -2
    TO_NEAREST_UP = "TO_NEAREST_UP"  # 3, -2
    TO_NEAREST_EVEN = "TO_NEAREST_EVEN"  # 2, -2
    TO_NEAREST_AWAY = "TO_NEAREST_AWAY"  # 3, -3
    FLOOR = "FLOOR"  # 2, -3
    CEILING = "CEILING"  # 3, -2


class Overflow(StrEnum):
    SATURATE = "SATURATE"
    WRAP = "WRAP"


@cache
def get_limits(dtype: Any) -> tuple[Any, Any]:
    """Return the minimum and maximum finite values of a NumPy type, as Python numbers."""
    if np.dtype(dtype).kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _emit_native(name: str, x: Value, *operands: Any) -> Value | None:
    """Apply the function `name` of x86.py to Lanes. Return None for arrays, or if unsupported."""
    if isinstance(x, (np.ndarray, np.generic)):
        return None
    from acl_kernels import x86  # deferred: importing it initialises LLVM

    return getattr(x86, name)(x, *operands)


def round_float(x: Value, rounding: Rounding) -> Value:
    """Round to an integral value, keeping the float type (FRINTZ, FRINTN, FRINTA, ...)."""
    match rounding:
        case Rounding.TO_ZERO:
            return np.trunc(x)
        case Rounding.TO_NEAREST_UP:  # the C idiom, in which the sum itself is rounded
            return np.floor(x + 0.5)
        case Rounding.TO_NEAREST_EVEN:
            return np.rint(x)
        case Rounding.TO_NEAREST_AWAY:
            # Add nextafter(0.5, 0): in float32, 0.49999997 + 0.5 rounds to 1.0.
            almost_half = np.nextafter(x.dtype.type(0.5), x.dtype.type(0))
            return np.trunc(x + np.copysign(almost_half, x))
        case Rounding.FLOOR:
            return np.floor(x)
        case Rounding.CEILING:
            return np.ceil(x)


def to_integer(integral: Value, dtype: Number) -> Value:
    """Convert an integral float to `dtype` as Arm's FCVTZS does: saturate, and map NaN to 0."""
    if (native_result := _emit_native("to_integer", integral, dtype)) is not None:
        return native_result
    low, high = get_limits(np.dtype(dtype))
    upper_limit = float(high + 1)  # a power of two, so exact in every float type
    clamped_below = np.maximum(integral, float(low))
    return np.where(
        integral >= upper_limit,
        high,
        np.where(clamped_below < upper_limit, clamped_below, 0).astype(dtype),
    )


def shift_right(x: Value, bits: Value, rounding: Rounding) -> Value:
    """Return x / 2^bits, rounded, without intermediate overflow.

    -5 shifted by 1 is -3 with FLOOR (SSHR), -2 with TO_NEAREST_UP (SRSHR), and -3 with
    TO_NEAREST_AWAY (gemmlowp's RoundingDivideByPOT).
    """
    bits = x.dtype.type(bits) if isinstance(bits, int) else bits.astype(x.dtype)
    if rounding == Rounding.TO_NEAREST_UP:
        halved = x >> (np.maximum(bits, 1) - 1)
        return np.where(bits > 0, halved - (halved >> 1), x)
    if rounding == Rounding.TO_NEAREST_AWAY and x.dtype.kind == "i":
        unsigned = np.dtype(f"u{x.dtype.itemsize}")  # adding one half cannot overflow it
        magnitude, count = np.abs(x).astype(unsigned), bits.astype(unsigned)
        rounded = ((magnitude + (1 << count >> 1)) >> count).astype(x.dtype)
        native_result = _emit_native("copy_sign", x, rounded)
        return np.where(x < 0, -rounded, rounded) if native_result is None else native_result
    floor = x >> bits
    mask = (1 << bits) - 1
    remainder, below_half = x & mask, mask >> 1
    match rounding:
        case Rounding.FLOOR:
            return floor
        case Rounding.CEILING:
            return floor + (remainder > 0)
        case Rounding.TO_ZERO:
            return floor + ((remainder > 0) & (x < 0))
        case Rounding.TO_NEAREST_AWAY:
            return floor + (remainder > below_half + (x < 0))
        case Rounding.TO_NEAREST_EVEN:
            return floor + (remainder > below_half + (~floor & 1))


def multiply_high(x: Value, multiplier: Value, rounding: Rounding) -> Value:
    """Return x * multiplier / 2^31 for int32 x and 0 <= multiplier < 2^31, so it cannot overflow.

    With TO_NEAREST_UP this is SQRDMULH: -5 times one half (2^30) gives -2. FLOOR is SQDMULH.
    """

    def compute_high_half(a: Value, b: Value) -> Value:
        if rounding == Rounding.TO_NEAREST_UP:  # adding 2^30 cannot overflow the int64 product
            return (a * b + (1 << 30)) >> 31
        return shift_right(a * b, 31, rounding)

    if (
        native_result := _emit_native("multiply_high", x, multiplier, compute_high_half)
    ) is not None:
        return native_result
    return compute_high_half(x.astype(np.int64), multiplier.astype(np.int64)).astype(np.int32)


def multiply_add_high(x: Value, multiplier: Value, addend: Value) -> Value:
    """Return (x * multiplier + addend) >> 32, for int32 factors and an int64 addend."""

    def compute_high_half(a: Value, b: Value, c: Value) -> Value:
        return (a * b + c) >> 32

    native_result = _emit_native("multiply_high", x, multiplier, compute_high_half, addend)
    if native_result is not None:
        return native_result
    return compute_high_half(x.astype(np.int64), multiplier.astype(np.int64), addend).astype(
        np.int32
    )


def sum_scaled_bytes(a: Value, b: Value, factors: Any, addend: Value, bits: int) -> Value:
    """Return (a * factors[0] + b * factors[1] + addend) >> bits, saturated to the type of a and b.

    a and b are 8-bit, and the others are int32 scalars within the limits of MAX_BYTE_FACTOR_SUM
    and MAX_BYTE_SUM. `bits` is at least 7.
    """
    if (native_result := _emit_native("sum_scaled_bytes", a, b, factors, addend, bits)) is not None:
        return native_result
    total = a.astype(np.int32) * factors[0] + b.astype(np.int32) * factors[1] + addend
    return narrow(total >> bits, a.dtype.type, Overflow.SATURATE)


def narrow(x: Value, dtype: Number, overflow: Overflow) -> Value:
    """Convert x to a narrower type. SATURATE clamps (SQXTN); WRAP keeps the low bits (XTN)."""
    if overflow == Overflow.SATURATE:
        if (native_result := _emit_native("saturate", x, dtype)) is not None:
            return native_result
        (low, high), (x_low, x_high) = get_limits(np.dtype(dtype)), get_limits(x.dtype)
        x = np.minimum(np.maximum(x, max(low, x_low)), min(high, x_high))
    return x.astype(dtype)


def multiply_add(a: Value, b: Value, c: Value) -> Value:
    """Return a * b + c in float32 with a single rounding (FMLA)."""
    if hasattr(a, "call"):
        return a.call("fma", a._coerce(b, a.dtype), a._coerce(c, a.dtype))
    # NumPy has no FMA. The product is exact in float64. The sum is not, so it is rounded to odd,
    # which prevents a double-rounding error in the conversion to float32.
    product, addend = a.astype(np.float64) * b, np.asarray(c, np.float64)
    total = product + addend
    rounded_addend = total - product
    rounding_error = (product - (total - rounded_addend)) + (addend - rounded_addend)
    inexact = (np.abs(rounding_error) > 0) & (total.view(np.int64) & 1 == 0)
    rounded_to_odd = np.where(
        inexact, np.nextafter(total, np.copysign(np.inf, rounding_error)), total
    )
    return rounded_to_odd.astype(np.float32)
