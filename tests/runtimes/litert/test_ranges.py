"""Subnormal, very large and signed-zero floats."""

import numpy as np
import pytest

import acl_explore as ax
from tests.support.fuzzing import assert_no_mismatch
from tests.support.oracle.litert import KERNELS, skip_unless_available
from tests.support.recorded import have_same_bits
from tests.support.suites.litert_ranges import SUITE

SUBNORMAL, LARGEST = np.float32([2.0**-140]), np.finfo(np.float32).max
# A case, and its output on LiteRT's own kernels and on XNNPACK.
EXAMPLES = {
    "subnormal sum": (ax.add(SUBNORMAL, SUBNORMAL), 2.0**-139, 0),
    "overflow": (ax.add(np.float32([LARGEST]), np.float32([LARGEST])), LARGEST, np.inf),
    "negated zero": (ax.negate(np.float32([0])), -0.0, 0),
    "RELU of -0": (ax.activation(np.float32([-0.0]), "RELU"), -0.0, -0.0),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_matches_library_output(name):
    case, *expected = EXAMPLES[name]
    outputs = [case.run(f"{library}-x86:haswell").data[0] for library in ("litert", "xnnpack")]
    assert have_same_bits(np.array(outputs), np.float32(expected))


@pytest.mark.parametrize("target", ["litert-reference", "xnnpack-x86", "tflite-micro"])
def test_arg_max_compares_subnormals(target):
    assert ax.arg_max(np.float32([0, *SUBNORMAL]), 0).run(target).data == 1


@pytest.mark.parametrize(
    "case",
    [
        ax.activation(np.float32([1e27]), "LOGISTIC"),
        ax.sqrt(np.float32([1e38])),
        ax.rsqrt(np.float32([0])),
        ax.output_stage(np.int32([[-(2**30)]]), 5.0, out=ax.QASYMM8_SIGNED(1, -36)),
    ],
    ids=lambda case: case.op,
)
def test_input_outside_avx512_kernel_domain_is_not_modelled(case):
    with pytest.raises(ax.NotModelled):
        case.run("xnnpack-x86:cascadelake")


@pytest.mark.parametrize("target", KERNELS)
def test_fresh_cases_match_library(target):
    skip_unless_available(target)
    assert_no_mismatch(SUITE, target, 6 * len(SUITE.generators))
