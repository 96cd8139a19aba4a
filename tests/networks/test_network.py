"""Running, changing, comparing and quantising networks."""

import os
import socket
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.networks import mobilenet
from tests.support.network_samples import (
    build_float_network,
    build_quantized_network,
    generate_inputs,
)

NETWORK = build_quantized_network()
CAT = NETWORK.preprocess("cat")
STEM, DEPTHWISE, RESIDUAL = map(NETWORK.get_layer_index, ("stem", "depthwise", "residual"))


def test_layer_case_reproduces_layer_output():
    run = NETWORK.run(CAT, "onnxruntime-x86")
    for layer, case in zip(NETWORK.layers, run.cases, strict=True):
        assert case.run("onnxruntime-x86") == run.tensors[layer.output]
    assert (
        run.case("stem").trace(5, "onnxruntime-x86")[-1].value
        == run.arrays[NETWORK.layers[STEM].output].flat[5]
    )


def test_acl_lowering_unfuses_activation():
    a = ax.Tensor([0, 100, 130, 255], ax.QASYMM8(0.1, 128))
    case = ax.add(a, a, ax.QASYMM8(0.1, 100), activation="RELU6")
    assert case.validate("acl-neon")
    assert ax.Network.from_case(case).run([a, a]).output.data.tolist() == [100, 100, 104, 160]


def test_acl_lowering_recasts_per_channel_fully_connected():
    x = ax.Tensor([[1, 2], [3, -4]], ax.QASYMM8_SIGNED(1))
    weights = ax.Tensor([[2, 4], [1, 0], [0, 1]], ax.QSYMM8_PER_CHANNEL([0.5, 2, 3], axis=0))
    case = ax.fully_connected(x, weights, [2, 0, 1], x.type)
    run = ax.Network.from_case(case).run(x)
    assert case.validate() and run.output.data.tolist() == [[6, 2, 9], [-4, 6, -9]]
    assert run.case(0).op == "conv2d" and "runs as a conv2d" in run.notes()[0]


def test_run_copies_input_and_is_immutable():
    network = ax.small_network()
    (x,) = generate_inputs(network)
    run = network.run(x)
    before = {index: array.copy() for index, array in run.arrays.items()}
    x[...] = 0
    network.run(x)
    assert all(np.array_equal(run.tensors[i], array) for i, array in before.items())


def test_computed_weights_are_read_in_each_run():
    builder, type = ax.NetworkBuilder(), ax.QASYMM8(1, 0)
    builder.add(
        ax.fully_connected(builder.input((1, 2), type), builder.input((1, 2), type), out=type)
    )
    network = builder.finish()
    for weights, total in (([[1, 1]], 7), ([[2, 0]], 6)):
        assert network.run([[[3, 4]], weights]).output[0, 0] == total


@pytest.mark.parametrize(
    ("x", "reason"),
    [
        (np.zeros((32, 32, 3), "u1"), r"takes \(1, 32, 32, 3\).*x\[None\]"),
        (np.zeros((1, 3, 32, 32), "u1"), r"has shape \(1, 3, 32, 32\)"),
        (np.zeros((1, 32, 32, 3), "i1"), "is int8, but the network takes uint8"),
        (np.zeros((1, 32, 32, 3)), "use encode"),
        (ax.Tensor(np.zeros((1, 32, 32, 3)), ax.QASYMM8(1, 0)), "scale=1, offset=0"),
        ("cat", "preprocess"),
    ],
)
def test_invalid_input_is_rejected(x, reason):
    with pytest.raises(ValueError, match=reason):
        ax.small_network().run(x)


def test_rejection_names_layer():
    network = NETWORK.change(-2, scale=0.5)  # softmax's output is fixed
    with pytest.raises(ax.Rejected, match=rf"Layer {len(network.layers) - 2} \(softmax\)"):
        network.run(CAT)


