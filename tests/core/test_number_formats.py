"""The sub-byte, minifloat, per-axis and per-block types."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import acl_explore as ax
from acl_explore.core.io.code_generation import generate_case_code
from acl_explore.core.types.float_formats import round_to_format

MINIFLOATS = [ax.FP8_E4M3, ax.FP8_E5M2, ax.FP4_E2M1]
INTEGERS = [ax.QASYMM2, ax.QASYMM2_SIGNED, ax.QASYMM4, ax.QASYMM4_SIGNED, ax.QSYMM4]
GRANULARITIES = [{}, {"axis": 0}, {"axis": -1}, {"block_size": 4}, {"axis": 0, "block_size": 2}]
REAL = np.random.default_rng(0).normal(size=(5, 10)) * np.logspace(-2, 2, 10)


@pytest.mark.parametrize(
    ("dtype", "bits", "low", "high"),
    [
        (ax.QASYMM2, 2, 0, 3),
        (ax.QSYMM4, 4, -8, 7),
        (ax.FP4_E2M1, 4, -6, 6),
        (ax.FP8_E4M3, 8, -448, 448),
        (ax.FP8_E5M2, 8, -57344, 57344),
        (ax.QASYMM16_SIGNED, 16, -32768, 32767),
    ],
)
def test_dtype_record_has_specified_range(dtype, bits, low, high):
    assert (dtype.bits, dtype.low, dtype.high) == (bits, low, high)


@pytest.mark.parametrize("dtype", [*MINIFLOATS, ax.BF16])
def test_rounding_equals_ml_dtypes_for_every_float16(dtype):
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
    values = values[np.abs(values) <= dtype.high]
    expected = values.astype(dtype.storage).astype(np.float64)
    np.testing.assert_array_equal(round_to_format(values, dtype), expected)


@given(
    st.sampled_from([*INTEGERS, ax.QASYMM8, ax.QASYMM16_SIGNED]),
    st.sampled_from(GRANULARITIES),
    st.integers(0, 2**32),
)
def test_minmax_error_is_at_most_half_of_each_scale(dtype, granularity, seed):
    real = np.random.default_rng(seed).normal(size=(5, 10)) * np.logspace(-2, 2, 10)
    tensor = ax.encode(real, ax.fit(real, dtype, **granularity))
    assert tensor.data.dtype == dtype.storage
    assert (np.abs(tensor.real - real) <= 0.51 * tensor.type.expand_scales(real.shape)).all()


def test_block_parameters_equal_per_tensor_fit_of_each_block():
    type = ax.fit(REAL, ax.QASYMM4, block_size=4)
    assert type.scale.shape == (5, 3)
    for row, block in np.ndindex(5, 3):
        expected = ax.fit(REAL[row, 4 * block : 4 * block + 4], ax.QASYMM4)
        assert (type.scale[row, block], type.offset[row, block]) == (
            expected.scale,
            expected.offset,
        )


def test_mx_scale_is_power_of_two_from_block_maximum():
    real = [[0.4, -7.9, 1.0, 2.0], [0.1, 0.0, 0.0, 0.0]]
    tensor = ax.encode(real, ax.fit(real, ax.FP4_E2M1, "mx", block_size=4))
    assert tensor.scale.tolist() == [[1.0], [2.0**-6]]
    assert tensor.real[0].tolist() == [0.5, -6, 1, 2]


@pytest.mark.parametrize("granularity", GRANULARITIES)
@pytest.mark.parametrize("dtype", [ax.QASYMM4, ax.QASYMM2_SIGNED, ax.FP8_E4M3, ax.FP4_E2M1])
def test_case_survives_save_and_code_generation(tmp_path, dtype, granularity):
    case = ax.dequantize(ax.encode(REAL, ax.fit(REAL, dtype, **granularity)))
    case.save(tmp_path / "case.npz")
    namespace = {}
    exec(generate_case_code(case), namespace)
    assert ax.Case.load(tmp_path / "case.npz") == namespace["case"] == case
    np.testing.assert_array_equal(case.reference(), case.inputs["x"].real)


def test_ml_dtypes_array_is_accepted():
    assert ax.Tensor(np.array([1.5], ml_dtypes.bfloat16)).dtype is ax.BF16
    assert ax.Tensor(np.array([-8], ml_dtypes.int4), ax.QSYMM4(0.5)).real.tolist() == [-4]


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: ax.Tensor([8], ax.QSYMM4(1)), "from -8 to 7"),
        (lambda: ax.Tensor([2.5], ax.FP4_E2M1(1)), "encode"),
        (lambda: ax.Tensor([[1, 2, 3]], ax.QSYMM4([[1]], axis=1, block_size=2)), "needs 1×2"),
        (lambda: ax.QASYMM4([1, 2], [1, 2, 3], axis=0), "offset has shape"),
        (lambda: ax.QASYMM4([1, np.nan], axis=0), "finite"),
        (lambda: ax.fit(REAL, ax.QASYMM4, "mx"), "signed"),
    ],
)
def test_invalid_input_names_cause(construct, message):
    with pytest.raises(ValueError, match=message):
        construct()
