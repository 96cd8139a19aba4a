"""The reference's Scale, and ReductionOperation's SUM, MAX and ARG_IDX_MAX."""

from collections.abc import Iterator
from dataclasses import replace

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_dequantization
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.reductions import AxisSum
from acl_explore.core.recipes.step import Read, Steps
from acl_explore.core.recipes.steps import Cast
from acl_explore.core.types.dtypes import S16, U8
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.reductions import get_reduced_axes
from acl_explore.runtimes.acl.common import (
    LAYER_DTYPES,
    build_scalar_quantization,
    check_output_has_input_dtype,
    create_int_overflow_bug,
)
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.reductions import REDUCTIONS, build_maximum, check_reduction
from acl_explore.runtimes.acl.reference import REFERENCE
from acl_explore.runtimes.acl.reference.pooling import build_real_source
from acl_explore.runtimes.acl.resize import (
    build_bilinear_terms,
    build_fused_sum,
    build_nearest_source,
)
from acl_explore.runtimes.layout_common import check_sampling_policy


def build_recipe_from_real_output(case: Case, kernel: str, real_output: Steps) -> Recipe:
    """A quantised tensor is dequantised, processed in F32 and quantised."""
    if not case.output.dtype.is_quantized:
        return Recipe((*real_output, Cast(case.output.dtype.storage)), case.shape, kernel)
    steps = *real_output, *build_scalar_quantization(case.output)
    return Recipe(steps, case.shape, kernel, faults=(create_int_overflow_bug(case),))


@REFERENCE.rules("resize_bilinear", "resize_nearest")
def check_resize(case: Case, platform: Platform) -> Iterator[Check]:
    yield check_dtype("x", case.dtypes[0], (*LAYER_DTYPES, U8, S16))
    yield check_output_has_input_dtype(case)


@REFERENCE.models("resize_bilinear", "resize_nearest")
def build_resize_recipe(case: Case, platform: Platform) -> Recipe:
    if case.output.dtype in (U8, S16) or not check_sampling_policy(case).passed:
        raise NotModelled(
            "the reference's scale is not modelled for U8 or S16, or with both align_corners "
            "and half_pixel_centers"
        )
    dequantization = build_dequantization("x", case.inputs["x"])[1:]
    if case.op == "resize_nearest":
        source = build_nearest_source(case, replicates_border=True)
        return build_recipe_from_real_output(case, "scale", (source, *dequantization))
    return build_recipe_from_real_output(
        case, "scale", build_fused_sum(build_bilinear_terms(case, dequantization))
    )


@REFERENCE.rules(*REDUCTIONS)
def check_reference_reduction(case: Case, platform: Platform) -> Iterator[Check]:
    yield from check_reduction(case)


@REFERENCE.models(*REDUCTIONS)
def build_reduction_recipe(case: Case, platform: Platform) -> Recipe:
    x, kernel = case.inputs["x"], "reduction_operation"
    if case.op == "reduce_sum":
        source = build_real_source(case) if x.dtype.is_quantized else Read("x")
        total = AxisSum(source, get_reduced_axes(case), case.attrs["keep_dims"])
        return build_recipe_from_real_output(case, kernel, (total,))
    maximum = build_maximum(case)
    if case.op == "reduce_max" and x.dtype.is_quantized:
        maximum = replace(maximum, of=build_real_source(case))
    return build_recipe_from_real_output(case, kernel, (maximum,))
