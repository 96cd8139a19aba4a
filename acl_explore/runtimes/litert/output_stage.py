"""LiteRT has no output_stage operator. This is the requantisation in its general conv2d kernel."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_double_rounding_rescale
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read, Steps
from acl_explore.core.types.dtypes import S32
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.matrices import get_stage_multiplier
from acl_explore.runtimes.litert import ARM64, REFERENCE, X86
from acl_explore.runtimes.litert.common import (
    UP,
    RescaleBuilder,
    build_neon_single_rounding,
    finish_recipe,
    quantize_multiplier,
)
from acl_explore.runtimes.litert.schemes import QUANTIZED, register_model
from acl_explore.runtimes.shared_steps import build_bias_addition


@REFERENCE.rules("output_stage")
def check_output_stage(case: Case) -> Iterator[Check]:
    for name, tensor in case.inputs.items():
        yield check_dtype(name, tensor.dtype, (S32,))
    multiplier = np.min(case.attrs["multiplier"])
    yield Check("the multiplier is not negative", bool(multiplier >= 0), f"it is {multiplier:g}")


def build_biased_sum(case: Case) -> Steps:
    """Build x + bias, in x's type."""
    return Read("x"), *build_bias_addition(case, case.dtypes[0].storage)


def _get_multiplier_and_exponent(case: Case) -> tuple[Any, Any]:
    if case.attrs["shift"] is None:
        return quantize_multiplier(get_stage_multiplier(case))
    exponent = -np.int32(case.attrs["shift"])
    if np.any((exponent < -31) | (exponent > 30)):
        raise NotModelled(f"shift={case.attrs['shift']} is undefined in C++; it may be -30 to 31")
    return np.int32(case.attrs["multiplier"]), exponent


def build_requantization(case: Case, kernel: str, build_rescale: RescaleBuilder) -> Recipe:
    """Build the recipe, where `build_rescale` takes the int32 multiplier and its exponent."""
    rescale = build_rescale(*_get_multiplier_and_exponent(case))
    return finish_recipe(case, kernel, (*build_biased_sum(case), *rescale))


for _runtime, _kernel, _build_rescale in (
    (REFERENCE, "MultiplyByQuantizedMultiplier", build_double_rounding_rescale),
    (X86, "ruy, AVX", partial(build_double_rounding_rescale, ties=UP)),
    (ARM64, "ruy, Neon", build_neon_single_rounding),
):
    register_model(_runtime, QUANTIZED, "output_stage")(
        partial(build_requantization, kernel=_kernel, build_rescale=_build_rescale)
    )
