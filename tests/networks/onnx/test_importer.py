"""Reading .onnx files: operators' variants, symbolic shapes, opaque nodes and invalid files."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import acl_explore as ax
from acl_explore.core.errors import FormatError
from acl_explore.networks.onnx.graph_builder import CONTRIB
from tests.support.onnx_builder import ModelBuilder

pytest.importorskip("onnxruntime")

from tests.networks.onnx.check_sessions import describe_mismatch, generate_model

REFERENCE = "onnx-reference"


def add_weights(builder, *shape, axis=None):
    codes = builder.rng.integers(-127, 128, shape).astype(np.int8)
    scale = np.float32(builder.rng.uniform(0.001, 0.003, None if axis is None else shape[axis]))
    zero_point = np.zeros(np.shape(scale), np.int8)
    return builder.add_node("DequantizeLinear", codes, scale, zero_point, axis=axis)


def add_conv(builder, x, kernel=(3, 3), *bias, **attributes):
    weights = add_weights(builder, 4, 4 // attributes.get("group", 1), *kernel, axis=0)
    return builder.add_node("Conv", x, weights, *bias, **attributes)


def add_trained_conv(builder, x):
    """As PyTorch exports it: float weights behind a QDQ pair, and a float bias."""
    weights = builder.add_qdq(builder.draw_weights(4, 4, 3, 3), 0.005, np.int8(0))
    return builder.add_node("Relu", builder.add_node("Conv", x, weights, builder.draw_weights(4)))


def add_attention(builder, x):
    keys = builder.add_node("Transpose", x, perm=[0, 1, 3, 2])
    return builder.add_node("MatMul", x, keys)


def add_view(builder, x):
    """x.view(x.size(0), -1), then a linear layer."""
    batch = builder.add_node("Gather", builder.add_node("Shape", "x"), np.int64([0]))
    rows = builder.add_node("Reshape", x, builder.add_node("Concat", batch, np.int64([-1]), axis=0))
    return builder.add_node("Gemm", rows, add_weights(builder, 5, 4 * 7 * 6, axis=0), transB=1)


def wrap_with_reshape(add_operator):
    return lambda b, x: add_operator(b, b.add_node("Reshape", x, np.int64([2, 4, 42])))


POOL = {"kernel_shape": [3, 2], "strides": [2, 2]}
PATTERNS = {
    "same upper": lambda b, x: add_conv(b, x, (2, 3), auto_pad="SAME_UPPER", strides=[2, 1]),
    "same lower": lambda b, x: add_conv(b, x, (2, 2), auto_pad="SAME_LOWER"),
    "dilated": lambda b, x: add_conv(b, x, dilations=[2, 1], pads=[1, 0, 2, 1], group=2),
    "conv1d": wrap_with_reshape(lambda b, x: add_conv(b, x, (3,), strides=[2], pads=[1, 0])),
    "depthwise conv1d": wrap_with_reshape(lambda b, x: add_conv(b, x, (5,), group=4)),
    "conv3d": lambda b, x: add_conv(b, b.add_node("Unsqueeze", x, np.int64([2])), (1, 2, 2)),
    "float bias and relu": add_trained_conv,
    "clip": lambda b, x: b.add_node("Clip", add_conv(b, x), np.float32(0), np.float32(6)),
    "reshape after conv": lambda b, x: b.add_node("Reshape", add_conv(b, x), np.int64([2, -1])),
    "max pool": lambda b, x: b.add_node("MaxPool", x, ceil_mode=1, pads=[1, 0, 0, 1], **POOL),
    "average pool": lambda b, x: b.add_node("AveragePool", x, ceil_mode=1, pads=[0, 1] * 2, **POOL),
    "padded average": lambda b, x: b.add_node(
        "AveragePool", x, count_include_pad=1, pads=[1] * 4, **POOL
    ),
    "pool1d": wrap_with_reshape(lambda b, x: b.add_node("AveragePool", x, kernel_shape=[4])),
    "global max": lambda b, x: b.add_node("GlobalMaxPool", x),
    "softmax": lambda b, x: b.add_node(
        "Softmax", b.add_qdq(b.add_node("Neg", x), 0.03, np.uint8(99)), axis=1
    ),
    "matmul": lambda b, x: b.add_node("MatMul", x, add_weights(b, 6, 5, axis=1)),
    "attention": add_attention,
    "view": add_view,
    "add constant": lambda b, x: b.add_node(
        "Add", x, b.add_qdq(b.draw_weights(4, 1, 1), 0.01, np.uint8(128))
    ),
    "subtract": lambda b, x: b.add_node(
        "Sub", x, b.add_qdq(b.add_node("Tanh", x), 0.01, np.uint8(128))
    ),
    "pad": lambda b, x: b.add_node("Pad", x, np.int64([0, 0, 1, 2, 0, 0, 0, 1])),
    "slice": lambda b, x: b.add_node("Slice", x, np.int64([1]), np.int64([3]), np.int64([1])),
    "relu": lambda b, x: b.add_node("Relu", x),
    "leaky relu": lambda b, x: b.add_node("LeakyRelu", x, alpha=0.2),
    "prelu": lambda b, x: b.add_node("PRelu", x, add_weights(b, 4, 1, 1)),
    "hard sigmoid": lambda b, x: b.add_node("HardSigmoid", x, alpha=1 / 6),
    "transposed conv": lambda b, x: b.add_node(
        "ConvTranspose",
        x,
        add_weights(b, 4, 3, 2, 3, axis=1),
        strides=[2, 1],
        pads=[0, 1, 1, 0],
        output_padding=[1, 0],
    ),
}


def build_pattern(name, zero_point):
    builder = ModelBuilder()
    y = PATTERNS[name](builder, builder.add_qdq("x", 0.0213, zero_point))
    y = builder.add_qdq(y, 0.0171 if name != "softmax" else 1 / 256, zero_point)
    feeds = {"x": builder.rng.normal(0, 1, (2, 4, 7, 6)).astype(np.float32)}
    return builder.build_model(feeds, [y], opset=19), feeds


@pytest.mark.parametrize("zero_point", [np.uint8(121), np.int8(-128)], ids=repr)
@pytest.mark.parametrize("name", PATTERNS)
def test_qdq_pattern_matches_session(library, name, zero_point):
    model, feeds = build_pattern(name, zero_point)
    assert describe_mismatch(*library, model.SerializeToString(), feeds) is None


def test_symbolic_dimensions_follow_the_input():
    builder = ModelBuilder()
    y = builder.add_qdq(
        add_conv(builder, builder.add_qdq("x", 0.02, np.uint8(9))), 0.1, np.uint8(9)
    )
    network = ax.Network.load(
        builder.build_model({"x": ("n", 4, "h", "w")}, [y]).SerializeToString()
    )
    x = builder.draw_weights(3, 4, 9, 8)
    whole, part = (network.run({"x": array}, REFERENCE) for array in (x, x[:1, :, :5]))
    assert (whole.output.shape, list(whole.outputs_by_name)) == ((3, 4, 7, 6), [y])
    np.testing.assert_array_equal(part.output.data, whole.output.data[:1, :, :3])
    with pytest.raises(ValueError, match="shape"):
        network.run(x[:, :, :2], REFERENCE)


@pytest.mark.parametrize("runtime", [REFERENCE, "onnxruntime-x86:haswell", "acl-neon"])
def test_layers_after_an_opaque_node_run_on_its_supplied_output(runtime):
    def build_network(op, **attributes):
        builder = ModelBuilder()
        x = builder.add_qdq(builder.add_node(op, "x", **attributes), 0.02, np.int8(9))
        y = builder.add_qdq(add_conv(builder, x), 0.02, np.int8(9))
        return ax.Network.load(builder.build_model({"x": (1, 4, 5, 5)}, [y]).SerializeToString())

    x, network = (
        ModelBuilder().draw_weights(1, 4, 5, 5) * 9,
        build_network("Mystery", domain="custom"),
    )
    assert "custom.Mystery is not a standard operator" in network.run(x, runtime).left_out[0]
    actual = network.run(x, runtime, supplied={"Mystery_0": -x}).output
    np.testing.assert_array_equal(actual.data, build_network("Neg").run(x, runtime).output.data)


def test_unmodelled_rewrite_is_reported_inexact():
    builder = ModelBuilder()
    x = builder.add_qdq(builder.add_qdq("x", 0.02, np.uint8(9)), 0.03, np.uint8(100))
    network = ax.Network.load(builder.build_model({"x": (8,)}, [x]).SerializeToString())
    assert "Not bit-exact" in str(network.run(np.ones(8, "f4"), "onnxruntime-arm64").notes())
    assert not network.run(np.ones(8, "f4"), REFERENCE).notes()


def test_unsorted_nodes_and_local_functions_load():
    body = [helper.make_node("Neg", ["a"], ["b"])]
    function = helper.make_function("local", "F", ["a"], ["b"], body, [helper.make_opsetid("", 21)])
    builder = ModelBuilder()
    y = builder.add_node("Abs", builder.add_node("Neg", "x"))
    builder.nodes.reverse()
    y = builder.add_node("F", y, domain="local")
    model = builder.build_model({"x": (2,)}, [y])
    model.functions.append(function)
    model.opset_import.append(helper.make_opsetid("local", 1))
    run = ax.Network.load(model.SerializeToString()).run(np.float32([1, -2]), REFERENCE)
    assert run.output.data.tolist() == [-1, -2]


@pytest.fixture
def external_model(tmp_path):
    """The path of a model whose weights are in another file, and its inputs."""
    model, feeds = build_pattern("dilated", np.uint8(1))
    (tmp_path / "model").mkdir()
    path = tmp_path / "model" / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=64)
    return path, feeds


def test_external_data_loads_by_path_only(external_model):
    path, feeds = external_model
    embedded = ax.Network.load(onnx.load(path).SerializeToString())
    assert (
        ax.Network.load(path).run(feeds, REFERENCE).output == embedded.run(feeds, REFERENCE).output
    )
    with pytest.raises(FormatError, match="load the model by path"):
        ax.Network.load(path.read_bytes())


@pytest.mark.parametrize("kind", ["relative", "absolute", "link", "missing", "short"])
def test_external_data_outside_the_directory_is_rejected(external_model, kind):
    path, _ = external_model
    weights, outside = path.with_name("weights.bin"), path.parents[1] / "weights.bin"
    weights.rename(outside)
    model = onnx.load(path, load_external_data=False)
    locations = {"relative": "../weights.bin", "absolute": str(outside)}
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = locations.get(kind, entry.value)
    path.write_bytes(model.SerializeToString())
    if kind == "link":
        weights.symlink_to(outside)
    if kind == "short":
        weights.write_bytes(outside.read_bytes()[:9])
    with pytest.raises(FormatError, match="constant 'c"):
        ax.Network.load(path)


def build_invalid_model(kind):
    builder = ModelBuilder()
    shape = (1, 4, 5, 5)
    match kind:
        case "huge constant":
            builder.constants.append(TensorProto(name="w", dims=[1 << 20] * 2, data_type=1))
            y = builder.add_node("Add", "x", "w")
        case "huge result":
            y = builder.add_node("ConstantOfShape", np.int64([1 << 20] * 2))
        case "huge input":
            y, shape = builder.add_node("Neg", "x"), (1 << 20, 1 << 20)
        case "cycle":
            y = builder.add_node("Add", "x", "Add_0")
        case "shapes":
            y = builder.add_node("Add", "x", np.ones(3, "f4"))
        case "contrib":
            y = builder.add_node(
                "MatMulNBits", "x", np.ones(3, "u1"), np.ones(1, "f4"), domain=CONTRIB
            )
    return builder.build_model({"x": shape}, [y]).SerializeToString()


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("huge constant", "constants take"),
        ("huge result", "the limit is 1 GiB"),
        ("huge input", "the limit is 1 GiB"),
        ("cycle", "'Add_0' is read, but no earlier node writes it"),
        ("shapes", r"node 'Add_0' \(Add\)"),
        ("contrib", "K=0"),
    ],
)
def test_invalid_model_raises_format_error(kind, message):
    with pytest.raises(FormatError, match=message):
        ax.Network.load(build_invalid_model(kind))


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_damaged_file_raises_only_documented_errors(form, case_count=40):
    content, feeds = generate_model(1, form, "int8", True)
    model, rng = onnx.load_from_string(content), np.random.default_rng(0)
    node_byte_count, loaded_count = sum(node.ByteSize() for node in model.graph.node), 0
    for index in range(case_count):
        damaged = bytearray(content[: rng.integers(len(content))] if index % 8 == 0 else content)
        position = rng.integers(min(len(damaged), node_byte_count) if index % 2 else len(damaged))
        damaged[position] = rng.integers(256) if index % 4 == 1 else rng.integers(8)
        try:
            network = ax.Network.load(bytes(damaged))
        except FormatError:
            continue
        loaded_count += 1
        try:
            network.run(feeds, "onnxruntime-x86").notes()
        except ValueError, ax.NotModelled:
            continue
    assert 0 < loaded_count < case_count
