"""Compiled loops against NumPy: all broadcast patterns, and the native instructions."""

import os
import subprocess
import sys
import threading
import time
from itertools import product

import numpy as np
import pytest

from acl_kernels import arithmetic, strided_copy, threads
from acl_kernels.arithmetic import Overflow, Rounding
from acl_kernels.broadcast import (
    apply_formula,
    assign_formula,
    concatenate,
    copy_value,
    look_up,
    pad_array,
)
from acl_kernels.finite import are_all_finite
from acl_kernels.planner import run_once
from acl_kernels.stage import get_vector_width


def compute_blend(a, b, c):
    return a.astype(np.int32) * c - b


def assert_loop_matches_numpy(formula, arrays, parameters=(), first_column=0):
    with np.errstate(all="ignore"):
        expected = formula(*arrays, *parameters)
    operands, size = [*arrays, *parameters], expected.size

    def plan(planner, *operands):
        guarded = apply_formula(planner, copy_value, [expected.dtype.type(77)], (size + 128,))
        out = guarded[64:-64].reshape(expected.shape)[..., first_column:]
        tails = [x[..., first_column:] if x.shape[-1:] > (1,) else x for x in operands]
        assign_formula(planner, formula, tails, out)
        return guarded

    guarded = run_once(plan, *operands)
    out = guarded[64:-64].reshape(expected.shape)
    np.testing.assert_array_equal(out[..., first_column:], expected[..., first_column:])
    out[..., first_column:] = 77
    assert (guarded == 77).all()


