"""Two traces of one element, aligned step by step."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

import numpy as np

from acl_explore.core.text_formatting import Report, format_number
from acl_explore.core.tracing import Trace, TraceStep
from acl_explore.diagnosis.comparison import find_mismatches
from acl_explore.diagnosis.configuration import KernelConfiguration

type StepPair = tuple[TraceStep | None, TraceStep | None]


class TraceComparison(Report):
    """Aligns the steps of two traces by name.

    Parameters
    ----------
    first : Trace
    second : Trace, or a sequence of TraceStep
        Steps that are not a Trace are labelled "observed".

    Attributes
    ----------
    pairs : list of (TraceStep or None, TraceStep or None)
    first_difference : int or None
        The index of the first pair whose values differ.
    """

    def __init__(self, first: Trace, second: Sequence[TraceStep]) -> None:
        self.expected = first
        self._label = second.runtime if isinstance(second, Trace) else "observed"
        self.header = ("", first.runtime, "formula", "value", self._label, "formula", "value")
        self.pairs = list(_align_steps(first, second))

    @property
    def first_difference(self) -> int | None:
        return next((i for i, pair in enumerate(self.pairs) if _has_mismatch(pair)), None)

    def title(self) -> str:
        preposition = "as" if self._label == "observed" else "on"
        return f"{self.expected.title()}, and {preposition} {self._label}"

    def iterate_rows(self) -> Iterator[Sequence[object]]:
        marked = self.first_difference
        for i, pair in enumerate(self.pairs):
            sides = ((s.name, s.formula, format_number(s.value)) if s else ("",) * 3 for s in pair)
            yield "≠" if i == marked else "", *(cell for side in sides for cell in side)

    def notes(self) -> Iterator[str]:
        case, element = self.expected.case, self.expected.element
        scale = np.broadcast_to(case.output.expand_scales(case.shape), case.shape)[element]
        legend = "" if self.first_difference is None else "≠ marks the first step that differs. "
        code = self.expected.exact / float(scale) + np.mean(case.output.offset)
        yield f"{legend}The exact result is {code:.7g}."


def compare_with_observed(
    expected: Trace, configuration: KernelConfiguration | None, observed: np.generic
) -> TraceComparison:
    """Align `expected` with the diagnosed `configuration`, then with `observed` if that differs."""
    steps = _trace_configuration(configuration, expected.flat_index) if configuration else []
    comparison = TraceComparison(expected, steps)
    if not steps or find_mismatches(np.asarray(steps[-1].value), np.asarray(observed)):
        output = expected[-1]._replace(name="output", formula="")
        comparison.pairs.append((output, TraceStep("in the dump", observed, "")))
    return comparison


def _trace_configuration(configuration: KernelConfiguration, position: int) -> list[TraceStep]:
    positions = np.array([position])
    if configuration.region and configuration.region[0](positions)[0]:
        configuration = configuration.region_configuration
    index, case = int(configuration.get_output_indices(positions)[0]), configuration.case
    steps = list(Trace(case, configuration.recipe, index, "observed"))
    if index != position:
        element = tuple(map(int, np.unravel_index(index, case.shape)))
        steps.insert(0, TraceStep("another element", np.int64(index), f"the output's {element}"))
    return steps


def _align_steps(left: Sequence[TraceStep], right: Sequence[TraceStep]) -> Iterator[StepPair]:
    """Pair steps of the same name. Runs of other steps are aligned at their ends."""
    left_names, right_names = ([step.name for step in side] for side in (left, right))
    matcher = SequenceMatcher(None, left_names, right_names, autojunk=False)
    for _, i, i_end, j, j_end in matcher.get_opcodes():
        yield from reversed(list(zip_longest(left[i:i_end][::-1], right[j:j_end][::-1])))


def _has_mismatch(pair: StepPair) -> bool:
    left, right = pair
    return bool(left and right and find_mismatches(np.asarray(left.value), np.asarray(right.value)))
