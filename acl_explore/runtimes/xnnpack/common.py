"""The 8-bit kernels that are equal on both architectures, and the parts of those that are not."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.conversions import RoundClamped
from acl_explore.core.recipes.functions import Tanh
from acl_explore.core.recipes.pointwise import Square
from acl_explore.core.recipes.quantization import build_offset_subtraction, build_output_conversion
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.reductions import WindowMax
from acl_explore.core.recipes.step import Read, Step, Steps
from acl_explore.core.recipes.steps import Multiply, Narrow, Round, ShiftRight
from acl_explore.core.types.dtypes import F32
from acl_explore.operators.common import ACTIVATION_RANGES
from acl_explore.operators.matrices import get_stage_multiplier
from acl_explore.operators.pooling import build_pool_windows
from acl_explore.operators.weighted import get_group_count, get_kernel_size
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.layout_common import LAYOUT, build_copy_recipe, check_same_quantization
from acl_explore.runtimes.litert import reference
from acl_explore.runtimes.litert.activations import build_table_recipe
from acl_explore.runtimes.litert.common import (
    EVEN,
    UP,
    build_activation_clamp,
    compute_real_multiplier,
    finish_recipe,
    get_scale,
)
from acl_explore.runtimes.litert.optimised import MultiplyAddBuilder
from acl_explore.runtimes.litert.output_stage import build_biased_sum
from acl_explore.runtimes.shared_steps import ARITHMETIC_STEPS
from acl_explore.runtimes.xnnpack import TARGETS
from acl_explore.runtimes.xnnpack.delegate import delegated
from acl_kernels.arithmetic import Value


def compute_activation_bounds(case: Case) -> Any:
    """Return the fused activation's codes. XNNPACK adds the offset, then rounds ties to even."""
    bounds = np.array(ACTIVATION_RANGES[case.attrs.get("activation")], np.float32)
    return np.rint(bounds / get_scale(case.output) + np.float32(case.output.offset))


def is_matrix_product(case: Case) -> bool:
    """Return whether XNNPACK runs a layer as fully connected, as it does a pointwise conv2d."""
    return case.op == "fully_connected" or (
        case.op == "conv2d"
        and get_kernel_size(case) == case.attrs["stride"] == (1, 1)
        and get_group_count(case) == 1
        and case.inputs["x"].shape[-1] + case.shape[-1] > 2
    )


def _finish_recipe(case: Case, kernel: str, *steps: Step) -> Recipe:
    return finish_recipe(case, f"xnn {kernel}", steps, bounds=compute_activation_bounds(case))


def products(case: Case, kernel: str, rescale: Callable[[Any], Steps]) -> Recipe:
    """Build the recipe of a multiply, a weighted layer or an output_stage.

    Parameters
    ----------
    case
        An 8-bit case.
    kernel
        The name of the requantisation.
    rescale
        Builds the steps that apply a float32 multiplier to an int32.

    Returns
    -------
    Recipe
    """
    if case.op == "output_stage":
        steps, multiplier = build_biased_sum(case), np.float32(get_stage_multiplier(case))
    else:
        is_multiply = case.op == "multiply"
        steps = reference.build_product(case) if is_multiply else (accumulate(case),)
        names = ("a", "b") if is_multiply else ("x", "weights")
        multiplier = compute_real_multiplier(case, *names, dtype=np.float32)
    return _finish_recipe(case, kernel, *steps, *rescale(multiplier))


def in_float32(case: Case) -> Recipe:
    """Build the recipe of a multiply or a weighted layer with the "fp32" requantisation."""
    return products(
        case, "fp32", lambda m: (Multiply(m, name="multiply in float32"), RoundClamped(EVEN))
    )


def _compute_reciprocal_scale(case: Case) -> np.float32:
    return np.float32(1 / get_scale(case.output))


def build_quantize(case: Case, round_step: Round) -> Recipe:
    x, conversion = case.inputs["x"], build_output_conversion(case.output)
    if x.dtype is F32:
        multiply = Multiply(
            _compute_reciprocal_scale(case), name="multiply by 1 ÷ the output's scale"
        )
        return Recipe((Read("x"), multiply, round_step, *conversion), case.shape, "xnn f32 vcvt")
    # Requantisation has a 16-bit multiplier, with as many fraction bits as its magnitude leaves.
    ratio = compute_real_multiplier(case, "x", dtype=np.float32)
    bits = 15 - np.clip(np.frexp(ratio)[1], 0, 7)
    multiplier = np.rint(np.ldexp(ratio, bits)).astype(np.int32)
    if multiplier == 2**15 and bits == 8:
        multiplier -= 1
    rescale = Multiply(multiplier), ShiftRight(np.int32(bits), UP)
    return Recipe(
        (*build_offset_subtraction("x", x), *rescale, *conversion), case.shape, "xnn vcvt"
    )


