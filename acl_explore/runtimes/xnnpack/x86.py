"""On x86, every product is requantised in float32, and nothing is fused."""

from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.conversions import CLAMP_BOUND, RoundClamped
from acl_explore.core.recipes.pointwise import CheckedRead
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read
from acl_explore.operators.matrices import get_stage_multiplier
from acl_explore.runtimes.litert.common import EVEN, WEIGHTED_OPS, compute_real_multiplier
from acl_explore.runtimes.litert.x86 import build_multiply_add
from acl_explore.runtimes.xnnpack import CASCADELAKE, HASWELL, X86_TARGETS, common
from acl_explore.runtimes.xnnpack.delegate import delegated
from acl_kernels.arithmetic import Value

_WRAP_MESSAGE = "a value can fall below -2^31 LSB, where some AVX-512 kernels wrap"


class RoundCapped(RoundClamped):
    """MINPS comes first, so NaN becomes the highest code."""

    def apply(self, x: Value) -> Value:
        return super().apply(np.where(x < CLAMP_BOUND, x, CLAMP_BOUND))


@delegated(CASCADELAKE, *WEIGHTED_OPS)
def build_avx512_layer(case: Case) -> Recipe:
    multiplier = np.max(compute_real_multiplier(case, "x", "weights"))
    if multiplier > 1 and case.output.offset < 0:
        weights, bias = case.arrays["weights"], case.arrays.get("bias", np.zeros(1))
        max_sum = 255 * np.abs(weights, dtype=float).max() * weights.size / case.shape[-1]
        if multiplier * (max_sum + np.abs(bias, dtype=float).max()) >= 2**31:
            raise NotModelled(_WRAP_MESSAGE)
    return common.in_float32(case)


@delegated(CASCADELAKE, "output_stage")
def build_avx512_output_stage(case: Case) -> Recipe:
    """The accumulators are an input, so the range check runs on the data."""
    multiplier, recipe = np.max(get_stage_multiplier(case)), common.in_float32(case)
    bias = np.min(case.arrays.get("bias", 0))

    def check_sums(x: np.ndarray) -> None:
        if multiplier * (float(x.min()) + bias) + case.output.offset < 2**10 - 2**31:
            raise NotModelled(_WRAP_MESSAGE)

    if case.output.offset >= 0:
        return recipe
    read = CheckedRead("x", check_sums)
    return recipe.rewrite(
        lambda steps: (read if isinstance(s, Read) and s.input == "x" else s for s in steps)
    )


@delegated(X86_TARGETS, "multiply")
def build_multiply(case: Case) -> Recipe:
    if common.is_square(case):
        return common.build_square(case, build_multiply_add)
    return common.in_float32(case)


delegated(HASWELL, *WEIGHTED_OPS, "output_stage")(common.in_float32)
delegated(X86_TARGETS, "quantize")(partial(common.build_quantize, round_step=RoundCapped(EVEN)))
for _op, _model in {"mean": common.build_mean, "activation": common.build_activation}.items():
    delegated(X86_TARGETS, _op)(partial(_model, build_multiply_add=build_multiply_add))
