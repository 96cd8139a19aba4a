"""Shapes as ACL's TensorShape holds them."""

import math

from acl_explore.core.types.shapes import Shape

_DIMENSION_COUNT = 6


def get_acl_dimensions(shape: Shape) -> Shape:
    """Return `shape` innermost first, padded with ones to six dimensions."""
    return *shape[::-1], *(1,) * (_DIMENSION_COUNT - len(shape))


def get_acl_rank(shape: Shape) -> int:
    """Return num_dimensions(), which does not count leading ones."""
    return max(sum(math.prod(shape[: axis + 1]) > 1 for axis in range(len(shape))), 1)