@pytest.mark.parametrize("seed", range(40))
def test_any_broadcast(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.choice([1, 2, 21], rng.integers(3)), int(rng.choice([1, 2, 3, 5, 15, 17, 96])))
    a, b, c = (
        rng.integers(0, 256, np.where(rng.random(len(shape)) < probability, shape, 1), dtype)
        for probability, dtype in [(0.8, np.uint8), (0.5, np.int16), (0.5, np.int32)]
    )
    c = c if seed % 3 else np.int32(-5)
    columns = np.broadcast_shapes(a.shape, b.shape, c.shape)[-1]
    assert_loop_matches_numpy(compute_blend, [a, b], [c], columns // 2 if seed % 4 == 0 else 0)


def test_broadcast_on_several_threads(monkeypatch):
    monkeypatch.setattr(threads, "MIN_WORK_PER_THREAD", 1)
    rng = np.random.default_rng(0)
    photo, mask = (rng.integers(0, 256, (450, 451, n), np.uint8) for n in (3, 1))
    with threads.using_threads(3):
        assert_loop_matches_numpy(compute_blend, [photo, mask], [np.int32([2, 3, 5])])


def convert_to_nearest_even(x):
    return arithmetic.to_integer(arithmetic.round_float(x, Rounding.TO_NEAREST_EVEN), np.int32)


def convert_to_bytes(x):
    converted = arithmetic.to_integer(arithmetic.round_float(x, Rounding.FLOOR), np.int32)
    signed, unsigned = (
        arithmetic.narrow(converted, t, Overflow.SATURATE) for t in (np.int8, np.uint8)
    )
    return signed.astype(np.int32) * 256 + unsigned


def test_conversions_at_every_width():
    rng = np.random.default_rng(0)
    edge_values = [
        np.nan,
        np.inf,
        -np.inf,
        2**31,
        2**31 - 128,
        -(2**31),
        -(2**31) - 256,
        2**15,
        2**16,
    ]
    x = np.float32([*edge_values, *np.arange(-600, 600) / 2, *rng.normal(0, 1e5, 300)])
    for width in (2, 16, 32, 64):
        rows = rng.permuted(np.resize(x, (len(x), width + 16)), axis=0)
        for formula in (convert_to_nearest_even, convert_to_bytes):
            assert_loop_matches_numpy(formula, [rows], first_column=16)


def sum_scaled_bytes(a, b, a_factor, b_factor, addend):
    return arithmetic.sum_scaled_bytes(a, b, (a_factor, b_factor), addend, 11)


def test_sum_scaled_bytes_for_every_pair_of_codes():
    rng, limit = np.random.default_rng(0), arithmetic.MAX_BYTE_FACTOR_SUM
    extreme_factors = [(limit, 0), (0, -limit), (-64, -64), (63, 63), (limit // 2, limit // 2)]
    for factors in np.int32([*extreme_factors, *rng.integers(-4000, 4000, (20, 2))]):
        headroom = arithmetic.MAX_BYTE_SUM - 256 * np.abs(factors).sum()
        for dtype, addend in product(
            (np.uint8, np.int8), (-headroom, 127, headroom // 99, headroom)
        ):
            a, b = np.indices((256, 256)).astype(dtype)
            assert_loop_matches_numpy(sum_scaled_bytes, [a, b], [*factors, np.int32(addend)])


def test_vector_width_minimises_overlap():
    assert [get_vector_width(n) for n in (1, 3, 16, 72, 96, 1000)] == [1, 2, 16, 32, 32, 64]


def test_numba_num_threads_sets_core_count():
    script = "from acl_kernels import threads; print(threads.CORE_COUNT)"
    environment = os.environ | {"NUMBA_NUM_THREADS": "3"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).strip() == b"3"


@pytest.mark.parametrize("count", [1, 2])
def test_keyboard_interrupt_cancels_pending_chunks_and_joins_running_ones(count):
    started, finished = [], []

    def task(first, stop):
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        started.append(first)
        time.sleep(0.01)
        finished.append(first)

    with threads.using_threads(count), pytest.raises(KeyboardInterrupt):
        threads.run_parallel_task(task, 1000, 1000 * threads.MAX_WORK_PER_CHUNK)
    assert started == finished
    assert len(started) < 999


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16])
def test_look_up_covers_every_code_at_every_length(dtype):
    rng = np.random.default_rng(0)
    table = rng.permutation(256).astype(dtype)
    for size in (1, 63, 64, 65, 256, 256 * 64 + 37):
        codes = rng.permutation(np.resize(np.arange(256, dtype=np.uint8), size))
        np.testing.assert_array_equal(run_once(look_up, table, codes), table[codes], strict=True)


@pytest.mark.parametrize("seed", range(30))
def test_copy_strided_writes_only_the_target_view(seed, monkeypatch):
    monkeypatch.setattr(strided_copy, "MIN_BYTES_TO_COMPILE", 0)
    monkeypatch.setattr(threads, "MIN_WORK_PER_THREAD", 64)
    rng = np.random.default_rng(seed)
    shape = (*rng.choice([1, 2, 19], 3).tolist(), [1, 2, 3, 17, 64, 72, 300][seed % 7])
    dtype = (np.int8, np.int16, np.float32)[seed % 3]
    steps = (slice(None, None, step) for step in rng.choice([1, -1, 2], 3).tolist())
    source = rng.integers(1, 100, shape).astype(dtype)[*steps].transpose(*rng.permutation(3), 3)
    if seed % 2:
        source = np.broadcast_to(source, (3, *source.shape))
    actual, expected = np.zeros((2, *(length + 2 for length in source.shape)), dtype)
    interior = (slice(1, -1),) * source.ndim
    expected[interior] = source
    with threads.using_threads(2):
        strided_copy.copy_strided(actual[interior], source)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("seed", range(10))
def test_padding_and_concatenation_match_numpy(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rng.choice([1, 3, 20], rng.integers(1, 5))).astype(np.float32)
    padding = tuple(map(tuple, rng.integers(0, 3, (x.ndim, 2)).tolist()))
    for fill in np.float32([0.0, -0.0]):
        actual = run_once(pad_array, x, padding, fill)
        assert actual.tobytes() == np.pad(x, padding, constant_values=fill).tobytes()
    axis = int(rng.integers(x.ndim))
    arrays = x, -x.repeat(2, axis), x.take([0], axis)
    np.testing.assert_array_equal(
        run_once(concatenate, axis, *arrays), np.concatenate(arrays, axis), strict=True
    )


@pytest.mark.parametrize("value", [np.nan, -np.nan, np.inf, -np.inf])
def test_are_all_finite_detects_one_element(value):
    x = np.resize(np.float32([*arithmetic.get_limits(np.float32), -0.0, 1e-45]), 70_001)
    assert are_all_finite(x)
    for index in (0, 12_345, -1):
        modified = x.copy()
        modified[index] = value
        assert not are_all_finite(modified)
