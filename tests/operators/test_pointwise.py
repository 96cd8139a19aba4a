"""The unary and binary functions against the real LiteRT."""

import numpy as np
import pytest

import acl_explore as ax
from tests.support.fuzzing import assert_no_mismatch
from tests.support.oracle.litert import skip_unless_available
from tests.support.suites.pointwise import SUITE

UNIT = ax.QASYMM8_SIGNED(1, 3)


@pytest.mark.parametrize(
    "target", ["litert-reference", "litert-x86", "xnnpack-x86", "xnnpack-arm64"]
)
def test_random_cases_equal_real_library(target):
    skip_unless_available(target)
    assert_no_mismatch(SUITE, target, 150)


@pytest.mark.parametrize("approximate", [False, True])
def test_large_float_gelu_is_within_bound_of_reference(approximate):
    case = ax.gelu(np.linspace(-30, 30, 5000), approximate=approximate)
    result = case.run("litert-reference")
    assert (np.abs(result.data - case.reference()) <= result.bound / 2).all()


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (ax.sqrt(ax.Tensor([2], UNIT), UNIT), "not negative"),
        (ax.divide(ax.Tensor([5], UNIT), ax.Tensor([3], UNIT), UNIT), "no divisor is zero"),
        (ax.floor_divide(ax.Tensor([5], UNIT), ax.Tensor([0], UNIT), UNIT), "no divisor is zero"),
    ],
)
def test_value_outside_domain_is_rejected(case, message):
    with pytest.raises(ax.Rejected, match=message):
        case.run("litert-reference")


def test_divisor_may_have_the_code_zero():
    case = ax.divide(ax.Tensor([30], UNIT), ax.Tensor([0], UNIT), ax.QASYMM8_SIGNED(1, 100))
    assert case.run("litert-reference").data.tolist() == [91]


def test_maximum_of_different_scales_reports_known_bug():
    case = ax.maximum(ax.Tensor([10], UNIT), ax.Tensor([20], ax.QASYMM8_SIGNED(0.1, 3)))
    result = case.run("litert-reference")
    assert result.data.tolist() == [20] and "ignores their scales" in result.faults[0]
