"""The first Source of every weighted layer: the int32 dot product of a window and a filter."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from acl_explore.core.recipes.execution import (
    MIN_WORK_TO_COMPILE,
    PlanningContext,
    compile_plan,
    has_values_of,
)
from acl_explore.core.recipes.float_sum import count_groups
from acl_explore.core.recipes.merged_rounding import merge_roundings
from acl_explore.core.recipes.step import Detail, Indices, Inputs, Program, Read, Source
from acl_explore.core.types.shapes import Shape
from acl_kernels.arithmetic import get_limits
from acl_kernels.broadcast import copy_value
from acl_kernels.layer import Layer
from acl_kernels.windows import Windows

_MAX_GATHERED_ELEMENTS = 1 << 18  # so that NumPy never holds a whole im2col matrix


@dataclass(frozen=True, eq=False)
class Accumulate(Source):
    """Σ (x − input_offset) × (filter − weight_offset) + bias, in int32, wrapping.

    `runtimes.accumulation.accumulate(case)` builds it for a case.
    """

    windows: Windows
    filters: np.ndarray  # (*kernel, inputs, outputs); if depthwise, (*kernel, outputs)
    shape: Shape  # of the output, with the channels last
    input_type: np.dtype
    input_offset: int = 0
    weight_offset: int | np.ndarray = 0  # one, or one for each output channel
    bias: np.ndarray | None = None
    padding_value: int | None = None  # None: the input's offset, so that padding adds nothing
    input: str = "x"
    symbol: str = "w"  # the filters' name in formulas

    label = "accumulate"
    saturates_pairs: ClassVar[bool] = False  # selects the compiled kernel of a subclass

    @property
    def depthwise(self) -> bool:
        return self.filters.ndim == len(self.windows.kernel) + 1

    @property
    def group_count(self) -> int:
        return count_groups(self.filters, self.windows)

    @property
    def depth(self) -> int:
        """The number of products in each sum."""
        return math.prod(self.filters.shape[:-1])

    @property
    def cost_per_element(self) -> int:
        return 1 + self.depth // 32

    def show(self) -> str:
        x, w = (
            _format_difference(self.input, self.input_offset),
            _format_difference(self.symbol, self.weight_offset),
        )
        return f"Σ {x} × {w} over {self.depth} products" + " + bias" * (self.bias is not None)

    def gather_operands(self, inputs: Inputs, indices: Indices) -> tuple[np.ndarray, ...]:
        """For each index: the window's codes, the weights' codes, and a padding mask.

        Each is [index, kernel position, input channel]; the mask has one channel. Codes are int64.
        """
        pixel, channel = np.divmod(np.ravel_multi_index(indices, self.shape), self.shape[-1])
        pixels, x = self.windows.get_input_pixels(pixel)[..., None], self._get_pixel_rows(inputs)
        if self.depthwise:
            codes = x[pixels, channel[:, None, None] // (self.shape[-1] // x.shape[1])]
        elif self.group_count > 1:
            group = channel[:, None] * self.group_count // self.shape[-1]
            codes = x.reshape(len(x), self.group_count, -1)[pixels[..., 0], group]
        else:
            codes = x[pixels[..., 0]]
        window, padding = codes.astype(np.int64), pixels < 0
        window[padding[..., 0]] = self._padding
        weights = self.filters.transpose(-1, *range(self.filters.ndim - 1))[channel]
        return window, weights.reshape(window.shape).astype(np.int64), padding

    def evaluate_at(self, inputs: Inputs, indices: Indices) -> np.ndarray:
        indices = np.broadcast_arrays(*indices)
        out = np.empty(indices[0].size, np.int32)
        for chunk in _split_range(len(out), self.depth):
            index = tuple(axis.flat[chunk] for axis in indices)
            window, weights, _ = self.gather_operands(inputs, index)
            weights -= self._weight_offsets[index[-1], None, None]
            window -= self.input_offset
            out[chunk] = np.einsum("ikc,ikc->i", window, weights) + self._biases[index[-1]]
        return out.reshape(indices[0].shape)

    def values(self, inputs: Inputs) -> np.ndarray:
        is_large = math.prod(self.shape) * self.cost_per_element >= MIN_WORK_TO_COMPILE
        return (
            self._unfused(inputs) if is_large and self._unfused else self.compute_with_numpy(inputs)
        )

    def get_details(self, inputs: Inputs, index: Shape) -> tuple[Detail, ...]:
        shape = (*self.windows.kernel, -1)
        operands = self.gather_operands(inputs, tuple(np.array([i]) for i in index))
        window, weights, padding = (
            array.reshape(shape) for array in np.broadcast_arrays(*operands)
        )
        a, b = np.int64(self.input_offset), self._weight_offsets[index[-1]]
        x, w, x_sum, w_sum = self.input, self.symbol, window.sum(), weights.sum()
        with np.errstate(over="ignore"):
            terms = [
                ("raw sum", (window * weights).sum(), f"Σ {x} × {w}"),
                ("row-sum correction", -b * x_sum, f"{-b} × Σ {x} = {-b} × {x_sum}"),
                ("column-sum correction", -a * w_sum, f"{-a} × Σ {w} = {-a} × {w_sum}"),
                ("offsets' product", self.depth * a * b, f"{self.depth} × {a} × {b}"),
            ]
        if self.bias is not None:
            terms.append(("bias", self._biases[index[-1]], f"bias[{index[-1]}]"))
        formula = f"{_format_difference(x, int(a))} × {_format_difference(w, int(b))}"
        return (
            Detail("window", window, padding=padding),
            Detail("weights", weights),
            Detail("products", (window - a) * (weights - b), formula, padding),
            *(Detail(name, value.astype(np.int32), text) for name, value, text in terms),
        )

    def fuse(self, program: Program, shape: Shape) -> Callable[[Inputs], np.ndarray] | None:
        is_per_channel = all(p.size == 1 or p.size == p.shape[-1] for p in program.parameters)
        if shape != self.shape or not is_per_channel or not has_values_of(self, Accumulate):
            return None
        program = Program((self, *merge_roundings(program.steps[1:])))
        return self.compile(program.formula, program.parameters)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if not key.startswith("_")}

    @property
    def _padding(self) -> np.int64:
        return np.int64(self.input_offset if self.padding_value is None else self.padding_value)

    @property
    def _weight_offsets(self) -> np.ndarray:
        return np.zeros(self.shape[-1], np.int64) + self.weight_offset

    @property
    def _biases(self) -> np.ndarray:
        return np.zeros(self.shape[-1], np.int64) + (0 if self.bias is None else self.bias)

    def _get_pixel_rows(self, inputs: Inputs) -> np.ndarray:
        return (
            inputs[self.input].reshape(self.windows.input_shape).reshape(-1, self.windows.channels)
        )

    def compute_with_numpy(self, inputs: Inputs) -> np.ndarray:
        """Return all the sums, without compilation, for any integer type."""
        x, outputs = self._get_pixel_rows(inputs), self.shape[-1]
        filters = self.filters.reshape(-1, outputs) - self._weight_offsets
        out = np.empty((self.windows.pixels, outputs), np.int32)
        for chunk in _split_range(len(out), math.prod(self.windows.kernel) * x.shape[1]):
            pixels = self.windows.get_input_pixels(np.arange(chunk.start, chunk.stop))
            window = np.where(pixels[..., None] < 0, self._padding, x[pixels]) - self.input_offset
            if self.depthwise:
                sums = np.einsum("ptc,tcm->pcm", window, filters.reshape(*window.shape[1:], -1))
            elif self.group_count > 1:
                window = window.reshape(*window.shape[:2], self.group_count, -1)
                grouped = filters.reshape(window.shape[1], window.shape[3], self.group_count, -1)
                sums = np.einsum("ptgc,tcgm->pgm", window, grouped)
            else:
                sums = window.reshape(len(window), -1) @ filters
            out[chunk] = sums.reshape(-1, outputs) + self._biases
        return out.reshape(self.shape)

    @property
    def layer(self) -> Layer:
        """The same sums, as the kernels take them."""
        return Layer(
            *(self.windows, np.dtype(self.input_type), self.filters, self.input_offset),
            *(self._weight_offsets, self._biases, int(self._padding), self.saturates_pairs),
        )

    @cached_property
    def _unfused(self) -> Callable[[Inputs], np.ndarray] | None:
        return self.compile(copy_value, ())

    def compile(
        self, formula: Callable[..., Any], parameters: Sequence[Any]
    ) -> Callable[[Inputs], np.ndarray] | None:
        """Return a compiled runner, or None: the kernels need a padded copy of an 8-bit input."""
        from acl_kernels.convolve import convolve  # choosing the tile starts LLVM

        windows, dtype = self.windows, np.dtype(self.input_type)
        if dtype.itemsize > 1 or self.filters.itemsize > 1:
            return None
        if self.group_count > 1:
            return self._compile_groups(formula, parameters)
        low, high = get_limits(dtype)
        input_size, padded_size = math.prod(windows.input_shape), math.prod(windows.padded_shape)
        read_count = windows.pixels * math.prod(windows.kernel) * windows.channels
        is_padding_cheap = padded_size <= 4 * (input_size + read_count)
        if padded_size > input_size and not (low <= self._padding <= high and is_padding_cheap):
            return None
        layer = self.layer
        if self.depthwise and not layer.fits_int16():
            return None

        def plan(context: PlanningContext) -> np.ndarray:
            x = context.read(Read(self.input))
            return context.call(convolve, x, layer, formula, parameters).reshape(self.shape)

        return compile_plan(plan)

    def _compile_groups(
        self, formula: Callable[..., Any], parameters: Sequence[Any]
    ) -> Callable[[Inputs], np.ndarray] | None:
        """Compile one convolution for each group, and concatenate their outputs."""
        size, runners = self.shape[-1] // self.group_count, []
        for start in range(0, self.shape[-1], size):
            channels = slice(start, start + size)
            group = replace(
                self,
                windows=replace(self.windows, channels=self.filters.shape[-2]),
                filters=self.filters[..., channels],
                shape=(*self.shape[:-1], size),
                weight_offset=self._weight_offsets[channels],
                bias=self._biases[channels],
            )
            group_parameters = [p[..., channels] if p.size > 1 else p for p in parameters]
            if (runner := group.compile(formula, group_parameters)) is None:
                return None
            runners.append(runner)

        def run_groups(inputs: Inputs) -> np.ndarray:
            groups = zip(runners, np.split(inputs[self.input], len(runners), -1), strict=True)
            return np.concatenate([run({self.input: x.copy()}) for run, x in groups], -1)

        return run_groups


def _split_range(count: int, elements_each: int) -> Iterator[slice]:
    step = max(1, _MAX_GATHERED_ELEMENTS // elements_each)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def _format_difference(name: str, offset: int | np.ndarray) -> str:
    if np.ndim(offset):
        return f"({name} − offset)"
    return f"({name} {'−' if offset > 0 else '+'} {abs(offset)})" if offset else name
