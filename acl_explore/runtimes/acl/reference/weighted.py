"""The references of the weighted layers. They have no validate(), but exist only for some types."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_output_conversion
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.steps import Clamp, Narrow
from acl_explore.core.types.dtypes import (
    ASYMMETRIC_8,
    F16,
    F32,
    QASYMM8,
    QASYMM8_SIGNED,
    QSYMM8,
    QSYMM8_PER_CHANNEL,
    QSYMM16,
    S32,
)
from acl_explore.core.validation import Check, check_dtype, check_dtype_combination
from acl_explore.operators.matrices import PER_CHANNEL_MULTIPLIERS
from acl_explore.operators.weighted import build_windows
from acl_explore.operators.windows import compute_dilated_kernel_size
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.acl.common import LAYER_DTYPES
from acl_explore.runtimes.acl.matmul import build_float_matmul_recipe, check_matmul
from acl_explore.runtimes.acl.platforms import V24_11, Platform
from acl_explore.runtimes.acl.reference import REFERENCE
from acl_explore.runtimes.acl.requantization import (
    build_scalar_rescale,
    find_shift_bugs,
    rounds_once,
)
from acl_explore.runtimes.acl.shapes import check_acl_shapes
from acl_explore.runtimes.acl.weighted import (
    build_scalar_layer_recipe,
    build_stage_input,
    check_bias_dtype,
    check_deconvolution,
    check_stage_multiplier,
    get_byte_padding,
    require_offset_in_range,
)
from acl_explore.runtimes.float_layers import build_float_layer_recipe
from acl_kernels.arithmetic import Overflow
from acl_kernels.windows import Windows

_KERNELS = {
    "fully_connected": "reference::fully_connected_layer",
    "conv2d": "reference::convolution_layer",
    "depthwise_conv2d": "reference::depthwise_convolution",
    "conv3d": "reference::conv3d",
}
_SHIFTED_WINDOW_BUG = KnownBug(
    "the reference locates a window from its centre, so an even kernel with dilation is applied "
    "too far up or left. Neon is correct."
)


@REFERENCE.rules(*_KERNELS)
def check_layer(case: Case, platform: Platform) -> Iterator[Check]:
    x_dtype, weight_dtype = case.dtypes[:2]
    weight_dtypes, output_dtypes = [x_dtype], [x_dtype]
    if x_dtype in ASYMMETRIC_8 and case.op in ("conv2d", "depthwise_conv2d"):
        weight_dtypes += [QSYMM8_PER_CHANNEL] + [QASYMM8_SIGNED] * (x_dtype is QASYMM8)
    has_same_storage = x_dtype.storage is weight_dtype.storage
    if case.op == "conv2d" and platform.version != V24_11 and has_same_storage:
        output_dtypes += [F32] * (x_dtype in (*ASYMMETRIC_8, F16))
    dequantizes = x_dtype.is_quantized and case.output.dtype is F32 and F32 in output_dtypes
    yield check_dtype("x", x_dtype, LAYER_DTYPES)
    yield check_dtype("weights", weight_dtype, weight_dtypes)
    yield from check_bias_dtype(case, F32 if dequantizes else None)
    yield check_dtype("the output", case.output.dtype, output_dtypes)
    yield check_acl_shapes(case, platform)


@REFERENCE.models(*_KERNELS)
def build_layer_recipe(case: Case, platform: Platform) -> Recipe:
    if case.output.dtype is not case.dtypes[0]:
        raise NotModelled(f"{case.op} from {case.dtypes[0]} to {case.output.dtype} is not modelled")
    kernel, windows = _KERNELS[case.op], _build_centered_windows(case)
    bugs: tuple[KnownBug, ...] = () if windows == build_windows(case) else (_SHIFTED_WINDOW_BUG,)
    if case.output.dtype.is_float:
        return replace(build_float_layer_recipe(case, kernel, windows=windows), faults=bugs)
    sums = accumulate(case, windows=windows)
    if case.op == "depthwise_conv2d":
        padding_code, bugs = get_byte_padding(case)
        sums = replace(sums, padding_value=padding_code)
    return build_scalar_layer_recipe(case, platform, sums, kernel, bugs)


def _build_centered_windows(case: Case) -> Windows:
    """conv2d advances by half the dilated kernel to the centre, then steps back half the taps."""
    windows = build_windows(case)
    if case.op != "conv2d":
        return windows
    spans = compute_dilated_kernel_size(case)
    axes = zip(windows.before, spans, windows.kernel, windows.dilation, strict=True)
    before = (padding - span // 2 + taps // 2 * dilation for padding, span, taps, dilation in axes)
    return replace(windows, before=tuple(before))


@REFERENCE.rules("transpose_conv2d", "matmul")
def check_product(case: Case, platform: Platform) -> Iterator[Check]:
    yield from (check_matmul if case.op == "matmul" else check_deconvolution)(case)


@REFERENCE.models("transpose_conv2d")
def build_deconvolution_recipe(case: Case, platform: Platform) -> Recipe:
    kernel = "reference::deconvolution_layer"
    if case.output.dtype.is_float:
        return build_float_layer_recipe(case, kernel)
    require_offset_in_range(case, "x")
    return build_scalar_layer_recipe(case, platform, accumulate(case), kernel)


@REFERENCE.models("matmul")
def build_matmul_recipe(case: Case, platform: Platform) -> Recipe:
    """MatMulFixture's sequence of reference functions."""
    if case.output.dtype.is_float:
        return build_float_matmul_recipe(case, "reference::gemm")
    kernel = "reference::gemmlowp_matrix_multiply_core"
    return build_scalar_layer_recipe(case, platform, accumulate(case), kernel)


