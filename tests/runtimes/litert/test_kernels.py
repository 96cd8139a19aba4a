"""LiteRT and XNNPACK on single operators: recordings, the live library, and worked examples."""

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.core.recipes.execution import plan_execution
from tests.support import recorded
from tests.support.fuzzing import Outcome, assert_no_mismatch, classify_response
from tests.support.oracle import litert
from tests.support.suites.litert import SUITE

U8, S8 = ax.QASYMM8, ax.QASYMM8_SIGNED
RECORDS = recorded.load_recording("litert")


def fill_tensor(shape, code, type):
    return ax.Tensor(np.full(shape, code), type)


def build_layer(op, total, multiplier, x_shape, weights_shape, type=S8):
    """Return a layer whose every sum is `total`."""
    x, weights = fill_tensor(x_shape, 0, type(multiplier)), fill_tensor(weights_shape, 0, type(1))
    channel_count = weights_shape[-1 if op is ax.depthwise_conv2d else 0]
    return op(
        x, weights, fill_tensor(channel_count, total, ax.S32), type(1, 128 if type is U8 else 0)
    )


def build_pointwise(total, multiplier, type=S8):
    return build_layer(ax.conv2d, total, multiplier, (1, 2, 1, 1), (1, 1, 1, 1), type)


def build_depthwise(total, multiplier, channel_count, type=S8):
    return build_layer(
        ax.depthwise_conv2d, total, multiplier, *[(1, 3, 3, channel_count)] * 2, type
    )


def build_add(shape_a, shape_b):
    return ax.add(fill_tensor(shape_a, 12, U8(0.065)), fill_tensor(shape_b, 26, U8(0.045)), U8(0.1))


# A case, a flat index of its output, and that element on each library of `litert.KERNELS`.
EXAMPLES = {
    "5 × 0.25": (build_pointwise(5, 0.25), 0, [2, 2, 1, 1, 1]),
    "-10 × 0.25": (build_pointwise(-10, 0.25), 0, [-3, -2, -2, -2, -2]),
    "10 × 0.25": (build_pointwise(10, 0.25, U8), 0, [131, 131, 131, 130, 131]),
    "two rows": (build_layer(ax.fully_connected, 5, 0.25, (2, 8), (4, 8)), 0, [1, 2, 1, 1, 1]),
    "one row": (build_layer(ax.fully_connected, 5, 0.25, (1, 8), (4, 8)), 0, [1, 2, 2, 1, 1]),
    "depthwise body": (build_depthwise(-10, 0.25, 9), 7, [-3, -2, -2, -2, -2]),
    "depthwise tail": (build_depthwise(-10, 0.25, 9), 8, [-3, -3, -3, -2, -2]),
    "3×3 assembly": (build_depthwise(-10, 0.25, 8, U8), 0, [125, 125, 126, 126, 126]),
    "3×3 shifts late": (build_depthwise(3, 4, 8), 0, [12, 12, 16, 12, 12]),
    "add body": (build_add(9, 9), 7, [20, 19, 19, 19, 19]),
    "add tail": (build_add(9, 9), 8, [20, 20, 20, 19, 19]),
    "add over two axes": (build_add((2, 3, 3), (3, 3)), 16, [20, 19, 19, 19, 19]),
    "two-axis tail": (build_add((2, 3, 3), (3, 3)), 17, [20, 20, 20, 19, 19]),
    "add wraps": (ax.add(*[fill_tensor(8, 100, U8(1))] * 2, U8(0.005)), 0, [255, 0, 0, 255, 255]),
    "quantize": (ax.quantize(np.float32([2.5] * 8), U8(1)), 0, [3, 2, 2, 2, 2]),
    "infinity": (ax.quantize(np.float32([np.inf]), U8(1)), 0, [0, 0, 255, 255, 255]),
    "NaN": (ax.quantize(np.float32([np.nan]), U8(1, 9)), 0, [0, 0, 9, 255, 9]),
}  # fmt: skip


@pytest.fixture(scope="module")
def oracle():
    with litert.Oracle() as oracle:
        yield oracle


@pytest.mark.parametrize("target", sorted({target for record in RECORDS for target in record[2]}))
def test_recorded_responses(target):
    recorded.assert_recording_matches(RECORDS, target, min_count=300, compile_interval=100)


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_values(name):
    case, index, expected = EXAMPLES[name]
    assert [case.run(runtime).data.flat[index] for runtime in litert.KERNELS] == expected
    assert [case.trace(index, runtime)[-1].value for runtime in litert.KERNELS] == expected


@pytest.mark.parametrize("target", litert.TARGETS)
def test_examples_match_library(oracle, target):
    litert.skip_unless_available(target)
    for name, (case, _, _) in EXAMPLES.items():
        outcome, message = classify_response(case, target, oracle.query(case, target))
        assert outcome is Outcome.EXACT, f"{name}: {message}"


@pytest.mark.parametrize("target", litert.TARGETS)
def test_fresh_cases_match_library(target):
    litert.skip_unless_available(target)
    assert_no_mismatch(
        SUITE, target, 3 * len(SUITE.generators), seed=500, min_executed_fraction=0.8
    )


