"""The reductions, tables and functions against naive implementations, and the float references."""

from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl_explore as ax
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.reductions import AxisMax, AxisSum
from acl_explore.core.recipes.step import Read
from acl_explore.core.recipes.tables import LookUp, enumerate_codes
from acl_kernels import libm
from acl_kernels.threads import using_threads
from tests.support import recorded
from tests.support.pooling_cases import generate_case_spec

seeds = st.integers(0, 2**32).map(np.random.default_rng)


def iterate_naive_windows(case):
    """Yields each output pixel's index, and the rows and columns of its window inside the image."""
    axes = list(zip(*(case.attrs[name] for name in ("size", "stride", "padding")), strict=True))
    for index in np.ndindex(case.shape[1:3]):
        starts = [(i * s - pad[0], k) for i, (k, s, pad) in zip(index, axes, strict=True)]
        yield index, *(slice(max(start, 0), max(start + k, 0)) for start, k in starts)


@given(seeds)
def test_pooling_reference_equals_naive_loop(rng):
    case = recorded.build_recorded_case(*generate_case_spec(rng, "pool2d"))
    x, exact = case.inputs["x"].real, case.reference()
    reduce = np.max if case.attrs["kind"] == "MAX" else np.mean
    for (i, j), rows, columns in iterate_naive_windows(case):
        assert np.allclose(exact[:, i, j], reduce(x[:, rows, columns], (1, 2)))


@given(seeds)
def test_max_indices_finds_each_windows_first_maximum(rng):
    case = recorded.build_recorded_case(*generate_case_spec(rng, "pool2d"))
    x, actual = case.arrays["x"][-1], ax.max_indices(case).data[-1]
    flat_indices = np.arange(x.size).reshape(x.shape)
    for (i, j), rows, columns in iterate_naive_windows(case):
        first = x[rows, columns, -1].argmax()
        assert actual[i, j, -1] == flat_indices[rows, columns, -1].flat[first]


@given(seeds, st.booleans())
def test_axis_reductions_equal_numpy(rng, keep_dims):
    x = rng.integers(-128, 128, rng.integers(1, 6, rng.integers(1, 6)), np.int8)
    axes = tuple(rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist())
    for source, reduce in ((AxisSum, np.sum), (AxisMax, np.max)):
        values = source(Read("x"), axes, keep_dims).values({"x": x})
        assert np.array_equal(values, reduce(x, axes, keepdims=keep_dims))


@pytest.mark.parametrize("op", ["pool2d", "mean", "softmax", "activation"])
@given(seeds)
def test_float_reference_approximates_acl_reference(op, rng):
    case = recorded.build_recorded_case(*generate_case_spec(rng, op, ("F32",)))
    assert np.allclose(case.run("acl-reference").data, case.reference(), 1e-4, 1e-4)


def test_thread_count_does_not_change_output():
    codes = np.random.default_rng(0).integers(0, 256, (3, 151, 151, 35), np.uint8)
    x = ax.Tensor(codes, ax.QASYMM8(0.1))
    real = x.real.astype(np.float32)
    for case in (ax.pool2d(x, size=3), ax.pool2d(real), ax.mean(x, 3), ax.activation(x, "TANH")):
        with using_threads(1):
            expected = case.run()
        with using_threads(3):
            assert case.run() == expected


def test_table_is_indexed_by_bit_pattern():
    x = {"x": np.array([-128, -1, 0, 127], np.int8)}
    recipe = Recipe((LookUp(Read("x"), enumerate_codes(np.int8) * np.float32(2)),), (4,))
    assert (
        recipe.run(x).tolist() == recipe.evaluate_at(x, np.arange(4)).tolist() == [-256, -2, 0, 254]
    )


@given(st.floats(-104, 88, width=32))
def test_expf_is_within_glibcs_stated_error(x):
    actual = libm.expf(np.float32([x]))[0]
    error = abs(Decimal(float(actual)) - Decimal(x).exp())
    assert error <= Decimal(0.502 * float(np.spacing(actual)))


@given(st.floats(2.0**-30, 20, width=32))
def test_tanhf_is_correctly_rounded(x):
    power = (2 * Decimal(x)).exp()
    actual = libm.tanhf(np.float32([x, -x]))
    assert actual[0] == -actual[1] == np.float32(float((power - 1) / (power + 1)))


def test_constructors_apply_defaults():
    x = ax.Tensor(np.zeros((1, 5, 6, 2)), ax.QASYMM8_SIGNED(0.5, 3))
    assert ax.pool2d(x, size=None).shape == (1, 1, 1, 2)
    assert ax.pool2d(x, "max", 3, stride=2, padding="Same").attrs["padding"] == ((1, 1), (0, 1))
    assert ax.mean(x).output == ax.pool2d(x).output == ax.activation(x).output == x.type
    assert ax.softmax(x).output == ax.QASYMM8_SIGNED(1 / 256, -128)
    assert ax.activation(x, "tanh").output == ax.QASYMM8_SIGNED(1 / 128)
    pooling = ax.pool2d(x, "MAX")
    assert ax.max_unpool(pooling.run(), ax.max_indices(pooling), image=(5, 6)).shape == x.shape
    with pytest.raises(ValueError, match="RELU6 takes no a"):
        ax.activation(x, "RELU6", a=4)


@given(seeds, st.sampled_from([np.uint8, np.int8]), st.sampled_from([np.uint8, np.int8, np.int32]))
def test_lookup_equals_numpy_indexing(rng, codes, entries):
    table = rng.permutation(256).astype(entries)
    x = rng.integers(0, 256, rng.integers(1, 700)).astype(codes)
    np.testing.assert_array_equal(LookUp(Read("x"), table).values({"x": x}), table[x], strict=True)


@given(seeds, st.sampled_from([2, 7, 255, 256, 700]), st.sampled_from([2, 17, 511, 512]))
def test_column_sums_equal_numpy(rng, rows, columns):
    x = rng.integers(-128, 128, (2, rows, columns), np.int8)
    sums = AxisSum(Read("x"), (1,), keep_dims=False).values({"x": x})
    np.testing.assert_array_equal(sums, x.sum(1, np.int32), strict=True)
