"""ACL's fixed weight formats, and bfloat16."""

import numpy as np
import pytest

from acl_explore.core.types.weight_formats import NAMES, WeightFormat, to_bfloat16
from tests.support.oracle.acl import IS_BUILT, Oracle


@pytest.mark.parametrize("shape", [(7, 11), (9, 2, 3, 5)])
def test_restore_inverts_reorder(shape):
    weights = to_bfloat16(np.random.default_rng(0).normal(size=shape))
    for format in map(WeightFormat, NAMES):
        stored, sources = format.reorder(weights), format.sources(shape)
        assert np.array_equal(format.restore(stored.ravel(), shape), weights)
        assert np.array_equal(stored, np.where(sources < 0, 0, weights.ravel()[sources]))


def test_reorder_nests_input_blocks_in_output_groups():
    stored = WeightFormat("ohwio4i2").reorder(np.arange(1, 10).reshape(3, 3))
    assert stored.ravel().tolist() == [1, 2, 4, 5, 7, 8, 0, 0, 3, 0, 6, 0, 9, 0, 0, 0]


def test_invalid_input_names_cause():
    with pytest.raises(ValueError, match="OHWIo3"):
        WeightFormat("OHWIo3")
    with pytest.raises(ValueError, match=r"stored has 9 elements.*take 12"):
        WeightFormat("OHWIo4").restore(np.zeros(9), (3, 3))


def test_bfloat16_rounds_ties_to_even():
    values = [1 + 2**-8, 1 + 3 * 2**-8, -(1 + 2**-8 + 2**-20), 3.4e38, np.nan]
    expected = [1, 1 + 2**-6, -(1 + 2**-7), np.inf, np.nan]
    assert np.array_equal(to_bfloat16(values), expected, equal_nan=True)


@pytest.mark.skipif(not IS_BUILT, reason="needs tests/support/oracle/build.sh")
@pytest.mark.parametrize(
    ("name", "runtime"),
    [("OHWIo4", "acl-neon"), ("OHWIo4i4_bf16", "acl-neon"), ("OHWIo8", "acl-reference")],
)
def test_reorder_equals_real_library(name, runtime):
    weights, format = np.random.default_rng(0).normal(size=(7, 12)).astype("f4"), WeightFormat(name)
    output = {"dtype": "U16" if format.bfloat16 else "F32", "shape": [8, 12]}
    spec = {"op": "reorder", "inputs": {"x": {"dtype": "F32"}}, "output": output}
    with Oracle("max") as acl:  # a core with BFCVT
        arrays = {"x": weights.T.reshape(weights.shape)}
        stored = acl.run(spec | {"attrs": {"weight_format": name}}, arrays, runtime)
    if format.bfloat16:
        stored = (stored.astype("u4") << 16).view("f4")
    assert np.array_equal(stored.ravel(), format.reorder(weights).ravel())
