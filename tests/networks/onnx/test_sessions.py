"""Whole models against a default session of the real ONNX Runtime."""

from functools import cache

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import acl_explore as ax
from acl_explore.networks.onnx.graph_builder import CONTRIB
from tests.support.onnx_builder import ModelBuilder

pytest.importorskip("onnxruntime")

from tests.networks.onnx.check_sessions import SCHEMES, describe_mismatch, generate_model
from tests.support.onnx_networks import BLOCKS, build_random_cnn, build_resnet18, quantize_model
from tests.support.suites.onnxruntime import CASCADELAKE, HASWELL, run_remotely


def draw_floats(rng, *shape):
    return rng.normal(0, 1, shape).astype(np.float32)


def is_reported_exact(run):
    return not any("not bit-exact" in note.lower() for note in run.notes())


def assert_within_bound(run, expected):
    """The last layer is the only inexact one."""
    result = run.case(-1).run()
    assert np.all(np.abs(result.data - expected.reshape(result.shape)) <= result.bound)


@pytest.mark.parametrize("scheme", SCHEMES, ids=str)
def test_quantized_cnn_matches_session(library, scheme):
    model, feeds = generate_model(100 + SCHEMES.index(scheme), *scheme)
    assert describe_mismatch(*library, model, feeds) is None


@pytest.mark.parametrize(
    "option",
    [
        "DedicatedQDQPair",
        "ActivationSymmetric",
        "AddQDQPairToWeight",
        "QDQKeepRemovableActivations",
    ],
)
def test_quantizer_option_matches_session(library, option):
    feeds = {"image": draw_floats(np.random.default_rng(0), 1, 3, 24, 24)}
    network = build_random_cnn(8, BLOCKS[:3])
    model = quantize_model(network, [feeds], "QDQ", "int8", extra_options={option: True})
    assert describe_mismatch(*library, model, feeds) is None


@pytest.mark.parametrize("op", ["AveragePool", "GlobalAveragePool"])
def test_float_pool_of_dequantized_values_is_exact(library, op):
    builder = ModelBuilder()
    x = builder.add_node("HardSwish", builder.add_qdq("x", 0.0137, np.uint8(99)))
    y = builder.add_node(op, x, kernel_shape=None if "Global" in op else [3, 3])
    feeds = {"x": draw_floats(builder.rng, 2, 12, 7, 7)}
    model = builder.build_model(feeds, [y], opset=17).SerializeToString()
    assert describe_mismatch(*library, model, feeds) is None
    assert is_reported_exact(ax.Network.load(model).run(feeds, library[1]))


@cache
def generate_resnet18():
    feeds = {"image": draw_floats(np.random.default_rng(0), 1, 3, 48, 48)}
    return quantize_model(build_resnet18(image_size=48), [feeds], "QDQ", "int8", True), feeds


def test_resnet18_matches_session(library):
    model, feeds = generate_resnet18()
    assert describe_mismatch(*library, model, feeds) is None
    assert is_reported_exact(ax.Network.load(model).run(feeds, library[1]))


def test_report_names_fusions_and_fallbacks():
    model, feeds = generate_model(1, "QDQ", "int8", True)
    network = ax.Network.load(model)
    x86_run, arm64_run = (network.run(feeds, name) for name in (HASWELL, "onnxruntime-arm64"))
    assert "falls back to float32, because the quantised kernels on x86" in str(x86_run.notes())
    assert "because the quantised kernels on x86" not in str(arm64_run.notes())
    assert "fused into QLinearConv" in str(arm64_run.notes())
    layer_index = next(i for i in range(99) if "fallback" in x86_run.runtime_of(i).name)
    case = x86_run.case(layer_index)
    expected = x86_run.arrays[network.layers[layer_index].output].transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(case.run(case.runtime).data, expected)


def test_pair_saturation_separates_x86_cpus():
    model, feeds = generate_model(2, "QDQ", "uint8", True)
    runs = [ax.Network.load(model).run(feeds, name) for name in (HASWELL, CASCADELAKE)]
    assert ["VPMADDUBSW" in str(run.notes()) for run in runs] == [True, False]


def add_dequantized_constant(builder, *shape, dtype=np.int8):
    limits = np.iinfo(dtype)
    codes = builder.rng.integers(max(limits.min, -127), min(limits.max, 127), shape).astype(dtype)
    return builder.add_node("DequantizeLinear", codes, np.float32(0.0123), dtype(0))


