import numpy as np
import pytest

import acl_explore as ax
from tests.diagnosis.cases import (
    compute_exact_codes,
    convert_to_codes,
    create_codes,
    create_convolution,
    get_outcome,
    replace_input_type,
)


@pytest.mark.parametrize("image_size", [9, 64])
def test_parameters_are_fitted(image_size):
    case = create_convolution(image_size)
    diagnosis = ax.diagnose(case, replace_input_type(case, offset=137).run())
    assert diagnosis.sentence == "Explained: the input's offset was 137, not 120."
    diagnosis = ax.diagnose(case, replace_input_type(case, scale=0.02 * 1.2345).run())
    assert get_outcome(diagnosis) == ("explained", "scale")
    assert "1.234" in diagnosis.sentence


def test_bug_is_identified_with_other_rounding():
    case = create_convolution()
    observed = case.replace(bias=None).run(ax.what_if(rounding="TO_ZERO"))
    diagnosis = ax.diagnose(case, observed)
    assert diagnosis.verdict == "explained"
    assert [f.cause for f in diagnosis.findings if f.role == "and"] == ["bias", "rounding"]


def test_bug_with_noise_is_partly_explained():
    case = create_convolution()
    observed = case.replace(bias=None).run().data.copy()
    observed.flat[::37] ^= 4
    diagnosis = ax.diagnose(case, observed)
    assert get_outcome(diagnosis) == ("partly explained", "bias")
    assert diagnosis.remaining == len(observed.flat[::37])


def test_gemmlowp_offset_sign_is_identified():
    a, b = create_codes((6, 9), 0, ax.QASYMM8(1, 199)), create_codes((9, 7), 1, ax.QASYMM8(1, 0))
    diagnosis = ax.diagnose(ax.gemmlowp(a, b), (a.data.astype(np.int32) - 199) @ b.data)
    assert "GEMMLowp expects it negated" in diagnosis.sentence


@pytest.mark.parametrize(
    ("round_values", "phrase"),
    [
        (lambda x: np.trunc(x + 0.5), "(int)(x + 0.5)"),
        (lambda x: np.floor(x + np.where(x < 0, -0.5, 0.5)), "1 LSB too low"),
    ],
)
def test_biased_rounding_is_identified(round_values, phrase):
    case = create_convolution()
    diagnosis = ax.diagnose(case, convert_to_codes(case, round_values(compute_exact_codes(case))))
    assert get_outcome(diagnosis) == ("explained", "rounding")
    assert phrase in diagnosis.sentence


def test_integer_mean_rounding_is_identified():
    x = ax.Tensor(create_codes((1, 9, 9, 8)).data.view(np.int8), ax.QASYMM8_SIGNED(0.1, -7))
    sums = x.data.reshape(1, 3, 3, 3, 3, 8).sum((2, 4))
    diagnosis = ax.diagnose(ax.pool2d(x, "AVG", 3, x.type, stride=3), np.trunc((sums + 4) / 9))
    assert get_outcome(diagnosis) == ("explained", "rounding")


def test_floor_after_activation_is_rounding():
    case = create_convolution(activation="RELU6").replace(out=ax.QASYMM8(0.0901, 100))
    diagnosis = ax.diagnose(case, convert_to_codes(case, np.floor(compute_exact_codes(case))))
    assert [f.cause for f in diagnosis.findings if f.role == "and"] == ["rounding"]


def test_byte_subtraction_overflow_is_identified():
    case = replace_input_type(create_convolution(), offset=60)
    wrapped = (case.arrays["x"] - np.uint8(60)).view(np.int8).astype(int)
    observed = case.replace(x=ax.Tensor(wrapped + 128, ax.QASYMM8(0.02, 128))).run()
    assert get_outcome(ax.diagnose(case, observed)) == ("explained", "overflow")


def test_conv3d_weight_layout_is_identified():
    case = ax.conv3d(create_codes((1, 4, 4, 4, 5)), weights := create_codes((2, 3, 2, 5, 4), 1))
    rearranged = weights.data.transpose(3, 1, 4, 0, 2).reshape(weights.shape)
    observed = case.replace(weights=ax.Tensor(rearranged, weights.type)).run()
    assert get_outcome(ax.diagnose(case, observed)) == ("explained", "layout")


@pytest.mark.parametrize("changes", [{"activation": "RELU"}, {"out": ax.QASYMM8(0.13, 109)}])
def test_unwritten_suffix_combines_with_kernel_bug(changes):
    case = create_convolution()
    observed = case.replace(**changes).run().data.copy()
    observed.flat[300:] = 0
    diagnosis = ax.diagnose(case, observed)
    causes = [f.cause for f in diagnosis.findings if f.role == "and"]
    assert diagnosis.verdict == "explained"
    assert causes == ["capture", "offset" if "out" in changes else "activation"]


def test_signedness_outranks_clamp_on_large_tensor():
    case = ax.quantize(np.linspace(-2, 2, 40_000, dtype="f4"), ax.QASYMM8_SIGNED(0.02, -9))
    assert get_outcome(ax.diagnose(case, case.run().data.clip(0))) == ("explained", "signedness")


def test_activation_before_bias_is_identified():
    case = create_convolution(activation="RELU")
    bias = case.arrays["bias"] * (0.02 * 0.011 / 0.13)
    observed = convert_to_codes(case, np.rint(compute_exact_codes(case.replace(bias=None)) + bias))
    assert "before the bias" in ax.diagnose(case, observed).sentence


def test_offset_on_symmetric_weights_is_identified():
    data = create_codes((12, 3, 3, 5), 1).data // 2
    type = ax.QSYMM8_PER_CHANNEL(np.linspace(0.005, 0.01, 12), axis=0)
    case = create_convolution().replace(weights=ax.Tensor(data, type))
    diagnosis = ax.diagnose(case, case.replace(weights=ax.Tensor(data.astype(int) - 9, type)).run())
    assert diagnosis.sentence.startswith("Explained: the weights' offset was 9, not 0")


def test_offset_omitted_in_dot_product_tail_is_identified():
    x, weights = create_codes((6, 22)), create_codes((9, 22), 1)
    case = ax.fully_connected(x, weights)
    rows = x.data - np.where(np.arange(22) < 20, x.offset, 0)
    sums = rows @ (weights.data.astype(int) - weights.offset).T
    observed = convert_to_codes(case, np.rint(sums * x.scale * weights.scale / case.output.scale))
    assert "the input's offset was left out in the last 2" in ax.diagnose(case, observed).sentence
