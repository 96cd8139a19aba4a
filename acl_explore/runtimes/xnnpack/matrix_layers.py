"""TRANSPOSE_CONV and BATCH_MATMUL. They requantise as the other weighted layers do."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.conversions import RoundClamped
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.steps import Multiply
from acl_explore.core.types.dtypes import F32, QASYMM8
from acl_explore.core.validation import Check
from acl_explore.operators.transpose_conv import list_padding_schemes
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.litert import floats, matmul
from acl_explore.runtimes.litert.common import (
    EVEN,
    compute_real_multiplier,
    finish_recipe,
    get_scale,
    is_per_channel,
)
from acl_explore.runtimes.litert.dynamic_range import build_dynamic_range_layer
from acl_explore.runtimes.litert.file_records import FileNode
from acl_explore.runtimes.litert.schemes import Scheme, find_scheme, is_4_bit, is_8_bit
from acl_explore.runtimes.litert.transpose_conv import OP, check_geometry
from acl_explore.runtimes.xnnpack import (
    ARM64_TARGETS,
    CASCADELAKE,
    HASWELL,
    RNDNU16_TARGETS,
    TARGETS,
    arm64,
    common,
    x86,
)
from acl_explore.runtimes.xnnpack.delegate import (
    check_delegated_case,
    delegated,
    is_float_case,
    is_normal,
    register_support,
)
from acl_explore.runtimes.xnnpack.file_fields import (
    find_invalid_bias,
    find_nonconstant_integers,
    find_rank_mismatch,
    register_field_check,
)

_SAME_PADDING_CODE = 0  # of the Padding option


@register_support(OP)
def _supports_transpose_conv(case: Case) -> bool:
    scheme, weights, bias = find_scheme(case), case.inputs["weights"], case.inputs.get("bias")
    has_gaps = any(np.less(weights.shape[1:3], case.attrs["stride"]))
    if has_gaps and list_padding_schemes(case) == ["SAME"]:
        return False
    if scheme not in (Scheme.INT8, Scheme.DYNAMIC_RANGE):
        return scheme is Scheme.FLOAT
    has_valid_bias = (
        bias is None
        or bias.dtype is F32
        or is_normal(bias.scale or get_scale(case.inputs["x"].type) * get_scale(weights.type))
    )
    return has_valid_bias and not is_4_bit(weights.dtype) and is_normal(get_scale(weights.type))


@register_field_check("TRANSPOSE_CONV")
def _check_transpose_conv_fields(node: FileNode) -> str:
    shape, weights, x, bias = map(node.get_input, range(4))
    assert weights is not None
    stride = node.get_option("StrideH"), node.get_option("StrideW")
    has_gaps = any(np.less(weights.shape[1:3], stride))
    if has_gaps and node.get_option("Padding") == _SAME_PADDING_CODE:
        return "its padding is SAME and its kernel is smaller than its stride"
    reasons = (
        find_nonconstant_integers(shape, "output shape"),
        *(find_rank_mismatch(tensor, 4, 4) for tensor in (x, weights, node.outputs[0])),
        find_rank_mismatch(bias, 1, 1),
        find_invalid_bias(bias) if bias else "",
    )
    return next(filter(None, reasons), "")


def check_transpose_conv(case: Case) -> Iterator[Check]:
    yield from check_delegated_case(case)
    yield from check_geometry(case)


delegated(HASWELL, OP, rules=check_transpose_conv)(common.in_float32)
delegated(CASCADELAKE, OP, rules=check_transpose_conv)(x86.build_avx512_layer)
delegated(ARM64_TARGETS, OP, rules=check_transpose_conv)(arm64.build_layer)
delegated(RNDNU16_TARGETS, OP, rules=check_transpose_conv)(arm64.build_rndnu16_layer)


@delegated(TARGETS, OP, scheme=Scheme.FLOAT, rules=check_transpose_conv)
def build_float_transpose_conv(case: Case) -> Recipe:
    return replace(floats.build_layer(case), kernel="xnn f32 deconvolution")


@delegated(TARGETS, OP, scheme=Scheme.DYNAMIC_RANGE, rules=check_transpose_conv)
def build_dynamic_range_transpose_conv(case: Case) -> Recipe:
    return build_dynamic_range_layer(case, "xnn qd8", is_asymmetric=True, is_per_row=False)


@register_support("matmul")
def _supports_matmul(case: Case) -> bool:
    (a, b), out = case.inputs.values(), case.output
    if b.dtype is QASYMM8 or np.any(b.offset) or b.type.block_size:
        return False
    if a.dtype is out.dtype is F32 and is_8_bit(b.dtype):
        return is_normal(get_scale(b.type))
    is_int8 = all(is_8_bit(dtype) and dtype is not QASYMM8 for dtype in case.dtypes)
    return is_float_case(case) or (is_int8 and not any(map(is_per_channel, case.types.values())))


def check_matmul(case: Case) -> Iterator[Check]:
    yield from check_delegated_case(case)
    if case.output.dtype is not F32:
        yield check_matmul_multiplier(case)


def check_matmul_multiplier(case: Case) -> Check:
    ratio = compute_real_multiplier(case, "a", "b", dtype=np.float32)
    rule = "a's scale times that of a constant b is above 0 and at most 255 times the output's"
    return Check(rule, bool(0 < ratio <= 255), f"{ratio:g} times", "a larger output scale")


@delegated(TARGETS, "matmul", scheme=None, rules=check_matmul)
def build_matmul(case: Case) -> Recipe:
    a, b = case.inputs.values()
    if b.dtype is F32:
        return matmul.build_float_matmul(case, "xnn f32 batch matrix multiply")
    if a.dtype is F32:
        return matmul.build_dynamic_range_matmul(case, "xnn qd8", is_asymmetric=True)
    sums, multiplier = accumulate(case), compute_real_multiplier(case, "a", "b", dtype=np.float32)
    if multiplier * sums.depth * 2**15 >= 2**31:
        raise NotModelled("a value can exceed 2^31 LSB, where some kernels wrap")
    steps = sums, Multiply(multiplier, name="multiply in float32"), RoundClamped(EVEN)
    return finish_recipe(case, "xnn fp32", steps)
