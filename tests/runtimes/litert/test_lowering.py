"""The fields of a file, outside any case, that decide whether and where LiteRT runs a node."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.networks.tflite.reader import FileGraph
from acl_explore.networks.tflite.writer import encode_model
from tests.networks.tflite.fuzz_files import compare_file, generate_valid_file, mutate_field
from tests.networks.tflite.fuzz_graphs import compare_graphs
from tests.support.fuzzing import Outcome
from tests.support.oracle import litert
from tests.support.synthetic_models import ModelBuilder, generate_inputs

X, WEIGHTS, BIAS = range(3)
DELEGATES = "xnnpack-x86", "xnnpack-arm64"


@pytest.fixture(scope="module")
def oracle():
    with litert.Oracle() as oracle:
        yield oracle


def build_depthwise_file(index=X, inputs=(X, WEIGHTS, BIAS), options=None, **tensor_changes):
    """Return one layer whose multiplier is 2^-6, so that XNNPACK and LiteRT round differently."""
    model = ModelBuilder((1, 12, 12, 8), "UINT8")
    output = model.add_convolution(8, (3, 3), is_depthwise=True, activation=0)
    for tensor_index, scale in enumerate((2**-3, 2**-7, 2**-10, 2**-4)):
        model.replace_tensor(tensor_index, scales=[scale])
    model.replace_tensor(index, **tensor_changes)
    (operator,) = model.operators
    operator = replace(operator, inputs=inputs, options=operator.options | (options or {}))
    graph_inputs = tuple(i for i in inputs if i >= 0 and model.tensors[i].data is None)
    return encode_model(FileGraph(tuple(model.tensors), (operator,), graph_inputs, (output,)))


UNDELEGATED_FILES = {
    "weights is not a constant": build_depthwise_file(WEIGHTS, data=None),
    "bias is not a constant": build_depthwise_file(BIAS, data=None),
    "no positive, normal scale": build_depthwise_file(BIAS, scales=(), offsets=()),
    "depth_multiplier is 0": build_depthwise_file(options={"DepthMultiplier": 0}),
    "quantized_dimension 3": build_depthwise_file(X, axis=3),
}
REJECTED_FILES = {
    "optimised kernel crashes": build_depthwise_file(inputs=(X, WEIGHTS)),
    "has a bias": build_depthwise_file(inputs=(X, WEIGHTS, -1)),
    "bias's scale": build_depthwise_file(BIAS, scales=[0.5]),
    "bias's zero point": build_depthwise_file(BIAS, offsets=[1]),
    "quantized_dimension 3": build_depthwise_file(BIAS, axis=3),
    "has no buffer": build_depthwise_file(WEIGHTS, is_variable=True),
    "expected at least 1": build_depthwise_file(options={"StrideH": 0}),
    "has 1 inputs": build_depthwise_file(inputs=(X,)),
}


@pytest.mark.parametrize("target", DELEGATES)
@pytest.mark.parametrize("reason", UNDELEGATED_FILES)
def test_field_prevents_delegation(oracle, target, reason):
    network = ax.Network.load(UNDELEGATED_FILES[reason])
    run = network.run(generate_inputs(network), target)
    assert reason in str(run.notes())
    assert not run.runtime_of(0).is_delegate
    litert.skip_unless_available(target)
    assert compare_file(oracle, UNDELEGATED_FILES[reason], target) == (Outcome.EXACT, "")
    assert not oracle.delegated_outputs


@pytest.mark.parametrize("reason", REJECTED_FILES)
def test_invalid_field_is_rejected(oracle, reason):
    network = ax.Network.load(REJECTED_FILES[reason])
    with pytest.raises(ax.Rejected, match=reason):
        network.run(generate_inputs(network), "litert-x86")
    litert.skip_unless_available("litert-x86")
    assert compare_file(oracle, REJECTED_FILES[reason], "litert-x86") == (Outcome.REJECTED, "")


def test_derived_runtime_keeps_partitioning():
    network = ax.Network.load(UNDELEGATED_FILES["depth_multiplier is 0"])
    inputs, derived = generate_inputs(network), ax.what_if("xnnpack-x86", overflow="SATURATE")
    assert network.run(inputs, derived).output == network.run(inputs, "litert-x86").output


@pytest.mark.parametrize("target", DELEGATES)
def test_square_uses_unary_kernel(oracle, target):
    model = ModelBuilder((256,))
    model.replace_tensor(model.add_binary("MUL", model.current), scales=[0.5], offsets=[-103])
    model.replace_tensor(0, scales=[0.125], offsets=[-3])
    content, x = model.encode_file(), np.arange(-128, 128, dtype=np.int8)
    run = ax.Network.load(content).run(x, target)
    assert run.case(0).recipe(target).kernel == "xnn lut"
    litert.skip_unless_available(target)
    np.testing.assert_array_equal(run.output.data, oracle.run_model(content, [x], target)[1])


@pytest.mark.parametrize("target", DELEGATES)
def test_random_graphs_match_default_interpreter(oracle, target):
    litert.skip_unless_available(target)
    for outcome, message in compare_graphs(oracle, target, seed=1, graph_count=60):
        assert outcome is Outcome.EXACT, message


@pytest.mark.parametrize("target", ["litert-reference", "xnnpack-x86"])
def test_mutated_files_match_library(oracle, target):
    litert.skip_unless_available(target)
    counts, rng = Counter(), np.random.default_rng(3)
    for _ in range(120):
        content, description = mutate_field(generate_valid_file(rng), rng)
        outcome, message = compare_file(oracle, content, target)
        assert outcome is not Outcome.MISMATCH, f"{description}: {message}"
        counts[outcome] += 1
    assert counts[Outcome.EXACT] >= 40 and counts[Outcome.REJECTED] >= 10


def test_removed_pool_turns_multiply_into_square(oracle):
    model = ModelBuilder((1, 1, 1, 256))
    model.replace_tensor(0, scales=[0.125], offsets=[-3])
    pooled = model.add_pool("MAX_POOL_2D", (1, 1), (1, 1), model.x.shape)
    product, model.current = model.add_binary("MUL", 0), pooled
    model.replace_tensor(product, scales=[0.5], offsets=[-103])
    outputs = product, model.add_binary("ADD", 0)  # a second consumer prevents table fusion
    content = encode_model(FileGraph(tuple(model.tensors), tuple(model.operators), (0,), outputs))
    network = ax.Network.load(content)
    assert network.run(generate_inputs(network), "xnnpack-x86").case(1).attrs["aliased_inputs"]
    litert.skip_unless_available("xnnpack-x86")
    assert compare_file(oracle, content, "xnnpack-x86") == (Outcome.EXACT, "")
