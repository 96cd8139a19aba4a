"""The float approximations of NEMath.inl and SVEMath.inl, and ACL's scalar rounding, as steps."""

from dataclasses import dataclass

import numpy as np

from acl_explore.core.recipes.step import Step
from acl_explore.core.recipes.steps import Round
from acl_explore.core.text_formatting import format_number
from acl_explore.core.types.dtypes import F16, DType
from acl_explore.runtimes.acl.platforms import V24_11, Platform
from acl_kernels import arithmetic, neon_math
from acl_kernels.arithmetic import Rounding, Value


@dataclass(frozen=True, eq=False)
class VectorExp(Step):
    """The polynomial exp. SME2's softmax omits the overflow test."""

    detects_overflow: bool = True
    label = "exp"

    def apply(self, x: Value) -> Value:
        exp = (
            neon_math.exp if self.detects_overflow else neon_math.compute_exp_without_overflow_test
        )
        return exp(x.astype(np.float32)).astype(x.dtype)

    def show(self, x: str) -> str:
        return f"exp({x}), by a polynomial"


@dataclass(frozen=True, eq=False)
class VectorReciprocal(Step):
    newton_step_count: int = 2
    label = "reciprocal"

    def apply(self, x: Value) -> Value:
        return neon_math.reciprocal(x, self.newton_step_count)

    def show(self, x: str) -> str:
        refinement = "two Newton steps" if self.newton_step_count == 2 else "one Newton step"
        return f"1 ÷ {x}, by an estimate and {refinement}"


def create_vector_reciprocal(dtype: DType, platform: Platform) -> VectorReciprocal:
    """Return vinvq_f32 or vinvq_f16. The latter has one Newton step after 24.11."""
    return VectorReciprocal(1 if dtype is F16 and platform.version != V24_11 else 2)


@dataclass(frozen=True, eq=False)
class VectorRsqrt(Step):
    """vinvsqrtq and svinvsqrt: FRSQRTE and two Newton steps. 0 and infinity give NaN."""

    label = "reciprocal square root"

    def apply(self, x: Value) -> Value:
        y = _estimate_rsqrt(x.astype(np.float64)).astype(x.dtype)
        for _ in range(2):
            product = (x * y).astype(np.float32)
            residual = arithmetic.multiply_add(-product, y.astype(np.float32), np.float32(3))
            y = (residual * np.float32(0.5)).astype(x.dtype) * y
        return np.where((x > 0) & (x < np.inf), y, np.nan)

    def show(self, x: str) -> str:
        return f"1 ÷ √{x}, by an estimate and two Newton steps"


def _estimate_rsqrt(x: Value) -> Value:
    """FRSQRTE of a positive float64: its exponent's parity and 7 fraction bits give 9 bits."""
    bits = x.view(np.int64)
    exponent = (bits >> 52) - 1023
    midpoint = (((bits >> 44 & 0xFF) | 0x101) << (exponent & 1)).astype(np.float64)  # in 1/256
    estimate = np.floor(-np.floor(-np.sqrt(2.0**28 / midpoint)) * 0.5)  # in 1/512
    return estimate * ((1014 - (exponent >> 1)) << 52).view(np.float64)


@dataclass(frozen=True, eq=False)
class VectorTanh(Step):
    label = "tanh"

    def apply(self, x: Value) -> Value:
        return neon_math.compute_tanh_float16(x) if x.dtype == np.float16 else neon_math.tanh(x)

    def show(self, x: str) -> str:
        return f"tanh({x}), approximated"


class SveTanh(VectorTanh):
    def apply(self, x: Value) -> Value:
        return neon_math.compute_tanh_by_division(x)


@dataclass(frozen=True, eq=False)
class SaturateCastRound(Round):
    """saturate_cast's floor(|x| + ½). The sum is rounded to float32, so 0.49999997 gives 1."""

    rounding: Rounding = Rounding.TO_NEAREST_AWAY

    def apply(self, x: Value) -> Value:
        if self.rounding != Rounding.TO_NEAREST_AWAY:
            return super().apply(x)
        return arithmetic.to_integer(np.copysign(np.floor(np.abs(x) + 0.5), x), self.dtype)


@dataclass(frozen=True, eq=False)
class FusedProductAdd(Step):
    """a × b + addend in float32, rounded once."""

    addend: Value
    arity = 2
    label = "fused multiply-add"

    def apply(self, a: Value, b: Value) -> Value:
        return arithmetic.multiply_add(a, b, self.addend)

    def show(self, a: str, b: str) -> str:
        return f"{a} × {b} + {format_number(self.addend)}"
