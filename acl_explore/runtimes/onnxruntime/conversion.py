"""QuantizeLinear and DequantizeLinear, for which the library lacks FP4 and mixed float types."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.types.dtypes import F16, FP4_E2M1
from acl_explore.core.validation import Check
from acl_explore.runtimes.onnx_reference import quantization
from acl_explore.runtimes.onnxruntime import COMMON


@COMMON.rules("quantize", "dequantize", features=quantization.CONVERSION_FEATURES)
def check_conversion(case: Case) -> Iterator[Check]:
    is_quantize = case.op == "quantize"
    yield from (quantization.check_quantize if is_quantize else quantization.check_dequantize)(case)
    actual, fix = " → ".join(case.dtypes), "FP8_E4M3 or QASYMM4_SIGNED"
    yield Check("no tensor is FP4", FP4_E2M1 not in case.dtypes, actual, fix)


@COMMON.models("quantize", "dequantize", features=quantization.CONVERSION_FEATURES)
def build_conversion_recipe(case: Case) -> Recipe:
    x = case.inputs["x"]
    if F16 in case.dtypes:
        has_half_scales = x.scale is not None and np.all(np.float16(x.scale) == np.float32(x.scale))
        if not has_half_scales:
            raise NotModelled("with F16 data the library takes an F16 scale; this case's is F32")
    return quantization.build_conversion_recipe(case)
