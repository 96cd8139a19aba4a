"""The network explorer and the network plots, without a browser."""

import io

import numpy as np
import pytest
from PIL import Image

import acl_explore as ax
from acl_explore.core.graph import Graph, TensorSpec
from acl_explore.core.graph_nodes import CaseNode, OpaqueNode
from acl_explore.networks.onnx.case_export import export_case
from acl_explore.operators.examples import build_example
from acl_explore.plots.chart import Chart
from acl_explore.plots.network import plot_comparison, plot_layers, plot_predictions
from acl_explore.plots.network_layers import count_saturated_elements
from acl_explore.plots.palette import ORANGE
from acl_explore.plots.panels import Points
from tests.support.network_samples import LABELS, build_quantized_network
from tests.support.widget_events import send_click, send_upload

NETWORK = build_quantized_network()
DEPTHWISE = NETWORK.get_layer_index("depthwise")
TYPE = ax.QASYMM8(0.1, 128)


@pytest.fixture
def explorer():
    explorer = ax.explore_network(NETWORK, compare="litert-x86", layer="depthwise")
    yield explorer
    explorer.close()


def assert_shows_network(explorer, network, photo="cat"):
    x = network.preprocess(photo)
    assert explorer.error is None
    assert explorer.run.tensors == network.run(x).tensors
    assert explorer.run.statistics == network.run(x).statistics
    assert explorer.comparison.layers == network.compare(x, "acl-neon", "litert-x86").layers


def get_panels(explorer):
    return [panel for item in explorer.items if isinstance(item, Chart) for panel in item.panels]


def serialize_arrays(save, *arrays, **named_arrays):
    save(file := io.BytesIO(), *arrays, **named_arrays)
    return file.getvalue()


def build_residual_network(layer_count, shape=(1, 6, 6, 4), opaque_index=None):
    """Return a chain of additions with two inputs and two outputs. Each layer has a skip edge."""
    x = ax.Tensor(np.zeros(shape, np.uint8), TYPE)
    case, specs = (
        ax.add(x, x, out=TYPE),
        {0: TensorSpec("p", TYPE, shape), 1: TensorSpec("q", TYPE, shape)},
    )
    nodes = [
        CaseNode.from_case(f"sum{i}", case, {"a": i + 1, "b": max(i - 3, 0)}, i + 2)
        for i in range(layer_count)
    ]
    if opaque_index is not None:
        sources, output = nodes[opaque_index].sources, opaque_index + 2
        nodes[opaque_index] = OpaqueNode(
            "nms", "CUSTOM", sources, (output,), "it is a custom operator"
        )
        specs[output] = TensorSpec("nms", TYPE, shape)
    return ax.Network(Graph(tuple(nodes), specs, (0, 1), (layer_count + 1, 2)))


def test_results_follow_each_control(explorer):
    explorer.controls["scale"].slider.value -= 8
    changed = NETWORK.change(DEPTHWISE, scale=NETWORK.layers[DEPTHWISE].case.output.scale / 2)
    assert_shows_network(explorer, changed)
    assert explorer.run.ran[0] == DEPTHWISE
    explorer.controls["offset"].text_field.value = "17"
    explorer.controls["layer"].dropdown.index = 2
    explorer.controls["rounding"].dropdown.value = "TO_ZERO"
    changed = changed.change(DEPTHWISE, offset=17).change(2, rounding="TO_ZERO")
    assert_shows_network(explorer, changed)
    explorer.controls["input"].dropdown.value = "rocket"
    assert_shows_network(explorer, changed, "rocket")


def test_selecting_a_layer_changes_nothing(explorer):
    run = explorer.run
    for index in range(len(NETWORK.layers)):
        explorer.controls["layer"].dropdown.index = index
        assert explorer.network is NETWORK and explorer.run is run


def test_changed_layer_is_marked_and_retyping_its_scale_restores_it(explorer):
    field = explorer.controls["scale"].text_field
    displayed, field.value = field.value, "0.5"
    assert f"layer {DEPTHWISE} (scale 1/2)" in explorer.text
    assert explorer.controls["layer"].dropdown.value.endswith("(changed)")
    field.value = displayed
    assert explorer.network is NETWORK and "Changed" not in explorer.text


