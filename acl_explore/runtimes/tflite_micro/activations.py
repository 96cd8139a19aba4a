"""Activations and softmax. The int8 LOGISTIC and TANH use fixed point, not a float table."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.functions import Limit
from acl_explore.core.recipes.quantization import build_output_conversion, encode_multiplier
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Read
from acl_explore.core.recipes.steps import Cast, Narrow, ShiftRight
from acl_explore.core.recipes.tables import LookUp, enumerate_codes
from acl_explore.core.types.dtypes import QASYMM8_SIGNED, QASYMM16_SIGNED, QSYMM16
from acl_explore.core.validation import Check
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.activations import build_hard_swish
from acl_explore.runtimes.litert.common import AWAY, compute_activation_bounds
from acl_explore.runtimes.litert.fixed_point import compute_logistic, compute_tanh, multiply_fixed
from acl_explore.runtimes.litert.int16_activations import build_int16_softmax
from acl_explore.runtimes.litert.rules import (
    check_hard_swish_scales,
    check_int16_offsets,
    check_same_storage,
    check_softmax_beta,
    check_storable,
)
from acl_explore.runtimes.litert.schemes import QUANTIZED, Scheme, find_scheme, is_16_bit
from acl_explore.runtimes.tflite_micro.common import (
    FLOAT_OR_INT8,
    UP_TO_INT16,
    check_storage,
    register_model,
    register_rules,
    require_one_storage,
    require_scheme,
    require_zero_int16_offsets,
)

# For each int8 function: its fixed-point form, and the output type that its kernel assumes.
_FIXED_POINT_FUNCTIONS = {
    "LOGISTIC": (compute_logistic, QASYMM8_SIGNED(1 / 256, -128)),
    "TANH": (compute_tanh, QASYMM8_SIGNED(1 / 128)),
}
# For the bit counts of x and of the output: a softmax's output type, and its scale's tolerance.
_SOFTMAX_OUTPUTS = {
    (8, 8): (QASYMM8_SIGNED(1 / 256, -128), 0),
    (8, 16): (QASYMM16_SIGNED(2**-16, -(2**15)), 0.001),
    (16, 16): (QSYMM16(2**-15), 0.001),
}


@register_rules("activation")
def check_activation(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    function, out, scheme = case.attrs["activation"], case.output, find_scheme(case)
    yield Check("the function is not RELU_N1_TO_1", function != "RELU_N1_TO_1", function)
    allowed = FLOAT_OR_INT8 if function == "HARD_SWISH" else UP_TO_INT16
    yield check_storage("x", case.dtypes[0], allowed)
    if function in _FIXED_POINT_FUNCTIONS:
        yield check_same_storage(case, "x")
    if function in ("RELU", *_FIXED_POINT_FUNCTIONS):
        yield from check_int16_offsets(case)
    if scheme is Scheme.INT16 and function in _FIXED_POINT_FUNCTIONS:
        passed = bool(abs(np.log2(out.scale) + 15) < 1e-3)
        yield Check("the output's scale is 2^-15", passed, str(out), "QSYMM16(2**-15)")
    elif scheme is Scheme.INT8 and function == "LOGISTIC":
        fix = "QASYMM8_SIGNED(1 / 256, -128)"
        yield Check("the output's offset is -128", out.offset == -128, str(out), fix)
    elif scheme is Scheme.INT8 and function == "HARD_SWISH":
        yield check_hard_swish_scales(case, np.float64)


@register_model("activation")
def build_activation(case: Case) -> Recipe:
    require_one_storage(case)
    require_zero_int16_offsets(case)
    function, scheme = case.attrs["activation"], require_scheme(case)
    if function == "RELU6" and scheme in QUANTIZED:
        return _build_relu6(case)
    if function == "HARD_SWISH" and scheme is Scheme.INT8:
        steps = build_hard_swish(case, dtype=np.float64)
        return Recipe(steps, case.shape, "reference_ops::HardSwish")
    if function in _FIXED_POINT_FUNCTIONS and scheme is Scheme.INT8:
        return _build_fixed_point_function(case)
    return REFERENCE.build_unchecked_recipe(case)


def _build_relu6(case: Case) -> Recipe:
    x = case.inputs["x"].type
    low, high = compute_activation_bounds(case.replace(out=x))
    limit = Limit(np.int32(low), np.int32(min(high, x.dtype.high)))
    ignored = KnownBug("RELU6 clamps the codes, and ignores the output's own scale and offset.")
    bugs = () if x.has_quantization_of(case.output) else (ignored,)
    steps = Read("x"), Cast(np.int32), limit, Narrow(x.dtype.storage)
    return Recipe(steps, case.shape, "Relu6Quantized", faults=bugs)


def _build_fixed_point_function(case: Case) -> Recipe:
    """x is converted to Q4.27. Beyond the radius at which that could overflow, it saturates."""
    function, x = case.attrs["activation"], case.inputs["x"]
    compute_function, assumed_type = _FIXED_POINT_FUNCTIONS[function]
    multiplier, exponent = encode_multiplier(x.scale * 2**27)
    if not 0 <= exponent < 63 or multiplier == 0:
        raise NotModelled(f"x's scale, {x.scale:g}, needs a shift that is undefined in C++")
    radius = 15 * 2**27 >> int(exponent)
    differences = enumerate_codes(np.int8).astype(np.int32) - np.int32(x.offset)
    in_range = np.where(abs(differences) < radius, differences, 0) << min(exponent, 31)
    values = compute_function(multiply_fixed(in_range.astype(np.int32), multiplier), 4)
    lowest = 0 if function == "LOGISTIC" else -(2**31 - 1)
    table = np.select([differences <= -radius, differences >= radius], [lowest, 2**31 - 1], values)
    steps = (
        LookUp(Read("x"), table.astype(np.int32), name=f"{function.lower()} in Q0.31"),
        ShiftRight(np.int32(31 + np.log2(assumed_type.scale)), AWAY),
        *build_output_conversion(assumed_type),
    )
    ignored = KnownBug(f"the kernel ignores the output's type, and assumes {assumed_type}.")
    bugs = () if case.output.has_quantization_of(assumed_type) else (ignored,)
    kernel = f"reference_integer_ops::{function.title()}"
    return Recipe(steps, case.shape, kernel, faults=bugs)


@register_rules("softmax")
def check_softmax(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    x, out = case.inputs["x"], case.output
    yield check_storage("x", x.dtype, UP_TO_INT16)
    if x.dtype.storage is not np.int8 or out.dtype.storage is not np.int16:
        yield check_same_storage(case, "x")
    if find_scheme(case) not in QUANTIZED:
        return
    yield from check_int16_offsets(case)
    expected, tolerance = _SOFTMAX_OUTPUTS[x.dtype.bits, out.dtype.bits]
    is_close = abs(out.scale - expected.scale) <= np.float32(tolerance) * expected.scale
    rule = f"the output has a scale of 1/{1 / expected.scale:g} and an offset of {expected.offset}"
    yield Check(rule, bool(is_close) and out.offset == expected.offset, str(out), str(expected))
    if x.dtype.bits == 8:
        yield check_softmax_beta(case)


@register_model("softmax")
def build_softmax(case: Case) -> Recipe:
    if require_scheme(case) is Scheme.INT16 and is_16_bit(case.dtypes[0]):
        return build_int16_softmax(case, step_dtype=np.float64, table_dtype=np.float32)
    return REFERENCE.build_unchecked_recipe(case)
