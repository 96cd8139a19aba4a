"""A Recipe: everything that a runtime does for one case."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from acl_explore.core import parsing
from acl_explore.core.recipes import execution
from acl_explore.core.recipes.execution import Part
from acl_explore.core.recipes.step import (
    Indices,
    Inputs,
    Source,
    Step,
    Steps,
    evaluate_steps,
    gather_elements,
)
from acl_explore.core.recipes.steps import Narrow
from acl_explore.core.text_formatting import Report
from acl_explore.core.types.shapes import Shape
from acl_kernels.arithmetic import Overflow, Rounding


class Tail(NamedTuple):
    """Other steps, for the remainder of a row after its last full vector of `lanes` elements.

    A row is the last axis or, if `flat`, the whole tensor (which then allows no broadcasting).
    A tail with narrower vectors has its own tail: `rest`.
    """

    steps: Steps
    lanes: int
    flat: bool = False
    rest: Tail | None = None

    def rewrite(self, change: Callable[[Steps], Iterable[Step]]) -> Tail:
        return self._replace(
            steps=tuple(change(self.steps)), rest=self.rest and self.rest.rewrite(change)
        )


class KnownBug(NamedTuple):
    """A bug of the real library that the recipe reproduces."""

    text: str
    is_triggered: Callable[[Inputs], Any] = lambda inputs: True


@dataclass(frozen=True, eq=False, repr=False)
class Recipe(Report):
    """It depends on a case's types, shapes, attributes and weights, but not on its other data."""

    steps: Steps
    shape: Shape
    kernel: str = ""  # the real library's name for this code path
    tail: Tail | None = None
    faults: tuple[KnownBug, ...] = ()
    assumptions: tuple[str, ...] = field(default=(), kw_only=True)  # such as "one thread"
    # Set only if the result is not bit-exact: the maximum difference from the real library.
    bound: Callable[[Inputs], np.ndarray] | None = None

    @cached_property
    def run(self) -> Callable[[Inputs], np.ndarray]:
        """`recipe.run(inputs)` returns the output. Loops and packed weights are built once."""
        return execution.plan_execution(self)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "run"}

    @property
    def is_flat(self) -> bool:
        """Whether a row is the whole tensor."""
        return bool(self.tail and self.tail.flat) or not self.shape

    @property
    def row(self) -> int:
        return math.prod(self.shape if self.is_flat else self.shape[-1:])

    @property
    def tail_columns(self) -> int:
        return self.row % self.tail.lanes if self.tail else 0

    @cached_property
    def parts(self) -> list[Part]:
        """The body and the tails that have any elements, in order along a row."""
        parts, tail = [Part("vector body" if self.tail else "", self.steps, 0)], self.tail
        while tail:
            name = "shorter vector" if tail.rest else "scalar tail"
            parts.append(Part(name, tail.steps, self.row - self.row % tail.lanes))
            tail = tail.rest
        ends = [*(part.start for part in parts[1:]), self.row]
        return [part for part, end in zip(parts, ends, strict=True) if part.start < end]

    def is_in_tail(self, flat_indices: Any) -> Any:
        return flat_indices % self.row >= self.row - self.tail_columns

    def get_part_at(self, flat_index: int) -> Part:
        return [part for part in self.parts if part.start <= flat_index % self.row][-1]

    def evaluate_at(self, inputs: Inputs, flat_indices: np.ndarray) -> np.ndarray:
        """Return the output at `flat_indices`, without compiling or computing the rest."""
        indices = np.unravel_index(flat_indices, self.shape or (1,))
        out = evaluate_steps_at(self.parts[0].steps, inputs, indices)[-1]
        for _, steps, start in self.parts[1:]:
            out = np.where(
                flat_indices % self.row >= start, evaluate_steps_at(steps, inputs, indices)[-1], out
            )
        return out

    def find_faults(self, inputs: Inputs) -> list[str]:
        return [fault.text for fault in self.faults if fault.is_triggered(inputs)]

    def rewrite(self, change: Callable[[Steps], Iterable[Step]]) -> Recipe:
        """Return the recipe with `change` applied to the steps of the body and of each tail."""
        tail = self.tail and self.tail.rewrite(change)
        return replace(self, steps=tuple(change(self.steps)), tail=tail)

    def what_if(self, rounding: str | None = None, overflow: str | None = None) -> Recipe:
        """Return the recipe with another policy in every rounding step or overflow step."""
        modified, labels = self, []
        if rounding is not None:
            rule = parsing.parse_choice("rounding", rounding, Rounding)
            modified = modified.rewrite(lambda steps: (step.with_rounding(rule) for step in steps))
            labels.append(rule.value)
        if overflow is not None:
            policy = parsing.parse_choice("overflow", overflow, Overflow)
            modified = modified.rewrite(
                lambda steps: (
                    replace(s, overflow=policy) if isinstance(s, Narrow) else s for s in steps
                )
            )
            labels.append(policy.value)
        return (
            replace(modified, kernel=f"{self.kernel}, but {' and '.join(labels)}")
            if labels
            else self
        )

    def swap(self, name: str, *new: Step) -> Recipe:
        """Return the recipe with `new` replacing each step that the trace calls `name`."""
        all_steps = (step for part in self.parts for step in part.steps)
        name = parsing.parse_choice(
            "the step", name, dict.fromkeys(step.title for step in all_steps)
        )
        modified = self.rewrite(
            lambda steps: (s for old in steps for s in (new if old.title == name else (old,)))
        )
        return replace(modified, kernel=f"{self.kernel}, with '{name}' swapped")

    header = ("", "step", "formula")

    def title(self) -> str:
        return f"Recipe of {self.kernel or 'a kernel'}"

    def iterate_rows(self) -> Iterator[Sequence[object]]:
        for part, steps, _ in self.parts:
            for i, step in enumerate(steps):
                elided = {
                    key: "…" for key, value in step.get_parameters().items() if value.size > 1
                }
                formula = step.with_fields(elided if step.arity else {}).show(*"xyz"[: step.arity])
                yield "" if i else part, step.title, formula

    def notes(self) -> Iterator[str]:
        if self.tail_columns:
            yield f"The tail is the last {self.tail_columns} of every {self.row} elements."


def gather_parameters(step: Step, indices: Indices) -> Step:
    """Return the step with each per-channel parameter replaced by its values at `indices`."""
    if isinstance(step, Source):
        return step
    arrays = {
        key: gather_elements(value, indices)
        for key, value in step.get_parameters().items()
        if value.ndim
    }
    return step.with_fields(arrays) if arrays else step


def evaluate_steps_at(steps: Steps, inputs: Inputs, indices: Indices) -> list[np.ndarray]:
    """Return the values at `indices` after each step."""
    with np.errstate(all="ignore"):
        local = (gather_parameters(step, indices) for step in steps)
        return list(evaluate_steps(local, lambda source: source.evaluate_at(inputs, indices)))
