"""Kernels that add two 8-bit products in 16 bits before they widen the sum to int32.

AVX2's VPMADDUBSW multiplies uint8 by int8 and saturates the pair. Neon's SMULL and SMLAL multiply
int8 by int8 and wrap, which only two products of −128 × −128 can cause.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.matrix_product import BatchedAccumulate, orient_matrices
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Detail, FastPathSteps, Indices, Inputs, Source, Steps
from acl_explore.core.recipes.steps import Sum
from acl_explore.core.text_formatting import format_count
from acl_explore.core.types.shapes import Shape
from acl_kernels.arithmetic import Overflow, narrow
from acl_kernels.windows import Windows

_MAX_GATHERED_COUNT = 1 << 20  # array elements in one NumPy pass

_BUG_DESCRIPTIONS = {
    Overflow.SATURATE: "without VNNI, each pair of uint8 × int8 products saturates to int16 "
    "(VPMADDUBSW). Quantise the weights to 7 bits (reduce_range=True), or to uint8.",
    Overflow.WRAP: "the kernel adds products in pairs in 16 bits, so two of −128 × −128 wrap. "
    "Keep the weights within ±127.",
}


def get_adjacent_pairs(depth: int) -> np.ndarray:
    """Return (0, 1), (2, 3) and so on, for a sum of `depth` products."""
    return np.arange(depth // 2 * 2).reshape(-1, 2)


def view_windows(accumulate: Accumulate, inputs: Inputs) -> np.ndarray:
    """Return a view of the padded codes as [batch, *output position, *kernel tap, channel]."""
    windows = accumulate.windows
    padded = windows.pad_input(inputs[accumulate.input], accumulate.input_offset)
    batch_stride, *strides, channel_stride = padded.strides
    return np.lib.stride_tricks.as_strided(
        padded,
        (windows.batch, *windows.extent, *windows.kernel, windows.channels),
        (
            batch_stride,
            *map(operator.mul, strides, windows.stride, strict=True),
            *map(operator.mul, strides, windows.dilation, strict=True),
            channel_stride,
        ),
        writeable=False,
    )


@dataclass(frozen=True, eq=False)
class PairOverflow(Source):
    """The error that 16-bit pair sums add to the exact result of `accumulate`.

    `pairs` is [pair, 2]: indices into a sum's products, in the order (kernel tap, input channel).
    The kernel sees the input as uint8 if `overflow` is SATURATE, and otherwise as int8.
    """

    accumulate: Accumulate
    pairs: np.ndarray
    overflow: Overflow

    @property
    def title(self) -> str:
        return "int16 pair saturation" if self.overflow == Overflow.SATURATE else "int16 pair wrap"

    @property
    def cost_per_element(self) -> float:
        return self.accumulate.cost_per_element

    @property
    def _input_shift(self) -> int:
        kernel_minimum = 0 if self.overflow == Overflow.SATURATE else -128
        return kernel_minimum - int(np.iinfo(self.accumulate.input_type).min)

    def _compute_error(self, pair_sums: np.ndarray) -> np.ndarray:
        return np.asarray(narrow(pair_sums, np.int16, self.overflow) - pair_sums)

    @cached_property
    def _pair_weights(self) -> np.ndarray:
        """[pair, 2, output channel]"""
        filters = self.accumulate.filters
        if isinstance(self.accumulate, BatchedAccumulate):  # each matrix adds its columns
            filters = np.moveaxis(filters, -2, 0)
        return np.asarray(filters.reshape(self.accumulate.depth, -1)[self.pairs])

    def find_overflowing_weights(self) -> np.ndarray:
        """Return [pair, output channel]: whether some input makes that pair overflow."""
        first, second = self._pair_weights.swapaxes(0, 1)
        if self.overflow == Overflow.WRAP:
            return np.asarray((first == -128) & (second == -128))
        return np.asarray(np.abs(first.astype(np.int16) + second) > 128)

    def _compute_pair_sums(self, inputs: Inputs, indices: Indices) -> np.ndarray:
        window, weights, _ = self.accumulate.gather_operands(inputs, indices)
        products = ((window + self._input_shift) * weights).reshape(len(window), -1)
        return np.asarray(products[:, self.pairs].sum(-1))

    def evaluate_at(self, inputs: Inputs, indices: Indices) -> np.ndarray:
        indices = np.broadcast_arrays(*indices)
        if indices[0].size * self.accumulate.depth > _MAX_GATHERED_COUNT:
            return super().evaluate_at(inputs, indices)
        pair_sums = self._compute_pair_sums(inputs, tuple(axis.ravel() for axis in indices))
        return self._compute_error(pair_sums).sum(-1, np.int32).reshape(indices[0].shape)

    def values(self, inputs: Inputs) -> np.ndarray:
        """Evaluate only the pairs of weights that can overflow."""
        accumulate, windows = self.accumulate, self.accumulate.windows
        if isinstance(accumulate, BatchedAccumulate):
            return self._compute_batched_errors(accumulate, inputs)
        output_count, tap_count = accumulate.shape[-1], math.prod(windows.kernel)
        channel_count = accumulate.depth // tap_count  # in one group
        outputs, pair_indices = np.nonzero(self.find_overflowing_weights().T)
        weights = self._pair_weights[pair_indices, :, outputs].T.astype(np.int32)
        taps, channels = np.divmod(self.pairs[pair_indices].T, channel_count)
        groups = outputs * (windows.channels // channel_count) // output_count
        offsets = taps * windows.channels + groups * channel_count + channels
        affected_outputs, starts = np.unique(outputs, return_index=True)

        view, positions = view_windows(accumulate, inputs), (windows.batch, *windows.extent)
        errors = np.zeros((windows.pixels, output_count), np.int32)
        step = max(1, _MAX_GATHERED_COUNT // (len(outputs) + tap_count * windows.channels))
        for start in range(0, windows.pixels, step):
            pixels = np.arange(start, min(start + step, windows.pixels))
            rows = view[np.unravel_index(pixels, positions)].reshape(len(pixels), -1)
            codes = rows[:, offsets].astype(np.int32) + self._input_shift
            pair_errors = self._compute_error((codes * weights).sum(1, np.int32))
            errors[pixels[:, None], affected_outputs] = np.add.reduceat(pair_errors, starts, axis=1)
        return errors.reshape(accumulate.shape)

    def _compute_batched_errors(self, accumulate: BatchedAccumulate, inputs: Inputs) -> np.ndarray:
        shape, depth = accumulate.shape, accumulate.depth
        if accumulate.has_large_matrices:
            a = orient_matrices(inputs[accumulate.input], accumulate.transposes_input)
            products = accumulate.split_matrices(a)
            errors = [replace(self, accumulate=sums).values({"x": x}) for sums, x in products]
            return np.reshape(errors, shape)
        flat_indices = np.arange(math.prod(shape))
        chunks = np.array_split(flat_indices, -(-flat_indices.size * depth // _MAX_GATHERED_COUNT))
        pair_sums = (
            self._compute_pair_sums(inputs, np.unravel_index(c, shape)) for c in chunks if c.size
        )
        errors = [self._compute_error(sums).sum(-1, np.int32) for sums in pair_sums]
        return np.concatenate(errors).reshape(shape)

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        (pair_sums,) = self._compute_pair_sums(inputs, tuple(np.array([i]) for i in index))
        overflowing_sums = pair_sums[self._compute_error(pair_sums) != 0]
        count = Detail(
            "pairs beyond int16", np.int32(len(overflowing_sums)), f"of {len(pair_sums)}"
        )
        return (count, Detail("their exact sums", overflowing_sums)) if count.value else (count,)

    def show(self) -> str:
        return (
            f"Σ (int16(pair) − pair) over {format_count(len(self.pairs), 'pair')} of raw products"
        )


@dataclass(frozen=True, eq=False)
class SaturatingAccumulate(Accumulate):
    """Accumulate and the saturation of adjacent pairs, in one compiled kernel."""

    saturates_pairs = True
    label = "accumulate, with int16 pair saturation"

    def compute_with_numpy(self, inputs: Inputs) -> np.ndarray:
        error = PairOverflow(self, get_adjacent_pairs(self.depth), Overflow.SATURATE)
        return np.asarray(super().compute_with_numpy(inputs) + error.values(inputs))

    def compile(
        self, formula: Callable[..., Any], parameters: Sequence[Any]
    ) -> Callable[[Inputs], np.ndarray] | None:
        """The kernel pairs neighbouring bytes, so an odd channel count needs an im2col matrix."""
        windows = self.windows
        if windows.channels % 2 == 0 or math.prod(windows.kernel) == 1 or self.group_count > 1:
            return super().compile(formula, parameters)
        rows = Windows(windows.pixels, (), self.depth, (), (), (), (), ())
        matrix_product = replace(self, windows=rows, filters=self.filters.reshape(self.depth, -1))
        if (multiply := matrix_product.compile(formula, parameters)) is None:
            return None
        return lambda inputs: multiply({self.input: view_windows(self, inputs).copy()})


@dataclass(frozen=True, eq=False)
class SaturatingBatchedAccumulate(SaturatingAccumulate, BatchedAccumulate):
    """The same for a batched matrix product."""


_SATURATING_TYPES = {
    Accumulate: SaturatingAccumulate,
    BatchedAccumulate: SaturatingBatchedAccumulate,
}


def add_pair_overflow(recipe: Recipe, pairs: np.ndarray, overflow: Overflow) -> Recipe:
    """Return `recipe`, whose first step is an Accumulate, with the overflow of `pairs`.

    A recipe whose weights cannot overflow is returned unchanged.
    """
    accumulate, *later_steps = recipe.steps
    assert isinstance(accumulate, Accumulate)
    error = PairOverflow(accumulate, pairs, overflow)
    first_pairs = replace(error, pairs=pairs[:16])  # full-range weights overflow in a few pairs
    if not any(each.find_overflowing_weights().any() for each in (first_pairs, error)):
        return recipe
    steps: Steps = accumulate, error, Sum(np.int32, name="add the pairs' error"), *later_steps
    bug = KnownBug(_BUG_DESCRIPTIONS[overflow], lambda inputs: error.values(inputs).any())
    saturating_type = _SATURATING_TYPES.get(type(accumulate))
    if overflow == Overflow.SATURATE and saturating_type and not accumulate.depthwise:
        arguments = {field.name: getattr(accumulate, field.name) for field in fields(accumulate)}
        sums = saturating_type(**arguments)
        steps = FastPathSteps(steps, (sums, *later_steps))
        bug = KnownBug(
            bug.text, lambda inputs: np.any(sums.values(inputs) != accumulate.values(inputs))
        )
    return replace(recipe, steps=steps, faults=(bug,))
