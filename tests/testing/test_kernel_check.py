import numpy as np
import pytest

import acl_explore as ax

RUNTIME = "litert-reference"


def check_convolution(kernel, **options):
    return ax.testing.check_kernel(kernel, "conv2d", RUNTIME, dtype="int8", count=200, **options)


def test_correct_kernel_passes():
    report = check_convolution(lambda case: case.run(RUNTIME).data.ravel())
    assert report.passed and report.minimal_case is report.diagnosis is None
    uncovered = {text for text, count in report.coverage.items() if not count}
    assert uncovered <= {"the zero point of weights ≠ 0"} and not report.shared_conditions


def test_conditional_bug_is_shrunk_and_explained():
    def drop_bias(case):
        return (case.replace(bias=None) if case.shape[-1] % 4 else case).run().data

    report = check_convolution(drop_bias)
    assert set(report.shared_conditions) == {"output channels % 4 ≠ 0", "there is a bias"}
    assert report.diagnosis.findings[0].cause == "bias"
    case = report.minimal_case
    assert sum(array.size for array in case.arrays.values()) <= 12
    assert not np.array_equal(drop_bias(case), case.run())
    assert ax.diagnose(case).differences


def test_rounding_bug_is_named():
    report = check_convolution(lambda case: case.run("xnnpack-x86").data)
    assert not report and "xnnpack-x86" in report.diagnosis.runtimes


@pytest.mark.parametrize(
    ("compute_output", "message"),
    [
        (lambda case: 1 // 0, "ZeroDivisionError"),
        (lambda case: None, "integers or floats"),
        (lambda case: case.run().data + 0.25, "expected codes"),
    ],
)
def test_exception_is_reported_as_failure(compute_output, message):
    def kernel(case):
        return case.run() if case.attrs["dilation"] == (1, 1) else compute_output(case)

    report = check_convolution(kernel)
    assert report.shared_conditions == ["dilation ≠ 1"] and report.diagnosis is None
    assert message in repr(report) and report.minimal_case.attrs["dilation"] != (1, 1)


def test_random_failures_share_no_condition():
    rng = np.random.default_rng(0)
    report = check_convolution(lambda case: case.run().data ^ (rng.random() < 0.1))
    assert len(report.failures) > 5 and not report.shared_conditions


def test_shrinking_respects_restrictions():
    report = check_convolution(lambda case: case.run().data ^ 1, shapes={"x": (1, None, None, 8)})
    assert report.minimal_case.inputs["x"].shape[-1] == 8


@pytest.mark.parametrize("rounding", ["TO_NEAREST_EVEN", "TO_NEAREST_AWAY"])
def test_wrong_tie_rule_in_a_right_shift_is_found(rounding):
    report = ax.testing.check_kernel(
        lambda case: case.run(ax.what_if("acl-neon", rounding=rounding)).data,
        "output_stage",
        "acl-neon",
        where=lambda case: np.max(case.attrs["multiplier"]) < 0.5,
    )
    assert len(report.failures) >= 10


def test_failures_vote_between_tie_rules_that_one_of_them_cannot_separate():
    def round_tail_to_even(case):
        x, output = case.arrays["x"].ravel(), case.run().data.ravel().copy()
        tail = np.s_[x.size // 16 * 16 :]
        codes = np.rint(x[tail] * case.attrs["multiplier"]) + case.output.offset
        output[tail] = codes.clip(-128, 127)
        return output

    options = {"bias": False, "multiplier": [0.3125, 0.25, 0.125, 0.1, 0.0123, 0.00001]}
    report = ax.testing.check_kernel(
        round_tail_to_even, "output_stage", "acl-neon", dtypes={"out": "int8"}, **options
    )
    assert "ties to even" in report.diagnosis.sentence
