"""Step sequences that several runtimes share."""

from typing import Any

import numpy as np

from acl_explore.core.recipes.step import Read, Steps
from acl_explore.core.recipes.steps import (
    Add,
    Cast,
    Divide,
    Multiply,
    MultiplyHigh,
    Narrow,
    Round,
    ShiftLeft,
    ShiftRight,
    Subtract,
)
from acl_explore.core.types.dtypes import TensorType
from acl_explore.core.types.tensor import Tensor
from acl_kernels.arithmetic import Number, Rounding, round_float


def build_offset_subtraction(name: str, tensor: Tensor, dtype: Number = np.int32) -> Steps:
    """Return steps for an input's code minus its offset."""
    if tensor.scale is None or tensor.dtype.is_symmetric:
        return (Read(name),)
    return Read(name), Subtract(
        tensor.type.expand_offsets(tensor.shape).astype(dtype), name=f"subtract {name}'s offset"
    )


def build_dequantization(name: str, tensor: Tensor) -> Steps:
    """Return steps for an input in float32: float(code − offset) × scale."""
    if tensor.scale is None:
        return (Read(name),)
    scale = tensor.type.expand_scales(tensor.shape)
    return *build_offset_subtraction(name, tensor), Multiply(
        scale, name=f"multiply by {name}'s scale"
    )


def build_output_conversion(out: TensorType) -> Steps:
    """Return steps from a rounded integer to the output code: add the offset, and saturate."""
    if out.dtype.is_symmetric:
        return (Narrow(out.dtype.storage),)
    return Add(np.int32(out.offset), name="add the output's offset"), Narrow(out.dtype.storage)


def build_quantization_by_division(
    out: TensorType, rounding: Rounding, via: Number = np.int32, scale: Any = None
) -> Steps:
    """Return round(x ÷ scale) + offset, rounded to the type `via`. `scale` overrides `out`'s."""
    divisor = np.float32(out.scale) if scale is None else scale
    steps = Divide(divisor, name="divide by the output's scale"), Round(rounding, via)
    wraps = (Cast(np.int32),) if via is not np.int32 and out.dtype.is_symmetric else ()
    return *steps, *wraps, *build_output_conversion(out)


def encode_multiplier(real: Any) -> tuple[Any, Any]:
    """Return int32 (multiplier, exponent): real ≈ multiplier ÷ 2^31 × 2^exponent.

    The multiplier lies in [2^30, 2^31), unless `real` is below 2^-32 and both become 0. This is
    TFLite's QuantizeMultiplier, and ACL's calculate_quantized_multiplier with the shift negated.
    """
    fraction, exponent = np.frexp(np.asarray(real, np.float64))
    multiplier = round_float(fraction * 2.0**31, Rounding.TO_NEAREST_AWAY)
    carry = multiplier == 2.0**31
    multiplier, exponent = np.where(carry, 2.0**30, multiplier), exponent + carry
    is_nonzero = exponent >= -31
    return (multiplier * is_nonzero).astype(np.int32)[()], (exponent * is_nonzero).astype(np.int32)[
        ()
    ]


def build_double_rounding_rescale(
    multiplier: Any, exponent: Any, ties: Rounding = Rounding.TO_NEAREST_AWAY
) -> Steps:
    """Return gemmlowp's double rounding, in the high multiply and the shift: 5 × 0.25 gives 2."""
    left = (ShiftLeft(np.maximum(exponent, 0)),) if np.any(exponent > 0) else ()
    return *left, MultiplyHigh(multiplier), ShiftRight(np.maximum(-exponent, 0), ties)


def build_single_rounding_rescale(
    multiplier: Any, exponent: Any, ties: Rounding = Rounding.TO_NEAREST_UP
) -> Steps:
    """Return a 64-bit product and one rounding shift: 5 × 0.25 gives 1."""
    product = Multiply(multiplier.astype(np.int64), name="multiply in 64 bits")
    return product, ShiftRight(31 - exponent, ties), Cast(np.int32)
