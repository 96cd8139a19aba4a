"""CpuMaxUnpooling."""

import math
from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Inputs, Read
from acl_explore.core.types.dtypes import S32
from acl_explore.core.validation import Check, check_dtype
from acl_explore.runtimes.acl.common import (
    LAYER_DTYPES,
    check_fp16_support,
    check_output_has_input_dtype,
    find_ignored_output_type_bugs,
)
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.assembly_pooling import DTYPE_NAMES
from acl_explore.runtimes.acl.platforms import V24_11, Platform
from acl_explore.runtimes.acl.shapes import check_acl_shapes
from acl_explore.runtimes.acl.unpooling import build_unpooling


@NEON.rules("max_unpool")
def check_unpooling(case: Case, platform: Platform) -> Iterator[Check]:
    yield from check_fp16_support(case.dtypes[0], platform)
    yield check_dtype("x", case.dtypes[0], LAYER_DTYPES)
    yield check_dtype("indices", case.dtypes[1], (S32,))
    yield check_acl_shapes(case, platform)
    size = case.attrs["size"]
    yield Check("the window is 2×2", size == (2, 2), f"size is {size}", "size=2")
    yield check_output_has_input_dtype(case)


@NEON.models("max_unpool")
def build_unpooling_recipe(case: Case, platform: Platform) -> Recipe:
    x, image_size = case.inputs["x"], math.prod(case.shape[1:])
    clamps_indices = platform.version != V24_11

    def has_invalid_index(inputs: Inputs) -> bool:
        return bool(inputs["indices"].view(np.uint32).max() >= image_size)

    bugs = []
    if case.output.offset:
        bugs.append(KnownBug("the gaps are filled with the code 0, not with the offset."))
    bugs += find_ignored_output_type_bugs(case)
    if clamps_indices:
        text = "an index outside the image is silently replaced by the last index."
        bugs.append(KnownBug(text, has_invalid_index))
    kernel = f"neon_{'' if x.dtype.is_float else 'q'}{DTYPE_NAMES[x.dtype]}_maxunpooling"
    source = build_unpooling(case, Read("x"), clamps_indices)
    return Recipe((source,), case.shape, kernel, faults=tuple(bugs))
