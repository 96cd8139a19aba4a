"""SUM and REDUCE_MAX. The delegate does not take ARG_MAX."""

from dataclasses import replace
from functools import partial

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.runtimes.litert import REFERENCE, arm64, x86
from acl_explore.runtimes.xnnpack import ARM64_TARGETS, TARGETS, X86_TARGETS, file_fields
from acl_explore.runtimes.xnnpack.common import build_mean
from acl_explore.runtimes.xnnpack.delegate import (
    delegated,
    is_float_case,
    is_float_or_8_bit_case,
    register_support,
)
from acl_explore.runtimes.xnnpack.floats import flush_subnormals

register_support("reduce_sum", "reduce_max")(is_float_or_8_bit_case)
file_fields.register_field_check("SUM", "REDUCE_MAX")(file_fields.check_reduction_axes)


@delegated(TARGETS, "reduce_sum", "reduce_max", scheme=None)
def build_reduction(case: Case) -> Recipe:
    """A maximum is exact, and the bound of LiteRT's float sum holds for any order."""
    recipe = replace(REFERENCE.build_unchecked_recipe(case), kernel="xnn reduce")
    is_float_maximum = case.op == "reduce_max" and is_float_case(case)
    return recipe.rewrite(flush_subnormals) if is_float_maximum else recipe


for _targets, _build in (X86_TARGETS, x86), (ARM64_TARGETS, arm64):
    delegated(_targets, "reduce_sum")(
        partial(build_mean, build_multiply_add=_build.build_multiply_add)
    )
