"""`check` rejects incorrect answers, and names the mistake."""

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.exercises.catalogue import EXERCISES


def check_as(name, function):
    def answer(*arguments):
        return function(*arguments)

    answer.__name__ = name
    return ax.exercises.check(answer)


@pytest.mark.parametrize("name", EXERCISES)
def test_each_mistake_gets_its_own_hint(name):
    exercise = EXERCISES[name]
    assert check_as(name, exercise.solution) and exercise.mistakes
    for hint, mistake in exercise.mistakes.items():
        result = check_as(name, mistake)
        assert not result and dict(result.details)["hint"] == hint


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("shift_half_up", lambda x, n: (x + 2) >> n),
        ("to_codes", lambda x, scale, offset: np.clip(np.round(x * 2) + offset, 0, 255)),
        ("to_dhwio", lambda w: np.arange(720).reshape(2, 3, 4, 5, 6).transpose(2, 3, 4, 1, 0)),
    ],
)
def test_answer_that_fits_only_the_examples_gets_the_general_hint(name, answer):
    assert ax.exercises.check(answer, EXERCISES[name].generate_trials()[:1])
    assert dict(check_as(name, answer).details)["hint"] == EXERCISES[name].hint


def test_placeholders_are_not_attempts():
    def raise_not_implemented(x):
        raise NotImplementedError

    for placeholder in (raise_not_implemented, lambda x: ...):
        result = check_as("wrap_int8", placeholder)
        assert not result and "not attempted" in str(result)


def test_integer_beside_a_float_has_no_tolerance():
    trials = [ax.exercises.Trial((), (0.5, 10**9), "")]
    assert ax.exercises.check(lambda: (0.5000001, 10**9), trials)
    assert not ax.exercises.check(lambda: (0.5, 10**9 + 1), trials)


@pytest.mark.parametrize(
    ("answer", "expected_text"),
    [
        (lambda x: None, "is the return missing"),
        (lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda x: "two", "'two'"),
        (lambda x: 2, "the shape should be (2,)"),
        (lambda x: [[1], [2, 3]], "[[1], [2, 3]]"),
        (lambda x: x + 1.0000001, "fails trial 1 of 1"),
        (lambda x: x * np.nan, "nan"),
    ],
)
def test_invalid_answer_is_reported_and_not_raised(answer, expected_text):
    result = ax.exercises.check(answer, [ax.exercises.Trial((np.array([1, 2]),), [2, 3], "Add 1.")])
    assert not result and expected_text in str(result)


@pytest.mark.parametrize(
    ("name", "answer", "expected_text"),
    [
        ("to_codes", lambda real, scale, offset: round(real / scale), "np.round"),
        ("to_codes", lambda real, scale, offset: int(real / scale), "np.round"),
        ("to_codes", lambda x, s, offset: np.round(x / s).clip(0, 255) + offset, "before you clip"),
        ("wrap_int8", lambda x: x - 256 if x > 127 else x, "np.where"),
        ("wrap_int8", lambda x: x % 256, "(np.array([0, 127, -128]))"),
        ("choose_type", lambda low, high: (np.float64(0.5), np.int32(0)), "(0.5, 0)"),
        ("sqnr", lambda exact, approximate: exact, "it should be one number"),
        ("board_1", lambda case: case, "is the .run() missing?"),
        ("board_1", lambda case: case.replace(overflow="WRAP").run(), "ignores its own overflow"),
    ],
)
def test_report_names_the_mistake(name, answer, expected_text):
    assert expected_text in str(check_as(name, answer))


def test_check_rejects_non_callable_and_unknown_function():
    with pytest.raises(ValueError, match="function must be callable"):
        ax.exercises.check(3)
    with pytest.raises(ValueError, match="to_codes"):
        ax.exercises.check(len)


@pytest.mark.parametrize(
    ("number", "causes"), [(1, {"overflow"}), (2, {"layout"}), (3, {"offset", "rounding"})]
)
def test_diagnoser_explains_each_faulty_case(number, causes):
    diagnosis = ax.diagnose(ax.exercises.mystery(number))
    assert diagnosis.verdict == "explained"
    assert {finding.cause for finding in diagnosis.findings if finding.role == "and"} == causes
