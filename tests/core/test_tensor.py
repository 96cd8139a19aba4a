import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import acl_explore as ax
from acl_explore.core.io.code_generation import generate_case_code

IMAGE = np.ones((1, 8, 8, 6))


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        (lambda: ax.QASYMM8(0), "above zero"),
        (lambda: ax.QASYMM8(-1), "above zero"),
        (lambda: ax.QASYMM8(1e-60), "above zero"),
        (lambda: ax.QASYMM8(float("nan")), "finite"),
        (lambda: ax.QASYMM8(1e60), "finite"),
        (lambda: ax.QASYMM8("0.1"), "finite number"),
        (lambda: ax.QASYMM8(), "needs a scale"),
        (lambda: ax.QASYMM8(1, 0.5), "integer"),
        (lambda: ax.QASYMM8(1, 2**31), "integer"),
        (lambda: ax.QSYMM16(1, 3), "symmetric"),
        (lambda: ax.F32(0.5), "not quantised"),
        (lambda: ax.TensorType("QASYMM9", 1), "QASYMM8_SIGNED"),
        (lambda: ax.Tensor([1, 256], ax.QASYMM8(1)), r"0 to 255, but element \(1,\) is 256"),
        (lambda: ax.Tensor(np.int8([-1]), ax.QASYMM8(1)), "is -1"),
        (lambda: ax.Tensor([0.5], ax.QASYMM8(1)), "encode"),
        (lambda: ax.Tensor([np.nan], ax.S32), "is nan"),
        (lambda: ax.Tensor([1e6], ax.F16), "65504"),
        (lambda: ax.Tensor(np.int8([1])), "needs a type"),
        (lambda: ax.Tensor(np.ones((2, 0))), "empty"),
        (lambda: ax.Tensor(np.ones((1,) * 7)), "limit is 6"),
        (lambda: ax.Tensor(["a"]), "integers or floats"),
        (
            lambda: ax.Tensor([[1, 2]], ax.QSYMM8_PER_CHANNEL([1, 2], axis=0)),
            "2 scales; it needs 1",
        ),
        (lambda: ax.QASYMM8([0.1, 0.2]), r"QSYMM8_PER_CHANNEL\(scales, axis=0\)"),
        (lambda: ax.Tensor(np.int8([-5]), ax.QASYMM8(1)), "use QASYMM8_SIGNED"),
        (lambda: ax.Tensor(np.uint8([200]), ax.QASYMM8_SIGNED(1)), r"use QASYMM8\."),
        (lambda: ax.QASYMM8(1, 3, zero_point=4), "only one"),
        (lambda: ax.activation([1.0], "sigmoid"), "Did you mean LOGISTIC"),
        (lambda: ax.pool2d(IMAGE, "average"), "Did you mean AVG"),
        (lambda: ax.add([1], [1]).run("tflite"), "Did you mean litert-reference"),
        (lambda: ax.conv2d(IMAGE, np.ones((4, 6, 3, 3))), r"OIHW, use weights.transpose\(0, 2, 3"),
        (lambda: ax.encode(np.broadcast_to(np.float32(1), (2**32,))), "limit is 1 GiB"),
        (lambda: ax.photo("cat", 50_000), "limit is 1 GiB"),
        (lambda: ax.encode([np.nan, 1]), "NaN"),
        (lambda: ax.fit([np.inf]), "no finite value"),
        (lambda: ax.multiply([1], [1], rounding="UP"), "TO_NEAREST_EVEN"),
        (lambda: ax.multiply([1], [1], scale=np.nan), "finite"),
        (lambda: ax.add([1], [1]).replace(scale=2), "no attribute 'scale'"),
        (lambda: ax.add([1], [1]).run("neon"), "acl-neon"),
        (lambda: ax.add(np.ones((10**5, 1)), np.ones(10**5)), "limit is 1 GiB"),
    ],
)
def test_invalid_input_names_cause(construct, message):
    with pytest.raises(ValueError, match=message):
        construct()


