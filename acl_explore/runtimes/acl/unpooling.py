"""The scatter of max_unpool, which ACL's kernel and its reference share."""

import math
from dataclasses import dataclass

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.step import Detail, Inputs, Source
from acl_explore.core.types.shapes import Shape
from acl_explore.operators.pooling import scatter_to_indices


@dataclass(frozen=True, eq=False)
class Unpooled(Source):
    """The last value that `indices` scatters to this element, or zero if there is none.

    With `clamps_indices`, an index outside the image, read as a uint32, becomes the last index.
    """

    source: Source
    shape: Shape
    clamps_indices: bool = False
    label = "unpool"

    def _get_indices(self, inputs: Inputs) -> np.ndarray:
        if not self.clamps_indices:
            return inputs["indices"]
        last_index = math.prod(self.shape[1:]) - 1
        return np.minimum(inputs["indices"].view(np.uint32), last_index).view(np.int32)

    def values(self, inputs: Inputs) -> np.ndarray:
        values, indices = self.source.values(inputs), self._get_indices(inputs)
        try:
            return scatter_to_indices(values, indices, self.shape)
        except ValueError as error:
            raise NotModelled(f"ACL writes outside the output's image: {error}") from None

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        flat_index = np.ravel_multi_index(index[1:], self.shape[1:])
        matches = np.argwhere(self._get_indices(inputs)[index[0]] == flat_index).tolist()
        summary = Detail("index in the image", flat_index, f"matching indices: {len(matches)}")
        if not matches:
            return (summary,)
        input_index = (index[0], *matches[-1])
        value = inputs["x"][input_index]
        return summary, Detail("scattered value", value, f"x{list(input_index)}")

    def show(self) -> str:
        return "the last value scattered to this index, or 0"


def build_unpooling(case: Case, source: Source, clamps_indices: bool = False) -> Source:
    """Return the scatter of `source`. ACL does not check the output's shape."""
    if len(case.shape) != 4 or case.shape[0] != case.inferred_shape[0]:
        raise NotModelled(
            f"ACL accepts any output shape, but {case.shape} does not have one image for each of "
            f"x's {case.inferred_shape[0]}"
        )
    return Unpooled(source, case.shape, clamps_indices)
