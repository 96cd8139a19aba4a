"""The steps that the kernels of several libraries have in common."""

from dataclasses import dataclass

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.reductions import AxisMax, Computed
from acl_explore.core.recipes.step import Read, Step, Steps
from acl_explore.core.recipes.steps import Add, Combine, Difference, Product, Sum
from acl_explore.core.recipes.tables import LookUp
from acl_explore.core.text_formatting import format_number
from acl_kernels.arithmetic import Number, Value

ARITHMETIC_STEPS = {"add": Sum, "subtract": Difference, "multiply": Product}


@dataclass(frozen=True, eq=False)
class SelectBodyOrTail(Step):
    """The choice between two results, for a kernel whose rows a `Tail` cannot describe."""

    is_tail: Value
    arity = 2
    label = "vector body or scalar tail"

    def apply(self, body: Value, tail: Value) -> Value:
        return np.where(self.is_tail != 0, tail, body)

    def show(self, body: str, tail: str) -> str:
        return f"{body} in the vector body, {tail} in the scalar tail"


@dataclass(frozen=True, eq=False)
class LeakyRelu(Step):
    """x if it is positive, else x × alpha. `keeps_zero` can change the sign of a zero result."""

    alpha: Value
    keeps_zero: bool = False
    label = "leaky ReLU"

    def apply(self, x: Value) -> Value:
        return np.where(x >= 0 if self.keeps_zero else x > 0, x, x * self.alpha)

    def show(self, x: str) -> str:
        return f"{x} if it is positive, else × {format_number(self.alpha)}"


@dataclass(frozen=True, eq=False)
class Prelu(Combine):
    """LeakyRelu, with the second value as alpha."""

    keeps_zero: bool = False
    label = "PReLU"

    def apply(self, x: Value, alpha: Value) -> Value:
        return LeakyRelu(alpha.astype(self.dtype), self.keeps_zero).apply(x.astype(self.dtype))

    def show(self, x: str, alpha: str) -> str:
        return f"{x} if it is positive, else × {alpha}"


def build_bias_addition(case: Case, dtype: Number = np.int32) -> Steps:
    """Return the step that adds the bias in `dtype`, or none if `case` has no bias."""
    bias = case.arrays.get("bias")
    return () if bias is None else (Add(bias.astype(dtype), name="add the bias"),)


def build_distance_lookup(case: Case, table: np.ndarray, name: str) -> LookUp:
    """Return the source that indexes `table` by an 8-bit code's distance from the row maximum."""
    distance = Recipe((AxisMax(Read("x")), Read("x"), Difference(np.uint8)), case.shape)
    return LookUp(Computed(distance, name="distance from the row maximum"), table, name=name)
