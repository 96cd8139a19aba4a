import numpy as np
import pytest

import acl_explore as ax
from acl_explore.operators.examples import build_example


@pytest.mark.parametrize("op", ["quantize", "fully_connected", "softmax"])
def test_groups_partition_targets_by_output(op):
    case, _ = build_example(op)
    comparison = ax.compare_runtimes(case)
    grouped = [name for group in comparison.groups for name in group.targets]
    names = [*grouped, *comparison.rejected, *comparison.not_modelled]
    assert sorted(names) == sorted(ax.all_targets())
    assert comparison.groups[0].targets[0] == case.run().runtime
    assert len(
        {(group.result.exact, group.result.data.tobytes()) for group in comparison.groups}
    ) == len(comparison.groups)
    for group in comparison.groups:
        assert all(case.run(name) == group.result for name in group.targets)


def test_report_names_rule_and_diverging_step():
    case = ax.quantize([2.5], ax.QASYMM8(1))
    comparison = ax.compare_runtimes(case, "onnxruntime-x86", targets=["litert-reference"])
    baseline, other = comparison.groups
    assert "ties to even" in baseline.rounding and "ties away from zero" in other.rounding
    assert "= 2.5: 'round' = 3 against the baseline's 'round' = 2" in other.divergence
    assert other.divergence in repr(comparison)


def test_bounded_group_is_labelled():
    case = ax.conv2d(np.ones((1, 3, 3, 2)), np.ones((1, 2, 2, 2)))
    assert "bounded, not exact" in repr(ax.compare_runtimes(case))


def test_rejected_baseline_is_reported():
    case = ax.add(np.ones(2), np.ones(3))
    comparison = ax.compare_runtimes(case)
    assert not comparison.groups and "do not broadcast" in repr(comparison)


def test_target_that_raises_for_the_data_is_listed():
    int8 = ax.QASYMM8_SIGNED(1)
    negative = ax.compare_runtimes(ax.rsqrt(ax.Tensor([-1], int8), int8))
    assert any("not negative" in reason for reason in negative.rejected.values())
    small = ax.compare_runtimes(ax.divide(ax.Tensor([1], int8), ax.Tensor([100], int8), int8))
    assert any("32 bits" in reason for reason in small.not_modelled.values())
