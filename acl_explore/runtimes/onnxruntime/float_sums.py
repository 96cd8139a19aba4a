"""Float32 sums in the order of MLAS's kernels, for the QDQ groups that a session does not fuse.

Quantising the result makes a difference in the last bit visible in about one code in 10^5, which
is enough to change a network's output.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, reduce

import numpy as np

from acl_explore.core.recipes.execution import PlanningContext, Runner, compile_plan
from acl_explore.core.recipes.float_sum import FloatSum, count_groups
from acl_explore.core.recipes.step import Inputs, Read
from acl_kernels.broadcast import concatenate

_LANE_COUNT = 8  # of the AVX kernels for one row, which AVX-512 processors use too


class Order(Enum):
    BLOCKS = auto()  # SGEMM: fused multiply-adds, restarting from zero in each block
    QUADS = auto()  # x86, one row: sums of four unfused products
    LANES = auto()  # x86, one row and transposed weights: eight partial sums


def compute_block_size(column_count: int) -> int:
    """Return SGEMM's block length along the sum, which grows as its panel gets narrower."""
    return 128 * 2 ** sum(column_count <= limit for limit in (64, 32, 16))


@dataclass(frozen=True, eq=False)
class OrderedSum(FloatSum):
    """`initial` + Σ window × weights in float32, over (input channel, kernel tap) in `order`."""

    order: Order = Order.BLOCKS
    block_size: int = 128
    initial: np.ndarray | None = None

    @property
    def cost_per_element(self) -> float:
        return 1 + math.prod(self.weights.shape[:-1]) // 8

    def show(self) -> str:
        return "Σ window × weights in float32" + " + bias" * (self.initial is not None)

    @cached_property
    def _grouped_weights(self) -> np.ndarray:
        """[group, (input channel, kernel tap), output channel]"""
        windows, weights = self.windows, self.weights
        is_depthwise = weights.ndim == len(windows.kernel) + 1
        group_count = windows.channels if is_depthwise else count_groups(weights, windows)
        shape = math.prod(windows.kernel), windows.channels // group_count, group_count, -1
        by_group = weights.reshape(shape).transpose(2, 1, 0, 3)
        return by_group.reshape(group_count, -1, by_group.shape[-1])

    @cached_property
    def _term_offsets(self) -> np.ndarray:
        """Each term's offset in the padded input, from the start of its group's window."""
        channels = np.arange(self.windows.channels // len(self._grouped_weights))
        return np.add.outer(channels, self.windows.get_tap_offsets()).ravel()

    @cached_property
    def _sum_blocks(self) -> Runner:
        from acl_kernels.fused_sums import sum_in_blocks  # choosing the tile starts LLVM

        starts, groups = self.windows.get_window_offsets(), self._grouped_weights
        initial = np.broadcast_to(0 if self.initial is None else self.initial, self.shape[-1])

        def plan(context: PlanningContext) -> np.ndarray:
            padded, steps, sums = context.read(Read("padded")), self._term_offsets, []
            for i, first_totals in enumerate(np.split(initial, len(groups))):
                group_starts = starts + i * self.windows.channels // len(groups)
                operands = padded, group_starts, steps, groups[i], first_totals, self.block_size
                sums.append(context.call(sum_in_blocks, *operands))
            return context.call(concatenate, -1, *sums) if len(sums) > 1 else sums[0]

        return compile_plan(plan)

    def _iterate_products(self, padded: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each term's products as [batch, *position, group, output channel]."""
        windows, weights = self.windows, self._grouped_weights
        groups = padded.reshape(*padded.shape[:-1], len(weights), -1)
        for term, (channel, *tap) in enumerate(np.ndindex(groups.shape[-1], *windows.kernel)):
            yield windows.view_tap(groups, tuple(tap))[..., channel, None] * weights[:, term]

    def _sum_quads(self, padded: np.ndarray) -> np.ndarray:
        depth, products = len(self._term_offsets), self._iterate_products(padded)
        total = np.float32(0) if self.initial is None else self.initial
        for count in [4] * (depth // 4) + [2] * (depth % 4 // 2) + [1] * (depth % 2):
            total = reduce(np.add, [next(products) for _ in range(count)]) + total
        return np.asarray(total)

    def _sum_lanes(self, padded: np.ndarray) -> np.ndarray:
        """The lanes are added in an order that depends on whether 4, 2 or 1 outputs remain."""
        starts = self.windows.get_window_offsets()
        group_count, depth, count = self._grouped_weights.shape
        group_starts = np.arange(group_count) * (self.windows.channels // group_count)
        terms = padded.ravel()[starts[:, None, None] + group_starts[:, None] + self._term_offsets]
        products = np.pad(
            terms[..., None] * self._grouped_weights,
            [(0, 0), (0, 0), (0, -depth % _LANE_COUNT), (0, 0)],
        )
        blocks = products.reshape(len(starts), group_count, -1, _LANE_COUNT, count)
        a, b, c, d, e, f, g, h = np.moveaxis(reduce(np.add, np.moveaxis(blocks, 2, 0)), 2, 0)
        total = np.select(
            [np.arange(count) < count // 4 * 4, np.arange(count) < count // 2 * 2],
            [(a + b + c + d) + (e + f + g + h), ((a + c) + (e + g)) + ((b + d) + (f + h))],
            ((a + b) + (c + d)) + ((e + f) + (g + h)),
        )
        return total if self.initial is None else total + self.initial

    def values(self, inputs: Inputs) -> np.ndarray:
        padded = self.windows.pad_input(inputs["x"], 0)
        with np.errstate(all="ignore"):
            if self.order is Order.BLOCKS:
                sums = self._sum_blocks({"padded": padded})
            else:
                sums = (self._sum_quads if self.order is Order.QUADS else self._sum_lanes)(padded)
        return sums.reshape(self.shape)
