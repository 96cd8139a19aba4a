"""The arithmetic steps. A parameter's NumPy type sets the width of its step's arithmetic:
`Add(np.int32(3))` converts the value to int32 and wraps there; `Add(np.float32(3))` is a float add.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from acl_explore.core import parsing
from acl_explore.core.recipes.step import Read as Read  # so that a recipe needs only this module
from acl_explore.core.recipes.step import Step
from acl_explore.core.text_formatting import format_number
from acl_kernels import arithmetic
from acl_kernels.arithmetic import Number, Overflow, Rounding, Value


@dataclass(frozen=True, eq=False)
class Add(Step):
    amount: Value
    label = "add"

    def apply(self, x: Value) -> Value:
        return x.astype(self.amount.dtype) + self.amount

    def show(self, x: str) -> str:
        return f"{x} + {format_number(self.amount)}"


@dataclass(frozen=True, eq=False)
class Subtract(Step):
    amount: Value
    label = "subtract"

    def apply(self, x: Value) -> Value:
        return x.astype(self.amount.dtype) - self.amount

    def show(self, x: str) -> str:
        return f"{x} − {format_number(self.amount)}"


@dataclass(frozen=True, eq=False)
class Multiply(Step):
    factor: Value
    label = "multiply"

    def apply(self, x: Value) -> Value:
        return x.astype(self.factor.dtype) * self.factor

    def show(self, x: str) -> str:
        return f"{x} × {format_number(self.factor)}"


@dataclass(frozen=True, eq=False)
class Divide(Step):
    """A float division."""

    divisor: Value
    label = "divide"

    def apply(self, x: Value) -> Value:
        return x.astype(self.divisor.dtype) / self.divisor

    def show(self, x: str) -> str:
        return f"{x} ÷ {format_number(self.divisor)}"


@dataclass(frozen=True, eq=False)
class MultiplyAdd(Step):
    """x × factor + addend in float32, rounded once."""

    factor: Value
    addend: Value
    label = "fused multiply-add"

    def apply(self, x: Value) -> Value:
        return arithmetic.multiply_add(x.astype(np.float32), self.factor, self.addend)

    def show(self, x: str) -> str:
        return f"{x} × {format_number(self.factor)} + {format_number(self.addend)}"


@dataclass(frozen=True, eq=False)
class AddProduct(Step):
    """total + x × factor in float32, rounded once; x is the top of the stack."""

    factor: Value
    arity = 2
    label = "fused multiply-add"

    def apply(self, total: Value, x: Value) -> Value:
        return arithmetic.multiply_add(x.astype(np.float32), self.factor, total.astype(np.float32))

    def show(self, total: str, x: str) -> str:
        return f"{total} + {x} × {format_number(self.factor)}"


@dataclass(frozen=True, eq=False)
class Combine(Step):
    """A binary operation, computed in `dtype`."""

    dtype: Number
    operation: ClassVar[np.ufunc]
    symbol: ClassVar[str]
    arity = 2

    def apply(self, a: Value, b: Value) -> Value:
        return self.operation(a.astype(self.dtype), b.astype(self.dtype))

    def show(self, a: str, b: str) -> str:
        return f"{a} {self.symbol} {b}"


class Sum(Combine):
    operation, symbol, label = np.add, "+", "sum"


class Difference(Combine):
    operation, symbol, label = np.subtract, "−", "difference"


class Product(Combine):
    operation, symbol, label = np.multiply, "×", "product"


class Quotient(Combine):
    """A float division."""

    operation, symbol, label = np.divide, "÷", "quotient"


@dataclass(frozen=True, eq=False)
class Cast(Step):
    """C's conversion: an integer wraps, and a float goes to the nearest float."""

    dtype: Number
    label = "convert"

    def apply(self, x: Value) -> Value:
        return x.astype(self.dtype)

    def show(self, x: str) -> str:
        return f"{self.dtype.__name__}({x})"


class _RoundingStep(Step):
    def __post_init__(self) -> None:
        if not isinstance(rounding := vars(self)["rounding"], Rounding):
            vars(self)["rounding"] = parsing.parse_choice("rounding", rounding, Rounding)


@dataclass(frozen=True, eq=False)
class Round(_RoundingStep):
    """From a float to an integer of `dtype`. It saturates there, and NaN gives 0, as on Arm."""

    rounding: Rounding
    dtype: Number = np.int32
    label = "round"

    def apply(self, x: Value) -> Value:
        return arithmetic.to_integer(arithmetic.round_float(x, self.rounding), self.dtype)

    def show(self, x: str) -> str:
        return f"{x}, {self.rounding}"


@dataclass(frozen=True, eq=False)
class ShiftLeft(Step):
    """x × 2^bits, wrapping."""

    bits: Value
    label = "shift left"

    def apply(self, x: Value) -> Value:
        return x << self.bits

    def show(self, x: str) -> str:
        return f"{x} × 2^{self.bits}"


@dataclass(frozen=True, eq=False)
class ShiftRight(_RoundingStep):
    """x ÷ 2^bits, rounded. Give `bits` as a Python int if the kernel always shifts by as many."""

    bits: Value
    rounding: Rounding
    label = "shift right"

    def apply(self, x: Value) -> Value:
        return arithmetic.shift_right(x, self.bits, self.rounding)

    def show(self, x: str) -> str:
        return f"{x} ÷ 2^{self.bits}, {self.rounding}"


@dataclass(frozen=True, eq=False)
class MultiplyHigh(_RoundingStep):
    """x × multiplier ÷ 2^31, rounded, for an int32 multiplier that is not negative."""

    multiplier: Value
    rounding: Rounding = Rounding.TO_NEAREST_UP
    label = "multiply high"

    def apply(self, x: Value) -> Value:
        return arithmetic.multiply_high(x, self.multiplier, self.rounding)

    def show(self, x: str) -> str:
        return f"{x} × {self.multiplier} ÷ 2^31, {self.rounding}"


@dataclass(frozen=True, eq=False)
class Clamp(Step):
    """The bounds of a fused activation. Narrow applies the limits of the type."""

    low: Value
    high: Value
    label = "clamp"

    def apply(self, x: Value) -> Value:
        return np.minimum(np.maximum(x.astype(self.low.dtype), self.low), self.high)

    def show(self, x: str) -> str:
        return f"{x} into [{format_number(self.low)}, {format_number(self.high)}]"


@dataclass(frozen=True, eq=False)
class Narrow(Step):
    """The overflow step: into `dtype`, by saturating or wrapping."""

    dtype: Number
    overflow: Overflow = Overflow.SATURATE

    def __post_init__(self) -> None:
        if not isinstance(self.overflow, Overflow):
            vars(self)["overflow"] = parsing.parse_choice("overflow", self.overflow, Overflow)

    @property
    def title(self) -> str:
        return self.name or self.overflow.lower()

    def apply(self, x: Value) -> Value:
        return arithmetic.narrow(x, self.dtype, self.overflow)

    def show(self, x: str) -> str:
        return f"{x} into {self.dtype.__name__}"
