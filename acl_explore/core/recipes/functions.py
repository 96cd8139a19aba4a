"""The steps of activations and softmax. Each works in float32 unless it says otherwise."""

from dataclasses import dataclass

import numpy as np

from acl_explore.core.recipes.step import Step
from acl_explore.core.text_formatting import format_number
from acl_kernels import libm
from acl_kernels.arithmetic import Number, Value


@dataclass(frozen=True, eq=False)
class Exp(Step):
    """glibc's expf."""

    label = "exp"

    def apply(self, x: Value) -> Value:
        return libm.expf(x)

    def show(self, x: str) -> str:
        return f"expf({x})"


@dataclass(frozen=True, eq=False)
class Tanh(Step):
    """glibc's tanhf."""

    label = "tanh"

    def apply(self, x: Value) -> Value:
        return libm.tanhf(x)

    def show(self, x: str) -> str:
        return f"tanhf({x})"


@dataclass(frozen=True, eq=False)
class DivideInto(Step):
    """dividend ÷ x, in the dividend's type."""

    dividend: Value
    label = "reciprocal"

    def apply(self, x: Value) -> Value:
        return self.dividend / x.astype(self.dividend.dtype)

    def show(self, x: str) -> str:
        return f"{format_number(self.dividend)} ÷ {x}"


@dataclass(frozen=True, eq=False)
class Limit(Step):
    """min(high, max(low, x)) in the bounds' type: a standalone ReLU operator.

    Unlike Clamp, it is not counted as clipping. C++'s std::max turns a NaN into `low`; the
    vector instruction keeps it.
    """

    low: Value
    high: Value
    keeps_nan: bool = True
    label = "limit"

    def apply(self, x: Value) -> Value:
        x = x.astype(self.low.dtype)
        x = np.where(~(x <= self.low) if self.keeps_nan else x > self.low, x, self.low)
        return np.where(x > self.high, self.high, x)

    def show(self, x: str) -> str:
        return f"{x} into [{format_number(self.low)}, {format_number(self.high)}]"


@dataclass(frozen=True, eq=False)
class HardSwish(Step):
    """x × (relu6(x + 3) × ⅙), computed in `dtype`, except the sum, which is in `sum_dtype`."""

    dtype: Number = np.float32
    sum_dtype: Number = np.float32
    label = "hard swish"

    def apply(self, x: Value) -> Value:
        gate = np.clip(x.astype(self.sum_dtype) + 3, 0, 6).astype(self.dtype)
        return x.astype(self.dtype) * (gate * (1 / 6))

    def show(self, x: str) -> str:
        return f"{x} × (relu6({x} + 3) × ⅙)"
