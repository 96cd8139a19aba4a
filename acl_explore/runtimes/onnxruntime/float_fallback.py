"""The float32 kernels that run a QDQ group if the session has no quantised kernel for it.

Their weights come from DequantizeLinear, so the session neither packs nor reorders them.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.reductions import AxisSum, WindowSum, count_window_elements
from acl_explore.core.recipes.step import Context, Inputs, Read, Source, Steps
from acl_explore.core.recipes.steps import Add, Divide
from acl_explore.core.runtime import Runtime
from acl_explore.operators.pooling import build_pool_windows
from acl_explore.operators.reductions import get_reduced_axes
from acl_explore.operators.weighted import (
    GROUPS,
    build_windows,
    get_filters,
    get_group_count,
    is_depthwise,
)
from acl_explore.runtimes.onnx_reference import create_variant, float_operators
from acl_explore.runtimes.onnx_reference.float_operators import build_fused_activation
from acl_explore.runtimes.onnx_reference.qdq import FLOAT_ONLY_OPS, QLINEAR_OPS, register_qdq_models
from acl_explore.runtimes.onnxruntime import CASCADELAKE, HASWELL, TARGETS
from acl_explore.runtimes.onnxruntime.activation import FLOAT_ARM64, FLOAT_X86
from acl_explore.runtimes.onnxruntime.float_sums import Order, OrderedSum, compute_block_size
from acl_kernels import folds

# On x86, a pooling operator uses the NCHWc kernel if its channel count is a multiple of this.
_NCHWC_BLOCK_SIZES = {HASWELL: 8, CASCADELAKE: 16}
_MAX_VECTOR_POOL_SIZE, _MAX_VECTOR_POOL_WIDTH = 32, 2045


def _select_convolution_order(case: Case, is_x86: bool) -> Order | None:
    """The GEMM has one row for each filter of a group, and one column for each output pixel."""
    windows = build_windows(case)
    group_count = windows.channels if is_depthwise(case) else get_group_count(case)
    row_count, column_count = case.shape[-1] // group_count, math.prod(windows.extent)
    is_dense = not np.any(case.attrs["padding"]) and max(windows.stride) == 1
    has_full_rows = (
        is_dense and windows.channels == group_count and windows.kernel[-1] == windows.size[-1]
    )
    if has_full_rows or (row_count, windows.kernel) == (2, (7, 7)):
        return None  # it may be a transposed product, or have a kernel of its own
    if row_count == 1:
        return Order.QUADS if is_x86 else None
    return Order.LANES if column_count == 1 and is_x86 else Order.BLOCKS


def _select_product_order(case: Case, is_x86: bool) -> Order | None:
    is_transposed = not case.attrs["transposed"]  # Gemm's transB
    if math.prod(case.shape[:-1]) > 1:
        return Order.BLOCKS if case.shape[-1] > 1 else None
    if is_x86:
        return Order.LANES if is_transposed else Order.QUADS
    return Order.BLOCKS if is_transposed else None


def _build_layer_recipe(case: Case, is_x86: bool) -> Recipe:
    """Gemm starts from the bias, and Conv adds it last."""
    is_product, windows = case.op == "fully_connected", build_windows(case)
    order = (_select_product_order if is_product else _select_convolution_order)(case, is_x86)
    if order is None:
        return float_operators.build_layer_recipe(case)
    weights, bias = get_filters(case, case.arrays["weights"]), case.arrays.get("bias")
    column_count = case.shape[-1] if is_product else math.prod(windows.extent)
    block_size, initial = compute_block_size(column_count), bias if is_product else None
    steps: Steps = (OrderedSum(windows, weights, case.shape, False, order, block_size, initial),)
    if bias is not None and not is_product:
        steps += (Add(bias, name="add the bias"),)
    # Threads divide the columns, and so change the blocks.
    depends_on_threads = order is not Order.QUADS and math.prod(weights.shape[:-1]) > 128
    return Recipe(
        (*steps, *build_fused_activation(case)),
        case.shape,
        "Gemm" if is_product else "Conv",
        assumptions=("one thread",) * depends_on_threads,
    )


@dataclass(frozen=True, eq=False)
class ImageSum(AxisSum):
    """The sum over an NHWC image: four lanes, and then the remaining pixels."""

    is_x86: bool = True

    def values(self, inputs: Inputs) -> np.ndarray:
        x = self.of.values(inputs)
        pixels = x.reshape(len(x), -1, x.shape[-1])
        count = pixels.shape[1] // 4 * 4
        # NumPy adds along an outer axis in order.
        lanes = pixels[:, :count].reshape(len(x), -1, 4 * x.shape[-1]).sum(1)
        a, b, c, d = np.split(lanes, 4, axis=-1)
        total = (a + c) + (b + d) if self.is_x86 else (a + b) + (c + d)
        for index in range(count, pixels.shape[1]):
            total += pixels[:, index]
        return total[:, None, None] if self.keep_dims else total


def _build_average_recipe(case: Case, kernel: str, total: Source, counts: np.ndarray) -> Recipe:
    divide = Divide(counts.astype(np.float32), name="divide by the count")
    return Recipe((total, divide, *build_fused_activation(case)), case.shape, kernel)


def _build_global_average_recipe(case: Case, is_x86: bool) -> Recipe:
    shape = case.inputs["x"].shape
    if case.op == "mean" and (len(shape), get_reduced_axes(case)) != (4, (1, 2)):
        return float_operators.build_mean_recipe(case)
    total = ImageSum(Read("x"), (1, 2), case.attrs.get("keep_dims", True), is_x86=is_x86)
    return _build_average_recipe(case, "GlobalAveragePool", total, np.array(shape[1] * shape[2]))


def _build_pool_recipe(case: Case, target: Runtime, is_legacy: bool) -> Recipe:
    """The window is summed in row order, but before opset 19 a vector kernel sums columns first."""
    if case.attrs["kind"] == "MAX":
        return float_operators.build_pool_recipe(case)
    windows, padding = build_pool_windows(case), case.attrs["padding"]
    total, block_size = WindowSum(Read("x"), windows), _NCHWC_BLOCK_SIZES.get(target)
    if is_legacy and not (block_size and windows.channels % block_size == 0):
        if windows.kernel == windows.size and max(windows.stride) == 1 and not np.any(padding):
            return _build_global_average_recipe(case, target in _NCHWC_BLOCK_SIZES)
        if (
            windows.stride[1] <= 2
            and max(windows.kernel) <= _MAX_VECTOR_POOL_SIZE
            and windows.size[1] + sum(padding[1]) <= _MAX_VECTOR_POOL_WIDTH
        ):
            total = ColumnFirstSum(Read("x"), windows)
    counts = count_window_elements(windows, case.attrs["exclude_padding"])
    return _build_average_recipe(case, "AveragePool", total, counts)


@dataclass(frozen=True, eq=False)
class ColumnFirstSum(WindowSum):
    """The sum of the sums of the window's columns."""

    def compute(self, context: Context) -> np.ndarray:
        total = context.read(self.of)
        for windows in folds.split_window_axes(self.windows):
            total = context.call(folds.fold_windows, total, folds.add_term, windows)
        return total


def _create_fallback(target: Runtime, is_legacy: bool) -> Runtime:
    is_x86 = target in _NCHWC_BLOCK_SIZES
    kernels = Runtime("MLAS float32", base=FLOAT_X86 if is_x86 else FLOAT_ARM64, listed=False)
    layer_ops = (op for op in QLINEAR_OPS if op != "matmul")
    kernels.models(*layer_ops, features=[GROUPS])(partial(_build_layer_recipe, is_x86=is_x86))
    kernels.models("mean")(partial(_build_global_average_recipe, is_x86=is_x86))
    kernels.models("pool2d")(partial(_build_pool_recipe, target=target, is_legacy=is_legacy))
    variant = create_variant(target, "float32 fallback" + " before opset 19" * is_legacy)
    register_qdq_models(variant, kernels, (*FLOAT_ONLY_OPS, *QLINEAR_OPS, "concatenate"))
    return variant


FALLBACKS = {target: _create_fallback(target, is_legacy=False) for target in TARGETS}
LEGACY_FALLBACKS = {target: _create_fallback(target, is_legacy=True) for target in TARGETS}
