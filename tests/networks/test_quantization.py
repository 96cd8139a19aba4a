"""The options of Network.quantize and Network.change, and the calibration methods."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acl_explore as ax
from acl_explore.core.graph_nodes import CaseNode
from acl_explore.core.operator_schema import get_operators
from acl_explore.networks.float_program import FloatProgram
from acl_explore.networks.floats import compute_float_tensors, find_implied_bounds, to_float
from acl_explore.operators.examples import build_example
from tests.support.network_samples import build_float_network, build_quantized_network
from tests.support.oracle import litert
from tests.support.planted_faults import INPUT_SHAPE, build_cnn, plant_fault

RUNTIME = "litert-reference"
PHOTOS = ["cat", "coffee", "rocket"]
INPUTS = np.random.default_rng(1).normal(size=(12, *INPUT_SHAPE))


@pytest.fixture(scope="module")
def oracle():
    litert.skip_unless_available(RUNTIME)
    with litert.Oracle() as oracle:
        yield oracle


def assert_litert_matches(oracle, network):
    """Return the output SQNR. Layers before the first float layer must be bit-exact."""
    run = network.run(x := network.preprocess("coffee"), RUNTIME)
    actual = oracle.run_model(network.to_tflite(), [x.data], RUNTIME)
    assert not run.fallbacks
    for layer in network.layers:
        if all(dtype.is_float for dtype in layer.case.dtypes):
            assert actual[network.outputs[0]] == pytest.approx(run.output.data, abs=0.02)
            break
        assert np.array_equal(actual[layer.output], run.arrays[layer.output]), layer
    return run.statistics[-1].sqnr


@pytest.mark.parametrize(
    "options",
    [
        {"method": "percentile", "percentile": 99.9},
        {"method": "mse", "weight_method": "mse"},
        {"method": "kl"},
        {"equalize": True, "correct_bias": True},
        {"per_channel": False, "weight_method": "mse", "correct_bias": True},
        {"float_layers": ["depthwise", 0, -1]},
        {"int16_layers": ["stem", "depthwise", "logits"]},
    ],
    ids=str,
)
def test_quantize_options_run_on_litert(oracle, options):
    network = build_float_network().quantize(PHOTOS, edges=ax.F32, **options)
    assert assert_litert_matches(oracle, network) > 20


@pytest.mark.parametrize("layer", ["stem", "depthwise", "residual", "logits"])
@pytest.mark.parametrize(
    "options",
    [{"dtype": "int16"}, {"dtype": ax.F32}, {"method": "mse"}, {"per_channel": True}],
    ids=str,
)
def test_change_options_of_loaded_file_run_on_litert(oracle, layer, options):
    network = ax.Network.load(build_quantized_network().to_tflite())
    network = network.with_reference(build_float_network())
    if (layer, *options) == ("residual", "per_channel"):
        with pytest.raises(ValueError, match="needs a layer with quantised weights"):
            network.change(layer, **options)
    else:
        assert assert_litert_matches(oracle, network.change(layer, samples=PHOTOS, **options)) > 25


def test_int16_activations_increase_sqnr():
    original = build_cnn(np.random.default_rng(0))
    narrow, wide = (original.quantize(INPUTS, dtype) for dtype in ("int8", "int16"))
    assert {layer.case.output.dtype for layer in wide.layers} == {ax.QSYMM16}
    assert ax.debug_accuracy(wide, INPUTS).sqnr > ax.debug_accuracy(narrow, INPUTS).sqnr + 1


def test_adjacent_float_layers_have_no_conversion_between_them():
    network = build_cnn(np.random.default_rng(0)).quantize(INPUTS, edges=ax.F32)
    network = network.change("conv1", dtype=ax.F32).change("conv0", dtype=ax.F32)
    assert [layer.op for layer in network.layers[:4]] == ["conv2d", "conv2d", "quantize", "conv2d"]
    assert network.input_names == ["input"] and network.output_names == ["logits"]


def test_equalization_preserves_float_outputs_and_helps_per_tensor_weights():
    def scale_channels(weights, biases):
        factors = np.geomspace(1, 200, len(biases[1]))
        weights[1] *= factors[:, None, None, None]
        biases[1] *= factors
        weights[2] /= factors

    original = build_cnn(np.random.default_rng(0), scale_channels)
    plain, equalized = (
        original.quantize(iter(INPUTS), per_channel=False, equalize=flag) for flag in (False, True)
    )
    x = ax.encode(INPUTS[0], equalized.input.type)
    expected = original.run(INPUTS[0]).output.data
    assert equalized.run(x).in_float[equalized.outputs[0]] == pytest.approx(expected, abs=1e-4)
    assert ax.debug_accuracy(equalized, INPUTS).sqnr > ax.debug_accuracy(plain, INPUTS).sqnr + 15


def test_bias_correction_removes_mean_weight_error():
    planted = plant_fault("weight outlier")
    network = planted.network.with_reference(planted.reference)
    corrected = network.change(planted.layer_index, correct_bias=True, samples=planted.inputs)
    before, after = (ax.debug_accuracy(n, planted.inputs).ranking[0] for n in (network, corrected))
    assert after.sqnr > before.sqnr + 1 and after.split.bias < 0.25 < 0.5 < before.split.bias


@pytest.mark.parametrize(
    ("layer", "options", "message"),
    [
        ("stem", {"method": "mse"}, "give samples"),
        ("stem", {"method": "entropy", "samples": PHOTOS}, "method must be"),
        ("stem", {"per_chanel": True}, "Did you mean per_channel"),
        ("stem", {"percentile": 99, "samples": PHOTOS}, 'needs method="percentile"'),
        ("stem", {"dtype": "int32"}, "dtype must be"),
        ("depthwise", {"equalize": True, "samples": PHOTOS}, "HARD_SWISH does not commute"),
        ("logits", {"equalize": True, "samples": PHOTOS}, "softmax does not commute"),
    ],
)
def test_invalid_change_error_names_cause(layer, options, message):
    with pytest.raises(ValueError, match=message):
        build_quantized_network().change(layer, **options)


def test_weight_change_requires_float_original():
    network = ax.Network.load(build_quantized_network().to_tflite())
    with pytest.raises(ValueError, match="with_reference"):
        network.change("stem", per_channel=True)


@pytest.mark.parametrize("dtype", [ax.QASYMM8, ax.QSYMM8])
def test_kl_calibration_clips_outlier_but_not_uniform_values(dtype):
    rng = np.random.default_rng(0)
    normal, uniform = np.r_[rng.normal(size=100_000), 50], rng.uniform(-3, 3, 100_000)
    assert 3 < ax.fit(normal, dtype, "kl").to_real(dtype.high) < 10
    assert ax.fit(uniform, dtype, "kl").scale == pytest.approx(ax.fit(uniform, dtype).scale, 0.01)
    per_axis = ax.fit(np.stack([normal, 2 * normal]), dtype, "kl", axis=0)
    assert per_axis.scale == pytest.approx(np.array([1, 2]) * ax.fit(normal, dtype, "kl").scale)


@pytest.mark.parametrize("method", ["minmax", "percentile", "mse", "kl"])
def test_histogram_counts_equal_repeated_values(method):
    values = np.random.default_rng(0).laplace(size=50_000).round(2)
    distinct, counts = np.unique(values, return_counts=True)
    expected = ax.fit(values, ax.QASYMM8, method)
    assert ax.fit(distinct, ax.QASYMM8, method, counts=counts).scale == pytest.approx(
        expected.scale, 0.01
    )


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.data())
def test_float_program_equals_float64_evaluation(data):
    rng = np.random.default_rng(0)
    size, channels, multiplier = (data.draw(st.integers(1, n)) for n in (3, 9, 2))
    attrs = {
        "stride": data.draw(st.integers(1, 3)),
        "dilation": data.draw(st.integers(1, 2)),
        "padding": data.draw(st.integers(0, 2)),
        "activation": data.draw(st.sampled_from([None, "RELU6"])),
    }
    x, bias = (
        np.float32(rng.normal(size=(2, 7, 6, channels))),
        rng.normal(size=channels * multiplier),
    )
    if data.draw(st.booleans()):
        case = ax.depthwise_conv2d(x, rng.normal(size=(1, size, size, len(bias))), bias, **attrs)
    else:
        case = ax.conv2d(x, rng.normal(size=(len(bias), size, size, channels)), bias, **attrs)
    graph = ax.Network.from_case(case).graph
    expected = compute_float_tensors(graph, {0: x})[1]
    assert FloatProgram(graph).run({0: x})[1] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("op", get_operators())
def test_float_evaluations_equal_each_operators_reference(op):
    case = build_example(op)[0]
    network = ax.Network.from_case(case)
    tensors = {i: case.inputs[network.graph.tensors[i].name] for i in network.graph.inputs}
    inputs = {index: to_float(ax.Tensor(x.data, x.type)) for index, x in tensors.items()}
    expected = case.reference()
    for evaluate in (
        FloatProgram(network.graph).run,
        partial(compute_float_tensors, network.graph),
    ):
        actual = evaluate(inputs)[network.outputs[0]]
        bounds = find_implied_bounds(case) or (None, None)
        assert np.abs(actual - np.clip(expected, *bounds)).max() <= 1e-5 * np.abs(expected).max()


def test_dynamic_range_layer_converts_to_float():
    weights = ax.encode(np.random.default_rng(0).normal(size=(4, 8)), ax.QSYMM8)
    x = np.ones((1, 8), np.float32)
    network = ax.Network.from_case(ax.fully_connected(x, weights, out=ax.F32)).change(
        0, dtype=ax.F32
    )
    assert [layer.case.dtypes for layer in network.layers] == [(ax.F32,) * 3]
    assert network.run(x, RUNTIME).output.data[0] == pytest.approx(weights.real.sum(1), abs=1e-5)
    assert not network.has_float_weights


def build_folded_relu6():
    """Return a layer whose ReLU6 is only in its output's range, as converters write it."""
    x = ax.Tensor([[-100], [4], [100]], ax.QASYMM8_SIGNED(0.5))
    weights, out = ax.Tensor([[1]], ax.QASYMM8_SIGNED(1)), ax.QASYMM8_SIGNED(6 / 255, -128)
    return ax.Network.from_case(ax.fully_connected(x, weights, out=out)), x


