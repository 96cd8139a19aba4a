"""Random types, tensors and layers that a .tflite file can hold.

Rounding modes differ only at or near ties, so many scales are small multiples of a power of two,
or short decimals. A few are extreme enough to reach the overflows and the delegate's limits.
"""

import math

import numpy as np

import acl_explore as ax
from acl_explore.core.types.dtypes import (
    ASYMMETRIC_8,
    F32,
    QASYMM8,
    QASYMM8_SIGNED,
    QSYMM4,
    QSYMM8,
    S32,
    S64,
)
from acl_explore.operators.windows import compute_same_padding

FUSED_ACTIVATIONS = None, None, "RELU", "RELU6", "RELU_N1_TO_1"


class Sampler:
    """Draws the parts of one case. Its activations have one of `dtypes`."""

    def __init__(self, rng, dtypes=ASYMMETRIC_8, weight_dtype=None):
        self.rng, self.weight_dtype = rng, weight_dtype
        self.dtype = self.choose(*dtypes)
        self.has_binary_scales = self.draw_flag(0.35)
        self.has_decimal_scales = self.draw_flag(0.3)
        self.is_extreme = self.draw_flag(0.08)

    def draw_flag(self, probability):
        return self.rng.random() < probability

    def choose(self, *options):
        return options[self.rng.integers(len(options))]

    def draw_integer(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def draw_shape(self):
        leading = [self.draw_integer(1, 5) for _ in range(self.draw_integer(0, 3))]
        return [*leading, self.choose(1, 3, 16, self.draw_integer(1, 70))]

    def draw_scale(self, typical=0.03):
        log_range = self.choose(6, 12) if self.is_extreme else 2
        exponent = math.log2(typical) + self.rng.uniform(-log_range, log_range)
        if self.has_binary_scales:
            return 2.0 ** round(exponent) * self.choose(1, 1, 1, 1.5, 1.25)
        digit_count = self.choose(1, 2) if self.has_decimal_scales else 9
        return float(f"{2.0**exponent:.{digit_count}g}")

    def draw_type(self, typical_scale=None, dtype=None):
        """The default scale gives a range of about ±4."""
        dtype = dtype or self.dtype
        if not dtype.is_quantized:
            return dtype()
        scale = self.draw_scale(typical_scale or 8 / 2**dtype.bits)
        if dtype.is_symmetric:
            return dtype(scale)
        offset = self.choose(0, 128, self.draw_integer(0, 255), self.draw_integer(100, 156))
        return dtype(scale, dtype.low + offset * 2 ** (dtype.bits - 8))

    def draw_per_channel_type(self, shape, axis, typical_scale=0.03, dtype=QSYMM8):
        return dtype([self.draw_scale(typical_scale) for _ in range(shape[axis])], axis=axis)

    def draw_tensor(self, shape, type=None, max_distance=2**16):
        """Return codes within `max_distance` of the offset, or floats."""
        type = type or self.draw_type()
        dtype = type.dtype
        if dtype.is_float:
            values = self.rng.normal(self.choose(0, 0, 1), self.draw_scale(1), shape)
            return ax.Tensor(
                np.round(values * 4) / 4 + self.choose(0.0, -0.0)
                if self.draw_flag(0.2)
                else values,
                type,
            )
        center = np.min(type.offset)
        low, high = np.clip(center + np.array([-1, 1]) * max_distance, dtype.low, dtype.high)
        return ax.Tensor(self.rng.integers(low, high + 1, shape), type)

    def draw_padding(self, sizes, kernel_size, stride, dilation=(1, 1)):
        """Return a padding that is usually SAME or VALID."""
        spans = [(k - 1) * d + 1 for k, d in zip(kernel_size, dilation, strict=True)]
        if self.draw_flag(0.1):
            leading = [self.draw_integer(0, 2) for _ in spans]
            axes = zip(leading, spans, sizes, strict=True)
            return [[b, max(span - n - b, self.draw_integer(0, 2))] for b, span, n in axes]
        if self.draw_flag(0.3) and all(np.less_equal(spans, sizes)):
            return 0
        return compute_same_padding(sizes, spans, stride)

    def draw_layer(self, op, x_shape, weights_shape, channel_axis, **attrs):
        """Return a layer whose sums roughly fill its output type."""
        max_distance = self.choose(255, 255, 20, 3, 1)
        x_distance = max_distance * (self.choose(256, 256, 1) if self.dtype.bits == 16 else 1)
        x = self.draw_tensor(x_shape, max_distance=x_distance)
        weight_scale, weights_type = self._draw_weights_type(weights_shape, channel_axis)
        weights = self.draw_tensor(weights_shape, weights_type, max_distance)
        if self.dtype is F32 and weights.dtype.bits == 8 and self.draw_flag(0.98):
            weights = ax.Tensor(np.maximum(weights.data, -127), weights_type)
        channel_count = weights_shape[channel_axis]
        max_product = x_distance * min(max_distance, 2**weights.dtype.bits)
        typical_sum = math.sqrt(weights.data.size / channel_count) * max_product / 3
        divisor = max(typical_sum / 2 ** (self.dtype.bits - 2), self.choose(0.25, 2, 4))
        output = self.draw_type((x.scale or 1) * weight_scale * divisor)
        bias_dtype = {8: S32, 16: self.choose(S64, S64, S32), 32: F32}[self.dtype.bits]
        max_bias = 2 ** self.draw_integer(10, 30) if self.is_extreme else max_product
        bias = self.draw_tensor([channel_count], bias_dtype(), max_bias)
        inputs = {"x": x, "weights": weights, "bias": bias if self.draw_flag(0.9) else None}
        return ax.Case(op, inputs, output, {"activation": self.choose(*FUSED_ACTIVATIONS), **attrs})

    def _draw_weights_type(self, shape, channel_axis):
        dtype = self.weight_dtype or (QASYMM8_SIGNED if self.dtype.bits == 16 else self.dtype)
        type = self.draw_type(0.01, dtype)
        if dtype.is_float:
            return 1, type
        needs_channel_scales = self.dtype is F32 and channel_axis > 0
        if self.draw_flag(0.02 if dtype is QASYMM8 else 0.95 if needs_channel_scales else 0.5):
            symmetric_dtype = QSYMM4 if dtype.bits == 4 else QSYMM8
            return type.scale, self.draw_per_channel_type(
                shape, channel_axis, type.scale, symmetric_dtype
            )
        return type.scale, dtype(type.scale) if dtype.low and self.draw_flag(0.93) else type