@pytest.mark.parametrize(
    ("name", "runtime", "text"),
    [
        ("3×3 shifts late", "litert-arm64", "low bits"),
        ("add wraps", "litert-x86", "16 bits"),
        ("infinity", "litert-reference", "opposite limit"),
    ],
)
def test_result_reports_known_bug(name, runtime, text):
    case = EXAMPLES[name][0]
    assert text in case.run(runtime).faults[0]
    assert not case.run("xnnpack-arm64").faults


def test_known_bug_is_reported_only_if_triggered():
    small = fill_tensor(8, 1, U8(1))
    assert not EXAMPLES["add wraps"][0].replace(a=small, b=small).run("litert-x86").faults


def test_undelegated_case_falls_back_to_same_architecture():
    x = fill_tensor((1, 4), 7, U8(0.1))
    assert ax.softmax(x).recipe("xnnpack-x86").kernel == "optimized_ops::Softmax"
    assert ax.softmax(x).recipe("xnnpack-arm64").kernel == "optimized_ops::SoftmaxInt8LUT"
    assert ax.add(x, x, U8(0.1 / 255)).recipe("xnnpack-x86").kernel == "xnn vadd"
    assert ax.add(x, x, U8(0.1 / 256)).recipe("xnnpack-x86").kernel.startswith("optimized_ops")


def test_subnormal_channel_scale_prevents_delegation():
    weights = fill_tensor((2, 1, 1, 1), 1, ax.QSYMM8_PER_CHANNEL([1e-40, 0.25], axis=0))
    case = ax.conv2d(fill_tensor((1, 2, 1, 1), 5, S8(1)), weights, out=S8(1))
    assert case.run("xnnpack-x86").data[0, 0, 0].tolist() == [0, 2]


def test_delegate_has_its_own_rules():
    logistic = ax.activation(fill_tensor(4, 7, U8(0.1)), "LOGISTIC", U8(0.01))
    assert "1/256" in logistic.validate("litert-x86")[0]
    assert not logistic.validate("xnnpack-x86")
    assert "256 times" in build_depthwise(1, 256, 4).validate("xnnpack-x86")[0]
    assert not build_depthwise(1, 256, 4).validate("litert-x86")


def test_what_if_changes_a_single_rounding_once():
    case = build_pointwise(5, 0.25)
    assert case.run(ax.what_if("litert-arm64", rounding="TO_NEAREST_UP")).data.max() == 1
    assert case.run(ax.what_if("litert-arm64", rounding="CEILING")).data.max() == 2


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (ax.add([np.inf], [2.0]), "NaN or infinity"),
        (ax.quantize(np.float32([1]), U8(1, 300)), "outside QASYMM8"),
        (ax.softmax(fill_tensor(512, 0, U8(0.1))), "aborts"),
        (ax.activation(fill_tensor(1, 0, U8(1)), "TANH", U8(np.tanh(1) / 105.5)), "C library"),
    ],
    ids=["infinity", "offset", "flat softmax", "tanh on a tie"],
)
def test_undefined_result_is_not_modelled(case, reason):
    assert not case.validate("litert-reference")
    with pytest.raises(ax.NotModelled, match=reason):
        case.run("litert-reference")


@pytest.mark.parametrize("library", litert.KERNELS)
def test_recorded_layout_responses(library):
    recorded.assert_recording_matches(recorded.load_recording("layout"), library)


def test_ruy_overflows_without_dot_product(oracle):
    rng = np.random.default_rng(0)
    x, weights = (ax.Tensor(rng.choice([0, 0, 1], (5, 27)), U8(1)) for _ in range(2))
    case = ax.fully_connected(x, weights, out=U8(4096, 250))
    result = case.run("litert-arm64:cortex-a53")
    assert "16 bits" in result.faults[0]
    assert result != case.run("litert-arm64:cortex-a76")
    litert.skip_unless_available("litert-arm64:cortex-a53")
    np.testing.assert_array_equal(result.data, oracle.query(case, "litert-arm64:cortex-a53"))


def test_mean_states_its_thread_count(oracle):
    x = ax.Tensor(np.random.default_rng(0).integers(-128, 0, (1, 2, 2, 48)), S8(1))
    case = ax.mean(x, out=x.type, keep_dims=True)
    result = case.run("litert-x86")
    assert "one thread" in str(result)
    assert "thread" not in str(case.run("litert-reference"))
    litert.skip_unless_available("litert-x86")
    np.testing.assert_array_equal(result.data, oracle.query(case, "litert-x86"))
    assert not np.array_equal(result.data, oracle.query(case, "litert-x86", thread_count=4))


@pytest.mark.parametrize("function", ["LOGISTIC", "TANH", "HARD_SWISH", "RELU6"])
def test_float_activation_compiles(function):
    case = ax.activation(np.linspace(-120, 120, 99, dtype=np.float32), function)
    actual = plan_execution(case.recipe("litert-x86"), compiled=True)(case.arrays)
    np.testing.assert_allclose(actual, case.reference(), rtol=1e-6, atol=1e-6)
