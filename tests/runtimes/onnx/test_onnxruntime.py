"""ONNX Runtime's targets: recorded responses, the live library, and worked examples."""

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.core.runtime import find_runtime
from acl_explore.networks.mobilenet import small_network
from tests.support import fuzzing, recorded
from tests.support.oracle.remote import Remote, is_available, split_target
from tests.support.published_models import list_published_models

pytest.importorskip("onnxruntime")

from tests.support.oracle.onnx_export import export_network
from tests.support.suites.onnxruntime import (
    ARM64_TARGETS,
    CASCADELAKE,
    HASWELL,
    SUITE,
    run_remotely,
)

CORTEX_A53, CORTEX_A76, NEOVERSE_N2 = ARM64_TARGETS
RECORDS = recorded.load_recording("onnxruntime")
CPU_RECORDS = recorded.load_recording("onnxruntime-cpus")


def require_oracle(target):
    if not is_available(*split_target(target)):
        is_optional = target == CASCADELAKE
        pytest.skip("optional: " * is_optional + f"this machine cannot run {target}")


@pytest.mark.parametrize("op", sorted({spec["op"] for spec, _, _ in RECORDS}))
@pytest.mark.parametrize("target", [CASCADELAKE, CORTEX_A76])
def test_recorded_responses(target, op):
    library = target.partition("@")[0]  # the key in this recording
    records = [(spec, arrays, {target: responses[library]}) for spec, arrays, responses in RECORDS]
    recorded.assert_recording_matches(records, target, op, compile_interval=32)


@pytest.mark.parametrize("target", [HASWELL, *ARM64_TARGETS])
def test_recorded_responses_by_cpu(target):
    recorded.assert_recording_matches(CPU_RECORDS, target, min_count=200, compile_interval=64)


@pytest.mark.parametrize("target", ["onnxruntime-x86:native", *SUITE.targets])
def test_fresh_cases_match_library(target):
    require_oracle(target)
    fuzzing.assert_no_mismatch(SUITE, target, 2 * len(SUITE.generators), seed=99)


@pytest.mark.parametrize("path", [pytest.param(None, id="small"), *list_published_models()])
@pytest.mark.parametrize("target", ["onnxruntime-x86:native", CORTEX_A76])
def test_every_layer_matches_library(target, path):
    require_oracle(target)
    network = ax.Network.load(path) if path else small_network()
    x = network.preprocess("cat")
    with Remote(*split_target(target)) as python:
        outputs = run_remotely(python, *export_network(network, x.data))
    arrays = network.run(x, target).arrays
    for layer, expected in zip(network.layers, outputs, strict=True):
        assert recorded.have_same_bits(arrays[layer.output], expected), layer


def test_cpu_aliases_resolve_to_modelled_cpu():
    assert find_runtime("onnxruntime-x86:znver3").name == HASWELL
    assert find_runtime("onnxruntime-arm64:cortex-a72").name == CORTEX_A53
    assert find_runtime("onnxruntime-arm64").name == CORTEX_A76


def test_haswell_traces_and_reports_pair_saturation():
    a, b = ax.Tensor([[250, 240]], ax.QASYMM8(1)), ax.Tensor([[100], [90]], ax.QASYMM8_SIGNED(1))
    case = ax.gemmlowp(a, b)
    assert (case.run(HASWELL)[0, 0], case.run(CASCADELAKE)[0, 0]) == (32767, 46600)
    step = next(step for step in case.trace(0, HASWELL) if step.name == "int16 pair saturation")
    assert step.value == 32767 - 46600
    assert "reduce_range" in case.run(HASWELL).faults[0]
    assert not case.replace(a=ax.Tensor([[25, 24]], a.type)).run(HASWELL).faults


