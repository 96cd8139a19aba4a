"""The fixed-point rescaling of the weighted layers. 24.11 rounds twice, and 53.2 rounds once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.functions import Limit
from acl_explore.core.recipes.quantization import build_double_rounding_rescale, encode_multiplier
from acl_explore.core.recipes.recipe import KnownBug
from acl_explore.core.recipes.step import Steps
from acl_explore.core.recipes.steps import MultiplyHigh, ShiftRight
from acl_explore.core.types.dtypes import S32
from acl_explore.runtimes.acl.platforms import V24_11, Platform
from acl_kernels.arithmetic import Rounding, Value

UNDEFINED_SHIFT = "a shift of 32 bits or more is undefined in C++, and this kernel's result varies"
_MODULO_SHIFT_BUG = KnownBug(
    "scalar code takes a shift of 32 bits or more modulo 32, so a multiplier below 2^-32 "
    "(or from 2^31) acts as a different multiplier."
)


@dataclass(frozen=True, eq=False)
class AddHalfAndShift(ShiftRight):
    """(x + half) >> bits. Unlike SRSHL, the addition wraps in int32."""

    half: Value = None

    def apply(self, x: Value) -> Value:
        if self.rounding != Rounding.TO_NEAREST_UP:
            return super().apply(x)
        return (x + self.half) >> self.bits


def compute_real_multiplier(case: Case) -> Any:
    """Return x's scale × the weights' ÷ the output's in float32, per tensor or per channel."""
    types = *list(case.types.values())[:2], case.output
    x_scale, weight_scales, output_scale = (np.asarray(t.scale or 1, np.float32)[()] for t in types)
    return x_scale * weight_scales / output_scale


def encode_real_multiplier(real_multiplier: Any) -> tuple[Any, Any]:
    """Return calculate_quantized_multiplier()'s (multiplier, exponent), for any exponent."""
    if not np.isfinite(real_multiplier).all():
        raise NotModelled("x's scale × the weights' ÷ the output's overflows float32")
    fraction, exponent = np.frexp(real_multiplier)
    return encode_multiplier(fraction)[0], exponent


def rounds_once(platform: Platform) -> bool:
    """Return whether the GEMM kernels and the scalar helpers truncate the multiplication."""
    return platform.version != V24_11


def build_vector_rescale(
    multiplier: Any,
    exponent: Any,
    is_single_rounding: bool,
    product_rounding: Rounding = Rounding.FLOOR,
) -> Steps:
    """Return SQRDMULH and a shift with ties away from zero, or SQDMULH and SRSHL (ties up).

    A shift of 32 bits or more, in either direction, gives zero. `product_rounding` is for the
    kernels that combine SQRDMULH with a plain SRSHL.
    """
    is_in_range = np.abs(exponent) < 32
    multiplier, exponent = multiplier * is_in_range, exponent * is_in_range
    ties = Rounding.TO_NEAREST_UP if is_single_rounding else Rounding.TO_NEAREST_AWAY
    *steps, product, right_shift = build_double_rounding_rescale(multiplier, exponent, ties)
    if is_single_rounding:
        product = MultiplyHigh(multiplier, product_rounding)
    if np.any(is_minimum := multiplier == S32.low):  # (−2^31)² is the only product that saturates
        low = (S32.low + is_minimum.astype(np.int32))[()]
        steps.append(Limit(low, np.int32(S32.high), name="saturate the product"))
    return *steps, product, right_shift


def build_scalar_rescale(
    multiplier: Any,
    exponent: Any,
    is_single_rounding: bool,
    product_rounding: Rounding = Rounding.FLOOR,
) -> Steps:
    """Return the same in C++, where arm64 uses only the low five bits of a shift count."""
    wrapped_exponent = np.fmod(exponent, 32)
    steps = build_vector_rescale(multiplier, wrapped_exponent, is_single_rounding, product_rounding)
    if not is_single_rounding:
        return steps
    half = np.where(exponent < 0, np.int32(1) << (-exponent - 1) % 32, 0).astype(np.int32)[()]
    bits = np.maximum(-wrapped_exponent, 0)
    return *steps[:-1], AddHalfAndShift(bits, Rounding.TO_NEAREST_UP, half)


def find_shift_bugs(exponent: Any) -> tuple[KnownBug, ...]:
    """Return the bug of `build_scalar_rescale`, if any `exponent` triggers it."""
    return (_MODULO_SHIFT_BUG,) if np.any(np.abs(exponent) > 31) else ()
