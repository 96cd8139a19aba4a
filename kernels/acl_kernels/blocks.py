"""The parts of a weighted layer's plan: its padded input, and the calls for blocks of outputs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from acl_kernels.broadcast import pad_array
from acl_kernels.layer import Layer
from acl_kernels.packing import PackedWeights
from acl_kernels.planner import Calls, Planner, Pointer, round_up, split_range
from acl_kernels.schedule import ABSOLUTE
from acl_kernels.stage import (
    Access,
    Formula,
    Operand,
    compile_stage,
    get_result_type,
    get_vector_width,
)
from acl_kernels.target import TARGET
from acl_kernels.tile import DEPTHWISE_VECTORS, LANES, Product, Tile, compile_tile, select_tile_size

BLOCK_COLUMNS = 64
_STAGE_WIDTH = 32
_MIN_BLOCK_COLUMNS = 16
_INT32 = np.dtype(np.int32)


def pad_input(planner: Planner, x: np.ndarray, layer: Layer, shift: np.integer) -> np.ndarray:
    """Plan x + `shift`, in the type of `shift` and with the padding of the layer's windows."""
    fill = np.int64(layer.padding_value + int(shift)).astype(shift.dtype)
    x = x.reshape(layer.windows.input_shape)
    return pad_array(planner, x, layer.windows.padding, fill, shift)


class ColumnBlocks(NamedTuple):
    """Blocks of output columns of equal `width`, from each of `starts`."""

    indices: np.ndarray
    starts: np.ndarray
    width: int


def split_columns(column_count: int) -> tuple[int, list[ColumnBlocks]]:
    """Return the number of column blocks, and the blocks grouped by width."""
    starts, widths = split_range(column_count, BLOCK_COLUMNS, _MIN_BLOCK_COLUMNS)
    groups = (np.flatnonzero(widths == width) for width in dict.fromkeys(widths.tolist()))
    return len(starts), [ColumnBlocks(i, starts[i], int(widths[i[0]])) for i in groups]


def get_row_size(columns: ColumnBlocks) -> int:
    """Return the bytes in a row of a block's int32 sums."""
    return 4 * round_up(columns.width, DEPTHWISE_VECTORS * LANES)


class SumStage:
    """Builds the tile calls for `packed` weights, over the windows at `starts` in `source`."""

    def __init__(
        self, planner: Planner, source: np.ndarray, starts: np.ndarray, packed: PackedWeights
    ) -> None:
        self.packed, self.pixel_count = packed, len(starts)
        self.work = len(starts) * len(packed.weights) * (packed.weights.shape[1] + LANES)
        self.source, self.starts, self.steps, self.weights, self.terms = map(
            planner.locate,
            (
                source,
                starts * source.itemsize,
                packed.steps * source.itemsize,
                packed.weights,
                packed.terms,
            ),
        )
        self.row_sums = Pointer(ABSOLUTE, 0)
        if packed.has_row_sums:
            self.row_sums = planner.locate(planner.allocate((len(starts),), np.int32))
            tops, heights = self.split_rows(1 << 8)
            out, panel = self.row_sums.advance(4 * tops, 4), len(packed.weights) - 1
            calls = self.build_calls(np.arange(len(tops)), tops, heights, panel, 1, out, True)
            planner.add_pass(self.work // len(packed.weights), calls)

    def split_rows(self, block_height: int) -> tuple[np.ndarray, np.ndarray]:
        return split_range(self.pixel_count, block_height, TARGET.rows)

    def build_calls(
        self,
        tasks: np.ndarray,
        tops: np.ndarray,
        heights: np.ndarray,
        panels: Any,
        width: int,
        out: Pointer,
        is_row_sum: bool = False,
        source_offsets: Any = 0,
    ) -> Calls:
        """Return the calls for `heights` rows from `tops`, and `width` columns from `panels`."""
        packed, panel_count = self.packed, -(-width // LANES)
        if is_depthwise := packed.product == Product.DEPTHWISE:
            panel_count = round_up(panel_count, DEPTHWISE_VECTORS)
        tile = Tile(
            packed.product,
            *select_tile_size(packed.product, int(heights.flat[0]), panel_count),
            packed.words_per_step,
            packed.has_row_sums and not is_row_sum,
            is_row_sum,
        )
        panel_size = packed.weights.strides[0]
        entries = (
            self.source.advance(panels * LANES if is_depthwise else source_offsets),
            self.starts.advance(8 * tops),
            self.steps.advance(0, len(packed.steps)),
            self.weights.advance(panels * panel_size, panel_size),
            self.terms.advance(panels * packed.terms.strides[0]),
            self.row_sums.advance(4 * tops),
            out,
        )
        return Calls(compile_tile(tile), tasks, heights, panel_count, entries)


class OutputStage:
    """Builds the calls of a formula of int32 sums and `parameters`, each scalar or per column."""

    def __init__(
        self, planner: Planner, shape: tuple[int, int], formula: Formula, parameters: Sequence[Any]
    ) -> None:
        self.planner, column_count = planner, shape[1]
        self.parameters = [p.ravel() if p.size > 1 else p.flat[0] for p in parameters]
        for value in self.parameters:
            if value.ndim and len(value) != column_count:
                raise ValueError(f"a parameter has {len(value)} values for {column_count} outputs")
        dtype = get_result_type(formula, (_INT32, *(p.dtype for p in self.parameters)))
        self.out = planner.allocate(shape, dtype)

    def build_calls(
        self,
        formula: Formula,
        sums: Sequence[Pointer],
        tasks: np.ndarray,
        pixels: np.ndarray,
        heights: np.ndarray,
        columns: ColumnBlocks,
        pixel_stride: int = 1,
    ) -> Calls:
        """Return a call for each task, for `heights` output pixels from `pixels`."""
        operands, entries = [Operand(_INT32, Access.STREAM)] * len(sums), [*sums]
        for value in self.parameters:
            operands.append(
                Operand(value.dtype, Access.PER_COLUMN if value.ndim else Access.CONSTANT)
            )
            start = self.planner.locate(value)
            entries.append(start.advance(columns.starts * value.itemsize) if value.ndim else start)
        row_size, item_size = self.out.shape[1] * self.out.itemsize, self.out.itemsize
        offsets = pixels * row_size + columns.starts * item_size
        entries.append(self.planner.locate(self.out).advance(offsets, pixel_stride * row_size))
        width = get_vector_width(columns.width, _STAGE_WIDTH)
        stage = compile_stage(formula, tuple(operands), width)
        return Calls(stage, tasks, heights, columns.width, entries)
