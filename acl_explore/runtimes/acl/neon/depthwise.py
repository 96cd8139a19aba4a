"""CpuDepthwiseConv2d. Only its SME2 kernels round once; all the others round twice in 53.2 too."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Detail, Inputs, Source
from acl_explore.core.types.dtypes import ASYMMETRIC_8, QSYMM8_PER_CHANNEL
from acl_explore.core.types.shapes import Shape
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.weighted import get_kernel_size
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.acl.common import LAYER_DTYPES, check_fp16_support
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.assembly_gemm import build_requantize32_recipe
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.requantization import (
    UNDEFINED_SHIFT,
    build_vector_rescale,
    compute_real_multiplier,
    encode_real_multiplier,
)
from acl_explore.runtimes.acl.shapes import check_acl_shapes, needs_native_depthwise
from acl_explore.runtimes.acl.weighted import (
    build_output_with_activation_pass,
    check_bias_dtype,
    require_offset_in_range,
)
from acl_explore.runtimes.float_layers import build_float_layer_recipe

_SINGLE_ROW_BUG = KnownBug(
    "for an x of one row, the native depthwise kernel clamps every address to the first pixel."
)


@NEON.rules("depthwise_conv2d")
def check_depthwise(case: Case, platform: Platform) -> Iterator[Check]:
    x_dtype, weight_dtype = case.dtypes[:2]
    weight_dtypes = [x_dtype, *[QSYMM8_PER_CHANNEL] * (x_dtype in ASYMMETRIC_8)]
    yield from check_fp16_support(x_dtype, platform)
    yield check_dtype("x", x_dtype, LAYER_DTYPES)
    yield check_dtype("weights", weight_dtype, weight_dtypes)
    yield from check_bias_dtype(case)
    yield check_acl_shapes(case, platform)
    yield check_dtype("the output", case.output.dtype, [x_dtype])


@NEON.models("depthwise_conv2d")
def build_depthwise_recipe(case: Case, platform: Platform) -> Recipe:
    x, is_native = case.inputs["x"], needs_native_depthwise(case)
    kernel = f"CpuDepthwiseConv2d{'Native' if is_native else 'AssemblyWrapper'}Kernel"
    reads_first_pixel = is_native and x.shape[:2] == (1, 1) and x.data.size > 1
    if x.dtype.is_float:
        if reads_first_pixel:
            raise NotModelled(_SINGLE_ROW_BUG.text)
        return build_float_layer_recipe(case, kernel)
    require_offset_in_range(case, "x", "weights")
    sums = accumulate(case)
    if not is_native:
        uses_sme2 = _has_sme2_kernel(case, platform)
        kernel += "/sme2_planar" * uses_sme2
        return build_requantize32_recipe(case, ((sums,), ()), uses_sme2, kernel)

    multiplier, exponent = encode_real_multiplier(compute_real_multiplier(case))
    if np.any(exponent > 31):
        raise NotModelled(UNDEFINED_SHIFT)
    steps = (
        FirstPixelSums(sums) if reads_first_pixel else sums,
        *build_vector_rescale(multiplier, exponent, is_single_rounding=False),
        *build_output_with_activation_pass(case),
    )
    return Recipe(steps, case.shape, kernel, faults=(_SINGLE_ROW_BUG,) * reads_first_pixel)


def _has_sme2_kernel(case: Case, platform: Platform) -> bool:
    """The planar kernels are 3×3 or 5×5 at stride 1 or 2, with no multiplier or left shift."""
    x, kernel_size = case.inputs["x"], get_kernel_size(case)
    if not platform.has_sme2 or x.shape[-1] != case.shape[-1]:
        return False
    if kernel_size not in ((3, 3), (5, 5)) or case.attrs["stride"] not in ((1, 1), (2, 2)):
        return False
    has_mixed_signs = x.dtype.storage is not case.dtypes[1].storage
    column_count = (x.shape[2] + case.attrs["padding"][1][0]) // case.attrs["dilation"][1]
    is_wide_enough = has_mixed_signs or column_count >= kernel_size[1] - 1
    return is_wide_enough and bool(np.all(compute_real_multiplier(case) < 1))


@dataclass(frozen=True, eq=False)
class FirstPixelSums(Source):
    """`sums` over what the native kernel loads from an x of one row, whose row stride is zero."""

    sums: Accumulate
    label = "accumulate"

    def _get_loaded_inputs(self, inputs: Inputs) -> Inputs:
        x = inputs["x"]
        channels = np.arange(channel_count := x.shape[-1])
        if self.sums.shape[-1] == channel_count:  # the address includes the channel
            channels = np.where(channels < channel_count - channel_count % 8, channels % 8, 0)
        return {"x": np.broadcast_to(x[0, 0, 0, channels], x.shape).copy()}

    def values(self, inputs: Inputs) -> np.ndarray:
        return self.sums.values(self._get_loaded_inputs(inputs))

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        return self.sums.get_details(self._get_loaded_inputs(inputs), index)

    def show(self) -> str:
        return f"{self.sums.show()}, all from the first pixel"
