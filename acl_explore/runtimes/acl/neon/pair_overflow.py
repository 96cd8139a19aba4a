"""The bug of a64_gemm_s8_4x4, the int8 GEMM kernel for CPUs without dot products.

It adds products k and k + 8 of every 16 in an int16. Only (−128)² + (−128)² overflows, and each
such pair makes the sum 65,536 too low.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.matrix_product import BatchedAccumulate, orient_matrices
from acl_explore.core.recipes.recipe import KnownBug
from acl_explore.core.recipes.step import Inputs, Source, Steps
from acl_explore.core.recipes.steps import Sum
from acl_explore.runtimes.acl.platforms import Platform
from acl_kernels.arithmetic import get_limits

_MAX_GATHERED_ELEMENTS = 1 << 20

type StepsAndBugs = tuple[Steps, tuple[KnownBug, ...]]


@dataclass(frozen=True, eq=False)
class PairOverflowError(Source):
    """The error in each of `sums`."""

    sums: Accumulate
    first_indices: np.ndarray  # each k for which some channel's weights k and k + 8 are −128
    channel_mask: np.ndarray  # [*batch, pair, output channel]: 1.0 for those channels
    prepare: Callable[[np.ndarray], np.ndarray] = np.asarray  # from the input to that of `sums`
    label = "16-bit pair overflow"

    def values(self, inputs: Inputs) -> np.ndarray:
        sums, x = self.sums, self.prepare(inputs[self.sums.input])
        indices = self.first_indices + np.array([[0], [8]])
        if isinstance(sums, BatchedAccumulate):
            is_minimum = orient_matrices(x, sums.transposes_input)[..., indices] == -128
            counts = is_minimum.all(axis=-2) @ self.channel_mask
        else:
            counts = self._count_pairs_in_windows(x, indices)
        return np.asarray(counts.astype(np.int32) * np.int32(-65536)).reshape(sums.shape)

    def _count_pairs_in_windows(self, x: np.ndarray, indices: np.ndarray) -> np.ndarray:
        sums, windows = self.sums, self.sums.windows
        min_code = get_limits(np.dtype(sums.input_type))[0]  # a uint8 x is shifted by −128
        padding_code = sums.input_offset if sums.padding_value is None else sums.padding_value
        padding_row = np.full(windows.channels, padding_code == min_code)  # its pixel index is −1
        is_minimum = np.vstack([x.reshape(-1, windows.channels) == min_code, padding_row])
        taps, channels = np.divmod(indices, windows.channels)
        block_count = min(-(-windows.pixels * taps.size // _MAX_GATHERED_ELEMENTS), windows.pixels)
        counts = [
            is_minimum[windows.get_input_pixels(pixels)[:, taps], channels].all(axis=1)
            @ self.channel_mask
            for pixels in np.array_split(np.arange(windows.pixels), block_count)
        ]
        return np.concatenate(counts)

    def show(self) -> str:
        return "−65536 for each pair of products (−128)² + (−128)²"


def find_pair_overflow(
    sums: Accumulate, platform: Platform, row_count: int, is_split_by_tap: bool = False
) -> PairOverflowError | None:
    """Return the error, or None if the kernel or the weights rule it out.

    Parameters
    ----------
    sums : Accumulate
    platform : Platform
    row_count : int
        The GEMM's M, by which Cortex-A53 selects a 16-bit kernel that does not overflow.
    is_split_by_tap : bool
        Whether each kernel tap starts a new block of 16 products, as in CpuGemmDirectConv2d.
    """
    uses_wide_kernel = platform.cpu == "cortex-a53" and (row_count > 28 or row_count % 8 > 4)
    if platform.has_dot_product or uses_wide_kernel or sums.filters.dtype != np.int8:
        return None
    is_minimum = sums.filters == -128
    if not isinstance(sums, BatchedAccumulate):
        is_minimum = is_minimum.reshape(sums.depth, -1)
    section_length = sums.windows.channels if is_split_by_tap else sums.depth
    positions = np.arange(max(sums.depth - 8, 0)) % section_length
    is_first = (positions % 16 < 8) & (positions + 8 < section_length)
    is_pair = is_minimum[..., :-8, :] & is_minimum[..., 8:, :] & is_first[:, None]
    first_indices = np.unique(np.nonzero(is_pair)[-2])
    if not first_indices.size:
        return None
    return PairOverflowError(sums, first_indices, is_pair[..., first_indices, :].astype(np.float32))


def add_pair_overflow(sums: Accumulate, error: PairOverflowError | None) -> StepsAndBugs:
    """Return the steps of `sums` plus `error`, and the bug that reports it."""
    if error is None:
        return (sums,), ()
    bug = KnownBug(
        "without the dot-product extension, pairs of int8 products are added in 16 bits, and "
        "(−128)² + (−128)² wraps. Weights within ±127 avoid this.",
        lambda inputs: error.values(inputs).any(),
    )
    return (sums, error, Sum(np.int32, name="add the overflow error")), (bug,)


def build_gemm_accumulation(
    sums: Accumulate, platform: Platform, row_count: int, is_split_by_tap: bool = False
) -> StepsAndBugs:
    """Return `sums` as a GEMM kernel computes them. See `find_pair_overflow`."""
    return add_pair_overflow(sums, find_pair_overflow(sums, platform, row_count, is_split_by_tap))
