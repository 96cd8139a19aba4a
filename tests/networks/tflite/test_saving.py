"""Saving a loaded file keeps what this package does not interpret."""

import io
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import tflite

import acl_explore as ax
from acl_explore.networks.tflite.reader import Signature, decode_metadata, decode_model
from acl_explore.networks.tflite.writer import encode_model
from tests.support import network_samples, synthetic_models
from tests.support.oracle import litert
from tests.support.synthetic_models import generate_inputs


def add_uninterpreted_fields(content):
    """Add a signature, an input name, a dynamic batch, an axis, metadata and an archive."""
    graph = decode_model(content)
    tensors, (index,) = list(graph.tensors), graph.inputs
    tensors[index] = replace(tensors[index], name="image", dynamic_axes=(0,), axis=3)
    signature = Signature("serve", {"pixels": index}, {"scores": graph.outputs[0]})
    graph = replace(graph, tensors=tensors, signatures=(signature,))
    metadata = {"TFLITE_METADATA": b"mean and std", "OfflineMemoryAllocation": bytes(12)}
    file = io.BytesIO(encode_model(graph, metadata))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat")
    return file.getvalue()


CONTENT = add_uninterpreted_fields(synthetic_models.build_person_detection())


def test_unchanged_network_saves_identical_bytes():
    assert ax.Network.load(CONTENT).to_tflite() == CONTENT


@pytest.mark.parametrize("target", ["litert-x86", "xnnpack-x86"])
def test_changed_network_keeps_uninterpreted_fields(target):
    network = replace(
        ax.Network.load(CONTENT).change(0, scale=0.05, offset=-100), labels=("a", "b")
    )
    content, inputs = network.to_tflite(), generate_inputs(network)
    graph, loaded = decode_model(content), ax.Network.load(content)
    x = graph.tensors[graph.inputs[0]]
    assert (x.name, x.dynamic_axes, x.axis) == ("image", (0,), 3)
    assert graph.signatures == decode_model(CONTENT).signatures
    assert zipfile.ZipFile(io.BytesIO(content)).read("labels.txt") == b"cat"
    assert loaded.labels == ("a", "b")
    assert [layer.case for layer in loaded.layers] == [layer.case for layer in network.layers]
    litert.skip_unless_available(target)
    with litert.Oracle() as oracle:
        for index, expected in oracle.run_model(content, inputs, target).items():
            np.testing.assert_array_equal(network.run(inputs, target).arrays[index], expected)


def test_changing_one_layer_does_not_change_shared_bias():
    model = synthetic_models.ModelBuilder((1, 2, 2, 4))
    model.add_convolution(4)
    model.add_convolution(4)
    first, second = model.operators
    model.operators[1] = replace(second, inputs=(*second.inputs[:2], first.inputs[2]))
    network = ax.Network.load(model.encode_file()).change(0, scale=0.5)
    loaded = ax.Network.load(network.to_tflite())
    assert [layer.case for layer in loaded.layers] == [layer.case for layer in network.layers]


def test_quantized_network_keeps_signature_names_and_metadata():
    content = add_uninterpreted_fields(network_samples.build_float_network().to_tflite())
    network = ax.Network.load(content)
    content = network.quantize([generate_inputs(network)], edges=ax.F32).to_tflite()
    graph, metadata = decode_model(content), decode_metadata(content)
    assert metadata == {"TFLITE_METADATA": b"mean and std", "acl_explore": graph.annotations}
    assert zipfile.ZipFile(io.BytesIO(content)).read("labels.txt") == b"cat"
    assert ax.Network.load(content).labels == network_samples.LABELS
    assert graph.tensors[graph.inputs[0]].name == "image"
    assert graph.signatures == (
        Signature("serve", {"pixels": graph.inputs[0]}, {"scores": graph.outputs[0]}),
    )


def test_operator_code_is_larger_of_both_fields():
    model = synthetic_models.ModelBuilder((4,))
    model.add_binary("MUL", model.add_constant((4,)))
    content = bytearray(model.encode_file())
    table = tflite.Model.GetRootAs(content).OperatorCodes(0)._tab
    content[table.Pos + table.Offset(4)] = 0  # deprecated_builtin_code
    assert ax.Network.load(bytes(content)).layers[0].op == "multiply"


def test_patch_adds_bias_and_per_channel_scales():
    x = ax.Tensor(np.ones((1, 3)), ax.QASYMM8_SIGNED(0.5))
    case = ax.fully_connected(x, ax.Tensor(np.ones((2, 3)), x.type), out=x.type)
    network = ax.Network.load(ax.Network.from_case(case).to_tflite())
    (node,) = network.graph.nodes
    weights = ax.Tensor(np.ones((2, 3)), ax.QSYMM8_PER_CHANNEL([0.5, 0.25], axis=0))
    changed_case = node.cases[0].replace(weights=weights, bias=np.int32([7, 9]))
    graph = replace(network.graph, nodes=(replace(node, cases=(changed_case,)),))
    content = replace(network, graph=graph).to_tflite()
    assert content.endswith(network.to_tflite())
    assert ax.Network.load(content).layers[0].case == changed_case


def test_transposed_weights_keep_per_channel_offsets():
    x = ax.Tensor(np.ones((1, 3)), ax.QASYMM8(0.5))
    weights = ax.Tensor(np.arange(6).reshape(3, 2), ax.QASYMM8([0.5, 0.25], [3, 7], axis=1))
    case = ax.fully_connected(x, weights, out=x.type, transposed=True)
    (layer,) = ax.Network.load(ax.Network.from_case(case).to_tflite()).layers
    np.testing.assert_array_equal(layer.case.inputs["weights"].real, weights.real.T)
