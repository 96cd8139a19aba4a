"""Layers with float inputs and int8 weights, which quantise each batch item at run time.

The integer sum is exact. The result is bounded, because kernels differ in how they round an input
that lies on a rounding boundary, and in the order of the last float operations.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.float_sum import FloatSum
from acl_explore.core.recipes.intervals import ROUNDING_ERROR
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Detail, Inputs, Source, Steps
from acl_explore.core.recipes.steps import Cast, Multiply, Product
from acl_explore.core.types.shapes import Shape
from acl_explore.operators.weighted import build_windows, get_filters, get_group_count
from acl_explore.runtimes.litert import OPTIMISED, REFERENCE
from acl_explore.runtimes.litert.common import WEIGHTED_OPS, get_scale
from acl_explore.runtimes.litert.floats import SMALLEST_NORMAL, ReadFinite, build_float_clamp
from acl_explore.runtimes.litert.schemes import Scheme, is_4_bit, register_model
from acl_explore.runtimes.shared_steps import build_bias_addition

_BOUNDARY_MARGIN = 2**-13  # in LSB: several float32 roundings of a value below 256


class QuantizedRows(NamedTuple):
    codes: np.ndarray  # minus the offset
    scales: np.ndarray  # one for each row
    is_ambiguous: np.ndarray  # where a kernel's code may differ by 1


def quantize_rows(x: np.ndarray, row_count: int, is_asymmetric: bool) -> QuantizedRows:
    """Quantise each row to int8, over its own range."""
    rows = x.reshape(row_count, -1).astype(np.float64)
    low, high = rows.min(1, keepdims=True, initial=0), rows.max(1, keepdims=True, initial=0)
    scales = (high - low) / 255 if is_asymmetric else np.maximum(high, -low) / 127
    if np.any((scales > 2.0**100) | ((scales > 0) & (scales < 2.0**-100))):
        raise NotModelled("the range of x is so extreme that its float32 scale loses precision")
    divisors = np.where(scales > 0, scales, 1)
    scaled = rows / divisors
    codes, is_ambiguous = np.rint(scaled), _is_near_boundary(scaled)
    if is_asymmetric:  # the rounded offset can push the highest value out of range
        offsets = -128 - low / divisors
        codes = np.clip(codes, -128 - np.rint(offsets), 127 - np.rint(offsets))
    return QuantizedRows(codes.reshape(x.shape), scales.ravel(), is_ambiguous.reshape(x.shape))


def _is_near_boundary(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(values % 1 - 0.5) <= _BOUNDARY_MARGIN)


@dataclass(frozen=True, eq=False)
class QuantizedSum(Source):
    """Σ (code − offset) × weights, where x is first quantised."""

    sum: FloatSum
    quantize: Callable[[Inputs], QuantizedRows]
    label = "quantise x and accumulate"

    def values(self, inputs: Inputs) -> np.ndarray:
        return self.sum.values({"x": self.quantize(inputs).codes})

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        return self.sum.get_details({"x": self.quantize(inputs).codes}, index)

    def show(self) -> str:
        return "Σ round(x ÷ x's scale) × weights"


@dataclass(frozen=True, eq=False)
class DynamicScale(Source):
    """The scale of the batch item that an output element belongs to."""

    quantize: Callable[[Inputs], QuantizedRows]
    shape: Shape
    label = "x's scale"

    def values(self, inputs: Inputs) -> np.ndarray:
        return self.quantize(inputs).scales.reshape(self.shape)

    def show(self) -> str:
        return "the range of this batch item ÷ the range of the codes"


def build_dynamic_range_layer(
    case: Case, kernel: str, is_asymmetric: bool, is_per_row: bool
) -> Recipe:
    """Build the layer. Each row or pixel of x gets its own scale, or else each image."""
    weights, batch_rank = case.inputs["weights"], len(case.shape) - 1 if is_per_row else 1
    scale_shape = *case.shape[:batch_rank], *[1] * (len(case.shape) - batch_rank)

    def quantize(inputs: Inputs) -> QuantizedRows:
        return quantize_rows(ReadFinite("x").values(inputs), math.prod(scale_shape), is_asymmetric)

    sums = FloatSum(build_windows(case), get_filters(case, weights.codes), case.shape)
    weight_scales = np.float64(get_scale(weights.type))
    bias = case.arrays.get("bias", np.zeros(())).astype(np.float64)
    steps: Steps = (
        QuantizedSum(sums, quantize),
        DynamicScale(quantize, scale_shape),
        Product(np.float64),
        Multiply(weight_scales, name="multiply by the weights' scale"),
        *build_bias_addition(case, np.float64),
        Cast(np.float32),
        *build_float_clamp(case),
    )
    magnitudes = replace(sums, weights=np.abs(sums.weights.astype(np.int16)))

    def compute_bound(inputs: Inputs) -> np.ndarray:
        codes, scales, is_ambiguous = quantize(inputs)
        unit = scales.reshape(scale_shape) * weight_scales
        code_errors = magnitudes.values({"x": is_ambiguous.astype(np.float64)})
        sum_magnitudes = np.abs(sums.values({"x": codes})) + code_errors
        if is_4_bit(weights.dtype):  # a kernel adds 7 to each weight, and corrects in float32
            row_sums = np.abs(codes).reshape(len(scales), -1).sum(1).reshape(scale_shape)
            sum_magnitudes = sum_magnitudes + 14 * row_sums * (case.op == "fully_connected")
        rounding = 12 * ROUNDING_ERROR * (sum_magnitudes * unit + np.abs(bias))
        flushed = (sum_magnitudes + 4) * float(SMALLEST_NORMAL)
        return np.asarray(code_errors * unit + rounding + flushed)

    ignored = KnownBug("a layer with float inputs takes the weights' offset to be 0.")
    return Recipe(
        steps, case.shape, kernel, faults=(ignored,) * bool(weights.offset), bound=compute_bound
    )


@register_model(REFERENCE, Scheme.DYNAMIC_RANGE, *WEIGHTED_OPS)
def build_hybrid_layer(case: Case) -> Recipe:
    """A conv2d is symmetric if its weights' scales are all equal; a depthwise_conv2d never is."""
    weights, is_dense = case.inputs["weights"], case.op == "fully_connected"
    if case.op == "depthwise_conv2d" and np.size(weights.scale) < case.shape[-1]:
        raise NotModelled(
            "the kernel reads a scale for each channel, but the weights have only one"
        )
    if case.op != "depthwise_conv2d" and weights.codes.min() == -128:
        raise NotModelled("a weight is -128, which overflows in some kernels; LiteRT allows -127")
    if is_dense:
        is_asymmetric = case.attrs["asymmetric_inputs"]
    else:
        is_grouped = case.op != "conv2d" or get_group_count(case) > 1
        is_asymmetric = is_grouped or np.ptp(weights.scale) > 0
    kernel = f"EvalHybrid, {'asymmetric' if is_asymmetric else 'symmetric'} inputs"
    return build_dynamic_range_layer(case, kernel, bool(is_asymmetric), is_per_row=is_dense)


@register_model(OPTIMISED, Scheme.DYNAMIC_RANGE, "fully_connected")
def build_optimised_fully_connected(case: Case) -> Recipe:
    """The kernel for int4 weights ignores `asymmetric_inputs`."""
    weights, channel_count = case.inputs["weights"], case.shape[-1]
    depth = weights.data.size // channel_count
    if is_4_bit(weights.dtype) and depth % 2 == 0 and depth >= 32 and channel_count >= 4:
        return build_dynamic_range_layer(case, "EvalHybridDense4Bit", False, is_per_row=True)
    return build_hybrid_layer(case)
