"""NEReductionOperation's SUM and MAX, and NEArgMinMaxLayer."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.recipe import KnownBug, Recipe, Tail
from acl_explore.core.recipes.reductions import AxisReduction, AxisSum, Computed
from acl_explore.core.recipes.step import Read, Steps
from acl_explore.core.recipes.steps import Cast, Narrow, Round, Subtract
from acl_explore.core.types.dtypes import F16, F32, S32
from acl_explore.core.validation import Check
from acl_explore.operators.reductions import get_reduced_axes
from acl_explore.runtimes.acl.common import (
    check_fp16_support,
    check_no_leading_axis,
    find_ignored_output_type_bugs,
)
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.vectors import get_lane_count
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.reductions import REDUCTIONS, build_maximum, check_reduction
from acl_explore.runtimes.layout_common import check_same_quantization
from acl_kernels.arithmetic import Rounding

_KERNEL = "NEReductionOperationKernel"


@NEON.rules(*REDUCTIONS)
def check_neon_reduction(case: Case, platform: Platform) -> Iterator[Check]:
    yield from check_fp16_support(case.dtypes[0], platform)
    keep_dims = case.attrs.get("keep_dims", False)
    yield from check_reduction(case, checks_output_dtype=keep_dims)
    if keep_dims or case.shape_error:
        return
    if case.inputs["x"].data.size > 1:
        yield check_no_leading_axis(case, get_reduced_axes(case))
    if case.op != "arg_max" and case.output.dtype.is_quantized:
        yield check_same_quantization(case)  # the rule of the final reshape


@NEON.models(*REDUCTIONS)
def build_reduction_recipe(case: Case, platform: Platform) -> Recipe:
    x, (axis,), is_sum = case.inputs["x"], get_reduced_axes(case), case.op == "reduce_sum"
    if case.op != "arg_max" and x.dtype is not case.output.dtype:
        raise NotModelled(
            f"ACL's validate() accepts {x.dtype} → {case.output.dtype}, but has no kernel for it"
        )
    lanes, reduces_last_axis = get_lane_count(x.dtype), axis == x.data.ndim - 1
    source: AxisReduction
    if is_sum:
        sum_lanes = lanes if reduces_last_axis and x.dtype.is_float else 1
        source = AxisSum(Read("x"), (axis,), case.attrs["keep_dims"], sum_lanes)
    else:
        source = build_maximum(case)
    bugs = () if case.op == "arg_max" else find_ignored_output_type_bugs(case)
    body: Steps = source, Cast(case.output.dtype.storage)
    if is_sum and x.dtype.is_quantized:
        body = _build_quantized_sum(case, source, _sum_offsets(case).astype(np.int32))
    if reduces_last_axis or not x.shape[-1] % lanes:
        return Recipe(body, case.shape, _KERNEL, faults=bugs)
    tail, tail_bugs = _build_float32_tail(case, source)
    return Recipe(body, case.shape, _KERNEL, Tail(tail, lanes) if tail else None, bugs + tail_bugs)


def _sum_offsets(case: Case) -> np.int64:
    x, (axis,) = case.inputs["x"], get_reduced_axes(case)
    return np.int64((x.shape[axis] - 1) * x.offset)


def _build_quantized_sum(case: Case, total: AxisReduction, offset_sum: np.number) -> Steps:
    rounding = (Round(Rounding.TO_NEAREST_AWAY),) if offset_sum.dtype.kind == "f" else ()
    subtraction = Subtract(offset_sum, name="subtract all offsets but one")
    return total, subtraction, *rounding, Narrow(case.output.dtype.storage)


def _build_float32_tail(case: Case, source: AxisReduction) -> tuple[Steps, tuple[KnownBug, ...]]:
    """The scalar tail of an outer axis works in float32. Return no steps if that has no effect."""
    x, is_sum = case.inputs["x"], case.op == "reduce_sum"
    converted = Computed(Recipe((Read("x"), Cast(np.float32)), x.shape), name="x in float32")
    source = replace(source, of=converted)
    if x.dtype is S32:
        output = Cast(np.int32) if case.op == "arg_max" else Round(Rounding.TO_ZERO)
        bug = KnownBug(
            "the scalar tail converts S32 to float32, which rounds values beyond 2^24.",
            lambda inputs: max(inputs["x"].max(), -int(inputs["x"].min())) > 2**24,
        )
        return (source, output), (bug,)
    if not is_sum or x.dtype is F32:
        return (), ()
    if x.dtype is F16:
        return (source, Cast(np.float16)), ()
    offset_sum = _sum_offsets(case)
    bug = KnownBug("the scalar tail reads a negative offset as unsigned, and so saturates.")
    steps = _build_quantized_sum(case, source, np.float32(offset_sum.astype(np.uint64)))
    return steps, (bug,) if offset_sum < 0 else ()
