"""The C library's expf and tanhf as arm64 glibc 2.41 computes them, independent of the host's libm.

Both use only IEEE arithmetic, and run on NumPy arrays or on Lanes.
"""

import numpy as np

from acl_kernels.arithmetic import Value

_TABLE_SIZE = 32  # expf splits its argument into a multiple of ln(2) / 32 and a remainder
_INVERSE_LN2_SCALED = _TABLE_SIZE * float.fromhex("0x1.71547652b82fep+0")
_CUBIC_COEFFICIENTS = [
    float.fromhex(coefficient) / _TABLE_SIZE**power
    for power, coefficient in enumerate(
        ("0x1.62e42ff0c52d6p-1", "0x1.ebfce50fac4f3p-3", "0x1.c6af84b912394p-5"), 1
    )
]
_ROOTS_OF_TWO = {  # 2^(n / 32)
    16: float.fromhex("0x1.6a09e667f3bcdp+0"),
    8: float.fromhex("0x1.306fe0a31b715p+0"),
    4: float.fromhex("0x1.172b83c7d517bp+0"),
    2: float.fromhex("0x1.0b5586cf9890fp+0"),
    1: float.fromhex("0x1.059b0d3158574p+0"),
}
_ROUNDING_CONSTANT = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits


def expf(x: Value) -> Value:
    """glibc's expf, which is not always correctly rounded: a cubic in float64, times 2^(k / 32).

    glibc has a table for the last factor, and fuses its multiply-adds. With the roots multiplied
    in this order, the result is the same for every float32.
    """
    z = np.clip(x.astype(np.float32), -110, 90).astype(np.float64) * _INVERSE_LN2_SCALED
    shifted = z + _ROUNDING_CONSTANT
    k, r = shifted.view(np.int64), z - (shifted - _ROUNDING_CONSTANT)
    scale = ((k >> 5) + 1023 << 52).view(np.float64)
    for n, root in _ROOTS_OF_TWO.items():
        scale = np.where(k & n != 0, scale * root, scale)
    cubic = (_CUBIC_COEFFICIENTS[2] * r + _CUBIC_COEFFICIENTS[1]) * (r * r) + (
        _CUBIC_COEFFICIENTS[0] * r + 1
    )
    return (cubic * scale).astype(np.float32)


def tanhf(x: Value) -> Value:
    """tanh, correctly rounded to float32, as glibc's is from 2.41 on.

    Lambert's continued fraction x / (1 + x² / (3 + x² / (5 + ...))), in float64.
    """
    x = np.clip(x.astype(np.float32), -10, 10).astype(np.float64)
    square, numerator, denominator = x * x, 49.0, 1.0
    for odd in range(47, 0, -2):
        numerator, denominator = odd * numerator + square * denominator, numerator
    return (x * denominator / numerator).astype(np.float32)
