"""ACL's pooling, mean, softmax and activations, on examples that can be checked by hand."""

import numpy as np
import pytest

import acl_explore as ax

UNIT_TYPE = ax.QASYMM8(1.0)


def create_image(rows, tensor_type=UNIT_TYPE, channels=1):
    return ax.Tensor(np.repeat(np.array(rows)[None, :, :, None], channels, 3), tensor_type)


def test_average_of_two_rounds_down_and_of_four_up():
    assert ax.pool2d(create_image([[1, 2]]), size=(1, 2)).run().data.item() == 1
    assert ax.pool2d(create_image([[1, 2], [1, 2]])).run().data.item() == 2


def test_requantizing_maximum_has_three_paths_in_24_11():
    case = ax.pool2d(create_image([[5]], channels=25), "MAX", 1, ax.QASYMM8(2.0, 3))  # 2.5 + 3
    runtime = "acl-neon@24.11"
    assert case.run(runtime).data.ravel().tolist() == [5] * 16 + [6] * 8 + [6]
    parts = [case.trace(channel, runtime).part for channel in (0, 16, 24)]
    assert parts == ["vector body", "shorter vector", "scalar tail"]


def test_mean_rounds_after_each_axis():
    x = create_image([[0, 1, 1], [0, 1, 0], [1, 0, 0]])
    column_pattern = create_image([[1, 1, 0], [1, 1, 0], [0, 0, 0]])
    assert ax.mean(x).run().data.item() == 0
    assert ax.mean(column_pattern).run().data.item() == 1  # 4/9, from the column means (1, 1, 0)
    assert ax.mean(column_pattern).run(ax.what_if(rounding="FLOOR")).data.item() == 0


@pytest.mark.parametrize("runtime", ["acl-neon", "acl-reference"])
def test_trace_shows_window_and_padding(runtime):
    case = ax.pool2d(create_image([[1, 2], [3, 4]]), size=3, stride=1, padding="same")
    window, *_, count = case.trace((0, 0, 1, 0), runtime)[0].details
    assert window.value.tolist() == [[0, 0, 0], [1, 2, 0], [3, 4, 0]]
    assert (window.padding == (window.value == 0)).all()
    assert count.value == 4


def test_mean_trace_shows_inputs_and_first_pass():
    inputs, first = ax.mean(create_image([[1, 2], [3, 6]])).trace(0)[0].details
    assert inputs.value.tolist() == [[1, 2], [3, 6]]
    assert first.value.tolist() == [2, 4]


def test_lookup_table_activation_traces_each_step():
    case = ax.activation(ax.Tensor(np.arange(8192) % 256, ax.QASYMM8(0.05, 128)), "LOGISTIC")
    steps = {step.name: step.value for step in case.trace(128)}
    assert (steps["exp"], steps["reciprocal"]) == (1, 0.5)
    assert case.run()[:256].tolist() == [case.trace(i)[-1].value for i in range(256)]


def test_relu_is_not_counted_as_clipping():
    x = ax.Tensor(np.arange(256), ax.QASYMM8(0.1, 128))
    assert ax.activation(x, "RELU6", ax.QASYMM8(0.025)).analyse().saturated == 0
    assert ax.activation(x, "RELU", ax.QASYMM8(0.025)).analyse().saturated_high == 64


def test_signed_softmax_bug_is_reported_only_when_triggered():
    row = [127] + [-128] * 15
    affected_case = ax.softmax(ax.Tensor(row, ax.QASYMM8_SIGNED(0.02)))
    assert affected_case.run().faults
    assert affected_case.run()[0] < affected_case.run("acl-reference")[0] - 100
    assert not ax.softmax(ax.Tensor(row, ax.QASYMM8_SIGNED(1.0))).run().faults


def test_unpooling_fills_with_the_code_zero_on_neon():
    pooling = ax.pool2d(create_image([[11, 14], [13, 12]], ax.QASYMM8(1.0, 10)), "MAX")
    case = ax.max_unpool(pooling.run(), ax.max_indices(pooling))
    assert case.run().data.ravel().tolist() == [0, 14, 0, 0]
    assert "code 0" in case.run().faults[0]
    assert case.run("acl-reference").data.ravel().tolist() == [10, 14, 10, 10]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (ax.pool2d(create_image([[1]]), size=2), "at least 2×2"),
        (ax.pool2d(ax.Tensor([1], UNIT_TYPE)), "4 dimensions"),
        (
            ax.pool2d(create_image([[1]]), size=2, padding=1, exclude_padding=False),
            "exclude_padding=True",
        ),
        (ax.mean(create_image([[1, 2]])), "axes=(2,)"),
        (ax.mean(create_image([[1, 2]]), 4), "an axis 4"),
        (ax.softmax(create_image([[1]]), UNIT_TYPE), "1/256"),
        (ax.max_unpool(create_image([[1, 2]]), [0, 1]), "x's shape"),
    ],
)
def test_rejection_names_its_cause(case, message):
    assert message in " ".join(case.validate())


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (ax.pool2d(create_image([[1]]), size=2, padding=3), "outside the tensor"),
        (ax.mean(create_image([[1, 2]]), (2, -2)), "at most once"),
        (ax.mean(ax.Tensor([1, 2], UNIT_TYPE), 0, ax.F32), "no kernel"),
        (ax.activation(ax.Tensor([1], ax.QSYMM16(1.0)), "HARD_SWISH"), "then fails"),
    ],
)
def test_accepted_case_that_acl_cannot_run_is_not_modelled(case, message):
    assert not case.validate()
    with pytest.raises(ax.NotModelled, match=message):
        case.run()


def test_offset_overflow_reorders_reference_values():
    wrapping_type = ax.QASYMM8_SIGNED(1.0, -(2**31))  # −1 dequantises to 2^31, 0 to −2^31
    assert ax.softmax(ax.Tensor([-1, 0], wrapping_type)).run("acl-reference")[0] == 127
    pooling = ax.pool2d(
        create_image([[-1, 0]], wrapping_type), "MAX", (1, 2), ax.QASYMM8_SIGNED(2.0**26)
    )
    assert pooling.run("acl-reference").data.item() == 32


@pytest.mark.parametrize("runtime", ["acl-neon", "acl-reference"])
def test_mean_reports_saturated_intermediate(runtime):
    x = ax.Tensor(np.tile([[0, 200]], (2, 1)).reshape(1, 2, 2, 1).repeat(2, 3), ax.QASYMM8(1))
    narrow, wide = (ax.mean(x, out=ax.QASYMM8(scale)).run(runtime) for scale in (0.5, 1))
    assert (narrow.real.max(), len(narrow.faults)) == (64, 1)  # the mean is 100, which would fit
    assert (wide.real.max(), wide.faults) == (100, [])


@pytest.mark.parametrize("index", [4, -1])
def test_out_of_range_unpooling_index_is_clamped_only_in_53_2(index):
    case = ax.max_unpool(create_image([[7]]), [[[[index]]]])
    assert case.run().data.ravel().tolist() == [0, 0, 0, 7]
    assert "last index" in case.run().faults[0]
    with pytest.raises(ax.NotModelled, match=rf"indices\[0, 0, 0, 0\] is {index}"):
        case.run("acl-neon@24.11")
