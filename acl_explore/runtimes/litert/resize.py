"""RESIZE_BILINEAR and RESIZE_NEAREST_NEIGHBOR. Both work on the codes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.intervals import ROUNDING_ERROR
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.resampling import (
    CORNERS,
    Interpolation,
    Neighbours,
    Resampled,
    build_interpolation,
    split_row_blocks,
)
from acl_explore.core.recipes.step import Step, Steps
from acl_explore.core.recipes.steps import Add, Cast, Multiply, Narrow, Round, ShiftRight, Sum
from acl_explore.core.types.dtypes import QASYMM8
from acl_explore.core.validation import Check
from acl_explore.operators.resize import build_exact_nearest, get_resize_ratio
from acl_explore.runtimes.layout_common import check_sampling_policy
from acl_explore.runtimes.litert import ARM64, OPTIMISED, REFERENCE, X86, rules
from acl_explore.runtimes.litert.common import AWAY, multiply_and_add
from acl_explore.runtimes.litert.floats import MAX_FLOAT32, build_bounded_recipe
from acl_explore.runtimes.litert.schemes import QUANTIZED, Scheme, register_model
from acl_kernels.arithmetic import Rounding, Value, multiply_add, round_float

_FRACTION_BITS = 10  # of the signed kernel's coordinates
_HALF = np.float32(0.5)


@REFERENCE.rules("resize_bilinear")
def check_bilinear(case: Case) -> Iterator[Check]:
    yield from rules.check_storable(case)
    yield rules.check_storage("x", case.dtypes[0], ("float32", "uint8", "int8", "int16"))
    yield rules.check_same_storage(case, "x")
    yield check_sampling_policy(case)


@REFERENCE.rules("resize_nearest")
def check_nearest(case: Case) -> Iterator[Check]:
    yield from rules.check_storable(case)
    yield Check("x has 8, 16 or 32 bits", case.dtypes[0].bits in (8, 16, 32), f"{case.dtypes[0]}")
    yield rules.check_same_storage(case, "x")


def _finish_recipe(case: Case, kernel: str, steps: Steps) -> Recipe:
    ignored = KnownBug("resizing works on the codes, and ignores the output's scale and offset.")
    bugs = () if case.output == case.inputs["x"].type else (ignored,)
    return Recipe(steps, case.shape, kernel, faults=bugs)


def compute_float_scale(case: Case, input_length: int, output_length: int) -> np.float32:
    numerator, denominator = get_resize_ratio(case, input_length, output_length)
    return np.float32(numerator) / np.float32(denominator)


def _list_positions(case: Case, length: int) -> np.ndarray:
    return np.arange(length, dtype=np.float32) + _HALF * case.attrs["half_pixel_centers"]


def _build_nearest_recipe(case: Case, kernel: str, indices: list[np.ndarray]) -> Recipe:
    lengths, exact = case.inputs["x"].shape[1:3], build_exact_nearest(case)
    source = Resampled(*(np.minimum(i, n - 1) for i, n in zip(indices, lengths, strict=True)))
    recipe = _finish_recipe(case, kernel, (source,))
    if np.array_equal(source.rows, exact.rows) and np.array_equal(source.columns, exact.columns):
        return recipe
    bug = KnownBug("the scale is rounded, so some outputs copy a neighbour of the nearest pixel.")
    return replace(recipe, faults=(*recipe.faults, bug))


@register_model(REFERENCE, (*QUANTIZED, Scheme.FLOAT, Scheme.INTEGER), "resize_nearest")
def build_nearest(case: Case) -> Recipe:
    rounding = AWAY if case.attrs["align_corners"] else Rounding.FLOOR
    indices = [
        round_float(_list_positions(case, m) * compute_float_scale(case, n, m), rounding)
        for n, m in zip(case.inputs["x"].shape[1:3], case.attrs["size"], strict=True)
    ]
    kernel = "reference_ops::ResizeNearestNeighbor"
    return _build_nearest_recipe(case, kernel, [axis.astype(np.intp) for axis in indices])


@register_model(OPTIMISED, (Scheme.INT8, Scheme.INTEGER), "resize_nearest")
def build_optimised_nearest(case: Case) -> Recipe:
    """For 8-bit codes without either option, the scale has 16 fraction bits and is rounded up."""
    if case.attrs["align_corners"] or case.attrs["half_pixel_centers"] or case.dtypes[0].bits != 8:
        return build_nearest(case)
    lengths = zip(case.inputs["x"].shape[1:3], case.attrs["size"], strict=True)
    indices = [np.arange(m) * ((n << 16) // m + 1) >> 16 for n, m in lengths]
    return _build_nearest_recipe(case, "optimized_ops::ResizeNearestNeighbor", indices)


def _create_neighbours(
    lower: np.ndarray, upper: np.ndarray, coordinates: np.ndarray, one: int, length: int
) -> Neighbours:
    """The lower index is clamped only at 0, and the upper one only at the end."""
    lower, upper = np.maximum(lower, 0), np.minimum(upper, length - 1)
    if lower.max() >= length:
        raise NotModelled("the scale is rounded up so far that the kernel reads beyond the image")
    fractions = coordinates - lower * one
    return Neighbours((lower.astype(np.intp), upper.astype(np.intp)), (one - fractions, fractions))


def _build_float_interpolation(case: Case, is_fused: bool) -> Interpolation:
    def find_neighbours(input_length: int, output_length: int) -> Neighbours:
        scale = compute_float_scale(case, input_length, output_length)
        shift = -_HALF * case.attrs["half_pixel_centers"]
        x = multiply_and_add(_list_positions(case, output_length), scale, shift, is_fused)
        return _create_neighbours(np.floor(x), np.ceil(x), x, 1, input_length)

    return build_interpolation(case.inputs["x"].shape, case.shape, find_neighbours)


def _build_fixed_point_bilinear(case: Case) -> Recipe:
    """The scales are rounded to 10 fraction bits, and the sum is exact."""
    one = 1 << _FRACTION_BITS

    def find_neighbours(input_length: int, output_length: int) -> Neighbours:
        numerator, denominator = get_resize_ratio(case, input_length, output_length)
        if max(input_length, output_length) >= 2**20:
            raise NotModelled(
                f"an axis of {input_length:,} to {output_length:,} can overflow int32"
            )
        scale = (one * numerator + denominator // 2) // denominator
        x = np.arange(output_length, dtype=np.int32) * scale
        x += (scale // 2 - one // 2) * case.attrs["half_pixel_centers"]
        return _create_neighbours(x // one, -(-x // one), x, one, input_length)

    interpolation = build_interpolation(case.inputs["x"].shape, case.shape, find_neighbours)
    if case.dtypes[0].bits == 16:
        interpolation = interpolation._replace(rows=interpolation.rows.convert_weights(np.int64))
    steps = *interpolation.build_weighted_sum(), ShiftRight(2 * _FRACTION_BITS, AWAY)
    kernel = "reference_ops::ResizeBilinearInteger"
    steps = split_row_blocks((*steps, Narrow(case.output.dtype.storage)), case.shape)
    return _finish_recipe(case, kernel, steps)


class RoundInRange(Round):
    """Round, without the saturation that an interpolated code does not need."""

    def apply(self, x: Value) -> Value:
        is_truncated = self.rounding is Rounding.TO_ZERO  # as the conversion does anyway
        return (x if is_truncated else round_float(x, self.rounding)).astype(self.dtype)


def _finish_uint8_bilinear(case: Case, kernel: str, total: Steps) -> Recipe:
    rounding = Add(_HALF, name="add 0.5"), RoundInRange(Rounding.TO_ZERO)
    return _finish_recipe(
        case, kernel, split_row_blocks((*total, *rounding, Narrow(np.uint8)), case.shape)
    )


@register_model(REFERENCE, QUANTIZED, "resize_bilinear")
def build_bilinear(case: Case) -> Recipe:
    """A uint8 code is multiplied in float32 by its row's weight, and then by its column's."""
    if case.output.dtype is not QASYMM8:
        return _build_fixed_point_bilinear(case)
    interpolation = _build_float_interpolation(case, is_fused=False)
    steps: Steps = ()
    for column, row in CORNERS:
        steps += (
            interpolation.read_corner(row, column),
            Multiply(interpolation.get_row_weights(row), name="weight the row"),
            Multiply(interpolation.get_column_weights(column), name="weight the column"),
            *[Sum(np.float32)] * bool(steps),
        )
    return _finish_uint8_bilinear(case, "reference_ops::ResizeBilinear", steps)


@dataclass(frozen=True, eq=False)
class WeightCorner(Step):
    """x × (row_weight × column_weight) in float32."""

    row_weight: Value
    column_weight: Value
    label = "weight the corner"

    def apply(self, x: Value) -> Value:
        return x.astype(np.float32) * (self.row_weight * self.column_weight)

    def show(self, x: str) -> str:
        return f"{x} × ({self.row_weight} × {self.column_weight})"


@dataclass(frozen=True, eq=False)
class AddWeightedCorner(Step):
    """total + x × (row_weight × column_weight) in float32, with one fused multiply-add."""

    row_weight: Value
    column_weight: Value
    arity = 2
    label = "fused multiply-add"

    def apply(self, total: Value, x: Value) -> Value:
        return multiply_add(x.astype(np.float32), self.row_weight * self.column_weight, total)

    def show(self, total: str, x: str) -> str:
        return f"{total} + {x} × ({self.row_weight} × {self.column_weight})"


def build_optimised_bilinear(case: Case, is_fused: bool) -> Recipe:
    """The uint8 kernel multiplies the two weights first. Its 8× variant gives the same codes."""
    if case.output.dtype is not QASYMM8:
        return _build_fixed_point_bilinear(case)
    interpolation = _build_float_interpolation(case, is_fused)
    steps: Steps = ()
    for row, column in (CORNERS[1], CORNERS[0], *CORNERS[2:]):
        corner = interpolation.read_corner(row, column)
        weights = interpolation.get_row_weights(row), interpolation.get_column_weights(column)
        if steps and is_fused:
            steps += corner, AddWeightedCorner(*weights)
        else:
            steps += corner, WeightCorner(*weights), *[Sum(np.float32)] * bool(steps)
    return _finish_uint8_bilinear(case, "optimized_ops::ResizeBilinearGenericSmallChannel", steps)


def build_bounded_bilinear(case: Case, kernel: str, interpolation: Interpolation) -> Recipe:
    """The bound holds for any order, and for kernels that interpolate between differences."""
    rows, columns = (axis.convert_weights(np.float64) for axis in interpolation[:2])
    total = interpolation._replace(rows=rows, columns=columns).build_weighted_sum()
    steps = split_row_blocks((*total, Cast(np.float32)), case.shape)

    def compute_error(x: np.ndarray, result: np.ndarray) -> np.ndarray:
        total = sum(interpolation.read_corner(*corner).values({"x": x}) for corner in CORNERS)
        return np.where(total < MAX_FLOAT32 / 4, 16 * ROUNDING_ERROR * total, np.inf)

    return build_bounded_recipe(case, kernel, steps, compute_error)


def build_float_bilinear(case: Case, is_fused: bool) -> Recipe:
    return build_bounded_bilinear(
        case, "ResizeBilinear", _build_float_interpolation(case, is_fused)
    )


for _runtime in X86, ARM64:
    register_model(_runtime, Scheme.INT8, "resize_bilinear")(
        partial(build_optimised_bilinear, is_fused=_runtime is ARM64)
    )
for _runtime in REFERENCE, ARM64:
    register_model(_runtime, Scheme.FLOAT, "resize_bilinear")(
        partial(build_float_bilinear, is_fused=_runtime is ARM64)
    )
