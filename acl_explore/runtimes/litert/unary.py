"""Quantised LEAKY_RELU, ABS, SQRT, int8 RSQRT and NEG; CAST; and the elementwise rules."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled, Rejected
from acl_explore.core.recipes.pointwise import (
    Absolute,
    CheckedRead,
    Negate,
    SelectBySign,
    SquareRoot,
)
from acl_explore.core.recipes.quantization import (
    build_dequantization,
    build_double_rounding_rescale,
)
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Read, Step, Steps
from acl_explore.core.recipes.steps import Cast, Divide, Narrow, Round, Subtract
from acl_explore.core.recipes.tables import LookUp
from acl_explore.core.types.dtypes import F16, S8, S32, S64
from acl_explore.core.validation import Check
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.common import (
    build_rescale,
    compute_real_multiplier,
    finish_recipe,
    quantize_multiplier,
)
from acl_explore.runtimes.litert.fixed_point import compute_inverse_sqrt, multiply_fixed
from acl_explore.runtimes.litert.int16_activations import Int16LookUp
from acl_explore.runtimes.litert.rules import (
    check_int16_offsets,
    check_same_storage,
    check_storable,
)
from acl_explore.runtimes.litert.schemes import QUANTIZED, Scheme, register_model
from acl_kernels.arithmetic import Rounding, Value

# The storage types that each kernel has, besides float32.
STORAGE_TYPES = {
    "leaky_relu": ("uint8", "int8", "int16"),
    "gelu": ("uint8", "int8", "int16"),
    "absolute": ("int8", "int16", "int32"),
    "exp": ("int8", "int16"),
    "sqrt": ("int8", "int16"),
    "rsqrt": ("int8", "int16"),
    "square": (),
    "negate": ("int8", "int16", "int32", "int64"),
    "prelu": ("uint8", "int8", "int16"),
    "maximum": ("uint8", "int8", "int16", "int32", "int64"),
    "minimum": ("uint8", "int8", "int16", "int32", "int64"),
    "squared_difference": ("int8", "int32"),
    "divide": ("uint8", "int8", "int16", "int32"),
    "floor_divide": ("int8", "int16", "int32"),
}


@REFERENCE.rules(*STORAGE_TYPES)
def check_pointwise(case: Case) -> Iterator[Check]:
    yield from check_storable(case)
    if case.op != "prelu":
        yield check_same_storage(case, *case.inputs)
    storage, allowed = case.dtypes[0].storage_name, ("float32", *STORAGE_TYPES[case.op])
    if case.dtypes[0] is not F16:
        yield Check(f"the type is {' or '.join(allowed)}", storage in allowed, f"it is {storage}")
    if case.op in ("leaky_relu", "absolute", "exp", "sqrt", "rsqrt"):
        yield from check_int16_offsets(case)
    if case.op == "prelu" and not case.shape_error:
        yield Check("alpha broadcasts to x's shape", case.shape == case.inputs["x"].shape)


def read_minus_offset(case: Case, name: str) -> Steps:
    """Return steps for an input's code minus its offset, in int32 even if the offset is 0."""
    offset = np.int32(case.inputs[name].offset)
    return Read(name), Subtract(offset, name=f"subtract {name}'s offset")


def list_ignored_scales(case: Case) -> tuple[KnownBug, ...]:
    return (KnownBug(f"{case.op} works on the codes, and ignores their scales and offsets."),)


@register_model(REFERENCE, QUANTIZED, "leaky_relu")
def build_leaky_relu(case: Case) -> Recipe:
    x, alpha = read_minus_offset(case, "x"), case.attrs["alpha"]
    slope = case.inputs["x"].scale * abs(alpha) / case.output.scale
    positive = *x, *build_rescale(compute_real_multiplier(case, "x"))
    negative = *x, *build_rescale(slope), *([Negate()] if alpha < 0 else [])
    steps = *positive, *negative, *x, SelectBySign()
    return finish_recipe(case, "reference_ops::QuantizeLeakyRelu", steps)


@register_model(REFERENCE, QUANTIZED, "absolute")
def build_absolute(case: Case) -> Recipe:
    x = case.inputs["x"]
    rescale = () if x.scale == case.output.scale else build_rescale(x.scale / case.output.scale)
    steps = *read_minus_offset(case, "x"), Absolute(), *rescale
    return finish_recipe(case, "AbsEvalQuantized", steps)


