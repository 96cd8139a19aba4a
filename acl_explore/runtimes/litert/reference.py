"""The integer reference kernels: scalar loops that round twice, except in fully_connected."""

import math

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled, ShapeError
from acl_explore.core.recipes.conversions import RoundX86
from acl_explore.core.recipes.quantization import (
    build_dequantization,
    build_double_rounding_rescale,
    build_offset_subtraction,
    build_output_conversion,
)
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.reductions import AxisSum, WindowMax, WindowSum, count_window_elements
from acl_explore.core.recipes.step import Read, Step, Steps
from acl_explore.core.recipes.steps import (
    Cast,
    Divide,
    Multiply,
    MultiplyHigh,
    Narrow,
    Product,
    Round,
    ShiftRight,
    Subtract,
)
from acl_explore.core.types.dtypes import F32, QASYMM8
from acl_explore.core.types.tensor import Tensor
from acl_explore.operators.pooling import build_pool_windows
from acl_explore.operators.reductions import get_reduced_axes
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.litert import REFERENCE
from acl_explore.runtimes.litert.common import (
    AWAY,
    OVERFLOW_THRESHOLD,
    build_activation_clamp,
    build_rescale,
    compute_real_multiplier,
    create_magnitude_test,
    finish_recipe,
    quantize_multiplier,
)
from acl_explore.runtimes.litert.schemes import QUANTIZED, Scheme, register_model
from acl_explore.runtimes.shared_steps import ARITHMETIC_STEPS
from acl_kernels.arithmetic import Rounding


@register_model(REFERENCE, QUANTIZED, "quantize")
def build_quantize(case: Case, round_step: type[Round] = RoundX86) -> Recipe:
    x, out = case.inputs["x"], case.output
    if x.dtype is not F32:
        return build_requantize(case)
    try:
        out.check_shape(x.shape, "the output")
    except ShapeError as error:
        raise NotModelled(f"LiteRT's kernel does not check its scales, and {error}") from None
    scales = out.expand_scales(x.shape)
    divide = Divide(scales, name="divide by the output's scale")
    overflow = KnownBug(
        "a value beyond 2^31 LSB, infinity included, overflows an int before it is saturated, "
        "so the result can be at the opposite limit.",
        create_magnitude_test((Read("x"),), case.shape, np.float64(scales) * OVERFLOW_THRESHOLD),
    )
    steps = Read("x"), divide, round_step(AWAY), *build_output_conversion(out)
    return Recipe(steps, case.shape, "reference_ops::AffineQuantize", faults=(overflow,))


def build_requantize(case: Case, ties: Rounding = AWAY) -> Recipe:
    rescale = build_rescale(compute_real_multiplier(case, "x"), ties)
    steps = *build_offset_subtraction("x", case.inputs["x"]), *rescale
    return finish_recipe(case, "reference_ops::Requantize", steps)


@register_model(REFERENCE, QUANTIZED, "dequantize")
def build_dequantize(case: Case) -> Recipe:
    steps = build_dequantization("x", case.inputs["x"])
    return Recipe(steps, case.shape, "reference_ops::Dequantize")


def get_headroom_bits(case: Case) -> int:
    """Return the left shift that add and subtract apply to their inputs."""
    return 15 if case.output.dtype.bits == 16 else 20


def compute_common_scale(case: Case) -> float:
    """Return the scale that both inputs of an add get, before the left shift."""
    return float(2 * max(x.scale for x in case.inputs.values()))


def quantize_input_multiplier(case: Case, name: str) -> tuple[np.int32, np.int32]:
    return quantize_multiplier(case.inputs[name].scale / compute_common_scale(case))


def build_input_alignment(case: Case, name: str, ties: Rounding = AWAY) -> Steps:
    """Build the steps that bring an input of add or subtract to the common scale."""
    multiplier, exponent = quantize_input_multiplier(case, name)
    return (
        *build_offset_subtraction(name, case.inputs[name]),
        Multiply(np.int32(2 ** get_headroom_bits(case)), name=f"shift {name} left"),
        MultiplyHigh(multiplier, name=f"rescale {name}"),
        ShiftRight(-exponent, ties, name=f"shift {name} right"),
    )


