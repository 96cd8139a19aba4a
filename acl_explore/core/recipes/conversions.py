"""Float-to-int32 conversions that differ from Arm's `Round` only for NaN and huge values."""

import numpy as np

from acl_explore.core.recipes.steps import Round
from acl_kernels.arithmetic import Value, get_limits, round_float

CLAMP_BOUND = 2.0**30  # exceeds every code, and leaves int32 headroom for an offset


class RoundClamped(Round):
    """Clamps before the conversion, so nothing overflows, and NaN gives the minimum.

    Kernels clamp to the range of the codes. Leaving that to Narrow gives the same code, and keeps
    the size of the overflow in the trace.
    """

    def apply(self, x: Value) -> Value:
        lower_clamped = np.where(x > -CLAMP_BOUND, x, -CLAMP_BOUND)
        return round_float(
            np.where(lower_clamped < CLAMP_BOUND, lower_clamped, CLAMP_BOUND), self.rounding
        ).astype(np.int32)


class RoundX86(Round):
    """CVTPS2DQ: NaN, and any value outside the type's range, becomes the type's minimum."""

    def apply(self, x: Value) -> Value:
        rounded, minimum = round_float(x, self.rounding), float(get_limits(np.dtype(self.dtype))[0])
        return np.where(np.abs(rounded) < -minimum, rounded, minimum).astype(self.dtype)
