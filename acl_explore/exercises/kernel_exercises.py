"""The exercises of the lessons on fake quantisation, CPU differences and SIMD kernels."""

from functools import partial

import numpy as np

from acl_explore.exercises.exercise import Exercise

_INT16_MIN, _INT16_MAX = -(2**15), 2**15 - 1


def _fake_quantize_uint8(real: np.ndarray, scale: float, offset: int) -> np.ndarray:
    return scale * (np.clip(np.round(real / scale) + offset, 0, 255) - offset)


def _compute_scale_gradient(real: np.ndarray, scale: float, low: int, high: int) -> np.ndarray:
    ratio = real / scale
    return np.select([ratio < low, ratio > high], [low, high], np.round(ratio) - ratio)


def _draw_real_values(rng: np.random.Generator, scale: float, low: int, high: int) -> np.ndarray:
    """Draw values of about `low` to `high` LSB that are neither integers nor ties in LSB."""
    return scale * (rng.integers(low, high + 1, 8) + rng.choice([-0.375, -0.25, 0.125, 0.25], 8))


def _draw_fake_quantize_arguments(rng: np.random.Generator) -> tuple[np.ndarray, float, int]:
    scale = int(rng.integers(1, 40)) / 16
    return _draw_real_values(rng, scale, -300, 300), scale, int(rng.integers(0, 256))


def _draw_scale_gradient_arguments(rng: np.random.Generator) -> tuple[np.ndarray, float, int, int]:
    scale, limit = int(rng.integers(1, 40)) / 16, 2 ** int(rng.integers(1, 5))
    return _draw_real_values(rng, scale, -limit - 2, limit + 1), scale, -limit, limit - 1


def _saturate_int16(values: np.ndarray) -> np.ndarray:
    return np.clip(values, _INT16_MIN, _INT16_MAX)