def build_sum_rescale(case: Case) -> Steps:
    """Build the steps from two aligned inputs to their sum or difference at the output's scale."""
    bits = get_headroom_bits(case)
    multiplier, exponent = quantize_multiplier(
        compute_common_scale(case) / 2**bits / case.output.scale
    )
    if exponent > 0:
        raise NotModelled(
            f"an input's scale is at least 2^{bits - 1} times the output's, so a shift is undefined"
        )
    return ARITHMETIC_STEPS[case.op](np.int32), *build_double_rounding_rescale(multiplier, exponent)


def find_power_of_two_shifts(case: Case) -> list[int] | None:
    """Return each input's right shift if the int16 kernel for power-of-two scales is selected."""
    if not (
        case.attrs["power_of_two_scales"]
        and all(t.dtype.bits == 16 and t.scale for t in case.types.values())
    ):
        return None
    logarithms = np.log2([type.scale for type in case.types.values()])
    exponents = np.rint(logarithms).astype(int)
    if np.any(np.abs(logarithms - exponents) >= 1e-3):
        return None
    return list(exponents[-1] - exponents[:-1])


@register_model(REFERENCE, QUANTIZED, "add", "subtract")
def build_add(case: Case) -> Recipe:
    kernel = f"reference_ops::{case.op[:3].title()}"
    if shifts := find_power_of_two_shifts(case):
        return _build_power_of_two_add(case, kernel, shifts)
    a, b = (build_input_alignment(case, name) for name in "ab")
    return finish_recipe(case, kernel, (*a, *b, *build_sum_rescale(case)))


def _build_power_of_two_add(case: Case, kernel: str, shifts: list[int]) -> Recipe:
    if max(shifts) > 14:
        raise NotModelled(f"a 16-bit value is shifted by {max(shifts)} bits, which overflows")
    if case.op == "add" and case.inputs["a"].shape != case.inputs["b"].shape:
        raise NotModelled("the add for power-of-two scales reads outside a broadcast input")
    a, b = (
        (Read(name), Cast(np.int32), ShiftRight(np.int32(bits), AWAY, name=f"shift {name} right"))
        for name, bits in zip("ab", shifts, strict=True)
    )
    combine = ARITHMETIC_STEPS[case.op]
    return finish_recipe(case, f"{kernel}, power-of-two scales", (*a, *b, combine(np.int32)))


def build_product(case: Case) -> Steps:
    a, b = (build_offset_subtraction(name, case.inputs[name]) for name in "ab")
    return *a, *b, Product(np.int32)


def build_rescaled_product(case: Case, is_vector: bool = False) -> Steps:
    """A left shift beyond 31 bits gives 0 in a vector; a scalar shift takes its count modulo 32."""
    multiplier, exponent = quantize_multiplier(compute_real_multiplier(case, "a", "b"), 127)
    if exponent > 31 and is_vector:
        return *build_product(case), Multiply(np.int32(0), name="shift out every bit")
    exponent = exponent % 32 if exponent > 31 else exponent
    return *build_product(case), *build_double_rounding_rescale(multiplier, exponent)


@register_model(REFERENCE, QUANTIZED, "multiply")
def build_multiply(case: Case) -> Recipe:
    undefined_shift = KnownBug(
        "a multiplier of 2^31 or more needs a shift that is undefined in C++. This is what the "
        "wheel's code computes."
    )
    bugs = (undefined_shift,) if compute_real_multiplier(case, "a", "b") >= 2**31 else ()
    return finish_recipe(case, "reference_ops::Mul", build_rescaled_product(case), *bugs)


def quantize_layer_multiplier(case: Case) -> tuple[np.ndarray, np.ndarray]:
    return quantize_multiplier(compute_real_multiplier(case, "x", "weights"))


def drop_weight_offset(case: Case) -> tuple[Case, tuple[KnownBug, ...]]:
    """Return `case` with signed weights made symmetric, and a KnownBug if that changes it."""
    weights = case.inputs["weights"]
    if weights.dtype is QASYMM8 or not np.any(weights.offset):
        return case, ()
    symmetric = Tensor.wrap(weights.data, weights.dtype(weights.scale))
    return case.replace(weights=symmetric), (KnownBug("the kernel ignores the weights' offset."),)


