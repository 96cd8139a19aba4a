"""The resizing that ACL's kernels and its reference share, with BorderMode::REPLICATE."""

from collections.abc import Callable
from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.resampling import CORNERS, Neighbours, Resampled, build_interpolation
from acl_explore.core.recipes.step import Steps
from acl_explore.core.recipes.steps import AddProduct, Multiply
from acl_explore.operators.resize import get_resize_ratio
from acl_kernels.arithmetic import Rounding, multiply_add, round_float

type Term = tuple[Steps, np.ndarray]  # the steps that read one corner, and its float32 weights
type CoordinateFunction = Callable[[np.ndarray, np.float32, np.float32], np.ndarray]


def _get_axis_terms(
    case: Case, input_length: int, output_length: int
) -> tuple[np.ndarray, np.float32, np.float32]:
    """Return the output indices, the scale and the sampling offset of one axis, in float32."""
    numerator, denominator = map(np.float32, get_resize_ratio(case, input_length, output_length))
    sampling_offset = np.float32(case.attrs["half_pixel_centers"] / 2)
    return np.arange(output_length, dtype=np.float32), numerator / denominator, sampling_offset


def build_nearest_source(case: Case, replicates_border: bool) -> Resampled:
    """Return the source of a resize_nearest. Only the reference clamps its indices."""
    rounding = Rounding.TO_NEAREST_AWAY if case.attrs["align_corners"] else Rounding.FLOOR

    def compute_indices(input_length: int, output_length: int) -> np.ndarray:
        positions, scale, offset = _get_axis_terms(case, input_length, output_length)
        indices = round_float((positions + offset) * scale, rounding).astype(np.intp)
        if indices[-1] >= input_length and not replicates_border:
            raise NotModelled(f"at {output_length} outputs, rounding makes ACL read beyond x")
        return np.asarray(np.minimum(indices, input_length - 1))

    return Resampled(
        *map(compute_indices, case.inputs["x"].shape[1:3], case.shape[1:3], strict=True)
    )


def compute_coordinates(positions: np.ndarray, scale: np.float32, offset: np.float32) -> np.ndarray:
    """Return (position + offset) × scale − offset, with the last two operations fused."""
    return np.asarray(multiply_add(positions + offset, scale, -offset))


def build_bilinear_terms(
    case: Case,
    conversion: Steps = (),
    coordinate_function: CoordinateFunction = compute_coordinates,
) -> list[Term]:
    """Return a term for each of the four corners. `conversion` follows each read."""

    def find_neighbours(input_length: int, output_length: int) -> Neighbours:
        coordinates = coordinate_function(*_get_axis_terms(case, input_length, output_length))
        lower = np.floor(coordinates)
        fractions = coordinates - lower
        clamp_indices = partial(np.clip, min=0, max=input_length - 1)
        indices = lower.astype(np.intp)
        return Neighbours(
            (clamp_indices(indices), clamp_indices(indices + 1)), (1 - fractions, fractions)
        )

    grid = build_interpolation(case.inputs["x"].shape, case.shape, find_neighbours)
    return [
        (
            (grid.read_corner(row, column), *conversion),
            grid.get_row_weights(row) * grid.columns.weights[column][:, None],
        )
        for row, column in CORNERS
    ]


def build_fused_sum(terms: list[Term]) -> Steps:
    """Return the scalar code's sum: GCC rounds the second product, and fuses the other three."""
    first, (read, weights), *rest = terms
    steps = *read, Multiply(weights, name="weight the corner")
    for read, weights in (first, *rest):
        steps += *read, AddProduct(weights, name="add the weighted corner")
    return steps
