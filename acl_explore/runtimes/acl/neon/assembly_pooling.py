"""The kernels in arm_conv/pooling. Only the 8-bit average differs between a64, SVE and SME."""

from dataclasses import dataclass

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.functions import Limit
from acl_explore.core.recipes.quantization import (
    build_offset_subtraction,
    build_output_conversion,
    encode_multiplier,
)
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.reductions import (
    WindowMax,
    WindowSum,
    count_valid_cells,
    count_window_elements,
    get_min_window_length,
)
from acl_explore.core.recipes.step import Inputs, Read, Steps
from acl_explore.core.recipes.steps import Multiply, MultiplyHigh, Narrow, ShiftLeft, ShiftRight
from acl_explore.core.types.dtypes import F16, F32, QASYMM8, QASYMM8_SIGNED
from acl_explore.operators.pooling import build_pool_windows
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.requantization import build_vector_rescale, encode_real_multiplier
from acl_kernels.arithmetic import Rounding
from acl_kernels.assembly_sums import sum_in_fours, sum_in_tiles
from acl_kernels.windows import Windows

DTYPE_NAMES = {QASYMM8: "u8", QASYMM8_SIGNED: "s8", F16: "fp16", F32: "fp32"}
RECIPROCAL_STEP_NAME = "multiply by 1 ÷ the count"
# For counts up to 9, the kernels read 1 ÷ count from a table; for others, from a float32.
_RECIPROCAL_TABLE = {3: 0x55555556, 5: 0x66666666, 6: 0x55555556, 7: 0x49249249, 9: 0x71C71C72}
_READ_X = Read("x")


@dataclass(frozen=True, eq=False)
class SumInFours(WindowSum):
    def values(self, inputs: Inputs) -> np.ndarray:
        return sum_in_fours(self.of.values(inputs), self.windows)

    def show(self) -> str:
        return f"{super().show()}, four elements at a time"


@dataclass(frozen=True, eq=False)
class SumInTiles(WindowSum):
    def values(self, inputs: Inputs) -> np.ndarray:
        return sum_in_tiles(self.of.values(inputs), self.windows)

    def show(self) -> str:
        return f"{super().show()}, sharing partial sums within its 2×2 tile"


def counts_padding(case: Case) -> bool:
    """Return whether a pool2d has padding that it does not exclude."""
    return not case.attrs["exclude_padding"] and any(map(any, case.attrs["padding"]))


def build_assembly_pooling_recipe(case: Case, platform: Platform) -> Recipe:
    """Return the recipe of a pool2d that CpuPool2dAssemblyWrapperKernel accepts."""
    windows, dtype, kind = build_pool_windows(case), case.output.dtype, case.attrs["kind"].lower()
    requantizes = case.inputs["x"].type != case.output
    is_copy = windows.kernel == (1, 1) and not requantizes
    if get_min_window_length(windows) < int(is_copy):
        raise NotModelled(
            "ACL accepts padding that is wider than the window, or around a 1×1 window, but its "
            "assembly kernels then read outside the tensor, or crash"
        )
    name = DTYPE_NAMES[dtype] + "q" * requantizes
    if is_copy:
        source = WindowMax(_READ_X, windows, name="the window's only element")
        return Recipe((source,), case.shape, f"cpp_{name}_nhwc_1x1_stride_any_depthfirst")

    tiled_size = (2, 2) if kind == "max" else (3, 3) if dtype.is_float else None
    is_tiled = windows.kernel == tiled_size and windows.stride == (1, 1) and not requantizes
    needs_sve2 = dtype.is_quantized and (requantizes or kind == "avg")
    has_sve_kernel = platform.has_sve2 if needs_sve2 else platform.sve_bits > 0
    prefix = "sme" if platform.has_sme2 else "sve" if has_sve_kernel else "a64"
    variant = "{}x{}_s1_output2x2".format(*windows.kernel) if is_tiled else "generic"
    kernel = f"{prefix}_{name}_nhwc_{kind}_{variant}_depthfirst"
    if kind == "avg":
        return _build_average_recipe(case, platform, is_tiled, kernel)
    if is_tiled and dtype is F16:
        return _build_tiled_float16_maximum(case, windows, kernel)
    requantization = _build_requantization(case) if requantizes else ()
    return Recipe((WindowMax(_READ_X, windows), *requantization), case.shape, kernel)


