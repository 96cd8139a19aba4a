"""SUM, REDUCE_MAX, ARG_MAX and the resizes: LiteRT's reference kernels, for fewer types."""

from collections.abc import Iterator

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.types.dtypes import S32
from acl_explore.core.validation import Check, check_dtype
from acl_explore.runtimes.layout_common import check_same_quantization, check_sampling_policy
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.rules import check_same_storage, check_storable
from acl_explore.runtimes.tflite_micro.common import (
    FLOAT_OR_INT8,
    UP_TO_INT16,
    check_storage,
    register_model,
    register_rules,
    require_one_storage,
    require_zero_int16_offsets,
)

_STORAGE = {
    **dict.fromkeys(("reduce_sum", "resize_nearest"), UP_TO_INT16),
    **dict.fromkeys(("reduce_max", "arg_max", "resize_bilinear"), FLOAT_OR_INT8),
}


@register_rules(*_STORAGE)
def check_reduction(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    if case.op == "resize_bilinear":  # the kernel is selected by the output's type
        yield check_storage("the output", case.output.dtype, _STORAGE[case.op])
        yield check_sampling_policy(case)
    else:
        yield check_storage("x", case.dtypes[0], _STORAGE[case.op])
    if case.op in ("reduce_sum", "reduce_max"):
        yield check_same_storage(case, "x")
    if case.op == "reduce_max" and case.dtypes[0].is_quantized:
        yield check_same_quantization(case)
    if case.op == "arg_max":
        yield check_dtype("the output", case.output.dtype, (S32,))


@register_model("reduce_sum", "resize_nearest", "resize_bilinear")
def build_inherited(case: Case) -> Recipe:
    require_one_storage(case)
    require_zero_int16_offsets(case)
    return REFERENCE.build_unchecked_recipe(case)


register_model("reduce_max", "arg_max")(REFERENCE.build_unchecked_recipe)
