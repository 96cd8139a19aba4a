"""Weighted layers and output_stage. Unlike LiteRT's, fully_connected rounds twice here."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_double_rounding_rescale
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.types.dtypes import S32, S64
from acl_explore.core.validation import Check, check_dtype
from acl_explore.runtimes.litert import REFERENCE, int16_layers, output_stage
from acl_explore.runtimes.litert.common import (
    WEIGHTED_OPS,
    RescaleBuilder,
    get_scale,
    is_per_channel,
)
from acl_explore.runtimes.litert.int16_layers import build_int64_rescale, has_int64_sums
from acl_explore.runtimes.litert.reference import drop_weight_offset
from acl_explore.runtimes.litert.rules import (
    check_activation_bound,
    check_bias_scale,
    check_same_storage,
    check_storable,
)
from acl_explore.runtimes.litert.schemes import QUANTIZED, Scheme, create_type_error, is_4_bit
from acl_explore.runtimes.tflite_micro.common import (
    UP_TO_INT16,
    check_storage,
    register_model,
    register_rules,
    require_scheme,
    require_zero_int16_offsets,
)

WEIGHT_STORAGE = {"float32": ("float32",), "int8": ("int8", "int4"), "int16": ("int8",)}
_KERNELS = {
    "fully_connected": "FullyConnected",
    "conv2d": "ConvPerChannel",
    "depthwise_conv2d": "DepthwiseConvPerChannel",
}


def requires_bias_scale(case: Case) -> bool:
    """Return whether Prepare checks the bias's scale."""
    x, weights = case.inputs["x"], case.inputs["weights"]
    is_per_tensor = all(t.dtype.is_quantized and not is_per_channel(t.type) for t in (x, weights))
    return case.op == "fully_connected" and is_per_tensor and "bias" in case.inputs


@register_rules(*WEIGHTED_OPS)
def check_layer(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    x, weights = case.inputs["x"], case.inputs["weights"]
    yield check_storage("x", x.dtype, UP_TO_INT16)
    if case.op != "depthwise_conv2d":
        yield check_same_storage(case, "x")
    if allowed := WEIGHT_STORAGE.get(x.dtype.storage_name):
        yield check_storage("weights", weights.dtype, allowed)
    if case.op == "fully_connected" and is_4_bit(weights.dtype):
        yield Check("int4 weights have one scale", not is_per_channel(weights.type), "several")
    yield from check_activation_bound(case)
    if requires_bias_scale(case) and case.output.dtype.is_quantized and case.output.axis is None:
        weight_scale = get_scale(weights.type)
        bias_scale = case.inputs["bias"].scale or np.float32(x.scale) * weight_scale
        yield check_bias_scale(x.scale, weight_scale, bias_scale, case.output.scale)


def build_integer_layer(
    case: Case, kernel: str, build_rescale: RescaleBuilder, *bugs: KnownBug
) -> Recipe:
    """Build a layer with int8 or int16 inputs. `build_rescale` applies to int32 sums only."""
    require_zero_int16_offsets(case)
    return int16_layers.build_integer_layer(case, kernel, build_rescale, *bugs)


@register_model(*WEIGHTED_OPS)
def build_layer(case: Case) -> Recipe:
    scheme = require_scheme(case, Scheme.FLOAT, *QUANTIZED)
    if scheme is Scheme.FLOAT:
        return REFERENCE.build_unchecked_recipe(case)
    if case.op == "depthwise_conv2d" and scheme is Scheme.INT16 and not has_int64_sums(case):
        raise NotModelled("the int16 depthwise kernel reads an S32 bias as if it were S64")
    case, bugs = (case, ()) if case.op == "fully_connected" else drop_weight_offset(case)
    kernel = f"reference_integer_ops::{_KERNELS[case.op]}"
    return build_integer_layer(case, kernel, build_double_rounding_rescale, *bugs)


@register_rules("output_stage")
def check_output_stage(case: Case) -> Iterator[Check]:
    """The accumulator and output types of the convolution kernels."""
    x, dtype = case.inputs["x"], case.output.dtype
    yield check_dtype("x", x.dtype, (S32, S64))
    if "bias" in case.inputs:
        yield check_dtype("bias", case.inputs["bias"].dtype, (x.dtype,))
    yield check_storage("the output", dtype, ("int16",) if x.dtype is S64 else ("int8", "int16"))
    lowest = np.min(case.attrs["multiplier"])
    yield Check("no multiplier is negative", bool(lowest >= 0), f"one is {lowest}")
    if bounds := case.attrs["bounds"]:
        rule = "bounds is two codes of the output's type, minimum first"
        yield Check(rule, dtype.low <= bounds[0] <= bounds[1] <= dtype.high, f"it is {bounds}")


def build_stage(case: Case, kernel: str, build_rescale: RescaleBuilder) -> Recipe:
    """Build an output_stage. `build_rescale` applies to an int32 x only."""
    require_zero_int16_offsets(case)
    if any(type.axis is not None for type in case.types.values()):
        raise create_type_error(case)
    is_int64 = case.inputs["x"].dtype is S64
    return output_stage.build_requantization(
        case, kernel, build_int64_rescale if is_int64 else build_rescale
    )


@register_model("output_stage")
def build_output_stage(case: Case) -> Recipe:
    return build_stage(case, "MultiplyByQuantizedMultiplier", build_double_rounding_rescale)
