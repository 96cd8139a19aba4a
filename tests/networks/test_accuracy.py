"""debug_accuracy: its figures, its ranking, its fixes, and the alignment with the reference."""

import json
import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.cli import main
from acl_explore.networks.accuracy import experiments
from acl_explore.networks.accuracy.statistics import Reservoir
from acl_explore.networks.datasets import Sample
from tests.support.network_samples import build_float_network, build_quantized_network
from tests.support.oracle import litert
from tests.support.planted_faults import FAULTS, INPUT_SHAPE, build_cnn, plant_fault
from tests.support.published_models import list_published_models

RUNTIME = "litert-reference"


@cache
def create_report(fault, seed=0, **options):
    planted = plant_fault(fault, seed, **options)
    return planted, ax.debug_accuracy(planted.network, planted.inputs, planted.reference, RUNTIME)


def compute_sqnr(actual, expected):
    expected = np.float64(expected)
    return 10 * np.log10(np.square(expected).sum() / np.square(actual - expected).sum())


def run_litert(oracle, network, inputs):
    content, index = network.to_tflite(), network.outputs[0]
    return np.array([oracle.run_model(content, [x], RUNTIME)[index] for x in inputs])


@pytest.fixture(scope="module")
def oracle():
    litert.skip_unless_available(RUNTIME)
    with litert.Oracle() as oracle:
        yield oracle


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fault", FAULTS)
def test_planted_fault_ranks_first_and_is_fixed(fault, seed):
    planted, report = create_report(fault, seed)
    worst = report.ranking[0]
    assert (worst.layer_index, worst.source) == (planted.layer_index, planted.source)
    assert report.dominant == [worst]
    assert (worst.split.clipping > 0.9) == (fault == "narrow range")
    assert any(fix.sqnr > 30 > report.sqnr and fix.extra_bytes <= 0 for fix in report.fixes)


@pytest.mark.parametrize("seed", range(4))
def test_no_layer_stands_out_without_fault(seed):
    _, report = create_report(None, seed)
    assert report.dominant == [] and "No layer stands out" in repr(report)
    assert report.simulated_sqnr == pytest.approx(report.sqnr, abs=1)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("per_channel", [True, False])
def test_litert_confirms_sqnr_and_every_fix(oracle, fault, per_channel):
    planted, report = create_report(fault, per_channel=per_channel, dtype="int8")
    expected = run_litert(oracle, planted.reference, planted.inputs)
    actual = run_litert(oracle, planted.network, planted.inputs)
    assert report.sqnr == pytest.approx(compute_sqnr(actual, expected), abs=0.01)
    assert report.top1_agreement == np.mean(actual.argmax(-1) == expected.argmax(-1))
    assert len(report.fixes) >= 8 and not report.failed_fixes
    for fix in report.fixes:
        actual = run_litert(oracle, fix.network, planted.inputs)
        assert fix.sqnr == pytest.approx(compute_sqnr(actual, expected), abs=0.2), fix
        if "float" not in fix.description:
            predicted = [fix.network.run(x, RUNTIME).output.data for x in planted.inputs]
            assert np.array_equal(actual, predicted), fix


@pytest.mark.parametrize("fault", FAULTS)
def test_saved_fix_aligns_with_original_reference(fault):
    planted, report = create_report(fault)
    for fix in report.fixes:
        saved = ax.Network.load(fix.network.to_tflite())
        again = ax.debug_accuracy(saved, planted.inputs, planted.reference)
        assert again.sqnr == pytest.approx(fix.sqnr, abs=0.01), fix
        assert again.simulated_sqnr == pytest.approx(fix.sqnr, abs=2), fix


def test_fix_changes_reproduce_fix():
    planted, report = create_report("activation outlier")
    for fix in report.fixes:
        network = report.linked_network
        for layers, options in fix.changes:
            network = network.change(layers, samples=report.samples, **options)
        assert ax.debug_accuracy(network, planted.inputs).sqnr == pytest.approx(fix.sqnr, abs=1)


def test_split_finds_channels_that_lost_resolution():
    _, report = create_report("activation outlier")
    split = report.ranking[0].split
    assert split.clipping + split.resolution + split.bias == pytest.approx(1)
    assert split.channel_sqnr[0] > np.nanmax(split.channel_sqnr[1:]) + 20


def test_without_reference_error_is_named_activation_only():
    planted, linked_report = create_report("weight outlier")
    report = ax.debug_accuracy(planted.network, planted.inputs)
    assert (report.sqnr, report.top1_agreement) == (None, None)
    assert report.activation_sqnr > linked_report.sqnr + 10
    assert {entry.source for entry in report.ranking} == {"activations"}
    for text in (repr(report), repr(planted.network)):
        assert "activation error only" in text
        assert f"Layer {planted.layer_index}: 90% of the weights use only" in text
    assert "activation-only SQNR" in repr(planted.network.run(planted.inputs[0]))