def test_invalid_setting_is_reported_and_can_be_reverted(explorer):
    explorer.set("scale", -1)
    assert "scale must be" in explorer.text and explorer.network is NETWORK
    explorer.set("layer", len(NETWORK.layers) - 2)
    explorer.controls["scale"].slider.value += 1
    assert "(softmax)" in explorer.text and explorer.run is None
    explorer.controls["scale"].slider.value -= 1
    assert_shows_network(explorer, NETWORK)


def test_uploaded_photo_is_classified_and_a_bad_one_keeps_the_charts(explorer):
    Image.fromarray(ax.photo("coffee")).save(file := io.BytesIO(), "png")
    send_upload(explorer.upload, "a.png", file.getvalue())
    assert_shows_network(explorer, NETWORK, "coffee")
    run = explorer.run
    send_upload(explorer.upload, "b.png", b"not an image")
    assert "cannot use b.png" in explorer.text and explorer.run is run and get_panels(explorer)
    assert explorer.controls["input"].dropdown.value == "a.png"


def test_npy_input_and_preprocessing_keywords(tmp_path):
    x = NETWORK.preprocess("rocket", mean=0, std=255, resize="stretch")
    np.save(tmp_path / "x.npy", x.data)
    assert ax.explore_network(NETWORK, tmp_path / "x.npy").run.output == NETWORK.run(x).output
    explorer = ax.explore_network(NETWORK, "rocket", mean=0, std=255, resize="stretch")
    assert [*explorer.run.inputs.values()] == [x]
    send_upload(explorer.upload, "x.npy", serialize_arrays(np.save, np.zeros(3, np.float32)))
    assert "has shape (3,)" in explorer.text
    with pytest.raises(ValueError, match="men"):
        ax.explore_network(NETWORK, men=0)


def test_click_opens_the_layer_until_its_data_changes(explorer):
    send_click(explorer, "layer", 2.3)
    assert explorer.opened.case == explorer.run.case(2) and explorer.opened in explorer.children
    explorer.controls["offset"].slider.value += 1
    assert explorer.opened is None and len(explorer.children) == 1


@pytest.mark.parametrize("rounding", [None, "FLOOR"])
@pytest.mark.parametrize("index", range(len(NETWORK.layers)))
def test_opened_layer_agrees_with_the_network(explorer, index, rounding):
    explorer.set("layer", index)
    explorer.set("rounding", rounding)
    explorer.open_layer(index)
    assert explorer.error is None and explorer.opened.error is None
    model = explorer.opened._model
    assert model.difference.count == explorer.comparison.layers[index].caused.elements
    saturated_count = model.analysis.saturated + model.analysis.wrapped
    excess_count = saturated_count - count_saturated_elements(explorer.run)[index]
    if NETWORK.layers[index].op == "add":  # ACL runs its activation as a second call
        assert (
            f"saturates {excess_count} more elements than the layer"
            in explorer.opened.header.children[0].value
        )
    else:
        assert not excess_count


def test_verdict_names_and_selects_the_first_differing_layer():
    explorer = ax.explore_network(NETWORK, compare=ax.what_if(rounding="FLOOR"))
    first = explorer.comparison.causes[0]
    assert f"first differ at layer {first} " in explorer.text and f"Layer {first}," in explorer.text
    (panel,) = (panel for panel in get_panels(explorer) if panel.title.startswith("caused"))
    (points,) = (mark for mark in panel.marks if isinstance(mark, Points) and mark.colour == ORANGE)
    assert points.x.tolist() == explorer.comparison.causes and panel.y.limits[0] < 1
    explorer.set("compare", "acl-neon")
    assert "agree on every layer" in explorer.text and "ax-good" in explorer.output.html


def test_agreement_of_bounded_layers_is_not_shown_as_exact():
    case = ax.fully_connected(*[ax.sample("normal", (4, 8))] * 2)
    explorer = ax.explore_network(ax.Network.from_case(case), compare="xnnpack-x86")
    assert "agree on every layer" in explorer.text and "ax-good" not in explorer.output.html


