import json

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.cli import main
from acl_explore.diagnosis.network import diagnose_network
from acl_explore.networks.mobilenet import small_network
from tests.networks.onnx.check_sessions import generate_model

FAULTY_LAYER = 3


@pytest.fixture(scope="module")
def network():
    return small_network()


@pytest.fixture(scope="module")
def x(network):
    return network.preprocess("cat")


def run_with_missing_bias(network, x, runtime="acl-neon"):
    """Return every tensor, with one layer computed without its bias."""
    arrays = dict.fromkeys(network.inputs, x.data)
    for index, layer in enumerate(network.layers):
        case = network.get_plan(runtime).find_main_call(layer.output, arrays).case
        result = (case.replace(bias=None) if index == FAULTY_LAYER else case).run(runtime)
        arrays[layer.output] = result.data.reshape(network.tensors[layer.output].shape)
    return arrays


def get_statuses(diagnosis):
    return [layer.status for layer in diagnosis.layers]


def test_correct_dumps_match(network, x):
    diagnosis = diagnose_network(network, x, network.run(x).arrays)
    assert (diagnosis.first, set(get_statuses(diagnosis))) == (None, {"match"})


def test_later_differences_are_inherited(network, x):
    diagnosis = diagnose_network(network, None, run_with_missing_bias(network, x))
    assert diagnosis.wrong == [FAULTY_LAYER]
    assert diagnosis.layers[FAULTY_LAYER].diagnosis.findings[0].cause == "bias"
    assert get_statuses(diagnosis)[: FAULTY_LAYER + 2] == ["match"] * FAULTY_LAYER + [
        "wrong",
        "inherited",
    ]


def test_undumped_layer_is_computed_or_suspected(network, x):
    dumps = run_with_missing_bias(network, x)
    del dumps[network.layers[FAULTY_LAYER - 1].output]
    diagnosis = diagnose_network(network, x, dumps)
    assert (diagnosis.first, diagnosis.layers[FAULTY_LAYER].suspects) == (FAULTY_LAYER, ())
    del dumps[network.layers[FAULTY_LAYER].output]
    diagnosis = diagnose_network(network, x, dumps)
    assert (diagnosis.first, diagnosis.layers[FAULTY_LAYER + 1].suspects) == (
        FAULTY_LAYER + 1,
        (FAULTY_LAYER - 1, FAULTY_LAYER),
    )


def test_another_runtime_is_named_across_missing_dumps(network, x):
    index = network.layers[4].output
    diagnosis = diagnose_network(network, x, {index: network.run(x, "xnnpack-x86").arrays[index]})
    assert "xnnpack-x86" in diagnosis.title()


def test_transposed_dump_does_not_blame_next_layer(network, x):
    dumps, index = dict(network.run(x).arrays), network.layers[1].output
    dumps[index] = dumps[index].transpose(0, 3, 1, 2)
    diagnosis = diagnose_network(network, x, dumps)
    assert (diagnosis.wrong, diagnosis.layers[1].diagnosis.findings[0].cause) == ([1], "layout")
    assert set(get_statuses(diagnosis)[2:]) == {"match"}


def test_directory_is_read_by_tensor_and_layer_index(network, x, tmp_path, capsys):
    arrays, directory = run_with_missing_bias(network, x), tmp_path / "dumps"
    directory.mkdir()
    np.save(directory / f"tensor_{next(iter(network.inputs))}.npy", x.data)
    np.save(directory / f"{network.layers[0].output}.npy", arrays[network.layers[0].output])
    arrays[network.layers[FAULTY_LAYER].output].tofile(directory / f"layer_{FAULTY_LAYER}.bin")
    (directory / "notes.md").write_text("from the board")
    network.save(model := tmp_path / "model.tflite")
    assert main(["diagnose", str(model), str(directory), "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert report["first"] == FAULTY_LAYER
    assert "notes.md" in report["notes"][0]

    np.save(directory / "layer_0.npy", x.data)
    with pytest.raises(ax.FormatError, match="both refer to tensor"):
        diagnose_network(network, x, directory)


def test_unrecognized_dump_names_are_rejected(network, x):
    with pytest.raises(ax.FormatError, match="name each by"):
        diagnose_network(network, x, {"whatever": x.data})


def test_dumped_input_replaces_given_input(network, x):
    device_input = network.preprocess("cat", filter="nearest")
    diagnosis = diagnose_network(network, x, network.run(device_input).arrays)
    assert (diagnosis.wrong, diagnosis.passes()) == ([], False)
    assert diagnosis.input_differences == np.count_nonzero(device_input.data != x.data)
    assert diagnosis.title().startswith("The dumped input differs")


def test_missing_final_layers_are_incomplete(network, x):
    index = network.layers[2].output
    dumps = {index: network.run(x).arrays[index]}
    diagnosis = diagnose_network(network, x, dumps)
    assert diagnosis.unverified == list(range(3, len(network.layers)))
    assert diagnosis.title().startswith("Incomplete")
    assert not diagnosis.passes()
    assert diagnose_network(network, x, dumps, allow_partial=True).passes()


def test_onnx_dumps_are_checked_in_the_file_layout():
    content, feeds = generate_model(0, "QDQ", "uint8", False)
    network, runtime = ax.Network.load(content), "onnxruntime-x86"
    run = network.run(feeds, runtime)
    assert diagnose_network(network, feeds, run.arrays, runtime).passes()

    calls = map(run.find_call, range(len(network.layers)))
    layer_index, call = next((i, c) for i, c in enumerate(calls) if c and "bias" in c.case.inputs)
    index = network.layers[layer_index].output
    faulty = call.case.replace(bias=-call.case.arrays["bias"]).run(runtime).data
    dumps = network.run(feeds, runtime, supplied={index: call.node.to_graph_layout(faulty)}).arrays
    diagnosis = diagnose_network(network, feeds, dumps, runtime)
    assert (diagnosis.wrong, diagnosis.layers[layer_index].cause) == ([layer_index], "bias")


def test_printed_floats_are_not_differences():
    content, feeds = generate_model(0, "QDQ", "uint8", False)
    network, runtime = ax.Network.load(content), "onnxruntime-x86"
    dumps = dict(network.run(feeds, runtime).arrays)
    (index,) = network.inputs
    dumps[index] = "input: " + " ".join(f"{value:.3f}" for value in dumps[index].flat)
    diagnosis = diagnose_network(network, feeds, dumps, runtime)
    assert (diagnosis.input_differences, diagnosis.passes()) == (0, True)
