"""CpuActivationKernel's LEAKY_RELU, GELU, SQRT and SQUARE, and CpuElementwiseUnaryKernel."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.functions import Limit
from acl_explore.core.recipes.recipe import KnownBug, Recipe, Tail
from acl_explore.core.recipes.step import Read, Steps
from acl_explore.core.recipes.steps import Cast
from acl_explore.core.types.dtypes import F16, F32, S32
from acl_explore.core.validation import Check, check_dtype
from acl_explore.runtimes.acl.common import (
    LAYER_DTYPES,
    build_scalar_quantization,
    check_fp16_support,
    check_output_has_input_dtype,
    create_int_overflow_bug,
)
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.approximations import VectorExp, VectorRsqrt
from acl_explore.runtimes.acl.neon.vectors import get_lane_count
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.pointwise import (
    ACTIVATION_OPS,
    UNARY_OPS,
    build_float_gelu_recipe,
    build_unary_function,
    check_exact_gelu,
    read_real_values,
)
from acl_explore.runtimes.shared_steps import LeakyRelu
from acl_kernels.arithmetic import Value

_DTYPES = {
    **dict.fromkeys(("sqrt", "square"), (F16, F32)),
    **dict.fromkeys(("absolute", "negate"), (*LAYER_DTYPES, S32)),
}
_RSQRT_BUG = KnownBug(
    "the vector code gives NaN for 0 and for infinity.",
    lambda inputs: np.any((inputs["x"] == 0) | (inputs["x"] == np.inf)),
)


@NEON.rules(*ACTIVATION_OPS, *UNARY_OPS)
def check_unary_function(case: Case, platform: Platform) -> Iterator[Check]:
    if case.op == "gelu":
        yield check_exact_gelu(case)
    yield from check_fp16_support(case.dtypes[0], platform)
    yield check_dtype("x", case.dtypes[0], _DTYPES.get(case.op, LAYER_DTYPES))
    yield check_output_has_input_dtype(case)


@dataclass(frozen=True, eq=False)
class _SveLeakyRelu(LeakyRelu):
    """min(x, 0) × alpha + max(x, 0), which never gives −0."""

    def apply(self, x: Value) -> Value:
        product = np.where(x > 0, 0, x) * self.alpha
        return product + np.where(x > 0, x, 0)


@NEON.models(*ACTIVATION_OPS, *UNARY_OPS)
def build_unary_recipe(case: Case, platform: Platform) -> Recipe:
    dtype = case.output.dtype
    kernel = "CpuActivationKernel" if case.op in ACTIVATION_OPS else "CpuElementwiseUnaryKernel"
    if dtype.is_quantized:
        return _build_table_recipe(case, kernel)
    if case.op == "gelu":
        return build_float_gelu_recipe(case, kernel)
    scalar = Read("x"), *build_unary_function(case, dtype.storage, np.float64), Cast(dtype.storage)
    if case.op == "leaky_relu" and platform.sve_bits:
        alpha = dtype.storage(case.attrs["alpha"])
        return Recipe((Read("x"), _SveLeakyRelu(alpha)), case.shape, kernel)
    if case.op not in ("exp", "rsqrt"):
        return Recipe(scalar, case.shape, kernel)
    vector = Read("x"), VectorExp() if case.op == "exp" else VectorRsqrt()
    tail = None if platform.sve_bits else Tail(scalar, get_lane_count(dtype))
    return Recipe(vector, case.shape, kernel, tail, (_RSQRT_BUG,) * (case.op == "rsqrt"))


def _build_table_recipe(case: Case, kernel: str) -> Recipe:
    """Only the unary kernel limits the real result, which also turns NaN into the minimum."""
    output_type, is_activation = case.output, case.op in ACTIVATION_OPS
    function = build_unary_function(case, np.float32, np.float32 if is_activation else np.float64)
    steps: Steps = *read_real_values(case), *function
    if not is_activation:
        codes = np.array([output_type.dtype.low, output_type.dtype.high]) - output_type.offset
        low, high = codes.astype(np.int32).astype(np.float32) * np.float32(output_type.scale)
        steps += (Limit(low, high, keeps_nan=False, name="limit to the output's range"),)
    bugs = (create_int_overflow_bug(case),) if is_activation else ()
    return Recipe(
        (*steps, *build_scalar_quantization(output_type)), case.shape, kernel, faults=bugs
    )
