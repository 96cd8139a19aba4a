"""NEReduceMean, which runs NEReductionOperationKernel once for each axis."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.recipe import Recipe, Tail
from acl_explore.core.recipes.reductions import Computed
from acl_explore.core.recipes.step import Steps
from acl_explore.core.recipes.steps import Add, Cast, Multiply, MultiplyAdd, Narrow, Round
from acl_explore.core.types.dtypes import F16
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.reductions import get_reduced_axes
from acl_explore.runtimes.acl.common import (
    LAYER_DTYPES,
    build_float16_cast,
    check_fp16_support,
    check_no_leading_axis,
    create_int_overflow_bug,
)
from acl_explore.runtimes.acl.mean import (
    MeanPass,
    build_division_by_count,
    build_mean_recipe,
    check_innermost_axes,
)
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.approximations import SaturateCastRound, create_vector_reciprocal
from acl_explore.runtimes.acl.neon.vectors import get_lane_count
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.shapes import check_acl_shapes
from acl_kernels.arithmetic import Rounding


@NEON.rules("mean")
def check_mean(case: Case, platform: Platform) -> Iterator[Check]:
    x = case.inputs["x"]
    yield from check_fp16_support(x.dtype, platform)
    yield check_dtype("x", x.dtype, LAYER_DTYPES)
    if not case.shape_error:
        yield check_no_leading_axis(case, get_reduced_axes(case))
        yield check_innermost_axes(case)
    yield check_acl_shapes(case, platform)


@NEON.models("mean")
def build_reduce_mean_recipe(case: Case, platform: Platform) -> Recipe:
    input_dtype, output_dtype = case.dtypes
    if input_dtype is not output_dtype:
        raise NotModelled(
            f"ACL's validate() accepts {input_dtype} → {output_dtype}, but has no kernel for it"
        )
    if input_dtype.is_float:
        return build_mean_recipe(case, partial(_build_float_pass, case, platform))
    recipe = build_mean_recipe(case, partial(_build_quantized_pass, case))
    return replace(recipe, faults=(*recipe.faults, create_int_overflow_bug(case)))


def _reduces_last_axis(mean_pass: MeanPass) -> bool:
    return mean_pass.total.axes[0] == len(mean_pass.input_shape) - 1


def _build_outer_axis_pass(
    mean_pass: MeanPass, kernel: str, body: Steps, tail: Steps, lanes: int
) -> Recipe:
    if mean_pass.input_shape[-1] < lanes:  # the output's last axis may then be a different one
        return Recipe(tail, mean_pass.output_shape, f"{kernel}'s scalar tail")
    return Recipe(body, mean_pass.output_shape, kernel, Tail(tail, lanes))


def _build_quantized_pass(case: Case, mean_pass: MeanPass) -> Recipe:
    input_type, output_type, total = mean_pass.input_type, case.output, mean_pass.total
    input_scale, output_scale = np.float32(input_type.scale), np.float32(output_type.scale)
    factor = input_scale / (output_scale * np.float32(mean_pass.element_count))
    rescaled_offset = input_scale * np.float32(input_type.offset) / output_scale
    offset = np.float32(output_type.offset) - rescaled_offset
    fused = total, MultiplyAdd(factor, offset, name="rescale and offset")
    narrow, even = Narrow(output_type.dtype.storage), Rounding.TO_NEAREST_EVEN
    if _reduces_last_axis(mean_pass):
        steps = *fused, SaturateCastRound(), narrow
        return Recipe(steps, mean_pass.output_shape, "RedOpX_quantized")
    body = total, Multiply(factor, name="rescale"), Add(offset, name="offset"), Round(even), narrow
    tail = *fused, Round(even, np.int64), Cast(np.int32), narrow
    return _build_outer_axis_pass(mean_pass, "RedOpYZW_quantized", body, tail, 16)


def _build_float_pass(case: Case, platform: Platform, mean_pass: MeanPass) -> Recipe:
    dtype, total = case.output.dtype, mean_pass.total
    lanes = get_lane_count(dtype)
    division = build_division_by_count(mean_pass.element_count), *build_float16_cast(dtype)
    if _reduces_last_axis(mean_pass):
        return Recipe((replace(total, lanes=lanes), *division), mean_pass.output_shape, "RedOpX")
    scalar_total = total
    if dtype is F16:  # the scalar tail accumulates in float32
        widened = Recipe((total.of, Cast(np.float32)), mean_pass.input_shape)
        scalar_total = replace(total, of=Computed(widened))
    count = np.array([mean_pass.element_count], dtype.storage)
    reciprocal = create_vector_reciprocal(dtype, platform).apply(count)[0]
    body = total, Multiply(reciprocal, name="multiply by an estimate of 1 ÷ the count")
    return _build_outer_axis_pass(mean_pass, "RedOpYZW", body, (scalar_total, *division), lanes)
