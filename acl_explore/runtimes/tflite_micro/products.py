"""TRANSPOSE_CONV and BATCH_MATMUL. Neither has a kernel for a float input with int8 weights."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_double_rounding_rescale
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.types.dtypes import S64
from acl_explore.core.types.tensor import Tensor
from acl_explore.core.validation import Check
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.int16_layers import has_int64_sums
from acl_explore.runtimes.litert.reference import drop_weight_offset
from acl_explore.runtimes.litert.rules import (
    check_activation_bound,
    check_int16_offsets,
    check_same_storage,
    check_storable,
)
from acl_explore.runtimes.litert.schemes import QUANTIZED, Scheme
from acl_explore.runtimes.litert.transpose_conv import check_geometry
from acl_explore.runtimes.tflite_micro import layers
from acl_explore.runtimes.tflite_micro.common import (
    UP_TO_INT16,
    check_max_rank,
    check_storage,
    register_model,
    register_rules,
    require_scheme,
)


@register_rules("transpose_conv2d")
def check_transpose_conv(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    yield from check_geometry(case)
    x, weights = case.dtypes[:2]
    yield check_storage("x", x, UP_TO_INT16)
    yield check_storage("weights", weights, ("float32",) if x.is_float else ("int8",))
    yield check_same_storage(case, "x")
    yield from check_activation_bound(case)


@register_model("transpose_conv2d")
def build_transpose_conv(case: Case) -> Recipe:
    """The int16 kernel always sums in 64 bits. It widens an int16 bias, but not an int32 one."""
    bias = case.arrays.get("bias")
    if case.output.dtype.bits == 16 and bias is not None and bias.dtype == np.int16:
        case = case.replace(bias=Tensor(bias, S64))
    scheme = require_scheme(case, Scheme.FLOAT, *QUANTIZED)
    if scheme is Scheme.FLOAT:
        return REFERENCE.build_unchecked_recipe(case)
    if scheme is Scheme.INT16 and not has_int64_sums(case):
        raise NotModelled("the int16 transposed convolution reads an S32 bias as if it were S64")
    case, bugs = drop_weight_offset(case)
    kernel = "reference_integer_ops::TransposeConv"
    return layers.build_integer_layer(case, kernel, build_double_rounding_rescale, *bugs)


@register_rules("matmul")
def check_matmul(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    yield check_storage("a", case.dtypes[0], UP_TO_INT16)
    yield check_same_storage(case, "a", "b")
    yield check_max_rank(case, 5)
    yield from check_int16_offsets(case)


register_model("matmul")(REFERENCE.build_unchecked_recipe)
