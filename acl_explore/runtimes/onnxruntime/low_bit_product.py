"""MatMulNBits: float32 activations times weights of 2, 4 or 8 bits with a scale for each block."""

from dataclasses import replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Inputs
from acl_explore.core.runtime import Runtime
from acl_explore.operators.weighted import get_filters
from acl_explore.runtimes.onnx_reference import create_variant
from acl_explore.runtimes.onnx_reference.qdq import build_qdq_recipe, check_qdq_operator
from acl_explore.runtimes.onnx_reference.rules import FEATURES
from acl_explore.runtimes.onnxruntime import TARGETS


def build_int8_activation_recipe(case: Case) -> Recipe:
    """At accuracy level 4 the kernel quantises x to 8 bits, by block or by row depending on CPU.

    The result is the product of the unquantised x. Each element of x may be off by half a step of
    its row's range, and by a whole step where an asymmetric range is rounded to hold zero.
    """
    recipe = build_qdq_recipe(case)
    magnitudes = np.abs(get_filters(case, case.inputs["weights"].real)).sum(0)

    def compute_bound(inputs: Inputs) -> np.ndarray:
        assert recipe.bound is not None
        rows = np.abs(inputs["x"]).reshape(*case.shape[:-1], -1)
        return np.asarray(recipe.bound(inputs) + rows.max(-1, keepdims=True) / 127 * magnitudes)

    return replace(recipe, kernel="MatMulNBits (accuracy level 4)", bound=compute_bound)


def _create_variant(target: Runtime) -> Runtime:
    variant = create_variant(target, "int8 activations")
    variant.rules("fully_connected", features=FEATURES)(check_qdq_operator)
    variant.models("fully_connected", features=FEATURES)(build_int8_activation_recipe)
    return variant


INT8_ACTIVATIONS = {target: _create_variant(target) for target in TARGETS}
