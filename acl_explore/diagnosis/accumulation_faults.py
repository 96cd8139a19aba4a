"""Adds an error to a recipe's accumulator, and leaves its requantisation unchanged."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.float_sum import FloatSum
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Indices, Inputs, Source, Steps
from acl_explore.core.recipes.steps import Sum
from acl_explore.diagnosis.configuration import KernelConfiguration
from acl_explore.diagnosis.generic_recipes import GatheredSource, GenericRecipeBuilder

_MAX_GATHERED_CELLS = 1 << 18


class DotProducts(NamedTuple):
    """The int64 operands of some output elements, with one row for each element."""

    x: np.ndarray
    weights: np.ndarray
    x_offset: int
    weight_offset: np.ndarray | int
    bias: np.ndarray | int

    @property
    def products(self) -> np.ndarray:
        return (self.x - self.x_offset) * (self.weights - self.weight_offset)


type DotProductError = Callable[[DotProducts], np.ndarray]  # the wrong sums less the correct ones
type AccumulatorError = Callable[[GenericRecipeBuilder], np.ndarray]  # for the whole output


@dataclass(frozen=True, eq=False)
class _DotProductErrorSource(GatheredSource):
    sums: Accumulate
    compute_error: DotProductError
    label = "error in the sum"

    def evaluate_at(self, inputs: Inputs, indices: Indices) -> np.ndarray:
        sums, errors = self.sums, []
        batch_size = max(1, _MAX_GATHERED_CELLS // sums.depth)
        for start in range(0, len(indices[0]), batch_size):
            batch = tuple(axis[start : start + batch_size] for axis in indices)
            x, weights = (a.reshape(len(a), -1) for a in sums.gather_operands(inputs, batch)[:2])
            bias = 0 if sums.bias is None else sums.bias[batch[-1]].astype(np.int64)
            operands = DotProducts(x, weights, sums.input_offset, sums.weight_offset, bias)
            errors.append(self.compute_error(operands))
        return np.concatenate(errors).astype(np.int32)


@dataclass(frozen=True, eq=False)
class _AccumulatorErrorSource(Source):
    builder: GenericRecipeBuilder
    compute_error: AccumulatorError
    label = "error in the sum"

    @cached_property
    def _errors(self) -> np.ndarray:
        errors = self.compute_error(self.builder).reshape(self.builder.case.shape)
        if self.builder.accumulator:
            return np.rint(errors).astype(np.int64).astype(np.int32)
        return errors.astype(np.float64)

    def values(self, inputs: Inputs) -> np.ndarray:
        return self._errors


def get_dot_product_source(builder: GenericRecipeBuilder) -> Accumulate | None:
    """Return the integer dot products of a layer or a matrix product; None for other cases."""
    first = builder.accumulator[0] if builder.accumulator else None
    return first if isinstance(first, Accumulate) else None


def with_dot_product_error(
    configuration: KernelConfiguration, compute_error: DotProductError
) -> KernelConfiguration:
    """Add an error that is a function of each output element's operands."""

    def edit(recipe: Recipe, builder: GenericRecipeBuilder) -> Recipe:
        if (sums := get_dot_product_source(builder)) is None:
            raise ValueError(f"{builder.case.op} has no integer dot product")
        error = _DotProductErrorSource(sums.shape, sums, compute_error)
        return _add_to_accumulator(recipe, builder, error)

    return configuration.with_edit(edit)


def with_accumulator_error(
    configuration: KernelConfiguration, compute_error: AccumulatorError
) -> KernelConfiguration:
    """Add an error that is computed for the whole output, once for each case."""
    sources: dict[GenericRecipeBuilder, Source] = {}

    def edit(recipe: Recipe, builder: GenericRecipeBuilder) -> Recipe:
        source = sources.setdefault(builder, _AccumulatorErrorSource(builder, compute_error))
        return _add_to_accumulator(recipe, builder, source)

    return configuration.with_edit(edit)


def _add_to_accumulator(recipe: Recipe, builder: GenericRecipeBuilder, error: Source) -> Recipe:
    first = recipe.steps[0]
    if builder.accumulator:
        generic = builder.accumulator[0]
        reduces_codes = type(getattr(first, "of", None)) is type(getattr(generic, "of", None))
        if not (isinstance(first, type(generic)) and reduces_codes):
            recipe = builder.build_exact()
    elif not (isinstance(first, FloatSum) or builder.case.output.dtype.is_float):
        raise ValueError(f"{builder.case.op} has no accumulator")

    def insert_error(steps: Steps) -> Steps:
        return steps[0], error, Sum(np.int32 if builder.accumulator else np.float64), *steps[1:]

    return recipe.rewrite(insert_error)
