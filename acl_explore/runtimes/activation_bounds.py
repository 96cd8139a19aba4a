"""A fused activation's range as output codes, as ACL and LiteRT compute it."""

from typing import Any

import numpy as np

from acl_explore.operators.common import ACTIVATION_RANGES
from acl_kernels.arithmetic import Rounding, round_float


def quantize_activation_bounds(activation: str | None, scale: Any, offset: Any) -> np.ndarray:
    """Return round(bound ÷ scale) + offset for both bounds, not limited to the output's dtype.

    The division is in float32, ties round away from zero, and the result is a float64 pair.
    """
    quotients = np.array(ACTIVATION_RANGES[activation], np.float32) / np.float32(scale)
    return round_float(quotients, Rounding.TO_NEAREST_AWAY).astype(np.float64) + offset
