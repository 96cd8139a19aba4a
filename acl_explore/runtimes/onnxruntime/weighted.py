"""QLinearConv, QGemm, ConvInteger and MatMulInteger: int32 sums, then one float32 multiplication.

The sums are exact, except in the kernels that add pairs of products in 16 bits.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.recipes.recipe import Recipe
from acl_explore.core.recipes.steps import Multiply
from acl_explore.core.runtime import Runtime
from acl_explore.core.types.dtypes import F32, S32
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.matrices import PER_CHANNEL_MULTIPLIERS
from acl_explore.runtimes.accumulation import accumulate
from acl_explore.runtimes.onnx_reference.float_operators import build_fused_activation
from acl_explore.runtimes.onnx_reference.integer_layers import (
    build_accumulator_recipe,
    build_output_stage_recipe,
    check_accumulator_output,
    compute_multiplier,
    is_convolution,
)
from acl_explore.runtimes.onnx_reference.qdq import QLINEAR_OPS, build_qdq_recipe
from acl_explore.runtimes.onnx_reference.quantization import build_rounding, build_saturation
from acl_explore.runtimes.onnx_reference.rules import FEATURES, get_data_types, has_8_bit_codes
from acl_explore.runtimes.onnxruntime import ARM64, COMMON, CORTEX_A53, HASWELL
from acl_explore.runtimes.onnxruntime.common import require_quantized_input
from acl_explore.runtimes.onnxruntime.pair_overflow import add_pair_overflow, get_adjacent_pairs
from acl_explore.runtimes.onnxruntime.rules import check_float_operator_types, check_qlinear_types
from acl_kernels.arithmetic import Overflow

type _Model = Callable[..., Recipe]

_NO_PAIRS = np.empty((0, 2), np.intp)
_DEPTHWISE_3X3_PAIRS = np.array([(0, 2), (1, 3), (4, 6), (5, 7)])


def _register_model(runtime: Runtime) -> Callable[[_Model], _Model]:
    """Return a decorator for a model of the layers, matmul and gemmlowp."""
    return lambda model: runtime.models("gemmlowp")(
        runtime.models(*QLINEAR_OPS, features=FEATURES)(model)
    )


def _needs_qdq_form(case: Case) -> bool:
    return any(t.dtype.is_feature or t.block_size for t in get_data_types(case).values())


@COMMON.rules(*QLINEAR_OPS, features=FEATURES)
def check_layer(case: Case) -> Iterator[Check]:
    (x_name, x), (weight_name, weights), *_ = case.inputs.items()
    if case.output.dtype is S32 and x.dtype.is_quantized:
        yield from check_accumulator_output(case)
    elif x.dtype.is_quantized and not _needs_qdq_form(case):
        has_float_output = not is_convolution(case) and case.output.dtype is F32
        yield from check_qlinear_types(case, [x_name] + ["the output"] * (not has_float_output))
        yield Check(
            f"{weight_name}: quantised to int8, or to uint8 if {x_name} is",
            has_8_bit_codes(weights.dtype) and weights.data.dtype in (np.int8, x.data.dtype),
            f"{x_name} is {x.dtype} and {weight_name} is {weights.dtype}",
            f"{weight_name} as QASYMM8_SIGNED",
        )
        if "bias" in case.inputs:
            yield check_dtype("bias", case.inputs["bias"].dtype, (S32,))


@require_quantized_input
def _build_layer_recipe(case: Case) -> Recipe:
    if case.output.dtype is S32:
        return build_accumulator_recipe(case)
    if _needs_qdq_form(case):
        raise NotModelled("no quantised kernel takes these types; load a QDQ model that has them")
    if case.output.dtype is F32:
        output_steps = build_fused_activation(case)
    else:
        output_steps = *build_rounding(case.output), *build_saturation(case)
    steps = accumulate(case), Multiply(compute_multiplier(case), name="rescale"), *output_steps
    kernel = {"fully_connected": "QGemm", "matmul": "QLinearMatMul"}.get(case.op, "QLinearConv")
    return Recipe(steps, case.shape, kernel)


@_register_model(COMMON)
def build_exact_recipe(case: Case) -> Recipe:
    return build_accumulator_recipe(case) if case.op == "gemmlowp" else _build_layer_recipe(case)


COMMON.rules("transpose_conv2d")(check_float_operator_types)
COMMON.models("transpose_conv2d")(build_qdq_recipe)


@COMMON.models("output_stage", features=[PER_CHANNEL_MULTIPLIERS])
def build_requantization_recipe(case: Case) -> Recipe:
    rounding = build_rounding(case.output)
    return build_output_stage_recipe(case, lambda m: (Multiply(m, name="rescale"), *rounding))


class _Layer:
    """The properties of a recipe's sum by which MLAS selects a kernel."""

    def __init__(self, recipe: Recipe, sums: Accumulate) -> None:
        self.depth, self.tap_count = sums.depth, math.prod(sums.windows.kernel)
        self.input_count, self.output_count = self.depth // self.tap_count, sums.shape[-1]
        self.group_count = sums.windows.channels // self.input_count
        self.has_signed_input = sums.input_type == np.int8
        self.has_signed_weights = sums.filters.dtype == np.int8
        self.is_conv_integer = recipe.kernel == "ConvInteger"
        is_qlinear_conv = recipe.kernel == "QLinearConv"
        self.is_symmetric = (
            is_qlinear_conv and self.has_signed_weights and not np.any(sums.weight_offset)
        )
        self.is_depthwise = (
            is_qlinear_conv
            and (self.input_count, self.output_count) == (1, self.group_count)
            and np.ptp(sums.weight_offset) == 0
        )

    def to_tap_major(self, pairs: np.ndarray) -> np.ndarray:
        """Convert `pairs` from ConvInteger's order, (input channel, kernel tap)."""
        channels, taps = np.divmod(pairs, self.tap_count)
        return np.asarray(taps * self.input_count + channels)


