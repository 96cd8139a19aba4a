"""The exercises of lessons 1 to 4: quantisation, rounding, overflow and vector tails."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acl_explore.exercises.exercise import Exercise


def _draw_quantisation(rng: np.random.Generator) -> tuple[NDArray[Any], float, int]:
    """Draw values that are not ties, since the exercise does not specify a rounding mode."""
    scale = int(rng.integers(1, 400)) / 100
    steps = rng.integers(-300, 300, 4) + rng.choice([-0.4, -0.1, 0.0, 0.3], 4)
    return (steps * scale).round(4), scale, int(rng.integers(0, 256))


def _fit_range(low: float, high: float, step_count: int = 255) -> tuple[float, float]:
    scale = (high - low) / step_count
    return scale, -low / scale


def _choose_type(low: float, high: float, step_count: int = 255) -> tuple[float, int]:
    scale, offset = _fit_range(min(low, 0), max(high, 0), step_count)
    return scale, round(offset)


def _draw_shift(rng: np.random.Generator) -> tuple[NDArray[Any], int]:
    """Draw multiples of half a step and their neighbours."""
    shift = int(rng.integers(1, 13))
    return (rng.integers(-40, 40, 6) << (shift - 1)) + rng.integers(-1, 2, 6), shift


def _find_safe_shift(a_max: int, b_max: int, limit: int) -> int:
    return next(shift for shift in itertools.count() if (a_max * b_max) >> shift <= limit)


EXERCISES = {
    "to_codes": Exercise(
        solution=lambda x, scale, offset: (np.rint(x / scale) + offset).clip(0, 255).astype(int),
        examples=[
            (np.array(values), 0.5, 10)
            for values in ([0.0, 1.0], [-1.0], [0.9, -0.9], [-9.0, 200.0])
        ],
        draw_arguments=_draw_quantisation,
        hint="Divide by the given scale, round, add the given offset, and clip to 0…255.",
        mistakes={
            "Round to nearest: a cast truncates.": lambda x, scale, offset: (
                (x / scale + offset).clip(0, 255).astype(int)
            ),
            "Round the result: a code is an integer.": lambda x, scale, offset: (
                x / scale + offset
            ).clip(0, 255),
            "Clip the result to 0…255.": lambda x, scale, offset: np.rint(x / scale) + offset,
            "Clip to 0…255 before the cast, which wraps.": lambda x, scale, offset: (
                (np.rint(x / scale) + offset) % 256
            ),
            "Add the offset before you clip.": lambda x, scale, offset: (
                np.rint(x / scale).clip(0, 255) + offset
            ),
            "Divide by the scale; do not multiply.": lambda x, scale, offset: (
                np.rint(x * scale) + offset
            ).clip(0, 255),
        },
    ),
    "choose_type": Exercise(
        solution=_choose_type,
        examples=[(0.0, 51.0), (-10.0, 41.0), (-1.0, 3.0), (2.0, 5.1), (-5.1, -2.0)],
        draw_arguments=lambda rng: tuple(np.sort(rng.uniform(-9, 9, 2)).round(4).tolist()),
        hint="Include zero in the range. The offset counts the steps from its low end up to zero.",
        mistakes={
            "256 codes have 255 steps.": lambda low, high: _choose_type(low, high, 256),
            "Return the scale first.": lambda low, high: _choose_type(low, high)[::-1],
            "The offset is a code, so round it.": lambda low, high: _fit_range(
                min(low, 0), max(high, 0)
            ),
            "Zero needs a code: widen the range to include it.": lambda low, high: (
                (high - low) / 255,
                round(-255 * low / (high - low)),
            ),
        },
    ),
    "shift_half_up": Exercise(
        solution=lambda x, n: np.floor(x / 2**n + 0.5).astype(int),
        examples=[(np.array([4, 5, 7]), 2), (np.array([2, 6, 10]), 2), (np.array([-6, -7]), 2)],
        draw_arguments=_draw_shift,
        hint="Add half of 2ⁿ, then shift right by n.",
        mistakes={
            "x >> n rounds down. Add a half first.": lambda x, n: x >> n,
            "Up means towards +∞: −1.5 becomes −1.": lambda x, n: (
                np.sign(x) * ((abs(x) + (1 << (n - 1))) >> n)
            ),
            "Half of 2ⁿ is 1 << (n - 1), not (n - 1) << 1.": lambda x, n: (x + ((n - 1) << 1)) >> n,
            "You add a whole step, 2ⁿ. Add half of it.": lambda x, n: (x + (1 << n)) >> n,
        },
    ),
    "shift_half_even": Exercise(
        solution=lambda x, n: np.rint(x / 2**n).astype(int),
        examples=[(np.array([4, 5, 7]), 2), (np.array([2, 6, 10, 14]), 2)],
        draw_arguments=_draw_shift,
        hint="Add one less than half of 2ⁿ, and one more if x >> n is odd.",
        mistakes={
            "Every tie goes up. It should only if x >> n is odd.": lambda x, n: (
                (x + (1 << (n - 1))) >> n
            ),
            "Every tie goes down. Add one more if x >> n is odd.": lambda x, n: (
                (x + (1 << (n - 1)) - 1) >> n
            ),
            "Test the lowest bit of x >> n, not of x.": lambda x, n: (
                (x + (1 << (n - 1)) - 1 + (x & 1)) >> n
            ),
        },
    ),
    "wrap_int8": Exercise(
        solution=lambda x: x.astype(np.int8),
        examples=[(np.array([0, 127, -128]),), (np.array([128, 200]),)],
        draw_arguments=lambda rng: (rng.integers(-2000, 2000, 4),),
        hint="Move the range to 0…255, take the remainder, and move it back.",
        mistakes={
            "That wraps into 0…255, as uint8 does.": lambda x: x % 256,
            "That saturates. One past the top should be the bottom.": lambda x: x.clip(-128, 127),
            "There are 256 codes, so the modulus is 256.": lambda x: (x + 128) % 255 - 128,
        },
    ),
    "safe_shift": Exercise(
        solution=_find_safe_shift,
        examples=[(200, 2, 255), (15, 17, 255), (255, 255, 255), (255, 255, 32767), (7, 73, 255)],
        draw_arguments=lambda rng: tuple(rng.integers(1, [256, 256, 3000]).tolist()),
        hint="Start from 0, and shift further until the product is no more than the limit.",
        mistakes={
            "Bit lengths suffice only if the limit is 2ᵏ − 1.": lambda a, b, limit: max(
                (a * b).bit_length() - limit.bit_length(), 0
            ),
            "The shift drops the fraction: 511 >> 1 is 255.": lambda a, b, limit: max(
                np.ceil(np.log2(a * b / limit)), 0
            ),
            "The limit itself fits.": lambda a, b, limit: _find_safe_shift(a, b, limit - 1),
        },
    ),
    "tail_count": Exercise(
        solution=lambda rows, columns, broadcast: (
            rows * (columns % 16) if broadcast else rows * columns % 16
        ),
        examples=[(1, 20, False), (6, 20, False), (6, 20, True), (100, 3, True)],
        draw_arguments=lambda rng: (*rng.integers(1, 100, 2).tolist(), bool(rng.integers(2))),
        hint="A row's tail is what is left after its whole vectors of 16. How long is a row?",
        mistakes={
            "With equal shapes, the whole tensor is one long row.": lambda rows, columns, _: (
                rows * (columns % 16)
            ),
            "When an input is broadcast, every row has its own tail.": lambda rows, columns, _: (
                rows * columns % 16
            ),
        },
    ),
}
