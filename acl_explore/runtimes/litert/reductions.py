"""SUM, REDUCE_MAX and ARG_MAX."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.arg_max import AxisArgMax
from acl_explore.core.recipes.conversions import RoundX86
from acl_explore.core.recipes.intervals import ROUNDING_ERROR
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.reductions import AxisMax, AxisSum, Computed
from acl_explore.core.recipes.step import Read, Source
from acl_explore.core.recipes.steps import Cast, Narrow, Round, Subtract
from acl_explore.core.types.dtypes import F32, S32, S64
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.reductions import get_reduced_axes
from acl_explore.runtimes.layout_common import check_same_quantization
from acl_explore.runtimes.litert import ARM64, REFERENCE, X86, arm64, reference, rules, x86
from acl_explore.runtimes.litert.common import (
    AWAY,
    build_rescale,
    compute_real_multiplier,
    finish_recipe,
)
from acl_explore.runtimes.litert.floats import (
    MAX_FLOAT32,
    SMALLEST_NORMAL,
    FloatAxisMax,
    ReadFinite,
    build_bounded_recipe,
)
from acl_explore.runtimes.litert.optimised import MultiplyAddBuilder
from acl_explore.runtimes.litert.schemes import FEATURES, QUANTIZED, Scheme, register_model

_STORAGE = "float32", "uint8", "int8", "int16", "int32", "int64"


@REFERENCE.rules("reduce_sum", "reduce_max")
def check_reduction(case: Case) -> Iterator[Check]:
    yield from rules.check_storable(case)
    is_sum = case.op == "reduce_sum"
    yield rules.check_storage("x", case.dtypes[0], _STORAGE + ("float16",) * is_sum)
    yield rules.check_same_storage(case, "x")
    yield from rules.check_int16_offsets(case)
    if not is_sum and case.dtypes[0].is_quantized:
        yield check_same_quantization(case)


@REFERENCE.rules("arg_max")
def check_arg_max(case: Case) -> Iterator[Check]:
    yield from rules.check_storable(case)
    yield rules.check_storage("x", case.dtypes[0], ("float32", "uint8", "int8", "int32"))
    yield check_dtype("the output", case.output.dtype, (S32, S64))


def _reduce_axes[T: (AxisSum, AxisMax)](reduction: type[T], case: Case, terms: Source) -> T:
    return reduction(terms, get_reduced_axes(case), case.attrs["keep_dims"])


@register_model(REFERENCE, QUANTIZED, "reduce_sum")
def build_sum(case: Case) -> Recipe:
    total, term_count = reference.build_axis_sum(case)
    subtract = Subtract(np.int32(case.inputs["x"].offset * term_count), name="subtract x's offsets")
    steps = total, subtract, *build_rescale(compute_real_multiplier(case, "x"))
    return finish_recipe(case, "reference_ops::QuantizedMeanOrSum", steps)


def build_optimised_sum(
    case: Case, build_multiply_add: MultiplyAddBuilder, round_step: type[Round]
) -> Recipe:
    """The sum of the codes and that of the offsets are each rescaled in float32."""
    total, term_count = reference.build_axis_sum(case)
    factor = compute_real_multiplier(case, "x", dtype=np.float32)
    addend = np.float32(-case.inputs["x"].offset) * factor * np.float32(term_count)
    steps = total, *build_multiply_add(factor, addend), round_step(AWAY)
    return finish_recipe(case, "optimized_ops::QuantizedMeanOrSum", steps)


for _runtime, _build, _round_step in (X86, x86, RoundX86), (ARM64, arm64, Round):
    register_model(_runtime, QUANTIZED, "reduce_sum")(
        partial(
            build_optimised_sum,
            build_multiply_add=_build.build_multiply_add,
            round_step=_round_step,
        )
    )


@register_model(REFERENCE, Scheme.INTEGER, "reduce_sum")
def build_integer_sum(case: Case) -> Recipe:
    """The sum wraps around."""
    if case.output.dtype is not S32:
        raise NotModelled(f"LiteRT's reduce_sum is not modelled for {case.output.dtype}")
    return Recipe((_reduce_axes(AxisSum, case, Read("x")),), case.shape, "Sum, int32")


@register_model(REFERENCE, Scheme.FLOAT, "reduce_sum")
def build_float_sum(case: Case) -> Recipe:
    """Whatever the order of the sum, each term is rounded at most once for each other term."""
    x_shape = case.inputs["x"].shape
    term_count = math.prod(x_shape) // math.prod(case.shape)
    wide = Computed(Recipe((ReadFinite("x"), Cast(np.float64)), x_shape), name="x")

    def compute_error(x: np.ndarray, result: np.ndarray) -> np.ndarray:
        total = _reduce_axes(AxisSum, case, Read("x")).values({"x": x})
        error = np.expm1((term_count + 2) * ROUNDING_ERROR) * total
        return np.where(total < MAX_FLOAT32 / 2, error + 2 * term_count * SMALLEST_NORMAL, np.inf)

    steps = _reduce_axes(AxisSum, case, wide), Cast(np.float32)
    return build_bounded_recipe(case, "Sum", steps, compute_error)


def _read_comparable(case: Case) -> Source:
    return ReadFinite("x") if case.dtypes[0] is F32 else Read("x")


@register_model(REFERENCE, (*QUANTIZED, Scheme.INTEGER), "reduce_max")
def build_max(case: Case) -> Recipe:
    steps = _reduce_axes(AxisMax, case, Read("x")), Narrow(case.output.dtype.storage)
    return Recipe(steps, case.shape, "ReduceGeneric")


@register_model(REFERENCE, Scheme.FLOAT, "reduce_max")
def build_float_max(case: Case) -> Recipe:
    return Recipe((_reduce_axes(FloatAxisMax, case, ReadFinite("x")),), case.shape, "Max, float32")


@REFERENCE.models("arg_max", features=FEATURES)
def build_arg_max(case: Case) -> Recipe:
    """It compares the codes."""
    if case.inputs["x"].type.axis is not None or case.output.scale is not None:
        raise NotModelled("arg_max is modelled only for a per-tensor x and an output without scale")
    indices = AxisArgMax(_read_comparable(case), get_reduced_axes(case), keep_dims=False)
    return Recipe((indices, Cast(case.output.dtype.storage)), case.shape, "ArgMinMax")
