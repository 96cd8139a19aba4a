"""The approximations of ACL's NEMath.inl and SVEMath.inl, on NumPy arrays or on Lanes."""

import numpy as np

from acl_kernels.arithmetic import Value, multiply_add


def _decode_floats(*bits: int) -> list[np.float32]:
    return list(np.array(bits, np.uint32).view(np.float32))


_C1, _C2, _C3, _C4, _C5 = _decode_floats(0x3F7FFFF6, 0x3EFFFEDB, 0x3E2AAF33, 0x3D2B9F17, 0x3C072010)
_INVERSE_LN2, _LN2_HIGH, _LN2_LOW = _decode_floats(0x3FB8AA3B, 0x3F317200, 0x35BFBE8E)
_EXPONENT_CONSTANT = np.float32(2**23 + 127)  # adding it leaves a biased exponent in the low bits
_ONE, _TWO = np.float32(1), np.float32(2)


def exp(x: Value) -> Value:
    """vexpq_f32 and svexp_f32_z: the polynomial exp, or infinity above 88.37."""
    return np.where(x > np.float32(88.37), np.inf, compute_exp_without_overflow_test(x))


def compute_exp_without_overflow_test(x: Value) -> Value:
    """2^n times a quintic in x − n ln 2, or 0 below −86.64. The exponent wraps for a large x."""
    shifted = multiply_add(x, _INVERSE_LN2, _EXPONENT_CONSTANT)
    n, power = shifted - _EXPONENT_CONSTANT, (shifted.view(np.uint32) << 23).view(np.float32)
    r = multiply_add(n, -_LN2_LOW, multiply_add(n, -_LN2_HIGH, x))
    square = r * r
    high_terms = multiply_add(multiply_add(r, _C5, _C4), square, multiply_add(r, _C3, _C2))
    result = multiply_add(multiply_add(high_terms, square, r * _C1), power, power)
    return np.where(x < np.float32(-86.64), 0, result)


def estimate_reciprocal(x: Value) -> Value:
    """FRECPE for a finite x of at least 1: nine bits of x give nine bits of 1 / x."""
    bits = x.view(np.int32)
    midpoint = ((bits >> 14 & 0x1FF) | 0x201).astype(np.float32)  # of x's interval, in 1/512
    estimate = np.floor((np.floor(2.0**19 / midpoint) + 1) * 0.5)  # in 1/512
    return estimate * 2.0**-10 * ((255 - (bits >> 23)) << 23).view(np.float32)


def reciprocal(x: Value, newton_step_count: int = 2) -> Value:
    """vinvq_f32 or vinvq_f16 for an x of at least 1: FRECPE, then Newton steps (FRECPS)."""
    wide = x.astype(np.float32)
    y = estimate_reciprocal(wide).astype(x.dtype)
    for _ in range(newton_step_count):
        y = multiply_add(-wide, y.astype(np.float32), _TWO).astype(x.dtype) * y
    return np.where(wide == np.inf, 0, y)


def tanh(x: Value) -> Value:
    """vtanhq_f32: (e^2x − 1) / (e^2x + 1), or x − x³/3 near zero."""
    x = np.clip(x, -10, 10)
    power = exp(x * _TWO)
    near_zero = x * (_ONE - x * x * np.float32(0.3333333))
    return np.where(np.abs(x) > np.float32(5e-3), (power - 1) * reciprocal(power + 1), near_zero)


def compute_tanh_by_division(x: Value) -> Value:
    """svtanh_f32_z: (e^2x − 1) / (e^2x + 1) by a division, with no special case near zero."""
    power = exp(np.clip(x, -10, 10) * _TWO)
    return (power - 1) / (power + 1)


def compute_tanh_float16(x: Value) -> Value:
    """vtanhq_f16: a ratio of two polynomials in float32, or ±1 from 4.508 on."""
    x = x.astype(np.float32)
    square = x * x

    def evaluate_polynomial(linear: float, quadratic: float) -> Value:
        inner = multiply_add(square, np.float32(quadratic), np.float32(linear))
        return multiply_add(square, inner, _ONE)

    ratio = (
        evaluate_polynomial(0.104402, 0.00073561433)
        * x
        / evaluate_polynomial(0.43760237, 0.013442706)
    )
    return np.where(np.abs(x) >= np.float16(4.508), np.copysign(_ONE, x), ratio).astype(np.float16)
