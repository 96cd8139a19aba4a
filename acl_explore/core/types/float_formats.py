"""Rounding to the float formats that NumPy lacks: bfloat16, FP8 and FP4."""

import ml_dtypes
import numpy as np

from acl_explore.core.types.dtypes import DType
from acl_kernels.arithmetic import Rounding, Value, round_float

_EXPONENT_MASK = 0x7FF << 52  # of a float64


def compute_ulp(x: Value, dtype: DType) -> Value:
    """Return the spacing of `dtype` around each float64: 2^(max(exponent, minimum) − mantissa)."""
    info = ml_dtypes.finfo(dtype.storage)
    power_of_two = (x.view(np.int64) & _EXPONENT_MASK).view(np.float64)
    return np.minimum(np.maximum(power_of_two, 2.0**info.minexp), 2.0**1000) * 2.0**-info.nmant


def round_to_format(x: Value, dtype: DType, rounding: Rounding = Rounding.TO_NEAREST_EVEN) -> Value:
    """Round once to the precision of `dtype`, in float64, with no upper limit on the exponent."""
    x = x.astype(np.float64)
    ulp = compute_ulp(x, dtype)
    return round_float(x / ulp, rounding) * ulp
