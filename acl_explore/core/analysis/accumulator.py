"""How many of an accumulator's 32 bits a layer uses."""

from typing import NamedTuple

import numpy as np

from acl_explore.core.operator_call import OperatorCall
from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.float_sum import compute_grouped_window_sums
from acl_explore.core.recipes.matrix_product import BatchedAccumulate, orient_matrices
from acl_explore.core.recipes.recipe import Recipe
from acl_kernels.arithmetic import get_limits


class Headroom(NamedTuple):
    sums: np.ndarray  # for each output element, before any wrapping
    bits: np.ndarray  # the width of each sum, with its sign bit
    worst_case: int  # the width for the worst possible input, with these weights


def count_signed_bits(values: np.ndarray) -> np.ndarray:
    """Return the two's complement width: 1 for 0 and −1, 8 for 127 and −128."""
    return np.frexp(np.where(values < 0, -1 - values, values))[1] + 1


def compute_headroom(call: OperatorCall, recipe: Recipe) -> Headroom:
    step = next((step for step in recipe.steps if isinstance(step, Accumulate)), None)
    if step is None:
        raise ValueError(f"this {call.op} has no int32 accumulator of 8-bit products")
    weights = step.filters.astype(np.float64) - step.weight_offset  # exact up to 2^53
    bias = 0 if step.bias is None else step.bias
    x = call.arrays[step.input].astype(np.float64) - step.input_offset
    if isinstance(step, BatchedAccumulate):
        sums = orient_matrices(x, step.transposes_input) @ weights
    else:
        sums = compute_grouped_window_sums(x, weights, step.windows) + bias
    sums = sums.astype(np.int64).reshape(recipe.shape)

    input_range = np.subtract(get_limits(step.input_type), step.input_offset)
    products = np.multiply.outer(input_range, weights.reshape(-1, step.depth, weights.shape[-1]))
    extremes = np.array([products.min(axis=0).sum(axis=1), products.max(axis=0).sum(axis=1)])
    return Headroom(sums, count_signed_bits(sums), int(count_signed_bits(extremes + bias).max()))
