"""The parts of matmul that ACL's kernels and its reference share."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Inputs
from acl_explore.core.recipes.steps import Cast
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.matmul import build_matrix_product, get_matrix_shape
from acl_explore.runtimes.acl.common import LAYER_DTYPES
from acl_explore.runtimes.acl.dimensions import get_acl_dimensions
from acl_explore.runtimes.float_layers import bound_rounding_error
from acl_explore.runtimes.layout_common import check_same_dtype


def check_matmul(case: Case) -> Iterator[Check]:
    a, b = (tensor.shape for tensor in case.inputs.values())
    yield check_same_dtype(case)
    yield check_dtype("a", case.dtypes[0], LAYER_DTYPES)
    has_equal_batches = get_acl_dimensions(a)[2:] == get_acl_dimensions(b)[2:]
    actual, fix = f"a has shape {a}, and b {b}", "each input repeated to the common batch shape"
    yield Check("no batch axis is broadcast", has_equal_batches, actual, fix)


def build_float_matmul_recipe(case: Case, kernel: str) -> Recipe:
    """Return the correctly rounded product, with a bound for any order of summation."""
    product, depth = build_matrix_product(case), get_matrix_shape(case, "a")[-1]
    storage = case.output.dtype.storage

    def compute_bound(inputs: Inputs) -> np.ndarray:
        magnitudes = product.values({name: np.abs(inputs[name]) for name in "ab"})
        with np.errstate(all="ignore"):
            return bound_rounding_error(magnitudes, depth + 1, storage)

    return Recipe((product, Cast(storage)), case.shape, kernel, bound=compute_bound)
