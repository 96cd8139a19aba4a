"""Every layer of small and published networks against the real libraries."""

from dataclasses import replace

import pytest

import acl_explore as ax
from acl_explore.networks.tflite import reader, writer
from tests.support import network_samples
from tests.support.fuzzing import Outcome
from tests.support.oracle import acl, litert
from tests.support.oracle.networks import ACL_TARGETS, compare_acl_layers, compare_litert_layers
from tests.support.published_models import list_published_models
from tests.support.synthetic_models import MODEL_BUILDERS, generate_inputs


@pytest.fixture(scope="module")
def oracle():
    with litert.Oracle() as oracle:
        yield oracle


def assert_layers_equal(oracle, content, target):
    network = ax.Network.load(content)
    inputs = generate_inputs(network)
    if target not in ACL_TARGETS:
        litert.skip_unless_available(target)
        layers = compare_litert_layers(oracle, content, inputs, target)
    elif acl.IS_BUILT:
        layers = compare_acl_layers(network, inputs, target)
    else:
        pytest.skip("the real ACL is not installed")
    assert layers == {Outcome.EXACT: list(range(len(network.layers)))}


def change_tensors(network, change):
    graph = reader.decode_model(network.to_tflite())
    return writer.encode_model(replace(graph, tensors=[*map(change, graph.tensors)]))


def set_weights_axis(tensor):
    is_weights = len(tensor.scales) == 1 and len(tensor.shape) > 1 and tensor.data is not None
    return replace(tensor, axis=len(tensor.shape) - 1) if is_weights else tensor


def set_first_scale_to_zero(tensor):
    return replace(tensor, scales=[0, *tensor.scales[1:]]) if len(tensor.scales) > 1 else tensor


@pytest.fixture(scope="module")
def models():
    networks = (
        network_samples.build_quantized_network(),
        network_samples.build_quantized_network("QASYMM8", "QASYMM8_SIGNED"),
    )
    return [
        *(network.to_tflite() for network in (*networks, ax.small_network())),
        *(build_model() for build_model in MODEL_BUILDERS),
        change_tensors(ax.small_network(per_channel=False), set_weights_axis),
        change_tensors(
            ax.small_network(per_channel=False, dtype="QASYMM8_SIGNED"), set_weights_axis
        ),
        change_tensors(ax.small_network(), set_first_scale_to_zero),
    ]


@pytest.mark.parametrize("target", [*ACL_TARGETS, *litert.TARGETS])
def test_every_layer_of_synthetic_models(oracle, models, target):
    for content in models:
        assert_layers_equal(oracle, content, target)


@pytest.mark.parametrize("target", litert.KERNELS)
@pytest.mark.parametrize("path", list_published_models())
def test_every_layer_of_published_model(oracle, path, target):
    assert_layers_equal(oracle, path.read_bytes(), target)


@pytest.mark.parametrize("path", list_published_models("coverage/*.tflite"))
def test_published_model_opens_and_saves_unchanged(path):
    assert ax.Network.load(path).to_tflite() == path.read_bytes()


@pytest.mark.parametrize("path", list_published_models())
def test_runtimes_agree_on_top_class_of_published_model(path):
    network = ax.Network.load(path)
    x, runtimes = network.preprocess("coffee"), ("acl-neon", *litert.KERNELS, "onnxruntime-arm64")
    top_classes = {network.run(x, runtime).top(1)[0].id for runtime in runtimes}
    assert len(top_classes) == 1
    if network.tensors[network.outputs[0]].data.size == 1001:
        assert top_classes == {968}  # espresso, after the background class
