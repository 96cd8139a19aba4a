"""TRANSPOSE_CONV. The optimised kernel requantises in a separate pass, with vectors and a tail."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.float_sum import FloatSum
from acl_explore.core.recipes.quantization import build_double_rounding_rescale
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Inputs, Source
from acl_explore.core.recipes.steps import Difference
from acl_explore.core.types.dtypes import F32, QASYMM8, S32, S64
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.transpose_conv import list_padding_schemes
from acl_explore.operators.weighted import build_windows, get_filters
from acl_explore.runtimes.litert import (
    CORTEX_A53,
    OPTIMISED,
    REFERENCE,
    floats,
    int16_layers,
    pair_overflow,
    reference,
    rules,
)
from acl_explore.runtimes.litert.common import AWAY, UP, get_scale, is_per_channel
from acl_explore.runtimes.litert.dynamic_range import build_dynamic_range_layer
from acl_explore.runtimes.litert.schemes import QUANTIZED, Scheme, find_scheme, register_model
from acl_explore.runtimes.litert.vectors import vectorize_recipe

OP = "transpose_conv2d"
MAX_STRIDE = 2**15 - 1
_WEIGHT_STORAGE = {
    "float32": ("float32", "int8"),
    "uint8": ("uint8",),
    "int8": ("int8",),
    "int16": ("int8",),
}


def check_geometry(case: Case) -> Iterator[Check]:
    """Check that a file's options and output shape can express the case's windows."""
    dilation = case.attrs["dilation"]
    yield Check("dilation is 1", dilation == (1, 1), f"it is {dilation}", "dilation=1")
    if not case.shape_error:
        actual = (
            f"padding is {case.attrs['padding']}, output_padding {case.attrs['output_padding']}"
        )
        passed = bool(list_padding_schemes(case))
        yield Check("the padding is SAME or VALID", passed, actual, 'padding="same"')


@REFERENCE.rules(OP)
def check_transpose_conv(case: Case) -> Iterator[Check]:
    yield from rules.check_storable(case)
    yield from check_geometry(case)
    stride = case.attrs["stride"]
    yield Check(f"stride is at most {MAX_STRIDE}", max(stride) <= MAX_STRIDE, f"it is {stride}")
    x, weights, bias = case.inputs["x"], case.inputs["weights"], case.inputs.get("bias")
    yield rules.check_storage("x", x.dtype, tuple(_WEIGHT_STORAGE))
    yield rules.check_same_storage(case, "x")
    if allowed := _WEIGHT_STORAGE.get(x.dtype.storage_name):
        yield rules.check_storage("weights", weights.dtype, allowed)
    if bias is not None:
        bias_dtypes = {8: (S32,), 16: (S32, S64)}.get(x.dtype.bits, (F32,))
        yield check_dtype("bias", bias.dtype, bias_dtypes)
    yield from rules.check_int16_offsets(case)
    if case.shape_error or find_scheme(case) not in QUANTIZED:
        return
    yield from rules.check_activation_bound(case)
    if bias is not None and x.dtype is QASYMM8 and not is_per_channel(weights.type):
        bias_scale = bias.scale or get_scale(x.type) * get_scale(weights.type)
        yield rules.check_bias_scale(x.scale, weights.scale, bias_scale, case.output.scale)


@register_model(REFERENCE, QUANTIZED, OP)
def build_reference(case: Case) -> Recipe:
    case, bugs = reference.drop_weight_offset(case)
    kernel = "reference_ops::TransposeConv"
    return int16_layers.build_integer_layer(case, kernel, build_double_rounding_rescale, *bugs)


@register_model(OPTIMISED, QUANTIZED, OP)
def build_optimised(case: Case) -> Recipe:
    """The vectors' shift rounds ties up: 16 elements of a uint8 output, or 8 signed channels."""
    scalar = build_reference(case)
    is_int16 = case.output.dtype.bits == 16
    if int16_layers.has_int64_sums(case) or (is_int16 and case.inputs["weights"].offset):
        return scalar
    body = tuple(
        step.with_rounding(UP) if getattr(step, "rounding", None) is AWAY else step
        for step in scalar.steps
    )
    loop = (16, 0) if case.output.dtype is QASYMM8 else (8, case.shape[-1])
    return vectorize_recipe(scalar, "optimized_ops::TransposeConvV2", body, *loop)


@dataclass(frozen=True, eq=False)
class TapPairOverflow(Source):
    """What a sum loses to the overflow in pair_overflow.py. Each tap is its own product."""

    pair_count: FloatSum
    is_offset_lowest: bool  # of x
    label = "int16 pair overflow"

    def values(self, inputs: Inputs) -> np.ndarray:
        pairs = _find_channel_pairs(inputs["x"], self.is_offset_lowest)
        return self.pair_count.values({"x": pairs}).astype(np.int32) << 16

    def show(self) -> str:
        return "2^16 × the number of pairs whose four codes are all the lowest"


def _find_channel_pairs(codes: np.ndarray, is_offset_lowest: bool) -> np.ndarray:
    is_lowest = codes.reshape(-1, codes.shape[-1]) == np.iinfo(codes.dtype).min
    pairs = pair_overflow.find_lowest_pairs(is_lowest, is_offset_lowest)
    return pairs.reshape(*codes.shape[:-1], -1)


@register_model(CORTEX_A53, Scheme.INT8, OP)
def build_without_dot_product(case: Case) -> Recipe:
    recipe, (x, weights, *_) = build_optimised(case), case.inputs.values()
    weight_pairs = _find_channel_pairs(
        weights.codes, weights.dtype is QASYMM8 and not weights.offset
    )
    if not weight_pairs.any():
        return recipe
    windows = replace(build_windows(case), channels=weight_pairs.shape[-1])
    pair_count = FloatSum(windows, get_filters(case, weight_pairs), case.shape)
    loss = TapPairOverflow(pair_count, x.offset == x.dtype.low)
    bug = KnownBug(
        "without the dot-product extension, ruy's sum of two products overflows 16 bits.",
        lambda inputs: loss.values(inputs).any(),
    )
    recipe = recipe.rewrite(lambda steps: (steps[0], loss, Difference(np.int32), *steps[1:]))
    return replace(recipe, faults=(*recipe.faults, bug))


@register_model(REFERENCE, Scheme.DYNAMIC_RANGE, OP)
def build_hybrid(case: Case) -> Recipe:
    """The products are scaled and summed in float32, so the float layer's bound is added."""
    kernel = "reference_ops::HybridTransposeConv"
    recipe = build_dynamic_range_layer(case, kernel, is_asymmetric=True, is_per_row=False)
    weights = case.inputs["weights"]
    real_weights = weights.codes * weights.type.expand_scales(weights.shape)
    float_layer = floats.build_layer(case.replace(weights=real_weights))

    def compute_bound(inputs: Inputs) -> np.ndarray:
        """Quantisation at most doubles the magnitude of an element of x."""
        assert recipe.bound and float_layer.bound
        return np.asarray(recipe.bound(inputs) + 4 * float_layer.bound(inputs))

    return replace(recipe, bound=compute_bound)


register_model(REFERENCE, Scheme.FLOAT, OP)(floats.build_layer)
