"""A user's steps and sources give the same result in a compiled loop as in NumPy."""

from dataclasses import dataclass, fields

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.execution import COMPILE_AFTER_RUN_COUNT
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.reductions import AxisSum
from acl_explore.core.recipes.step import Read, Step
from acl_explore.core.recipes.steps import Cast, Product
from acl_explore.core.recipes.tables import Tabulate
from acl_explore.runtimes.accumulation import accumulate

X = np.random.default_rng(0).integers(0, 256, (100, 70), np.uint8)


@dataclass(frozen=True, eq=False)
class Scale(Step):
    factor: object

    def apply(self, x):
        return x * self.factor


class IsLarge(Step):
    def apply(self, x):
        return x > 99


class Sine(Step):
    def apply(self, x):
        return np.sin(x)


def assert_output(steps, expected, **inputs):
    actual = Recipe(steps, expected.shape).run({"x": X, **inputs})
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert actual.tobytes() == expected.tobytes()


def test_equal_fields_of_other_types_or_signs_compile_separately():
    for factor in 2, 2.0, 0.0, -0.0:
        assert_output((Read("x"), Scale(factor), Cast(np.float32)), np.float32(X * factor))


@pytest.mark.parametrize("mask", [np.True_, X[0] > 99, X[:, :1] > 99, X > 99])
def test_boolean_operands(mask):
    assert_output((Read("x"), Scale(mask)), X * mask)
    assert_output((Read("x"), Read("mask"), Product(np.uint8)), X * mask, mask=mask)


@pytest.mark.parametrize("source", [Read("x"), Tabulate("x", np.uint8)])
def test_boolean_output(source):
    assert_output((source, IsLarge()), X > 99)


@pytest.mark.parametrize("axis", [0, 1])
def test_sum_of_booleans(axis):
    expected = (X > 99).sum(axis, np.int32, keepdims=True)
    assert_output((AxisSum(Read("mask"), (axis,)),), expected, mask=X > 99)


def test_swapped_byte_order_is_rejected():
    with pytest.raises(TypeError, match="native byte order; got >i2"):
        Recipe((Read("x"), Cast(np.int32)), X.shape).run({"x": X.astype(">i2")})


def test_small_recipe_that_cannot_be_compiled_keeps_running():
    x = np.float32(X[0])
    recipe = Recipe((Read("x"), Sine()), x.shape)
    for _ in range(COMPILE_AFTER_RUN_COUNT + 1):
        np.testing.assert_array_equal(recipe.run({"x": x}), np.sin(x))


def test_overridden_sums_are_not_fused():
    class OffByOne(Accumulate):
        def values(self, inputs):
            return super().values(inputs) + 1

    x = ax.Tensor(X, ax.QASYMM8(0.1, 0))
    sums = accumulate(ax.fully_connected(x, x, out=ax.QASYMM8(9, 0)))
    source = OffByOne(**{field.name: getattr(sums, field.name) for field in fields(sums)})
    assert_output((source,), np.int32(X) @ np.int32(X).T + 1)
