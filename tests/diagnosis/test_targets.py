import numpy as np
import pytest

import acl_explore as ax
from tests.diagnosis.cases import (
    create_codes,
    create_convolution,
    get_outcome,
)


def test_single_element_identifies_single_rounding_targets():
    """tensorflow/tensorflow#25087."""
    scale = 1583594044 / 2**31 / 2**9
    one = ax.Tensor([[1]], ax.QASYMM8_SIGNED(1))
    case = ax.fully_connected(one, one, np.int32([7983]), ax.QASYMM8_SIGNED(1 / scale))
    diagnosis = ax.diagnose(case, [[11]], "acl-neon@24.11")
    assert get_outcome(diagnosis) == ("explained", "rounding")
    assert "litert-reference" in diagnosis.runtimes


def test_litert_arm64_is_distinguished_from_x86():
    x, weights = (create_codes(s, 3, ax.QASYMM8(0.05, 128)) for s in [(40, 64), (50, 64)])
    case = ax.fully_connected(x, weights, out=ax.QASYMM8(0.05, 128))
    case = case.replace(x=ax.Tensor(x.data // 64 + 126, x.type))
    pairs = [("litert-x86", "litert-arm64"), ("litert-reference", "litert-arm64")]
    diagnoses = [ax.diagnose(case, case.run(real), assumed) for assumed, real in pairs]
    assert any(d.differences for d in diagnoses)
    for diagnosis in diagnoses:
        assert not diagnosis.differences or "litert-arm64" in diagnosis.runtimes


def test_known_acl_bugs_are_reported():
    a, b = (
        create_codes((5, 1), 0, ax.QASYMM8(0.5, 120)),
        create_codes((5, 40), 1, ax.QASYMM8(0.02, 9)),
    )
    case = ax.subtract(a, b, ax.QASYMM8(0.03, 128))
    case = case.replace(a=ax.Tensor(a.data % 8 + 117, a.type))
    diagnosis = ax.diagnose(case, case.run("acl-neon"), "acl-reference")
    assert get_outcome(diagnosis) == ("explained", "broadcast")
    assert "known bug" in diagnosis.sentence

    case = ax.conv2d(create_codes((1, 7, 7, 3)), create_codes((4, 2, 2, 3), 1), dilation=2)
    diagnosis = ax.diagnose(case, case.run("acl-reference"))
    assert get_outcome(diagnosis) == ("explained", "padding")
    assert diagnosis.runtimes == ["acl-reference@53.2", "acl-reference@24.11"]


def test_sentence_names_arithmetic_then_nearest_target():
    unit_type = ax.QASYMM8_SIGNED(1)
    x = ax.Tensor([[[[5], [13], [10]]]], ax.QASYMM8_SIGNED(0.25))
    case = ax.conv2d(x, ax.Tensor([[[[1]]]], unit_type), out=unit_type)
    diagnosis = ax.diagnose(case, [1, 3, 2], "litert-reference")
    assert "rounded once in float32, ties to even, as in xnnpack-x86" in diagnosis.sentence
    assert diagnosis.runtimes[0] == ax.all_runtimes()["xnnpack-x86"].name


@pytest.mark.parametrize("baseline", ["acl-neon", "litert-reference", "onnxruntime-x86"])
def test_runtimes_are_exactly_the_matching_targets(baseline):
    x, weights = (create_codes(shape, 3, ax.QASYMM8(0.25, 128)) for shape in [(40, 4), (50, 4)])
    case = ax.fully_connected(
        *(ax.Tensor(t.data // 32 + 124, t.type) for t in (x, weights)), out=ax.QASYMM8(0.25, 128)
    )
    _, *groups = ax.compare_runtimes(case, baseline).groups
    assert groups
    for group in groups:
        assert sorted(ax.diagnose(case, group.result, baseline).runtimes) == sorted(group.targets)


def test_other_version_of_baseline_ranks_first():
    case = create_convolution().replace(x=create_codes((1, 9, 9, 5), 0, ax.QASYMM8(2, 120)))
    case = case.replace(x=ax.Tensor(case.arrays["x"] % 3 + 119, case.inputs["x"].type), bias=None)
    diagnosis = ax.diagnose(case, case.run("acl-neon@24.11"), "acl-neon@53.2")
    assert diagnosis.runtimes[0] == "acl-neon@24.11:cortex-a76"
    assert "rounded twice in fixed point" in diagnosis.sentence


@pytest.mark.parametrize("out", [ax.F32, ax.QASYMM8(0.2, 128)])
def test_pair_saturation_is_identified(out):
    weights = ax.Tensor(create_codes((9, 32), 1).data.view(np.int8), ax.QASYMM8_SIGNED(0.01))
    case = ax.fully_connected(create_codes((7, 32)), weights, out=out)
    observed = case.run("onnxruntime-x86:haswell")
    diagnosis = ax.diagnose(case, observed, "onnxruntime-x86:cascadelake")
    assert get_outcome(diagnosis) == ("explained", "overflow")
    assert "onnxruntime-x86:haswell" in diagnosis.runtimes


def test_known_bug_is_never_allowed_as_rounding():
    a, b = (ax.Tensor(np.arange(-20, 20) * factor, ax.S32) for factor in (3, 4))
    case = ax.add(a, b, ax.S32, activation="RELU")
    (faulty, *_) = (r for r in ax.compare_runtimes(case).groups if r.result.faults)
    diagnosis = ax.diagnose(case, faulty.result, "litert-x86")
    assert get_outcome(diagnosis) == ("explained", "activation")
    assert not diagnosis.passes("rounding")
