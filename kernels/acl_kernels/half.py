"""IEEE binary16 conversions in integer arithmetic, for CPUs with no instruction for them."""

from typing import Any

import numpy as np

_REBIAS = 2.0**112  # between the exponent biases of float32 (127) and float16 (15)


def widen(x: Any) -> Any:
    """Convert float16 to float32, exactly."""
    bits = x.view(np.uint16).astype(np.uint32)
    magnitude = (bits & 0x7FFF) << 13
    finite = (magnitude.view(np.float32) * _REBIAS).view(np.uint32)
    widened = np.where(magnitude >= 0x7C00 << 13, magnitude | 0x7F800000, finite)
    return (widened | (bits & 0x8000) << 16).view(np.float32)


def narrow(x: Any) -> Any:
    """Convert any numeric type to float16, rounding once to nearest, ties to even."""
    x = x.astype(np.float64)
    magnitude = np.minimum(np.abs(x), 65536.0)  # 65536 is infinity's bit pattern
    # Adding a power of two 2^42 times as large leaves 10 fraction bits, rounded by the FPU.
    power = (np.maximum(magnitude, 2.0**-14).view(np.int64) & (0x7FF << 52)).view(np.float64)
    rounded = (magnitude + power * 2.0**42) - power * 2.0**42
    bits = (rounded / _REBIAS).astype(np.float32).view(np.int32) >> 13
    sign = (x.view(np.int64) >> 48).astype(np.int32) & 0x8000
    return (np.where(np.isnan(x), 0x7E00, bits) | sign).astype(np.uint16).view(np.float16)
