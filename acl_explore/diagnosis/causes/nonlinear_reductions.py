"""Loop and accumulator bugs in a window's maximum and in a softmax's sum."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.operator_schema import Category
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Indices, Inputs, Source
from acl_explore.core.recipes.steps import Divide
from acl_explore.diagnosis.configuration import KernelConfiguration
from acl_explore.diagnosis.generic_recipes import GatheredSource, GenericRecipeBuilder
from acl_explore.diagnosis.hypothesis import FaultHypothesis
from acl_explore.diagnosis.location import describe_indices

type Denominator = Callable[[np.ndarray], Any]  # from the exponentials, as (row, column)

_DENOMINATORS: dict[str, tuple[Denominator, str]] = {
    "left out the last element": (lambda e: e[:, :-1].sum(1), "loop"),
    "left out the first element": (lambda e: e[:, 1:].sum(1), "loop"),
    "was not reset between rows": (lambda e: e.sum(1).cumsum(), "accumulator"),
    "started at 1, not 0": (lambda e: e.sum(1) + 1, "accumulator"),
    "was the first row's in every row": (lambda e: e[0].sum(), "indexing"),
    "was the previous row's": (lambda e: np.roll(e.sum(1), 1), "indexing"),
    "ran over the whole tensor": (np.sum, "loop"),
    "was not used as a divisor": (lambda e: 1, "loop"),
}
for _lane_count in (4, 8, 16):
    _DENOMINATORS[f"left out the elements after the last whole vector of {_lane_count}"] = (
        partial(lambda n, e: e[:, : e.shape[1] // n * n].sum(1), _lane_count),
        "tail",
    )


@dataclass(frozen=True, eq=False)
class _WindowExtremum(GatheredSource):
    """The maximum of `sign` × x over the `taps` of each window, times `sign`, in real units."""

    case: Case
    taps: np.ndarray
    sign: int
    label = "window extremum"

    def evaluate_at(self, inputs: Inputs, indices: Indices) -> np.ndarray:
        case, x = self.case, self.case.inputs["x"]
        assert case.operator.build_windows
        pixels = np.ravel_multi_index(indices[:-1], case.shape[:-1])
        input_pixels = case.operator.build_windows(case).get_input_pixels(pixels)[:, self.taps]
        real = x.type.to_real(x.codes.reshape(-1, x.shape[-1])[input_pixels, indices[-1][:, None]])
        return np.asarray(self.sign * np.where(input_pixels < 0, -np.inf, self.sign * real).max(1))


@dataclass(frozen=True, eq=False)
class _Softmax(Source):
    case: Case
    compute_denominator: Denominator
    subtracts_row_maximum: bool
    label = "softmax"

    @cached_property
    def _output(self) -> np.ndarray:
        case, axis = self.case, 1 if self.subtracts_row_maximum else None
        scaled = case.attrs["beta"] * case.inputs["x"].real.reshape(-1, case.shape[-1])
        powers = np.exp(scaled - scaled.max(axis, keepdims=True))
        denominators = np.reshape(self.compute_denominator(powers), (-1, 1))
        return np.reshape(powers / denominators, case.shape)

    def values(self, inputs: Inputs) -> np.ndarray:
        return self._output


def generate_nonlinear_hypotheses(case: Case) -> Iterator[FaultHypothesis]:
    operator = case.operator
    source: Callable[[Case], Source]
    if operator.category is Category.NORMALIZATION and "beta" in case.attrs:
        for phrase, (denominator, cause) in _DENOMINATORS.items():
            for per_row in (True, False):
                source = partial(
                    _Softmax, compute_denominator=denominator, subtracts_row_maximum=per_row
                )
                text = f"the sum of the exponentials {phrase}"
                yield FaultHypothesis(text, 13 - per_row, partial(_use_source, source), cause)
    if (
        operator.category is Category.POOLING
        and operator.build_windows
        and not operator.is_average(case)
    ):
        kernel = operator.build_windows(case).kernel
        rows, columns = np.indices(kernel).reshape(2, -1)
        source = partial(_create_window_extremum, taps=rows >= 0, sign=-1)
        text = "each window's minimum was taken, not its maximum"
        yield FaultHypothesis(text, 11, partial(_use_source, source), "parameter")
        loops = {"window row": rows, "window column": columns, "tap": np.arange(len(rows))}
        for noun, indices in loops.items():
            for index in {0, indices.max() // 2, indices.max()} if indices.any() else ():
                phrase = describe_indices(np.arange(indices.max() + 1) == index, noun)[0]
                source = partial(_create_window_extremum, taps=indices != index, sign=1)
                yield FaultHypothesis(
                    f"each maximum left out {phrase}", 13, partial(_use_source, source)
                )


def _create_window_extremum(case: Case, taps: np.ndarray, sign: int) -> Source:
    return _WindowExtremum(case.shape, case, taps, sign)


def _use_source(
    create_source: Callable[[Case], Source], configuration: KernelConfiguration
) -> KernelConfiguration:
    """Quantise the real values of `create_source(case)` in place of the runtime's recipe."""

    def build_recipe(builder: GenericRecipeBuilder) -> Recipe:
        scale = np.float64(builder.case.output.scale or 1)
        return builder.build_exact((create_source(builder.case), Divide(scale)))

    return configuration.with_kernel(build_recipe)
