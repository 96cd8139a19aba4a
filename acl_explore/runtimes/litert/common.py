"""What LiteRT's kernels share: multipliers, and the steps from an int32 to an output code."""

from collections.abc import Callable
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import (
    build_double_rounding_rescale,
    build_output_conversion,
    build_single_rounding_rescale,
    encode_multiplier,
)
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Inputs, Steps
from acl_explore.core.recipes.steps import Clamp, ShiftLeft
from acl_explore.core.types.dtypes import TensorType
from acl_explore.core.types.shapes import Shape
from acl_explore.operators.common import ACTIVATION_RANGES
from acl_explore.runtimes.activation_bounds import quantize_activation_bounds
from acl_kernels.arithmetic import Rounding, Value, get_limits, multiply_add

type RescaleBuilder = Callable[[Any, Any], Steps]  # from a multiplier and its exponent

AWAY, UP, EVEN = Rounding.TO_NEAREST_AWAY, Rounding.TO_NEAREST_UP, Rounding.TO_NEAREST_EVEN
WEIGHTED_OPS = ("fully_connected", "conv2d", "depthwise_conv2d")
BINARY_OPS = ("add", "subtract", "multiply")
OVERFLOW_THRESHOLD = 2**31 - 256  # a value this large may not fit an int32 with its offset


def is_per_channel(type: TensorType) -> bool:
    """Return whether there are several scales. In a file, a list of one is a per-tensor scale."""
    return np.size(type.scale) > 1


def get_scale(type: TensorType) -> Any:
    """Return the float32 scale, or an array with one for each channel."""
    return np.array(type.scale, np.float32).squeeze()[()]


def compute_real_multiplier(case: Case, *names: str, dtype: Any = np.float64) -> Any:
    """Return the product of the scales of one or two inputs over the output's, in `dtype`."""
    scales = (dtype(get_scale(case.inputs[name].type)) for name in names)
    product = next(scales) * next(scales, dtype(1))
    return product / dtype(get_scale(case.output))


def quantize_multiplier(real: Any, max_exponent: int = 30) -> tuple[Any, Any]:
    """Return the int32 multiplier and the exponent that QuantizeMultiplier gives for `real`."""
    multiplier, exponent = encode_multiplier(real)
    if not np.all(np.isfinite(real) & (exponent <= max_exponent)):
        raise NotModelled(
            f"a multiplier of {np.max(real):g} needs a shift that is undefined in C++"
        )
    return multiplier, exponent


def build_rescale(real_multiplier: Any, ties: Rounding = AWAY) -> Steps:
    """Build MultiplyByQuantizedMultiplier. `ties` is the rounding of its right shift."""
    return build_double_rounding_rescale(*quantize_multiplier(real_multiplier), ties)


def multiply_and_add(x: np.ndarray, factor: Value, addend: Value, is_fused: bool) -> Value:
    """Return x × factor + addend in float32. The arm64 compiler fuses the two operations."""
    return multiply_add(x, factor, addend) if is_fused else x * factor + addend


class SaturatingShiftLeft(ShiftLeft):
    """SQSHL. It saturates at 2^30, which gives the same code and leaves room for an offset."""

    def apply(self, x: Value) -> Value:
        shifted = np.clip(x.astype(np.int64) << self.bits, -(2**30), 2**30).astype(np.int32)
        return np.where(self.bits > 0, shifted, x)


def build_neon_single_rounding(
    multiplier: Any, exponent: Any, shift_left: type[ShiftLeft] = ShiftLeft
) -> Steps:
    """SSHL, SQDMULH, SRSHL: the exact product rounded once, unless the first shift overflows."""
    right_bits = np.maximum(-exponent, 1)  # the last shift needs at least one bit to round
    left = (shift_left(exponent + right_bits),) if np.any(exponent >= 0) else ()
    return *left, *build_single_rounding_rescale(multiplier, -right_bits)


def compute_activation_bounds(case: Case) -> Any:
    """Return the codes of CalculateActivationRangeQuantized, not yet limited to the dtype."""
    activation = case.attrs.get("activation")
    bounds = quantize_activation_bounds(activation, case.output.scale, case.output.offset)
    distances = np.abs(bounds - case.output.offset)[np.isfinite(ACTIVATION_RANGES[activation])]
    if (distances >= OVERFLOW_THRESHOLD).any():
        raise NotModelled(f"at output scale {case.output.scale:g}, {activation}'s bound overflows")
    return bounds


def build_activation_clamp(case: Case, bounds: Any = None) -> Steps:
    """Build the activation's Clamp. A bound at or beyond the dtype's limit is left to Narrow."""
    if case.op == "output_stage":
        limits = case.attrs["bounds"]
        return (Clamp(*map(np.int32, limits), name="clamp to the bounds"),) if limits else ()
    dtype, (lowest, highest) = case.output.dtype, get_limits(np.int32)
    low, high = compute_activation_bounds(case) if bounds is None else bounds
    if low <= dtype.low and high >= dtype.high:
        return ()
    low, high = low if low > dtype.low else lowest, high if high < dtype.high else highest
    return (Clamp(np.int32(low), np.int32(high), name=f"clamp for {case.attrs['activation']}"),)


def build_output_stage(case: Case, bounds: Any = None) -> Steps:
    """Build the last steps: the output's offset, the fused activation and the saturation."""
    *add_offset, saturate = build_output_conversion(case.output)
    return *add_offset, *build_activation_clamp(case, bounds), saturate


def create_magnitude_test(steps: Steps, shape: Shape, limit: Any) -> Callable[[Inputs], Any]:
    """Return a KnownBug's trigger: whether any |value| after `steps` is at least `limit`."""
    prefix = Recipe(steps, shape)
    return lambda inputs: (np.abs(prefix.run(inputs).astype(np.float64)) >= limit).any()


def list_shift_overflows(steps: Steps, shape: Shape) -> tuple[KnownBug, ...]:
    """Return a KnownBug for each wrapping left shift in `steps`."""
    text = "the multiplier's left shift overflows 32 bits, so a large value wraps around."
    return tuple(
        KnownBug(text, create_magnitude_test(steps[:index], shape, 2.0 ** (31 - step.bits)))
        for index, step in enumerate(steps)
        if type(step) is ShiftLeft
    )


def finish_recipe(
    case: Case, kernel: str, steps: Steps, *bugs: KnownBug, bounds: Any = None
) -> Recipe:
    """Build the recipe whose `steps` give an int32 in units of the output's scale."""
    bugs += list_shift_overflows(steps, case.shape)
    return Recipe((*steps, *build_output_stage(case, bounds)), case.shape, kernel, faults=bugs)
