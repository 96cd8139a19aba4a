"""RESHAPE, PAD, PADV2 and CONCATENATION."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_output_conversion
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Read
from acl_explore.core.recipes.steps import Round
from acl_explore.core.types.dtypes import QASYMM8
from acl_explore.core.types.tensor import Tensor
from acl_explore.core.validation import Check
from acl_explore.runtimes.layout_common import (
    LAYOUT,
    build_copy_recipe,
    build_requantizing_concatenation,
    check_same_quantization,
)
from acl_explore.runtimes.litert import ARM64, REFERENCE, arm64, x86
from acl_explore.runtimes.litert.common import AWAY
from acl_explore.runtimes.litert.optimised import MultiplyAddBuilder
from acl_explore.runtimes.litert.rules import (
    check_int16_offsets,
    check_same_storage,
    check_storable,
)
from acl_explore.runtimes.litert.schemes import Scheme, register_model

ALL_SCHEMES = tuple(Scheme)


@REFERENCE.rules(*LAYOUT)
def check_layout(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    if case.op != "reshape":
        yield check_same_storage(case, *case.inputs)
    if case.op == "pad":
        rank = case.inputs["x"].data.ndim
        yield Check("x has at most 5 dimensions", rank <= 5, f"it has {rank}")
    if case.op == "concatenate":
        yield from check_int16_offsets(case)
        if case.output.dtype.storage is np.int8:
            yield check_same_quantization(case)


@register_model(REFERENCE, ALL_SCHEMES, "reshape")
def build_reshape(case: Case) -> Recipe:
    if not check_same_storage(case, "x").passed:
        raise NotModelled("LiteRT's reshape copies bytes without checking that the types agree")
    return build_copy_recipe(case, "Reshape")


@register_model(REFERENCE, ALL_SCHEMES, "pad")
def build_pad(case: Case) -> Recipe:
    """The default padding is the output's offset, although x's codes are not rescaled."""
    has_value = case.attrs["value"] is not None
    return build_copy_recipe(case if has_value else case.replace(value=case.output.offset), "Pad")


def build_concatenation(case: Case, build_multiply_add: MultiplyAddBuilder) -> Recipe:
    if case.output.dtype is not QASYMM8:
        ignored = KnownBug("the int16 concatenation copies the codes, and ignores their scales.")
        bugs = () if check_same_quantization(case).passed else (ignored,)
        return replace(build_copy_recipe(case, "Concatenation"), faults=bugs)

    def build_requantization(name: str, x: Tensor) -> Recipe:
        ratio = np.float32(x.scale) * (1 / np.float32(case.output.scale))
        if not 256 * ratio < 2**30:
            raise NotModelled(f"{name}'s scale is {ratio:g} times the output's: an int32 overflows")
        rescale = build_multiply_add(ratio, np.float32(-x.offset) * ratio)
        steps = Read(name), *rescale, Round(AWAY), *build_output_conversion(case.output)
        return Recipe(steps, x.shape)

    return build_requantizing_concatenation(case, "ConcatenationWithScaling", build_requantization)


for _runtime, _build in (REFERENCE, x86.build_multiply_add), (ARM64, arm64.build_multiply_add):
    register_model(_runtime, ALL_SCHEMES, "concatenate")(
        partial(build_concatenation, build_multiply_add=_build)
    )
