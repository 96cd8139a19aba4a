"""TFLite Micro: its recording, the live wheel, and where it differs from LiteRT's reference."""

from dataclasses import replace

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.networks.tflite.writer import encode_model
from tests.support import recorded
from tests.support.fuzzing import Outcome, assert_no_mismatch, classify_response
from tests.support.oracle import remote, tflite_micro
from tests.support.oracle.networks import compare_litert_layers
from tests.support.oracle.tflite_micro import TARGET
from tests.support.published_models import list_published_models
from tests.support.suites.tflite_micro import SUITE
from tests.support.synthetic_models import generate_inputs

S8, S16 = ax.QASYMM8_SIGNED, ax.QSYMM16
RECORDS = recorded.load_recording("tflite-micro")
requires_wheel = pytest.mark.skipif(not tflite_micro.is_available(), reason="no tflite-micro")


def build_activation(function, codes, x_type, out):
    return ax.Case("activation", {"x": ax.Tensor(codes, x_type)}, out, {"activation": function})


def build_dense(x, weights, out, **attrs):
    return ax.fully_connected(x, ax.Tensor(weights, S8(1)), out=out, **attrs)


# A case, and its first element on litert-reference and on TFLite Micro.
DIFFERENCES = {
    "5 × 0.25": (build_dense(ax.Tensor([[5]], S8(0.25)), [[1]], S8(1)), 1, 2),
    "RELU6 ignores the output's type": (build_activation("RELU6", [8], S8(0.5), S8(0.25)), 16, 8),
    "TANH ignores the output's type": (build_activation("TANH", [100], S8(1), S8(0.1)), 10, 127),
    "space_to_batch pads with 0": (
        ax.space_to_batch(ax.Tensor([[[[1]]]], S8(1, 9)), (2, 2), ((1, 0), (1, 0))),
        9,
        0,
    ),
}


@pytest.fixture(scope="module")
def oracle():
    with tflite_micro.Oracle() as oracle:
        yield oracle


def read_file_graph(case):
    return ax.Network.load(ax.Network.from_case(case).to_tflite()).graph.metadata.file


def edit_operator(case, name=None, **options):
    """Return the file for `case`, with other `options` and, if `name` is given, that operator."""
    file = read_file_graph(case)
    (operator,) = file.operators
    operator = replace(operator, options={**operator.options, **options})
    if name == "SLICE":
        operator = replace(operator, name=name, inputs=operator.inputs[:3], table=None, options={})
    elif "bias" not in case.inputs and case.operator.weight_input:
        operator = replace(operator, inputs=operator.inputs[:2])
    return encode_model(replace(file, operators=(operator,)))


@pytest.mark.parametrize("op", ax.all_targets()[TARGET].ops)
def test_recording_matches(op):
    recorded.assert_recording_matches(RECORDS, TARGET, op, min_count=3, compile_interval=0)


@requires_wheel
def test_live_library_matches():
    assert_no_mismatch(SUITE, TARGET, 3 * len(SUITE.generators), seed=1)


@pytest.mark.parametrize(("case", "litert_code", "code"), DIFFERENCES.values(), ids=DIFFERENCES)
def test_differences_from_litert(case, litert_code, code):
    assert case.run("litert-reference").data.flat[0] == litert_code
    assert case.run("tflite-micro").data.flat[0] == code


@requires_wheel
@pytest.mark.parametrize("name", DIFFERENCES)
def test_differences_match_live_library(oracle, name):
    case = DIFFERENCES[name][0]
    assert classify_response(case, TARGET, oracle.query_kernel(case)) == (Outcome.EXACT, "")


def test_uint8_layer_is_rejected_with_signed_alternative():
    x = ax.Tensor([[1]], ax.QASYMM8(1))
    assert "QASYMM8_SIGNED" in ax.fully_connected(x, x, out=x.type).validate("tflite-micro")[0]


@requires_wheel
@pytest.mark.parametrize(("type_code", "expected"), [(2, 9001), (4, 9000)])
def test_bias_type_option_selects_accumulator_width(oracle, type_code, expected):
    case = build_dense(ax.Tensor([[30001]], S16(0.30001)), [[1]], S16(1))
    content, inputs = edit_operator(case, QuantizedBiasType=type_code), [case.arrays["x"]]
    assert compare_litert_layers(oracle, content, inputs, TARGET) == {Outcome.EXACT: [0]}
    assert ax.Network.load(content).run(inputs, TARGET).output.data.item() == expected


