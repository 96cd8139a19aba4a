"""Reading and writing .tflite files, valid and invalid."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import acl_explore as ax
from acl_explore.networks.tflite import reader
from acl_explore.networks.tflite.reader import FileGraph, decode_model
from acl_explore.networks.tflite.writer import encode_model
from acl_explore.runtimes.litert.file_records import FileOperator, FileTensor
from tests.networks.tflite.fuzz_files import corrupt_bytes, run_file
from tests.support import network_samples
from tests.support.synthetic_models import generate_inputs

NETWORK = network_samples.build_quantized_network()
CONTENT = NETWORK.to_tflite()
GRAPH = decode_model(CONTENT)


def create_tensor(shape, data=None, scale=0.5):
    return FileTensor("t", "INT8", shape, [scale], [0], data=data)


def replace_operator(index, **changes):
    operators = list(GRAPH.operators)
    operators[index] = replace(operators[index], **changes)
    return encode_model(replace(GRAPH, operators=tuple(operators)))


def test_saved_network_keeps_tensors_labels_and_preprocessing(tmp_path):
    NETWORK.save(tmp_path / "net.tflite")
    loaded, x = ax.Network.load(tmp_path / "net.tflite"), generate_inputs(NETWORK)
    assert (loaded.labels, loaded.preprocessing) == (NETWORK.labels, NETWORK.preprocessing)
    actual = loaded.run(x).tensors
    assert all(tensor == actual[index] for index, tensor in NETWORK.run(x).tensors.items())


def test_explicit_padding_is_exported_as_pad():
    x = ax.encode(np.arange(36.0).reshape(1, 6, 6, 1))
    case = ax.conv2d(x, ax.encode(np.ones((2, 3, 3, 1))), stride=2, padding=1)
    loaded = ax.Network.load(ax.Network.from_case(case).to_tflite())
    assert [layer.op for layer in loaded.layers] == ["pad", "conv2d"]
    assert loaded.run(x).output == case.run()


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (ax.multiply([1], [1], scale=0.5), "cannot hold scale=0.5"),
        (ax.add([1], [1], overflow="WRAP"), "cannot hold overflow"),
        (ax.pool2d(np.ones((1, 4, 4, 1)), padding=1), "neither SAME nor VALID"),
        (ax.activation([1.0], "BOUNDED_RELU", a=3), "no operator"),
        (ax.quantize([1.0], ax.QASYMM16), "no QASYMM16"),
    ],
)
def test_export_rejects_unsupported_case(case, reason):
    with pytest.raises(ValueError, match=reason):
        ax.Network.from_case(case).to_tflite()


@pytest.mark.parametrize(("keep_dims", "shape"), [(False, (4, 2)), (True, (2, 2, 2))])
def test_fully_connected_takes_any_input_as_rows(keep_dims, shape):
    x, weights = np.arange(12, dtype="i1").reshape(2, 2, 3), np.int8([[1, 0, 0], [0, 1, 1]])
    tensors = create_tensor(x.shape), create_tensor((2, 3), weights, 1), create_tensor(shape)
    operator = FileOperator(
        "FULLY_CONNECTED", (0, 1, -1), (2,), "FullyConnectedOptions", {"KeepNumDims": keep_dims}
    )
    network = ax.Network.load(encode_model(FileGraph(tensors, (operator,), (0,), (2,))))
    assert np.array_equal(network.run(x).output, (x @ weights.T).reshape(shape))


def test_shape_arithmetic_is_evaluated_for_each_input_shape():
    def create_integers(shape, data=None):
        return FileTensor("s", "INT32", shape, data=None if data is None else np.int32(data))

    x = replace(create_tensor((1, 2, 3)), dynamic_axes=(0,))
    constants = create_integers((), 0), create_integers((), -1)
    tensors = (
        x,
        create_integers((3,)),
        *constants,
        create_integers(()),
        create_integers((2,)),
        create_tensor((1, 1)),
    )
    operators = (
        FileOperator("SHAPE", (0,), (1,)),
        FileOperator("GATHER", (1, 2), (4,)),
        FileOperator("PACK", (4, 3), (5,)),
        FileOperator("RESHAPE", (0, 5), (6,)),
    )
    network = ax.Network.load(encode_model(FileGraph(tensors, operators, (0,), (6,))))
    for batch_size in 1, 5:
        assert network.run(np.ones((batch_size, 2, 3), "i1")).output.shape == (batch_size, 6)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"name": "CUSTOM", "custom_code": "Decoder"}, "custom operator"),
        ({"name": "WHILE"}, "not supported"),
        ({"inputs": (GRAPH.outputs[0], GRAPH.operators[1].inputs[1])}, "not written earlier"),
        ({"inputs": ()}, "has 0 inputs"),
    ],
)
def test_unsupported_operator_is_opaque_until_its_output_is_supplied(changes, reason):
    network, x = ax.Network.load(replace_operator(1, **changes)), generate_inputs(NETWORK)
    run, expected = network.run(x), NETWORK.run(x)
    assert reason in run.left_out[1]
    assert list(run.left_out) == list(range(1, len(network.layers)))
    index = network.layers[1].output
    assert network.run(x, supplied={index: expected.arrays[index]}).output == expected.output


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "it is empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(99), "not a .*model"),
        (CONTENT[:40], "truncated"),
        (CONTENT[: len(CONTENT) // 2], "truncated"),
        (replace_operator(1, inputs=(0, 9999)), "refers to tensor 9999"),
        (
            encode_model(FileGraph((create_tensor((4,), np.ones(3)),), (), (), ())),
            "needs 4 bytes but has 3",
        ),
        (
            encode_model(FileGraph((create_tensor((2**20, 2**20)),), (), (0,), (0,))),
            "the limit is 1 GiB",
        ),
        (encode_model(replace(GRAPH, annotations=b"[" * 10**5)), "labels and preprocessing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_raises_format_error(content, reason):
    with pytest.raises(ax.FormatError, match=reason):
        ax.Network.load(content)


def test_work_limit_applies_to_small_file():
    image, options = create_tensor((1, 4096, 4096, 1)), {"StrideH": 1, "StrideW": 1}
    options |= {"FilterHeight": 2048, "FilterWidth": 2048}
    pool = FileOperator("MAX_POOL_2D", (0,), (1,), "Pool2DOptions", options)
    with pytest.raises(ax.FormatError, match="multiply-adds; the limit"):
        ax.Network.load(encode_model(FileGraph((image, image), (pool,), (0,), (1,))))


def test_tensor_count_limit(monkeypatch):
    monkeypatch.setattr(reader, "MAX_ENTRY_COUNT", 10)
    with pytest.raises(ax.FormatError, match="tensors; the limit is 10"):
        ax.Network.load(CONTENT)


@settings(max_examples=100, derandomize=True)
@given(st.integers(0, 2**32))
def test_corrupted_file_gives_result_or_expected_error(seed):
    _, result = run_file(corrupt_bytes(CONTENT, np.random.default_rng(seed)), "litert-reference")
    assert str(result)  # for a run, this evaluates the statistics and the notes
