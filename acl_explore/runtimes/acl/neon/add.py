"""CpuAddKernel and CpuSubKernel. Only the former has SVE2 and SME2 kernels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.quantization import build_dequantization
from acl_explore.core.recipes.recipe import KnownBug, Recipe
from acl_explore.core.recipes.step import Read, Step, Steps
from acl_explore.core.recipes.steps import (
    Add,
    AddProduct,
    Cast,
    Multiply,
    MultiplyAdd,
    Narrow,
    Round,
    Sum,
)
from acl_explore.core.types.dtypes import ASYMMETRIC_8, F16, F32, QSYMM16, S16, S32, U8
from acl_explore.core.validation import Check, check_dtype_combination
from acl_explore.runtimes.acl.common import (
    build_scalar_quantization,
    check_fp16_support,
    check_no_fused_activation,
    create_int_overflow_bug,
)
from acl_explore.runtimes.acl.neon import NEON
from acl_explore.runtimes.acl.neon.vectors import (
    SME2_BODY_LANES,
    build_fixed_point_output,
    build_vector_quantization,
    create_scalar_tail,
    get_broadcast_input,
    has_sme2_elementwise_kernel,
)
from acl_explore.runtimes.acl.platforms import Platform
from acl_explore.runtimes.shared_steps import ARITHMETIC_STEPS
from acl_kernels.arithmetic import (
    MAX_BYTE_FACTOR_SUM,
    MAX_BYTE_SUM,
    Overflow,
    Rounding,
    Value,
    multiply_add,
    sum_scaled_bytes,
)

_SIGNATURES = [(dtype,) * 3 for dtype in (*ASYMMETRIC_8, QSYMM16, U8, S16, S32, F32, F16)]
_BROADCAST_BUG_PREFIX = "when a is broadcast along the last axis, the vector body"
_SWAPPED_SCALES_BUG = KnownBug(f"{_BROADCAST_BUG_PREFIX} swaps the inputs' scales.")
_LROUND = Round(Rounding.TO_NEAREST_AWAY, np.int64)


def check_quantized_overflow(case: Case) -> Check:
    """Return the rule of subtract and multiply against WRAP for quantised inputs."""
    overflow = case.attrs["overflow"]
    wraps = overflow == Overflow.WRAP and any(dtype.is_quantized for dtype in case.dtypes[:2])
    actual = f"{case.dtypes[0]} with {overflow}"
    return Check("quantised inputs do not WRAP", not wraps, actual, "overflow=SATURATE")


@NEON.rules("add", "subtract")
def check_addition(case: Case, platform: Platform) -> Iterator[Check]:
    yield check_no_fused_activation(case)
    yield from check_fp16_support(case.dtypes[0], platform)
    yield check_dtype_combination(case, _SIGNATURES)
    if case.op == "subtract":  # add accepts WRAP, and saturates
        yield check_quantized_overflow(case)


@NEON.models("add", "subtract")
def build_addition_recipe(case: Case, platform: Platform) -> Recipe:
    dtype, combine, is_add = case.output.dtype, ARITHMETIC_STEPS[case.op], case.op == "add"
    if dtype in ASYMMETRIC_8 and _fits_fixed_point(case):
        uses_sme2 = is_add and has_sme2_elementwise_kernel(case, platform)
        return _build_fixed_point_recipe(case, uses_sme2)
    if dtype.is_quantized and is_add and platform.has_sve2:
        return _build_sve2_recipe(case)
    if dtype.is_quantized:
        return _build_qsymm16_recipe(case) if dtype is QSYMM16 else _build_float_recipe(case)
    steps: Steps = (combine(dtype.storage),)
    if not dtype.is_float:
        wide_dtype = np.int64 if dtype is S32 else np.int32
        steps = combine(wide_dtype), Narrow(dtype.storage, case.attrs["overflow"])
    kernel = f"{case.op[:3]}_same_{'sve' if is_add and platform.sve_bits else 'neon'}"
    return Recipe((Read("a"), Read("b"), *steps), case.shape, kernel)


def _fold_quantization(case: Case, negates_b: bool) -> tuple[dict[str, Any], Any]:
    """Return the float32 terms of: output = a × factors["a"] + b × factors["b"] + offset."""
    output_scale = np.float32(case.output.scale)
    factors = {name: np.float32(x.scale) / output_scale for name, x in case.inputs.items()}
    if negates_b:
        factors["b"] = -factors["b"]
    offset = np.float32(case.output.offset)
    for name, tensor in case.inputs.items():
        offset = multiply_add(-factors[name], np.float32(tensor.offset), offset)[()]
    return factors, offset


def _fits_fixed_point(case: Case) -> bool:
    factors, offset = _fold_quantization(case, negates_b=False)
    gain = factors["a"] + factors["b"] if case.op == "add" else factors["a"] - factors["b"]
    return not (max(factors.values()) > 15 or gain * 256 + abs(offset) > 2**20 - 1)


@dataclass(frozen=True, eq=False)
class _SumOfScaledBytes(Step):
    a_factor: Value
    b_factor: Value
    addend: Value
    bits: int
    arity = 2

    def apply(self, a: Value, b: Value) -> Value:
        return sum_scaled_bytes(a, b, (self.a_factor, self.b_factor), self.addend, self.bits)


def _encode_fixed_point(value: Any) -> Any:
    return _LROUND.apply(value * 2048).astype(np.int32)[()]


def _build_fixed_point_recipe(case: Case, uses_sme2: bool) -> Recipe:
    """The factors are in 5.11 fixed point, and the sum in 21.11. SME2's body rounds only once."""
    factors, offset = _fold_quantization(case, case.op == "subtract")
    broadcast_input = get_broadcast_input(case)

    def build_term(name: str) -> Steps:
        if name == broadcast_input:
            rescale = Multiply(factors[name] * 2048, name=f"rescale {name} × 2^11, as a float")
            return Read(name), rescale, Round(Rounding.TO_NEAREST_AWAY)
        title = f"rescale {name}, in 5.11 fixed point"
        return Read(name), Multiply(_encode_fixed_point(factors[name]), name=title)

    total = *build_term("a"), *build_term("b"), Sum(np.int32)
    a_factor, b_factor = (_encode_fixed_point(factors[name]) for name in "ab")
    factor_sum = abs(int(a_factor)) + abs(int(b_factor))
    max_magnitude = 256 * (factor_sum + 2)

    def build_fast_path(addend: int, bits: int) -> Steps:
        is_small = factor_sum <= MAX_BYTE_FACTOR_SUM and max_magnitude + abs(addend) <= MAX_BYTE_SUM
        if broadcast_input or not is_small or len(set(case.dtypes)) > 1:
            return ()
        return Read("a"), Read("b"), _SumOfScaledBytes(a_factor, b_factor, np.int32(addend), bits)

    build_steps = partial(
        build_fixed_point_output,
        total,
        max_magnitude,
        _encode_fixed_point(offset),
        output_type=case.output,
        build_fast_path=build_fast_path,
    )
    if not uses_sme2:
        return Recipe(build_steps((0, 3, 8)), case.shape, "add_sub_q8_neon_fixedpoint")
    tail = create_scalar_tail(case, build_steps((0, 8, 3), overflow=Overflow.WRAP), SME2_BODY_LANES)
    wraps = max_magnitude + abs(offset) * 2048 >= 2**23 - 128
    text = "the tail narrows to 16 bits without saturation, so a sum beyond ±4096 LSB wraps."
    bugs = (KnownBug(text),) if wraps else ()
    return Recipe(build_steps((0, 0, 11)), case.shape, "add_qasymm8_signed_sme2", tail, bugs)