@pytest.mark.parametrize(
    ("channels", "groups"), [(3, 1), (16, 1), (6, 2), (8, 2), (5, 5), (5, None)]
)
def test_compiled_pair_saturation_matches_trace_steps(channels, groups):
    rng = np.random.default_rng(channels)
    x = ax.Tensor(rng.integers(0, 256, (2, 20, 20, channels)), ax.QASYMM8(1, 7))
    codes = rng.integers(-128, 128, (10, 3, 3, channels // groups) if groups else (1, 3, 3, 10))
    inputs = {"x": x, "weights": ax.Tensor(codes, ax.QASYMM8_SIGNED(1, 2))}
    case = ax.Case(
        "conv2d" if groups else "depthwise_conv2d", inputs, ax.QASYMM8(900, 128), {"padding": 1}
    )
    result = case.run(HASWELL)
    assert result.faults
    expected = result.recipe.evaluate_at(case.arrays, np.arange(result.data.size))
    np.testing.assert_array_equal(result.data.ravel(), expected)


def test_add_breaks_ties_by_architecture():
    halves = ax.Tensor([1, 3, 5, -1, -3], ax.QASYMM8_SIGNED(0.5))
    case = ax.add(halves, ax.Tensor([0] * 5, halves.type), ax.QASYMM8_SIGNED(1))
    assert case.run(HASWELL).data.tolist() == [0, 2, 2, 0, -2]
    assert case.run(CORTEX_A76).data.tolist() == [1, 2, 3, -1, -2]


def test_x86_reports_int32_overflow_of_product():
    x = ax.Tensor([255], ax.QASYMM8(1))
    case = ax.multiply(x, x, ax.QASYMM8(1e-6))
    assert (case.run(HASWELL)[0], case.run(CORTEX_A76)[0]) == (0, 255)
    assert "2^31" in repr(case.run(HASWELL))
    assert not case.recipe(CORTEX_A76).faults
    small = ax.Tensor([1], x.type)
    assert "2^31" not in repr(case.replace(a=small, b=small).run(HASWELL))


def test_arm64_reports_depthwise_pair_wrap():
    x = ax.Tensor(np.full((1, 1, 2, 8), -128), ax.QASYMM8_SIGNED(1))
    case = ax.depthwise_conv2d(x, x, out=ax.QASYMM8_SIGNED(512))
    assert (case.run(HASWELL).data.max(), case.run(CORTEX_A76).data.max()) == (64, -64)
    assert "16 bits" in case.run(CORTEX_A76).faults[0]
    assert not case.replace(x=ax.Tensor(x.data + 1, x.type)).run(CORTEX_A76).faults


@pytest.mark.parametrize("target", [HASWELL, CORTEX_A76])
def test_what_if_changes_rounding_and_overflow(target):
    case = ax.quantize(np.float32([0.5, 1.5, 300]), ax.QASYMM8(1))
    assert case.run(target).data.tolist() == [0, 2, 255]
    changed = ax.what_if(target, rounding="TO_NEAREST_UP", overflow="WRAP")
    assert case.run(changed).data.tolist() == [1, 2, 44]


def test_int16_pad_has_no_kernel():
    case = ax.pad(ax.Tensor([1], ax.QSYMM16(1)), [(1, 1)])
    assert not case.validate("onnx-reference")
    assert "16-bit" in case.validate(HASWELL)[0]


def test_rejection_lists_every_reason():
    x = ax.Tensor(np.zeros((1, 4, 4, 1), int), ax.QASYMM8(1, 300))
    reasons = ax.pool2d(x, "AVG", 2, ax.QASYMM8_SIGNED(1), padding=2).validate(HASWELL)
    assert len(reasons) == 3
    assert "offset=255" in reasons[1]
    assert "padding=((1, 1), (1, 1))" in reasons[2]


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (ax.add(np.int32([1]), np.int32([2])), "S32"),
        (ax.quantize(np.float16([1])), "F16 scale"),
        (ax.softmax(ax.Tensor(np.zeros(60594, int), ax.QASYMM8(1))), "logf"),
        (ax.pool2d(ax.Tensor(np.zeros((1, 2, 2, 1), int), ax.QASYMM8(1)), "MAX", 3), "partly"),
    ],
    ids=["integer", "half", "softmax", "partial window"],
)
def test_accepted_case_without_exact_model_is_not_modelled(case, reason):
    assert not case.validate(HASWELL)
    with pytest.raises(ax.NotModelled, match=reason):
        case.run(HASWELL)


@pytest.mark.parametrize("target", ["onnxruntime-x86:native", CORTEX_A76])
def test_sign_of_zero_matches_library(target):
    require_oracle(target)
    zeros, slopes = np.resize(np.float32([0, -0.0]), 19), np.resize(np.float32([-1, np.inf, 2]), 19)
    cases = ax.activation(zeros, "RELU6"), ax.leaky_relu(zeros, -0.5), ax.prelu(zeros, slopes)
    with SUITE.open_oracle(target) as query_oracle:
        for case in cases:
            assert recorded.describe_mismatch(case, target, query_oracle(case), True) is None


@pytest.mark.parametrize("window", [[np.nan, 1], [-np.inf, -np.inf]])
def test_kernel_dependent_float_maximum_is_not_modelled(window):
    case = ax.pool2d(np.float32([-0.0, -np.inf]).reshape(1, 1, 2, 1), "MAX", (1, 2))
    assert np.signbit(case.run(HASWELL).data).all()
    with pytest.raises(ax.NotModelled, match="on the kernel"):
        case.replace(x=np.float32(window).reshape(1, 1, 2, 1)).run(HASWELL)


def test_maximum_of_both_zeros_runs_with_an_assumption():
    result = ax.pool2d(np.float32([0, -0.0]).reshape(1, 1, 2, 1), "MAX", (1, 2)).run(HASWELL)
    assert result.data.item() == 0
    assert "sign of a maximum" in result.notes()[0]
