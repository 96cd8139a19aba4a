"""What a quantised file reveals without its float original: weights that use few levels."""

import numpy as np

from acl_explore.core.types.tensor import Tensor

COVERED_FRACTION = 0.9
_MIN_WEIGHT_COUNT = 64


def count_used_levels(weights: Tensor) -> int:
    """Return the size of the smallest set of codes that includes 90% of the weights."""
    codes = weights.codes.ravel().astype(np.int32) - weights.dtype.low
    counts = np.sort(np.bincount(codes))[::-1]
    return int(np.searchsorted(np.cumsum(counts), COVERED_FRACTION * codes.size)) + 1


def describe_weight_levels(weights: Tensor) -> str:
    """Return a warning if 8-bit weights use at most 16 levels, otherwise ""."""
    dtype = weights.dtype
    is_8_bit = dtype.is_quantized and dtype.bits == 8 and not dtype.is_float
    if not is_8_bit or weights.data.size < _MIN_WEIGHT_COUNT:
        return ""
    if (level_count := count_used_levels(weights)) > 16:
        return ""
    return (
        f"{COVERED_FRACTION:.0%} of the weights use only {level_count} of the 256 levels; unless "
        "they are pruned or clustered, an outlier has set the scale"
    )
