"""Winograd's F(2×2, 3×3) in exact integer arithmetic, on a convolution's last two spatial axes.

A 2×2 patch of outputs takes 16 products for each channel instead of 36. Along one axis, with inputs
d0..d3 and weights g0..g2:

    m0 = (d0 - d2) × 2 g0               m1 = (d1 + d2) × (g0 + g1 + g2)
    m3 = (d1 - d3) × 2 g2               m2 = (d2 - d1) × (g0 - g1 + g2)
    2 y0 = m0 + m1 + m2                 2 y1 = m1 - m2 - m3

Both factors fit in int16. The two axes give 4 × each sum, so the sums must fit in 30 bits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from acl_kernels.blocks import OutputStage, SumStage, get_row_size, pad_input, split_columns
from acl_kernels.broadcast import assign_formula
from acl_kernels.layer import Layer
from acl_kernels.memory import CACHE_LINE_SIZE
from acl_kernels.packing import pack_dense
from acl_kernels.planner import Calls, Planner, Pointer, enumerate_tasks, round_up
from acl_kernels.schedule import SCRATCH
from acl_kernels.stage import Formula
from acl_kernels.target import TARGET
from acl_kernels.tile import LANES, Product
from acl_kernels.windows import Windows

_INPUT_TERMS = (np.subtract, 0, 2), (np.add, 1, 2), (np.subtract, 2, 1), (np.subtract, 1, 3)
_OUTPUT_SIGNS = np.array([[1, 1, 1, 0], [0, 1, -1, -1]])
_BLOCK_PATCHES = 24
_MIN_PRODUCT_COUNT = 1 << 23  # a smaller layer would not repay the longer planning
_MAX_SIZE = 1 << 25  # input elements, each of which takes 14 bytes of workspace
_MIN_DEPTH = 12  # products in each of the 16 sums; with fewer, the transforms cost more


def is_faster(layer: Layer) -> bool:
    """A dot-product instruction takes bytes at four times the speed of int16 pairs."""
    w = layer.windows
    if TARGET.dot or layer.is_depthwise or layer.saturates_pairs:
        return False
    if (w.kernel[-2:], w.stride[-2:], w.dilation[-2:]) != ((3, 3), (1, 1), (1, 1)):
        return False
    if w.pixels * layer.filters.size < _MIN_PRODUCT_COUNT or math.prod(w.padded_shape) > _MAX_SIZE:
        return False
    patches, depth = _get_patch_windows(w), math.prod(w.kernel[:-2]) * w.channels
    has_enough_patches = patches.pixels >= _BLOCK_PATCHES and min(patches.extent[-2:]) > 2
    return has_enough_patches and depth >= _MIN_DEPTH


def is_exact(layer: Layer) -> bool:
    """Return whether the transformed weights fit in int16, and 4 × any sum in int32."""
    if not layer.fits_int16(factor=9):
        return False
    return bool(np.abs(layer.get_centred_weights()).sum((1, 2), np.int64).max() * 255 < 2**29)


def _get_patch_windows(w: Windows) -> Windows:
    """Return the windows over one component's transformed inputs, with a pixel for each patch."""
    patches = tuple(-(-extent // 2) for extent in w.extent[-2:])
    return replace(
        w,
        size=(*w.padded_shape[1:-3], *patches),
        kernel=(*w.kernel[:-2], 1, 1),
        before=(*(min(before, 0) for before in w.before[:-2]), 0, 0),
        extent=(*w.extent[:-2], *patches),
    )


def _transform_input(planner: Planner, x: np.ndarray, layer: Layer) -> np.ndarray:
    """Plan [component, batch, *size, channel], for the windows of `_get_patch_windows`."""
    w = layer.windows
    even_extent = *w.extent[:-2], *(round_up(extent, 2) for extent in w.extent[-2:])
    x = pad_input(planner, x, replace(layer, windows=replace(w, extent=even_extent)), np.int16(0))
    for axis in (-3, -2):
        first, count = max(-w.before[axis + 1], 0), even_extent[axis + 1]
        d = [x.swapaxes(0, axis)[first + i :][:count:2].swapaxes(0, axis) for i in range(4)]
        x = planner.allocate((4, *d[0].shape), np.int16)
        for component, (operation, i, j) in zip(x, _INPUT_TERMS, strict=True):
            assign_formula(planner, operation, (d[i], d[j]), component)
    return x.reshape(16, *x.shape[2:])  # the last axis transformed is the major one


def _transform_weights(centred: np.ndarray) -> np.ndarray:
    """Return [component, column, tap on the other axes, channel], in the order of the inputs'."""
    weights = centred.reshape(len(centred), -1, 3, 3, centred.shape[-1])
    for axis in (-3, -2):
        g0, g1, g2 = np.moveaxis(weights, axis, 0)
        weights = np.stack([2 * g0, g0 + g1 + g2, g0 - g1 + g2, 2 * g2])
    return weights.reshape(16, *weights.shape[2:])


@dataclass(frozen=True)
class _OutputTransform:
    """formula((Σ sign × component >> 2) + constant, *parameters), with operands in that order."""

    signs: tuple[int, ...]
    formula: Formula

    def __call__(self, *operands: Any) -> Any:
        constant, *parameters = operands[len(self.signs) :]
        terms = (m if sign > 0 else -m for sign, m in zip(self.signs, operands, strict=False))
        return self.formula((reduce(np.add, terms) >> 2) + constant, *parameters)


def convolve(
    planner: Planner, x: np.ndarray, layer: Layer, formula: Formula, parameters: Sequence[Any]
) -> np.ndarray:
    """Plan the same as `convolve.convolve`."""
    centred, windows = layer.get_centred_weights(), _get_patch_windows(layer.windows)
    constant = layer.bias - layer.input_offset * centred.sum((1, 2), np.int64)
    output = OutputStage(planner, (layer.windows.pixels, layer.column_count), formula, parameters)
    output.parameters.insert(0, constant.astype(np.int32))

    # The components' weights are packed side by side, as the columns of one layer.
    padding = (0, -layer.column_count % LANES), (0, 0), (0, 0)
    weights = _transform_weights(np.pad(centred, padding))
    zeros, panel_count = np.zeros(16 * weights.shape[1], np.int32), weights.shape[1] // LANES
    weights = weights.reshape(-1, *weights.shape[2:])
    packed = pack_dense(Product.SHORTS, windows, weights, zeros, zeros, np.int16(0))
    source = _transform_input(planner, x, layer)
    sums = SumStage(planner, source, windows.get_window_offsets(), packed)

    # A segment is the part of a row of patches that lies in one block.
    tops, heights = sums.split_rows(_BLOCK_PATCHES)
    (height, width), (row_count, row_length) = layer.windows.extent[-2:], windows.extent[-2:]
    segments = np.union1d(tops, np.arange(0, windows.pixels, row_length))[:, None]
    lengths = np.diff(segments, axis=0, append=windows.pixels)
    blocks = np.searchsorted(tops, segments[:, 0], "right") - 1
    plane, row, column = np.unravel_index(
        segments, (windows.pixels // (row_count * row_length), row_count, row_length)
    )

    block_count, groups = split_columns(layer.column_count)
    all_tasks, calls = enumerate_tasks(len(tops), block_count), list[Calls]()
    for columns in groups:
        tasks, row_size = all_tasks[:, columns.indices], get_row_size(columns)
        # An odd number of cache lines puts the 16 components in different cache sets.
        component_size = (heights.max() * row_size) | CACHE_LINE_SIZE
        components = np.arange(16)[:, None, None]
        calls.append(
            sums.build_calls(
                np.broadcast_to(tasks, (16, *tasks.shape)),
                tops[:, None],
                heights[:, None],
                components * panel_count + columns.starts // LANES,
                columns.width,
                Pointer(SCRATCH, components * component_size, row_size),
                source_offsets=components * source.strides[0],
            )
        )
        offsets = (segments - tops[blocks, None]) * row_size
        for i, j in product(range(2), repeat=2):
            signs = np.outer(_OUTPUT_SIGNS[j], _OUTPUT_SIGNS[i]).ravel()
            terms = [
                Pointer(SCRATCH, k * component_size + offsets, row_size) for k in signs.nonzero()[0]
            ]
            y, x_start = 2 * row + i, 2 * column + j
            counts = np.minimum(lengths, (width - x_start + 1) // 2) * (y < height)
            transform = _OutputTransform(tuple(signs[signs != 0].tolist()), formula)
            pixels = (plane * height + y) * width + x_start
            calls.append(
                output.build_calls(transform, terms, tasks[blocks], pixels, counts, columns, 2)
            )
    planner.add_pass(sums.work, *calls)
    return output.out