def test_500_layers_with_several_inputs_and_outputs():
    explorer = ax.explore_network(build_residual_network(500), compare="acl-reference")
    assert explorer.error is None and "predictions" not in explorer.text
    assert "input p" in explorer.text and "argmax over channels" in explorer.text
    send_click(explorer, "layer", 321.2)
    assert "Layer 321, add 'sum321', after layers 316, 320" in explorer.text
    assert "layers 313 to 329 of 500" in explorer.text
    explorer.controls["output"].dropdown.index = 1
    assert "tensor 2 sum0" in explorer.text
    p = np.full((1, 6, 6, 4), 130, np.uint8)
    send_upload(explorer.upload, "x.npz", serialize_arrays(np.savez, q=p + 1, p=p))
    assert [x.data.max() for x in explorer.run.inputs.values()] == [130, 131]
    send_upload(explorer.upload, "x.npy", serialize_arrays(np.save, p))
    assert "give an .npz with the arrays p, q" in explorer.text


@pytest.mark.parametrize("shape", [(1,), (1, 4), (1, 90, 4), (1, 9, 9, 1), (2, 3, 4, 5, 6)])
def test_outputs_that_are_not_classes_have_no_top_5(shape):
    explorer = ax.explore_network(build_residual_network(2, shape))
    assert explorer.error is None and "predictions" not in explorer.text
    assert "image/png" in explorer._repr_mimebundle_()


def test_left_out_layers_are_reported_until_supplied():
    network = build_residual_network(6, opaque_index=3)
    explorer = ax.explore_network(network, compare="acl-reference", layer=4)
    assert explorer.error is None and "Tensor 7 was not computed" in explorer.text
    assert "was left out: it depends on opaque layer" in explorer.text
    assert "agree on every layer" not in explorer.text
    explorer.open_layer(3)
    assert "it is a custom operator" in str(explorer.error) and get_panels(explorer)
    supplied = ax.explore_network(network, supplied={"nms": np.zeros((1, 6, 6, 4), np.uint8)})
    assert supplied.error is None and not supplied.run.left_out


def test_sqnr_without_float_weights_is_named_activation_error():
    network = build_residual_network(2)
    for case_network in (NETWORK, ax.Network.load(NETWORK.to_tflite()), network):
        explorer = ax.explore_network(case_network)
        assert ("against float" in explorer.text) == case_network.has_float_weights
        assert (
            plot_layers(explorer.run).axes[0].get_title("left").startswith(case_network.sqnr_name)
        )


def test_rejection_by_the_baseline_keeps_the_first_run():
    runtime = ax.Runtime("strict", base="litert-reference", listed=False)
    runtime.rules("add")(lambda case: [ax.Check("there is no addition", False)])
    explorer = ax.explore_network(build_residual_network(2), compare=runtime)
    assert "Not compared with strict" in explorer.text and explorer.run and get_panels(explorer)
    explorer.set("compare", "litert-reference")
    assert explorer.comparison and "Not compared" not in explorer.text


def test_labels_are_escaped(explorer):
    assert "&lt;b&gt;dog" in explorer.output.html and "<b>" not in explorer.output.html
    figure = plot_predictions(explorer.run.top())
    assert figure._repr_png_()
    assert any(LABELS[1] in label.get_text() for label in figure.axes[0].get_yticklabels())


def test_plot_comparison_returns_a_figure(explorer):
    assert plot_comparison(explorer.comparison).axes[0].get_title("left").startswith("caused")


def test_explore_opens_a_model_file(tmp_path):
    NETWORK.save(tmp_path / "model.TFLITE")
    assert len(ax.explore(tmp_path / "model.TFLITE").network.layers) == len(NETWORK.layers)


def test_explore_opens_an_onnx_file(tmp_path):
    content, feeds = export_case(case := build_example("conv2d")[0])
    (tmp_path / "model.onnx").write_bytes(content)
    explorer = ax.explore(tmp_path / "model.onnx", "onnx-reference")
    send_upload(explorer.upload, "x.npz", serialize_arrays(np.savez, **feeds))
    assert explorer.error is None
    assert np.array_equal(explorer.run.output.data, case.run("onnx-reference").data)
