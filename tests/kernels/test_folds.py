"""Compiled sums and maxima against NumPy, one term at a time."""

from functools import reduce
from itertools import product

import numpy as np
import pytest

from acl_kernels import folds
from acl_kernels.arithmetic import get_limits
from acl_kernels.planner import run_once
from acl_kernels.windows import Windows

FOLDS = [
    (folds.add_term, np.uint8, np.int32(0)),
    (folds.select_maximum, np.int8, np.int8(-128)),
    (folds.add_term, np.float32, np.float32(0)),
    (folds.add_term, np.float16, np.float16(0)),
    (folds.select_maximum, np.float16, np.float16(-np.inf)),
    (folds.select_maximum, np.float32, np.float32(-np.inf)),
    (folds.select_greater, np.float32, np.float32(-np.inf)),
]


def generate_terms(rng, shape, dtype):
    if np.dtype(dtype).kind != "f":
        return rng.integers(*get_limits(dtype), shape, dtype, endpoint=True)
    values = [*rng.normal(0, 50, 40), *[0.0, -0.0, -0.0] * 9, 6e4, np.nan]
    return rng.choice(values, shape).astype(dtype)


def assert_same_values(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert np.array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))


@pytest.mark.parametrize(("combine", "dtype", "start"), FOLDS)
def test_windows_are_folded_in_row_major_order(combine, dtype, start, layer_count=40):
    rng = np.random.default_rng(0)
    for _ in range(layer_count):
        size, kernel, stride, before, extent = map(tuple, rng.integers(1, 6, (5, 2)).tolist())
        before, channels = tuple(n - 2 for n in before), int(rng.choice([1, 3, 70]))
        windows = Windows(2, size, channels, kernel, stride, (1, 1), before, extent)
        x = generate_terms(rng, windows.input_shape, dtype)
        expected = np.full((windows.pixels, channels), start)
        with np.errstate(all="ignore"):
            for pixels in windows.get_input_pixels(np.arange(windows.pixels)).T:
                totals = combine(expected, x.reshape(-1, channels)[pixels])
                expected = np.where(pixels[:, None] < 0, expected, totals)
        actual = run_once(folds.fold_windows, x, combine, windows)
        assert_same_values(actual, expected.reshape(2, *extent, channels))


@pytest.mark.parametrize("height", [128, 129])
@pytest.mark.parametrize("code", [np.uint8(255), np.int8(-128)])
def test_tall_windows_do_not_overflow(height, code):
    windows = Windows(1, (height, 3), 1, (height, 2), (1, 1), (1, 1), (0, 0), (1, 2))
    sums = run_once(folds.fold_windows, np.full(windows.input_shape, code), folds.add_term, windows)
    assert sums.ravel().tolist() == [2 * height * int(code)] * 2


def test_maxima_order_zeros_and_treat_nan_as_specified():
    x = np.float32([[-0.0, 0.0, -0.0], [-0.0, -0.0, -1], [1, np.nan, 2]])
    maxima, greatest = (
        run_once(folds.fold_axes, x, combine, (1,)).ravel()
        for combine in (folds.select_maximum, folds.select_greater)
    )
    assert_same_values(maxima, np.float32([0.0, -0.0, np.nan]))
    assert_same_values(greatest, np.float32([-0.0, -0.0, 2]))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.int32])
def test_integer_folds_are_exact_for_extreme_and_random_codes(dtype):
    rng = np.random.default_rng(0)
    for row_count, column_count in product(
        (1, 15, 16, 31, 256, 257, 4200), (1, 2, 33, 64, 72, 600)
    ):
        x = generate_terms(rng, (3, row_count, column_count), dtype)
        x[0], x[1] = get_limits(dtype)
        sums, maxima = x.sum(1, np.int32, keepdims=True), x.max(1, keepdims=True)
        assert_same_values(run_once(folds.fold_axes, x, folds.add_term, (1,)), sums)
        assert_same_values(run_once(folds.fold_axes, x, folds.select_maximum, (1,)), maxima)


@pytest.mark.parametrize("axes", [(0,), (-1,), (0, 2), (1, 3), (0, 1, 2, 3)])
def test_float_sums_follow_the_index_order(axes):
    x = np.random.default_rng(0).normal(size=(9, 4, 5, 11)).astype(np.float32)
    terms = np.moveaxis(x, axes, range(len(axes)))
    expected = reduce(np.add, terms.reshape(-1, *terms.shape[len(axes) :]))
    assert_same_values(run_once(folds.fold_axes, x, folds.add_term, axes).squeeze(axes), expected)


@pytest.mark.parametrize(("dtype", "lanes"), [(np.float32, 4), (np.float32, 16), (np.float16, 8)])
@pytest.mark.parametrize("length", [3, 16, 117])
def test_lane_sums_are_added_pairwise_before_the_tail(dtype, lanes, length):
    x = np.random.default_rng(0).normal(size=(length, 13)).astype(dtype)
    body, tail = np.split(x, [length - length % lanes])
    s = reduce(np.add, body.reshape(-1, lanes, 13), np.zeros((lanes, 13), dtype))
    if lanes == 16:
        s = (s[:4] + s[4:8]) + (s[8:12] + s[12:])
    elif lanes == 8:
        s = s[::2] + s[1::2]
    expected = reduce(np.add, tail, (s[0] + s[1]) + (s[2] + s[3]))
    assert_same_values(run_once(folds.fold_axes, x.T, folds.add_term, (1,), lanes)[:, 0], expected)