def _build_float_recipe(case: Case) -> Recipe:
    """add_sub_qasymm8_neon and its signed variant. GCC fuses the scalar code but not vmlaq_f32."""
    factors, offset = _fold_quantization(case, case.op == "subtract")
    broadcast_input, narrow = get_broadcast_input(case), Narrow(case.output.dtype.storage)
    add_offset, bugs = Add(offset, name="add the folded offsets"), [create_int_overflow_bug(case)]

    def build_term(name: str) -> Steps:
        return Read(name), Multiply(factors[name], name=f"rescale {name}")

    def build_fused_term(name: str) -> Steps:
        return Read(name), AddProduct(factors[name], name=f"add {name}, rescaled")

    if broadcast_input:
        other_input = "b" if broadcast_input == "a" else "a"
        title = f"rescale {broadcast_input}, add the offsets"
        rescale = MultiplyAdd(factors[broadcast_input], offset, name=title)
        body_rescale = replace(rescale, factor=factors["b"])
        body = Read(broadcast_input), body_rescale, *build_term(other_input), Sum(np.float32)
        tail = Read(broadcast_input), rescale, *build_fused_term(other_input)
        if factors[broadcast_input] != factors["b"] and case.shape[-1] >= 16:
            bugs.append(KnownBug(f"{_BROADCAST_BUG_PREFIX} rescales it with b's factor."))
    else:
        body = *build_term("a"), add_offset, *build_term("b"), Sum(np.float32)
        tail = *build_term("b"), *build_fused_term("a"), add_offset
    return Recipe(
        (*body, Round(Rounding.TO_NEAREST_EVEN), narrow),
        case.shape,
        "add_sub_qasymm8_neon",
        create_scalar_tail(case, (*tail, _LROUND, Cast(np.int32), narrow)),
        tuple(bugs),
    )


