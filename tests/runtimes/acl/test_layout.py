"""reshape, pad and concatenate."""

import numpy as np
import pytest

import acl_explore as ax

ROW = ax.Tensor([[1, 2, 3]], ax.QASYMM8(0.5, 2))


def test_padding_value_defaults_to_offset():
    assert ax.pad(ROW, [(0, 0), (1, 1)]).run().data.tolist() == [[2, 1, 2, 3, 2]]
    assert ax.pad(ROW, [(0, 0), (1, 0)], 9).reference().tolist() == [[3.5, -0.5, 0, 0.5]]


def test_requantized_input_supports_trace_analysis_and_what_if():
    case = ax.concatenate([ROW, ax.Tensor([[3, 255]], ax.QASYMM8(0.75, 0))], ROW.type)
    assert case.run().data.tolist() == [[1, 2, 3, 7, 255]]
    assert case.run(ax.what_if(rounding="TO_ZERO"))[0, 3] == 6
    assert case.analyse().saturated_high == 1
    assert [detail.value for detail in case.trace(3)[0].details] == [3, 3, 2.25, 4.5, 5, 7]


def test_requantized_batch_with_long_rows_is_not_modelled():
    inputs = [ax.Tensor(np.ones((1, 1, 1, 32)), ax.QASYMM8(scale)) for scale in (1, 2)]
    with pytest.raises(ax.NotModelled, match="unwritten"):
        ax.concatenate(inputs, inputs[0].type, axis=0).run()


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (ax.reshape(ROW, (2, -1)), "3 elements, which does not match the shape (2, -1)"),
        (ax.reshape(ROW, (-1, -1)), "does not match the shape"),
        (ax.pad(ROW, [(1, 1)]), "padding has 1 pairs"),
        (ax.pad(ROW, [(0, 0), (1, 1)], 300), "code is 300, outside the range of QASYMM8"),
        (ax.concatenate([ROW, ROW], axis=2), "has no axis 2"),
        (ax.concatenate([ROW, ax.Tensor([[1]], ROW.type)], axis=0), "x1 has shape (1, 1)"),
    ],
)
def test_invalid_shapes_are_reported(case, reason):
    assert reason in " ".join(case.validate())
