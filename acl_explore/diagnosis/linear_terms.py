"""The terms that a linear operator sums for some output elements, with their memory addresses.

A layer, a matrix product and an average are Σ x × weight, so the effect of a structural bug on a
few elements can be solved for or predicted without building a case.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.diagnosis.comparison import OutputComparison
from acl_explore.diagnosis.generic_recipes import GenericRecipeBuilder
from acl_explore.diagnosis.location import get_axis_letters

_MAX_TERM_COUNT = 1 << 18  # in one sample
_MAX_UNKNOWN_COUNT = 64
_SUBSET_PROBE_COUNT = 32


def check_linear(builder: GenericRecipeBuilder) -> None:
    """Raise ValueError unless each output element is a sum of terms."""
    case, operator = builder.case, builder.case.operator
    is_float = all(x.dtype.is_float and x.scale is None for x in case.inputs.values())
    is_sum = operator.weight_input or operator.is_average(case)
    if not (is_sum and (builder.accumulator or is_float)):
        raise ValueError(f"{case.op} is not a sum of terms")


class LinearOperator:
    """Maps output elements to terms. Raises ValueError if the case is not a sum of terms.

    Terms have the shape (element, *term_shape): the kernel axes and the input channels of a layer,
    the window of a pooling, or the reduced axes of a mean.
    """

    def __init__(self, builder: GenericRecipeBuilder) -> None:
        self.builder, self.case = builder, builder.case
        case, operator = self.case, self.case.operator
        self.input_name, self.weight_name = operator.inputs[0], operator.weight_input
        check_linear(builder)
        x = case.arrays[self.input_name]
        self._addresses = np.arange(x.size, dtype=np.int32).reshape(x.shape)
        self._sums = _build_address_source(case) if operator.build_windows else None
        if self._sums:
            self.term_shape = self._sums.filters.shape[:-1]
        else:
            assert operator.get_reduced_axes
            axes = sorted(operator.get_reduced_axes(case))
            self.term_shape = tuple(x.shape[axis] for axis in axes)
            self._addresses = np.moveaxis(self._addresses, axes, range(-len(axes), 0))

    def get_addresses(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        """Return each operand's flat addresses as (element, term). Padding is -1."""
        if not self._sums:
            return {
                self.input_name: self._addresses.reshape(-1, math.prod(self.term_shape))[indices]
            }
        inputs = {self._sums.input: self._addresses}
        operands = self._sums.gather_operands(inputs, np.unravel_index(indices, self.case.shape))
        names = self.input_name, *[self.weight_name] * bool(self.weight_name)
        return {str(n): a.reshape(len(indices), -1) for n, a in zip(names, operands, strict=False)}

    def subtract_offset(self, name: str, codes: np.ndarray) -> np.ndarray:
        """Return `codes` minus the offset of the operand `name`, as floats."""
        return codes - np.float64(self.case.operator.offset_sign * self.case.inputs[name].offset)

    def load(self, name: str, addresses: np.ndarray) -> np.ndarray:
        codes = self.case.arrays[name].take(addresses)
        return np.where(addresses < 0, 0, self.subtract_offset(name, codes))

    def multiply(self, addresses: dict[str, np.ndarray]) -> np.ndarray:
        """Return the product of the operands at `addresses`."""
        return np.asarray(math.prod(self.load(name, array) for name, array in addresses.items()))


def _build_address_source(case: Case) -> Accumulate:
    """Return a dot product whose operands are addresses instead of codes."""
    assert case.operator.build_windows
    windows, name = case.operator.build_windows(case), case.operator.weight_input
    filters: np.ndarray
    if name is None:
        filters = np.zeros((*windows.kernel, windows.channels), np.int8)
    else:
        letters, weights = get_axis_letters(case, name), case.arrays[name]
        addresses = np.arange(weights.size, dtype=np.int32).reshape(weights.shape)
        filters = np.moveaxis(addresses, letters.index("O"), -1)
        filters = filters if "I" in letters else filters[0]
    return Accumulate(windows, filters, case.shape, np.dtype(np.int64), padding_value=-1)


