import numpy as np
import pytest

import acl_explore as ax
from tests.diagnosis.cases import (
    create_codes,
    create_float_layer,
    get_outcome,
)


def test_floats_are_compared_within_bound():
    rng = np.random.default_rng(0)
    x, weights = (rng.normal(size=(n, 2000)).astype(np.float32) for n in (6, 9))
    case = ax.fully_connected(x, weights)
    sequential_sums = np.cumsum(x[:, None] * weights, -1, np.float32)[..., -1]
    assert get_outcome(ax.diagnose(case, sequential_sums)) == ("match", "precision")
    f16_sums = x.astype("f2").astype("f4") @ weights.astype("f2").astype("f4").T
    assert get_outcome(ax.diagnose(case, f16_sums)) == ("explained", "precision")
    assert ax.diagnose(case, np.array2string(case.run().data, precision=3)).verdict == "match"


def test_f16_bound_does_not_hide_missing_bias():
    case = create_float_layer(ax.F16)
    expected, unbiased = case.run(), case.replace(bias=None).run().data
    assert np.all(np.abs(unbiased - expected.data) < expected.bound)
    assert get_outcome(ax.diagnose(case, unbiased)) == ("explained", "bias")
    noise = np.random.default_rng(1).normal(size=case.shape)
    assert ax.diagnose(case, noise).verdict == "unexplained"


def test_f16_sums_match_in_any_order():
    ones = ax.Tensor(np.ones((2, 3000)), ax.F16)  # the sum stalls at 2048
    for case in (create_float_layer(ax.F16), ax.fully_connected(ones, ones, out=ax.F16)):
        products = case.arrays["x"][:, None] * case.arrays["weights"]
        for lanes in (1, 8):
            partial = np.cumsum(products[..., ::-1].reshape(*case.shape, -1, lanes), -2)[..., -1, :]
            observed = np.cumsum(partial, -1)[..., -1] + case.arrays.get("bias", 0)
            assert ax.diagnose(case, observed).verdict == "match"


@pytest.mark.parametrize("dtype", [ax.F32, ax.F16])
def test_float_output_gain_is_identified(dtype):
    layer = create_float_layer(dtype, 40)
    x = layer.inputs["x"]
    for case in (layer, ax.add(x, x, dtype), ax.softmax(x, dtype)):
        assert get_outcome(ax.diagnose(case, case.run().data * 1.1)) == ("explained", "scale")


def test_float_noise_is_unexplained():
    case = ax.softmax(create_float_layer(ax.F16, 40).inputs["x"], ax.F16)
    observed = case.run().data * np.random.default_rng(0).uniform(0.8, 1.2, case.shape)
    assert ax.diagnose(case, observed).findings == []


@pytest.mark.parametrize("float_format", ["%g", "%f", "%.7g", "%.3e", "%.8f"])
@pytest.mark.parametrize("dtype", [ax.F32, ax.F16])
def test_correct_output_matches_in_each_print_format(float_format, dtype):
    x = create_float_layer(dtype, 300).inputs["x"]
    case = ax.multiply(x, x, dtype)
    diagnosis = ax.diagnose(case, " ".join(float_format % value for value in case.run().data.flat))
    assert (diagnosis.verdict, diagnosis.findings) == ("match", [])


def test_bfloat16_is_identified_in_printed_output():
    case = ax.dequantize(create_codes((5, 40)), ax.F32)
    truncated = (case.run().data.view(np.uint32) & 0xFFFF0000).view(np.float32)
    diagnosis = ax.diagnose(case, np.array2string(truncated, precision=5))
    assert get_outcome(diagnosis) == ("explained", "precision")


def test_tf32_operands_are_identified():
    case = create_float_layer(ax.F32, 40)
    truncated = {n: (case.arrays[n].view("u4") & 0xFFFFE000).view("f4") for n in ("x", "weights")}
    assert get_outcome(ax.diagnose(case, case.replace(**truncated).run())) == (
        "explained",
        "precision",
    )


def test_single_float_outlier_is_unexplained():
    case = create_float_layer(ax.F16, 26).replace(
        x=ax.Tensor(np.linspace(-3, 3, 1040).reshape(40, 26), ax.F16)
    )
    expected = case.run()
    for flat in range(0, expected.data.size, 9):
        observed = expected.data.copy()
        observed.flat[flat] += 0.33 * expected.bound.flat[flat] * (-1) ** flat
        diagnosis = ax.diagnose(case, observed)
        assert diagnosis.verdict == "match" or not diagnosis.findings


def test_cause_that_fits_much_better_than_bound_is_not_a_match():
    case = create_float_layer(ax.F16, 2048)
    case = case.replace(bias=case.arrays["bias"] * np.float16(0.03))
    diagnosis = ax.diagnose(case, case.replace(bias=None).run())
    assert diagnosis.sentence == "Explained: the bias was left out."


def test_bug_with_last_bit_differences_is_partly_explained():
    case = ax.dequantize(create_codes((30, 40)))
    real = (case.arrays["x"].view(np.int8) - np.float32(120)) * np.float32(0.02)
    observed = np.nextafter(
        real, np.random.default_rng(0).choice([-99, 99], real.shape), dtype="f4"
    )
    assert get_outcome(ax.diagnose(case, observed)) == ("partly explained", "signedness")
