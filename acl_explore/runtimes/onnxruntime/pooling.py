"""MaxPool, QLinearAveragePool and QLinearGlobalAveragePool."""

import math
from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_dequantization
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.reductions import (
    AxisSum,
    Computed,
    WindowMax,
    WindowSum,
    count_window_elements,
)
from acl_explore.core.recipes.step import Read, Steps
from acl_explore.core.recipes.steps import Add, Divide, Multiply, Round, Subtract
from acl_explore.core.text_formatting import format_float32
from acl_explore.core.validation import SHAPE_RULE, Check
from acl_explore.operators.pooling import build_pool_windows
from acl_explore.operators.reductions import get_reduced_axes
from acl_explore.runtimes.onnx_reference.qdq import build_qdq_recipe
from acl_explore.runtimes.onnx_reference.quantization import EVEN, build_rounding, build_saturation
from acl_explore.runtimes.onnxruntime import ARM64, COMMON, X86
from acl_explore.runtimes.onnxruntime.common import (
    build_x86_conversion_recipe,
    require_quantized_input,
)
from acl_explore.runtimes.onnxruntime.rules import check_float_operator_types, check_qlinear_types


def _get_global_axes(case: Case) -> tuple[int, ...]:
    """Return the axes that QLinearGlobalAveragePool reduces, or () if another kernel runs."""
    if case.op == "mean":
        return get_reduced_axes(case)
    covers_image = case.attrs["size"] == case.inputs["x"].shape[1:3]
    is_global = covers_image and not np.any(case.attrs["padding"]) and case.attrs["kind"] == "AVG"
    return (1, 2) if is_global else ()


def _compute_count_and_multiplier(case: Case) -> tuple[int, np.float32]:
    x = case.inputs["x"]
    count = math.prod(x.shape[axis] for axis in _get_global_axes(case))
    return count, np.float32(x.scale) / (np.float32(case.output.scale) * np.float32(count))


def _has_partial_window(case: Case) -> bool:
    """Return whether the window exceeds the padded image by less than two strides.

    The library's output size truncates towards zero, so it is then 1 or 0, and not an error.
    """
    if case.op != "pool2d" or len(shape := case.inputs["x"].shape) != 4:
        return False
    excess = np.subtract(case.attrs["size"], shape[1:3] + np.sum(case.attrs["padding"], 1))
    return bool(np.any(excess > 0) and np.all(excess < 2 * np.array(case.attrs["stride"])))


@COMMON.rules("pool2d", "mean")
def check_pooling(case: Case) -> Iterator[Check]:
    is_max = case.attrs.get("kind") == "MAX"
    yield from check_qlinear_types(case, ["x"] if is_max else ())
    if is_max:
        yield from check_float_operator_types(case)
    if case.op == "pool2d":
        size, padding = case.attrs["size"], case.attrs["padding"]
        axes = zip(size, padding, strict=True)
        nearest = tuple(tuple(min(n, length - 1) for n in pair) for length, pair in axes)
        actual, fix = f"padding is {padding} and size is {size}", f"padding={nearest}"
        yield Check("padding is smaller than the window", padding == nearest, actual, fix)
    if _has_partial_window(case):
        yield Check(SHAPE_RULE, True, "the window is larger than the padded image")
    is_per_tensor = all(t.dtype.is_quantized and t.axis is None for t in case.types.values())
    if is_per_tensor and not case.shape_error and _get_global_axes(case):
        count, multiplier = _compute_count_and_multiplier(case)
        yield Check("a global mean has fewer than 2^24 values", count < 2**24, f"it has {count:,}")
        yield Check(
            "x's scale ÷ (the output's × the number of values) is at least 2^-32 and below 256",
            bool(2**-32 <= multiplier < 256),
            f"it is {format_float32(float(multiplier))}",
            "the output with x's scale",
        )


@COMMON.models("mean")
@require_quantized_input
def build_global_average_recipe(case: Case) -> Recipe:
    """An exact int32 sum, requantised as a convolution's is."""
    count, multiplier = _compute_count_and_multiplier(case)
    steps = (
        AxisSum(Read("x"), _get_global_axes(case), case.attrs.get("keep_dims", True)),
        Subtract(np.int32(case.inputs["x"].offset) * np.int32(count), name="subtract the offsets"),
        Multiply(multiplier, name="rescale and divide by the count"),
        *build_rounding(case.output),
        *build_saturation(case),
    )
    return Recipe(steps, case.shape, "QLinearGlobalAveragePool")


def _build_other_pool_recipe(case: Case) -> Recipe | None:
    """Return the recipe of a pool2d that does not run QLinearAveragePool's windowed kernel."""
    if case.shape_error:
        raise NotModelled("the window is larger than the padded image, and is partly pooled")
    x = case.inputs["x"]
    if case.attrs["kind"] == "MAX" and x.type == case.output and x.dtype.is_asymmetric_8_bit:
        steps = WindowMax(Read("x"), build_pool_windows(case)), *build_saturation(case)
        return Recipe(steps, case.shape, "MaxPool")
    if case.attrs["kind"] == "MAX" or not x.dtype.is_quantized:
        return build_qdq_recipe(case)
    return build_global_average_recipe(case) if _get_global_axes(case) else None


def _build_window_average(case: Case, code_shift: int = 0) -> Steps:
    """The real values are summed in float32, and the offset is added before rounding."""
    x, output, windows = case.inputs["x"], case.output, build_pool_windows(case)
    real_values = Computed(Recipe(build_dequantization("x", x), x.shape), name="real values")
    counts = count_window_elements(windows, case.attrs["exclude_padding"])
    return (
        WindowSum(real_values, windows),
        Divide(counts.astype(np.float32), name="divide by the count"),
        Divide(output.expand_scales(()), name="divide by the output's scale"),
        Add(np.float32(output.offset + code_shift), name="add the output's offset"),
    )


@ARM64.models("pool2d")
def build_arm64_pool_recipe(case: Case) -> Recipe:
    if recipe := _build_other_pool_recipe(case):
        return recipe
    steps = *_build_window_average(case), Round(EVEN), *build_saturation(case)
    return Recipe(steps, case.shape, "QLinearAveragePool")


@X86.models("pool2d")
def build_x86_pool_recipe(case: Case, code_shift: int = 0) -> Recipe:
    if recipe := _build_other_pool_recipe(case):
        return recipe
    x_scale, output_scale = (float(np.max(type.scale)) for type in case.types.values())
    max_value = 256 * x_scale * max(1 / output_scale, 2.0**-64)  # the sum itself may overflow
    steps = _build_window_average(case, code_shift)
    return build_x86_conversion_recipe(case, "QLinearAveragePool", steps, max_value, code_shift)
