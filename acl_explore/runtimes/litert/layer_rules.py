"""What the Prepare functions of conv2d, depthwise_conv2d and fully_connected reject."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.types.dtypes import F32, QASYMM8, S32, S64, DType
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.weighted import get_group_count
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.common import WEIGHTED_OPS, get_scale, is_per_channel
from acl_explore.runtimes.litert.rules import (
    check_activation_bound,
    check_bias_scale,
    check_int16_offsets,
    check_same_storage,
    check_storable,
    check_storage,
    check_symmetric_weights,
)
from acl_explore.runtimes.litert.schemes import Scheme, find_scheme, is_4_bit, is_8_bit, is_16_bit


def requires_bias_scale(case: Case) -> bool:
    """Return whether LiteRT checks the bias's scale: for per-tensor uint8 or fully_connected."""
    x, weights = case.inputs["x"], case.inputs["weights"]
    is_per_tensor = (
        x.dtype.is_quantized and weights.dtype.is_quantized and not is_per_channel(weights.type)
    )
    return is_per_tensor and (x.dtype is QASYMM8 or case.op == "fully_connected")


@REFERENCE.rules(*WEIGHTED_OPS)
def check_layer(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    x, weights, bias = case.inputs["x"], case.inputs["weights"], case.inputs.get("bias")
    if case.op != "fully_connected" or x.dtype is F32:
        yield check_same_storage(case, "x")
    if case.shape_error:
        return
    if case.op != "fully_connected":
        step = max(*case.attrs["stride"], *case.attrs["dilation"])
        yield Check("each stride and dilation is below 2^15", step < 2**15, f"one is {step}")
    elif weights.dtype.is_quantized and (x.dtype is F32 or is_4_bit(weights.dtype)):
        yield check_symmetric_weights(weights)
    if x.dtype is F32:
        yield from _check_float_layer(case)
    if not all(is_8_bit(dtype) or is_16_bit(dtype) for dtype in (x.dtype, case.output.dtype)):
        return
    if (
        not weights.dtype.is_quantized
        or np.ndim(weights.offset)
        or x.type.axis is not None
        or case.output.axis is not None
    ):
        return
    if bias is not None:
        allowed: tuple[DType, ...] = S32, S64
        if is_8_bit(x.dtype) and case.op != "fully_connected":
            allowed = (S32,)
        elif case.op == "depthwise_conv2d":
            allowed = (S64,)
        yield check_dtype("bias", bias.dtype, allowed)
    yield from check_int16_offsets(case)
    is_signed_convolution = case.op == "conv2d" and x.dtype is not QASYMM8
    if (
        is_8_bit(x.dtype)
        and is_8_bit(weights.dtype)
        and (is_signed_convolution or case.op == "depthwise_conv2d")
    ):
        yield check_same_storage(case, "x", "weights")
    if is_per_channel(weights.type):
        rule = "with a scale for each channel, x is signed"
        yield Check(rule, x.dtype is not QASYMM8, f"x is {x.dtype}", "x as QASYMM8_SIGNED")
    if is_signed_convolution:
        yield check_symmetric_weights(weights)
    yield from check_activation_bound(case)
    if requires_bias_scale(case) and (bias is not None or case.op != "fully_connected"):
        weight_scale = get_scale(weights.type)
        bias_scale = (bias is not None and bias.scale) or np.float32(x.scale) * weight_scale
        yield check_bias_scale(x.scale, weight_scale, bias_scale, case.output.scale)


def _check_float_layer(case: Case) -> Iterator[Check]:
    weights = case.inputs["weights"]
    if "bias" in case.inputs:
        yield check_dtype("bias", case.inputs["bias"].dtype, (F32,))
    if case.op == "depthwise_conv2d":
        yield check_storage("weights", weights.dtype, ("float32", "int8"))
    if find_scheme(case) is not Scheme.DYNAMIC_RANGE:
        return
    if case.op == "depthwise_conv2d":
        passed = weights.shape[-1 if is_per_channel(weights.type) else 0] == np.size(weights.scale)
        yield Check("the weights have a scale for each channel", passed, str(weights.type))
    if get_group_count(case) > 1:
        rule = "in a grouped layer with float inputs, the weights have a scale for each channel"
        yield Check(rule, is_per_channel(weights.type), str(weights.type))
