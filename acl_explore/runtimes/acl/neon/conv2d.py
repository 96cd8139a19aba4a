"""CpuConv2d."""

import math
from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.types.dtypes import (
    ASYMMETRIC_8,
    F32,
    QASYMM8,
    QASYMM8_SIGNED,
    QSYMM8_PER_CHANNEL,
)
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.weighted import GROUPS, get_group_count
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.acl.common import LAYER_DTYPES, check_fp16_support
from acl_explore.runtimes.acl.convolution_methods import (
    Method,
    get_winograd_tile,
    select_convolution_method,
)
from acl_explore.runtimes.acl.dimensions import get_acl_dimensions
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.assembly_gemm import (
    LowpCore,
    build_requantize32_recipe,
    check_finite_multiplier,
)
from acl_explore.runtimes.acl.neon.pair_overflow import build_gemm_accumulation
from acl_explore.runtimes.acl.neon.winograd import build_winograd_terms
from acl_explore.runtimes.acl.platforms import V24_11, Platform
from acl_explore.runtimes.acl.requantization import rounds_once
from acl_explore.runtimes.acl.shapes import check_acl_shapes
from acl_explore.runtimes.acl.weighted import check_bias_dtype, get_byte_padding
from acl_explore.runtimes.float_layers import build_float_layer_recipe


@NEON.rules("conv2d")
def check_conv2d(case: Case, platform: Platform) -> Iterator[Check]:
    x_dtype, weight_dtype = case.dtypes[:2]
    is_v24_11 = platform.version == V24_11
    dequantizes = not is_v24_11 and (x_dtype, case.output.dtype) == (QASYMM8_SIGNED, F32)
    weight_dtypes = [x_dtype, *[QASYMM8_SIGNED] * (x_dtype is QASYMM8)]
    if x_dtype in ASYMMETRIC_8 and not dequantizes:
        weight_dtypes.append(QSYMM8_PER_CHANNEL)
    yield from check_fp16_support(x_dtype, platform)
    yield check_dtype("x", x_dtype, LAYER_DTYPES)
    yield check_dtype("weights", weight_dtype, weight_dtypes)
    yield from check_bias_dtype(case, F32 if dequantizes else None)
    yield check_acl_shapes(case, platform)
    if is_v24_11:
        kernel_size = get_acl_dimensions(case.inputs["weights"].shape)[2:0:-1]
        is_pointwise = kernel_size == case.attrs["stride"] == (1, 1)
        yield Check(
            "a 1×1 kernel with stride 1 has no padding",
            not (is_pointwise and np.any(case.attrs["padding"])),
            f"the kernel is {kernel_size}, with padding {case.attrs['padding']}",
            "padding=0, on an x that is already padded",
        )
    uses_gemm = select_convolution_method(case, platform) is Method.GEMM
    if x_dtype in ASYMMETRIC_8 and uses_gemm and not dequantizes:
        actual, fix = f"it is {case.output}", f"the output as {x_dtype}"
        yield Check("the output has a scale", bool(case.output.scale), actual, fix)
        yield from check_finite_multiplier(case)


@NEON.rules("conv2d", features=[GROUPS])
def check_grouped_conv2d(case: Case, platform: Platform) -> Iterator[Check]:
    actual, fix = f"there are {get_group_count(case)}", "one conv2d for each group"
    yield Check("there is one group of channels", False, actual, fix)


@NEON.models("conv2d")
def build_conv2d_recipe(case: Case, platform: Platform) -> Recipe:
    if (dtype := case.dtypes[0]) is not case.output.dtype:
        raise NotModelled(
            f"conv2d is modelled only with an output of x's type, {dtype}; got {case.output.dtype}"
        )
    method = select_convolution_method(case, platform)
    if dtype.is_float:
        terms = None
        if method is Method.WINOGRAD:
            terms = build_winograd_terms(case, get_winograd_tile(case, platform))
        return build_float_layer_recipe(case, method.value, terms=terms)
    padding_code, padding_bugs = get_byte_padding(case)
    if padding_bugs and method is not Method.GEMM:
        raise NotModelled(f"x is {case.inputs['x'].type}, and {method} cannot pad with that offset")
    sums = accumulate(case, padding_value=padding_code)
    steps, bugs = build_gemm_accumulation(
        LowpCore.from_sums(sums) if method is Method.GEMM else sums,
        platform,
        row_count=math.prod(case.shape[1:3]),
        is_split_by_tap=method is Method.GEMM_CONV2D,
    )
    accumulation = steps, padding_bugs + bugs
    return build_requantize32_recipe(case, accumulation, rounds_once(platform), method.value)
