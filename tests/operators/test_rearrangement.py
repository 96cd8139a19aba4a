"""The rearrangement operators, and the .tflite operators that map onto them."""

import numpy as np
import pytest

import acl_explore as ax
from tests.support.fuzzing import assert_no_mismatch
from tests.support.oracle.litert import skip_unless_available
from tests.support.suites.rearrangement import SUITE

X = ax.Tensor(np.arange(24).reshape(2, 3, 4), ax.QASYMM8(0.5, 7))


@pytest.mark.parametrize(
    "target", ["litert-reference", "litert-x86", "xnnpack-x86", "xnnpack-arm64"]
)
def test_random_cases_equal_real_library(target):
    skip_unless_available(target)
    assert_no_mismatch(SUITE, target, 90)


def test_trace_names_source_element():
    assert "x[1, 2, 3]" in repr(ax.transpose(X).trace((3, 2, 1)))


def test_batch_to_space_inverts_space_to_batch():
    x = ax.sample("normal", (2, 5, 7, 3), ax.QASYMM8)
    padding = (1, 0), (1, 1)
    blocks = ax.space_to_batch(x, (2, 3), padding).run()
    assert blocks[0, 0, 0, 0] == x.offset
    assert ax.batch_to_space(blocks, (2, 3), padding).run() == x


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (ax.transpose(X, (0, 0, 1)), "permutation"),
        (ax.strided_slice(X, np.s_[:, 3:]), "no element of x along axis 1"),
        (ax.tile(X, (2, 2)), "have 2 axes"),
        (ax.gather(X, [0], 3), "have an axis 3"),
        (ax.gather(X, [2]), r"indices\[0\] is 2; it should be from 0 to 1"),
        (ax.gather_nd(X, [[0, -1]]), r"indices\[0, 1\] is -1; it should be from 0 to 2"),
        (ax.space_to_depth(np.ones((1, 3, 4, 1))), "multiples of block_size"),
    ],
)
def test_invalid_case_names_cause(case, message):
    with pytest.raises(ValueError, match=message):
        case.run("litert-reference")


@pytest.mark.parametrize("axis", [2, -1])
def test_concatenate_of_many_short_rows_matches_numpy(axis):
    rng = np.random.default_rng(0)
    arrays = [rng.integers(0, 256, (50, 60, n), np.uint8) for n in (3, 1, 72, 300)]
    case = ax.concatenate([ax.Tensor(x, ax.QASYMM8(0.1, 3)) for x in arrays], axis=axis)
    np.testing.assert_array_equal(case.run().data, np.concatenate(arrays, axis), strict=True)
