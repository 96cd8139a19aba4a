"""The rules and known bugs in docs/runtimes/acl-operators.md."""

import numpy as np
import pytest

import acl_explore as ax

IMAGE = ax.Tensor(np.arange(8).reshape(1, 2, 2, 2), ax.QASYMM8(1))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (ax.transpose_conv2d(IMAGE, IMAGE, activation="RELU"), "no activation is fused"),
        (ax.transpose_conv2d(IMAGE, IMAGE, stride=3, padding=2), "narrower than the kernel"),
        (ax.matmul(IMAGE, ax.Tensor(np.ones((2, 2)), IMAGE.type)), "no batch axis is broadcast"),
        (ax.reduce_sum(IMAGE, (1, 2)), "one axis"),
        (ax.arg_max(IMAGE, 0), "leading ones"),
        (ax.resize_nearest(IMAGE, 3, align_corners=True, half_pixel_centers=True), "not both"),
        (ax.gather(IMAGE, [[0]], 1, batch_dims=1), "batch_dims is 0"),
    ],
)
def test_rejection_names_its_cause(case, message):
    assert message in " ".join(case.validate())


def test_signed_sum_saturates_in_scalar_tail():
    case = ax.reduce_sum(ax.Tensor(np.zeros((2, 17)), ax.QASYMM8_SIGNED(1, -1)), 0)
    case = case.replace(out=case.inputs["x"].type)
    assert case.run().data.tolist() == [1] * 16 + [-128]
    assert "unsigned" in case.run().faults[0]
    assert case.run("acl-reference").data.tolist() == [1] * 17


def test_nearest_resize_ignores_output_scale_only_on_neon():
    case = ax.resize_nearest(IMAGE, 1, ax.QASYMM8(0.5))
    assert case.run().data.ravel().tolist() == [0, 1] and case.run().faults
    assert case.run("acl-reference").data.ravel().tolist() == [0, 2]


def test_maximum_of_nan_is_not_modelled():
    with pytest.raises(ax.NotModelled, match="NaN"):
        ax.reduce_max(np.float32([[1, np.nan], [2, 3]])).run()


def test_signed_maximum_truncates_only_in_neon_vector_body():
    x = ax.Tensor(np.full(17, -90), ax.QASYMM8_SIGNED(1, -100))
    case = ax.maximum(x, x)
    assert case.run().data.tolist() == [-89] * 16 + [-90] and case.run().faults
    assert case.run("acl-neon:neoverse-n2").data.tolist() == [-90] * 17


def test_vector_rsqrt_of_zero_is_nan():
    result = ax.rsqrt(np.zeros(5, np.float32)).run()
    assert np.isnan(result[:4]).all() and result[4] == np.inf and result.faults
