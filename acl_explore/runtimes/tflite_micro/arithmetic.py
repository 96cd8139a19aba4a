"""Conversions, add, subtract, multiply, pooling and mean."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.types.dtypes import F32, QASYMM8, QASYMM8_SIGNED, S32
from acl_explore.core.types.tensor import Tensor
from acl_explore.core.validation import Check, check_dtype
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.common import BINARY_OPS, OVERFLOW_THRESHOLD, is_per_channel
from acl_explore.runtimes.litert.rules import (
    check_activation_bound,
    check_addition_scales,
    check_int16_offsets,
    check_storable,
)
from acl_explore.runtimes.litert.schemes import QUANTIZED, Scheme, find_scheme
from acl_explore.runtimes.tflite_micro.common import (
    UP_TO_INT16,
    UP_TO_INT32,
    check_storage,
    register_model,
    register_rules,
    require_one_storage,
    require_scheme,
    require_zero_int16_offsets,
)

MAX_POOL_SCALE_DIFFERENCE = 1e-6
# The storage types that QUANTIZE converts each storage type to.
_QUANTIZE_OUTPUTS = {
    "float32": ("int8", "int16"),
    "uint8": ("int8",),
    "int8": ("uint8", "int8", "int16", "int32"),
    "int16": ("int8", "int16", "int32"),
    "int32": ("int8", "int16"),
}


@register_rules("quantize")
def check_quantize(case: Case) -> Iterator[Check]:
    x, out = case.dtypes
    yield check_storage("x", x, tuple(_QUANTIZE_OUTPUTS))
    has_one_scale = case.output.scale is not None and not is_per_channel(case.output)
    yield Check("the output has one scale", has_one_scale, f"it is {case.output}")
    if allowed := _QUANTIZE_OUTPUTS.get(x.storage_name):
        yield check_storage("the output", out, allowed)


@register_model("quantize")
def build_quantize(case: Case) -> Recipe:
    recipe = REFERENCE.build_unchecked_recipe(case)
    if case.dtypes[0] is not F32:
        return recipe
    limit = np.float64(case.output.scale) * OVERFLOW_THRESHOLD
    overflow = KnownBug(
        "NaN or a value beyond 2^31 LSB is converted to an int, which C++ leaves undefined. "
        "This is the result on x86-64; a microcontroller's may differ.",
        lambda inputs: not (np.abs(inputs["x"]) < limit).all(),
    )
    return replace(recipe, faults=(overflow,))


@register_rules("dequantize")
def check_dequantize(case: Case) -> Iterator[Check]:
    yield check_storage("x", case.dtypes[0], ("uint8", "int8", "int16"))
    yield check_dtype("the output", case.output.dtype, (F32,))


@register_model("dequantize")
def build_dequantize(case: Case) -> Recipe:
    x = case.inputs["x"]
    if require_scheme(case) is not Scheme.INT8 or not is_per_channel(x.type):
        return REFERENCE.build_unchecked_recipe(case)
    dtype = QASYMM8_SIGNED if x.dtype.low else QASYMM8
    per_tensor = Tensor.wrap(x.data, dtype(x.scale[0], np.ravel(x.offset)[0]))
    recipe = REFERENCE.build_unchecked_recipe(case.replace(x=per_tensor))
    return replace(recipe, faults=(KnownBug("the first channel's scale and offset apply to all."),))


@register_rules(*BINARY_OPS)
def check_binary(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    yield from check_activation_bound(case)
    a, b, out = case.dtypes
    if case.op == "multiply":
        yield check_storage("a", a, UP_TO_INT32)
        yield check_storage("b", b, (a.storage_name,))
        yield from check_int16_offsets(case)
        return
    yield check_storage("the output", out, UP_TO_INT32)
    if find_scheme(case) in QUANTIZED:
        yield check_addition_scales(case)


@register_model(*BINARY_OPS)
def build_binary(case: Case) -> Recipe:
    """There is no kernel for power-of-two scales, so that option has no effect."""
    require_one_storage(case)
    require_zero_int16_offsets(case)
    if case.op != "multiply":
        case = case.replace(power_of_two_scales=False)
    if case.op == "add" and case.output.dtype is S32 and case.attrs["activation"]:
        recipe = REFERENCE.build_unchecked_recipe(case.replace(activation=None))
        return replace(recipe, faults=(KnownBug("the int32 add ignores its fused activation."),))
    return REFERENCE.build_unchecked_recipe(case)


@register_rules("pool2d", "mean")
def check_pooling(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    x, out = case.inputs["x"].type, case.output
    yield check_storage("x", x.dtype, UP_TO_INT16)
    if case.op == "pool2d" and find_scheme(case) in QUANTIZED:
        rule = f"the output has x's offset, and x's scale to within {MAX_POOL_SCALE_DIFFERENCE}"
        passed = abs(x.scale - out.scale) <= MAX_POOL_SCALE_DIFFERENCE and x.offset == out.offset
        yield Check(rule, passed, f"x is {x}, the output {out}", f"the output as {x}")


@register_model("pool2d", "mean")
def build_pooling(case: Case) -> Recipe:
    require_one_storage(case)
    require_zero_int16_offsets(case)
    return REFERENCE.build_unchecked_recipe(case)