@requires_wheel
def test_five_dimensions_need_slice_operator(oracle):
    x = ax.Tensor(np.arange(32).reshape([2] * 5), S8(1))
    case = ax.strided_slice(x, [slice(1)] * 5)
    layers = compare_litert_layers(oracle, edit_operator(case, "SLICE"), [x.data], TARGET)
    assert layers == {Outcome.EXACT: [0]}
    assert "at most 4 dimensions" in ax.Network.load(edit_operator(case)).validate(TARGET)[0]
    with pytest.raises(remote.Raised):
        oracle.run_model(edit_operator(case), [x.data], TARGET)


def make_operand_computed(case, position):
    """Return the file for `case`, with its constant input at `position` as a second graph input."""
    file = read_file_graph(case)
    tensors, index = list(file.tensors), file.operators[0].inputs[position]
    tensors[index] = replace(tensors[index], data=None)
    return encode_model(replace(file, tensors=tuple(tensors), inputs=(*file.inputs, index)))


@requires_wheel
def test_computed_output_shape_is_ignored(oracle):
    x = ax.Tensor(np.ones((1, 2, 2, 1)), S8(1))
    content = make_operand_computed(ax.transpose_conv2d(x, x, out=S8(1)), 0)
    inputs = [x.data, np.int32([7, 7, 7, 7])]
    assert compare_litert_layers(oracle, content, inputs, TARGET) == {Outcome.EXACT: [0]}


@requires_wheel
def test_computed_size_is_rejected(oracle):
    x = ax.Tensor(np.ones((1, 2, 2, 1)), S8(1))
    content = make_operand_computed(ax.resize_nearest(x, (4, 4)), 1)
    assert "is a constant" in ax.Network.load(content).validate(TARGET)[0]
    with pytest.raises(remote.Raised):
        oracle.run_model(content, [x.data, np.int32([4, 4])], TARGET)


def test_inconsistent_depth_multiplier_is_not_modelled():
    x = ax.Tensor(np.ones((1, 1, 1, 2)), S8(1))
    case = ax.depthwise_conv2d(x, x, ax.Tensor([0, 0], ax.S32), S8(1))
    network = ax.Network.load(edit_operator(case, DepthMultiplier=0))
    with pytest.raises(ax.NotModelled, match="depth_multiplier=0"):
        network.run(x.data, TARGET).output.data.item()


def test_undefined_int8_quotient_is_not_modelled():
    def divide_codes(a):
        return ax.divide(ax.Tensor([a], S8(1)), ax.Tensor([100], S8(1)), S8(1)).run(TARGET)

    assert divide_codes(90).data.tolist() == [1]
    with pytest.raises(ax.NotModelled, match="32 bits"):
        divide_codes(1)


@requires_wheel
@pytest.mark.parametrize("path", list_published_models("**/*.tflite"))
def test_published_model_matches_or_is_rejected(oracle, path):
    content = path.read_bytes()
    network = ax.Network.load(content)
    if network.validate(TARGET):
        with pytest.raises(remote.Raised):
            oracle.run_model(content, generate_inputs(network), TARGET)
    else:
        layers = compare_litert_layers(oracle, content, generate_inputs(network), TARGET)
        assert layers and not layers[Outcome.MISMATCH]


def test_overflowing_int32_quotient_is_not_modelled():
    case = ax.divide(np.int32([-(2**31), 7]), np.int32([2, -1]))
    assert case.run(TARGET).data.tolist() == [-(2**30), -7]
    with pytest.raises(ax.NotModelled, match="overflows"):
        case.replace(b=np.int32([-1])).run(TARGET)


@pytest.mark.parametrize(
    "case",
    [
        ax.rsqrt(np.int16([4])),
        ax.squared_difference(np.int16([4]), np.int16([1])),
        ax.resize_bilinear(ax.Tensor(np.zeros((1, 2, 2, 1), int), ax.QSYMM16(1)), 3, out=ax.F32),
    ],
    ids=["plain rsqrt", "plain squared_difference", "resize to another type"],
)
def test_unchecked_type_is_not_modelled(case):
    with pytest.raises(ax.NotModelled, match="these types"):
        case.run(TARGET)
