"""The exercises of lessons 5 to 9: layers, networks, mismatches and speed."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acl_explore.core.case import Case
from acl_explore.core.runtime import what_if
from acl_explore.exercises.exercise import Exercise
from acl_explore.exercises.faulty_cases import mystery


def _convert_to_fixed_point(
    multiplier: float, to_integer: Callable[[float], int] = round
) -> tuple[int, int]:
    fraction, exponent = math.frexp(multiplier)
    return to_integer(fraction * 2**31), -exponent


def _draw_weights(rng: np.random.Generator) -> tuple[NDArray[Any]]:
    """Draw an array whose five axes have different lengths."""
    return (np.arange(120).reshape(rng.permutation([1, 2, 3, 4, 5])),)


def _draw_signal_pair(rng: np.random.Generator) -> tuple[NDArray[Any], NDArray[Any]]:
    exact = rng.normal(0, 5, 4).round(3)
    return exact, (exact + rng.normal(0, 0.3, 4)).round(3)


def _compute_power_ratio(exact: NDArray[Any], approximate: NDArray[Any]) -> float:
    return float(np.sum(exact**2) / np.sum((approximate - exact) ** 2))


def _create_board_exercise(
    number: int, hint: str, mistakes: Mapping[str, Callable[[Case], Any]]
) -> Exercise:
    case = mystery(number)
    return Exercise(
        solution=lambda _: case.observed["board"],
        examples=[(case.replace(observed={}),)],
        hint=hint,
        mistakes=mistakes,
    )


EXERCISES = {
    "core": Exercise(
        solution=lambda xw, x, w, k, x_offset, w_offset: (
            xw - w_offset * x - x_offset * (w - k * w_offset)
        ),
        examples=[(11, 3, 7, 2, 1, 0), (11, 3, 7, 2, 0, 1), (4740, 37, 382, 3, 10, 128)],
        draw_arguments=lambda rng: tuple(rng.integers(1, [90000, 900, 900, 20, 256, 256]).tolist()),
        hint="Expand (x − x_offset)(w − w_offset) into four terms, and sum each.",
        mistakes={
            "A term is missing: each of the k products holds both offsets.": (
                lambda xw, x, w, k, x_offset, w_offset: xw - w_offset * x - x_offset * w
            ),
            "The product of the offsets occurs k times.": (
                lambda xw, x, w, k, x_offset, w_offset: (
                    xw - w_offset * x - x_offset * w + x_offset * w_offset
                )
            ),
            "Each offset multiplies the sum of the other tensor.": (
                lambda xw, x, w, k, x_offset, w_offset: (
                    xw - x_offset * x - w_offset * w + k * x_offset * w_offset
                )
            ),
        },
    ),
    "to_fixed_point": Exercise(
        solution=_convert_to_fixed_point,
        examples=[(0.75,), (0.3125,), (0.25,), (0.001,)],
        draw_arguments=lambda rng: (round(10 ** rng.uniform(-4, -0.01), 7),),
        hint="Double it until it is at least 0.5, count the doublings, and multiply by 2**31.",
        mistakes={
            "Normalise it first: the fraction must be at least 0.5.": lambda multiplier: (
                round(multiplier * 2**31),
                0,
            ),
            "Round to the nearest integer: int() truncates.": lambda multiplier: (
                _convert_to_fixed_point(multiplier, int)
            ),
        },
    ),
    "to_dhwio": Exercise(
        solution=lambda weights: np.einsum("oidhw->dhwio", weights),
        examples=[(np.arange(720).reshape(2, 3, 4, 5, 6),)],
        draw_arguments=_draw_weights,
        hint="For each axis of DHWIO, tell transpose where it is in OIDHW.",
        mistakes={
            "reshape moves no element. Use transpose.": lambda weights: weights.reshape(
                *weights.shape[2:], *weights.shape[1::-1]
            ),
            "That is DHWOI: the input channels come first.": lambda weights: np.einsum(
                "oidhw->dhwoi", weights
            ),
        },
    ),
    "output_size": Exercise(
        solution=lambda size, kernel, stride, padding: len(
            range(-padding, size + padding - kernel + 1, stride)
        ),
        examples=[(8, 3, 1, 0), (8, 3, 1, 1), (9, 3, 2, 0), (8, 3, 2, 1)],
        draw_arguments=lambda rng: tuple(rng.integers([7, 1, 1, 0], [99, 8, 5, 4]).tolist()),
        hint="There is the first position, then one for each whole stride that fits.",
        mistakes={
            "The padding goes on both sides.": lambda size, kernel, stride, padding: (
                (size + padding - kernel) // stride + 1
            ),
            "Count the window's first position too.": lambda size, kernel, stride, padding: (
                (size + 2 * padding - kernel) // stride
            ),
            "A last, partial stride gives no output: use //.": (
                lambda size, kernel, stride, padding: (size + 2 * padding - kernel) / stride + 1
            ),
        },
    ),
    "sqnr": Exercise(
        solution=lambda x, y: 10 * np.log10(_compute_power_ratio(x, y)),
        examples=[(np.array([10.0, -10.0]), np.array([11.0, -9.0]))],
        draw_arguments=_draw_signal_pair,
        hint="10 × log10(Σ exact² ÷ Σ error²), where the error is approximate − exact.",
        mistakes={
            "The factor is 10 for a ratio of powers; 20 is for amplitudes.": lambda x, y: (
                20 * np.log10(_compute_power_ratio(x, y))
            ),
            "np.log is the natural logarithm. Use np.log10.": lambda x, y: (
                10 * np.log(_compute_power_ratio(x, y))
            ),
            "The signal is the exact array.": lambda x, y: (
                10 * np.log10(_compute_power_ratio(y, x))
            ),
        },
    ),
    "channel_scales": Exercise(
        solution=lambda weights: np.abs(weights).max(axis=1) / 127,
        examples=[(np.array([[127.0, 1.0], [2.0, -254.0]]),)],
        draw_arguments=lambda rng: (rng.normal(size=rng.integers(2, 5, 2)).round(3),),
        hint="In each row, the weight of largest magnitude gets code 127 or −127.",
        mistakes={
            "Use the largest magnitude: it may be negative.": lambda w: w.max(axis=1) / 127,
            "The output channels are the rows.": lambda w: np.abs(w).max(axis=0) / 127,
            "The largest code is 127.": lambda w: np.abs(w).max(axis=1) / 128,
        },
    ),
    "board_1": _create_board_exercise(
        1,
        "Look at the brightest pixels. Which overflow mode does that?",
        {"ACL's quantised add ignores its own overflow=, but ax.what_if takes one.": Case.run},
    ),
    "board_2": _create_board_exercise(
        2,
        "Transpose two axes of the weights' codes, and keep their type.",
        {
            "Transpose the weights, not the output.": lambda case: case.run().data.transpose(
                0, 2, 1, 3
            )
        },
    ),
    "board_3": _create_board_exercise(
        3,
        "It takes both: b's codes with another offset, and ax.what_if with rounding=.",
        {
            "The rounding is right. Now change the offset of b.": lambda case: case.run(
                what_if("acl-neon", rounding="FLOOR")
            )
        },
    ),
    "least_seconds": Exercise(
        solution=lambda count, size, rate: 3 * count * size / rate,
        examples=[(10**9, 1, 1e9), (10**6, 4, 12e9)],
        draw_arguments=lambda rng: tuple(rng.integers(1, [10**7, 9, 10**10]).tolist()),
        hint="Seconds are the bytes that are read and written ÷ bytes per second.",
        mistakes={
            "The output is written too.": lambda count, size, rate: 2 * count * size / rate,
            "Two tensors are read and one is written.": lambda count, size, rate: (
                count * size / rate
            ),
        },
    ),
}