@dataclass(frozen=True, eq=False)
class TermSample:
    """Some rows of a comparison. `residuals` are observed minus exact, in LSB."""

    operator: LinearOperator
    indices: np.ndarray  # flat, in the output
    addresses: dict[str, np.ndarray]
    operands: dict[str, np.ndarray]  # minus their offsets; 0 in the padding
    units: np.ndarray
    exact: np.ndarray
    observed: np.ndarray

    @property
    def residuals(self) -> np.ndarray:
        return np.asarray(self.observed - self.exact)

    def get_coefficients(self, name: str) -> np.ndarray:
        """Return the derivative of each row with respect to each of its operands from `name`."""
        others = (values for other, values in self.operands.items() if other != name)
        return np.asarray(
            math.prod(others, start=self.units[:, None] * (self.addresses[name] >= 0))
        )

    @cached_property
    def products(self) -> np.ndarray:
        """Each term's contribution in LSB, as (row, *term_shape)."""
        products = math.prod(self.operands.values(), start=self.units[:, None])
        return products.reshape(-1, *self.operator.term_shape)

    @cached_property
    def tolerance(self) -> float:
        """The largest error that rounding accounts for."""
        if self.operator.case.output.dtype.is_float:
            return float(np.abs(self.residuals).mean()) / 32
        return 1.3

    def find_fits(self, corrections: np.ndarray) -> np.ndarray:
        """Return whether adding `corrections`, with rows on the last axis, gives each observed."""
        predicted = np.clip(self.exact + corrections, *self.operator.builder.bounds)
        return np.asarray(np.abs(predicted - self.observed) <= self.tolerance)

    def solve_subset(self, corrections: np.ndarray) -> np.ndarray | None:
        """Return a mask of columns of `corrections` whose sum gives the residuals, or None."""
        row_count, length = corrections.shape
        masks = []
        if np.count_nonzero(is_used := corrections.any(0)) <= min(
            _MAX_UNKNOWN_COUNT, row_count // 2
        ):
            masks.append(np.zeros(length, bool))
            masks[0][is_used] = np.linalg.lstsq(corrections[:, is_used], self.residuals)[0] > 0.5
        # With more unknowns than the sample determines, try each index, prefix and suffix.
        singles, indices = corrections[:_SUBSET_PROBE_COUNT], np.arange(length)
        prefixes = singles.cumsum(1)
        candidates = np.stack([singles, prefixes, prefixes[:, -1:] - prefixes + singles])
        errors = np.abs(candidates - self.residuals[:_SUBSET_PROBE_COUNT, None]).mean(1)
        kind, index = np.unravel_index(errors.argmin(), errors.shape)
        masks.append((indices == index, indices <= index, indices >= index)[kind])
        fitting = [m for m in masks if m.any() and self.find_fits(corrections @ m).mean() > 0.9]
        return min(fitting, key=lambda mask: np.count_nonzero(np.diff(mask)), default=None)


def sample_terms(comparison: OutputComparison, rows: np.ndarray, max_count: int) -> TermSample:
    """Draw at most `max_count` of `rows`, preferring those that were not clamped."""
    operator, configuration = LinearOperator(comparison.builder), comparison.configuration
    max_count = min(max_count, max(_MAX_TERM_COUNT // math.prod(operator.term_shape), 16))
    if len(rows) > 8 * max_count:
        rows = np.unique(np.random.default_rng(0).choice(rows, 8 * max_count))
    rows = np.random.default_rng(0).permutation(rows)
    observed = comparison.observed.values[rows].astype(np.float64)
    low, high = operator.builder.bounds
    is_unclamped = (observed > low) & (observed < high)
    if is_unclamped.sum() >= min(max_count, 8):
        rows, observed = rows[is_unclamped], observed[is_unclamped]
    positions = comparison.observed.get_positions(rows[:max_count])
    indices = configuration.get_output_indices(positions)
    addresses = operator.get_addresses(indices)
    return TermSample(
        operator,
        indices,
        addresses,
        {name: operator.load(name, array) for name, array in addresses.items()},
        np.broadcast_to(operator.builder.accumulator_unit, operator.case.shape).flat[indices],
        configuration.compute_unrounded(positions),
        observed[:max_count],
    )
