"""The Sources of a batched matrix product, whose batch axes broadcast."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.execution import FunctionSource, PlanningContext, Runner, compile_plan
from acl_explore.core.recipes.step import Detail, Indices, Inputs, Read, Source
from acl_explore.core.types.shapes import Shape
from acl_kernels.broadcast import apply_formula, concatenate, copy_array
from acl_kernels.windows import Windows

_MAX_EXACT_FLOAT32 = 2**24
_MIN_PRODUCTS_PER_MATRIX = 2**16


def orient_matrices(matrices: np.ndarray, is_transposed: bool) -> np.ndarray:
    """Return `matrices`, with the last two axes swapped if `is_transposed`."""
    return matrices.mT if is_transposed else matrices


def gather_vectors(a: np.ndarray, b: np.ndarray, indices: Sequence[Any]) -> tuple[Any, Any]:
    """Return the rows of `a` and the columns of `b` for the elements of a @ b at `indices`."""
    *batch, row, column = indices
    batch_shape = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rows, columns = (np.broadcast_to(x, (*batch_shape, *x.shape[-2:])) for x in (a, b.mT))
    return rows[*batch, row], columns[*batch, column]


@dataclass(frozen=True, eq=False)
class BatchedAccumulate(Accumulate):
    """Accumulate, with `filters` of shape (*batch, depth, columns), and no bias."""

    transposes_input: bool = False

    @property
    def depthwise(self) -> bool:
        return False

    @property
    def group_count(self) -> int:
        return 1

    @property
    def depth(self) -> int:
        return int(self.filters.shape[-2])

    def gather_operands(self, inputs: Inputs, indices: Indices) -> tuple[np.ndarray, ...]:
        a = orient_matrices(inputs[self.input], self.transposes_input)
        rows, columns = (
            x[:, None].astype(np.int64) for x in gather_vectors(a, self.filters, indices)
        )
        return rows, columns, np.zeros((len(rows), 1, 1), bool)

    def compute_with_numpy(self, inputs: Inputs) -> np.ndarray:
        """BLAS sums floats, in blocks that are short enough for every partial sum to be exact."""
        a = orient_matrices(inputs[self.input], self.transposes_input)
        operands = (a, self.input_offset), (self.filters, self.weight_offset)
        max_a, max_b = (
            max(int(x.max()) - int(np.min(offset)), int(np.max(offset)) - int(x.min()), 1)
            for x, offset in operands
        )
        block_size = _MAX_EXACT_FLOAT32 // (max_a * max_b)
        if block_size < min(self.depth, 64):
            a, b = (x.astype(np.int64) - offset for x, offset in operands)
            return np.asarray(a @ b).astype(np.int32)
        a, b = (np.subtract(x, offset, dtype=np.float32) for x, offset in operands)
        total = (a[..., :block_size] @ b[..., :block_size, :]).astype(np.int32)
        for start in range(block_size, self.depth, block_size):
            block = slice(start, start + block_size)
            total += (a[..., block] @ b[..., block, :]).astype(np.int32)
        return np.asarray(total)

    @property
    def has_large_matrices(self) -> bool:
        """Whether one product outweighs the cost of treating it as a layer of its own."""
        return math.prod(self.shape[-2:]) * self.depth >= _MIN_PRODUCTS_PER_MATRIX

    def split_matrices(self, a: np.ndarray) -> Iterator[tuple[Accumulate, np.ndarray]]:
        """Yield each matrix product as a layer, with its view of the oriented input `a`."""
        *batch_shape, row_count, column_count = self.shape
        b = np.broadcast_to(self.filters, (*batch_shape, self.depth, column_count))
        offsets = np.broadcast_to(self.weight_offset, b.shape)[..., 0, :]
        rows = Windows(row_count, (), self.depth, (), (), (), (), ())
        a = a.reshape((1,) * (b.ndim - a.ndim) + a.shape)
        for index in np.ndindex(*batch_shape):
            arguments = self.shape[-2:], self.input_type, self.input_offset, offsets[index]
            a_index = (i % length for i, length in zip(index, a.shape, strict=False))
            yield Accumulate(rows, b[index], *arguments), a[*a_index]

    def compile(self, formula: Callable[..., Any], parameters: Sequence[Any]) -> Runner | None:
        from acl_kernels.convolve import convolve  # choosing the tile starts LLVM

        is_8_bit = np.dtype(self.input_type).itemsize == self.filters.itemsize == 1
        if not (is_8_bit and self.has_large_matrices):
            return None

        def plan_products(context: PlanningContext) -> np.ndarray:
            a, products = context.read(Read(self.input)), []
            a = context.call(copy_array, a.mT) if self.transposes_input else a
            for sums, rows in self.split_matrices(a):
                layer = replace(sums.layer, saturates_pairs=self.saturates_pairs)
                products.append(context.call(convolve, rows, layer, formula, parameters))
            out = context.call(concatenate, 0, *products) if products[1:] else products[0]
            return out.reshape(self.shape)

        def plan_blas(context: PlanningContext) -> np.ndarray:
            sums = context.read(FunctionSource(self.compute_with_numpy))
            return context.call(apply_formula, formula, [sums, *parameters], self.shape)

        # Packing b pays only if the recipe runs again, so the first run uses BLAS where it can.
        first_runners = iter([] if self.saturates_pairs else [compile_plan(plan_blas)])
        later_runner = compile_plan(plan_products)
        return lambda inputs: next(first_runners, later_runner)(inputs)


@dataclass(frozen=True, eq=False)
class MatrixProduct(Source):
    """a @ b in float64, which is exact for int16 codes up to a depth of 2^23."""

    transpose_a: bool = False
    transpose_b: bool = False
    label = "sum of products"

    def _read_matrices(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        a, b = (inputs[name].astype(np.float64) for name in "ab")
        return orient_matrices(a, self.transpose_a), orient_matrices(b, self.transpose_b)

    def values(self, inputs: Inputs) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.asarray(np.matmul(*self._read_matrices(inputs)))

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        row, column = gather_vectors(*self._read_matrices(inputs), index)
        with np.errstate(all="ignore"):
            products = row * column
        return Detail("window", row), Detail("weights", column), Detail("products", products)

    def show(self) -> str:
        return "Σ a's row × b's column"
