"""CpuCastKernel, with ConvertPolicy::WRAP."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read, Steps
from acl_explore.core.recipes.steps import Cast, Narrow, Round
from acl_explore.core.types.dtypes import ASYMMETRIC_8, F16, F32, QASYMM8_SIGNED, S16, S32, U8
from acl_explore.core.validation import Check, check_dtype_combination
from acl_explore.runtimes.acl.common import check_fp16_support
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.platforms import Platform
from acl_kernels.arithmetic import Overflow, Rounding

_BYTES = *ASYMMETRIC_8, U8
_SIGNATURES = [
    *((x, output) for x in _BYTES for output in (S16, S32, F16, F32)),
    *((S16, output) for output in (QASYMM8_SIGNED, U8, S32)),
    *((x, y) for x in (F16, F32, S32) for y in (*_BYTES, F16, F32, S32) if x is not y),
]


@NEON.rules("cast")
def check_cast(case: Case, platform: Platform) -> Iterator[Check]:
    yield from check_fp16_support(F16 if F16 in case.dtypes else case.dtypes[0], platform)
    yield check_dtype_combination(case, _SIGNATURES)


@NEON.models("cast")
def build_cast_recipe(case: Case, platform: Platform) -> Recipe:
    """A float is truncated and saturated, whatever the policy."""
    input_dtype, dtype = case.dtypes
    steps: Steps = Cast(np.float32), Cast(dtype.storage)
    if not dtype.is_float:
        steps = Cast(np.int32), Narrow(dtype.storage, Overflow.WRAP)
    if input_dtype.is_float and not dtype.is_float:
        steps = Cast(np.float32), Round(Rounding.TO_ZERO), Narrow(dtype.storage)
    return Recipe((Read("x"), *steps), case.shape, "CpuCastKernel")
