"""CpuFullyConnected."""

import math
from collections.abc import Iterator

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.text_formatting import format_alternatives
from acl_explore.core.types.dtypes import F32
from acl_explore.core.types.shapes import format_shape
from acl_explore.core.types.weight_formats import WeightFormat
from acl_explore.core.validation import Check, check_dtype
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.acl.common import LAYER_DTYPES, check_fp16_support
from acl_explore.runtimes.acl.dimensions import get_acl_dimensions
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.assembly_gemm import (
    LowpCore,
    build_requantize32_recipe,
    check_finite_multiplier,
)
from acl_explore.runtimes.acl.neon.pair_overflow import build_gemm_accumulation
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.requantization import rounds_once
from acl_explore.runtimes.acl.shapes import check_acl_shapes, get_flattened_shape
from acl_explore.runtimes.acl.weighted import check_bias_dtype
from acl_explore.runtimes.float_layers import build_float_layer_recipe


def list_weight_formats(case: Case, platform: Platform) -> list[str]:
    """Return the fixed weight formats for which has_opt_impl() finds a kernel for `case`."""
    if not (dtype := case.dtypes[0]).is_float:
        return []
    vector_lengths = sorted({128, platform.sve_bits or 128})
    names = [f"OHWIo{bits // dtype.bits}" for bits in vector_lengths]
    if _may_use_bfloat16(case, platform):
        names += [f"OHWIo{bits // 32}i4_bf16" for bits in vector_lengths]
    return names


def _may_use_bfloat16(case: Case, platform: Platform) -> bool:
    return platform.has_bf16 and case.attrs["fast_math"] and case.dtypes[0] is F32


def _stores_bfloat16(case: Case) -> bool:
    return bool((name := case.attrs["weight_format"]) and WeightFormat(name).bfloat16)


@NEON.rules("fully_connected")
def check_fully_connected(case: Case, platform: Platform) -> Iterator[Check]:
    x_dtype, weight_dtype = case.dtypes[:2]
    yield from check_fp16_support(x_dtype, platform)
    yield check_dtype("x", x_dtype, [F32] if _stores_bfloat16(case) else LAYER_DTYPES)
    yield check_dtype("weights", weight_dtype, [x_dtype])
    yield check_dtype("the output", case.output.dtype, [x_dtype])
    yield from check_bias_dtype(case)
    yield check_acl_shapes(case, platform)
    if case.shape == case.inferred_shape and not case.shape_error:
        yield _check_flattening(case)
    yield from check_finite_multiplier(case)
    if _stores_bfloat16(case):
        name, valid_names = case.attrs["weight_format"], list_weight_formats(case, platform)
        yield Check(
            "a bfloat16 weight_format has a kernel, which needs fast_math and a CPU with BF16",
            name in valid_names,
            f"weight_format is {name} and fast_math is {case.attrs['fast_math']} on {platform.cpu}",
            f"weight_format={valid_names[-1] if valid_names else None}",
        )


def _check_flattening(case: Case) -> Check:
    """ACL infers from the shapes whether x is a convolution's output, which it flattens."""
    x_shape, output = case.inputs["x"].shape, get_acl_dimensions(case.shape)
    depth = case.arrays["weights"].size // output[0]
    return Check(
        "x is rows of inputs (at least two to a batch), or NHWC images to flatten",
        get_flattened_shape(x_shape, case.shape) == (output[1], depth),
        f"x has shape {format_shape(x_shape)}",
        f"x reshaped to {(math.prod(case.shape[:-1]), depth)}",
    )


@NEON.models("fully_connected")
def build_fully_connected_recipe(case: Case, platform: Platform) -> Recipe:
    weight_format, valid_names = case.attrs["weight_format"], list_weight_formats(case, platform)
    if weight_format and weight_format not in valid_names:
        raise NotModelled(
            f"ACL has no {case.dtypes[0]} kernel for weight_format={weight_format} on "
            f"{platform.cpu} (has_opt_impl() fails). validate() accepts it, and run() then reads "
            f"the weights as unblocked; use {format_alternatives(['None', *valid_names])}"
        )
    if case.output.dtype.is_quantized:  # fast_math does not affect these kernels
        row_count = get_acl_dimensions(case.shape)[1]
        sums = build_gemm_accumulation(LowpCore.from_sums(accumulate(case)), platform, row_count)
        kernel = "CpuGemmLowpMatrixMultiplyCore"
        return build_requantize32_recipe(case, sums, rounds_once(platform), kernel)
    uses_bfloat16 = _stores_bfloat16(case) if weight_format else _may_use_bfloat16(case, platform)
    kernel = "CpuGemm" + " in bfloat16" * uses_bfloat16 + f", {weight_format}" * bool(weight_format)
    return build_float_layer_recipe(case, kernel, uses_bfloat16)
