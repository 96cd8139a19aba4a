"""The Source that finds the index of a maximum."""

from dataclasses import dataclass

import numpy as np

from acl_explore.core.recipes.reductions import AxisReduction
from acl_explore.core.recipes.step import Inputs
from acl_kernels.row_scans import MAX_ROW_LENGTH, find_row_maxima


@dataclass(frozen=True, eq=False)
class AxisArgMax(AxisReduction):
    """The index of the first maximum along the only axis in `axes`."""

    label = "index of the maximum"

    def values(self, inputs: Inputs) -> np.ndarray:
        (axis,), x = self.axes, self.of.values(inputs)
        if x.itemsize == 1 and axis in (-1, x.ndim - 1) and x.shape[-1] <= MAX_ROW_LENGTH:
            indices = find_row_maxima(x.reshape(-1, x.shape[-1]))
            return indices.reshape(x.shape[:-1] + (1,) * self.keep_dims)
        indices = np.asarray(x.argmax(axis))
        return np.expand_dims(indices, axis) if self.keep_dims else indices

    def show(self) -> str:
        return f"the first maximum over {self._axes_label}"
