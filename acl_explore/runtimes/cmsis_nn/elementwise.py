"""Add, multiply, the activation functions and softmax."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import (
    build_double_rounding_rescale,
    build_offset_subtraction,
)
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Steps
from acl_explore.core.recipes.steps import Multiply, Sum
from acl_explore.core.validation import Check
from acl_explore.runtimes.cmsis_nn.common import (
    INT8_OR_INT16,
    check_signature,
    register_model,
    register_rules,
)
from acl_explore.runtimes.layout_common import check_same_quantization
from acl_explore.runtimes.litert import REFERENCE, reference
from acl_explore.runtimes.litert.common import (
    RescaleBuilder,
    compute_real_multiplier,
    finish_recipe,
    quantize_multiplier,
)
from acl_explore.runtimes.litert.int16_activations import build_int16_softmax
from acl_explore.runtimes.litert.rules import check_int16_offsets
from acl_explore.runtimes.litert.schemes import QUANTIZED, find_scheme, is_16_bit
from acl_explore.runtimes.litert.softmax import CheckedSum
from acl_explore.runtimes.tflite_micro import TFLITE_MICRO
from acl_explore.runtimes.tflite_micro.common import require_scheme

_MAX_EXP_SUM = 4096  # of a softmax row: the sum is a Q12.19 number


@register_rules("add", "multiply")
def check_binary(case: Case) -> Iterator[Check]:
    yield from check_signature(case, INT8_OR_INT16, "a", "b")
    yield from check_int16_offsets(case)
    sizes = {x.data.size for x in case.inputs.values()} | {int(np.prod(case.shape))}
    shapes = " and ".join(str(x.shape) for x in case.inputs.values())
    yield Check("no input is broadcast", len(sizes) == 1, f"the shapes are {shapes}")


def _build_input_alignment(case: Case, name: str, build_rescale: RescaleBuilder) -> Steps:
    shift = Multiply(np.int32(2 ** reference.get_headroom_bits(case)), name=f"shift {name} left")
    rescale = build_rescale(*reference.quantize_input_multiplier(case, name))
    return (
        *build_offset_subtraction(name, case.inputs[name]),
        shift,
        *(replace(step, name=f"{name}: {step.title}") for step in rescale),
    )


@register_model("add")
def build_add(case: Case, build_rescale: RescaleBuilder) -> Recipe:
    require_scheme(case, *QUANTIZED)
    a, b = (_build_input_alignment(case, name, build_rescale) for name in "ab")
    sum_scale = reference.compute_common_scale(case) / 2 ** reference.get_headroom_bits(case)
    rescale = build_rescale(*quantize_multiplier(sum_scale / case.output.scale))
    kernel = f"arm_elementwise_add_s{case.output.dtype.bits}"
    return finish_recipe(case, kernel, (*a, *b, Sum(np.int32), *rescale))


@register_model("multiply")
def build_multiply(case: Case, build_rescale: RescaleBuilder) -> Recipe:
    require_scheme(case, *QUANTIZED)
    multiplier = compute_real_multiplier(case, "a", "b")
    kernel = f"arm_elementwise_mul_s{case.output.dtype.bits}"
    if multiplier >= 2**30 and build_rescale is build_double_rounding_rescale:
        bug = KnownBug(
            "a left shift of 31 bits or more is undefined in C. This is the result on Arm."
        )
        return finish_recipe(
            case, kernel, reference.build_rescaled_product(case, is_vector=True), bug
        )
    rescale = build_rescale(*quantize_multiplier(multiplier))
    return finish_recipe(case, kernel, (*reference.build_product(case), *rescale))


@register_rules("activation")
def check_activation(case: Case) -> Iterator[Check]:
    """The ReLU functions have no quantisation parameters, and the others only a shift."""
    function, x = case.attrs["activation"], case.inputs["x"].type
    allowed = {
        "RELU": INT8_OR_INT16,
        "RELU6": ("int8",),
        "LOGISTIC": ("int16",),
        "TANH": ("int16",),
    }
    yield Check(f"the function is one of {', '.join(allowed)}", function in allowed, function)
    yield from check_signature(case, allowed.get(function, INT8_OR_INT16), "x")
    if find_scheme(case) not in QUANTIZED:
        return
    yield Check("x's offset is 0", x.offset == 0, f"x is {x}")
    if function in ("RELU", "RELU6"):
        yield check_same_quantization(case)
    if function == "RELU6":
        yield Check("x's scale is 1, as arm_relu6_s8 clamps to the code 6", x.scale == 1, str(x))
    if function in ("LOGISTIC", "TANH"):
        yield Check("x's scale is a power of two", np.frexp(x.scale)[0] == 0.5, f"x is {x}")
        is_q15 = (case.output.scale, case.output.offset) == (2**-15, 0)
        yield Check("the output is Q0.15", is_q15, str(case.output), "QSYMM16(2**-15)")


@register_model("activation")
def build_activation(case: Case, build_rescale: RescaleBuilder) -> Recipe:
    require_scheme(case, *QUANTIZED)
    kernels = {"RELU": f"arm_relu_q{case.output.dtype.bits - 1}", "RELU6": "arm_relu6_s8"}
    kernel = kernels.get(case.attrs["activation"], "arm_nn_activation_s16")
    return replace(TFLITE_MICRO.build_unchecked_recipe(case), kernel=kernel)


@register_rules("softmax")
def check_softmax(case: Case) -> Iterator[Check]:
    """The functions have no output parameters. arm_softmax_u8 gives codes from 0."""
    if case.dtypes[0].storage is not np.uint8:
        yield from TFLITE_MICRO.checks(case)
        yield Check("x is quantised", case.dtypes[0].is_quantized, f"x is {case.dtypes[0]}")
        return
    yield from check_signature(case, ("uint8",), "x")
    passed = (case.output.scale, case.output.offset) == (1 / 256, 0)
    rule = "the output has a scale of 1/256 and an offset of 0"
    yield Check(rule, passed, str(case.output), "QASYMM8(1 / 256)")


@register_model("softmax")
def build_softmax(case: Case, build_rescale: RescaleBuilder) -> Recipe:
    """The 8-bit functions do not call arm_nn_requantize, so both builds agree on them."""
    require_scheme(case, *QUANTIZED)
    x, out = case.dtypes
    if is_16_bit(x):
        recipe = build_int16_softmax(case, np.float64, np.float32, build_rescale)
        return replace(recipe, kernel="arm_softmax_s16")
    if not case.attrs["beta"] * case.inputs["x"].scale > 2**-26:
        raise NotModelled("beta times x's scale is at most 2^-26, which needs a negative shift")
    recipe = REFERENCE.build_unchecked_recipe(case).rewrite(
        lambda steps: (
            replace(s, limit=_MAX_EXP_SUM) if isinstance(s, CheckedSum) else s for s in steps
        )
    )
    suffix = "u8" if x.storage is np.uint8 else "s8" if out.bits == 8 else "s8_s16"
    return replace(recipe, kernel=f"arm_softmax_{suffix}")