@REFERENCE.rules("gemmlowp")
def check_gemmlowp(case: Case, platform: Platform) -> Iterator[Check]:
    signed = ((QASYMM8_SIGNED, b, S32) for b in (QASYMM8_SIGNED, QSYMM8, QSYMM8_PER_CHANNEL))
    yield check_dtype_combination(case, [(QASYMM8, QASYMM8, S32), *signed])
    yield check_acl_shapes(case, platform)


@REFERENCE.models("gemmlowp")
def build_gemmlowp_recipe(case: Case, platform: Platform) -> Recipe:
    return Recipe((accumulate(case),), case.shape, "reference::gemmlowp_matrix_multiply_core")


@REFERENCE.rules("output_stage")
def check_output_stage(case: Case, platform: Platform) -> Iterator[Check]:
    yield check_stage_multiplier(case)
    yield check_dtype("x", case.dtypes[0], [S32])
    yield from check_bias_dtype(case)
    yield check_dtype("the output", case.output.dtype, (*ASYMMETRIC_8, QSYMM16))
    yield check_acl_shapes(case, platform)


@REFERENCE.models("output_stage", features=[PER_CHANNEL_MULTIPLIERS])
def build_output_stage_recipe(case: Case, platform: Platform) -> Recipe:
    total, multiplier, exponent = build_stage_input(case)
    dtype, bounds, bugs = case.output.dtype, case.attrs["bounds"], find_shift_bugs(exponent)
    output = build_output_conversion(case.output)
    if bounds not in (None, (S32.low, S32.high)):
        low, high = bounds[0], max(bounds)
        is_in_range = dtype.low <= low and high <= dtype.high
        narrow = Narrow(dtype.storage, Overflow.SATURATE if is_in_range else Overflow.WRAP)
        output = *output[:-1], Clamp(np.int32(low), np.int32(high)), narrow
        if not is_in_range:
            bugs += (KnownBug("with bounds beyond the output's type, values wrap."),)
    steps = *total, *build_scalar_rescale(multiplier, exponent, rounds_once(platform)), *output
    kernel = "reference::gemmlowp_quantize_down_scale_by_fixedpoint"
    return Recipe(steps, case.shape, kernel, faults=bugs)
