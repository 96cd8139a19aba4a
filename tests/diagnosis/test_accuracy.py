import functools

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.diagnosis.causes.registry import CAUSES
from tests.diagnosis.faults import confusion
from tests.diagnosis.faults.case_specs import OPERATORS
from tests.diagnosis.faults.injectors import INJECTORS

LISTED_CAUSES = sorted(INJECTORS.keys() - {"noise"})


def test_every_numeric_cause_has_an_injector():
    numeric_causes = {name for name, cause in CAUSES.items() if not cause.is_structural}
    assert set(LISTED_CAUSES) == numeric_causes - {"convention"}  # see test_conventions.py


@functools.cache
def diagnose_trials(cause):
    rng = np.random.default_rng(sorted(INJECTORS).index(cause))
    draws = (
        confusion.create_trial(rng, cause, op, "medium", confusion.create_numpy_kernel)
        for op in OPERATORS * 2
    )
    return [confusion.find_first_cause(trial)[0] for trial in draws if trial]


@pytest.mark.parametrize("cause", LISTED_CAUSES)
def test_injected_bugs_are_identified(cause):
    assert diagnose_trials(cause).count(cause) > len(diagnose_trials(cause)) * 0.7


def test_first_finding_is_correct_for_95_percent():
    correct_count = sum(diagnose_trials(cause).count(cause) for cause in LISTED_CAUSES)
    assert correct_count >= 0.95 * sum(len(diagnose_trials(cause)) for cause in LISTED_CAUSES)


@pytest.mark.parametrize("size", ["small", "medium"])
def test_noise_is_unexplained(size):
    rng = np.random.default_rng(5)
    for op in OPERATORS * 2:
        if trial := confusion.create_trial(rng, "noise", op, size, confusion.create_numpy_kernel):
            diagnosis = ax.diagnose(trial.case, trial.observed)
            assert (diagnosis.verdict, diagnosis.findings) == ("unexplained", [])
