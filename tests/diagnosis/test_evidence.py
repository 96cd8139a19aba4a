"""A report claims only what the data support."""

import re

import numpy as np
import pytest

import acl_explore as ax
from tests.diagnosis.cases import create_codes, create_convolution, get_outcome, replace_input_type

UNIT_TYPE = ax.QASYMM8_SIGNED(1)


def test_minimal_example_is_explained_on_weak_evidence():
    x = ax.Tensor([[70], [10], [-5], [3]], UNIT_TYPE)
    case = ax.fully_connected(x, ax.Tensor([[3]], UNIT_TYPE), out=UNIT_TYPE)
    diagnosis = ax.diagnose(case, [-46, 30, -15, 9])
    assert get_outcome(diagnosis) == ("explained", "overflow")
    assert diagnosis.has_weak_evidence
    assert "may fit by chance" in str(diagnosis)


def test_minimal_example_lists_alternatives():
    x = ax.Tensor(np.reshape([-1, -2, -3, -4], (1, 2, 2, 1)), UNIT_TYPE)
    diagnosis = ax.diagnose(ax.pool2d(x, "MAX", 2), [0])
    assert {"accumulator", "activation"} <= {finding.cause for finding in diagnosis.findings}


def test_arbitrary_single_value_is_unexplained():
    diagnosis = ax.diagnose(ax.quantize(np.float32([2.5]), ax.QASYMM8(1)), [77])
    assert diagnosis.sentence == "Unexplained: no tested cause accounts for the differences."


@pytest.mark.parametrize(
    ("low", "high", "phrase"),
    [(0, 150, "a maximum of 150"), (60, 255, "a minimum of 60")],
)
def test_only_reached_clamp_bound_is_stated(low, high, phrase):
    case = create_convolution()
    diagnosis = ax.diagnose(case, case.run().data.clip(low, high))
    assert diagnosis.sentence == f"Explained: the output was clamped to {phrase}."


def test_fitted_value_is_stated_as_its_consistent_range():
    case = create_convolution(4).replace(out=ax.QASYMM8(0.5, 100))
    weights, weight_type = case.arrays["weights"].copy(), case.inputs["weights"].type

    def run_with_code(code):
        weights[2, 1, 1, 3] = code
        return case.replace(weights=ax.Tensor(weights.copy(), weight_type)).run().data

    observed = run_with_code(code := (int(weights[2, 1, 1, 3]) + 128) % 256)
    fitting = [other for other in range(256) if np.array_equal(run_with_code(other), observed)]
    assert code in fitting and len(fitting) > 1
    assert f"between {fitting[0]} and {fitting[-1]}" in ax.diagnose(case, observed).sentence


def test_scale_that_is_one_ulp_off_is_identified():
    case = ax.dequantize(create_codes((8, 8)))
    adjacent_type = ax.QASYMM8(np.nextafter(np.float32(0.02), np.float32(0)), 120)
    observed = case.replace(x=ax.Tensor(case.arrays["x"], adjacent_type)).run()
    assert "one float32 ULP lower: 0.019999998, not 0.02" in ax.diagnose(case, observed).sentence


@pytest.mark.parametrize(("sign", "warning_count"), [(1, 1), (-1, 0)])
def test_gemmlowp_warns_unless_zero_points_are_negated(sign, warning_count):
    a = ax.Tensor([[130, 120]], ax.QASYMM8(1, sign * 128))
    case = ax.gemmlowp(a, ax.Tensor([[110], [90]], ax.QASYMM8(1, sign * 100)))
    diagnosis = ax.diagnose(case, case.run())
    assert (diagnosis.verdict, len(diagnosis.warnings)) == ("match", warning_count)


def test_saturated_expected_output_is_a_warning():
    case = create_convolution().replace(out=ax.QASYMM8(0.001, 100))
    assert "check the output's scale" in str(ax.diagnose(case, case.run()))


def test_value_fitted_in_a_region_has_only_the_digits_that_the_data_determine():
    case = create_convolution()
    observed = case.run().data.copy()
    observed[..., 8:] = replace_input_type(case, scale=0.02 * 1.2345678).run().data[..., 8:]
    sentence = ax.diagnose(case, observed).sentence
    assert re.search(r"in the last 4 .* the multiplier was 1\.23\d{0,2} times", sentence), sentence
