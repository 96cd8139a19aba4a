"""XNNPACK's float32 and dynamic-range operators."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.pointwise import CheckedRead
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Step, Steps
from acl_explore.core.runtime import Runtime
from acl_explore.operators.common import ACTIVATION_RANGES
from acl_explore.runtimes.litert import ARM64, X86
from acl_explore.runtimes.litert.common import BINARY_OPS, WEIGHTED_OPS
from acl_explore.runtimes.litert.dynamic_range import build_dynamic_range_layer
from acl_explore.runtimes.litert.floats import MAX_FLOAT32, SMALLEST_NORMAL, FloatClamp, ReadFinite
from acl_explore.runtimes.litert.schemes import Scheme
from acl_explore.runtimes.xnnpack import ARM64_TARGETS, CASCADELAKE, TARGETS, X86_TARGETS
from acl_explore.runtimes.xnnpack.common import is_matrix_product
from acl_explore.runtimes.xnnpack.delegate import delegated
from acl_kernels.arithmetic import Value

_FLOAT_OPS = *BINARY_OPS, *WEIGHTED_OPS, "activation", "softmax", "pool2d", "mean"


class FlushSubnormal(Step):
    label = "flush subnormals to zero"

    def apply(self, x: Value) -> Value:
        return np.where(np.abs(x) < SMALLEST_NORMAL, x * np.float32(0), x)

    def show(self, x: str) -> str:
        return f"{x}, or 0 if it is below 2^-126"


def flush_subnormals(steps: Steps) -> Iterator[Step]:
    """Convert LiteRT's float32 steps: flush each operand and result, and overflow to infinity."""
    for step in steps:
        if not isinstance(step, FloatClamp):
            yield from (step, FlushSubnormal())
        elif step.high < MAX_FLOAT32:
            yield step
        elif step.low > -MAX_FLOAT32:
            yield replace(step, high=np.float32(np.inf))


def restrict_magnitude(recipe: Recipe, low: float, high: float) -> Recipe:
    """Return a recipe that raises NotModelled unless every |x| is within [`low`, `high`]."""

    def check_magnitudes(x: np.ndarray) -> None:
        magnitudes = np.abs(x)
        if not np.all((magnitudes >= low) & (magnitudes <= high)):
            raise NotModelled(
                f"|x| is outside [{low:g}, {high:g}], where {recipe.kernel} has no error bound"
            )

    read = CheckedRead("x", check_magnitudes)
    return recipe.rewrite(lambda steps: (read if isinstance(s, ReadFinite) else s for s in steps))


def build_float_operator(case: Case, fallback: Runtime) -> Recipe:
    """The bounds of LiteRT's own kernels hold for any order of operations, so they hold here."""
    recipe = replace(fallback.build_unchecked_recipe(case), kernel=f"xnn f32 {case.op}")
    is_relu = case.op == "activation" and case.attrs["activation"] in ACTIVATION_RANGES
    if case.op in BINARY_OPS or is_relu or case.attrs.get("kind") == "MAX":
        return recipe.rewrite(flush_subnormals)
    return recipe


for _targets, _fallback in (X86_TARGETS, X86), (ARM64_TARGETS, ARM64):
    delegated(_targets, *_FLOAT_OPS, scheme=Scheme.FLOAT)(
        partial(build_float_operator, fallback=_fallback)
    )


@delegated(CASCADELAKE, "activation", scheme=Scheme.FLOAT)
def build_avx512_activation(case: Case) -> Recipe:
    """The LOGISTIC kernel has no cut-off, and returns NaN above about 2^88."""
    recipe = build_float_operator(case, X86)
    is_logistic = case.attrs["activation"] == "LOGISTIC"
    return restrict_magnitude(recipe, 0, 2.0**80) if is_logistic else recipe


@delegated(TARGETS, "fully_connected", "conv2d", scheme=Scheme.DYNAMIC_RANGE)
def build_dynamic_range(case: Case) -> Recipe:
    """The inputs are always quantised asymmetrically, whatever the file says."""
    is_per_row = is_matrix_product(case)
    if is_per_row and np.any(case.attrs.get("padding", 0)):
        raise NotModelled("a padded 1×1 convolution with float inputs is not modelled")
    return build_dynamic_range_layer(case, "xnn qd8", is_asymmetric=True, is_per_row=is_per_row)
