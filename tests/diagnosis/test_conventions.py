"""The causes that are particular to transposed convolution, resizing, arg_max, svdf and lstm."""

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.operators.examples import build_example
from acl_explore.runtimes.accumulation import accumulate


def build_case(op):
    return build_example(op)[0].replace(runtime="litert-reference")


def assert_explained(case, output, text):
    sentence = ax.diagnose(case, output).sentence
    assert sentence.startswith("Explained") and text in sentence, sentence


@pytest.mark.parametrize("op", ["resize_bilinear", "resize_nearest"])
def test_other_coordinate_mode(op):
    case = build_case(op)
    output = case.replace(half_pixel_centers=False, align_corners=True).run()
    assert_explained(case, output, "followed align_corners, not half_pixel_centers")


def test_gaps_filled_with_code_zero():
    case = build_case("transpose_conv2d")
    case = case.replace(x=ax.Tensor(case.arrays["x"], ax.QASYMM8(case.inputs["x"].scale, 20)))
    recipe = case.recipe().swap("accumulate", accumulate(case, padding_value=0))
    assert_explained(case, recipe.run(case.arrays), "held code 0, not 20")


def test_last_tie():
    case = ax.arg_max(ax.Tensor(np.random.default_rng(0).integers(4, size=(50, 6)), ax.QASYMM8(1)))
    output = 5 - case.arrays["x"][:, ::-1].argmax(1)
    assert_explained(case.replace(runtime="litert-reference"), output.astype(np.int32), "last")


@pytest.mark.parametrize(
    ("op", "name", "function", "text"),
    [
        ("svdf", "state", np.zeros_like, "state started from zero"),
        ("svdf", "time_weights", np.fliplr, "newest value first"),
        ("lstm", "recurrent_to_cell", np.zeros_like, "recurrent_to_cell was left out"),
        ("lstm", "forget_bias", np.zeros_like, "forget_bias was left out"),
    ],
)
def test_changed_recurrent_input(op, name, function, text):
    case = build_case(op)
    tensor = ax.Tensor(function(case.arrays[name]), case.inputs[name].type)
    assert_explained(case, case.replace(**{name: tensor}).run(), text)


def test_onnx_gate_order():
    case = build_case("lstm")
    changes = {
        pattern.format(gate): case.inputs[pattern.format(source)]
        for pattern in ("input_to_{}", "recurrent_to_{}", "{}_bias")
        for gate, source in {"forget": "output", "cell": "forget", "output": "cell"}.items()
    }
    assert_explained(case, case.replace(**changes).run(), "stored in ONNX's order")
