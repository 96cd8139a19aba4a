"""The rearrangements that the delegate takes."""

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.operators.indexing import get_slice_ranges
from acl_explore.runtimes.layout_common import build_rearrangement_recipe
from acl_explore.runtimes.litert.file_records import FileNode
from acl_explore.runtimes.xnnpack import TARGETS
from acl_explore.runtimes.xnnpack.delegate import (
    delegated,
    is_float_or_8_bit_case,
    register_support,
)
from acl_explore.runtimes.xnnpack.file_fields import register_field_check

_OPS = "transpose", "strided_slice", "space_to_depth", "depth_to_space"


@register_support(*_OPS)
def _supports_rearrangement(case: Case) -> bool:
    if not (case.shape and is_float_or_8_bit_case(case)):
        return False
    if case.op == "strided_slice":
        return all(indices.step == 1 for indices in get_slice_ranges(case))
    return case.attrs.get("block_size") != 1


@delegated(TARGETS, *_OPS, scheme=None)
def build_rearrangement(case: Case) -> Recipe:
    return build_rearrangement_recipe(case, f"xnn {case.op}")


@register_field_check("STRIDED_SLICE")
def _check_masks(node: FileNode) -> str:
    masks = "EllipsisMask", "NewAxisMask", "ShrinkAxisMask"
    return next((f"its {mask} is not 0" for mask in masks if node.get_option(mask)), "")


@register_field_check("SPLIT")
def _check_output_count(node: FileNode) -> str:
    return "" if 2 <= len(node.outputs) <= 4 else f"it has {len(node.outputs)} outputs"
