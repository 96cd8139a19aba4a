"""Data movement. It copies as LiteRT does, but supports fewer types and dimensions."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.validation import Check
from acl_explore.operators.indexing import get_slice_ranges
from acl_explore.runtimes.layout_common import check_same_quantization
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.rules import (
    check_int16_offsets,
    check_same_storage,
    check_storable,
)
from acl_explore.runtimes.tflite_micro.common import (
    FLOAT_OR_INT8,
    UP_TO_INT16,
    UP_TO_INT32,
    check_max_rank,
    check_storage,
    register_model,
    register_rules,
    require_one_storage,
    require_zero_int16_offsets,
)

MAX_CONCATENATION_INPUT_COUNT = 10
# The storage types and the maximum rank that each kernel supports.
_LIMITS = {
    "pad": (UP_TO_INT32, 5),
    "concatenate": ((*UP_TO_INT32, "int64"), 6),
    "transpose": (UP_TO_INT16, 5),
    "strided_slice": (UP_TO_INT32, None),
    "gather": (FLOAT_OR_INT8, None),
    "gather_nd": (FLOAT_OR_INT8, None),
    "space_to_depth": (FLOAT_OR_INT8, None),
    "depth_to_space": (FLOAT_OR_INT8, None),
    "space_to_batch": (FLOAT_OR_INT8, 4),
    "batch_to_space": (FLOAT_OR_INT8, 4),
}


@register_rules("reshape")
def check_reshape(case: Case) -> Iterator[Check]:
    yield check_same_storage(case, "x")


@register_rules(*_LIMITS)
def check_layout(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    (allowed, max_rank), name = _LIMITS[case.op], next(iter(case.inputs))
    yield check_storage(name, case.dtypes[0], allowed)
    if max_rank:
        yield check_max_rank(case, max_rank)
    if case.op == "concatenate":
        yield from _check_concatenation(case)
    elif case.op == "strided_slice":
        if not case.shape_error and any(r.step != 1 for r in get_slice_ranges(case)):
            yield check_max_rank(case, 4)  # only STRIDED_SLICE has steps
    elif case.op in ("gather", "gather_nd"):
        yield check_storage("indices", case.inputs["indices"].dtype, ("int32",))
    else:
        yield check_same_storage(case, "x")
    if axes := case.op == "transpose" and case.attrs["axes"]:
        yield Check("no axis is negative", min(axes) >= 0, f"axes is {axes}")


def _check_concatenation(case: Case) -> Iterator[Check]:
    yield check_same_storage(case, *case.inputs)
    count, max_count = len(case.inputs), MAX_CONCATENATION_INPUT_COUNT
    yield Check(f"there are at most {max_count} inputs", count <= max_count, f"there are {count}")
    yield from check_int16_offsets(case)
    if case.output.dtype.storage is np.int8:
        yield check_same_quantization(case)


@register_model("reshape", *_LIMITS.keys() - {"space_to_batch"})
def build_layout(case: Case) -> Recipe:
    require_one_storage(case)
    if case.op == "pad":
        require_zero_int16_offsets(case)
    return REFERENCE.build_unchecked_recipe(case)


@register_model("space_to_batch")
def build_space_to_batch(case: Case) -> Recipe:
    if not (np.any(case.output.offset) and np.any(case.attrs["padding"])):
        return build_layout(case)
    bug = KnownBug(
        "the kernel never initialises its padding code, so it pads with 0 in a zero-filled arena, "
        "not with the output's offset."
    )
    return replace(build_layout(case.replace(out=case.output.dtype(1))), faults=(bug,))
