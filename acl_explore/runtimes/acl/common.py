"""The scalar helpers of QuantizationInfo.h, and the rules that several operators share."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_quantization_by_division
from acl_explore.core.recipes.recipe import KnownBug
from acl_explore.core.recipes.step import Inputs, Steps
from acl_explore.core.recipes.steps import Cast
from acl_explore.core.types.dtypes import ASYMMETRIC_8, F16, F32, DType, TensorType
from acl_explore.core.types.shapes import format_shape
from acl_explore.core.types.tensor import Tensor
from acl_explore.core.validation import Check
from acl_explore.runtimes.acl.dimensions import get_acl_rank
from acl_explore.runtimes.acl.platforms import Platform
from acl_kernels.arithmetic import Rounding

LAYER_DTYPES = (*ASYMMETRIC_8, F16, F32)


def build_scalar_quantization(output_type: TensorType, scale: Any = None) -> Steps:
    """Return the steps of quantize_qasymm8() and its variants, with ties away from zero.

    The 8-bit variants call lround() and truncate its 64-bit result to an int.
    """
    rounded_dtype = np.int64 if output_type.dtype in ASYMMETRIC_8 else np.int32
    away = Rounding.TO_NEAREST_AWAY
    return build_quantization_by_division(output_type, away, rounded_dtype, scale)


def build_scalar_quantization_to_even(output_type: TensorType, scale: Any = None) -> Steps:
    """Return the same for TO_NEAREST_EVEN: FCVTNS into a 64-bit register, truncated to an int."""
    return build_quantization_by_division(output_type, Rounding.TO_NEAREST_EVEN, np.int64, scale)


def build_float16_cast(dtype: DType) -> Steps:
    """Return the final conversion of a float32 intermediate: one step for F16, otherwise none."""
    return (Cast(np.float16),) if dtype is F16 else ()


def create_int_overflow_bug(case: Case) -> KnownBug:
    """Return the bug of every kernel that converts a float to an int before it saturates."""
    op, input_types = case.op, {name: tensor.type for name, tensor in case.inputs.items()}
    output_type, attrs = case.output, dict(case.attrs)

    def is_triggered(inputs: Inputs) -> bool:
        tensors = {name: Tensor(inputs[name], type) for name, type in input_types.items()}
        real_output = Case(op, tensors, output_type, attrs).reference()
        scales = output_type.expand_scales(real_output.shape).astype(np.float64)
        return bool(np.any(np.abs(real_output) >= (2**31 - 128 - abs(output_type.offset)) * scales))

    return KnownBug(
        "a value beyond 2^31 LSB, infinity included, overflows an int before it is saturated, "
        "so the result can be at the opposite limit or in the middle of the range.",
        is_triggered,
    )


def check_no_fused_activation(case: Case) -> Check:
    activation = case.attrs["activation"]
    fix = "activation=None, and a separate activation after it"
    return Check("no activation is fused", activation is None, f"activation is {activation}", fix)


def check_output_has_input_dtype(case: Case) -> Check:
    input_dtype, output_dtype = case.inputs["x"].dtype, case.output.dtype
    actual, fix = f"{input_dtype} → {output_dtype}", f"the output as {input_dtype}"
    return Check("the output has x's data type", input_dtype is output_dtype, actual, fix)


def check_fp16_support(dtype: DType, platform: Platform) -> Iterator[Check]:
    """Yield the rule against F16 on a CPU without FP16 arithmetic, and nothing on other CPUs."""
    if not platform.has_fp16:
        rule = f"the type is not F16, as {platform.cpu} has no FP16 arithmetic (Armv8.2)"
        yield Check(rule, dtype is not F16, f"the type is {dtype}", "every F16 tensor as F32")


def check_no_batch_dims(case: Case) -> Check:
    batch_dims = case.attrs["batch_dims"]
    return Check("batch_dims is 0", not batch_dims, f"it is {batch_dims}")


def check_no_leading_axis(case: Case, axes: Sequence[int]) -> Check:
    shape = case.inputs["x"].shape
    valid_axes = tuple(a for a in axes if a % len(shape) >= len(shape) - get_acl_rank(shape))
    return Check(
        "no axis is one of x's leading ones, which ACL does not count as dimensions",
        len(valid_axes) == len(axes),
        f"axes is {tuple(axes)}, and x has shape {format_shape(shape)}",
        f"axes={valid_axes}" if valid_axes else "",
    )


def require_modelled_tile_rank(case: Case) -> None:
    if case.op == "tile" and get_acl_rank(case.shape) > 4:
        raise NotModelled("ACL's tile accepts more than 4 dimensions, but indexes x with only 4")


def find_ignored_output_type_bugs(case: Case) -> tuple[KnownBug, ...]:
    """Return the bug of a kernel that works on x's codes, if the output's type differs."""
    bug = KnownBug("the result keeps x's scale and offset, although the output's differ.")
    return (bug,) if case.inputs["x"].type != case.output else ()
