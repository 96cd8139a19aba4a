"""The elementwise float32 operators whose results IEEE 754 fixes, other than Add, Sub and Mul."""

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.pointwise import Absolute, Negate, Square, SquareRoot
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read, Step
from acl_explore.core.recipes.steps import Quotient
from acl_explore.runtimes.onnx_reference import FLOAT
from acl_explore.runtimes.onnx_reference.float_operators import build_fused_activation
from acl_explore.runtimes.shared_steps import LeakyRelu, Prelu

_KERNELS: dict[str, tuple[str, Step]] = {
    "absolute": ("Abs", Absolute()),
    "negate": ("Neg", Negate()),
    "square": ("Mul", Square()),
    "sqrt": ("Sqrt", SquareRoot()),
    "divide": ("Div", Quotient(np.float32)),
}


@FLOAT.models(*_KERNELS)
def build_pointwise_recipe(case: Case) -> Recipe:
    kernel, step = _KERNELS[case.op]
    steps = *map(Read, case.inputs), step, *build_fused_activation(case)
    return Recipe(steps, case.shape, kernel)


@FLOAT.models("leaky_relu", "prelu")
def build_leaky_relu_recipe(case: Case, keeps_zero: bool = False) -> Recipe:
    if case.op == "prelu":
        steps = Read("x"), Read("alpha"), Prelu(np.float32, keeps_zero)
        return Recipe(steps, case.shape, "PRelu")
    function = LeakyRelu(np.float32(case.attrs["alpha"]), keeps_zero)
    return Recipe((Read("x"), function), case.shape, "LeakyRelu")
