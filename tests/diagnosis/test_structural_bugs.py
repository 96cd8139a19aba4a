import re

import numpy as np
import pytest

import acl_explore as ax
from tests.diagnosis.cases import create_codes, create_convolution, get_outcome
from tests.diagnosis.faults.more_structural_bugs import MORE_DEVELOPMENT_BUGS
from tests.diagnosis.faults.structural_accuracy import classify_diagnosis, diagnose_bug
from tests.diagnosis.faults.structural_bugs import DEVELOPMENT_BUGS


@pytest.mark.parametrize("name", DEVELOPMENT_BUGS)
def test_structural_bug_is_explained(name):
    diagnosis = diagnose_bug(name, DEVELOPMENT_BUGS[name], seed=0)
    assert diagnosis.verdict == "explained"
    assert any(re.search(DEVELOPMENT_BUGS[name].phrase, f.text) for f in diagnosis.findings)
    assert diagnosis.findings[0].cause != "capture"


@pytest.mark.parametrize(
    "name",
    [
        "reduction loop runs one past the end",
        "bounds check excludes the last input row",
        "input pointer not advanced for each kernel row",
        "weight lanes in an arbitrary order",
        "output channels in an arbitrary order",
        "multipliers swapped in pairs",
        "2-D tiles without a halo",
        "mean accumulator not reset between batch items",
        "softmax sum omits the last element",
        "max pool skips the first tap",
    ],
)
def test_further_structural_bug_is_explained(name):
    bug = MORE_DEVELOPMENT_BUGS[name]
    assert classify_diagnosis(bug, diagnose_bug(name, bug, seed=0)) == "explained"


@pytest.mark.parametrize(
    "name",
    [
        "last kernel row skipped",
        "filter pointer not advanced",
        "row tiles without a halo",
        "accumulator not reset between channels",
        "one corrupt weight",
        "output bit stuck at 1",
        "dilation ignored",
    ],
)
def test_smallest_case_reopens_with_same_cause(name):
    diagnosis = diagnose_bug(name, DEVELOPMENT_BUGS[name], seed=0)
    reopened = ax.diagnose(diagnosis.smallest.case)
    assert get_outcome(reopened) == get_outcome(diagnosis)
    assert reopened.compared < diagnosis.compared / 4


def test_arbitrary_weights_are_solved_for():
    case = create_convolution(16)
    weights = case.arrays["weights"].copy()
    weights[3, 1] ^= np.random.default_rng(0).integers(16, 256, (3, 5), np.uint8)
    observed = case.replace(weights=ax.Tensor(weights, case.inputs["weights"].type)).run()
    sentence = ax.diagnose(case, observed).sentence
    assert "of the 540 weights in effect had other values" in sentence
    assert "output channel 3 of 12 and kernel row 1 of 3" in sentence


def test_unexplained_region_is_located_and_not_called_stale():
    case = create_convolution()
    observed = case.run().data.copy()
    observed[0, 6:] = case.replace(x=create_codes((1, 9, 9, 5), 7)).run().data[0, 6:]
    diagnosis = ax.diagnose(case, observed)
    assert (diagnosis.verdict, diagnosis.findings) == ("unexplained", [])
    assert diagnosis.location.startswith("rows 6 to 8 of 9")
