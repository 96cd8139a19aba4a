"""gemmlowp's fixed-point functions, on int16 or int32 arrays.

A Qm value has a sign bit and m integer bits; the other bits are fractional.
"""

import math
from typing import Any

import numpy as np

from acl_explore.runtimes.litert.common import AWAY, UP
from acl_kernels.arithmetic import Value, multiply_high, shift_right


def _get_bit_count(x: Value) -> int:
    return 8 * int(np.dtype(x.dtype).itemsize)


def compute_bit_length(x: Value) -> Value:
    """Return the int32 bit length of a non-negative integer, from the exponent of x + ½."""
    return (((x.astype(np.float64) + 0.5).view(np.int64) >> 52) - 1022).astype(np.int32)


def to_fixed(real: float, integer_bits: int = 0, dtype: Any = np.int32) -> Any:
    """Return `real` in Q`integer_bits`."""
    fraction_bits = np.iinfo(dtype).bits - 1 - integer_bits
    return np.dtype(dtype).type(round(real * 2**fraction_bits))


def multiply_fixed(a: Value, b: Value) -> Value:
    """SaturatingRoundingDoublingHighMul: a × b with ties up. The integer bits add up."""
    if _get_bit_count(a) == 32:
        return multiply_high(a, b, UP)
    return _saturate((a.astype(np.int64) * b + 2**14) >> 15, a.dtype)


def _saturate(x: Value, dtype: Any) -> Value:
    return np.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def shift_left_saturating(x: Value, bits: int) -> Value:
    """SaturatingRoundingMultiplyByPOT for a positive exponent."""
    return _saturate(x.astype(np.int64) << bits, x.dtype)


def _shift_right(x: Value, bits: int) -> Value:
    return shift_right(x.astype(np.int64), bits, AWAY).astype(x.dtype)


def compute_exp(x: np.ndarray, integer_bits: int) -> np.ndarray:
    """exp_on_negative_values, from Q`integer_bits` to Q0.

    A Taylor series about -1/8 covers the last quarter; each higher bit multiplies by a constant.
    """
    dtype, fraction_bits = x.dtype, _get_bit_count(x) - 1 - integer_bits
    quarter = 2 ** (fraction_bits - 2)
    remainder = (x & (quarter - 1)) - quarter
    t = (remainder << integer_bits) + to_fixed(1 / 8, 0, dtype)
    square = multiply_fixed(t, t)
    higher = _shift_right(multiply_fixed(square, square), 2) + multiply_fixed(square, t)
    series = t + _shift_right(multiply_fixed(higher, to_fixed(1 / 3, 0, dtype)) + square, 1)
    constant = to_fixed(math.exp(-1 / 8), 0, dtype)
    result = _saturate(multiply_fixed(series, constant).astype(np.int64) + constant, dtype)
    for exponent in range(-2, min(integer_bits, 5)):
        factor = to_fixed(math.exp(-(2.0**exponent)), 0, dtype)
        is_set = (remainder - x) & 2 ** (fraction_bits + exponent)
        result = np.where(is_set, multiply_fixed(result, factor), result)
    if integer_bits > 5:
        result = np.where(x < to_fixed(-32, integer_bits, dtype), 0, result)
    return np.where(x == 0, np.iinfo(dtype).max, result).astype(dtype)


def estimate_reciprocal(x: np.ndarray) -> np.ndarray:
    """Return 2 ÷ (1 + x) in Q2, for x in Q0, by three Newton iterations."""
    dtype = x.dtype
    half = ((x.astype(np.int64) + np.iinfo(dtype).max + 1) >> 1).astype(dtype)
    estimate = to_fixed(48 / 17, 2, dtype) + multiply_fixed(half, to_fixed(-32 / 17, 2, dtype))
    for _ in range(3):
        error = to_fixed(1, 2, dtype) - multiply_fixed(half, estimate)
        estimate = estimate + shift_left_saturating(multiply_fixed(estimate, error), 2)
    return estimate


def compute_logistic(x: np.ndarray, integer_bits: int) -> np.ndarray:
    """gemmlowp::logistic, from Q`integer_bits` to Q0."""
    exp = compute_exp(np.where(x > 0, -x, x), integer_bits)
    positive = shift_left_saturating(estimate_reciprocal(exp), 1)
    result = np.where(x > 0, positive, np.iinfo(x.dtype).max - positive)
    return np.where(x == 0, to_fixed(1 / 2, 0, x.dtype), result)


def compute_tanh(x: np.ndarray, integer_bits: int) -> np.ndarray:
    """gemmlowp::tanh, from Q`integer_bits` to Q0."""
    exp = compute_exp(np.where(x < 0, x, -x), integer_bits + 1)
    positive = shift_left_saturating(estimate_reciprocal(exp) - to_fixed(1, 2, x.dtype), 2)
    return np.where(x == 0, 0, np.where(x < 0, -positive, positive))


def compute_inverse_sqrt(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """GetInvSqrtQuantizedMultiplierExp: return an int32 multiplier and a right shift for 1 ÷ √x.

    x is scaled by a power of 4 into [2^27, 2^29), and five Newton iterations follow, in Q3.
    """
    pair_count = (29 - np.frexp(np.maximum(x, 2))[1]) // 2
    scaled = np.where(pair_count < 0, x >> -2 * pair_count, x << 2 * pair_count).astype(np.int32)
    half, estimate = shift_right(scaled >> 1, 1, AWAY), np.full(x.shape, to_fixed(1, 3))
    for _ in range(5):
        cube = shift_left_saturating(
            multiply_fixed(multiply_fixed(estimate, estimate), estimate), 6
        )
        difference = multiply_fixed(estimate, to_fixed(1.5, 3)) - multiply_fixed(half, cube)
        estimate = shift_left_saturating(difference, 3)
    shift = np.where(x > 1, 11 - pair_count, 0).astype(np.int32)
    multiplier = multiply_fixed(estimate, to_fixed(0.5**0.5)) << np.maximum(-shift, 0)
    return np.where(x > 1, multiplier, np.int32(2**31 - 1)), np.maximum(shift, 0)
