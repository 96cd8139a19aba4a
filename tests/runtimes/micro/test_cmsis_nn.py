"""CMSIS-NN: its recorded outputs, its two builds, and its fallback in a network."""

import numpy as np
import pytest

import acl_explore as ax
from tests.support import recorded

S8 = ax.QASYMM8_SIGNED
RECORDS = recorded.load_recording("cmsis-nn")
TARGETS = [name for name in ax.all_targets() if name.startswith("cmsis-nn")]


def depends_on_code_path(record, target):
    """The recording is of the plain C code, so it includes overflows on which MVE differs."""
    try:
        recorded.build_recorded_case(*record[:2]).run(target)
    except ax.NotModelled as error:
        return "single rounding, the MVE code" in str(error)
    return False


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("op", ax.all_runtimes()["cmsis-nn"].ops)
def test_recording_matches(target, op):
    records = [record for record in RECORDS if record[0]["op"] == op and target in record[2]]
    portable = [record for record in records if not depends_on_code_path(record, target)]
    assert len(portable) >= 0.9 * len(records)
    recorded.assert_recording_matches(portable, target, op, min_count=3, compile_interval=0)


def test_single_rounding_build_rounds_once():
    case = ax.output_stage([[5, -10]], [2**30, 2**30], [1, 1], out=S8)
    assert case.run("cmsis-nn").data.tolist() == [[2, -3]]
    assert case.run("cmsis-nn-single-rounding").data.tolist() == [[1, -2]]


@pytest.mark.parametrize(
    ("multiplier", "shift", "total", "expected"),
    [(2**30, -3, 2**29, 127), (100, 0, 2**30, 25)],  # plain C wraps; MVE saturates a shift
)
def test_single_rounding_overflow_is_not_modelled(multiplier, shift, total, expected):
    case = ax.output_stage([total // 2], multiplier, shift, out=S8)
    assert case.run("cmsis-nn-single-rounding")[0] == expected
    for evaluate in (ax.Case.run, lambda case, target: case.trace(0, target)):
        with pytest.raises(ax.NotModelled, match="MVE"):
            evaluate(case.replace(x=np.int32([total + 1])), "cmsis-nn-single-rounding")


def test_softmax_of_512_equal_inputs_is_zero():
    x = ax.Tensor(np.zeros((1, 512)), S8(0.1))
    assert (ax.softmax(x, S8(1 / 256, -128)).run("cmsis-nn").data == -128).all()


def test_broadcast_add_falls_back_to_tflite_micro_in_network():
    case = ax.add(ax.Tensor([[1, 2], [3, 4]], S8(1)), ax.Tensor([10, 20], S8(1)), S8(1))
    assert "broadcast" in case.validate("cmsis-nn")[0]
    network = ax.Network.from_case(case)
    run = network.run([case.arrays[name] for name in network.graph.nodes[0].sources], "cmsis-nn")
    assert run.fallbacks[0][0] is ax.all_runtimes()["tflite-micro"]
    assert run.output.data.tolist() == [[11, 22], [13, 24]]


def fill_tensor(*shape):
    return ax.Tensor(np.ones(shape), S8(1))


@pytest.mark.parametrize(
    ("op", "kernel_size", "attrs", "message"),
    [
        ("conv2d", (1, 1), {"padding": ((0, 1), (0, 0))}, "1×1"),
        ("depthwise_conv2d", (1, 1), {"padding": 2}, "overrun"),
        ("depthwise_conv2d", (3, 3), {"padding": ((1, 1), (1, 2))}, "3x3"),
        ("transpose_conv2d", (2, 2), {"stride": 2, "output_padding": 1}, "output_padding"),
    ],
)
def test_padding_that_a_function_mishandles_is_not_modelled(op, kernel_size, attrs, message):
    inputs = {"x": fill_tensor(1, 3, 3, 1), "weights": fill_tensor(1, *kernel_size, 1)}
    with pytest.raises(ax.NotModelled, match=message):
        ax.Case(op, inputs, S8(1), attrs).run("cmsis-nn")
