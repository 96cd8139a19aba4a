"""Plans a weighted layer block by block: tiles accumulate a block, and a stage requantises it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from acl_kernels import winograd
from acl_kernels.blocks import OutputStage, SumStage, get_row_size, pad_input, split_columns
from acl_kernels.broadcast import apply_formula, copy_value
from acl_kernels.layer import Layer
from acl_kernels.packing import pack_weights
from acl_kernels.planner import Calls, Planner, Pointer, enumerate_tasks, round_up
from acl_kernels.schedule import SCRATCH
from acl_kernels.stage import Formula
from acl_kernels.tile import DEPTHWISE_VECTORS, LANES

BLOCK_ROWS = 96  # a block's sums stay in the L1 cache


def convolve(
    planner: Planner, x: np.ndarray, layer: Layer, formula: Formula, parameters: Sequence[Any]
) -> np.ndarray:
    """Plan `formula(sums, *parameters)` as [pixel, column]. A parameter is scalar or per column."""
    if (x.dtype, x.size) != (layer.input_type, math.prod(layer.windows.input_shape)):
        raise ValueError(
            f"this layer was planned for x of {layer.input_type}{layer.windows.input_shape}; "
            f"got {x.dtype}{x.shape}"
        )
    if winograd.is_faster(layer) and winograd.is_exact(layer):
        return winograd.convolve(planner, x, layer, formula, parameters)
    if layer.is_depthwise and layer.column_count > layer.windows.channels:
        # With a depth multiplier, each input channel is repeated for each of its outputs.
        shape = x.size, layer.column_count // layer.windows.channels
        x = apply_formula(planner, copy_value, [x.reshape(-1, 1)], shape)
        layer = replace(layer, windows=replace(layer.windows, channels=layer.column_count))
    windows, group_size = layer.windows, _count_joined_pixels(layer)
    if group_size > 1:  # adjacent pixels are contiguous, so they become the columns of one
        parameters = [np.tile(p.ravel(), group_size) if p.size > 1 else p for p in parameters]
        layer = layer.repeat_columns(group_size)
    packed = pack_weights(layer)
    is_ready = windows.padded_shape == windows.input_shape and x.dtype == packed.input_shift.dtype
    if packed.overrun or not is_ready:
        x = pad_input(planner, x, layer, packed.input_shift)

    sums = SumStage(planner, x, windows.get_window_offsets()[::group_size], packed)
    output = OutputStage(planner, (sums.pixel_count, layer.column_count), formula, parameters)
    tops, heights = (array[:, None] for array in sums.split_rows(BLOCK_ROWS))
    block_count, groups = split_columns(layer.column_count)
    all_tasks, calls = enumerate_tasks(len(tops), block_count), list[Calls]()
    for columns in groups:
        tasks, block = all_tasks[:, columns.indices], Pointer(SCRATCH, 0, get_row_size(columns))
        calls += (
            sums.build_calls(tasks, tops, heights, columns.starts // LANES, columns.width, block),
            output.build_calls(formula, [block], tasks, tops, heights, columns),
        )
    planner.add_pass(sums.work, *calls)
    return output.out.reshape(windows.pixels, -1)


def _count_joined_pixels(layer: Layer) -> int:
    """Return how many adjacent pixels' channels best fill the vectors of a depthwise tile."""
    windows = layer.windows
    if not layer.is_depthwise or windows.stride[-1:] != (1,):
        return 1
    counts = (count for count in (1, 2, 4, 8) if windows.extent[-1] % count == 0)
    return min(counts, key=lambda n: round_up(n * windows.channels, DEPTHWISE_VECTORS * LANES) / n)