def _build_requantization(case: Case) -> Steps:
    """Subtract x's offset, then SQRDMULH and SRSHL, both with ties up."""
    x = case.inputs["x"]
    ratio = np.float32(x.scale) / np.float32(case.output.scale)
    if np.isinf(ratio):
        raise NotModelled("x's scale ÷ the output's overflows float32")
    rescale = build_vector_rescale(*encode_real_multiplier(ratio), True, Rounding.TO_NEAREST_UP)
    _, subtract_offset = build_offset_subtraction("x", x)
    return subtract_offset, *rescale, *build_output_conversion(case.output)


def _build_average_recipe(case: Case, platform: Platform, is_tiled: bool, kernel: str) -> Recipe:
    dtype, windows = case.output.dtype, build_pool_windows(case)
    counts = count_window_elements(windows, case.attrs["exclude_padding"])
    if dtype.is_float:
        reciprocal = (1 / counts.astype(np.float32)).astype(dtype.storage)
        total = (SumInTiles if is_tiled else SumInFours)(_READ_X, windows)
        return Recipe((total, Multiply(reciprocal, name=RECIPROCAL_STEP_NAME)), case.shape, kernel)
    if case.inputs["x"].type != case.output:
        raise NotModelled("x's scale ÷ the output's overflows float32")
    # The SVE2 and SME kernels encode SQRDMULH, although their comments say SQDMULH, as in a64.
    rounding = Rounding.TO_NEAREST_UP if platform.has_sve2 else Rounding.FLOOR
    division = _build_fixed_point_division(counts, rounding)
    steps = WindowSum(_READ_X, windows), *division, Narrow(dtype.storage)
    bug = KnownBug("padding counts as the code 0, not as the offset, which is the real zero.")
    bugs = (bug,) if counts_padding(case) and case.output.offset else ()
    return Recipe(steps, case.shape, kernel, faults=bugs)


def _build_tiled_float16_maximum(case: Case, windows: Windows, kernel: str) -> Recipe:
    """The padding value comes from std::numeric_limits, which GCC does not define for __fp16."""
    valid_counts = np.minimum.outer(count_valid_cells(windows, 0), count_valid_cells(windows, 1))
    lower_bounds = np.where(valid_counts[:, :, None] < 2, 0, -np.inf).astype(np.float16)
    maximum = WindowMax(_READ_X, windows)
    steps = maximum, Limit(lower_bounds, np.float16(np.inf), name="padding counts as 0")
    bug = KnownBug(
        "for F16, padding counts as 0, so a window that includes it has no negative maximum.",
        lambda inputs: (maximum.values(inputs) < lower_bounds).any(),
    )
    return Recipe(steps, case.shape, kernel, faults=(bug,))


def _build_fixed_point_division(counts: np.ndarray, product_rounding: Rounding) -> Steps:
    """A high multiply, then SRSHL. For a count of 1, ACL copies; these steps double and halve."""
    multiplier, exponent = encode_multiplier(1 / np.maximum(counts, 1).astype(np.float32))
    for count, table_entry in _RECIPROCAL_TABLE.items():
        multiplier = np.where(counts == count, np.int32(table_entry), multiplier)[()]
    left_shift = (ShiftLeft(np.maximum(exponent, 0)),) if np.any(exponent > 0) else ()
    return (
        *left_shift,
        MultiplyHigh(multiplier, product_rounding, name=RECIPROCAL_STEP_NAME),
        ShiftRight(np.maximum(-exponent, 0), Rounding.TO_NEAREST_UP),
    )
