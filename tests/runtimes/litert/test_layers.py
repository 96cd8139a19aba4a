"""LiteRT and XNNPACK on the operators of docs/runtimes/litert-layers.md."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.networks.state import advance_state
from acl_explore.networks.tflite.reader import decode_model
from acl_explore.networks.tflite.writer import encode_model
from acl_explore.operators.examples import build_example
from acl_explore.operators.recurrent import create_state
from tests.support import recorded
from tests.support.fuzzing import Outcome, assert_no_mismatch, classify_response
from tests.support.oracle import litert
from tests.support.suites.litert_layers import SUITE

U8, S8 = ax.QASYMM8, ax.QASYMM8_SIGNED
RECORDS = recorded.load_recording("litert-layers")
# Each emulated CPU costs a process start. The recordings cover the other CPUs.
LIVE_TARGETS = [t for t in litert.TARGETS if "arm64" not in t or t.endswith(("a53", "a76"))]


def build_transposed(channel_count):
    """Every output is -10 × 0.25."""
    x, weights = np.full((1, 1, 1, 1), -10), np.ones((channel_count, 1, 1, 1), int)
    return ax.transpose_conv2d(ax.Tensor(x, S8(0.25)), ax.Tensor(weights, S8(1)), out=S8(1))


def build_row(codes, type):
    return ax.Tensor(np.reshape(codes, (1, 1, -1, 1)), type)


# A case, a flat index of its output, and that element on each library of `litert.KERNELS`.
EXAMPLES = {
    "transposed body": (build_transposed(9), 7, [-3, -2, -2, -2, -2]),
    "transposed tail": (build_transposed(9), 8, [-3, -3, -3, -2, -2]),
    "matmul": (
        ax.matmul(ax.Tensor([[5]], S8(0.25)), ax.Tensor([[1]], S8(1)), S8(1)),
        0,
        [2, 2, 2, 1, 1],
    ),
    "sum": (
        ax.reduce_sum(ax.Tensor([2, 3], S8(0.25)), 0, S8(1), keep_dims=True),
        0,
        [2, 1, 1, 1, 1],
    ),
    "bilinear tie": (
        ax.resize_bilinear(build_row([-1, -2], S8(1)), (1, 4)),
        1,
        [-2, -2, -2, -1, -1],
    ),
    "nearest drift": (ax.resize_nearest(build_row([0, 1], U8(1)), (1, 999)), 499, [0, 1, 1, 1, 1]),
}


@pytest.fixture(scope="module")
def oracle():
    with litert.Oracle() as oracle:
        yield oracle


@pytest.mark.parametrize("target", sorted({target for record in RECORDS for target in record[2]}))
def test_recorded_responses(target):
    recorded.assert_recording_matches(RECORDS, target, min_count=50, compile_interval=50)


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_values(name):
    case, index, expected = EXAMPLES[name]
    assert [case.run(runtime).data.flat[index] for runtime in litert.KERNELS] == expected


@pytest.mark.parametrize("target", LIVE_TARGETS)
def test_fresh_cases_and_examples_match_library(oracle, target):
    litert.skip_unless_available(target)
    query = partial(oracle.query_with_partition_check, target=target)
    suite = replace(SUITE, open_oracle=lambda _: nullcontext(query))  # one process for each CPU
    assert_no_mismatch(suite, target, 2 * len(suite.generators), 500, min_executed_fraction=0.7)
    for name, (case, _, _) in EXAMPLES.items():
        outcome, message = classify_response(case, target, oracle.query(case, target))
        assert outcome is Outcome.EXACT, f"{name}: {message}"


def test_svdf_reports_ignored_relu():
    case = build_example("svdf")[0]
    assert not case.run("litert-x86").faults
    result = case.replace(out=S8(case.output.scale, 0)).run("litert-x86")
    assert result.data.min() < 0 and "does not apply it" in result.faults[0]


def test_rounding_policy_reaches_recurrence():
    case = build_example("lstm")[0]
    last_step_only = (
        case.recipe("litert-x86")
        .what_if("FLOOR")
        .rewrite(lambda steps: (case.recipe("litert-x86").steps[0], *steps[1:]))
    )
    floored = case.run(ax.what_if("litert-x86", rounding="FLOOR")).data
    assert (floored != last_step_only.run(case.arrays)).any()


def build_stateful_network(op):
    """Return the file of a network whose only input is x, and the case."""
    case = build_example(op)[0]
    network = ax.Network.from_case(case)
    (node,) = network.graph.nodes
    states = {n: create_state(x.type, x.shape) for n, x in case.inputs.items() if "state" in n}
    node = replace(node, sources={"x": 0}, cases=(node.cases[0].replace(**states),))
    tensors = {index: network.graph.tensors[index] for index in (0, *node.outputs)}
    graph = replace(network.graph, nodes=(node,), inputs=(0,), tensors=tensors)
    return replace(network, graph=graph).to_tflite(), case.inputs["x"]


@pytest.mark.parametrize("op", ["svdf", "lstm"])
def test_advanced_state_matches_repeated_invocations(op):
    content, x = build_stateful_network(op)
    interpreter = pytest.importorskip("ai_edge_litert.interpreter").Interpreter(
        model_content=content
    )
    interpreter.allocate_tensors()
    network, outputs = ax.Network.load(content), set()
    for _ in range(3):
        interpreter.set_tensor(0, x.data)
        interpreter.invoke()
        run = network.run(x, "xnnpack-x86")
        np.testing.assert_array_equal(run.output, interpreter.get_tensor(network.graph.outputs[0]))
        outputs.add(run.output.data.tobytes())
        network = advance_state(run)
    assert len(outputs) == 3
    with pytest.raises(ValueError, match="cannot hold a nonzero"):
        network.to_tflite()


def build_computed_operand_file(case, position):
    """Return a file whose operand at `position` is an input, and the values of its inputs."""
    file = decode_model(ax.Network.from_case(case).to_tflite())
    index, tensors = file.operators[0].inputs[position], list(file.tensors)
    data, tensors[index] = tensors[index].data, replace(tensors[index], data=None)
    file = replace(file, tensors=tuple(tensors), inputs=(*file.inputs, index))
    return encode_model(file), [next(iter(case.arrays.values())), np.array(data)]


@pytest.mark.parametrize(
    ("op", "position"), [("transpose_conv2d", 0), ("resize_bilinear", 1), ("resize_nearest", 1)]
)
@pytest.mark.parametrize("target", ["litert-reference", "xnnpack-x86"])
def test_computed_size_matches_library(oracle, op, position, target):
    litert.skip_unless_available(target)
    content, (x, size) = build_computed_operand_file(build_example(op)[0], position)
    network = ax.Network.load(content)
    size = size if op == "transpose_conv2d" else size - 3
    (expected,) = oracle.run_model(content, [x, size], target, False).values()
    np.testing.assert_array_equal(network.run([x, size], target).output, expected)


def test_mismatched_computed_shape_is_rejected():
    content, (x, shape) = build_computed_operand_file(build_example("transpose_conv2d")[0], 0)
    with pytest.raises(ax.Rejected, match="does not match"):
        ax.Network.load(content).run([x, shape + np.int32([0, 9, 0, 0])], "litert-x86")


def test_computed_int8_operand_of_float_matmul_is_left_out_on_xnnpack():
    case = ax.matmul(ax.sample("normal", (2, 5, 16)), ax.sample("normal", (2, 16, 8), ax.QSYMM8))
    content, inputs = build_computed_operand_file(case, 1)
    network = ax.Network.load(content)
    np.testing.assert_array_equal(network.run(inputs, "litert-x86").output, case.run("litert-x86"))
    assert "as a constant" in network.run(inputs, "xnnpack-x86").left_out[0]


def test_xnnpack_does_not_reject_a_large_multiplier_with_a_computed_b():
    unit_type, builder = ax.QASYMM8_SIGNED(1, 0), ax.NetworkBuilder()
    x = builder.input((2, 2), unit_type)
    network = builder.finish(builder.add(ax.matmul(x, x, out=ax.QASYMM8_SIGNED(0.001, 0))))
    run = network.run(np.ones((2, 2), np.int8), "xnnpack-x86")
    assert "only for a constant b" in run.left_out[0]


def test_xnnpack_does_not_reject_float16_that_only_the_delegate_supports():
    case = ax.reduce_max(np.ones((2, 2), np.float16), 1)
    assert case.validate("litert-x86")
    with pytest.raises(ax.NotModelled, match="these types"):
        case.run("xnnpack-x86")
