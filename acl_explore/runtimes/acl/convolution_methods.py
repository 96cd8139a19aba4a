"""CpuConv2d::get_convolution_method(). It also runs on malformed shapes, before validation."""

import math
from enum import StrEnum

from acl_explore.core.case import Case
from acl_explore.core.types.dtypes import F32, QASYMM8, QASYMM8_SIGNED, QSYMM8_PER_CHANNEL, S32
from acl_explore.core.types.shapes import Shape
from acl_explore.runtimes.acl.dimensions import get_acl_dimensions
from acl_explore.runtimes.acl.platforms import V24_11, Platform


class Method(StrEnum):
    """A ConvolutionMethod. The value is the name of its operator class."""

    GEMM = "CpuGemmConv2d"
    GEMM_CONV2D = "CpuGemmDirectConv2d"
    WINOGRAD = "CpuWinogradConv2d"


# The only entry of ACL's exception list that the general rule would not send to GEMM.
_ALEXNET_SECOND_LAYER = ((27, 27), (48, 5, 5, 128), (1, 1), ((2, 2), (2, 2)))

_WINOGRAD_TILES: dict[Shape, Shape]  # from the kernel size to the output tile size
_WINOGRAD_TILES = {(3, 3): (4, 4), (5, 5): (2, 2), (1, 3): (1, 6), (1, 5): (1, 4), (1, 7): (1, 2)}
_WINOGRAD_TILES |= {kernel[::-1]: tile[::-1] for kernel, tile in _WINOGRAD_TILES.items()}


def select_convolution_method(case: Case, platform: Platform) -> Method:
    """Return the method that ACL selects for a conv2d `case`."""
    x, weights = (get_acl_dimensions(case.inputs[name].shape) for name in ("x", "weights"))
    configuration = x[1:3], weights[:4], case.attrs["stride"], case.attrs["padding"]
    if configuration == _ALEXNET_SECOND_LAYER or case.attrs["dilation"] != (1, 1):
        return Method.GEMM
    has_matching_weights = x[0] == weights[0] and math.prod(weights[4:]) == 1
    has_direct_kernel = has_matching_weights and _supports_direct_dtypes(case, platform)
    if has_direct_kernel and case.arrays["x"].nbytes > 1e7 and weights[2] > 7:
        return Method.GEMM_CONV2D
    if x[0] < 16 or weights[1:3] == (1, 1):
        return Method.GEMM
    if get_winograd_tile(case, platform):
        return Method.WINOGRAD
    return Method.GEMM_CONV2D if has_direct_kernel else Method.GEMM


def get_winograd_tile(case: Case, platform: Platform) -> Shape:
    """Return the output tile size of the Winograd transform for `case`, or () if it has none."""
    if case.dtypes[:2] != (F32, F32) or case.attrs["stride"] != (1, 1):
        return ()
    x, weights = (get_acl_dimensions(case.inputs[name].shape) for name in ("x", "weights"))
    kernel_size = weights[2], weights[1]
    if kernel_size == (3, 3) and min(x[1:3]) <= 4 and not platform.has_sme2:
        return 2, 2
    return _WINOGRAD_TILES.get(kernel_size, ())


def _supports_direct_dtypes(case: Case, platform: Platform) -> bool:
    """Return whether CpuGemmDirectConv2d accepts the types. Mixed signs need I8MM."""
    x, weights, output = *case.dtypes[:2], case.output.dtype
    if platform.version != V24_11 and output is not x:
        return False
    if x is QASYMM8 and weights is QASYMM8_SIGNED:
        return output is S32 or platform.has_i8mm
    if x is QASYMM8:
        return weights is x and output in (QASYMM8, S32, F32)
    if x is QASYMM8_SIGNED:
        return weights in (x, QSYMM8_PER_CHANNEL)
    return x is weights is output
