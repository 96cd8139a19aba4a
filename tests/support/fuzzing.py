"""Compare the models with the real libraries on random cases.

    python -m tests.support.fuzzing SUITE [--targets ...] [--cases N] [--seed N] [--record]

SUITE names a module in `tests/support/suites`. The exit status is 1 if any case mismatches.
"""

import argparse
import pkgutil
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from enum import StrEnum
from importlib import import_module
from typing import NamedTuple

import numpy as np

import acl_explore as ax
from acl_explore.core.io.case_file import to_spec
from tests.support import recorded, suites


class Crash(NamedTuple):
    """An oracle's response when the library aborts. The model must not return an output."""

    message: str


class CheckedOutput(NamedTuple):
    """An oracle's output with a further check, such as of the kernel that the library selected.

    `check_recipe(recipe)` returns an error message or None. It is called if the outputs match.
    """

    output: np.ndarray
    check_recipe: Callable


# The library's output, its rejection message, or None if it cannot be queried for this case.
type Response = np.ndarray | str | CheckedOutput | Crash | None


def is_small_case(case, max_bytes=2500):
    """Return whether the compressed inputs plus one byte per output element fit `max_bytes`."""
    input_bytes = b"".join(array.tobytes() for array in case.arrays.values())
    return len(zlib.compress(input_bytes)) + np.prod(case.shape) < max_bytes


@dataclass(frozen=True)
class Suite:
    """What a library supplies to the driver.

    Attributes
    ----------
    generators
        For each kind of case, a function from a NumPy generator to a `Case`.
    targets
        The full names of the targets to compare.
    open_oracle
        A function from a target to a context manager, whose value maps a `Case` to a `Response`.
    is_available
        Whether this machine can run a target's oracle.
    is_recordable
        Whether `--record` stores a case.
    recording_name
        The file in tests/data that `--record` updates. Default: the suite's name.
    """

    generators: Mapping[str, Callable[[np.random.Generator], ax.Case]]
    targets: Sequence[str]
    open_oracle: Callable[[str], AbstractContextManager[Callable[[ax.Case], Response]]]
    is_available: Callable[[str], bool] = lambda target: True
    is_recordable: Callable[[ax.Case], bool] = is_small_case
    recording_name: str = ""


class Outcome(StrEnum):
    EXACT = "exact"
    BOUNDED = "bounded"
    REJECTED = "rejected"  # by both the model and the library
    NOT_MODELLED = "not modelled"
    CRASHED = "crashed"  # the library aborts, and the model returns no output
    NOT_QUERIED = "not queried"
    MISMATCH = "MISMATCH"


class Comparison(NamedTuple):
    """One case on one target. `generate_case(suite, kind, seed, index)` recreates the case."""

    kind: str
    index: int
    case: ax.Case
    target: str
    response: np.ndarray | str | Crash | None
    outcome: Outcome
    message: str = ""

    def __str__(self):
        case_text = " ".join(repr(self.case).split())
        return (
            f"{self.target}, {self.kind} {self.index}: {self.outcome} {self.message}\n  {case_text}"
        )


def generate_case(suite, kind, seed, index):
    """Return a case that depends only on `kind`, `seed` and `index`."""
    return suite.generators[kind](np.random.default_rng([seed, zlib.crc32(kind.encode()), index]))


def classify_response(case, target, response, compiled=False):
    """Return the `Outcome` of the model against an oracle's `response`, and a message."""
    if response is None:
        return Outcome.NOT_QUERIED, ""
    if isinstance(response, Crash):
        try:
            case.run(target)
        except ax.NotModelled, ax.Rejected:
            return Outcome.CRASHED, response.message
        return Outcome.MISMATCH, f"the model runs, but the library aborts: {response.message}"
    output, check_recipe = response if isinstance(response, CheckedOutput) else (response, None)
    try:
        message = recorded.describe_mismatch(case, target, output, compiled)
    except ax.NotModelled as error:
        return Outcome.NOT_MODELLED, str(error)
    if message := message or (check_recipe and check_recipe(case.recipe(target))):
        return Outcome.MISMATCH, message
    if isinstance(output, str):
        return Outcome.REJECTED, output
    return (Outcome.BOUNDED if case.recipe(target).bound else Outcome.EXACT), ""


