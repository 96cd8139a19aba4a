"""Graphs: node kinds, opaque layers, fallback runtimes, named tensors and the info command."""

import json
from dataclasses import replace

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.cli import main
from acl_explore.core.graph import Graph, TensorSpec
from acl_explore.core.graph_nodes import (
    CaseNode,
    DeferredNode,
    FunctionNode,
    OpaqueNode,
    create_placeholder,
)
from tests.support.network_samples import build_quantized_network

TYPE = ax.QASYMM8(0.5, 10)
X = np.uint8([[10, 12, 30, 200]])
PLACEHOLDER = create_placeholder(X.shape, TYPE)


def create_add_node(name, a, b, output):
    case = ax.add(PLACEHOLDER, PLACEHOLDER, TYPE)
    return CaseNode.from_case(name, case, {"a": a, "b": b}, output)


def create_network(nodes, outputs, **specs):
    tensors = {0: TensorSpec("x", TYPE, X.shape)} | {int(k[1:]): v for k, v in specs.items()}
    return ax.Network(Graph(tuple(nodes), tensors, (0,), outputs))


OPAQUE_NETWORK = create_network(
    [
        create_add_node("double", 0, 0, 1),
        OpaqueNode("custom", "MyOp", {"x": 1}, (2,), "this custom operator is not supported"),
        create_add_node("after", 2, 0, 3),
        create_add_node("triple", 1, 0, 4),
    ],
    (4, 3),
    t2=TensorSpec("custom", TYPE, X.shape),
)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([create_add_node("a", 0, 5, 1)], "reads tensor 5 before"),
        ([create_add_node("a", 0, 0, 1)] * 2, "a second time"),
        ([create_add_node("a", 0, 0, 2)], "no node writes output tensor 1"),
    ],
)
def test_invalid_graph_is_rejected(nodes, message):
    with pytest.raises(ValueError, match=message):
        create_network(nodes, (1,))


def test_opaque_layer_leaves_out_only_its_dependents():
    run = OPAQUE_NETWORK.run(X)
    assert run.output.data.tolist() == [[10, 16, 70, 255]] and list(run.outputs_by_name) == [
        "triple"
    ]
    assert run.left_out == {
        1: "this custom operator is not supported",
        2: "it depends on opaque layer 1 (MyOp)",
    }
    assert "2 of 4 layers left out" in repr(run) and "supplied={2: …}" in str(run.notes())
    assert "Layer 1: this custom operator" in OPAQUE_NETWORK.validate().not_modelled
    with pytest.raises(ax.NotModelled, match="custom operator"):
        run.get_tensor("after")
    comparison = OPAQUE_NETWORK.compare(X, "acl-neon", "acl-reference")
    assert comparison.not_compared == [1, 2] and "every layer" not in comparison.title()


@pytest.mark.parametrize("key", [2, "custom"])
def test_supplied_output_runs_remaining_layers(key):
    run = OPAQUE_NETWORK.run({"x": X}, supplied={key: np.uint8([[11] * 4])})
    assert not run.left_out and run.outputs[1].data.tolist() == [[11, 13, 31, 201]]
    assert run.notes() == ["Layer 1: supplied, not computed."]
    with pytest.raises(ValueError, match="has shape"):
        OPAQUE_NETWORK.run(X, supplied={key: X.T})


def test_accuracy_is_measured_before_opaque_layer():
    report = ax.debug_accuracy(OPAQUE_NETWORK, [X])
    assert "Layers 0, 3: measured in place of outputs" in repr(report)


def test_node_with_several_outputs_gives_one_layer_each():
    cases = ax.reshape(PLACEHOLDER, (2, 2)), ax.reshape(PLACEHOLDER, (4,))
    run = create_network([CaseNode("both", "reshape", {"x": 0}, (1, 2), cases)], (2, 1)).run(X)
    assert [output.shape for output in run.outputs] == [(4,), (2, 2)]
    assert [case.shape for case in run.cases] == [(2, 2), (4,)]


