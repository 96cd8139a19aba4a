"""QLinearConv, QLinearMatMul, ConvInteger and MatMulInteger: exact int32 sums of 8-bit codes."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.conversions import RoundClamped
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read, Steps
from acl_explore.core.recipes.steps import Add, Clamp, Multiply, Narrow, Sum
from acl_explore.core.types.dtypes import S32
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.matrices import PER_CHANNEL_MULTIPLIERS, get_stage_multiplier
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.onnx_reference import REFERENCE, SPECIFICATION
from acl_explore.runtimes.onnx_reference.qdq import QLINEAR_OPS, build_qdq_recipe
from acl_explore.runtimes.onnx_reference.quantization import EVEN, build_rounding, build_saturation
from acl_explore.runtimes.onnx_reference.rules import (
    FEATURES,
    check_offsets,
    check_qdq_types,
    has_8_bit_codes,
)

_OVERFLOW_MESSAGE = "the multiplier overflows float32, so a sum of 0 gives NaN"


def is_convolution(case: Case) -> bool:
    return "stride" in case.attrs


def compute_multiplier(case: Case) -> np.ndarray:
    """Return x's scale × the weights' ÷ the output's, in float32: one, or one for each channel."""
    x, weights, *_ = case.inputs.values()
    multiplier = np.float32(x.scale) * np.float32(weights.scale) / case.output.expand_scales(())
    if not np.isfinite(multiplier).all():
        raise NotModelled(_OVERFLOW_MESSAGE)
    return np.asarray(multiplier)[()]


def check_accumulator_output(case: Case) -> Iterator[Check]:
    """The rules of a layer with an S32 output: ConvInteger or MatMulInteger."""
    for name, tensor in list(case.inputs.items())[:2]:
        is_valid = has_8_bit_codes(tensor.dtype) and not tensor.type.block_size
        actual, fix = f"{name} is {tensor.type}", f"{name} as QASYMM8"
        yield Check(f"{name} has 8-bit codes, without blocks", is_valid, actual, fix)
    is_plain = not ("bias" in case.inputs or case.attrs.get("activation") or case.output.scale)
    yield Check("an S32 output has no bias, activation or scale", is_plain)
    yield from check_offsets(case)


def build_accumulator_recipe(case: Case) -> Recipe:
    kernel = "ConvInteger" if is_convolution(case) else "MatMulInteger"
    return Recipe((accumulate(case),), case.shape, kernel)


@REFERENCE.rules(*QLINEAR_OPS, features=FEATURES)
def check_layer(case: Case) -> Iterator[Check]:
    return check_accumulator_output(case) if case.output.dtype is S32 else check_qdq_types(case)


@REFERENCE.models(*QLINEAR_OPS, features=FEATURES)
def build_layer_recipe(case: Case) -> Recipe:
    if case.output.dtype is S32:
        return build_accumulator_recipe(case)
    x, weights, *bias = case.inputs.values()
    has_operator = (
        all(map(has_8_bit_codes, (x.dtype, weights.dtype, case.output.dtype)))
        and not (weights.type.block_size or case.output.axis is not None)
        and all(tensor.dtype is S32 for tensor in bias)
    )
    if not has_operator:
        return build_qdq_recipe(case)
    requantization = _build_requantization(case, compute_multiplier(case), is_convolution(case))
    steps = accumulate(case), *requantization, *build_saturation(case)
    return Recipe(steps, case.shape, "QLinearConv" if is_convolution(case) else "QLinearMatMul")


def _build_requantization(case: Case, multiplier: np.ndarray, adds_offset_first: bool) -> Steps:
    """The float32 multiplier is applied in float64. QLinearConv adds the offset before rounding."""
    rescale = Multiply(multiplier.astype(np.float64), name="rescale")
    if not adds_offset_first:
        return rescale, *build_rounding(case.output)
    add_offset = Add(np.float64(case.output.offset), name="add the output's offset")
    return rescale, add_offset, RoundClamped(EVEN)


@SPECIFICATION.rules("output_stage", features=[PER_CHANNEL_MULTIPLIERS])
def check_output_stage(case: Case) -> Iterator[Check]:
    for name, tensor in case.inputs.items():
        yield check_dtype(name, tensor.dtype, (S32,))
    is_valid = has_8_bit_codes(case.output.dtype) and case.output.axis is None
    actual, fix = f"the output is {case.output}", "the output as QASYMM8"
    yield Check("the output has 8-bit codes and one scale", is_valid, actual, fix)
    yield from check_offsets(case)


def build_output_stage_recipe(
    case: Case, build_requantization: Callable[[np.ndarray], Steps]
) -> Recipe:
    """Return the last steps of QLinearConv, with the case's multiplier rounded to float32."""
    if not np.isfinite(multiplier := np.asarray(get_stage_multiplier(case), np.float32)).all():
        raise NotModelled(_OVERFLOW_MESSAGE)
    steps: Steps = (Read("x"),)
    if "bias" in case.inputs:
        steps += Read("bias"), Sum(np.int32, name="add the bias")
    steps += build_requantization(multiplier)
    if bounds := case.attrs["bounds"]:
        steps += (Clamp(*map(np.int32, bounds), name="clamp to the bounds"),)
    return Recipe((*steps, Narrow(case.output.dtype.storage)), case.shape, "QLinearConv")


@REFERENCE.models("output_stage", features=[PER_CHANNEL_MULTIPLIERS])
def build_reference_output_stage_recipe(case: Case) -> Recipe:
    return build_output_stage_recipe(
        case, partial(_build_requantization, case, adds_offset_first=True)
    )


@SPECIFICATION.rules("gemmlowp")
def check_matmul_integer(case: Case) -> Iterator[Check]:
    for name, tensor in case.inputs.items():
        is_valid, actual = tensor.data.dtype in (np.uint8, np.int8), f"{name} is {tensor.dtype}"
        yield Check(f"{name} has 8 bits", is_valid, actual, f"{name} as QASYMM8")
        low, high = -tensor.dtype.high, -tensor.dtype.low
        yield Check(
            f"{name}'s offset, which is minus its zero point, is from {low} to {high}",
            low <= tensor.offset <= high,
            f"it is {tensor.offset}",
            f"offset={np.clip(tensor.offset, low, high)}",
        )
    yield check_dtype("the output", case.output.dtype, (S32,))


REFERENCE.models("gemmlowp")(build_accumulator_recipe)
