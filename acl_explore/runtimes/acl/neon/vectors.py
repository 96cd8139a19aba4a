"""The loop structure of the elementwise kernels, and the vector helpers of NEAsymm.h."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.quantization import build_output_conversion
from acl_explore.core.recipes.recipe import Tail
from acl_explore.core.recipes.step import FastPathSteps, Steps
from acl_explore.core.recipes.steps import Add, Multiply, Narrow, Round, ShiftRight
from acl_explore.core.types.dtypes import QASYMM8_SIGNED, DType, TensorType
from acl_explore.runtimes.acl.dimensions import get_acl_rank
from acl_explore.runtimes.acl.platforms import Platform
from acl_kernels.arithmetic import Overflow, Rounding

SME2_BODY_LANES = 128  # two 512-bit vectors of bytes


def get_lane_count(dtype: DType) -> int:
    """Return the number of elements in a 128-bit vector."""
    return 128 // dtype.bits


def build_vector_quantization(
    output_type: TensorType, scale: Any = None, rounding: Rounding = Rounding.TO_NEAREST_EVEN
) -> Steps:
    """Return vquantize(), which multiplies by the reciprocal where the scalar code divides."""
    reciprocal = 1 / (np.float32(output_type.scale) if scale is None else scale)
    rescale = Multiply(reciprocal, name="multiply by 1 ÷ the output's scale")
    return rescale, Round(rounding), *build_output_conversion(output_type)


def build_fixed_point_output(
    steps: Steps,
    max_magnitude: int,
    offset: Any,
    shifts: tuple[int, int, int],
    output_type: TensorType,
    build_fast_path: Callable[[int, int], Steps] = lambda addend, bits: (),
    overflow: Overflow = Overflow.SATURATE,
) -> Steps:
    """Return `steps`, followed by the conversion of their fixed-point value to an 8-bit code.

    Parameters
    ----------
    steps : Steps
        They give an int32 within ±`max_magnitude`.
    offset : np.int32
        The output's offset in the same fixed-point format.
    shifts : tuple of int
        The bit counts of a truncating shift (or 0), a rounding shift to 16 bits (or 0) and a
        rounding shift to 8 bits.
    build_fast_path : callable
        Returns faster steps for the code of (value + addend) >> bits, if there are any.
    overflow : Overflow
        The policy of the narrowing to 16 bits: SQRSHRN saturates, and RSHRNB wraps.
    """
    truncated_bits, first_bits, last_bits = shifts
    fraction_bits, up = sum(shifts), Rounding.TO_NEAREST_UP
    narrow = Narrow(output_type.dtype.storage)
    conversion: Steps = (Add(offset, name=f"add the offset × 2^{fraction_bits}"),)
    rounding_constant = 1 << fraction_bits - 1
    if truncated_bits:
        name = f"drop {truncated_bits} fraction bits"
        conversion += (ShiftRight(truncated_bits, Rounding.FLOOR, name=name),)
    if first_bits:
        halfword = np.uint16 if output_type.dtype.low == 0 else np.int16
        conversion += (
            ShiftRight(first_bits, up, name=f"round off {first_bits} fraction bits"),
            Narrow(halfword, overflow, name="narrow to 16 bits"),
        )
        rounding_constant += 1 << truncated_bits + first_bits - 1
    conversion += ShiftRight(last_bits, up, name=f"round off the last {last_bits}"), narrow

    # One addition of both rounding constants and one shift are equivalent, unless a value wraps.
    addend = int(offset) + rounding_constant
    limit_bits = 31 if overflow == Overflow.SATURATE else 15 + truncated_bits + first_bits
    if max_magnitude + abs(addend) >= 2**limit_bits:
        return *steps, *conversion
    fast_conversion = Add(np.int32(addend)), ShiftRight(fraction_bits, Rounding.FLOOR), narrow
    fast_path = build_fast_path(addend, fraction_bits) or (*steps, *fast_conversion)
    return FastPathSteps((*steps, *conversion), fast_path)


def create_scalar_tail(case: Case, steps: Steps, lanes: int = 16) -> Tail:
    """Return the tail of each row. Without broadcasting, the whole tensor is a single row."""
    sizes = {tensor.data.size for tensor in case.inputs.values()}
    return Tail(steps, lanes, flat=sizes == {math.prod(case.shape)})


def get_broadcast_input(case: Case) -> str | None:
    """Return the name of the input that is broadcast along the last axis (ACL's X), or None."""
    a_length, b_length = ((1, *case.inputs[name].shape)[-1] for name in "ab")
    return None if a_length == b_length else "b" if b_length == 1 else "a"


def has_sme2_elementwise_kernel(case: Case, platform: Platform) -> bool:
    """Return whether SME2's add and multiply kernels support the type and shapes of `case`."""
    is_signed = case.output.dtype is QASYMM8_SIGNED
    if not (platform.has_sme2 and is_signed) or get_broadcast_input(case):
        return False
    has_equal_shapes = all(t.data.size == math.prod(case.shape) for t in case.inputs.values())
    return has_equal_shapes or get_acl_rank(case.shape) <= 4
