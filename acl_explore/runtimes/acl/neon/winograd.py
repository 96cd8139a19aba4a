"""The terms that CpuWinogradConv2d sums instead of the products, for its error bound.

F(m, r) computes m outputs of an r-tap filter as Aᵀ[(G g) ⊙ (Bᵀ d)], by evaluating polynomials at
m + r − 1 points. The terms cancel only in exact arithmetic, so their magnitudes bound the error.
"""

from dataclasses import replace

import numpy as np
from numpy.polynomial.polynomial import polyfromroots, polyval

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.types.shapes import Shape
from acl_explore.operators.weighted import build_windows, get_filters, get_kernel_size
from acl_explore.runtimes.float_layers import Terms
from acl_kernels.float_sums import compute_window_sums

_POINTS = (0, 1, -1, 2, -2, 3, -3)  # the last point of every transform is infinity
# Three transforms of two passes, each with 8 terms, a factor and the factor's own rounding.
_TRANSFORM_ROUNDING_COUNT = 3 * 2 * 10


def _compute_gains(output_count: int, tap_count: int) -> np.ndarray:
    """Return Σ over the points of |A| × |G| × |B| along one axis, as [output, tap, input]."""
    points = _POINTS[: output_count + tap_count - 2]
    gains = np.zeros((output_count, tap_count, len(points) + 1))
    gains[-1, -1] = np.abs(polyfromroots(points))
    exponents = np.add.outer(np.arange(output_count), np.arange(tap_count))
    for point in points:
        basis = polyfromroots([other for other in points if other != point])
        powers = float(abs(point)) ** exponents
        gains[..., :-1] += powers[..., None] * np.abs(basis / polyval(point, basis))
    return gains


def build_winograd_terms(case: Case, tile: Shape) -> Terms:
    """Return the terms of a conv2d that computes `tile` (height, width) outputs at a time."""
    if any(np.array(case.attrs["padding"])[:, 1] > get_kernel_size(case)):
        raise NotModelled("with padding wider than the kernel, Winograd reads beyond x")
    windows, weights = build_windows(case), np.abs(get_filters(case, case.arrays["weights"]))
    batch_size, height, width, channel_count = case.shape
    tile_counts = -(-height // tile[0]), -(-width // tile[1])

    def sum_magnitudes(x: np.ndarray) -> np.ndarray:
        row_gains, column_gains = map(_compute_gains, tile, windows.kernel, strict=True)
        gains = np.einsum("iay,jbx,abco->yxcijo", row_gains, column_gains, weights, optimize=True)
        tiles = replace(windows, kernel=gains.shape[:2], stride=tile, extent=tile_counts)
        sums = compute_window_sums(x, gains.reshape(*gains.shape[:3], -1), tiles)
        image = sums.reshape(batch_size, *tile_counts, *tile, channel_count).swapaxes(2, 3)
        image = image.reshape(batch_size, tile_counts[0] * tile[0], -1, channel_count)
        return image[:, :height, :width]

    return Terms(sum_magnitudes, windows.channels + 1 + _TRANSFORM_ROUNDING_COUNT)
