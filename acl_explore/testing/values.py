"""Draws the scales, offsets and codes of a case, aimed at the limits of requantisation."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

import numpy as np

from acl_explore.core.analysis.multipliers import compute_input_scale
from acl_explore.core.case import Case
from acl_explore.core.types.calibration import fit
from acl_explore.core.types.dtypes import QSYMM8, S32, S64, DType, TensorType
from acl_explore.core.types.shapes import Shape
from acl_explore.core.types.tensor import Tensor
from acl_explore.testing.geometry import choose_option


class Regime(Enum):
    FITTED = auto()  # the output covers the result, or most of it
    TIES = auto()  # power-of-two scales, so that many results lie halfway between two codes
    LEFT_SHIFT = auto()  # the multiplier exceeds 1
    LARGE_RIGHT_SHIFT = auto()
    EXTREME_CODES = auto()
    UNIT_SCALES = auto()  # and no offsets, as a kernel that works on the codes alone requires


class ValueSampler:
    """Draws the tensors of one case, in one Regime."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.regime = rng, choose_option(rng, [*Regime, Regime.FITTED, Regime.FITTED])

    def draw_scale(self, dtype: DType, count: int | None = None) -> Any:
        """Return scales near that of a range of ±4."""
        exponents = 3 - min(dtype.bits, 16) + self.rng.uniform(-2, 2, count)
        exponents *= self.regime is not Regime.UNIT_SCALES
        return 2.0 ** (np.rint(exponents) if self.regime is Regime.TIES else exponents)

    def draw_offset(self, dtype: DType) -> int:
        if dtype.is_symmetric or self.regime is Regime.UNIT_SCALES:
            return 0
        middle = (dtype.low + dtype.high + 1) // 2
        inner = self.rng.integers(dtype.low // 2 + middle // 2, dtype.high // 2 + middle // 2, 4)
        return int(choose_option(self.rng, (0, 0, middle, dtype.low, dtype.high, *inner)))

    def draw_type(self, dtype: DType) -> TensorType:
        return (
            dtype(self.draw_scale(dtype), self.draw_offset(dtype))
            if dtype.is_quantized
            else dtype()
        )

    def draw_weights_type(self, dtype: DType, shape: Shape, axis: int | None) -> TensorType:
        """Signed weights are mostly symmetric, with a scale for each index of any `axis`."""
        if not dtype.is_quantized or not dtype.low or (axis is None and self.rng.random() < 0.25):
            return self.draw_type(dtype)
        if axis is None:
            return dtype(self.draw_scale(dtype))
        dtype = QSYMM8 if dtype.bits == 8 else dtype
        return dtype(self.draw_scale(dtype, shape[axis]), axis=axis)

    def draw_tensor(self, shape: Shape, type: TensorType) -> Tensor:
        dtype, rng = type.dtype, self.rng
        if dtype.is_float:
            values = rng.normal(0, 2, shape)
            values = np.rint(values * 64) / 64 if self.regime is Regime.TIES else values
            return Tensor(values.clip(dtype.low, dtype.high).astype(dtype.storage), type)
        low, high = max(dtype.low, -(2**20)), min(dtype.high, 2**20)
        is_small = self.regime is Regime.UNIT_SCALES and rng.random() < 0.75
        if is_small or self.regime in (Regime.TIES, Regime.LEFT_SHIFT):  # few results saturate
            amplitude = choose_option(rng, (1, 2, 8))
            codes = type.offset + rng.integers(-amplitude, amplitude + 1, shape)
        elif self.regime is Regime.EXTREME_CODES:
            codes = rng.choice(
                [low, high], shape, p=choose_option(rng, ([0.5, 0.5], [0.9, 0.1], [0.1, 0.9]))
            )
        else:  # an accumulator has any magnitude, so that its multiplier does not saturate it
            shift = rng.integers(16) if dtype.bits > 16 else 0
            codes = rng.integers(low, high + 1, shape) >> shift
        return Tensor(np.clip(codes, low, high), type)

    def draw_bias(self, shape: Shape, dtype: DType) -> Tensor:
        """Return the bias for activations of `dtype`."""
        if dtype.is_float:
            return self.draw_tensor(shape, dtype())
        is_small = self.regime in (Regime.TIES, Regime.LEFT_SHIFT)
        bits = self.rng.integers(2, 5) if is_small else self.rng.integers(8, 17)
        bits += 12 * (self.regime is Regime.LARGE_RIGHT_SHIFT)
        return Tensor(
            self.rng.integers(-(2**bits), 2**bits, shape), S64 if dtype.bits == 16 else S32
        )

    def draw_output_type(self, draft: Case, dtype: DType) -> TensorType:
        """Return the output type for `draft`, whose own output is ignored."""
        operator, first, rng = draft.operator, next(iter(draft.inputs.values())), self.rng
        if not dtype.is_quantized:
            return dtype()
        if fixed_type := operator.get_fixed_output_type(draft, dtype):
            return fixed_type
        if "output_state" in draft.inputs:
            return draft.inputs["output_state"].type
        if operator.preserves_quantization and first.dtype is dtype and rng.random() < 0.8:
            return first.type
        input_scale, offset = np.max(compute_input_scale(draft)), self.draw_offset(dtype)
        if not operator.uses_scales or (
            self.regime is Regime.UNIT_SCALES and operator.is_nonlinear
        ):
            return dtype(1.0, offset)
        if self.regime is Regime.TIES and first.scale:
            return dtype(input_scale * 2.0 ** rng.integers(1, 4), offset)
        if self.regime is Regime.TIES:
            return dtype(2.0 ** rng.integers(-5, -3), offset)
        if self.regime is Regime.LEFT_SHIFT and first.scale:
            return dtype(input_scale / 2.0 ** rng.uniform(0, 3), offset)
        if self.regime is Regime.LARGE_RIGHT_SHIFT and operator.weight_input:
            return dtype(input_scale * 2.0 ** rng.uniform(16, 33), offset)
        fitted = fit(np.r_[draft.reference().ravel(), 0], dtype)
        scale = fitted.scale * choose_option(rng, (1, 1, 1, 0.5, 2))
        return dtype(scale, choose_option(rng, (fitted.offset, fitted.offset, offset)))


def draw_inputs(
    sampler: ValueSampler,
    example: Case,
    shapes: Mapping[str, Shape],
    dtypes: Mapping[str, DType],
    channel_axis: int | None,
) -> dict[str, Tensor]:
    """Return a tensor for each of `shapes`. One that `dtypes` lacks keeps the example's type."""
    inputs, weight_input = dict[str, Tensor](), example.operator.weight_input
    is_type_shared = example.operator.preserves_quantization and sampler.rng.random() < 0.7
    for name, shape in shapes.items():
        if name == weight_input and name in dtypes:
            inputs[name] = sampler.draw_tensor(
                shape, sampler.draw_weights_type(dtypes[name], shape, channel_axis)
            )
        elif name in dtypes and inputs and is_type_shared:
            inputs[name] = sampler.draw_tensor(shape, next(iter(inputs.values())).type)
        elif name in dtypes:
            inputs[name] = sampler.draw_tensor(shape, sampler.draw_type(dtypes[name]))
        elif name.endswith("bias") and example.inputs[name].dtype is S32:
            inputs[name] = sampler.draw_bias(shape, next(iter(inputs.values())).dtype)
        elif name == "indices":
            inputs[name] = Tensor(sampler.rng.integers(0, shapes["x"][0], shape), S32)
        else:
            inputs[name] = sampler.draw_tensor(shape, example.inputs[name].type)
    return inputs
