"""CpuScale for NHWC, with BorderMode::REPLICATE, which is TensorFlow's convention."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_dequantization
from acl_explore.core.recipes.recipe import Recipe, Tail
from acl_explore.core.recipes.step import Steps
from acl_explore.core.recipes.steps import Add, Cast, Multiply, Narrow, Round, Sum
from acl_explore.core.types.dtypes import F16, F32, S16, U8
from acl_explore.core.validation import Check, check_dtype
from acl_explore.runtimes.acl.common import (
    LAYER_DTYPES,
    build_scalar_quantization,
    check_fp16_support,
    check_output_has_input_dtype,
    create_int_overflow_bug,
    find_ignored_output_type_bugs,
)
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.vectors import get_lane_count
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.resize import (
    Term,
    build_bilinear_terms,
    build_fused_sum,
    build_nearest_source,
)
from acl_explore.runtimes.layout_common import check_sampling_policy
from acl_kernels.arithmetic import Rounding, multiply_add

_KERNEL = "CpuScaleKernel"


@NEON.rules("resize_bilinear", "resize_nearest")
def check_resize(case: Case, platform: Platform) -> Iterator[Check]:
    yield from check_fp16_support(case.dtypes[0], platform)
    yield check_dtype("x", case.dtypes[0], (*LAYER_DTYPES, U8, S16))
    yield check_output_has_input_dtype(case)
    yield check_sampling_policy(case)


@NEON.models("resize_nearest")
def build_nearest_recipe(case: Case, platform: Platform) -> Recipe:
    source = build_nearest_source(case, replicates_border=False)
    return Recipe((source,), case.shape, _KERNEL, faults=find_ignored_output_type_bugs(case))


@NEON.models("resize_bilinear")
def build_bilinear_recipe(case: Case, platform: Platform) -> Recipe:
    x, dtype = case.inputs["x"], case.output.dtype
    if dtype is S16:
        raise NotModelled("resize_bilinear is not modelled for S16")
    if dtype is F16:
        return _build_float16_recipe(case)
    requantizes = x.type != case.output
    if dtype is F32:
        terms = build_bilinear_terms(case)
    else:
        conversion = build_dequantization("x", x)[1:] if requantizes else ()
        terms = build_bilinear_terms(case, conversion, _compute_8_bit_coordinates)
    body, tail = _build_vector_sum(terms), build_fused_sum(terms)
    output = () if dtype is F32 else (Round(Rounding.TO_NEAREST_AWAY), Narrow(dtype.storage))
    if requantizes:
        rescale = Multiply(1 / np.float32(case.output.scale), name="multiply by 1 ÷ the scale")
        body += rescale, Add(np.float32(case.output.offset), name="add the output's offset")
    tail += build_scalar_quantization(case.output) if requantizes else output
    bugs = (create_int_overflow_bug(case),) if requantizes else ()
    return Recipe(body + output, case.shape, _KERNEL, Tail(tail, get_lane_count(dtype)), bugs)


def _compute_8_bit_coordinates(
    positions: np.ndarray, scale: np.float32, offset: np.float32
) -> np.ndarray:
    return np.asarray(multiply_add(positions, scale, offset * (scale - 1)))


def _build_vector_sum(terms: list[Term]) -> Steps:
    """vmlaq_f32 is not fused."""
    steps: Steps = ()
    for index, (read, weights) in enumerate(terms):
        steps += (
            *read,
            Multiply(weights, name="weight the corner"),
            *[Sum(np.float32)] * (index > 0),
        )
    return steps


def _build_float16_recipe(case: Case) -> Recipe:
    """Each partial sum is rounded to F16: once in the vector body, via float32 in the tail."""

    def build_sum(terms: list[Term], dtype: type[np.floating]) -> Steps:
        steps: Steps = ()
        for index, (read, weights) in enumerate(terms):
            product = Multiply(weights.astype(np.float16).astype(dtype), name="weight the corner")
            steps += *read, product, *[Sum(dtype)] * (index > 0), Cast(np.float16)
        return steps

    first, second, *rest = terms = build_bilinear_terms(case)
    body = build_sum([second, first, *rest], np.float64)
    return Recipe(body, case.shape, _KERNEL, Tail(build_sum(terms, np.float32), 8))