def test_tensor_copies_array_and_is_read_only():
    array = np.uint8([1, 2, 3])
    tensor = ax.Tensor(array, ax.TensorType("qasymm8", 0.5, 1))
    array[0] = 9
    assert np.asarray(tensor).tolist() == [1, 2, 3]
    assert tensor.real.tolist() == [0, 0.5, 1]
    with pytest.raises(ValueError, match="read-only"):
        tensor.data[0] = 0
    with pytest.raises(AttributeError):
        tensor.type = ax.U8()


def test_html_escapes_user_text():
    case = ax.add([1], [2]).replace(observed={"<b>$x$": [3]})
    assert "<b>" not in case._repr_html_() and "&lt;b&gt;" in case._repr_html_()


def test_case_survives_copy_pickle_and_code_generation():
    case = ax.multiply(
        [[np.nan, -0.0, 0.1, -np.inf]], [3.0], scale=1 / 255, rounding="TO_NEAREST_UP"
    )
    assert copy.deepcopy(case) == case
    chained = ax.dequantize(ax.quantize([1.0, 2.0]).run())
    assert pickle.loads(pickle.dumps(chained)) == chained  # as multiprocessing does
    names = {}
    exec(generate_case_code(case), names)
    assert names["case"] == case
    assert np.signbit(names["case"].arrays["a"][0, 1])


@given(
    arrays(np.float32, 20, elements=st.floats(-1e4, 1e4, width=32)),
    st.sampled_from([ax.QASYMM8, ax.QASYMM8_SIGNED, ax.QSYMM8, ax.QSYMM16, ax.QASYMM16]),
)
def test_minmax_error_is_at_most_half_lsb(real, dtype):
    tensor = ax.encode(real, dtype)
    assert dtype.low <= tensor.offset <= dtype.high
    assert np.abs(tensor.real - real).max() <= 0.51 * tensor.scale


@pytest.mark.parametrize("dtype", [ax.QASYMM8, ax.QSYMM8])
def test_mse_calibration_has_least_error(dtype):
    real = np.random.default_rng(0).laplace(0.5, 1, 200_000)
    error = {
        method: np.mean((ax.encode(real, ax.fit(real, dtype, method)).real - real) ** 2)
        for method in ("minmax", "percentile", "mse")
    }
    assert error["mse"] < min(error["minmax"], error["percentile"])
    assert ax.fit(real, dtype, "percentile").scale < ax.fit(real, dtype).scale


def test_encode_fits_each_channel():
    tensor = ax.encode([[1.27, -0.5], [0.1, -12.7]], ax.QSYMM8_PER_CHANNEL)
    assert tensor.scale == pytest.approx([0.01, 0.1])
    assert tensor.data.tolist() == [[127, -50], [1, -127]]


def test_large_tensor_does_not_alias_caller_buffer():
    buffer = np.zeros(65 << 20, np.uint8)
    tensor = ax.Tensor(buffer, ax.QASYMM8(1))
    assert not np.shares_memory(tensor.data, buffer)


def test_text_report_escapes_control_characters():
    text = repr(ax.add([1], [2]).replace(observed={"\x1b[31m\nforged": [3]}))
    assert text.splitlines()[-1] == r"Recorded outputs: \x1b[31m\nforged"


def test_zero_point_is_offset():
    tensor = ax.Tensor([1], ax.QASYMM8(0.5, zero_point=7))
    assert tensor.zero_point == tensor.type.zero_point == tensor.offset == 7


@pytest.mark.parametrize("name", [np.int8, "int8", np.dtype("i1"), "INT8"])
def test_numpy_type_names_quantized_dtype(name):
    assert ax.encode([-1.0, 2.0], name).dtype is ax.QASYMM8_SIGNED
    assert ax.TensorType(name, 0.5, 3) == ax.QASYMM8_SIGNED(0.5, 3)
    assert ax.quantize([1.0], name).output.dtype is ax.QASYMM8_SIGNED


def test_numpy_type_without_scale_is_plain():
    assert ax.Tensor([1], np.uint8).dtype is ax.U8
    assert ax.add(np.uint8([1]), np.uint8([2]), np.int16).output.dtype is ax.S16


def test_unknown_public_name_suggests_nearest():
    with pytest.raises(AttributeError, match="Did you mean fully_connected"):
        _ = ax.dense
