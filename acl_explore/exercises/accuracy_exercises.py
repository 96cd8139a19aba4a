"""Exercises of the lessons on noise, low-bit formats and post-training quantisation."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from acl_explore.exercises.exercise import Exercise

type ArrayFunction = Callable[[np.ndarray], np.ndarray]


def _predict_sqnr(rms: float, scale: float) -> float:
    return 10 * math.log10(12 * rms**2 / scale**2)


def _compute_fractional_bits(
    target_sqnr: float, rms: float, limit: float, stage_count: int
) -> float:
    zero_bit_sqnr = _predict_sqnr(rms, 2 * limit) - 10 * math.log10(stage_count)
    return (target_sqnr - zero_bit_sqnr) / (10 * math.log10(4))


def _count_required_bits(target_sqnr: float, rms: float, limit: float, stage_count: int) -> int:
    return math.ceil(_compute_fractional_bits(target_sqnr, rms, limit, stage_count))


def _draw_noise_budget(rng: Generator) -> tuple[float, float, float, int]:
    rms = rng.uniform(0.1, 10)
    return rng.uniform(20, 80), rms, rms * rng.uniform(2, 10), int(rng.integers(1, 30))


def _round_blocks(
    real: np.ndarray,
    block_size: int,
    max_code: int = 7,
    compute_magnitudes: ArrayFunction = np.abs,
    dequantize: bool = True,
) -> np.ndarray:
    blocks = real.reshape(-1, block_size)
    scales = compute_magnitudes(blocks).max(axis=1, keepdims=True) / max_code
    codes = np.round(blocks / scales)
    return (codes * scales if dequantize else codes).reshape(-1)


def _draw_blocks(rng: Generator) -> tuple[np.ndarray, int]:
    block_size = int(rng.integers(2, 6))
    return rng.standard_t(2, block_size * rng.integers(1, 4)), block_size


def _compute_mx_scale(block: np.ndarray, round_exponent: Callable[..., int] = math.floor) -> float:
    return 2.0 ** (round_exponent(math.log2(np.abs(block).max())) - 2)


def _fold_bias(
    bias: np.ndarray,
    gamma: np.ndarray,
    beta: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    epsilon: float,
) -> np.ndarray:
    return gamma * (bias - mean) / np.sqrt(variance + epsilon) + beta


def _draw_batch_norm(rng: Generator) -> tuple[np.ndarray | float, ...]:
    channel_count = rng.integers(1, 5)
    variance = rng.uniform(0.01, 4, channel_count)
    return *rng.normal(size=(4, channel_count)), variance, rng.uniform(0.001, 0.1)


def _correct_bias(
    bias: np.ndarray, weights: np.ndarray, rounded_weights: np.ndarray, samples: np.ndarray
) -> np.ndarray:
    return bias - (rounded_weights - weights) @ samples.mean(axis=0)


def _draw_layer(rng: Generator) -> tuple[np.ndarray, ...]:
    output_count, input_count, sample_count = rng.integers(1, 5, 3)
    weights = rng.normal(size=(output_count, input_count))
    samples = rng.uniform(-1, 3, (sample_count, input_count))
    return rng.normal(size=output_count), weights, np.round(4 * weights) / 4, samples


EXERCISES: dict[str, Exercise] = {
    "predict_sqnr": Exercise(
        solution=_predict_sqnr,
        examples=[(1.0, 1.0), (5.0, 0.2)],
        draw_arguments=lambda rng: (rng.uniform(1, 10), rng.uniform(0.001, 1)),
        hint="The SQNR is 10 log10(signal power / noise power), and a power is a mean square.",
        mistakes={
            "The noise power is scale**2 / 12, not scale**2.": (
                lambda rms, scale: 20 * math.log10(rms / scale)
            ),
            "A ratio of powers takes 10 log10; 20 log10 is for a ratio of RMS values.": (
                lambda rms, scale: 2 * _predict_sqnr(rms, scale)
            ),
            "The signal power is rms**2, not rms.": (
                lambda rms, scale: _predict_sqnr(math.sqrt(rms), scale)
            ),
            "np.log is the natural logarithm. Decibels use np.log10.": (
                lambda rms, scale: math.log(10) * _predict_sqnr(rms, scale)
            ),
        },
    ),
    "count_required_bits": Exercise(
        solution=_count_required_bits,
        examples=[(40.0, 1.0, 4.0, 1), (40.0, 1.0, 4.0, 4), (42.0, 1.0, 4.0, 1)],
        draw_arguments=_draw_noise_budget,
        hint="The noise power is stage_count * step**2 / 12, with step = 2 * limit / 2**bits.",
        mistakes={
            "Each stage adds noise: multiply the noise power by stage_count.": (
                lambda target, rms, limit, _: _count_required_bits(target, rms, limit, 1)
            ),
            "Independent errors add their powers, not their RMS values.": (
                lambda target, rms, limit, count: _count_required_bits(target, rms, limit, count**2)
            ),
            "One bit too few: the range from -limit to limit is 2 * limit wide.": (
                lambda target, rms, limit, count: (
                    _count_required_bits(target, rms, limit, count) - 1
                )
            ),
            "Round the bit count up: the nearest integer can miss target_sqnr.": (
                lambda target, rms, limit, count: round(
                    _compute_fractional_bits(target, rms, limit, count)
                )
            ),
        },
    ),
    "round_blocks": Exercise(
        solution=_round_blocks,
        examples=[(np.array([0.1, -0.3, 0.7, 7.0]), 2), (np.array([-14.0, 3.2, 0.0]), 3)],
        draw_arguments=_draw_blocks,
        hint="Reshape real to (-1, block_size), compute a scale for each row, and reshape back.",
        mistakes={
            "Each block needs its own scale, not that of the whole array.": (
                lambda real, _: _round_blocks(real, real.size)
            ),
            "The largest magnitude may be that of a negative value: use np.abs.": partial(
                _round_blocks, compute_magnitudes=np.positive
            ),
            "Divide the largest magnitude by 7: there is no code +8.": partial(
                _round_blocks, max_code=8
            ),
            "Those are the codes. Multiply them by their scales to dequantise them.": partial(
                _round_blocks, dequantize=False
            ),
        },
    ),
    "compute_mx_scale": Exercise(
        solution=_compute_mx_scale,
        examples=[(np.array(block),) for block in ([1.0, 5.0], [-7.5, 1.0], [8.0], [0.1, -0.3])],
        draw_arguments=lambda rng: (rng.normal(size=4) * 2 ** rng.uniform(-8, 8),),
        hint="Start from the floor of log2 of the largest magnitude. For 4, the scale must be 1.",
        mistakes={
            "Round the exponent down, not up.": partial(
                _compute_mx_scale, round_exponent=math.ceil
            ),
            "int() rounds a negative exponent up. Use np.floor.": partial(
                _compute_mx_scale, round_exponent=int
            ),
            "That scale maps the largest magnitude to [1, 2). Subtract 2 from the exponent.": (
                lambda block: 4 * _compute_mx_scale(block)
            ),
            "The scale must be a power of two, even if the largest value then saturates.": (
                lambda block: np.abs(block).max() / 6
            ),
        },
    ),
    "fold_bias": Exercise(
        solution=_fold_bias,
        examples=[(*np.array([[bias], [3.0], [0.5], [1.0], [4.0]]), 0.0) for bias in (0.0, 2.0)],
        draw_arguments=_draw_batch_norm,
        hint="For x = 0 the layer outputs bias. Apply the batch normalisation to that.",
        mistakes={
            "The layer's own bias is normalised too: use bias - mean.": (
                lambda bias, gamma, beta, mean, variance, epsilon: _fold_bias(
                    0 * bias, gamma, beta, mean, variance, epsilon
                )
            ),
            "Multiply bias by gamma / sqrt(variance + epsilon), like the weights.": (
                lambda bias, gamma, beta, mean, variance, epsilon: (
                    bias + _fold_bias(0 * bias, gamma, beta, mean, variance, epsilon)
                )
            ),
            "Add epsilon to variance, inside the square root.": (
                lambda bias, gamma, beta, mean, variance, _: _fold_bias(
                    bias, gamma, beta, mean, variance, 0
                )
            ),
        },
    ),
    "correct_bias": Exercise(
        solution=_correct_bias,
        examples=[
            (np.array([1.0]), np.array([[0.49]]), np.array([[0.5]]), np.array([[1.0], [3.0]]))
        ],
        draw_arguments=_draw_layer,
        hint="Subtract from bias the mean, over samples, of each output's error.",
        mistakes={
            "The sign is reversed: subtract the error of rounded_weights from bias.": (
                lambda bias, weights, rounded, samples: _correct_bias(
                    bias, rounded, weights, samples
                )
            ),
            "Each input has its own mean: use samples.mean(axis=0).": (
                lambda bias, weights, rounded, samples: _correct_bias(
                    bias, weights, rounded, np.full_like(samples, samples.mean())
                )
            ),
            "That is the correction alone. Add it to bias.": (
                lambda bias, weights, rounded, samples: _correct_bias(
                    0 * bias, weights, rounded, samples
                )
            ),
        },
    ),
}
