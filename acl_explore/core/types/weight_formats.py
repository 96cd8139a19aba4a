"""ACL's fixed weight formats: the orders that its GEMM kernels read without repacking.

`OHWIo4i2` stores output channels in groups of 4 and input channels in blocks of 2, so that one
vector load fetches what one instruction multiplies. Both channel counts are padded with zeros.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from acl_explore.core import parsing

NAMES = (
    "OHWI",
    *(f"OHWIo{o}" for o in (2, 4, 8, 16, 32, 64, 128)),
    *(f"OHWIo{o}i{i}{kind}" for i in (2, 4) for o in (4, 8, 16, 32, 64) for kind in ("", "_bf16")),
    *(f"OHWIo{o}i8" for o in (2, 4, 8, 16, 32, 64)),
)


def to_bfloat16(values: ArrayLike) -> NDArray[np.float32]:
    """Round float32 values to bfloat16's 8 significant bits, ties to even (Arm's BFCVT)."""
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return np.asarray(values, np.float32).astype(ml_dtypes.bfloat16).astype(np.float32)


@dataclass(frozen=True)
class WeightFormat:
    """A fixed format, by ACL's name in any letter case: `WeightFormat("OHWIo8i4")`."""

    name: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", parsing.parse_choice("weight_format", self.name, NAMES))

    def _parse_block_size(self, letter: str) -> int:
        match = re.search(letter + r"(\d+)", self.name)
        return int(match[1]) if match else 1

    @property
    def interleave_by(self) -> int:
        """Output channels in a group."""
        return self._parse_block_size("o")

    @property
    def block_by(self) -> int:
        """Input channels in a block."""
        return self._parse_block_size("i")

    @property
    def bfloat16(self) -> bool:
        """Whether the weights are stored as bfloat16, for `fast_math`."""
        return self.name.endswith("_bf16")

    def compute_stored_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return (groups, [H, W,] blocks, interleave_by, block_by) for weights of `shape`."""
        if len(shape) < 2:
            raise ValueError(
                f"weights has shape {shape}; it should be (out, in) or (out, height, width, in)"
            )
        groups, blocks = -(-shape[0] // self.interleave_by), -(-shape[-1] // self.block_by)
        return (groups, *shape[1:-1], blocks, self.interleave_by, self.block_by)

    def sources(self, shape: tuple[int, ...]) -> NDArray[np.intp]:
        """Return each stored element's flat index in the original weights, or -1 for padding."""
        return self._apply_layout(np.arange(math.prod(shape)).reshape(shape), fill=-1)

    def reorder(self, weights: ArrayLike) -> NDArray[Any]:
        """Reorder `[out, in]` or OHWI weights into the kernel's memory layout, in C order."""
        return self._apply_layout(
            to_bfloat16(weights) if self.bfloat16 else np.asarray(weights), fill=0
        )

    def restore(self, stored: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
        """Invert `reorder`. `stored` may be flat, and `shape` is that of the original weights."""
        stored, blocked = np.asarray(stored), self.compute_stored_shape(shape)
        if stored.size != math.prod(blocked):
            raise ValueError(
                f"stored has {stored.size} elements; weights of shape {shape} "
                f"take {math.prod(blocked)} in {self.name}, padding included"
            )
        padded = np.moveaxis(stored.reshape(blocked), -2, 1).reshape(
            blocked[0] * blocked[-2], *shape[1:-1], -1
        )
        return np.ascontiguousarray(padded[: shape[0], ..., : shape[-1]])

    def _apply_layout(self, weights: NDArray[Any], fill: int) -> NDArray[Any]:
        groups, *window, blocks, group, block = self.compute_stored_shape(weights.shape)
        padded = np.full((groups * group, *window, blocks * block), fill, weights.dtype)
        padded[: weights.shape[0], ..., : weights.shape[-1]] = weights
        return np.ascontiguousarray(
            np.moveaxis(padded.reshape(groups, group, *window, blocks, block), 1, -2)
        )
