"""NEDeconvolutionLayer: a convolution of the upsampled input with the flipped weights."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.graph_nodes import create_placeholder
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor
from acl_explore.core.validation import Check
from acl_explore.operators.weighted import get_kernel_size
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.acl.common import check_fp16_support
from acl_explore.runtimes.acl.convolution_methods import (
    Method,
    get_winograd_tile,
    select_convolution_method,
)
from acl_explore.runtimes.acl.dimensions import get_acl_rank
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.assembly_gemm import (
    build_requantize32_recipe,
    check_finite_multiplier,
)
from acl_explore.runtimes.acl.neon.pair_overflow import add_pair_overflow, find_pair_overflow
from acl_explore.runtimes.acl.neon.winograd import build_winograd_terms
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.requantization import rounds_once
from acl_explore.runtimes.acl.weighted import check_deconvolution, require_offset_in_range
from acl_explore.runtimes.float_layers import Terms, build_float_layer_recipe


@NEON.rules("transpose_conv2d")
def check_transposed_convolution(case: Case, platform: Platform) -> Iterator[Check]:
    yield from check_fp16_support(case.dtypes[0], platform)
    yield from check_deconvolution(case)
    yield from check_finite_multiplier(case)


@NEON.models("transpose_conv2d")
def build_transposed_convolution_recipe(case: Case, platform: Platform) -> Recipe:
    require_offset_in_range(case, "x")
    if get_acl_rank(case.inputs["weights"].shape) < 3:
        raise NotModelled(
            "with one output channel and a kernel of one row, ACL aborts when it flips the weights"
        )
    convolution = _build_convolution(case)
    method = select_convolution_method(convolution, platform)
    kernel = f"NEDeconvolutionLayer/{method}"
    upsample = partial(_upsample_image, case.attrs["stride"], case.inputs["x"].offset)
    if case.output.dtype.is_float:
        if method is not Method.WINOGRAD:
            return build_float_layer_recipe(case, kernel)
        sum_magnitudes, rounding_count = build_winograd_terms(
            convolution, get_winograd_tile(convolution, platform)
        )
        terms = Terms(lambda x: sum_magnitudes(upsample(x)), rounding_count)
        return build_float_layer_recipe(case, kernel, terms=terms)
    error = None
    if not platform.has_dot_product:
        row_count, is_direct = case.shape[1] * case.shape[2], method is Method.GEMM_CONV2D
        error = find_pair_overflow(accumulate(convolution), platform, row_count, is_direct)
    accumulation = add_pair_overflow(accumulate(case), error and replace(error, prepare=upsample))
    return build_requantize32_recipe(case, accumulation, rounds_once(platform), kernel)


def _build_convolution(case: Case) -> Case:
    """Return the equivalent conv2d, whose x is a placeholder for the upsampled input."""
    x, weights = case.inputs["x"], case.inputs["weights"]
    size = (np.subtract(x.shape[1:3], 1) * case.attrs["stride"] + 1).tolist()
    padding = np.array(get_kernel_size(case))[:, None] - 1 - case.attrs["padding"]
    inputs = {
        "x": create_placeholder((x.shape[0], *size, x.shape[3]), x.type),
        "weights": Tensor(weights.data[:, ::-1, ::-1], weights.type),
    }
    return Case("conv2d", inputs, case.output, {"padding": padding.tolist()})


def _upsample_image(stride: Shape, zero: int, x: np.ndarray) -> np.ndarray:
    size = np.subtract(x.shape[1:3], 1) * stride + 1
    image = np.full((len(x), *size, x.shape[3]), zero, x.dtype)
    image[:, :: stride[0], :: stride[1]] = x
    return image
