"""The reference's ElementwiseUnary and ElementwiseOperations, and the rest of ActivationLayer."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_dequantization
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Step
from acl_explore.core.types.dtypes import QSYMM16, S16, S32
from acl_explore.core.validation import Check, check_dtype
from acl_explore.runtimes.acl.common import LAYER_DTYPES, check_no_fused_activation
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.pointwise import (
    ACTIVATION_OPS,
    BINARY_OPS,
    UNARY_OPS,
    build_binary_function,
    build_float_gelu_recipe,
    build_unary_function,
    check_exact_gelu,
    read_real_values,
)
from acl_explore.runtimes.acl.reference import REFERENCE
from acl_explore.runtimes.acl.reference.resampling import build_recipe_from_real_output
from acl_explore.runtimes.layout_common import check_same_dtype
from acl_kernels.arithmetic import Value

_EXTRA_DTYPES = {
    **dict.fromkeys(ACTIVATION_OPS, (QSYMM16,)),
    **dict.fromkeys(("absolute", "negate"), (S32,)),
    **dict.fromkeys(BINARY_OPS, (S16, S32, QSYMM16)),
}


@REFERENCE.rules(*ACTIVATION_OPS, *UNARY_OPS, *BINARY_OPS)
def check_function(case: Case, platform: Platform) -> Iterator[Check]:
    if case.op in ("gelu", "divide"):
        yield (check_exact_gelu if case.op == "gelu" else check_no_fused_activation)(case)
    dtypes = *LAYER_DTYPES, *_EXTRA_DTYPES.get(case.op, ())
    yield check_dtype(next(iter(case.inputs)), case.dtypes[0], dtypes)
    yield check_same_dtype(case)


@dataclass(frozen=True, eq=False)
class _ReplaceInfinity(Step):
    replacement: Value
    label = "for an x of 0, the output's maximum"

    def apply(self, x: Value) -> Value:
        return np.where(x == np.inf, self.replacement, x)


@REFERENCE.models(*ACTIVATION_OPS, *UNARY_OPS)
def build_unary_recipe(case: Case, platform: Platform) -> Recipe:
    output_type, dtype = case.output, case.output.dtype
    kernel = "activation_layer" if case.op in ACTIVATION_OPS else "elementwise_unary"
    if case.op == "gelu" and dtype.is_float:
        return build_float_gelu_recipe(case, kernel)
    if case.op == "gelu" and dtype is QSYMM16:
        raise NotModelled("the reference's GELU is not modelled for QSYMM16")
    real_dtype = np.float32 if dtype.is_quantized else dtype.storage
    wide_dtype = np.float64 if case.op == "gelu" else np.float32
    steps = *read_real_values(case), *build_unary_function(case, real_dtype, wide_dtype)
    if case.op == "rsqrt" and dtype.is_quantized:
        max_distance = np.float32(dtype.high) - np.float32(output_type.offset)
        steps += (_ReplaceInfinity(max_distance * np.float32(output_type.scale)),)
    return build_recipe_from_real_output(case, kernel, steps)


@REFERENCE.models(*BINARY_OPS)
def build_binary_recipe(case: Case, platform: Platform) -> Recipe:
    dtype = case.output.dtype
    first, second = (build_dequantization(name, tensor) for name, tensor in case.inputs.items())
    function = build_binary_function(case.op, np.float32 if dtype.is_quantized else dtype.storage)
    return build_recipe_from_real_output(case, "arithmetic_operation", (*first, *second, *function))