def test_network_quantized_here_needs_no_reference():
    network, photos = build_quantized_network(), ["cat", "rocket"]
    implicit = ax.debug_accuracy(network, photos)
    explicit = ax.debug_accuracy(
        ax.Network.load(network.to_tflite()), photos, build_float_network()
    )
    assert implicit.sqnr == pytest.approx(explicit.sqnr, abs=1e-3)
    assert ("subtract", "weights") in [(entry.op, entry.source) for entry in explicit.ranking]
    statistics = network.run(network.preprocess("cat"), RUNTIME).statistics
    layers = ax.debug_accuracy(network, ["cat"]).layers
    assert [e.sqnr for e in layers] == pytest.approx([s.sqnr for s in statistics], abs=0.01)


def test_alignment_folds_batch_norm_and_restores_relu6():
    rng = np.random.default_rng(0)
    weights, gain, shift = rng.normal(size=(8, 3, 3, 3)), rng.uniform(0.5, 2, 8), rng.normal(size=8)
    inputs, networks = rng.normal(size=(8, *INPUT_SHAPE)), []
    for is_folded in (False, True):
        builder = ax.NetworkBuilder()
        x = builder.input(INPUT_SHAPE)
        if is_folded:
            x = builder.add(ax.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]))
            filters = weights * gain[:, None, None, None]
            builder.add(ax.conv2d(x, filters, shift, ax.F32, activation="RELU6"))
        else:
            x = builder.add(ax.conv2d(x, weights, None, ax.F32, padding=1))
            x = builder.add(ax.add(builder.add(ax.multiply(x, gain, ax.F32)), shift, ax.F32))
            builder.add(ax.activation(x, "RELU6"))
        networks.append(builder.finish())
    reference, network = networks[0], networks[1].quantize(inputs).change(1, scale=4 / 255)
    expected = ax.debug_accuracy(network, inputs).sqnr
    nodes = [replace(node, origin=None) for node in network.graph.nodes]
    nodes[1] = replace(nodes[1], cases=(nodes[1].cases[0].replace(activation=None),))
    converted = ax.Network(replace(network.graph, nodes=tuple(nodes)))
    assert ax.debug_accuracy(converted, inputs, reference).sqnr == pytest.approx(expected, abs=0.01)


def replace_last_layer(network, build_case):
    builder = ax.NetworkBuilder()
    tensors = {network.graph.inputs[0]: builder.input(INPUT_SHAPE)}
    for layer in network.layers:
        case = layer.case.replace(**{name: tensors[i] for name, i in layer.sources.items()})
        tensors[layer.output] = builder.add(case)
    builder.add(build_case(tensors[network.outputs[0]]))
    return builder.finish()


def narrow_second_layer(weights, biases):
    weights[1], biases[1], weights[2] = weights[1][:8], biases[1][:8], weights[2][..., :8]


@pytest.mark.parametrize(
    ("build_reference", "message"),
    [
        (lambda rng: build_cnn(np.random.default_rng(9)), "'conv0' are not a quantisation"),
        (lambda rng: build_cnn(rng, dilation=2), "'conv2' differs from the reference"),
        (lambda rng: build_cnn(rng, narrow_second_layer), r"'conv1'.*\(3, 3, 12, 8\)"),
        (lambda rng: replace_last_layer(build_cnn(rng), ax.softmax), "outputs, from softmax"),
        (lambda rng: build_float_network(), r"\(1, 12, 12, 3\), but the reference takes \(1, 8"),
        (lambda rng: plant_fault(None).network, "must be the float32 model"),
    ],
)
def test_mismatched_reference_error_names_difference(build_reference, message):
    inputs = np.random.default_rng(1).normal(size=(2, *INPUT_SHAPE))
    network = build_cnn(np.random.default_rng(0)).quantize(inputs)
    with pytest.raises(ValueError, match=message):
        ax.debug_accuracy(network, inputs, build_reference(np.random.default_rng(0)))


def test_runtime_arithmetic_error_is_reported():
    planted, _ = create_report(None)
    runtime = ax.what_if(RUNTIME, rounding="FLOOR")
    report = ax.debug_accuracy(planted.network, planted.inputs, planted.reference, runtime)
    assert "The runtime's own arithmetic loses" in repr(report)


