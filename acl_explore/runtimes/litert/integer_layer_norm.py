"""The layer normalisation of the integer LSTM's gates (ApplyLayerNorm)."""

from dataclasses import dataclass

import numpy as np

from acl_explore.core.recipes.step import Step
from acl_explore.runtimes.litert.common import UP
from acl_explore.runtimes.litert.fixed_point import compute_inverse_sqrt
from acl_kernels.arithmetic import Rounding, Value, multiply_high, shift_right

MEAN_BITS = 10  # the fraction bits of the mean, and of a normalised value


def _divide_truncating(dividend: np.ndarray, divisor: int) -> np.ndarray:
    return np.asarray(np.sign(dividend) * (np.abs(dividend) // divisor)).astype(np.int32)


def sum_squares(gate: np.ndarray, is_neon: bool) -> np.ndarray:
    """Return each row's sum of squares. In its vectors of 8, Neon adds each 4 in 32 bits."""
    squares, vector_length = gate.astype(np.int64) ** 2, gate.shape[-1] // 8 * 8 * is_neon
    groups = squares[:, :vector_length].reshape(len(gate), -1, 4).sum(-1).astype(np.int32)
    return np.asarray(groups.sum(-1, np.int64) + squares[:, vector_length:].sum(-1))


def compute_statistics(gate: np.ndarray, min_variance: int, is_neon: bool) -> dict[str, np.ndarray]:
    """Return each row's mean, and the multiplier and shift that divide by its standard deviation.

    The mean square uses floor(2^20 ÷ count), which is exact only for a power of two.
    """
    count, square_sum = gate.shape[-1], sum_squares(gate, is_neon)
    mean = _divide_truncating(gate.sum(-1, np.int64) << MEAN_BITS, count)
    variance = _divide_truncating(square_sum * (2**20 // count) - mean.astype(np.int64) ** 2, 2**20)
    multiplier, shift = compute_inverse_sqrt(np.where(variance < 1, min_variance, variance))
    return {"mean": mean[:, None], "multiplier": multiplier[:, None], "shift": shift[:, None]}


@dataclass(frozen=True, eq=False)
class DivideByDeviation(Step):
    """(x × 2^10 − mean) × multiplier ÷ 2^31 ÷ 2^shift, rounded twice."""

    rounding: Rounding
    arity = 4
    label = "normalise"

    def apply(self, x: Value, mean: Value, multiplier: Value, shift: Value) -> Value:
        deviation = (x.astype(np.int32) << MEAN_BITS) - mean
        return shift_right(multiply_high(deviation, multiplier, UP), shift, self.rounding)
