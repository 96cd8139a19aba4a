"""The reference's ActivationLayer and SoftmaxLayer."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.functions import Exp, HardSwish
from acl_explore.core.recipes.quantization import (
    build_dequantization,
    build_quantization_by_division,
)
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.reductions import AxisMax, AxisSum, Computed
from acl_explore.core.recipes.step import Read, Steps
from acl_explore.core.recipes.steps import Difference, Multiply, Quotient
from acl_explore.core.types.dtypes import ASYMMETRIC_8, F16, F32, QSYMM16
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.activations import get_fixed_output_type
from acl_explore.runtimes.acl.activations import build_quantized_activation, build_scalar_activation
from acl_explore.runtimes.acl.common import (
    LAYER_DTYPES,
    build_float16_cast,
    check_output_has_input_dtype,
    create_int_overflow_bug,
)
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.reference import REFERENCE
from acl_explore.runtimes.acl.reference.pooling import build_real_source, is_monotonic
from acl_kernels.arithmetic import Rounding


@REFERENCE.rules("activation", "softmax")
def check_activation(case: Case, platform: Platform) -> Iterator[Check]:
    dtypes = LAYER_DTYPES if case.op == "softmax" else (*ASYMMETRIC_8, QSYMM16, F16, F32)
    yield check_dtype("x", case.dtypes[0], dtypes)
    yield check_output_has_input_dtype(case)


@REFERENCE.models("activation")
def build_activation_recipe(case: Case, platform: Platform) -> Recipe:
    kernel, dtype = "activation_layer", case.output.dtype
    if dtype.is_quantized:
        bugs = (create_int_overflow_bug(case),)
        return Recipe(build_quantized_activation(case), case.shape, kernel, faults=bugs)
    activation = build_scalar_activation(case, HardSwish(sum_dtype=dtype.storage))
    return Recipe((Read("x"), *activation, *build_float16_cast(dtype)), case.shape, kernel)


@REFERENCE.models("softmax")
def build_softmax_recipe(case: Case, platform: Platform) -> Recipe:
    x = case.inputs["x"]
    dequantization, cast = build_dequantization("x", x), build_float16_cast(x.dtype)
    maximum: Steps = (AxisMax(build_real_source(case), name="row maximum"),)
    if is_monotonic(x):  # equivalent, and faster
        maximum = AxisMax(Read("x"), name="row maximum"), *dequantization[1:]
    exponential = (
        *dequantization,
        *maximum,
        Difference(np.float32, name="subtract the maximum"),
        Multiply(np.float32(case.attrs["beta"]), name="multiply by beta"),
        *(*cast, Exp(), *cast),
    )
    total = AxisSum(Computed(Recipe(exponential, x.shape), name="the row's exps"), name="row sum")
    steps: Steps = *exponential, total, Quotient(np.float32, name="divide by the sum"), *cast
    if not (fixed_type := get_fixed_output_type("softmax", x.dtype)):
        return Recipe(steps, case.shape, "softmax_layer")
    quantization = build_quantization_by_division(fixed_type, Rounding.TO_NEAREST_AWAY)
    bug = KnownBug(f"it ignores the output's scale and offset, and writes codes of {fixed_type}.")
    bugs = (bug,) if fixed_type != case.output else ()
    return Recipe((*steps, *quantization), case.shape, "softmax_layer", faults=bugs)
