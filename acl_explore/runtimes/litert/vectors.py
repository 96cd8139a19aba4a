"""Where the optimised kernels' vector loops end, and the 16-bit lanes that they finish in."""

import math
from dataclasses import replace
from itertools import groupby, zip_longest
from typing import NamedTuple

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.quantization import build_output_conversion
from acl_explore.core.recipes.recipe import Recipe, Tail
from acl_explore.core.recipes.step import Steps
from acl_explore.core.recipes.steps import Add, Cast, Narrow
from acl_explore.runtimes.litert.common import build_activation_clamp, build_output_stage
from acl_explore.runtimes.shared_steps import SelectBodyOrTail
from acl_kernels.arithmetic import Overflow

INT16_OVERFLOW_THRESHOLD = 2**15 - 256  # a value this large may not fit 16 bits with its offset


def build_int16_output_stage(
    case: Case, max_magnitude: float, narrowing: Overflow = Overflow.WRAP, clamps: bool = True
) -> Steps:
    """Build the output stage, with the offset added in 16 bits if `max_magnitude` can overflow."""
    if max_magnitude < INT16_OVERFLOW_THRESHOLD:
        return build_output_stage(case) if clamps else build_output_conversion(case.output)
    return (
        Cast(np.int16) if narrowing is Overflow.WRAP else Narrow(np.int16, name="into 16 bits"),
        Add(np.int16(case.output.offset), name="add the output's offset in 16 bits"),
        *(build_activation_clamp(case) if clamps else ()),
        Narrow(case.output.dtype.storage),
    )


class InnerLoop(NamedTuple):
    length: int
    has_scalar_input: bool  # one input is constant along the loop


def find_inner_loop(case: Case) -> InnerLoop | None:
    """Return the innermost loop that ProcessBroadcastShapes selects; None for the reference's.

    The five nested loops take, from the last axis: equal axes, one input broadcast, equal axes,
    the other input broadcast, equal axes.
    """
    shapes = (x.shape[::-1] for x in case.inputs.values())
    pairs = [pair for pair in zip_longest(*shapes, fillvalue=1) if pair != (1, 1)]
    groups = [
        (broadcast_input, math.prod(map(max, group)))
        for broadcast_input, group in groupby(pairs, lambda p: None if p[0] == p[1] else p.index(1))
    ]
    broadcast_inputs = [index for index, _ in groups if index is not None]
    if len(broadcast_inputs) > len(set(broadcast_inputs)):
        return None
    return InnerLoop(groups[0][1], groups[0][0] is not None) if groups else InnerLoop(1, False)


def vectorize_recipe(
    scalar: Recipe, kernel: str, body: Steps, lane_count: int, loop_length: int = 0
) -> Recipe:
    """Use `body` for whole vectors, and `scalar` for the rest of each loop (default: one loop)."""
    shape, size = scalar.shape, math.prod(scalar.shape)
    length = loop_length or size
    if length < lane_count:
        return replace(scalar, kernel=f"{kernel}, too short for a vector")
    if length % lane_count == 0:
        return replace(scalar, steps=body, kernel=kernel)
    if length in (size, shape[-1]):
        tail = Tail(scalar.steps, lane_count, flat=length != shape[-1])
        return replace(scalar, steps=body, kernel=kernel, tail=tail)
    loop_shape = next(shape[i:] for i in range(len(shape)) if math.prod(shape[i:]) == length)
    is_tail = (np.arange(length) >= length - length % lane_count).astype(np.int32)
    select = SelectBodyOrTail(is_tail.reshape(loop_shape))
    steps = *body[:-1], Cast(np.int32), *scalar.steps[:-1], select, body[-1]
    return replace(scalar, steps=steps, kernel=kernel)
