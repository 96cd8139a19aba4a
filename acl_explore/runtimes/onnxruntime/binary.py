"""QLinearAdd and QLinearMul, whose kernels differ between x86 and arm64, and Sub on floats."""

from collections.abc import Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.conversions import RoundClamped
from acl_explore.core.recipes.quantization import build_dequantization, build_offset_subtraction
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.step import Read, Steps
from acl_explore.core.recipes.steps import (
    Add,
    AddProduct,
    Divide,
    Multiply,
    MultiplyAdd,
    Product,
    Round,
    ShiftRight,
    Sum,
)
from acl_explore.core.validation import Check
from acl_explore.runtimes.onnx_reference.qdq import build_qdq_recipe
from acl_explore.runtimes.onnx_reference.quantization import EVEN, build_saturation
from acl_explore.runtimes.onnx_reference.rules import check_arithmetic_attributes
from acl_explore.runtimes.onnxruntime import ARM64, COMMON, X86
from acl_explore.runtimes.onnxruntime.common import (
    build_x86_conversion_recipe,
    require_quantized_input,
)
from acl_explore.runtimes.onnxruntime.rules import check_float_operator_types, check_qlinear_types
from acl_kernels.arithmetic import Rounding, multiply_add


@COMMON.rules("add", "subtract", "multiply")
def check_binary(case: Case) -> Iterator[Check]:
    is_float_operator = case.op == "subtract"
    yield from check_float_operator_types(case) if is_float_operator else check_qlinear_types(case)
    yield from check_arithmetic_attributes(case)


COMMON.models("subtract")(build_qdq_recipe)


def _get_operand_order(case: Case) -> tuple[str, str]:
    """Return the names of the kernel's first and second operands.

    The inner loop runs along the last shared axis on which the inputs are not both of length 1.
    Only the second operand can be a scalar in that loop, so a broadcast `a` is swapped with `b`.
    """
    a_shape, b_shape = (case.inputs[name].shape or (1,) for name in "ab")
    pairs = zip(a_shape[::-1], b_shape[::-1], strict=False)
    a_length, _ = next((pair for pair in pairs if pair != (1, 1)), (1, 1))
    return ("b", "a") if a_length == 1 else ("a", "b")


def _compute_scale_ratio(case: Case, name: str) -> np.float32:
    return np.float32(case.inputs[name].scale) / np.float32(case.output.scale)


@X86.models("add")
@require_quantized_input
def build_x86_add_recipe(case: Case, code_shift: int = 0) -> Recipe:
    """Two fused multiply-adds on the raw codes, with all three offsets folded into one float."""
    first, second = _get_operand_order(case)
    first_ratio, second_ratio = (_compute_scale_ratio(case, name) for name in (first, second))
    first_offset, second_offset, output_offset = (
        np.float32(case.types[name].offset + code_shift) for name in (first, second, "the output")
    )
    constant = output_offset - multiply_add(first_ratio, first_offset, second_ratio * second_offset)
    shift = (Add(np.int32(code_shift), name="convert to uint8"),) if code_shift else ()
    steps = (
        *(Read(second), *shift),
        MultiplyAdd(second_ratio, constant[()], name=f"rescale {second}, add the offsets"),
        *(Read(first), *shift),
        AddProduct(first_ratio, name=f"rescale and add {first}"),
    )
    max_value = 256 * float(first_ratio + second_ratio)
    return build_x86_conversion_recipe(case, "QLinearAdd (AVX2)", steps, max_value, code_shift)


@ARM64.models("add")
@require_quantized_input
def build_arm64_add_recipe(case: Case) -> Recipe:
    """22-bit multipliers and one rounding shift, if the scale ratios are in their range."""
    ratios = np.array([_compute_scale_ratio(case, name) for name in "ab"])
    shift = 22 - np.frexp(ratios.max())[1]
    multipliers = np.rint(np.ldexp(ratios, shift))
    if ratios.min() < 2**-14 or ratios.max() >= 256 or shift > 31 or multipliers.max() >= 2**22:
        return _build_scalar_add_recipe(case)
    a_steps, b_steps = (
        (
            *build_offset_subtraction(name, case.inputs[name]),
            Multiply(multiplier, name=f"rescale {name}"),
        )
        for name, multiplier in zip("ab", multipliers.astype(np.int32), strict=True)
    )
    steps = (
        *a_steps,
        *b_steps,
        Sum(np.int32),
        ShiftRight(np.int32(shift), Rounding.TO_NEAREST_AWAY),
        Add(np.int32(case.output.offset), name="add the output's offset"),
        *build_saturation(case),
    )
    return Recipe(steps, case.shape, "QLinearAdd (Neon, fixed point)")


def _build_scalar_add_recipe(case: Case) -> Recipe:
    """MlasQLinearAddKernelRawHelper, in which the compiler fuses one product into the sum."""
    first, second = _get_operand_order(case)
    steps = (
        *build_dequantization(second, case.inputs[second]),
        *build_offset_subtraction(first, case.inputs[first]),
        AddProduct(np.float32(case.inputs[first].scale), name=f"dequantise and add {first}"),
        Divide(np.float32(case.output.scale), name="divide by the output's scale"),
        Add(np.float32(case.output.offset), name="add the output's offset"),
        RoundClamped(EVEN),
        *build_saturation(case),
    )
    return Recipe(steps, case.shape, "QLinearAdd (scalar)")


def _build_integer_product(case: Case) -> tuple[Steps, np.float32]:
    """Return the steps of the int32 product, and its multiplier to the output's scale."""
    a, b = case.inputs["a"], case.inputs["b"]
    steps = *build_offset_subtraction("a", a), *build_offset_subtraction("b", b), Product(np.int32)
    return steps, np.float32(a.scale) * np.float32(b.scale) / np.float32(case.output.scale)


@X86.models("multiply")
@require_quantized_input
def build_x86_multiply_recipe(case: Case, code_shift: int = 0) -> Recipe:
    product, multiplier = _build_integer_product(case)
    add_offset = Add(np.float32(case.output.offset + code_shift), name="add the output's offset")
    steps = *product, Multiply(multiplier, name="rescale"), add_offset
    max_value = 2**16 * float(multiplier)
    return build_x86_conversion_recipe(case, "QLinearMul (SSE2)", steps, max_value, code_shift)


@ARM64.models("multiply")
@require_quantized_input
def build_arm64_multiply_recipe(case: Case) -> Recipe:
    product, multiplier = _build_integer_product(case)
    rescale = MultiplyAdd(
        multiplier, np.float32(case.output.offset), name="rescale, add the offset"
    )
    steps = *product, rescale, Round(EVEN), *build_saturation(case)
    return Recipe(steps, case.shape, "QLinearMul (Neon)")
