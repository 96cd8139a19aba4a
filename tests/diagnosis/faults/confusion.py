"""How often the first finding is the true cause.

python -m tests.diagnosis.faults.confusion [rounds] [first seed] [1 for the NumPy kernel only]

Bugs are injected with the real ACL and LiteRT where their oracles are built, and with NumPy.
"""

import sys
from collections import Counter
from contextlib import ExitStack
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

import acl_explore as ax
from acl_explore.core.io.case_file import from_spec
from acl_explore.core.text_formatting import format_text_table
from acl_explore.diagnosis.causes.registry import CAUSES
from tests.diagnosis.faults.case_specs import FLOAT_OPERATORS, OPERATORS, generate_case_spec
from tests.diagnosis.faults.injectors import INJECTORS
from tests.diagnosis.faults.numpy_kernel import compute_output
from tests.support.oracle import acl, litert
from tests.support.random_choices import choose_option


class Trial(NamedTuple):
    cause: str
    description: str
    case: ax.Case
    observed: np.ndarray
    runtime: str


class UnsupportedCase(Exception):
    pass


def create_numpy_kernel(rng):
    rounding = choose_option(rng, "even", "away", "up", "float32", "twice")
    return f"NumPy ({rounding})", "acl-neon", partial(compute_output, rounding=rounding)


def open_real_libraries(stack):
    """Yield a function like `create_numpy_kernel` for each installed library."""

    def create_factory(query, runtime):
        def run(case_spec, **options):
            try:
                if not options and isinstance(out := query(case_spec, runtime), np.ndarray):
                    return out
            except (acl.Invalid, acl.Skipped, ValueError) as error:
                raise UnsupportedCase from error
            raise UnsupportedCase

        return lambda rng: (runtime, runtime, run)

    if acl.IS_BUILT:
        oracle = stack.enter_context(acl.Oracle())
        yield create_factory(lambda case_spec, runtime: oracle.run(*case_spec), "acl-neon@24.11")
    if litert.is_available("litert-x86"):
        litert_oracle = stack.enter_context(litert.Oracle())
        yield create_factory(
            lambda case_spec, runtime: litert_oracle.query(from_spec(*case_spec, ax.Case), runtime),
            "litert-x86",
        )


def create_trial(rng, cause, op, size, kernel_factory):
    """Return a trial whose bug changes the output; None if this draw gives none."""
    floats = op in FLOAT_OPERATORS and (cause == "precision" or rng.random() < 0.1)
    if cause == "precision" and not floats:
        return None
    case_spec, inject = (
        generate_case_spec(rng, op, size, floats),
        choose_option(rng, *INJECTORS[cause]),
    )
    name, runtime, run = kernel_factory(rng)
    case = from_spec(*case_spec, ax.Case)
    try:
        expected = case.run(runtime)
        if cause == "noise":  # on top of another kernel's rounding, a finding would be correct
            run = lambda case_spec: expected.data  # noqa: E731
        observed = inject(case_spec, run, rng)
        bug_free = expected.data if cause == "rounding" else run(case_spec)
    except UnsupportedCase, ax.Rejected, ax.NotModelled, KeyError:
        return None
    if observed is None or expected.faults:
        return None
    if observed.size == bug_free.size:
        errors = np.abs(observed.ravel().astype(float) - bug_free.ravel()) > expected.bound.ravel()
        if errors.sum() < (1 if cause == "noise" else 3):
            return None
    return Trial(cause, f"{inject.__name__} on {name}, {size}", case, observed, runtime)


def generate_trials(rng, sizes, kernel_factories):
    for cause, op, size, kernel_factory in product(INJECTORS, OPERATORS, sizes, kernel_factories):
        attempts = (create_trial(rng, cause, op, size, kernel_factory) for _ in range(4))
        if trial := next(filter(None, attempts), None):
            yield trial


def find_first_cause(trial):
    diagnosis = ax.diagnose(trial.case, trial.observed, trial.runtime)
    return (diagnosis.findings[0].cause if diagnosis.findings else "noise"), diagnosis


def main(rounds=1, first_seed=0, is_numpy_only=False):
    table, verdicts = Counter(), Counter()
    with ExitStack() as stack:
        kernel_factories = [create_numpy_kernel]
        kernel_factories += () if is_numpy_only else open_real_libraries(stack)
        for seed in range(first_seed, first_seed + rounds):
            for trial in generate_trials(
                np.random.default_rng(seed), ("small", "medium", "large"), kernel_factories
            ):
                cause, diagnosis = find_first_cause(trial)
                table[trial.cause, cause] += 1
                if cause != trial.cause:
                    print(f"{trial.description}, {trial.case.op}: {diagnosis.sentence}")
                verdicts[diagnosis.verdict] += trial.cause != "noise"
    rows, names = [], [*CAUSES, "noise"]
    for actual in INJECTORS:
        total = sum(table[actual, reported] for reported in names)
        others = [f"{g} {n}" for g in names if g != actual and (n := table[actual, g])]
        rows.append(
            (actual, total, table[actual, actual], ", ".join(others).replace("noise", "none"))
        )
    print(format_text_table(rows, ("true cause", "trials", "correct", "first finding, when wrong")))
    total, correct_count = (sum(row[i] for row in rows if row[0] != "noise") for i in (1, 2))
    print(f"{correct_count:,} of {total:,} bugs ({correct_count / total:.1%})")
    print(f"verdicts: {dict(verdicts)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