def _sum_product_pairs(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (x * weights).reshape(-1, 2).sum(axis=1)


def _draw_dot_product_arguments(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    length = 2 * int(rng.integers(1, 9))
    return rng.integers(0, 256, length), rng.integers(-128, 128, length)


def _draw_max_weight_arguments(rng: np.random.Generator) -> tuple[int, int, int]:
    x_max = 2 ** int(rng.integers(4, 9)) - int(rng.integers(0, 2))
    return x_max, int(rng.integers(1, 17)), int(rng.integers(14, 33))


def _multiply_q15(a: np.ndarray, b: np.ndarray, addend: int = 2**14) -> np.ndarray:
    return _saturate_int16((a.astype(np.int32) * b + addend) >> 15).astype(np.int16)


def _multiply_q15_ties_even(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _saturate_int16(np.round(a.astype(np.int32) * b / 2**15))


EXERCISES: dict[str, Exercise] = {
    "fake_quantize_uint8": Exercise(
        solution=_fake_quantize_uint8,
        examples=[(np.array([-9.0, -1.2, 0.0, 0.8, 200.0]), 0.5, 10)],
        draw_arguments=_draw_fake_quantize_arguments,
        hint="Quantise: divide, round, add offset, clip to 0…255. Then dequantise the codes.",
        mistakes={
            "These are the codes. Dequantise them: scale × (code − offset).": (
                lambda real, scale, offset: np.clip(np.round(real / scale) + offset, 0, 255)
            ),
            "The codes are not clipped to 0…255.": (
                lambda real, scale, offset: scale * np.round(real / scale)
            ),
            "offset is unused: it shifts the range that is clipped.": (
                lambda real, scale, offset: _fake_quantize_uint8(real, scale, 0)
            ),
            "Subtract offset from the codes before multiplying by scale.": (
                lambda real, scale, offset: (
                    _fake_quantize_uint8(real, scale, offset) + scale * offset
                )
            ),
        },
    ),
    "compute_scale_gradient": Exercise(
        solution=_compute_scale_gradient,
        examples=[(np.array([-3.0, -0.375, 0.625, 1.625, 3.0]), 0.5, -4, 3)],
        draw_arguments=_draw_scale_gradient_arguments,
        hint=(
            "With ratio = real / scale, apply the product rule to scale × round(ratio), taking "
            "round's derivative as 1. A clipped output is scale × low or scale × high."
        ),
        mistakes={
            "Inside the range, real / scale also depends on scale: a term is missing.": (
                lambda real, scale, low, high: np.clip(np.round(real / scale), low, high)
            ),
            "A clipped output is scale × low or scale × high, so it has another derivative.": (
                lambda real, scale, low, high: np.round(real / scale) - real / scale
            ),
            "A clipped output still depends on scale, so its derivative is not 0.": (
                lambda real, scale, low, high: np.where(
                    (low <= real / scale) & (real / scale <= high),
                    np.round(real / scale) - real / scale,
                    0,
                )
            ),
        },
    ),
    "sum_saturated_pairs": Exercise(
        solution=lambda x, weights: _saturate_int16(_sum_product_pairs(x, weights)).sum(),
        examples=[
            (np.array([250, 240]), np.array([100, 90])),
            (np.array([250, 240, 10, 20]), np.array([100, 90, 3, 4])),
            (np.array([255, 255, 1, 1]), np.array([-128, -128, 1, 1])),
        ],
        draw_arguments=_draw_dot_product_arguments,
        hint="Add products 0 and 1, 2 and 3, and so on. Clip each pair to −32768…32767, then sum.",
        mistakes={
            "This is the exact sum. One product always fits in int16: saturate each pair.": np.dot,
            "Saturate each pair, not the total: the accumulator has 32 bits.": (
                lambda x, weights: _saturate_int16(x @ weights)
            ),
            "A cast to int16 wraps. Saturate with np.clip.": (
                lambda x, weights: _sum_product_pairs(x, weights).astype(np.int16).sum()
            ),
            "Negative pairs saturate too, at −32768.": (
                lambda x, weights: np.minimum(_sum_product_pairs(x, weights), _INT16_MAX).sum()
            ),
        },
    ),
    "find_max_weight": Exercise(
        solution=lambda x_max, product_count, bits: (
            (2 ** (bits - 1) - 1) // (x_max * product_count)
        ),
        examples=[(255, 2, 16), (128, 2, 16), (255, 4, 16)],
        draw_arguments=_draw_max_weight_arguments,
        hint="product_count × x_max × weight must not exceed the largest signed value. Round down.",
        mistakes={
            "The sum is signed, so one of its bits is the sign.": (
                lambda x_max, product_count, bits: (2**bits - 1) // (x_max * product_count)
            ),
            "The largest signed value is 2**(bits - 1) - 1, not 2**(bits - 1).": (
                lambda x_max, product_count, bits: 2 ** (bits - 1) // (x_max * product_count)
            ),
            "product_count is unused: all the products can be at their maximum.": (
                lambda x_max, product_count, bits: (2 ** (bits - 1) - 1) // x_max
            ),
        },
    ),
    "average_lanes": Exercise(
        solution=lambda a, b: ((a.astype(np.uint16) + b + 1) >> 1).astype(np.uint8),
        examples=[
            (np.array([2, 2, 3, 200, 255], np.uint8), np.array([4, 3, 4, 100, 255], np.uint8))
        ],
        draw_arguments=lambda rng: tuple(rng.integers(0, 256, (2, 16), np.uint8)),
        hint="Widen to uint16, add, then do a rounding shift by 1.",
        mistakes={
            "a + b wraps in uint8. Widen before adding.": lambda a, b: (a + b + 1) >> 1,
            "The shift rounds down. Add 1 before it.": lambda a, b: (a.astype(np.uint16) + b) >> 1,
            "np.round sends ties to even; these ties go up.": (
                lambda a, b: np.round((a.astype(np.uint16) + b) / 2)
            ),
        },
    ),
    "multiply_q15": Exercise(
        solution=_multiply_q15,
        examples=[
            (
                np.array([16384, 16384, 16384, 16384], np.int16),
                np.array([16384, 5, -5, -3], np.int16),
            ),
            (
                np.array([-32768, -32768, 32767], np.int16),
                np.array([-32768, 32767, 32767], np.int16),
            ),
        ],
        draw_arguments=lambda rng: tuple(rng.integers(_INT16_MIN, 2**15, (2, 8), np.int16)),
        hint="Widen to int32, multiply, do a rounding shift by 15, and saturate to int16.",
        mistakes={
            "The shift rounds down. Add 2**14 before it.": partial(_multiply_q15, addend=0),
            "−1 × −1 is 32768 in Q15, which exceeds int16. Saturate it.": (
                lambda a, b: (a.astype(np.int32) * b + 2**14) >> 15
            ),
            "−1 × −1 wraps to −32768 in the cast. Saturate before narrowing.": (
                lambda a, b: ((a.astype(np.int32) * b + 2**14) >> 15).astype(np.int16)
            ),
            "a * b wraps in int16. Widen before multiplying.": lambda a, b: (a * b + 2**14) >> 15,
            "np.round sends ties to even; these ties go up.": _multiply_q15_ties_even,
        },
    ),
}