@pytest.mark.parametrize("change", [{"scale": 0.01}, {"offset": 40}, {"rounding": "TO_ZERO"}])
def test_reuse_executes_only_dependent_layers(change):
    old, changed = NETWORK.run(CAT), NETWORK.change("depthwise", **change)
    assert old.statistics  # computed now, so that they are reused
    reused, full = changed.run(CAT, reuse=old), changed.run(CAT)
    assert reused.tensors == full.tensors != old.tensors
    assert reused.statistics == full.statistics
    pool = [layer.op for layer in NETWORK.layers].index("pool2d")  # on a side branch
    assert reused.ran == [i for i in range(DEPTHWISE, len(NETWORK.layers)) if i != pool]


def test_reuse_with_other_input_or_runtime_executes_all_layers():
    old, coffee = NETWORK.run(CAT), NETWORK.preprocess("coffee")
    assert old.statistics
    assert NETWORK.run(CAT, reuse=old).ran == []
    for x, runtime in ((coffee, "acl-neon"), (CAT, "acl-reference")):
        reused, full = NETWORK.run(x, runtime, reuse=old), NETWORK.run(x, runtime)
        assert (reused.tensors, reused.statistics) == (full.tensors, full.statistics)


def test_scale_change_requantizes_consumer_bias():
    def get_real_bias(network):
        inputs = network.layers[-3].case.inputs
        return inputs["bias"].data * inputs["x"].scale * inputs["weights"].scale

    scale = NETWORK.layers[STEM].case.output.scale
    wider = NETWORK.change("stem", scale=3 * scale)  # reaches the logits by way of the max pool
    assert wider.layers[-3].case.inputs["x"].scale == pytest.approx(3 * scale)
    assert get_real_bias(wider) == pytest.approx(get_real_bias(NETWORK), abs=0.01)
    assert wider.change("stem", scale=scale).run(CAT).tensors == NETWORK.run(CAT).tensors


def test_narrow_range_increases_saturation_and_reduces_sqnr():
    scale = NETWORK.layers[DEPTHWISE].case.output.scale
    run = NETWORK.change("depthwise", scale=scale / 8).run(CAT)
    statistics, analysis = run.statistics[DEPTHWISE], run.case("depthwise").analyse()
    assert statistics.saturated == analysis.saturated / analysis.size > 0.1
    index = NETWORK.layers[DEPTHWISE].output
    expected, noise = run.in_float[index], run.tensors[index].real - run.in_float[index]
    assert statistics.sqnr == pytest.approx(
        10 * np.log10((expected**2).sum() / (noise**2).sum()), abs=1e-3
    )
    assert NETWORK.run(CAT).statistics[DEPTHWISE].sqnr > statistics.sqnr + 15


def test_comparison_separates_caused_from_inherited_differences():
    faulty_runtime = ax.Runtime("truncating depthwise", base="acl-neon", listed=False)
    truncating = ax.what_if("acl-neon", rounding="TO_ZERO")
    faulty_runtime.models("depthwise_conv2d")(truncating.build_unchecked_recipe)
    comparison = NETWORK.compare(CAT, "acl-neon", faulty_runtime)
    assert comparison.causes == [DEPTHWISE]
    cause, later = comparison.layers[DEPTHWISE], comparison.layers[RESIDUAL]
    assert (
        cause.caused == cause.total and cause.caused.largest == 1 and not cause.inherited.elements
    )
    assert later.inherited == later.total and later.total.elements
    assert "agree on every layer" in repr(NETWORK.compare(CAT, "acl-neon", "acl-neon"))


def test_comparison_of_bounded_layers_claims_no_exactness():
    title = build_float_network().compare(CAT, "litert-reference", "xnnpack-x86").title()
    assert "not bit-exact from layer 1 on" in title
    assert "not bit-exact" not in NETWORK.compare(CAT, "acl-neon", "acl-reference").title()


def test_label_file_is_read_and_saved(tmp_path):
    (tmp_path / "labels.txt").write_text("ant\nbee\ncow\ndog")
    network = replace(NETWORK, labels=tmp_path / "labels.txt")
    assert ax.Network.load(network.to_tflite()).labels == ("ant", "bee", "cow", "dog")


@pytest.mark.parametrize("dtype", ["QASYMM8", "QASYMM8_SIGNED"])
def test_quantized_layers_approximate_float_network(dtype):
    run = build_quantized_network(dtype).run(CAT)
    assert min(statistics.sqnr for statistics in run.statistics) > 25
    original = build_float_network().run(CAT, "acl-reference").output.data
    assert run.in_float[run.network.outputs[0]] == pytest.approx(original, abs=1e-5)


