"""NEPermute, NEStridedSlice, NETile, NEGather, and the rearrangements of spatial blocks."""

from collections.abc import Iterator

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.types.shapes import format_shape
from acl_explore.core.validation import Check
from acl_explore.runtimes.acl.common import (
    check_no_batch_dims,
    check_no_leading_axis,
    check_output_has_input_dtype,
    require_modelled_tile_rank,
)
from acl_explore.runtimes.acl.dimensions import get_acl_rank
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.layout_common import build_rearrangement_recipe, check_same_quantization

_KERNELS = {
    "transpose": "CpuPermuteKernel",
    "strided_slice": "NEStridedSliceKernel",
    "tile": "NETileKernel",
    "gather": "NEGatherKernel",
    "space_to_depth": "NESpaceToDepthLayerKernel",
    "depth_to_space": "NEDepthToSpaceLayerKernel",
    "space_to_batch": "NESpaceToBatchLayerKernel",
    "batch_to_space": "NEBatchToSpaceLayerKernel",
}


@NEON.rules(*_KERNELS)
def check_rearrangement(case: Case, platform: Platform) -> Iterator[Check]:
    x, attrs = case.inputs["x"], case.attrs
    if case.op == "tile":
        actual = f"repeats is {attrs['repeats']}"
        yield Check("only the last 4 axes repeat", get_acl_rank(attrs["repeats"]) <= 4, actual)
    elif case.op != "transpose":
        actual = f"x has shape {format_shape(x.shape)}"
        yield Check("x has at most 4 dimensions", get_acl_rank(x.shape) <= 4, actual)
    if case.op == "depth_to_space":
        size = attrs["block_size"]
        yield Check("block_size is at least 2", size >= 2, f"it is {size}", "x itself")
    checks_quantization = case.op in ("gather", "space_to_batch")
    if case.op == "transpose" and not case.shape_error:
        axes, identity = [axis % x.data.ndim for axis in attrs["axes"]], [*range(x.data.ndim)]
        count = 4 if get_acl_rank(x.shape) <= 4 else 2
        rule = "only the last 4 axes move or, if x has more, the last 2"
        yield Check(rule, axes[:-count] == identity[:-count], f"axes is {attrs['axes']}")
        checks_quantization = axes != identity  # CpuCopyKernel runs the identity
    if case.op == "gather" and not case.shape_error:
        yield check_no_batch_dims(case)
        yield check_no_leading_axis(case, [attrs["axis"]])
    yield check_output_has_input_dtype(case)
    if checks_quantization and x.dtype.is_quantized:
        yield check_same_quantization(case)


@NEON.models(*_KERNELS)
def build_recipe(case: Case, platform: Platform) -> Recipe:
    require_modelled_tile_rank(case)
    return build_rearrangement_recipe(case, _KERNELS[case.op])
