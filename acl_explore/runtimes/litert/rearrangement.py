"""TRANSPOSE, the slices, TILE, the gathers, and the space, depth and batch rearrangements."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.types.dtypes import F16, QASYMM16_SIGNED, S8, S64
from acl_explore.core.validation import Check
from acl_explore.runtimes.layout_common import build_rearrangement_recipe, check_same_quantization
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.rules import (
    check_int16_offsets,
    check_same_storage,
    check_storable,
)

_FEATURES = S8, S64, QASYMM16_SIGNED
_BATCH_OPS = "space_to_batch", "batch_to_space"
_DEPTH_OPS = "space_to_depth", "depth_to_space"
_OPS = "transpose", "strided_slice", "tile", "gather", "gather_nd", *_BATCH_OPS, *_DEPTH_OPS


@REFERENCE.rules(*_OPS, features=_FEATURES)
def check_rearrangement(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    yield check_same_storage(case, "x")
    storage = case.output.dtype.storage
    if case.op in _DEPTH_OPS:
        yield Check("x is not int16", storage is not np.int16, f"x is {case.dtypes[0]}")
    if case.op in _BATCH_OPS and storage in (np.uint8, np.int8, np.int16):
        yield check_same_quantization(case)
        yield from check_int16_offsets(case)


@REFERENCE.models(*_OPS, features=_FEATURES)
def build_rearrangement(case: Case) -> Recipe:
    dtype = case.output.dtype
    if dtype is F16:
        raise NotModelled(f"{case.op} of {dtype} has not been verified")
    return build_rearrangement_recipe(case, f"reference_ops::{case.op}")
