"""CpuMatMul."""

from collections.abc import Iterator

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.validation import Check
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.acl.common import check_fp16_support
from acl_explore.runtimes.acl.matmul import build_float_matmul_recipe, check_matmul
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.assembly_gemm import (
    build_requantize32_recipe,
    check_finite_multiplier,
)
from acl_explore.runtimes.acl.neon.pair_overflow import build_gemm_accumulation
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.requantization import rounds_once


@NEON.rules("matmul")
def check_neon_matmul(case: Case, platform: Platform) -> Iterator[Check]:
    yield from check_fp16_support(case.dtypes[0], platform)
    yield from check_matmul(case)
    yield from check_finite_multiplier(case)


@NEON.models("matmul")
def build_matmul_recipe(case: Case, platform: Platform) -> Recipe:
    if case.output.dtype.is_float:
        return build_float_matmul_recipe(case, "CpuMatMul")
    sums = build_gemm_accumulation(accumulate(case), platform, row_count=case.shape[-2])
    return build_requantize32_recipe(case, sums, rounds_once(platform), "CpuMatMul")