def generate_float_layer(seed):
    """Return a model whose one layer has a float bias and output, and so runs in float32."""
    builder = ModelBuilder(seed)
    choose = builder.rng.choice
    x = builder.add_qdq("x", 0.037, np.uint8(130))
    input_count, output_count = choose([1, 3, 8, 19, 70, 150, 600], 2).tolist()
    bias = draw_floats(builder.rng, output_count)
    if seed % 3 == 0:
        shape, is_transposed = (int(choose([1, 1, 5])), input_count), int(choose(2))
        weights = add_dequantized_constant(
            builder, *(output_count, input_count)[:: 2 * is_transposed - 1]
        )
        y = builder.add_node("Gemm", x, weights, bias, transB=is_transposed)
    else:
        size, group_count, stride = choose([1, 1, 2, 3, 5]), choose([1, 1, 2, 8]), choose([1, 2])
        input_count, output_count = min(input_count, 70), min(output_count, 19)
        if choose(3) == 0:
            input_count = output_count = 1
        shape = (int(choose([1, 2])), input_count * group_count, *choose([1, 4, 7, 12], 2))
        weights = add_dequantized_constant(
            builder, output_count * group_count, input_count, size, size
        )
        window = {"strides": [stride] * 2, "pads": [size // 2] * 4, "group": group_count}
        y = builder.add_node(
            "Conv", x, weights, np.resize(bias, output_count * group_count), **window
        )
    feeds = {"x": draw_floats(builder.rng, *shape)}
    return builder.build_model(feeds, [y]).SerializeToString(), feeds


def test_float_fallback_sums_in_library_order(library, seeds=range(60)):
    python, target = library
    exact_count = 0
    for seed in seeds:
        model, feeds = generate_float_layer(seed)
        run = ax.Network.load(model).run(feeds, target)
        (expected,) = run_remotely(python, model, feeds)
        if is_reported_exact(run):
            np.testing.assert_array_equal(run.output.data, expected, f"seed {seed}")
            exact_count += 1
        else:
            np.testing.assert_allclose(run.output.data, expected, atol=1e-3)
    assert exact_count > len(seeds) / 2


@pytest.mark.parametrize("opset", [17, 21])
@pytest.mark.parametrize("channel_count", [3, 8, 16])
@pytest.mark.parametrize("size", [2, 3, 6, None])
def test_float_fallback_pools_in_library_order(library, opset, channel_count, size):
    """Half the input's scale for each element of the window makes every other sum a tie."""
    builder = ModelBuilder()
    x = builder.add_qdq("x", 0.0137, np.uint8(3))
    window = {"kernel_shape": [size] * 2, "strides": [1 + size % 2] * 2} if size else {}
    y = builder.add_node("AveragePool" if size else "GlobalAveragePool", x, **window)
    y = builder.add_node("QuantizeLinear", y, np.float32(0.0274 / (size or 6) ** 2), np.int8(-128))
    feeds = {"x": np.float32(builder.rng.uniform(0, 0.15, (8, channel_count, 6, 6)))}
    model = builder.build_model(feeds, [y], opset).SerializeToString()
    assert describe_mismatch(*library, model, feeds) is None


@pytest.mark.parametrize("weight_type", ["QInt8", "QUInt8"])
def test_dynamic_model_has_exact_integer_layers(library, weight_type):
    from onnxruntime.quantization import QuantType

    feeds = {"image": draw_floats(np.random.default_rng(0), 1, 3, 24, 24)}
    model = quantize_model(build_random_cnn(3), [], "dynamic", weight_type=QuantType[weight_type])
    assert count_exact_integer_layers(*library, model, feeds) > 20


def count_exact_integer_layers(python, target, content, feeds):
    """Recompute each integer layer from the library's own inputs to it, and compare."""
    model = onnx.load_from_string(content)
    ops = "DynamicQuantizeLinear", "MatMulInteger", "ConvInteger"
    nodes = [node for node in model.graph.node if node.op_type in ops]
    names = {name for node in nodes for name in (*node.output, node.input[0])} - feeds.keys()
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(names))
    outputs = run_remotely(python, model.SerializeToString(), feeds)
    expected = dict(zip(sorted(names), outputs, strict=True))
    run = ax.Network.load(content).run(feeds, target)
    indices = {spec.name: index for index, spec in run.network.graph.tensors.items()}
    arrays = {indices[name]: array for name, array in (expected | feeds).items()}
    for name in (name for node in nodes for name in node.output):
        actual = run.plan.compute_tensor(indices[name], arrays)
        np.testing.assert_array_equal(actual, expected[name], name)
    return len(nodes)


def test_minilm_has_exact_integer_layers(library):
    hub = pytest.importorskip("huggingface_hub", reason="optional: it downloads a model")
    location = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
    try:
        path = hub.try_to_load_from_cache(*location) or hub.hf_hub_download(*location)
    except (OSError, OverflowError) as error:  # the client overflows on a very long timeout
        pytest.skip(f"optional: the download failed: {error}")
    ids = np.int64([[101, 2023, 2003, 2019, 2742, 6251, 102]])
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
    with open(path, "rb") as file:
        assert count_exact_integer_layers(*library, file.read(), feeds) == 60


@pytest.mark.parametrize("accuracy_level", [0, 4])
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_low_bit_product_is_within_bound(library, accuracy_level, bits, has_zero_points):
    builder, (depth, channel_count, block_count) = ModelBuilder(bits), (80, 6, 3)
    rng = builder.rng
    packed = rng.integers(0, 256, (channel_count, block_count, 32 * bits // 8), np.uint8)
    zero_points = rng.integers(0, 256, (channel_count, -(-block_count * bits // 8)), np.uint8)
    scales = draw_floats(rng, channel_count, block_count) * (rng.random(block_count) < 0.8)
    attributes = {"K": depth, "N": channel_count, "bits": bits, "block_size": 32}
    operands = "x", packed, scales, *[zero_points] * has_zero_points
    y = builder.add_node(
        "MatMulNBits", *operands, accuracy_level=accuracy_level, domain=CONTRIB, **attributes
    )
    feeds = {"x": draw_floats(rng, 2, 3, depth)}
    model = builder.build_model(feeds, [y]).SerializeToString()
    (expected,) = run_remotely(library[0], model, feeds)
    assert_within_bound(ax.Network.load(model).run(feeds, library[1]), expected)


@pytest.mark.parametrize("block_size", [None, 16])
def test_weight_only_product_is_within_bound(library, block_size):
    builder = ModelBuilder()
    codes = builder.rng.integers(-8, 8, (64, 10)).astype(ax.DType.QSYMM4.storage)
    scales = np.float32(builder.rng.uniform(0.1, 1, (4, 10) if block_size else 10))
    granularity = {"axis": 0, "block_size": 16} if block_size else {"axis": 1}
    y = builder.add_node(
        "MatMul", "x", builder.add_node("DequantizeLinear", codes, scales, **granularity)
    )
    feeds = {"x": draw_floats(builder.rng, 3, 64)}
    model = builder.build_model(feeds, [y]).SerializeToString()
    run = ax.Network.load(model).run(feeds, library[1])
    assert "MatMulNBits" in str(run.notes())
    assert_within_bound(run, run_remotely(library[0], model, feeds)[0])


def test_float_model_is_close_to_session(library):
    model = build_random_cnn(4).SerializeToString()
    feeds = {"image": draw_floats(np.random.default_rng(0), 2, 3, 24, 24)}
    run = ax.Network.load(model).run(feeds, library[1])
    assert not is_reported_exact(run)
    np.testing.assert_allclose(
        run.output.data, run_remotely(library[0], model, feeds)[0], atol=1e-4
    )


@pytest.mark.parametrize(
    "runtime", ["onnx-reference", "acl-neon", "litert-reference", "xnnpack-x86"]
)
@pytest.mark.parametrize("scheme", SCHEMES[:4], ids=str)
def test_qdq_model_runs_on_other_runtimes(runtime, scheme):
    model, feeds = generate_model(5, *scheme)
    run = ax.Network.load(model).run(feeds, runtime)
    proto = onnx.version_converter.convert_version(onnx.load_from_string(model), 21)
    (expected,) = ReferenceEvaluator(proto).run(None, feeds)
    assert np.abs(run.output.data - expected).max() < 0.05 * np.ptp(expected)
    for index in run.fallbacks:  # only a grouped convolution may lack a kernel
        assert run.case(index).op != "conv2d" or run.case(index).features


def test_integer_product_follows_a_changing_zero_point(library):
    builder = ModelBuilder()
    weights = builder.rng.integers(-128, 128, (96, 80)).astype(np.int8)
    y = builder.add_node("MatMulInteger", "a", weights, "zero_point", np.int8(3))
    feeds = {"a": builder.rng.integers(0, 256, (64, 96), np.uint8), "zero_point": np.array(0, "u1")}
    model = builder.build_model(feeds, [y]).SerializeToString()
    network = ax.Network.load(model)
    for zero_point in 7, 200, 0:
        feeds["zero_point"] = np.array(zero_point, np.uint8)
        run = network.run(feeds, library[1])
        np.testing.assert_array_equal(run.output.data, run_remotely(library[0], model, feeds)[0])
        assert run.case(0).inputs["a"].offset == -zero_point
