"""Transposed convolution, batch matrix multiplication, SVDF and LSTM."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_double_rounding_rescale
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.types.dtypes import S32
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.lstm_cell import GATES
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.cmsis_nn.common import (
    INT8_OR_INT16,
    check_signature,
    register_model,
    register_rules,
)
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.common import (
    RescaleBuilder,
    compute_real_multiplier,
    finish_recipe,
    quantize_multiplier,
)
from acl_explore.runtimes.litert.reference import drop_weight_offset
from acl_explore.runtimes.litert.rules import check_int16_offsets
from acl_explore.runtimes.litert.schemes import QUANTIZED, Scheme
from acl_explore.runtimes.litert.transpose_conv import check_geometry
from acl_explore.runtimes.tflite_micro import layers, lstm, svdf
from acl_explore.runtimes.tflite_micro.common import check_max_rank, check_storage, require_scheme


@register_rules("transpose_conv2d")
def check_transpose_conv(case: Case) -> Iterator[Check]:
    yield from check_signature(case, ("int8",), "x", "weights")
    if "bias" in case.inputs:
        yield check_dtype("bias", case.inputs["bias"].dtype, (S32,))


def _describe_unsupported_geometry(case: Case) -> str:
    """Return why the result is unknown, or ""."""
    if not all(check.passed for check in check_geometry(case)):
        return "transpose_conv2d is modelled only for SAME or VALID padding, without dilation"
    x_shape, stride = case.inputs["x"].shape, np.array(case.attrs["stride"])
    if x_shape[-1] > 16 and stride.max() <= 2:  # the wrapper then runs a convolution
        return ""
    before, sizes = np.array(case.attrs["padding"])[:, 0], np.array(x_shape[1:3])
    if before[0] > sizes[0] * stride[0]:
        return "arm_transpose_conv_s8 writes the wrong rows if the top padding exceeds x's height"
    last_lengths = np.maximum(case.inputs["weights"].shape[1:3], stride)
    if np.any(before + case.shape[1:3] > (sizes - 1) * stride + last_lengths):
        return "arm_transpose_conv_s8 does not compute an output_padding beyond its last stride"
    return ""


@register_model("transpose_conv2d")
def build_transpose_conv(case: Case, build_rescale: RescaleBuilder) -> Recipe:
    require_scheme(case, Scheme.INT8)
    if reason := _describe_unsupported_geometry(case):
        raise NotModelled(reason)
    case, bugs = drop_weight_offset(case)
    return layers.build_integer_layer(case, "arm_transpose_conv_wrapper_s8", build_rescale, *bugs)


@register_rules("matmul")
def check_matmul(case: Case) -> Iterator[Check]:
    yield from check_signature(case, INT8_OR_INT16, "a", "b")
    yield from check_int16_offsets(case)
    yield check_max_rank(case, 4)


@register_model("matmul")
def build_matmul(case: Case, build_rescale: RescaleBuilder) -> Recipe:
    if require_scheme(case, *QUANTIZED) is Scheme.INT16:
        return replace(REFERENCE.build_unchecked_recipe(case), kernel="arm_batch_matmul_s16")
    rescale = build_rescale(*quantize_multiplier(compute_real_multiplier(case, "a", "b")))
    return finish_recipe(case, "arm_batch_matmul_s8", (accumulate(case), *rescale))


@register_rules("svdf")
def check_svdf(case: Case) -> Iterator[Check]:
    yield check_storage("x", case.dtypes[0], ("int8",))
    yield from svdf.check_types(case)
    state = case.inputs["state"].type
    yield Check("the state's offset is 0", not state.offset, f"the state is {state}")


@register_model("svdf")
def build_svdf(case: Case, build_rescale: RescaleBuilder) -> Recipe:
    kernel = "arm_svdf_s8" if case.inputs["state"].dtype.bits == 8 else "arm_svdf_state_s16_s8"
    return svdf.build_integer_svdf(case, kernel, build_rescale)


@register_rules("lstm")
def check_lstm(case: Case) -> Iterator[Check]:
    yield check_storage("x", case.dtypes[0], INT8_OR_INT16)
    yield from lstm.check_lstm(case)


def _can_exceed_int32(case: Case, build_rescale: RescaleBuilder) -> bool:
    """Return whether a gate can overflow where the MVE code differs from the other code.

    It sums an int64 bias and the first 504 products in 32 bits, and saturates a single rounding.
    """
    is_int16 = case.dtypes[0].bits == 16
    if not is_int16 and build_rescale is build_double_rounding_rescale:
        return False
    for gate, (name, prefix) in product(GATES, {"x": "input", "output_state": "recurrent"}.items()):
        x, weights = case.inputs[name], case.inputs[f"{prefix}_to_{gate}"]
        totals = np.abs(weights.codes[:, : 504 if is_int16 else None], dtype=np.float64).sum(1)
        bias = np.abs(case.arrays[f"{gate}_bias"], dtype=np.float64) if name == "x" else 0
        multiplier = 1 if is_int16 else x.scale * weights.scale / lstm.GATE_INPUT_SCALE
        if np.max(bias + totals * (2**15 if is_int16 else 255)) * multiplier >= 2**31:
            return True
    return False


@register_model("lstm")
def build_lstm(case: Case, build_rescale: RescaleBuilder) -> Recipe:
    if (limit := lstm.compute_cell_limit(case)) is None:
        raise NotModelled(
            "cell_clip is 0, but the function always clips the cell state: given that 0, as by "
            "TFLite Micro, it clears the state. Set cell_clip"
        )
    kernel = f"arm_lstm_unidirectional_s{case.dtypes[0].bits}"
    recipe = lstm.build_integer_lstm(case, kernel, build_rescale, limit)
    if _can_exceed_int32(case, build_rescale):
        raise NotModelled("a gate can exceed 32 bits, where the MVE code differs from the plain C")
    return recipe
