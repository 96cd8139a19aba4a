"""The reference's data movement."""

from collections.abc import Iterator

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_dequantization
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.types.dtypes import ASYMMETRIC_8
from acl_explore.core.types.tensor import Tensor
from acl_explore.core.validation import Check
from acl_explore.operators.layout import get_concatenation_axis
from acl_explore.runtimes.acl.common import (
    build_scalar_quantization,
    check_no_batch_dims,
    check_output_has_input_dtype,
    require_modelled_tile_rank,
)
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.reference import REFERENCE
from acl_explore.runtimes.layout_common import (
    LAYOUT,
    build_copy_recipe,
    build_rearrangement_recipe,
    build_requantizing_concatenation,
    check_same_dtype,
)

_REARRANGEMENTS = (
    *("transpose", "strided_slice", "tile", "gather"),
    *("space_to_depth", "depth_to_space", "space_to_batch", "batch_to_space"),
)


@REFERENCE.rules(*LAYOUT)
def check_data_movement(case: Case, platform: Platform) -> Iterator[Check]:
    yield check_same_dtype(case)


@REFERENCE.models("reshape", "pad")
def build_data_movement_recipe(case: Case, platform: Platform) -> Recipe:
    return build_copy_recipe(case, f"{case.op}_layer")


@REFERENCE.models("concatenate")
def build_concatenation_recipe(case: Case, platform: Platform) -> Recipe:
    output_type = case.output
    if len(case.shape) - get_concatenation_axis(case) > 4:
        raise NotModelled("concatenate_layer concatenates only along one of the last 4 axes")
    if not output_type.dtype.is_quantized:
        return build_copy_recipe(case, "concatenate_layer")
    if output_type.dtype not in ASYMMETRIC_8:
        raise NotModelled(f"concatenate_layer has no implementation for {output_type.dtype}")

    def build_requantization(name: str, x: Tensor) -> Recipe:
        return Recipe(
            (*build_dequantization(name, x), *build_scalar_quantization(output_type)), x.shape
        )

    return build_requantizing_concatenation(case, "concatenate_layer", build_requantization)


@REFERENCE.rules(*_REARRANGEMENTS)
def check_rearrangement(case: Case, platform: Platform) -> Iterator[Check]:
    yield check_output_has_input_dtype(case)
    if case.op == "gather":
        yield check_no_batch_dims(case)


@REFERENCE.models(*_REARRANGEMENTS)
def build_recipe(case: Case, platform: Platform) -> Recipe:
    """The output keeps x's scale and offset."""
    require_modelled_tile_rank(case)
    return build_rearrangement_recipe(
        case.replace(out=case.inputs["x"].type), f"reference::{case.op}"
    )