def test_accuracy_uses_labels():
    planted, _ = create_report("weight outlier")
    labels = [planted.reference.run(x).output.data.argmax() for x in planted.inputs]
    report = ax.debug_accuracy(planted.network, planted.inputs, planted.reference, labels=labels)
    assert report.reference_accuracy == 1 > report.accuracy == report.top1_agreement
    with pytest.raises(ValueError, match="label 10 is not a class"):
        ax.debug_accuracy(planted.network, planted.inputs[:1], labels=[10])


def test_memory_is_constant_and_generator_is_read_once():
    planted, _ = create_report("narrow range")
    rng, peaks = np.random.default_rng(0), []
    for count in (50, 200):
        tracemalloc.start()
        dataset = (rng.normal(size=INPUT_SHAPE) for _ in range(count))
        report = ax.debug_accuracy(planted.network, dataset, planted.reference)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 100_000  # 150 inputs take 259,200 bytes
    assert (report.sample_count, len(report.samples)) == (200, 32)
    assert report.ranking[0].layer_index == planted.layer_index
    assert report.ranking[0].sqnr == pytest.approx(report.sqnr, abs=0.5)


def test_reservoir_keeps_rare_large_error_and_estimates_total():
    reservoir, errors = Reservoir(32), np.ones(2000)
    errors[1234] = 1e6
    for error in errors:
        reservoir.add_sample(Sample({}, None), [], error)
    weights = {True: 0, False: 0}
    for sample, weight in reservoir.select_samples():
        weights[sample.noise > 1] += weight
    assert weights == {True: 1, False: pytest.approx(2000, rel=0.4)}


def test_accuracy_command_saves_best_fix(tmp_path, capsys):
    planted, report = create_report("weight outlier")
    paths = [str(tmp_path / name) for name in ("int8.tflite", "x.npy", "f32.tflite", "fix.tflite")]
    planted.network.save(paths[0])
    np.save(paths[1], planted.inputs)
    planted.reference.save(paths[2])
    assert (
        main(["accuracy", *paths[:2], "--reference", paths[2], "--save", paths[3], "--json"]) == 0
    )
    fields = json.loads(capsys.readouterr().out)
    assert fields["sqnr"] == pytest.approx(report.sqnr)
    assert fields["ranking"][0]["layer_index"] == planted.layer_index
    assert main(["accuracy", paths[3], paths[1], "--reference", paths[2], "--no-fixes"]) == 0
    assert f"SQNR {report.suggested_fixes[0].sqnr:.1f} dB" in capsys.readouterr().out


@pytest.mark.parametrize("path", list_published_models("accuracy/pair-*"))
def test_converted_pairs_rank_planted_fault_first(path):
    expected = json.loads((path / "expected.json").read_text())
    report = ax.debug_accuracy(path / "int8.tflite", path / "inputs.npy", path / "float.tflite")
    convolutions = [i for i, layer in enumerate(report.network.layers) if layer.op == "conv2d"]
    if expected["cause"] is None:
        assert report.dominant == []
    else:
        assert report.ranking[0].layer_index == convolutions[expected["conv_index"]]
        assert (report.ranking[0].source == "weights") == (expected["cause"] == "weights")


def test_screening_on_few_samples_keeps_worst_source(monkeypatch):
    monkeypatch.setattr(experiments, "_SCREENING_MULTIPLY_ADDS", 0)
    planted, complete = create_report("activation outlier")
    ranking = ax.debug_accuracy(planted.network, planted.inputs, planted.reference).ranking
    assert (ranking[0].sqnr, ranking[0].sample_count) == (complete.ranking[0].sqnr, 16)
    assert ranking[-1].sample_count == 4


def test_narrow_calibration_set_is_named_and_fixed():
    planted, _ = create_report(None)
    report = ax.debug_accuracy(planted.reference.quantize(planted.inputs / 4), planted.inputs)
    assert "calibration was too narrow" in repr(report)
    assert any(
        f.sqnr > 30 > 15 > report.sqnr for f in report.fixes if "calibration" in f.description
    )


def test_uint8_network_gets_per_channel_weights_through_int8(oracle):
    def scale_channel(weights, biases):
        weights[1][0] *= 80
        biases[1][0] = -1000  # the channel stays zero, so only the weights have an outlier

    reference = build_cnn(np.random.default_rng(0), scale_channel)
    inputs = create_report(None)[0].inputs
    report = ax.debug_accuracy(reference.quantize(inputs, per_channel=False, edges=ax.F32), inputs)
    fix = next(
        f for f in report.fixes if f.description == "int8 with per-channel weights in layer 2"
    )
    assert fix.gain > 10 and "per-channel weights in layer 2" in report.failed_fixes
    predicted = [fix.network.run(x, RUNTIME).output.data for x in inputs]
    assert np.array_equal(run_litert(oracle, fix.network, inputs), predicted)
