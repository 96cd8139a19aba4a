"""RESIZE_BILINEAR. The delegate does not take RESIZE_NEAREST_NEIGHBOR."""

from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.resampling import (
    Neighbours,
    build_interpolation,
    find_clamped_neighbours,
    split_row_blocks,
)
from acl_explore.core.recipes.steps import Narrow, ShiftRight
from acl_explore.runtimes.litert.common import UP, multiply_and_add
from acl_explore.runtimes.litert.file_records import FileNode
from acl_explore.runtimes.litert.resize import build_bounded_bilinear, compute_float_scale
from acl_explore.runtimes.xnnpack import ARM64_TARGETS, X86_TARGETS
from acl_explore.runtimes.xnnpack.delegate import (
    delegated,
    is_float_or_8_bit_case,
    register_support,
)
from acl_explore.runtimes.xnnpack.file_fields import (
    find_nonconstant_integers,
    find_rank_mismatch,
    register_field_check,
)

_WEIGHT_BITS = 11

register_support("resize_bilinear")(is_float_or_8_bit_case)


@register_field_check("RESIZE_BILINEAR")
def _check_bilinear_fields(node: FileNode) -> str:
    mismatch = find_rank_mismatch(node.inputs[0], 4, 4) or find_rank_mismatch(node.outputs[0], 4, 4)
    return mismatch or find_nonconstant_integers(node.inputs[1], "size")


def build_bilinear(case: Case, is_fused: bool) -> Recipe:
    """The weights are rounded to 11 bits, and the sum is exact. `align_corners` has priority."""
    is_float = case.output.dtype.is_float
    half = np.float32(case.attrs["half_pixel_centers"] and not case.attrs["align_corners"]) / 2

    def find_neighbours(input_length: int, output_length: int) -> Neighbours:
        scale = compute_float_scale(case, input_length, output_length)
        positions = np.arange(output_length, dtype=np.float32)
        coordinates = multiply_and_add(positions, scale, half * scale - half, is_fused)
        neighbours = find_clamped_neighbours(coordinates, input_length)
        if is_float:
            return neighbours
        weights = np.rint(np.ldexp(neighbours.weights[1], _WEIGHT_BITS)).astype(np.int32)
        return neighbours._replace(weights=(2**_WEIGHT_BITS - weights, weights))

    interpolation = build_interpolation(case.inputs["x"].shape, case.shape, find_neighbours)
    if is_float:
        return build_bounded_bilinear(case, "xnn ibilinear", interpolation)
    steps = *interpolation.build_weighted_sum(), ShiftRight(2 * _WEIGHT_BITS, UP)
    steps = split_row_blocks((*steps, Narrow(case.output.dtype.storage)), case.shape)
    return Recipe(steps, case.shape, "xnn ibilinear")


for _targets in X86_TARGETS, ARM64_TARGETS:
    delegated(_targets, "resize_bilinear", scheme=None)(
        partial(build_bilinear, is_fused=_targets is ARM64_TARGETS)
    )
