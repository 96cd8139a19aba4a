"""CpuSoftmaxKernel, along the last axis."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.functions import DivideInto, Exp, Limit
from acl_explore.core.recipes.recipe import KnownBug, Recipe, Tail
from acl_explore.core.recipes.reductions import AxisMax, AxisSum, Computed
from acl_explore.core.recipes.step import Inputs, Read, Step, Steps
from acl_explore.core.recipes.steps import Difference, Multiply, Narrow, Product, Round
from acl_explore.core.types.dtypes import QASYMM8_SIGNED
from acl_explore.core.types.shapes import format_shape
from acl_explore.core.validation import Check, check_dtype
from acl_explore.runtimes.acl.common import (
    LAYER_DTYPES,
    build_float16_cast,
    check_fp16_support,
    check_output_has_input_dtype,
)
from acl_explore.runtimes.acl.dimensions import get_acl_rank
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.activation import check_fixed_output_type
from acl_explore.runtimes.acl.neon.approximations import (
    FusedProductAdd,
    SaturateCastRound,
    VectorExp,
)
from acl_explore.runtimes.acl.neon.softmax_sme2 import (
    build_float_exponent,
    build_sme2_softmax_recipe,
)
from acl_explore.runtimes.acl.neon.vectors import get_lane_count
from acl_explore.runtimes.acl.platforms import Platform
from acl_kernels.arithmetic import Rounding


class _Path(NamedTuple):
    """The vector body or the scalar tail: its steps before the row sum, and after it."""

    exponential: Steps
    normalization: Steps


@NEON.rules("softmax")
def check_softmax(case: Case, platform: Platform) -> Iterator[Check]:
    x = case.inputs["x"]
    actual, fix = f"x has shape {format_shape(x.shape)}", "its rows as a matrix"
    yield Check("x has at most 4 dimensions", get_acl_rank(x.shape) <= 4, actual, fix)
    yield from check_fp16_support(x.dtype, platform)
    yield check_dtype("x", x.dtype, LAYER_DTYPES)
    yield check_output_has_input_dtype(case)
    yield from check_fixed_output_type(case, "softmax")


@NEON.models("softmax")
def build_softmax_recipe(case: Case, platform: Platform) -> Recipe:
    if platform.has_sme2:
        return build_sme2_softmax_recipe(case)
    if case.output.dtype.is_float:
        return _build_float_recipe(case)
    if case.output.dtype is not QASYMM8_SIGNED:
        return _build_quantized_recipe(case, "neon_qu8_softmax")
    saturation = Limit(np.int16(0), np.int16(127), name="saturate to int8")
    recipe = _build_quantized_recipe(case, "neon_qs8_softmax", saturation)
    corrected_recipe = _build_quantized_recipe(case, "")

    def is_triggered(inputs: Inputs) -> bool:
        return not np.array_equal(recipe.run(inputs), corrected_recipe.run(inputs))

    bug = KnownBug(
        "the vector body stores a code's distance from the row maximum in an int8, so a distance "
        "above 127 saturates to 127.",
        is_triggered,
    )
    return replace(recipe, faults=(bug,))


def _build_quantized_recipe(case: Case, kernel: str, *saturation: Step) -> Recipe:
    x = case.inputs["x"]
    factor = -np.float32(case.attrs["beta"]) * np.float32(x.scale)
    rescale = Multiply(factor, name="multiply by −beta × scale")
    product: Step = Product(np.float32)
    if x.dtype is QASYMM8_SIGNED:
        product = FusedProductAdd(np.float32(-128), name="product, minus 128")
    normalization = DivideInto(np.float32(256), name="256 ÷ the sum"), product
    narrow = Narrow(x.dtype.storage)
    maximum = AxisMax(Read("x"), name="row maximum")
    distance = maximum, Read("x"), Difference(np.int16, name="distance from the maximum")
    body = _Path(
        (*distance, *saturation, rescale, VectorExp()),
        (*normalization, Round(Rounding.TO_NEAREST_EVEN), narrow),
    )
    tail = _Path((*distance, rescale, Exp()), (*normalization, SaturateCastRound(), narrow))
    return _build_recipe(case, kernel, body, tail)


def _build_float_recipe(case: Case) -> Recipe:
    dtype = case.output.dtype
    normalization = DivideInto(dtype.storage(1), name="1 ÷ the sum"), Product(dtype.storage)
    body = _Path((*build_float_exponent(case, dtype.storage), VectorExp()), normalization)
    scalar_exponential = *build_float_exponent(case, np.float32), Exp(), *build_float16_cast(dtype)
    kernel = f"neon_fp{dtype.bits}_softmax"
    return _build_recipe(case, kernel, body, _Path(scalar_exponential, normalization))


def _build_recipe(case: Case, kernel: str, body: _Path, tail: _Path) -> Recipe:
    lanes = get_lane_count(case.output.dtype)
    exponentials = Recipe(body.exponential, case.shape, tail=Tail(tail.exponential, lanes))
    total = AxisSum(Computed(exponentials, name="the row's exps"), lanes=lanes, name="row sum")
    vector, scalar = ((*path.exponential, total, *path.normalization) for path in (body, tail))
    return Recipe(vector, case.shape, kernel, Tail(scalar, lanes))
