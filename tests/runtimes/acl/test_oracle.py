"""Fresh cases against the real ACL 24.11."""

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.core.io.case_file import to_spec
from tests.support.fuzzing import assert_no_mismatch
from tests.support.oracle.acl import IS_BUILT, Oracle
from tests.support.suites import acl, acl_operators

pytestmark = pytest.mark.skipif(not IS_BUILT, reason="needs tests/support/oracle/build.sh")


@pytest.mark.parametrize("target", ["acl-neon@24.11:cortex-a76", "acl-reference@24.11"])
@pytest.mark.parametrize("module", [acl, acl_operators], ids=lambda module: module.__name__)
def test_fresh_cases_match(module, target):
    case_count = 20 * len(module.SUITE.generators)
    assert_no_mismatch(module.SUITE, target, case_count, seed=101)


@pytest.mark.parametrize(
    ("x_shape", "weight_shape", "padding"),
    [((1, 27, 27, 48), (128, 5, 5, 48), 2), ((1, 1900, 1900, 3), (1, 8, 8, 3), 0)],
)
def test_special_cases_of_method_selection(x_shape, weight_shape, padding):
    x, weights = (ax.Tensor(np.zeros(s, np.uint8), ax.QASYMM8(1)) for s in (x_shape, weight_shape))
    case = ax.conv2d(x, weights, out=x.type, padding=padding)
    with Oracle() as oracle:
        method_name = oracle.get_method_name(to_spec(case), case.arrays)
    assert case.recipe("acl-neon@24.11").kernel == acl.KERNEL_NAMES[method_name]