@delegated(TARGETS, "dequantize")
def build_dequantize(case: Case) -> Recipe:
    return replace(reference.build_dequantize(case), kernel="xnn vcvt")


@delegated(TARGETS, "add", "subtract")
def build_add(case: Case) -> Recipe:
    """The larger of the two multipliers has 21 bits, and the sum is rounded once."""
    ratios = {name: compute_real_multiplier(case, name, dtype=np.float32) for name in "ab"}
    bits = 21 - np.frexp(max(ratios.values()))[1]
    a, b = (
        (
            *build_offset_subtraction(name, case.inputs[name]),
            Multiply(np.rint(np.ldexp(ratio, bits)).astype(np.int32), name=f"rescale {name}"),
        )
        for name, ratio in ratios.items()
    )
    combine = ARITHMETIC_STEPS[case.op]
    return _finish_recipe(case, "vadd", *a, *b, combine(np.int32), ShiftRight(np.int32(bits), UP))


@delegated(TARGETS, "pool2d")
def build_max_pool(case: Case) -> Recipe:
    if not check_same_quantization(case).passed:
        raise NotModelled("XNNPACK runs a 1×1 pool as a clamp, which here also requantises")
    clamp = build_activation_clamp(case, compute_activation_bounds(case))
    steps = (
        WindowMax(Read("x"), build_pool_windows(case)),
        *clamp,
        Narrow(case.output.dtype.storage),
    )
    return Recipe(steps, case.shape, "xnn maxpool")


@delegated(TARGETS, *LAYOUT, scheme=None)
def build_copy(case: Case) -> Recipe:
    return build_copy_recipe(case, f"xnn {case.op}")


def build_mean(case: Case, build_multiply_add: MultiplyAddBuilder) -> Recipe:
    """Build a mean or a sum. Both offsets are folded into one float32 addend; ties go to even."""
    total, term_count = reference.build_axis_sum(case)
    divisor = np.float32(term_count if case.operator.is_average(case) else 1)
    factor = compute_real_multiplier(case, "x", dtype=np.float32) * (1 / divisor)
    addend = -np.float32(term_count) * np.float32(case.inputs["x"].offset)
    for step in build_multiply_add(factor, np.float32(case.output.offset)):
        addend = step.apply(addend)
    steps = total, *build_multiply_add(factor, np.float32(addend)), RoundClamped(EVEN)
    return Recipe((*steps, Narrow(case.output.dtype.storage)), case.shape, "xnn reduce")


def build_table(
    case: Case,
    function: Steps,
    build_multiply_add: MultiplyAddBuilder,
    name: str = "x",
    clamp: Steps = (),
) -> Recipe:
    """Build a unary operator's table. The offset is added before the rounding, ties to even."""
    rescale = build_multiply_add(_compute_reciprocal_scale(case), np.float32(case.output.offset))
    steps = *function, *rescale, RoundClamped(EVEN), *clamp, Narrow(case.output.dtype.storage)
    return build_table_recipe(case, "xnn lut", steps, name)


class Logistic(Step):
    """In float64, then rounded to float32. It only fills tables, so it is never compiled."""

    label = "logistic"

    def apply(self, x: Value) -> Value:
        power = np.exp(np.minimum(x, 101).astype(np.float64))
        return np.where(x < -100, 0, power / (1 + power)).astype(np.float32)

    def show(self, x: str) -> str:
        return f"exp({x}) ÷ (1 + exp({x}))"


def build_activation(case: Case, build_multiply_add: MultiplyAddBuilder) -> Recipe:
    function = Logistic() if case.attrs["activation"] == "LOGISTIC" else Tanh()
    return build_table(case, (function,), build_multiply_add)


def is_square(case: Case) -> bool:
    """Return whether a multiply's two inputs are one tensor."""
    a, b = case.inputs.values()
    return case.attrs["aliased_inputs"] and (a.type, a.shape) == (b.type, b.shape)


def build_square(case: Case, build_multiply_add: MultiplyAddBuilder) -> Recipe:
    """XNNPACK rewrites a multiply of a tensor with itself as a unary square."""
    clamp = build_activation_clamp(case, compute_activation_bounds(case))
    return build_table(case, (Square(),), build_multiply_add, "a", clamp)