def test_function_and_deferred_nodes_follow_run_time_values():
    def resolve(operands):
        case = ax.quantize(PLACEHOLDER, ax.QASYMM8(operands["scale"].item(), 0))
        return CaseNode.from_case("requantize", case, {"x": 0}, 2)

    nodes = [
        FunctionNode("peak", "Max", {"x": 0}, (1,), lambda o: [np.float32(o["x"].max()) / 100]),
        DeferredNode("q", "Q", {"x": 0, "scale": 1}, (2,), resolve, value_operands=("scale",)),
    ]
    network = create_network(nodes, (2,))
    for x, scale in ((X, 2), (X // 2, 1)):
        assert network.run(x).output == ax.quantize(ax.Tensor(x, TYPE), ax.QASYMM8(scale, 0)).run()


def test_tensors_keep_file_layout():
    case = ax.pool2d(create_placeholder((1, 2, 2, 3), TYPE), "MAX", (1, 2), stride=1)
    layout = {"input_axes": {"x": (0, 2, 3, 1)}, "output_axes": (0, 3, 1, 2)}
    node = CaseNode.from_case("pool", case, {"x": 0}, 1, **layout)
    x = np.arange(12, dtype=np.uint8).reshape(1, 3, 2, 2)
    run = create_network([node], (1,), t0=TensorSpec("x", TYPE, x.shape)).run(x)
    assert np.array_equal(run.output, x.max(-1, keepdims=True)) and run.case(0).shape == case.shape


def test_layer_without_model_runs_on_reported_fallback():
    network = build_quantized_network()
    verified = {layer.op for layer in network.layers} - {"softmax"}
    runtime = ax.Runtime("partial", base="litert-x86", listed=False, verified=verified)
    run = network.run(network.preprocess("cat"), runtime)
    ((layer_index, (fallback, reason)),) = run.fallbacks.items()
    assert fallback.target.library == "litert-reference" and "no model of softmax" in reason
    assert run.case(layer_index).run() == run.tensors[network.layers[layer_index].output]
    assert f"Layer {layer_index}: ran on litert-reference" in str(run.notes())
    assert "1 of 17 layers on a fallback" in run.title()
    assert "no model of softmax" in network.validate(runtime).not_modelled


def test_derived_runtime_keeps_lowering_passes():
    base = ax.Runtime("fusing", base="litert-reference", listed=False)

    @base.lowers
    def fuse_additions(graph, runtime):
        case = ax.multiply(PLACEHOLDER, ax.Tensor([3], ax.QASYMM8(1, 0)), TYPE)
        return replace(graph, nodes=(CaseNode.from_case("triple", case, {"a": 0}, 2),))

    network = create_network([create_add_node("a", 0, 0, 1), create_add_node("b", 1, 0, 2)], (2,))
    run = network.run(X, ax.what_if(base, overflow="SATURATE"))
    assert run.fused == [0] and run.output == network.run(X).output
    with pytest.raises(ax.NotModelled, match="fuses"):
        run.case(0)


def test_derived_delegate_keeps_partitioning():
    builder, rng = ax.NetworkBuilder(), np.random.default_rng(0)
    type = ax.QASYMM8_SIGNED(0.05)
    x, weights = builder.input((64, 16), type), builder.input((64, 16), type)
    builder.add(ax.fully_connected(x, weights, out=ax.QASYMM8_SIGNED(0.31)))
    network, inputs = builder.finish(), list(rng.integers(-127, 128, (2, 64, 16), np.int8))
    expected = network.run(inputs, "litert-x86").output  # the delegate needs constant weights
    derived = ax.Runtime("derived", base="xnnpack-x86", listed=False)
    for runtime in ("xnnpack-x86", derived, ax.what_if("xnnpack-x86", overflow="SATURATE")):
        run = network.run(inputs, runtime)
        assert run.output == expected and not run.runtime_of(0).is_delegate
        assert not run.case(0).recipe(run.runtime_of(0)).kernel.startswith("xnn")


def test_inputs_by_name_report_unknown_and_missing_names():
    network = ax.Network.from_case(ax.subtract(ax.Tensor(X, TYPE), ax.Tensor(X, TYPE), TYPE))
    assert network.run({"b": X // 2, "a": X}).output == network.run([X, X // 2]).output
    for inputs, message in (({"a": X}, "no entry for 'b'"), ({"a": X, "c": X}, "must be a or b")):
        with pytest.raises(ValueError, match=message):
            network.run(inputs)


def test_save_replaces_only_a_model(tmp_path):
    network, path = build_quantized_network(), tmp_path / "model.tflite"
    network.save(path)
    network.save(path)
    path.write_text("unrelated content")
    with pytest.raises(FileExistsError):
        network.save(path)
    with pytest.raises(ValueError, match=r"must end with .*\.tflite"):
        network.save(tmp_path / "weights.npz")
    assert path.read_text() == "unrelated content"


def test_control_characters_are_escaped(tmp_path, capsys):
    text, path = "\x1b[31m\nforged", str(tmp_path / "model.tflite")
    network = replace(build_quantized_network(), labels=(text,) * 4, name=text)
    nodes = tuple(replace(node, name=text) for node in network.graph.nodes)
    specs = {i: replace(spec, name=text) for i, spec in network.graph.tensors.items()}
    network = replace(network, graph=replace(network.graph, nodes=nodes, tensors=specs))
    network.save(path)
    run = network.run(network.preprocess("cat"))
    print(network, run, run.top(), network.layers)
    assert main(["classify", path, "cat"]) == main(["info", path]) == 0
    assert main(["compare", path, "cat", "cat", "--runtimes", "acl-neon", "acl-neon"]) == 2
    output = "".join(capsys.readouterr())
    assert "\x1b" not in output and "\nforged" not in output and "forged" in output


def test_info_lists_contents_and_coverage(tmp_path, capsys):
    network = build_quantized_network().change(-2, scale=0.5)  # softmax's output type is fixed
    network.save(path := str(tmp_path / "model.tflite"))
    assert main(["info", path, "--json", "--runtime", "litert-reference"]) == 0
    fields = json.loads(capsys.readouterr().out)
    assert fields["inputs"][0]["shape"] == "(1, 8, 8, 3)" and fields["operators"]["pool2d"] == 2
    (coverage,) = fields["coverage"].values()
    assert [layer["status"] for layer in coverage] == ["bit-exact"] * 15 + ["rejected", "bit-exact"]
    assert main(["info", path]) == 0
    assert "xnnpack-arm64" in capsys.readouterr().out


def test_final_opaque_output_may_have_undeclared_shape():
    node = OpaqueNode("boxes", "Decoder", {"x": 0}, (1,), "it is a custom operator")
    network = create_network([node], (1,), t1=TensorSpec("boxes", ax.F32(), ()))
    assert network.run(X, supplied={"boxes": np.ones((10, 4), "f4")}).output.shape == (10, 4)
