"""The steps of the other unary and binary functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from acl_explore.core.recipes.step import Inputs, Read, Step
from acl_explore.core.recipes.steps import Combine
from acl_kernels.arithmetic import Value


class UnaryFunction(Step):
    """A NumPy function of one value, in that value's type."""

    function: ClassVar[Any]
    template: ClassVar[str]

    def apply(self, x: Value) -> Value:
        return type(self).function(x)

    def show(self, x: str) -> str:
        return self.template.format(x)


class Absolute(UnaryFunction):
    function, template, label = np.abs, "|{}|", "absolute value"


class Negate(UnaryFunction):
    function, template, label = np.negative, "−({})", "negate"


class SquareRoot(UnaryFunction):
    function, template, label = np.sqrt, "√{}", "square root"


class Square(UnaryFunction):
    function, template, label = (lambda x: x * x), "{0} × {0}", "square"


class Floor(UnaryFunction):
    function, template, label = np.floor, "⌊{}⌋", "floor"


class Maximum(Combine):
    """a > b ? a : b."""

    label = "maximum"

    def apply(self, a: Value, b: Value) -> Value:
        return np.where(a > b, a, b)

    def show(self, a: str, b: str) -> str:
        return f"max({a}, {b})"


class Minimum(Combine):
    """a < b ? a : b."""

    label = "minimum"

    def apply(self, a: Value, b: Value) -> Value:
        return np.where(a < b, a, b)

    def show(self, a: str, b: str) -> str:
        return f"min({a}, {b})"


@dataclass(frozen=True, eq=False)
class SelectBySign(Step):
    """The first of two values where a third is positive (or zero, if `includes_zero`)."""

    includes_zero: bool = True
    arity = 3
    label = "select by sign"

    def apply(self, positive: Value, negative: Value, x: Value) -> Value:
        return np.where(x >= 0 if self.includes_zero else x > 0, positive, negative)

    def show(self, positive: str, negative: str, x: str) -> str:
        return f"{positive} if {x} {'≥' if self.includes_zero else '>'} 0, else {negative}"


@dataclass(frozen=True, eq=False)
class CheckedRead(Read):
    """Reads an input after `check(codes)`, which raises for values outside a kernel's domain."""

    check: Callable[[np.ndarray], None]

    def values(self, inputs: Inputs) -> np.ndarray:
        self.check(inputs[self.input])
        return inputs[self.input]
