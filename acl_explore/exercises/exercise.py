"""The definition of an exercise, and the trials that are generated from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

RANDOM_TRIAL_COUNT = 200


class Trial(NamedTuple):
    """One test of an exercise.

    Parameters
    ----------
    arguments : tuple
        The positional arguments of the student's function.
    expected : array_like
        The correct return value.
    hint : str
        Shown if the trial fails.
    """

    arguments: tuple[Any, ...]
    expected: Any
    hint: str


@dataclass(frozen=True, kw_only=True)
class Exercise:
    """A reference solution, the inputs that test it, and the typical mistakes.

    Parameters
    ----------
    solution : callable
        The reference implementation.
    examples : sequence of tuple
        Readable arguments and edge cases, which are tried first.
    draw_arguments : callable, optional
        Draws one tuple of arguments from a seeded random generator.
    hint : str
        Shown if the answer matches none of `mistakes`.
    mistakes : mapping of str to callable
        A hint, and the incorrect implementation that it describes.
    """

    solution: Callable[..., Any]
    examples: Sequence[tuple[Any, ...]]
    draw_arguments: Callable[[np.random.Generator], tuple[Any, ...]] | None = None
    hint: str
    mistakes: Mapping[str, Callable[..., Any]] = field(default_factory=dict)

    def generate_trials(self) -> list[Trial]:
        """Return the examples, then `RANDOM_TRIAL_COUNT` trials that are the same in every run."""
        argument_tuples = list(self.examples)
        if self.draw_arguments:
            rng = np.random.default_rng(0)
            argument_tuples += [self.draw_arguments(rng) for _ in range(RANDOM_TRIAL_COUNT)]
        return [Trial(each, self.solution(*each), self.hint) for each in argument_tuples]
