"""Checks for NaN and infinity in one pass, without a temporary array."""

import numpy as np

from acl_kernels.jit import kernel
from acl_kernels.memory import as_read_only

_MIN_SIZE_TO_COMPILE = 1 << 16
_INFINITY_BITS, _MAGNITUDE_MASK = 0x7F800000, 0x7FFFFFFF


def are_all_finite(x: np.ndarray) -> bool:
    """Return `np.isfinite(x).all()`."""
    if x.size < _MIN_SIZE_TO_COMPILE or x.dtype != np.float32:
        return bool(np.isfinite(x).all())
    return bool(_find_max_magnitude(as_read_only(x.ravel().view(np.int32))) < _INFINITY_BITS)


@kernel
def _find_max_magnitude(bits: np.ndarray) -> np.int32:
    """Without the sign, float32 bit patterns are ordered as integers, with NaN above infinity."""
    maximum = np.int32(0)
    for i in range(len(bits)):
        maximum = max(maximum, np.int32(bits[i] & _MAGNITUDE_MASK))
    return maximum
