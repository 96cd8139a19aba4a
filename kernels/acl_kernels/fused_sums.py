"""Float32 weighted sums in the order of a blocked GEMM kernel with fused multiply-adds."""

import numpy as np

from acl_kernels.blocks import SumStage, get_row_size, split_columns
from acl_kernels.packing import PackedWeights, pack_panels, pack_terms
from acl_kernels.planner import Calls, Planner, Pointer, enumerate_tasks
from acl_kernels.schedule import SCRATCH, SCRATCH_SIZE
from acl_kernels.stage import Access, Operand, compile_stage, get_vector_width
from acl_kernels.tile import LANES, Product

_BLOCK_ROWS = 48
_ADDENDS = (Operand(np.dtype(np.float32), Access.STREAM),) * 2


def sum_in_blocks(
    planner: Planner,
    source: np.ndarray,
    starts: np.ndarray,
    steps: np.ndarray,
    weights: np.ndarray,
    initial: np.ndarray,
    block_size: int,
) -> np.ndarray:
    """Plan out[r, c] = initial[c] + Σ source[starts[r] + steps[k]] × weights[k, c].

    Each block of `block_size` terms is accumulated from zero with fused multiply-adds, in the order
    of k, and then added to the output.
    """
    if source.size <= starts.max() + steps.max():
        raise ValueError(f"source has {source.size} elements, fewer than the windows read")
    column_count = weights.shape[1]
    out, zeros = planner.allocate((len(starts), column_count), np.float32), np.zeros(column_count)
    first_totals = planner.locate(initial.astype(np.float32))
    terms, all_sums = pack_terms(zeros, zeros), []
    for block in (slice(k, k + block_size) for k in range(0, len(steps), block_size)):
        panels = pack_panels(weights[block].T.astype(np.float32))
        packed = PackedWeights(Product.FLOATS, steps[block], panels, terms, np.int32(0))
        all_sums.append(SumStage(planner, source, starts, packed))

    tops, heights = (array[:, None] for array in all_sums[0].split_rows(_BLOCK_ROWS))
    block_count, groups = split_columns(column_count)
    all_tasks, calls = enumerate_tasks(len(tops), block_count), list[Calls]()
    for columns in groups:
        tasks, panel_indices = all_tasks[:, columns.indices], columns.starts // LANES
        add = compile_stage(np.add, _ADDENDS, get_vector_width(columns.width))
        # A stage's output must not alias its operands, so the totals alternate between two buffers.
        block_sums, *buffers = (
            Pointer(SCRATCH, i * SCRATCH_SIZE // 4, get_row_size(columns)) for i in range(3)
        )
        offsets = 4 * (tops * column_count + columns.starts)
        totals = [
            first_totals.advance(4 * columns.starts),
            *(buffers[i % 2] for i in range(len(all_sums) - 1)),
            planner.locate(out).advance(offsets, 4 * column_count),
        ]
        for i, sums in enumerate(all_sums):
            calls += (
                sums.build_calls(tasks, tops, heights, panel_indices, columns.width, block_sums),
                Calls(add, tasks, heights, columns.width, (totals[i], block_sums, totals[i + 1])),
            )
    planner.add_pass(sum(sums.work for sums in all_sums), *calls)
    return out
