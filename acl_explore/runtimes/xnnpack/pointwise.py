"""The other unary and binary functions: in float32 and, for LEAKY_RELU, in 8 bits."""

from dataclasses import replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.pointwise import SelectBySign
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.steps import Add, Multiply, ShiftRight
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.common import UP, compute_real_multiplier, finish_recipe
from acl_explore.runtimes.litert.file_records import FileNode
from acl_explore.runtimes.litert.float_pointwise import bound_relative_error
from acl_explore.runtimes.litert.floats import SMALLEST_NORMAL
from acl_explore.runtimes.litert.unary import STORAGE_TYPES, read_minus_offset
from acl_explore.runtimes.xnnpack import TARGETS, X86_TARGETS
from acl_explore.runtimes.xnnpack.delegate import (
    delegated,
    has_one_8_bit_type,
    is_float_case,
    is_normal,
    register_support,
)
from acl_explore.runtimes.xnnpack.file_fields import register_field_check
from acl_explore.runtimes.xnnpack.floats import flush_subnormals, restrict_magnitude

_FLOAT_OPS = "cast", *(op for op in STORAGE_TYPES if op != "floor_divide")

register_support(*_FLOAT_OPS)(is_float_case)


def _compute_slopes(case: Case) -> tuple[np.float32, np.float32]:
    ratio = compute_real_multiplier(case, "x", dtype=np.float32)
    return ratio, ratio * np.float32(case.attrs["alpha"])


@register_support("leaky_relu")
def _supports_leaky_relu(case: Case) -> bool:
    if not is_normal(abs(case.attrs["alpha"])):
        return False
    if not has_one_8_bit_type(case):
        return is_float_case(case)
    positive, negative = _compute_slopes(case)
    return bool(
        2**-8 <= positive <= 128 and -128 + 2**-8 <= negative <= 128 and abs(negative) >= 2**-8
    )


@register_field_check("PRELU")
def _check_prelu(node: FileNode) -> str:
    alpha = node.get_input(1)
    return "its alpha is not a constant" if alpha is None or alpha.data is None else ""


@delegated(TARGETS, "leaky_relu")
def build_leaky_relu(case: Case) -> Recipe:
    """Each slope has 8 fraction bits."""
    x = read_minus_offset(case, "x")
    positive, negative = (
        (*x, Multiply(np.rint(256 * slope).astype(np.int32))) for slope in _compute_slopes(case)
    )
    steps = *positive, *negative, *x, SelectBySign(), ShiftRight(8, UP)
    return finish_recipe(case, "xnn vlrelu", steps)


@delegated(TARGETS, *_FLOAT_OPS, scheme=None)
def build_float_function(case: Case) -> Recipe:
    if case.op in ("sqrt", "rsqrt"):  # an estimate, refined by Newton's method
        return bound_relative_error(case, f"xnn {case.op}", 16).rewrite(flush_subnormals)
    if case.op == "exp":  # it rounds x × log2(e)
        return bound_relative_error(case, "xnn exp", 16, slope=2)
    recipe = replace(REFERENCE.build_unchecked_recipe(case), kernel=f"xnn f32 {case.op}")
    if case.op in ("cast", "absolute", "negate", "gelu"):
        return recipe
    return recipe.rewrite(flush_subnormals)


@delegated(X86_TARGETS, "negate", scheme=None)
def build_x86_negate(case: Case) -> Recipe:
    """The kernel computes 0 − x, so a zero result is +0."""
    add_zero = Add(np.float32(0), name="add 0")
    return build_float_function(case).rewrite(lambda steps: (*flush_subnormals(steps), add_zero))


@delegated(X86_TARGETS, "sqrt", "rsqrt", scheme=None)
def build_x86_root(case: Case) -> Recipe:
    """Newton's step squares the estimate, which is subnormal near x = 2^126. rsqrt(0) is NaN."""
    low = float(SMALLEST_NORMAL) if case.op == "rsqrt" else 0
    return restrict_magnitude(build_float_function(case), low, 2.0**125)
