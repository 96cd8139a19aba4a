"""The analyses and samples behind the views."""

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.core.analysis.accumulator import compute_headroom, count_signed_bits
from acl_explore.core.analysis.differences import ArrayDifference
from acl_explore.core.analysis.distributions import (
    compute_channel_errors,
    compute_histogram,
    compute_staircase,
)
from acl_explore.operators.examples import build_example


def test_accumulator_bits():
    assert count_signed_bits(np.array([0, -1, 1, 127, -128, 128, 2**31])).tolist() == [
        1,
        1,
        2,
        8,
        8,
        9,
        33,
    ]
    case, _ = build_example("conv2d")
    headroom = compute_headroom(case, case.recipe())
    assert headroom.sums[0, 0, 7, 3] == case.trace((0, 0, 7, 3))[0].value
    assert headroom.bits.max() <= headroom.worst_case

    x = ax.Tensor(np.full((1, 40_000), 255), ax.QASYMM8(1))
    case = ax.fully_connected(x, x, out=ax.QASYMM8(1e8))
    headroom = compute_headroom(case, case.recipe("acl-reference"))
    assert (
        headroom.sums.item() == 40_000 * 255**2
        and headroom.bits.item() == headroom.worst_case == 33
    )


def test_error_per_channel():
    case = ax.quantize([[0.25, 1, 300], [0.25, 2, 1]], ax.QASYMM8(1))
    channels = compute_channel_errors(case.analyse())
    assert channels.bias.tolist() == [-0.25, 0, -22.5]
    assert channels.overflow_counts.tolist() == [0, 0, 1]
    assert channels.rms[2] == pytest.approx(45 / 2**0.5) and channels.sqnr[0] == 0
    grouped = compute_channel_errors(case.analyse(), max_count=2)
    assert grouped.group == 2 and grouped.bias.tolist() == [-0.125, -22.5]


def test_staircase_histogram_and_difference():
    x, y = compute_staircase(ax.QASYMM8(0.5, 1), -2, 0.6)
    assert list(zip(x, y, strict=True)) == [
        (-2, 0),
        (-0.25, 0),
        (-0.25, 1),
        (0.25, 1),
        (0.25, 2),
        (0.6, 2),
    ]
    assert compute_histogram(np.array([0, 1, 2, np.nan]), 0, 2, 2).shares.tolist() == [25, 50]
    assert ArrayDifference(np.uint8([0, 9]), np.uint8([255, 8])).values.tolist() == [255, -1]
    floats = ArrayDifference(np.array([np.nan, np.inf, 1]), np.array([np.nan, np.inf, np.nan]))
    assert (floats.count, floats.worst) == (1, (2,))


@pytest.mark.parametrize("shape", [(), (7,), (1, 8, 9, 3), (2, 3, 8, 9, 5)])
def test_sample_has_requested_shape(shape):
    assert ax.sample("cat", shape, ax.U8).shape == ax.sample("outliers", shape).shape == shape


def test_photo_sample_equals_photo():
    assert np.array_equal(ax.sample("cat", (1, 8, 9, 3), ax.U8).data[0], ax.photo("cat", (8, 9)))
