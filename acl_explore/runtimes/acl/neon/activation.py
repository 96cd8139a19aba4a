"""CpuActivationKernel."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.functions import HardSwish, Limit
from acl_explore.core.recipes.quantization import build_dequantization
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read, Steps
from acl_explore.core.recipes.steps import Add, Cast, Multiply, MultiplyAdd, Narrow, Round
from acl_explore.core.text_formatting import format_alternatives
from acl_explore.core.types.dtypes import ASYMMETRIC_8, F16, F32, QASYMM8, QSYMM16
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.activations import RELUS, get_fixed_output_type, get_relu_range
from acl_explore.runtimes.acl.activations import (
    build_logistic,
    build_quantized_activation,
    build_scalar_activation,
)
from acl_explore.runtimes.acl.common import (
    build_float16_cast,
    check_fp16_support,
    check_output_has_input_dtype,
    create_int_overflow_bug,
)
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.approximations import (
    SveTanh,
    VectorExp,
    VectorTanh,
    create_vector_reciprocal,
)
from acl_explore.runtimes.acl.neon.vectors import (
    build_vector_quantization,
    create_scalar_tail,
    get_lane_count,
)
from acl_explore.runtimes.acl.platforms import Platform
from acl_kernels.arithmetic import Rounding, multiply_add

_QSYMM16_FUNCTIONS = ("LOGISTIC", "TANH", "HARD_SWISH", "RELU6", "RELU_N1_TO_1", "LU_BOUNDED_RELU")


def check_fixed_output_type(case: Case, function: str) -> Iterator[Check]:
    """Yield the output quantisation rule of softmax, LOGISTIC and TANH, for a quantised type."""
    if expected := get_fixed_output_type(function, case.dtypes[0]):
        actual, passed = case.output, case.output.has_quantization_of(expected)
        rule = f"the output's scale is 1/{1 / expected.scale:.0f} and its offset {expected.offset}"
        yield Check(rule, passed, f"the output is {actual}", f"the output as {expected}")


@NEON.rules("activation")
def check_activation(case: Case, platform: Platform) -> Iterator[Check]:
    function, dtype = case.attrs["activation"], case.dtypes[0]
    yield from check_fp16_support(dtype, platform)
    yield check_dtype("x", dtype, (*ASYMMETRIC_8, QSYMM16, F16, F32))
    if dtype is QSYMM16:
        rule = f"for QSYMM16, it is {format_alternatives(_QSYMM16_FUNCTIONS)}"
        passed = function in _QSYMM16_FUNCTIONS
        yield Check(rule, passed, f"activation is {function}", "LU_BOUNDED_RELU")
    yield from check_fixed_output_type(case, function)
    yield check_output_has_input_dtype(case)


@NEON.models("activation")
def build_activation_recipe(case: Case, platform: Platform) -> Recipe:
    dtype = case.dtypes[0]
    if dtype.is_float:
        return _build_float_recipe(case, platform)
    if dtype is QSYMM16:
        return _build_qsymm16_recipe(case, platform)
    if case.attrs["activation"] == "RELU":
        return _build_relu_recipe(case, platform)
    steps, bugs = build_quantized_activation(case), (create_int_overflow_bug(case),)
    return Recipe(steps, case.shape, "neon_q8_activation_lut", faults=bugs)


def _build_relu_recipe(case: Case, platform: Platform) -> Recipe:
    """RELU is the only 8-bit activation without a table. GCC fuses only the tail's rescaling."""
    x, output_type = case.inputs["x"], case.output
    storage = x.dtype.storage
    zero_code = storage(min(max(x.offset, x.dtype.low), x.dtype.high))
    relu = Read("x"), Limit(zero_code, storage(x.dtype.high), name="RELU")
    prefix = "sve2" if platform.has_sve2 else "neon"
    kernel = f"{prefix}_q{'u' if x.dtype is QASYMM8 else 's'}8_activation"
    ratio = np.float32(x.scale) / np.float32(output_type.scale)
    negated_offset = np.float32(-np.int32(x.offset))
    offset = multiply_add(negated_offset, ratio, np.float32(output_type.offset))[()]
    if platform.has_sve2:  # GCC does not fuse this kernel's offset
        offset = negated_offset * ratio + np.float32(output_type.offset)
    if ratio == 1 and offset == 0:  # the rescaling is the identity
        return Recipe(relu, case.shape, kernel)
    fused, narrow = MultiplyAdd(ratio, offset, name="rescale and offset"), Narrow(storage)
    if platform.has_sve2:
        return Recipe((*relu, fused, Round(Rounding.TO_ZERO), narrow), case.shape, kernel)
    away = Rounding.TO_NEAREST_AWAY
    body = *relu, Multiply(ratio, name="rescale"), Add(offset, name="offset"), Round(away), narrow
    tail = create_scalar_tail(case, (*relu, fused, Round(away, np.int64), Cast(np.int32), narrow))
    return Recipe(body, case.shape, kernel, tail, (create_int_overflow_bug(case),))


def _build_vector_activation(case: Case, platform: Platform, uses_sve: bool) -> Steps:
    function, dtype = case.attrs["activation"], case.dtypes[0]
    real = np.float16 if dtype is F16 else np.float32
    if function in RELUS:
        low, high = map(real, get_relu_range(case.attrs))
        return (Limit(low, high, name=function),)
    if function == "LOGISTIC":
        divides = dtype is QSYMM16 or platform.has_sme2
        reciprocal = None if divides else create_vector_reciprocal(dtype, platform)
        return build_logistic(VectorExp(), reciprocal, real)
    if function == "TANH":
        return (SveTanh() if uses_sve else VectorTanh(),)
    return (HardSwish(real, real),)


def _build_float_recipe(case: Case, platform: Platform) -> Recipe:
    """SVE's predicated loops have no scalar tail."""
    dtype, function = case.output.dtype, case.attrs["activation"]
    uses_sve, suffix = platform.sve_bits > 0, f"fp{dtype.bits}_activation"
    scalar = Read("x"), *build_scalar_activation(case), *build_float16_cast(dtype)
    if uses_sve and dtype is F16 and function in ("LOGISTIC", "TANH"):
        return Recipe(scalar, case.shape, f"sve_{suffix}_lut")
    vector = Read("x"), *_build_vector_activation(case, platform, uses_sve)
    if platform.has_sme2 and function == "LOGISTIC":
        return Recipe(vector, case.shape, "sme2_fp32_logistic")
    if uses_sve:
        return Recipe(vector, case.shape, f"sve_{suffix}")
    tail = create_scalar_tail(case, scalar, get_lane_count(dtype))
    return Recipe(vector, case.shape, f"neon_{suffix}", tail)


def _build_qsymm16_recipe(case: Case, platform: Platform) -> Recipe:
    if case.attrs["activation"] == "HARD_SWISH":
        raise NotModelled(
            "ACL's validate() accepts HARD_SWISH for QSYMM16, but run() then fails: "
            "the kernel does not implement it"
        )
    activation = (
        *build_dequantization("x", case.inputs["x"]),
        *_build_vector_activation(case, platform, platform.has_sve2),
    )
    if platform.has_sve2:
        quantization = build_vector_quantization(case.output, rounding=Rounding.TO_ZERO)
        return Recipe((*activation, *quantization), case.shape, "sve2_qs16_activation")
    body = *activation, *build_vector_quantization(case.output)
    tail = create_scalar_tail(case, build_quantized_activation(case), 8)
    return Recipe(body, case.shape, "neon_qs16_activation", tail)
