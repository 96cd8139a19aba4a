"""The parts of the weighted layers that ACL's kernels and its reference share."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.errors import NotModelled
from acl_explore.core.recipes.quantization import build_output_conversion
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Read, Source, Steps
from acl_explore.core.recipes.steps import Clamp
from acl_explore.core.text_formatting import format_float32
from acl_explore.core.types.dtypes import QSYMM8_PER_CHANNEL, S32, DType
from acl_explore.core.validation import Check, check_dtype
from acl_explore.operators.weighted import get_kernel_size
from acl_explore.runtimes.acl.common import (
    LAYER_DTYPES,
    check_no_fused_activation,
    check_output_has_input_dtype,
)
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.acl.requantization import (
    build_scalar_rescale,
    compute_real_multiplier,
    encode_real_multiplier,
    find_shift_bugs,
    rounds_once,
)
from acl_explore.runtimes.activation_bounds import quantize_activation_bounds
from acl_explore.runtimes.shared_steps import build_bias_addition


def compute_activation_bounds(case: Case) -> np.ndarray:
    """Return the activation's bounds as codes in float64, not limited to the output's type."""
    output_type = case.output
    if abs(output_type.offset) > 2**21 or not 1e-30 < output_type.scale < 1e30:
        raise NotModelled(f"ACL's activation is not modelled for an output of type {output_type}")
    return quantize_activation_bounds(
        case.attrs["activation"], output_type.scale, output_type.offset
    )


def build_clamped_output(case: Case, bounds: Sequence[float] | np.ndarray, name: str) -> Steps:
    """Return the steps that add the output's offset, clamp to `bounds` and saturate."""
    *add_offset, narrow = build_output_conversion(case.output)
    low, high = np.clip(bounds, case.output.dtype.low, case.output.dtype.high).astype(np.int32)
    return *add_offset, Clamp(low, high, name=name), narrow


def build_output_with_activation_pass(case: Case) -> Steps:
    """Return the output conversion and a separate in-place activation, which equals a clamp."""
    if (activation := case.attrs.get("activation")) is None:
        return build_output_conversion(case.output)
    name = f"{activation}, in a second pass"
    return build_clamped_output(case, compute_activation_bounds(case), name)


def build_scalar_layer_recipe(
    case: Case, platform: Platform, sums: Source, kernel: str, bugs: tuple[KnownBug, ...] = ()
) -> Recipe:
    """Return a layer that requantises `sums` in scalar C++."""
    multiplier, exponent = encode_real_multiplier(compute_real_multiplier(case))
    rescale = build_scalar_rescale(multiplier, exponent, rounds_once(platform))
    steps = sums, *rescale, *build_output_with_activation_pass(case)
    return Recipe(steps, case.shape, kernel, faults=bugs + find_shift_bugs(exponent))


def get_byte_padding(case: Case) -> tuple[int, tuple[KnownBug, ...]]:
    """Return x's offset truncated to a byte, which fills the padding, and the bug if it differs."""
    x = case.inputs["x"]
    code = int(np.int32(x.offset).astype(x.dtype.storage))
    if code == x.offset or not np.any(case.attrs["padding"]):
        return code, ()
    text = f"x's offset does not fit in a byte, so the padding is {code}, which is not a real zero."
    return code, (KnownBug(text),)


def check_bias_dtype(case: Case, expected: DType | None = None) -> Iterator[Check]:
    """Yield the rule for a bias, if there is one: by default S32, or x's type for a float x."""
    x_dtype, bias = case.inputs["x"].dtype, case.inputs.get("bias")
    if bias is None:
        return
    check = check_dtype("bias", bias.dtype, [expected or (x_dtype if x_dtype.is_float else S32)])
    if bias.dtype.is_float and x_dtype.is_quantized and not expected:
        check = check._replace(fix=f"{check.fix}, from encode_bias(bias, x, weights)")
    yield check


def require_offset_in_range(case: Case, *names: str) -> None:
    """Raise NotModelled if one of these inputs has an offset outside its dtype."""
    for name in names:
        if not (tensor_type := case.inputs[name].type).is_offset_in_range:
            raise NotModelled(
                f"{name} is {tensor_type}: only some kernels truncate its offset to a byte"
            )


def check_deconvolution(case: Case) -> Iterator[Check]:
    """Yield the rules of NEDeconvolutionLayer, which its reference also assumes."""
    x_dtype, weight_dtype = case.dtypes[:2]
    yield check_no_fused_activation(case)
    for name, default in (("dilation", 1), ("output_padding", 0)):
        value = case.attrs[name]
        yield Check(f"{name} is {default}", value == (default,) * 2, f"{name} is {value}")
    yield check_dtype("x", x_dtype, LAYER_DTYPES)
    yield check_dtype(
        "weights", weight_dtype, [x_dtype, *[QSYMM8_PER_CHANNEL] * x_dtype.is_quantized]
    )
    yield from check_bias_dtype(case)
    yield check_output_has_input_dtype(case)
    if not case.shape_error:
        kernel_size, padding = get_kernel_size(case), case.attrs["padding"]
        passed = bool(np.all(np.max(padding, axis=1) < kernel_size))
        actual = f"padding is {padding}, and the kernel {kernel_size}"
        yield Check("the padding is narrower than the kernel", passed, actual)


def check_stage_multiplier(case: Case) -> Check:
    """Return the rule for an output_stage's real multiplier, which ACL accepts from −1e-5."""
    multiplier = np.min(case.attrs["multiplier"])
    passed = case.attrs["shift"] is not None or np.float32(multiplier) >= np.float32(-1e-5)
    actual = f"multiplier is {format_float32(multiplier)}"
    return Check("a real multiplier is not negative", bool(passed), actual)


def build_stage_input(case: Case) -> tuple[Steps, Any, Any]:
    """Return an output_stage's steps up to the bias addition, its multiplier and its exponent."""
    multiplier, shift = case.attrs["multiplier"], case.attrs["shift"]
    total = Read("x"), *build_bias_addition(case)
    if shift is None:
        return total, *encode_real_multiplier(np.float32(multiplier))
    return total, np.int32(multiplier), -np.int32(shift)
