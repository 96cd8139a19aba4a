"""What every runtime's data movement shares: it copies, unless a scale differs."""

from collections.abc import Callable

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.data_movement import Concatenated, Padded, Rearranged, Reshaped
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read
from acl_explore.core.recipes.steps import Narrow
from acl_explore.core.types.tensor import Tensor
from acl_explore.core.validation import Check, format_signature
from acl_explore.operators.layout import get_concatenation_axis, get_padding_code
from acl_explore.operators.rearrangement import REARRANGEMENTS

LAYOUT = ("reshape", "pad", "concatenate")


def build_copy_recipe(case: Case, kernel: str) -> Recipe:
    """Build a recipe that copies the codes, whatever the output's scale and offset."""
    if any(x.type.axis is not None for x in case.inputs.values()):
        raise NotModelled(f"{case.op} would separate the channels from their scales")
    if case.op == "reshape":
        return Recipe((Reshaped(case.shape),), case.shape, kernel)
    if case.op == "pad":
        return Recipe(
            (Padded(case.attrs["padding"], get_padding_code(case)[()]),), case.shape, kernel
        )
    segments = tuple(Recipe((Read(name),), x.shape) for name, x in case.inputs.items())
    return Recipe((Concatenated(segments, get_concatenation_axis(case)),), case.shape, kernel)


def build_rearrangement_recipe(case: Case, kernel: str) -> Recipe:
    """Build the copy for an operator in REARRANGEMENTS. Any padding is the output's offset."""
    if case.inputs["x"].type.axis is not None or not case.output.is_offset_in_range:
        raise NotModelled(f"{case.op} needs one scale, and an offset within {case.output.dtype}")
    source = Rearranged(REARRANGEMENTS[case.op], tuple(case.attrs.items()), case.output.offset)
    return Recipe((source,), case.shape, kernel)


def build_requantizing_concatenation(
    case: Case, kernel: str, convert: Callable[[str, Tensor], Recipe]
) -> Recipe:
    """Inputs of the output's type are copied. `convert` gives the recipe for any other.

    Each such recipe's last step, its Narrow, runs once, after the concatenation.
    """
    if all(x.type == case.output for x in case.inputs.values()):
        return build_copy_recipe(case, kernel)
    segments = tuple(
        Recipe((Read(name),), x.shape)
        if x.type == case.output
        else convert(name, x).rewrite(lambda steps: steps[:-1])
        for name, x in case.inputs.items()
    )
    steps = Concatenated(segments, get_concatenation_axis(case)), Narrow(case.output.dtype.storage)
    return Recipe(steps, case.shape, kernel)


def check_same_dtype(case: Case) -> Check:
    actual = format_signature(case.dtypes)
    fix = f"every tensor as {case.dtypes[0]}"
    return Check("the inputs and the output have one type", len(set(case.dtypes)) == 1, actual, fix)


def check_same_quantization(case: Case) -> Check:
    fixed_names = case.operator.fixed_dtype_tensors
    types = [*(x.type for n, x in case.inputs.items() if n not in fixed_names), case.output]
    passed = len({(type.scale, type.offset) for type in types}) == 1
    actual = format_signature(types)
    rule = "the inputs and the output have one scale and offset"
    return Check(rule, passed, actual, f"every tensor as {types[0]}")


def check_sampling_policy(case: Case) -> Check:
    has_both = case.attrs["align_corners"] and case.attrs["half_pixel_centers"]
    rule = "align_corners and half_pixel_centers are not both set"
    return Check(rule, not has_both, "both are" * has_both, "align_corners=False")
