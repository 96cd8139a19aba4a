"""PRELU, whose alpha may have another type than x."""

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.pointwise import SelectBySign
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.steps import Product
from acl_explore.core.types.dtypes import F32, QASYMM16_SIGNED
from acl_explore.core.validation import format_signature
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.common import build_rescale, compute_real_multiplier, finish_recipe
from acl_explore.runtimes.litert.float_pointwise import build_float_function
from acl_explore.runtimes.litert.unary import read_minus_offset

_PRELU_TYPES = (np.uint8,) * 3, (np.int8,) * 3, (np.int16, np.int8, np.int16)


@REFERENCE.models("prelu", features=[QASYMM16_SIGNED])
def build_prelu(case: Case) -> Recipe:
    """The int16 kernel has an int8 alpha. No kernel checks alpha's type."""
    if set(case.dtypes) == {F32}:
        return build_float_function(case)
    storage_types = tuple(dtype.storage for dtype in case.dtypes)
    is_affine = all(
        t.dtype.is_quantized and t.axis is None and t.is_offset_in_range
        for t in case.types.values()
    )
    if storage_types not in _PRELU_TYPES or not is_affine:
        raise NotModelled(f"LiteRT's prelu is not modelled for {format_signature(case.dtypes)}")
    x, alpha = read_minus_offset(case, "x"), read_minus_offset(case, "alpha")
    positive = *x, *build_rescale(compute_real_multiplier(case, "x"))
    rescale = build_rescale(compute_real_multiplier(case, "x", "alpha"))
    negative = *x, *alpha, Product(np.int32), *rescale
    return finish_recipe(case, "reference_ops::Prelu", (*positive, *negative, *x, SelectBySign()))
