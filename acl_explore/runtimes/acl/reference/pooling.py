"""The reference's PoolingLayer, MaxUnpoolingLayer and ReductionOperation."""

from collections.abc import Iterator
from dataclasses import replace

from acl_explore.core.case import Case
from acl_explore.core.recipes.quantization import (
    build_dequantization,
    build_quantization_by_division,
)
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.reductions import (
    Computed,
    WindowMax,
    WindowSum,
    count_window_elements,
    get_min_window_length,
)
from acl_explore.core.recipes.step import Read, Source, Step, Steps
from acl_explore.core.recipes.steps import Narrow, Round
from acl_explore.core.types.dtypes import F16, F32, QASYMM8, S32
from acl_explore.core.types.tensor import Tensor
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.pooling import build_pool_windows
from acl_explore.runtimes.acl.common import (
    LAYER_DTYPES,
    build_float16_cast,
    build_scalar_quantization,
    check_no_fused_activation,
    check_output_has_input_dtype,
    create_int_overflow_bug,
)
from acl_explore.runtimes.acl.mean import (
    MeanPass,
    build_division_by_count,
    build_mean_recipe,
    check_innermost_axes,
)
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.reference import REFERENCE
from acl_explore.runtimes.acl.shapes import check_acl_shapes
from acl_explore.runtimes.acl.unpooling import build_unpooling
from acl_kernels.arithmetic import Rounding


@REFERENCE.rules("pool2d", "mean")
def check_reduction(case: Case, platform: Platform) -> Iterator[Check]:
    yield check_dtype("x", case.dtypes[0], LAYER_DTYPES)
    yield check_output_has_input_dtype(case)
    if case.op == "pool2d":
        yield check_no_fused_activation(case)
    elif not case.shape_error:
        yield check_innermost_axes(case)
    yield check_acl_shapes(case, platform)


@REFERENCE.rules("max_unpool")
def check_unpooling(case: Case, platform: Platform) -> Iterator[Check]:
    yield check_dtype("x", case.dtypes[0], (QASYMM8, F16, F32))
    yield check_dtype("indices", case.dtypes[1], (S32,))
    yield check_acl_shapes(case, platform)
    yield check_output_has_input_dtype(case)


def build_real_source(case: Case) -> Source:
    """Return x's real values: the reference first converts a quantised tensor to F32."""
    x = case.inputs["x"]
    if x.dtype.is_float:
        return Read("x")
    return Computed(Recipe(build_dequantization("x", x), x.shape), name="real values")


def is_monotonic(x: Tensor) -> bool:
    """Return whether x is quantised and code − offset cannot overflow, which keeps the order."""
    return x.dtype.is_quantized and abs(x.offset) < 2**31 - 256


def _may_overflow_int(case: Case) -> bool:
    """Return whether a quantised result can exceed 2^31 LSB, or be infinite, before saturation."""
    x, output_type = case.inputs["x"], case.output
    if not output_type.dtype.is_quantized:
        return False
    if case.op == "pool2d" and get_min_window_length(build_pool_windows(case)) < 1:
        return True
    max_magnitude = (abs(x.offset) + 256) * x.scale
    max_code = max_magnitude / output_type.scale + abs(output_type.offset)
    return max_code > 2**30 or max_magnitude * x.data.size > 1e38


def _build_output(case: Case) -> Steps:
    if _may_overflow_int(case):
        return build_scalar_quantization(case.output)
    if case.output.dtype.is_quantized:  # equivalent, without the slower 64-bit conversion
        return build_quantization_by_division(case.output, Rounding.TO_NEAREST_AWAY)
    return build_float16_cast(case.output.dtype)


def _build_recipe(case: Case, kernel: str, *steps: Step) -> Recipe:
    bugs = (create_int_overflow_bug(case),) if _may_overflow_int(case) else ()
    return Recipe(steps, case.shape, kernel, faults=bugs)


@REFERENCE.models("pool2d")
def build_pooling_recipe(case: Case, platform: Platform) -> Recipe:
    x, windows = case.inputs["x"], build_pool_windows(case)
    steps: Steps
    if case.attrs["kind"] == "AVG":
        counts = count_window_elements(windows, case.attrs["exclude_padding"])
        steps = WindowSum(build_real_source(case), windows), build_division_by_count(counts)
    elif is_monotonic(x) and get_min_window_length(windows) > 0:  # equivalent, and faster
        steps = WindowMax(Read("x"), windows), *build_dequantization("x", x)[1:]
    else:
        steps = (WindowMax(build_real_source(case), windows, skips_nan=True),)
    return _build_recipe(case, "pooling_layer", *steps, *_build_output(case))


@REFERENCE.models("max_unpool")
def build_unpooling_recipe(case: Case, platform: Platform) -> Recipe:
    source = build_unpooling(case, build_real_source(case))
    return _build_recipe(case, "max_unpooling_layer", source, *_build_output(case))


@REFERENCE.models("mean")
def build_reduce_mean_recipe(case: Case, platform: Platform) -> Recipe:
    """ReduceMeanFixture's loop, which stays in integers for each pass that keeps the type."""

    def build_pass(mean_pass: MeanPass) -> Recipe:
        total, output = mean_pass.total, _build_output(case)
        if case.output.dtype.is_quantized and mean_pass.input_type == case.output:
            output = Round(Rounding.TO_NEAREST_AWAY), Narrow(case.output.dtype.storage)
        elif case.output.dtype.is_quantized:
            total = replace(total, of=build_real_source(case))
        division = build_division_by_count(mean_pass.element_count)
        return Recipe((total, division, *output), mean_pass.output_shape)

    passes = build_mean_recipe(case, build_pass)
    recipe = _build_recipe(case, "reduction_operation", *passes.steps)
    return replace(recipe, faults=(*passes.faults, *recipe.faults))
