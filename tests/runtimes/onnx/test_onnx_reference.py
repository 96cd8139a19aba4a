"""`onnx-reference` against the `onnx` package's evaluator, and its narrow formats."""

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.core.types.dtypes import FP4_E2M1, FP8_E4M3, FP8_E5M2, QASYMM4_SIGNED
from tests.support import fuzzing
from tests.support.suites.onnx_reference import SUITE, TARGET, query_oracle


@pytest.mark.parametrize("kind", SUITE.generators)
def test_fresh_cases_match_evaluator(kind):
    case_count = 120 if kind == "formats" else 20
    fuzzing.assert_no_mismatch(SUITE, TARGET, case_count, 5, [kind], min_executed_fraction=0.2)


@pytest.mark.parametrize(
    ("type", "saturated", "wrapped"),
    [
        (QASYMM4_SIGNED(100), [0, 7, -8], [0, -6, 0]),
        (FP8_E4M3(1), [2.5, 448, -448], [2.5, np.nan, np.nan]),
        (FP8_E5M2(1), [2.5, 1024, -57344], [2.5, 1024, -np.inf]),
        (FP4_E2M1(1), [2, 6, -6], [2, 6, -6]),
    ],
    ids=str,
)
def test_overflow_policy_of_narrow_format(type, saturated, wrapped):
    case = ax.quantize(np.float32([2.5, 1000, -80000]), type)
    np.testing.assert_array_equal(case.run(TARGET).codes, saturated)
    np.testing.assert_array_equal(case.run(ax.what_if(TARGET, overflow="WRAP")).codes, wrapped)


def test_narrow_format_defaults_to_a_runtime_that_models_it():
    assert ax.quantize(np.float32([1]), FP4_E2M1(1)).run().runtime == TARGET


@pytest.mark.parametrize("function", ["LOGISTIC", "TANH"])
@pytest.mark.parametrize("out", [None, ax.QSYMM8_PER_CHANNEL([0.01, 0.02], axis=1)], ids=str)
def test_tabulated_activation_equals_float_operator(function, out):
    x = ax.Tensor(np.arange(8192).reshape(-1, 2) % 256, ax.QASYMM8(0.05, 128))
    case = ax.activation(x, function, out)
    floats = ax.activation(ax.dequantize(x).run(TARGET), function).run(TARGET)
    assert case.run(TARGET) == ax.quantize(floats, case.output).run(TARGET)


def test_leaky_relu_of_zero_matches_evaluator():
    case = ax.leaky_relu(np.float32([0, -0.0]), -0.5)
    assert fuzzing.classify_response(case, TARGET, query_oracle(case)) == ("exact", "")
