"""The primitives against exact fractions, both in NumPy and compiled."""

import math
from fractions import Fraction

import numpy as np
import pytest

from acl_kernels import arithmetic
from acl_kernels.arithmetic import Overflow, Rounding
from acl_kernels.broadcast import apply_formula
from acl_kernels.planner import run_once
from tests.support.recorded import have_same_bits

HALF = Fraction(1, 2)
EXACT_ROUNDING = {
    Rounding.TO_ZERO: math.trunc,
    Rounding.TO_NEAREST_UP: lambda x: math.floor(x + HALF),
    Rounding.TO_NEAREST_EVEN: round,
    Rounding.TO_NEAREST_AWAY: lambda x: math.floor(abs(x) + HALF) * (1 if x > 0 else -1),
    Rounding.FLOOR: math.floor,
    Rounding.CEILING: math.ceil,
}


def evaluate_in_numpy_and_compiled(formula, *arrays):
    with np.errstate(all="ignore"):
        expected = formula(*arrays)
    compiled = run_once(
        lambda planner, *operands: apply_formula(planner, formula, operands, expected.shape),
        *arrays,
    )
    assert have_same_bits(compiled, expected)
    return expected


def generate_integers(rng, dtype, count=600):
    low, high = arithmetic.get_limits(dtype)
    values = rng.integers(low, high, count, dtype) >> rng.integers(
        0, 8 * dtype().itemsize, count, dtype
    )
    return np.concatenate([values, np.array([low, low + 1, high, 0, 1] * 40, dtype)])


@pytest.mark.parametrize("dtype", [np.int16, np.uint16, np.int32, np.int64])
@pytest.mark.parametrize("rounding", Rounding)
def test_shift_right(rounding, dtype):
    rng = np.random.default_rng(0)
    x = generate_integers(rng, dtype)
    bits = rng.integers(0, 8 * x.itemsize, x.size, np.int32)
    shifted = evaluate_in_numpy_and_compiled(
        lambda x, bits: arithmetic.shift_right(x, bits, rounding), x, bits
    )
    exact = [
        EXACT_ROUNDING[rounding](Fraction(v, 2**n))
        for v, n in zip(x.tolist(), bits.tolist(), strict=True)
    ]
    assert shifted.tolist() == exact


@pytest.mark.parametrize("rounding", Rounding)
def test_multiply_high(rounding):
    rng = np.random.default_rng(1)
    x = generate_integers(rng, np.int32)
    factor = rng.choice(np.int32([0, 2**30, 2**31 - 1, 1583594044]), x.size)
    high = evaluate_in_numpy_and_compiled(
        lambda x, m: arithmetic.multiply_high(x, m, rounding), x, factor
    )
    assert high.tolist() == [
        EXACT_ROUNDING[rounding](Fraction(int(p), 2**31)) for p in x * factor.astype(np.int64)
    ]


@pytest.mark.parametrize("rounding", Rounding)
def test_float_conversion_saturates_and_maps_nan_to_zero(rounding):
    quarters = np.arange(-40, 40, dtype=np.float32) / 4
    near_ties = np.nextafter(quarters[quarters != 0.5], np.float32(0))
    x = np.concatenate(
        [quarters, near_ties, np.float32([2**31, -(2**31), 1e30, -np.inf, np.inf, np.nan])]
    )
    converted = evaluate_in_numpy_and_compiled(
        lambda x: arithmetic.to_integer(arithmetic.round_float(x, rounding), np.int32), x
    )
    assert converted[:-6].tolist() == [
        EXACT_ROUNDING[rounding](Fraction(v)) for v in x[:-6].tolist()
    ]
    assert converted[-6:].tolist() == [2**31 - 1, -(2**31), 2**31 - 1, -(2**31), 2**31 - 1, 0]


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.uint16])
def test_narrow(dtype):
    x, (low, high) = (
        generate_integers(np.random.default_rng(2), np.int32),
        arithmetic.get_limits(dtype),
    )
    saturated = evaluate_in_numpy_and_compiled(
        lambda x: arithmetic.narrow(x, dtype, Overflow.SATURATE), x
    )
    wrapped = evaluate_in_numpy_and_compiled(
        lambda x: arithmetic.narrow(x, dtype, Overflow.WRAP), x
    )
    assert saturated.tolist() == [min(max(v, low), high) for v in x.tolist()]
    assert wrapped.tolist() == [(v - low) % (high - low + 1) + low for v in x.tolist()]


def test_multiply_add_rounds_once():
    """NumPy's emulation against the CPU's instruction, on sums that float64 rounds onto a tie."""
    rng = np.random.default_rng(3)
    a, b = (rng.integers(2**11, 2**13, (2, 50_000)) | 1).astype(np.float32)
    c = (rng.normal(size=a.size) * 10.0 ** rng.uniform(-20, 9, a.size)).astype(np.float32)
    fused = evaluate_in_numpy_and_compiled(arithmetic.multiply_add, a, b, c)
    assert (fused != (a.astype(np.float64) * b + c).astype(np.float32)).any()


def test_every_float16_converts_as_in_numpy():
    float16_values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    wide = evaluate_in_numpy_and_compiled(lambda x: x.astype(np.float32), float16_values)
    with np.errstate(all="ignore"):
        ties = (wide[:-1].astype(np.float64) + wide[1:]) / 2
        values = np.concatenate(
            [wide, ties, np.nextafter(ties, 0), np.nextafter(ties, 9e9), [65520, 1e99]]
        )
    assert have_same_bits(
        evaluate_in_numpy_and_compiled(lambda x: x.astype(np.float16), values)[: 2**16],
        float16_values,
    )
