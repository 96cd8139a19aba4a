"""The description of a weighted layer that the kernels take."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from acl_kernels.windows import Windows


@dataclass(frozen=True, eq=False)
class Layer:
    """Σ (x − input_offset)(filter − weight_offset) + bias for each window, modulo 2^32.

    `filters` is (*kernel, inputs, outputs), or (*kernel, outputs) if depthwise. They and the
    input are int8 or uint8. `weight_offset` and `bias` are int64, with one value per output.

    With `saturates_pairs`, a dense layer multiplies uint8 by int8 codes (moved by 128 if their type
    differs) and saturates the sum of products 2i and 2i + 1 of each window to int16.
    """

    windows: Windows
    input_type: np.dtype
    filters: np.ndarray
    input_offset: int
    weight_offset: np.ndarray
    bias: np.ndarray
    padding_value: int
    saturates_pairs: bool = False

    def __post_init__(self) -> None:
        windows, column_count = self.windows, self.column_count
        inputs = () if self.is_depthwise else (windows.channels,)
        has_remainder = self.is_depthwise and column_count % windows.channels
        if self.filters.shape != (*windows.kernel, *inputs, column_count) or has_remainder:
            raise ValueError(f"filters of shape {self.filters.shape} do not match {windows}")

    @property
    def is_depthwise(self) -> bool:
        return self.filters.ndim == len(self.windows.kernel) + 1

    @property
    def column_count(self) -> int:
        return int(self.filters.shape[-1])

    def repeat_columns(self, count: int) -> Layer:
        """Return the layer with all of its output columns `count` times over."""
        names = "filters", "weight_offset", "bias"
        changes: dict[str, Any] = {name: np.tile(getattr(self, name), count) for name in names}
        return replace(self, **changes)

    def get_column_weights(self) -> np.ndarray:
        """Return the filters as [column, tap, channel]."""
        tap_count = math.prod(self.windows.kernel)
        return np.moveaxis(self.filters, -1, 0).reshape(self.column_count, tap_count, -1)

    def fits_int16(self, factor: int = 1) -> bool:
        """Return whether any sum of `factor` weights, each minus its offset, fits in int16."""
        return bool(factor * (255 + np.abs(self.weight_offset).max()) < 2**15)

    def get_centred_weights(self) -> np.ndarray:
        """Return `get_column_weights()` minus the offsets, if `fits_int16()`."""
        return self.get_column_weights() - self.weight_offset.astype(np.int16)[:, None, None]