@register_model(REFERENCE, Scheme.INTEGER, "absolute")
@register_model(REFERENCE, (*QUANTIZED, Scheme.INTEGER), "negate")
def build_integer_function(case: Case) -> Recipe:
    """The result wraps around."""
    if case.op == "absolute" and case.output.dtype is not S32:
        raise NotModelled(f"LiteRT's absolute is not modelled for {case.output.dtype}")
    steps = Read("x"), Negate() if case.op == "negate" else Absolute()
    bugs = list_ignored_scales(case) if case.output.dtype.is_quantized else ()
    return Recipe(steps, case.shape, f"reference_ops::{case.op}", faults=bugs)


def read_non_negative(case: Case) -> Read:
    offset, rule = case.inputs["x"].offset, f"Needs: x of a quantised {case.op} is not negative."

    def check_codes(codes: np.ndarray) -> None:
        if codes.min() < offset:
            raise Rejected("LiteRT", [f"{rule} Found: code {codes.min()}, with offset {offset}."])

    return CheckedRead("x", check_codes)


@register_model(REFERENCE, QUANTIZED, "sqrt")
def build_sqrt(case: Case) -> Recipe:
    x, scale = case.inputs["x"], np.float32(case.output.scale)
    if np.sqrt(x.scale * 2**16) / scale >= 2**30:
        raise NotModelled(f"at output scale {scale:g}, the square root overflows an int32")
    real = read_non_negative(case), *build_dequantization("x", x)[1:]
    steps = *real, SquareRoot(), Divide(scale), Round(Rounding.TO_ZERO)
    return finish_recipe(case, "SqrtEvalQuantized", steps)


def _compute_inverse_square_roots(values: np.ndarray) -> np.ndarray:
    """Return 2^20 ÷ √values, as GetInvSqrtQuantizedMultiplierExp's multiplier applied to 2^20."""
    multiplier, shift = compute_inverse_sqrt(values)
    return multiply_fixed(np.int32(2**20) >> shift, multiplier)


@register_model(REFERENCE, Scheme.INT8, "rsqrt")
def build_rsqrt(case: Case) -> Recipe:
    return build_fixed_point_rsqrt(case, read_non_negative(case))


def build_fixed_point_rsqrt(case: Case, read: Read) -> Recipe:
    """Build the recipe for an int8 or int16 x, which `read` reads."""
    x, name = case.inputs["x"], "2^20 ÷ √(x − offset)"
    codes = np.arange(2**x.dtype.bits).astype(x.dtype.storage)
    values = np.maximum(codes.astype(np.int32) - x.offset, 1)
    table = _compute_inverse_square_roots(values)
    multiplier, exponent = quantize_multiplier(1 / (np.sqrt(x.scale) * case.output.scale))
    if not -11 <= exponent <= 30:
        raise NotModelled(f"rsqrt shifts an int32 by {20 - exponent} bits")
    steps = (
        LookUp(read, table, name=name)
        if x.dtype.bits == 8
        else Int16LookUp(read, table, "five Newton iterations", name=name),
        *build_double_rounding_rescale(multiplier, exponent - np.int32(20)),
        *read_minus_offset(case, "x"),
        _SaturateAtZero(),
    )
    return finish_recipe(case, f"RsqrtEvalQuantizedInt{x.dtype.bits}", steps)


class _SaturateAtZero(Step):
    arity = 2
    label = "saturate at zero"

    def apply(self, result: Value, x: Value) -> Value:
        return np.where(x == 0, np.int32(2**30), result)

    def show(self, result: str, x: str) -> str:
        return f"{result}, or the maximum if {x} is 0"


@REFERENCE.models("cast", features=(S8, S64))
def build_cast(case: Case) -> Recipe:
    source, dtype = case.dtypes
    if F16 in case.dtypes or np.uint16 in (source.storage, dtype.storage):
        raise NotModelled(f"LiteRT's cast from {source} to {dtype} is not modelled")
    if dtype.is_float or not source.is_float:
        return Recipe((Read("x"), Cast(dtype.storage)), case.shape, "copyCast")

    def check_range(x: np.ndarray) -> None:
        if not dtype.low - 1 < float(x.min()) <= float(x.max()) < dtype.high:
            raise NotModelled(f"x has a value outside {dtype}, whose conversion is undefined")

    steps = CheckedRead("x", check_range), Round(Rounding.TO_ZERO, np.int64), Narrow(dtype.storage)
    return Recipe(steps, case.shape, "copyCast")
