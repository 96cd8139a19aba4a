"""The other functions of one or two tensors. Several have only a float kernel."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled, Rejected
from acl_explore.core.recipes.pointwise import CheckedRead
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Inputs, Read, Step
from acl_explore.core.recipes.steps import Narrow, Round
from acl_explore.core.recipes.tables import LookUp
from acl_explore.core.types.dtypes import S32
from acl_explore.core.validation import Check
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.binary import build_quantized_squared_difference
from acl_explore.runtimes.litert.common import quantize_multiplier
from acl_explore.runtimes.litert.rules import (
    check_activation_bound,
    check_int16_offsets,
    check_same_storage,
    check_storable,
)
from acl_explore.runtimes.litert.schemes import QUANTIZED, Scheme
from acl_explore.runtimes.litert.unary import build_fixed_point_rsqrt
from acl_explore.runtimes.tflite_micro import TFLITE_MICRO
from acl_explore.runtimes.tflite_micro.common import (
    FLOAT_OR_INT8,
    UP_TO_INT16,
    UP_TO_INT32,
    check_storage,
    register_model,
    register_rules,
    require_one_storage,
    require_scheme,
    require_zero_int16_offsets,
)
from acl_kernels.arithmetic import Rounding

_STORAGE = {
    **dict.fromkeys(("exp", "sqrt", "square", "negate", "floor_divide"), ("float32",)),
    **dict.fromkeys(("leaky_relu", "prelu", "absolute", "rsqrt"), UP_TO_INT16),
    **dict.fromkeys(("maximum", "minimum"), (*UP_TO_INT32, "int64")),
    "divide": (*FLOAT_OR_INT8, "int32"),
    "squared_difference": UP_TO_INT32,
}
_UNCHECKED_TYPE_OPS = "negate", "prelu", "maximum", "minimum", "squared_difference"


@register_rules(*_STORAGE)
def check_pointwise(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    if case.op in ("maximum", "minimum"):  # the kernel is selected by the output's type
        yield check_storage("the output", case.output.dtype, _STORAGE[case.op])
    else:
        yield check_storage(next(iter(case.inputs)), case.dtypes[0], _STORAGE[case.op])
    if case.op not in _UNCHECKED_TYPE_OPS:
        yield check_same_storage(case, *case.inputs)
    if case.op in ("absolute", "rsqrt", "squared_difference"):
        yield from check_int16_offsets(case)
    if case.op == "divide":
        yield from check_activation_bound(case)
    if case.op == "prelu" and case.output.dtype.storage is np.int16:
        yield check_storage("alpha", case.inputs["alpha"].dtype, ("int8",))


@register_model(
    *("exp", "sqrt", "square", "negate", "leaky_relu", "prelu", "absolute", "maximum", "minimum")
)
def build_inherited(case: Case) -> Recipe:
    if case.op != "prelu":
        require_one_storage(case)
    elif case.shape != case.inputs["x"].shape or len(case.shape) > 4:
        raise NotModelled("prelu is modelled only for an output of x's shape, up to 4 dimensions")
    require_zero_int16_offsets(case)
    return REFERENCE.build_unchecked_recipe(case)


@register_model("rsqrt")
def build_rsqrt(case: Case) -> Recipe:
    """The int16 kernel has the arithmetic of the int8 one, not LiteRT's interpolated table."""
    if require_scheme(case, Scheme.FLOAT, *QUANTIZED) is Scheme.FLOAT:
        return REFERENCE.build_unchecked_recipe(case)
    offset = case.inputs["x"].offset

    def check_codes(codes: np.ndarray) -> None:
        if codes.min() < offset:
            check = Check("x is not negative", False, f"code {codes.min()}, with offset {offset}")
            raise Rejected(TFLITE_MICRO.name, [check.reason])

    return build_fixed_point_rsqrt(case, CheckedRead("x", check_codes))


@dataclass(frozen=True, eq=False)
class _CheckedDividend(Read):
    """Reads a, unless an int8 quotient is undefined: it then differs between x86 and Arm."""

    offsets: tuple[int, ...]  # of a and b
    exponent: int  # of the output multiplier

    def values(self, inputs: Inputs) -> np.ndarray:
        a, b = (inputs[n] - np.int32(offset) for n, offset in zip("ab", self.offsets, strict=True))
        if not b.all():
            raise NotModelled("b contains the code of zero, for which the result is undefined")
        a = np.where(b < 0, -a, a)
        headroom = 31 - np.frexp(np.where(a < 0, ~a, a))[1]
        if np.any(headroom + np.frexp(b)[1] - 1 - self.exponent > 31):
            raise NotModelled("a small quotient is shifted by 32 bits or more, which is undefined")
        return inputs["a"]


class _CheckedInt32Dividend(Read):
    def values(self, inputs: Inputs) -> np.ndarray:
        if inputs["a"].min() == S32.low and np.any((inputs["a"] == S32.low) & (inputs["b"] == -1)):
            raise NotModelled("-2^31 ÷ -1 overflows, which is undefined, and aborts on x86")
        return inputs["a"]


def _check_divisor(codes: np.ndarray) -> None:
    if not codes.all():
        raise Rejected(TFLITE_MICRO.name, [Check("no element of b is 0", False).reason])


@register_model("divide", "floor_divide")
def build_divide(case: Case) -> Recipe:
    """Unlike LiteRT's, the int8 kernel tests neither its divisor nor its shift."""

    def replace_read(step: Step) -> Step:
        if isinstance(step, LookUp):
            return replace(step, index=Read("b"))
        return replace(step, check=_check_divisor) if isinstance(step, CheckedRead) else step

    recipe = build_inherited(case).rewrite(lambda steps: map(replace_read, steps))
    if case.output.dtype is S32:
        return recipe.rewrite(lambda steps: (_CheckedInt32Dividend("a"), *steps[1:]))
    if not case.output.dtype.is_quantized:
        return recipe
    a, b = case.inputs.values()
    _, exponent = quantize_multiplier(a.scale / (b.scale * case.output.scale))
    dividend = _CheckedDividend("a", (a.offset, b.offset), int(exponent))
    return recipe.rewrite(lambda steps: (dividend, *steps[1:]))


@register_model("squared_difference")
def build_squared_difference(case: Case) -> Recipe:
    """Unlike LiteRT's, it supports int16 and an output multiplier of 1 or more."""
    require_one_storage(case)
    if require_scheme(case) not in QUANTIZED:
        return REFERENCE.build_unchecked_recipe(case)
    return build_quantized_squared_difference(case)


@register_rules("cast")
def check_cast(case: Case) -> Iterator[Check]:
    for name, type in case.types.items():
        yield check_storage(name, type.dtype, (*UP_TO_INT32, "uint32"))


@register_model("cast")
def build_cast(case: Case) -> Recipe:
    """A float saturates, and NaN gives 0."""
    source, dtype = case.dtypes
    if dtype.is_float or not source.is_float:
        return REFERENCE.build_unchecked_recipe(case)
    steps = Read("x"), Round(Rounding.TO_ZERO, np.int64), Narrow(dtype.storage)
    return Recipe(steps, case.shape, "SafeCast")