def _get_neon_pairs(depth: int) -> np.ndarray:
    """Return the pairs of a Neon kernel without dot products: (k, k + 8) in each block of 16."""
    first = np.flatnonzero(np.arange(depth - 8) % 16 < 8)
    return np.stack([first, first + 8], axis=1)


def _find_depthwise_pairs(layer: _Layer) -> np.ndarray:
    """Return the pairs of arm64's symmetric depthwise kernels, which never use dot products."""
    if not (layer.is_depthwise and layer.is_symmetric and layer.output_count % 8 == 0):
        return _NO_PAIRS
    is_3x3 = layer.depth == 9 and layer.output_count % 16 == 0
    return _DEPTHWISE_3X3_PAIRS if is_3x3 else get_adjacent_pairs(layer.depth)


def _find_cortex_a53_pairs(layer: _Layer) -> np.ndarray:
    if layer.is_conv_integer:  # the input is the GEMM's right operand
        pairs = layer.to_tap_major(_get_neon_pairs(layer.depth))
        return pairs if layer.has_signed_input else _NO_PAIRS
    if layer.is_depthwise or not layer.has_signed_weights:
        return _find_depthwise_pairs(layer)
    is_aligned = layer.input_count % 8 == layer.output_count % 8 == 0
    is_large = layer.group_count == 1 and layer.tap_count > 1 and layer.input_count >= 64
    if layer.is_symmetric and is_aligned and is_large:  # MlasConvSym, which pairs within a tap
        tap_offsets = np.arange(0, layer.depth, layer.input_count)[:, None, None]
        return np.reshape(tap_offsets + _get_neon_pairs(layer.input_count), (-1, 2))
    if layer.is_symmetric and layer.has_signed_input:  # MlasSymmQgemm, which widens each product
        return _NO_PAIRS
    return _get_neon_pairs(layer.depth)


@_register_model(HASWELL)
def build_haswell_recipe(case: Case, code_shift: int = 0) -> Recipe:
    recipe = build_exact_recipe(case)
    if not isinstance(sums := recipe.steps[0], Accumulate):
        return recipe
    layer = _Layer(recipe, sums)
    if layer.is_conv_integer and layer.has_signed_input and not layer.has_signed_weights:
        raise NotModelled("ConvInteger's pair saturation of uint8 weights × an int8 input")
    is_mixed = layer.has_signed_weights and (code_shift or not layer.has_signed_input)
    if layer.is_depthwise or layer.is_conv_integer or not is_mixed:
        return recipe
    return add_pair_overflow(recipe, get_adjacent_pairs(layer.depth), Overflow.SATURATE)


@_register_model(ARM64)
def build_arm64_recipe(
    case: Case, find_pairs: Callable[[_Layer], np.ndarray] = _find_depthwise_pairs
) -> Recipe:
    recipe = build_exact_recipe(case)
    if not isinstance(sums := recipe.steps[0], Accumulate):
        return recipe
    return add_pair_overflow(recipe, find_pairs(_Layer(recipe, sums)), Overflow.WRAP)


@_register_model(CORTEX_A53)
def build_cortex_a53_recipe(case: Case) -> Recipe:
    return build_arm64_recipe(case, _find_cortex_a53_pairs)
