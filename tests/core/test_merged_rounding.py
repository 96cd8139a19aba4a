"""The merged rounding must equal the two roundings, at their ties too."""

from itertools import product

import numpy as np
import pytest

from acl_explore.core.recipes.execution import plan_execution
from acl_explore.core.recipes.merged_rounding import merge_roundings
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read
from acl_explore.core.recipes.steps import Add, Clamp, MultiplyHigh, Narrow, ShiftRight
from acl_kernels.arithmetic import Rounding

RNG = np.random.default_rng(0)
SUMS = np.int32([-(2**31), 2**31 - 1, *range(-600, 600), *RNG.integers(-(2**31), 2**31, 2000)])
MULTIPLIERS = np.int32([0, 1, 2**30, 3 * 2**29, 2**31 - 1, *RNG.integers(2**30, 2**31, 59)])
# Each with whether it gives one code for all negative values.
OUTPUT_STEPS = [
    ((Add(np.int32(-128)), Narrow(np.int8)), True),
    ((Add(np.int32(-127)), Narrow(np.int8)), False),
    ((Add(np.int32(-128)), Narrow(np.int8, "WRAP")), False),
    ((Add(np.int32(-(2**31))), Narrow(np.int8)), False),
    ((Add(np.int32(9)), Clamp(np.int32(9), np.int32(99)), Narrow(np.uint8)), True),
    ((Add(np.int32(9)), Clamp(np.int32(8), np.int32(99)), Narrow(np.uint8)), False),
    ((), False),
]


@pytest.mark.parametrize(("output_steps", "clamps_negative_values"), OUTPUT_STEPS)
@pytest.mark.parametrize("bits", [0, 1, 2, 7, 31, np.arange(64) % 31 + 1, np.arange(64) % 5])
def test_merged_steps_give_the_same_codes(output_steps, clamps_negative_values, bits):
    inputs, shape = {"x": SUMS[:, None]}, (len(SUMS), len(MULTIPLIERS))
    for first, second in product(Rounding, repeat=2):
        steps = MultiplyHigh(MULTIPLIERS, first), ShiftRight(np.int32(bits), second), *output_steps
        merged = merge_roundings(steps)
        is_up = second == "TO_NEAREST_UP" or (
            second == "TO_NEAREST_AWAY" and clamps_negative_values
        )
        assert (merged is not steps) == (
            is_up and first in ("TO_NEAREST_UP", "FLOOR") and np.min(bits) > 0
        )
        if merged is not steps:
            expected = plan_execution(Recipe((Read("x"), *steps), shape), compiled=False)(inputs)
            for compiled in (False, True):
                actual = plan_execution(Recipe((Read("x"), *merged), shape), compiled)(inputs)
                np.testing.assert_array_equal(actual, expected, strict=True)
