"""The expected properties of a dumped tensor, which the parsers take as input."""

import math
from dataclasses import dataclass

import numpy as np

from acl_explore.core.types.dtypes import TensorType
from acl_explore.core.types.shapes import Shape


@dataclass(frozen=True)
class TensorSpec:
    """The type and shape of the dumped tensor, and how to select it. Never its expected values."""

    storage: np.dtype | None = None
    shape: Shape | None = None
    tensor_type: TensorType | None = None
    key: str | None = None  # the name of the array, column or line label to read
    planar: bool = False  # an ACL validation log has NCHW coordinates for this NHWC tensor
    is_output: bool = True  # data labelled as an input is not this tensor

    @property
    def element_count(self) -> int | None:
        return None if self.shape is None else math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return 1 if self.storage is None else self.storage.itemsize

    @property
    def byte_count(self) -> int | None:
        return None if self.shape is None else math.prod(self.shape) * self.itemsize

    @property
    def is_integer(self) -> bool:
        return self.storage is not None and self.storage.kind in "iu"

    @property
    def is_float(self) -> bool:
        return self.storage is not None and not self.is_integer