def test_placeholder_input_requires_output_scale():
    x = ax.NetworkBuilder().input((1, 4), ax.QASYMM8(0.1))
    with pytest.raises(ValueError, match="placeholder"):
        ax.add(x, x)


def test_builder_rejects_foreign_placeholder():
    builder = ax.NetworkBuilder()
    with pytest.raises(ValueError, match="b is a placeholder"):
        builder.add(ax.add(builder.input((2,)), ax.NetworkBuilder().input((2,))))


def test_case_of_changed_layer_keeps_policy():
    run = NETWORK.change("stem", rounding="TO_ZERO").run(CAT)
    tensor = run.tensors[NETWORK.layers[STEM].output]
    assert run.case("stem").run(run.runtime_of("stem")) == tensor == run.case("stem").run()
    assert run.case("stem").run("acl-neon") != tensor


def test_model_registration_invalidates_reuse():
    custom_runtime = ax.Runtime("own", base="acl-neon", listed=False)
    before = NETWORK.run(CAT, custom_runtime)
    custom_runtime.models("conv2d")(ax.what_if(rounding="TO_ZERO").build_unchecked_recipe)
    assert NETWORK.run(CAT, custom_runtime, reuse=before).tensors != before.tensors


def test_float_evaluation_of_one_layer_equals_case_reference():
    a = ax.Tensor([[1, 200], [3, 4]], ax.QASYMM8(0.5, 9))
    bias = ax.Tensor([8, -8], ax.S32(0.25))
    for case in (ax.gemmlowp(a, a), ax.fully_connected(a, a, bias, ax.QASYMM8(99, 9))):
        network = ax.Network.from_case(case)
        run = network.run([a] * len(network.inputs))
        assert run.in_float[network.outputs[0]] == pytest.approx(case.reference())


def test_zero_weight_channel_keeps_bias():
    builder = ax.NetworkBuilder()
    weights = np.float32([1, 1e-12, 0]).reshape(3, 1, 1, 1)
    builder.add(ax.conv2d(builder.input((1, 1, 1, 1)), weights, [0.0, 1.0, -1.0], ax.F32))
    x = np.ones((1, 1, 1, 1))
    output = builder.finish().quantize([x], edges="F32").run(x).output.data
    assert output.ravel() == pytest.approx([1, 1, -1], abs=0.01)


def test_batch_norm_folding_preserves_output():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(5, 3)), rng.normal(size=(4, 3))
    gamma, beta, mean, variance = rng.uniform(1e-4, 1, (4, 4))
    folded, bias = mobilenet.fold_batch_norm(weights, gamma, beta, mean, variance)
    normed = gamma * (x @ weights.T - mean) / np.sqrt(variance + 1e-5) + beta
    assert x @ folded.T + bias == pytest.approx(normed, abs=1e-4)


def test_mobilenet_raises_offline(tmp_path):
    code = "import acl_explore as ax; print(ax.mobilenet().name)"
    with socket.socket() as closed_port:  # bound, but not listening
        closed_port.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed_port.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path),
        }
        env = os.environ | hub | {"NO_PROXY": "127.0.0.1"}
        process = subprocess.run(
            [sys.executable, "-c", code], env=env, capture_output=True, text=True
        )
    assert "ConnectionError: cannot download" in process.stderr and not process.stdout


def test_mobilenet_top_class_matches_float_original():
    try:
        original = mobilenet.load_float_mobilenet()
    except ConnectionError as error:
        pytest.skip(f"optional: {error}")
    default, held_out = (
        ax.mobilenet(),
        mobilenet.quantize_classifier(original, ["astronaut", "rocket"]),
    )
    names = {"cat": "Egyptian cat", "coffee": "espresso", "camera": "tripod"}
    for network, photos in ((default, names), (held_out, ["coffee", "camera"])):
        for photo in photos:
            run = network.run(network.preprocess(photo))
            assert run.top(1)[0].label == run.top(1, in_float=True)[0].label == names[photo]
