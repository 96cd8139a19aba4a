"""ruy's Neon kernel for cores without the dot-product extension adds pairs of products in int16.

It treats every code as an int8 (a uint8 minus 128) and pairs terms k and k + 8 of each block of
16. Only (-128 × -128) + (-128 × -128) overflows, and then the sum is too small by 2^16.
"""

from dataclasses import dataclass

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import KnownBug
from acl_explore.core.recipes.step import Inputs, Source, Steps
from acl_explore.core.recipes.steps import Difference
from acl_explore.core.types.shapes import Shape
from acl_explore.operators.weighted import build_windows, get_filters
from acl_kernels.windows import Windows

_BLOCK_SIZE = 16


def find_lowest_pairs(is_lowest: np.ndarray, is_offset_lowest: bool) -> np.ndarray:
    """Return, for each row, where both codes of a pair are the lowest. The offset pads a row."""
    padding = (0, 0), (0, -is_lowest.shape[1] % _BLOCK_SIZE)
    rows = np.pad(is_lowest, padding, constant_values=is_offset_lowest)
    return rows.reshape(len(rows), -1, 2, _BLOCK_SIZE // 2).all(2).reshape(len(rows), -1)


@dataclass(frozen=True, eq=False)
class PairOverflow(Source):
    """The total that an output's sum loses."""

    windows: Windows
    weight_pairs: np.ndarray  # (output channels, pairs)
    is_offset_lowest: bool  # of x
    shape: Shape
    label = "int16 pair overflow"

    def values(self, inputs: Inputs) -> np.ndarray:
        x, row_count = inputs["x"], int(np.prod(self.shape[:-1]))
        is_lowest = x.reshape(-1, self.windows.channels) == np.iinfo(x.dtype).min
        pixels = self.windows.get_input_pixels(np.arange(row_count)).reshape(row_count, -1)
        rows = np.where(pixels[..., None] < 0, self.is_offset_lowest, is_lowest[pixels])
        pairs = find_lowest_pairs(rows.reshape(row_count, -1), self.is_offset_lowest)
        counts = pairs.astype(np.float32) @ self.weight_pairs.T.astype(np.float32)
        return (counts.astype(np.int32) << 16).reshape(self.shape)

    def show(self) -> str:
        return "2^16 × the number of pairs whose four codes are all the lowest"


def build_pair_overflow(case: Case) -> tuple[Steps, tuple[KnownBug, ...]]:
    """Return the steps that follow the exact sum, and the bug; nothing if no pair can overflow."""
    x, weights = case.inputs["x"], case.inputs["weights"]
    filters = get_filters(case, weights.codes).reshape(-1, case.shape[-1]).T
    weight_pairs = find_lowest_pairs(filters == x.dtype.low, weights.offset == x.dtype.low)
    if not weight_pairs.any():
        return (), ()
    loss = PairOverflow(build_windows(case), weight_pairs, x.offset == x.dtype.low, case.shape)
    bug = KnownBug(
        "without the dot-product extension, ruy adds two products in 16 bits, which overflows "
        "if all four codes are the lowest.",
        lambda inputs: loss.values(inputs).any(),
    )
    return (loss, Difference(np.int32)), (bug,)
