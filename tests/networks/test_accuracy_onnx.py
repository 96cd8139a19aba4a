"""debug_accuracy on models from ONNX Runtime's quantiser."""

import numpy as np
import pytest

import acl_explore as ax
from tests.support.onnx_builder import ModelBuilder
from tests.support.onnx_float_export import export_float_network
from tests.support.onnx_networks import build_random_cnn, quantize_model
from tests.support.oracle.onnx_session import create_session
from tests.support.planted_faults import plant_fault


def quantize(model, inputs, *arguments):
    return quantize_model(model, [{"image": x} for x in inputs], *arguments)


def load_model(model):
    return ax.Network.load(model if isinstance(model, bytes) else model.SerializeToString())


@pytest.mark.parametrize(("seed", "form", "dtype"), [(0, "QDQ", "int8"), (2, "QOperator", "uint8")])
def test_sqnr_equals_onnx_runtime(seed, form, dtype):
    model = build_random_cnn(seed)
    inputs = np.random.default_rng(0).normal(size=(4, 1, 3, 24, 24)).astype("f4")
    content = quantize(model, inputs, form, dtype, True)
    sessions = create_session(content), create_session(model.SerializeToString())
    actual, expected = (np.array([s.run(None, {"image": x})[0] for x in inputs]) for s in sessions)
    report = ax.debug_accuracy(load_model(content), inputs, load_model(model))
    sqnr = 10 * np.log10(np.square(expected).sum() / np.square(actual - expected).sum())
    assert report.sqnr == pytest.approx(sqnr, abs=0.05) and not report.dominant


@pytest.mark.parametrize("fault", ["weight outlier", "activation outlier"])
@pytest.mark.parametrize("runtime", ["onnx-reference", "onnxruntime-x86:cascadelake"])
def test_planted_fault_ranks_first_and_is_fixed(fault, runtime):
    planted = plant_fault(fault)
    model, inputs = export_float_network(planted.reference), planted.inputs.transpose(0, 1, 4, 2, 3)
    network = load_model(quantize(model, inputs, "QDQ", "int8", True))
    for reference in (load_model(model), planted.reference):  # the second is NHWC
        report = ax.debug_accuracy(network, inputs, reference, runtime)
        worst = report.ranking[0]
        assert (worst.layer_index, worst.source) == (planted.layer_index, planted.source)
    assert any(fix.sqnr > 30 > report.sqnr for fix in report.fixes if fix.extra_bytes <= 0)


def test_batch_norm_in_reference_is_folded():
    rng, models = np.random.default_rng(0), []
    weights, inputs = (
        np.float32(rng.normal(size=(4, 3, 3, 3))),
        np.float32(rng.normal(size=(4, 1, 3, 8, 8))),
    )
    gamma, beta, mean, variance = np.float32(rng.uniform(0.5, 2, (4, 4)))
    gain = gamma / np.sqrt(variance + np.float32(1e-5))
    for is_folded in (False, True):
        builder = ModelBuilder()
        if is_folded:
            y = builder.add_node(
                "Conv", "image", weights * gain[:, None, None, None], beta - gain * mean
            )
        else:
            y = builder.add_node("Conv", "image", weights)
            y = builder.add_node("BatchNormalization", y, gamma, beta, mean, variance)
        models.append(builder.build_model({"image": (1, 3, 8, 8)}, [builder.add_node("Relu", y)]))
    network = load_model(quantize(models[1], inputs))
    unfolded, folded = (ax.debug_accuracy(network, inputs, load_model(m)).sqnr for m in models)
    assert unfolded == pytest.approx(folded, abs=0.01)


def test_pair_saturation_is_attributed_to_runtime():
    model, inputs = build_random_cnn(3), np.random.default_rng(0).normal(size=(4, 1, 3, 24, 24))
    network = load_model(quantize(model, np.float32(inputs), "QDQ", "uint8", True))
    for cpu, is_saturating in (("haswell", True), ("cascadelake", False)):
        report = ax.debug_accuracy(network, inputs, load_model(model), f"onnxruntime-x86:{cpu}")
        assert ("by over 1 LSB in layer" in next(report.describe_findings())) == is_saturating


def test_dynamic_quantization_is_not_modelled():
    model, inputs = build_random_cnn(0), np.ones((1, 1, 3, 24, 24), np.float32)
    with pytest.raises(ax.NotModelled, match="at run time"):
        ax.debug_accuracy(load_model(quantize(model, inputs, "dynamic")), inputs, load_model(model))


def test_float_onnx_model_can_be_quantized():
    network = load_model(build_random_cnn(0))
    inputs = np.random.default_rng(0).normal(size=(4, 1, 3, 24, 24))
    assert (
        25 < ax.debug_accuracy(network.quantize(inputs), inputs, runtime="onnx-reference").sqnr < 60
    )