def compare_cases(suite, targets, case_count, seed, kinds=None, compile_interval=0):
    """Yield a `Comparison` for each of `case_count` cases on each target.

    The kinds take turns. The compiled loop is also checked for every `compile_interval`-th case
    of each kind (0: never).
    """
    kinds = list(kinds or suite.generators)
    with ExitStack() as stack:
        oracles = {target: stack.enter_context(suite.open_oracle(target)) for target in targets}
        for case_index in range(case_count):
            index, kind_index = divmod(case_index, len(kinds))
            case = generate_case(suite, kinds[kind_index], seed, index)
            compiled = compile_interval > 0 and index % compile_interval == 0
            for target, query_oracle in oracles.items():
                response = query_oracle(case)
                outcome, message = classify_response(case, target, response, compiled)
                if isinstance(response, CheckedOutput):
                    response = response.output
                yield Comparison(kinds[kind_index], index, case, target, response, outcome, message)


def assert_no_mismatch(suite, target, case_count, seed=0, kinds=None, min_executed_fraction=0.5):
    """Fuzz one target in a test. At least `min_executed_fraction` of the cases must run."""
    comparisons = list(compare_cases(suite, [target], case_count, seed, kinds))
    mismatches = [str(item) for item in comparisons if item.outcome is Outcome.MISMATCH]
    assert not mismatches, "\n".join(mismatches)
    counts = Counter(item.outcome for item in comparisons)
    executed_count = counts[Outcome.EXACT] + counts[Outcome.BOUNDED]
    assert executed_count >= min_executed_fraction * case_count, counts


def parse_arguments(arguments):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("suite", choices=[m.name for m in pkgutil.iter_modules(suites.__path__)])
    parser.add_argument("--targets", nargs="+", help="default: all that this machine can run")
    parser.add_argument("--kinds", nargs="+", help="default: all of the suite's generators")
    parser.add_argument("--cases", type=int, default=2000, help="case count for each target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--compile-interval",
        type=int,
        default=20,
        help="also check the compiled loop for every N-th case (0: never)",
    )
    parser.add_argument(
        "--record",
        action="store_true",
        help="replace the responses of these targets and operators in tests/data/SUITE.xz",
    )
    options = parser.parse_args(arguments)
    suite = import_module(f"{suites.__name__}.{options.suite}").SUITE
    if unknown_kinds := set(options.kinds or ()) - set(suite.generators):
        parser.error(f"unknown kinds {sorted(unknown_kinds)}; expected {list(suite.generators)}")
    return suite, options


def main(arguments=None):
    suite, options = parse_arguments(arguments)
    targets = options.targets or list(filter(suite.is_available, suite.targets))
    if omitted_targets := [] if options.targets else sorted(set(suite.targets) - set(targets)):
        print("No oracle on this machine for", ", ".join(omitted_targets))
    counts, not_modelled_counts = {target: Counter() for target in targets}, Counter()
    records = []
    for item in compare_cases(
        suite, targets, options.cases, options.seed, options.kinds, options.compile_interval
    ):
        counts[item.target][item.outcome] += 1
        if item.outcome is Outcome.MISMATCH:
            print(item, flush=True)
        if item.outcome is Outcome.NOT_MODELLED:
            not_modelled_counts[item.message[:100]] += 1
            continue
        has_response = isinstance(item.response, np.ndarray | str)
        if options.record and has_response and suite.is_recordable(item.case):
            records.append((to_spec(item.case), item.case.arrays, {item.target: item.response}))
    for message, count in not_modelled_counts.most_common(8):
        print(f"not modelled {count} times: {message}")
    for target, outcomes in counts.items():
        print(target, ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    if options.record:
        recorded.update_recording(suite.recording_name or options.suite.replace("_", "-"), records)
    return int(any(outcomes[Outcome.MISMATCH] for outcomes in counts.values()))


if __name__ == "__main__":
    # The suites import this module by name, and `isinstance` must see their classes.
    sys.exit(import_module(__spec__.name).main())
