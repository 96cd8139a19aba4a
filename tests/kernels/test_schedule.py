"""A schedule reads raw memory, so it must notice every input that it was not planned for."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read
from acl_explore.core.recipes.steps import Sum
from acl_kernels.broadcast import copy_array
from acl_kernels.float_sums import compute_window_sums
from acl_kernels.planner import Planner, run_once
from acl_kernels.windows import Windows

X = np.arange(6000, dtype=np.int16).reshape(60, 100)


@pytest.mark.parametrize(
    "inputs",
    [(), (X, X), (X[1:],), (X.ravel(),), (X.view(np.uint16),), (X[::-1],), (X.tolist(),), (None,)],
)
def test_other_inputs_are_declined(inputs):
    planner = Planner()
    schedule = planner.build_schedule(copy_array(planner, planner.add_input(X.shape, X.dtype)))
    np.testing.assert_array_equal(schedule.run((X,)), X)
    assert schedule.run(inputs) is None


def test_recipe_plans_again_for_other_inputs():
    recipe = Recipe((Read("a"), Read("b"), Sum(np.int32)), X.shape)
    with_own_dtype_object = pickle.loads(pickle.dumps(X))
    for b in (X, X[0], X[::-1], X.view(np.uint16), with_own_dtype_object, np.int8(3), X):
        np.testing.assert_array_equal(recipe.run({"a": X, "b": b}), X.astype(np.int32) + b)


@given(array_shapes(max_dims=4, max_side=20), st.data())
def test_any_view_of_a_placeholder_is_copied(shape, data):
    index = tuple(data.draw(st.slices(length)) for length in shape)
    order = data.draw(st.permutations(range(len(shape))))
    x = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    actual = run_once(lambda planner, x: copy_array(planner, x[index].transpose(order)), x)
    np.testing.assert_array_equal(actual, x[index].transpose(order), strict=True)


@pytest.mark.parametrize(("kernel", "multiplier"), [(1, 1), (3, 2), (5, 1), (6, 3)])
def test_float_depthwise_sums_equal_dense_sums(kernel, multiplier):
    rng = np.random.default_rng(0)
    windows = Windows(2, (9, 8), 5, (kernel, kernel), (2, 1), (1, 2), (2, -1), (4, 6))
    x = rng.integers(-99, 99, windows.input_shape).astype(np.float32)
    filters = rng.integers(-99, 99, (kernel, kernel, 5 * multiplier))
    dense_filters = filters[:, :, None] * np.eye(5).repeat(multiplier, 1)
    np.testing.assert_array_equal(
        compute_window_sums(x, filters, windows), compute_window_sums(x, dense_filters, windows)
    )