def test_folded_activation_is_not_saturation():
    network, x = build_folded_relu6()
    assert network.run(x).statistics[0].saturated == 0
    assert network.change(0, scale=4 / 255).run(x).statistics[0].saturated == 1 / 3
    assert network.change(0, offset=0).run(x).statistics[0].saturated == 2 / 3


@pytest.mark.parametrize("dtype", [ax.F32, ax.QSYMM16])
def test_new_dtype_keeps_folded_activation(dtype):
    network, x = build_folded_relu6()
    run = network.change(0, dtype=dtype).run(x, RUNTIME)
    assert run.tensors[network.outputs[0]].real.ravel() == pytest.approx([0, 2, 6], abs=1e-3)


@pytest.mark.parametrize("method", [None, "mse"])
def test_headroom_widens_only_unbounded_ranges(method):
    network = build_quantized_network()
    for name, ratio in (("depthwise", 2), ("residual", 1)):  # the second has a ReLU6
        scales = [
            network.change(name, method=method, headroom=headroom, samples=PHOTOS)
            .layers[network.get_layer_index(name)]
            .case.output.scale
            for headroom in (8, 16)
        ]
        assert scales[1] == pytest.approx(ratio * scales[0])


def test_float16_weights_are_quantized():
    weights = np.float16(np.random.default_rng(0).normal(size=(4, 8)))
    builder, x = ax.NetworkBuilder(), np.ones((1, 8), np.float32)
    builder.add(ax.fully_connected(builder.input(x.shape), builder.input(weights.shape)))
    graph = builder.finish().graph
    constant = CaseNode.from_case("weights", ax.dequantize(ax.Tensor(weights, ax.F16)), {}, 1)
    network = ax.Network(replace(graph, nodes=(constant, *graph.nodes), inputs=(0,)))
    quantized = network.quantize([x], edges=ax.F32)
    assert quantized.layers[1].case.inputs["weights"].dtype is ax.QSYMM8_PER_CHANNEL
    expected = network.run(x, RUNTIME).output.data
    assert quantized.run(x, RUNTIME).output.data == pytest.approx(expected, abs=0.1)
