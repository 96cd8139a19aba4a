"""The convolution wrappers, the fully connected functions, and their requantisation."""

from collections.abc import Iterator

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.types.dtypes import S32, S64
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.weighted import build_windows, get_group_count
from acl_explore.runtimes.cmsis_nn.common import (
    INT8_OR_INT16,
    check_signature,
    compute_window_gaps,
    has_empty_window,
    register_model,
    register_rules,
)
from acl_explore.runtimes.litert.common import WEIGHTED_OPS, RescaleBuilder, is_per_channel
from acl_explore.runtimes.litert.reference import drop_weight_offset
from acl_explore.runtimes.litert.rules import check_int16_offsets
from acl_explore.runtimes.litert.schemes import QUANTIZED, is_4_bit
from acl_explore.runtimes.tflite_micro import layers
from acl_explore.runtimes.tflite_micro.common import check_storage, require_scheme

_FUNCTIONS = {
    "conv2d": "arm_convolve_wrapper",
    "depthwise_conv2d": "arm_depthwise_conv_wrapper",
    "fully_connected": "arm_fully_connected",
}


def _get_suffix(case: Case) -> str:
    weights = case.inputs["weights"]
    return "s4" if is_4_bit(weights.dtype) else f"s{case.inputs['x'].dtype.bits}"


@register_rules(*WEIGHTED_OPS)
def check_layer(case: Case) -> Iterator[Check]:
    yield from check_signature(case, INT8_OR_INT16, "x")
    x, weights, suffix = case.inputs["x"], case.inputs["weights"], _get_suffix(case)
    if allowed := layers.WEIGHT_STORAGE.get(x.dtype.storage_name):
        yield check_storage("weights", weights.dtype, allowed)
    yield from check_int16_offsets(case)
    if "bias" in case.inputs:
        int16_biases = (S64, S32) if case.op == "conv2d" else (S64,)
        yield check_dtype(
            "bias", case.inputs["bias"].dtype, int16_biases if suffix == "s16" else (S32,)
        )
    if case.op == "fully_connected" and suffix != "s8":
        rule = f"the weights have one scale, as arm_fully_connected_{suffix} has one multiplier"
        yield Check(rule, not is_per_channel(weights.type), "they have several")
    if case.op == "conv2d" and suffix != "s8" and not case.shape_error:
        count = get_group_count(case)
        yield Check("only an int8 layer has groups", count == 1, f"there are {count}")


def _describe_unsupported_padding(case: Case) -> str:
    """Return how a specialised function fails on the padding, or "". SAME and VALID are safe."""
    if case.op == "fully_connected":
        return ""
    windows, suffix = build_windows(case), _get_suffix(case)
    is_dense, is_depthwise = max(windows.dilation) == 1, case.op == "depthwise_conv2d"
    if is_depthwise:  # the MVE wrapper runs a layer with one input channel as a convolution
        has_1x1_function = suffix == "s8" and windows.channels == 1 < case.shape[-1]
    else:
        has_1x1_function = suffix != "s16" and get_group_count(case) == 1
    is_1x1 = is_dense and windows.kernel == (1, 1) and not any(windows.before)
    if has_1x1_function and is_1x1 and has_empty_window(windows):
        return "the 1×1 function ignores padding after the input"
    if not (is_depthwise and is_dense and windows.channels == case.shape[-1]):
        return ""
    if compute_window_gaps(windows)[0] > 0 and (windows.batch == 1 or suffix == "s16"):
        return "a window that neither overlaps nor adjoins x's rows overruns the function's buffer"
    is_3x3 = suffix == "s8" and windows.kernel == (3, 3) and max(windows.before) <= 1
    if is_3x3 and windows.batch == 1 and case.attrs["padding"][1][1] > 1:
        return "arm_depthwise_conv_3x3_s8 assumes at most one column of padding on the right"
    return ""


@register_model(*WEIGHTED_OPS)
def build_layer(case: Case, build_rescale: RescaleBuilder) -> Recipe:
    require_scheme(case, *QUANTIZED)
    kernel = f"{_FUNCTIONS[case.op]}_{_get_suffix(case)}"
    if reason := _describe_unsupported_padding(case):
        raise NotModelled(f"{reason}; padding is {case.attrs['padding']}")
    if kernel != "arm_fully_connected_s8":  # only that function reads filter_offset
        case, bugs = drop_weight_offset(case)
        return layers.build_integer_layer(case, kernel, build_rescale, *bugs)
    if is_per_channel(case.inputs["weights"].type):
        kernel = "arm_fully_connected_per_channel_s8"
    return layers.build_integer_layer(case, kernel, build_rescale)


register_rules("output_stage")(layers.check_output_stage)


@register_model("output_stage")
def build_output_stage(case: Case, build_rescale: RescaleBuilder) -> Recipe:
    kernel = "arm_nn_requantize_s64" if case.inputs["x"].dtype is S64 else "arm_nn_requantize"
    return layers.build_stage(case, kernel, build_rescale)