def _build_qsymm16_recipe(case: Case) -> Recipe:
    """add_qsymm16_neon and sub_qsymm16_neon. One product is rounded, and the other is fused."""
    is_add, broadcast_input = case.op == "add", get_broadcast_input(case)
    a_scale, b_scale = (np.float32(tensor.scale) for tensor in case.inputs.values())
    scales = {"a": a_scale, "b": b_scale if is_add else -b_scale}

    def build_sum(rounded_input: str, scales: dict[str, Any]) -> Steps:
        fused_input = "b" if rounded_input == "a" else "a"
        return (
            Read(rounded_input),
            Multiply(scales[rounded_input], name=f"multiply by {rounded_input}'s scale"),
            Read(fused_input),
            AddProduct(scales[fused_input], name=f"add {fused_input} × its scale"),
        )

    swaps_scales = is_add and broadcast_input == "a" and a_scale != b_scale and case.shape[-1] >= 8
    body = build_sum(
        broadcast_input or ("b" if is_add else "a"),
        {"a": b_scale, "b": a_scale} if swaps_scales else scales,
    )
    tail = *build_sum(broadcast_input or "b", scales), *build_scalar_quantization(case.output)
    return Recipe(
        (*body, *build_vector_quantization(case.output)),
        case.shape,
        f"{case.op[:3]}_qsymm16_neon",
        create_scalar_tail(case, tail, lanes=8),
        (_SWAPPED_SCALES_BUG,) if swaps_scales else (),
    )


def _build_sve2_recipe(case: Case) -> Recipe:
    """Both inputs are dequantised, and the quantisation truncates. There is no tail."""
    (a, b), output_type = case.inputs.values(), case.output
    swaps_scales = a.dtype is QSYMM16 and get_broadcast_input(case) == "a" and a.scale != b.scale
    if swaps_scales:
        a, b = b, a
    total = *build_dequantization("a", a), *build_dequantization("b", b), Sum(np.float32)
    reciprocal, offset = 1 / np.float32(output_type.scale), np.float32(output_type.offset)
    rescale = MultiplyAdd(reciprocal, offset, name="rescale and offset")
    steps = *total, rescale, Round(Rounding.TO_ZERO), Narrow(output_type.dtype.storage)
    bugs = (_SWAPPED_SCALES_BUG,) if swaps_scales else ()
    return Recipe(steps, case.shape, f"add_{output_type.dtype.lower()}_sve2", faults=bugs)
