"""A large matrix product runs on BLAS first and on the tile later. Both must equal its trace."""

import numpy as np
import pytest

import acl_explore as ax

INT8, UINT8 = ax.QASYMM8_SIGNED(0.02, -9), ax.QASYMM8(0.02, 119)
SHAPES = [((41, 77), (77, 35)), ((2, 1, 41, 64), (3, 64, 35)), ((41, 64), (2, 64, 35))]


def create_tensor(shape, type):
    codes = np.random.default_rng(shape).integers(type.dtype.low, type.dtype.high + 1, shape)
    codes[..., :9, :9] = type.dtype.low or 255  # pairs of these products overflow 16 bits
    return ax.Tensor(codes, type)


def assert_runs_equal_samples(case, runtime):
    indices = np.arange(np.prod(case.shape))
    expected = case.recipe(runtime).evaluate_at(case.arrays, indices).reshape(case.shape)
    for _ in range(3):
        np.testing.assert_array_equal(case.run(runtime).data, expected, strict=True)


@pytest.mark.parametrize(("a_shape", "b_shape"), SHAPES)
@pytest.mark.parametrize(
    ("a_type", "runtime", "has_overflow"),
    [
        (INT8, "litert-reference", False),
        (UINT8, "onnxruntime-x86:cascadelake", False),
        (UINT8, "onnxruntime-x86:haswell", True),
        (INT8, "onnxruntime-arm64:cortex-a53", True),
    ],
)
def test_every_run_equals_the_samples(a_shape, b_shape, a_type, runtime, has_overflow):
    a, b = create_tensor(a_shape, a_type), create_tensor(b_shape, INT8)
    case = ax.matmul(a, b, a_type.dtype(2, a_type.offset))
    assert_runs_equal_samples(case, runtime)
    assert bool(case.run(runtime).faults) == has_overflow


def test_transposed_operands():
    a, b = create_tensor((2, 77, 41), INT8), create_tensor((2, 35, 77), INT8)
    case = ax.matmul(a, b, INT8.dtype(2, 0), transpose_a=True, transpose_b=True)
    assert_runs_equal_samples(case, "litert-reference")