def build_layer(case: Case, kernel: str, rescale: Steps, *bugs: KnownBug) -> Recipe:
    """Build a layer with int32 sums. Its kernels differ only in `rescale`."""
    case, offset_bugs = drop_weight_offset(case) if case.op == "depthwise_conv2d" else (case, ())
    return finish_recipe(case, kernel, (accumulate(case), *rescale), *offset_bugs, *bugs)


@register_model(REFERENCE, Scheme.INT8, "conv2d", "depthwise_conv2d")
def build_convolution(case: Case) -> Recipe:
    kernel = "reference_ops::Conv" if case.op == "conv2d" else "reference_ops::DepthwiseConv"
    return build_layer(
        case, kernel, build_double_rounding_rescale(*quantize_layer_multiplier(case))
    )


def finish_fully_connected(case: Case, sums: Steps, *bugs: KnownBug) -> Recipe:
    """Build the recipe that multiplies `sums` in float64 and rounds once."""
    multiply = Multiply(compute_real_multiplier(case, "x", "weights"), name="multiply in float64")
    overflow = KnownBug(
        "a value beyond 2^31 LSB overflows an int, so the result can be at the opposite limit.",
        create_magnitude_test((*sums, multiply), case.shape, OVERFLOW_THRESHOLD),
    )
    bugs += (overflow,) if np.any(multiply.factor > 1) or case.output.dtype.bits == 16 else ()
    steps = *sums, multiply, RoundX86(AWAY)
    return finish_recipe(case, "reference_ops::FullyConnected", steps, *bugs)


@register_model(REFERENCE, Scheme.INT8, "fully_connected")
def build_fully_connected(case: Case) -> Recipe:
    return finish_fully_connected(case, (accumulate(case),))


@register_model(REFERENCE, QUANTIZED, "pool2d")
def build_pool(case: Case) -> Recipe:
    """The optimised kernels give the same codes."""
    windows = build_pool_windows(case)
    steps: tuple[Step, ...] = (WindowMax(Read("x"), windows),)
    if case.attrs["kind"] == "AVG":  # an integer division, which is exact in float64
        _require_int32_sum(case, math.prod(np.minimum(windows.kernel, windows.size).tolist()))
        divide = Divide(np.float64(count_window_elements(windows)), name="divide by the count")
        steps = WindowSum(Read("x"), windows), divide, Round(AWAY)
    steps += (
        *(build_activation_clamp(case) or (Cast(np.int32),)),
        Narrow(case.output.dtype.storage),
    )
    kernel = "AveragePool" if case.attrs["kind"] == "AVG" else "MaxPool"
    ignored = KnownBug("pooling works on the codes, and ignores the output's own scale and offset.")
    bugs = () if case.output == case.inputs["x"].type else (ignored,)
    return Recipe(steps, case.shape, kernel, faults=bugs)


def _require_int32_sum(case: Case, term_count: int) -> None:
    if term_count >= 2**23 and case.output.dtype.bits == 8:
        raise NotModelled(f"a sum of {term_count:,} codes can overflow an int32")


def build_axis_sum(case: Case) -> tuple[AxisSum, int]:
    """Return a mean's sum of codes, and the number of terms in each sum."""
    term_count = case.arrays["x"].size // math.prod(case.shape)
    _require_int32_sum(case, term_count)
    return AxisSum(Read("x"), get_reduced_axes(case), case.attrs["keep_dims"]), term_count


@register_model(REFERENCE, QUANTIZED, "mean")
def build_mean(case: Case) -> Recipe:
    """The division by the term count is folded into the multiplier, which is truncated."""
    total, term_count = build_axis_sum(case)
    multiplier, exponent = quantize_multiplier(compute_real_multiplier(case, "x"))
    bits = min(term_count.bit_length() - 1, 31 + int(exponent))
    multiplier = np.int32((int(multiplier) << bits) // term_count)
    subtract = Subtract(np.int32(case.inputs["x"].offset * term_count), name="subtract x's offsets")
    steps = total, subtract, *build_double_rounding_rescale(multiplier, exponent - bits)
    return finish_recipe(case, "reference_ops::QuantizedMeanOrSum", steps)
