"""Error statistics, in one pass over an output's errors and its references."""

from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from acl_kernels.emitter import StageEmitter
from acl_kernels.lanes import Lanes, emit_shuffle, get_element_type
from acl_kernels.planner import Calls, Planner, run_once, split_range

_LANE_COUNT = 4
_COMPONENT_COUNT, _ERROR_COUNT, _MOMENT_COUNT = 6, 4, 4
_CALL_SIZE = 1 << 14  # elements; threads share the calls
_OPERAND_TYPES = tuple(map(np.dtype, (np.float64, np.int8, np.float64, np.float64)))


def compute_error_moments(
    error: np.ndarray, clipped: np.ndarray, exact: np.ndarray, original: np.ndarray, scale: float
) -> tuple[np.ndarray, int]:
    """Return each component's max |e|, Σ|e|, Σe and Σe² in LSB, and the finite count.

    `error` is the output minus `exact`, in LSB; `exact` and `original` are in real units. The rows
    of the result are the total, input, rounding and clipping errors, then the signal's Σe² alone.
    """
    arrays = error, clipped, exact, original
    operands = (
        np.asarray(x, dtype).ravel() for x, dtype in zip(arrays, _OPERAND_TYPES, strict=True)
    )
    lanes = run_once(_plan_moments, *operands, np.array(1 / scale))
    moments = lanes.sum(axis=(0, 3))
    moments[:, 0] = lanes[:, :, 0].max(axis=(0, 2))
    return moments[:-1], int(moments[-1, -1])


def _split_components(error: Any, clipped: Any, exact: Any, original: Any, unit: Any) -> list[Any]:
    """`unit` converts real units to LSB. The last component counts the finite elements."""
    input_error = (exact - original) * unit
    rounding, clipping = np.where(clipped != 0, 0, error), np.where(clipped != 0, error, 0)
    components = (
        error + input_error,
        input_error,
        rounding,
        clipping,
        original * unit,
        np.float64(1),
    )
    return [np.where(abs(components[0]) < np.inf, component, 0) for component in components]


def _update_moments(moments: list[Any], x: Any) -> list[Any]:
    maximum, absolute_sum, signed_sum, square_sum = moments
    maximum = np.where(abs(x) > maximum, abs(x), maximum)
    return [maximum, absolute_sum + abs(x), signed_sum + x, square_sum + x * x]


def _plan_moments(planner: Planner, *arrays: np.ndarray) -> np.ndarray:
    """Plan the moments of parts of `arrays`, as [part, component, moment, lane]."""
    *operands, unit = arrays
    tail_size = len(operands[0]) % _LANE_COUNT
    starts, sizes = split_range(len(operands[0]) - tail_size, _CALL_SIZE)
    # The tail is one more part, which has a scalar stage.
    starts, sizes = np.append(starts, sizes.sum()), np.append(sizes, tail_size)
    shape = len(starts), _COMPONENT_COUNT, _MOMENT_COUNT, _LANE_COUNT
    out, indices = planner.allocate(shape, np.float64), np.arange(len(starts))
    for parts, width in (indices[:-1], _LANE_COUNT), (indices[-1:], 1):
        entries = [planner.locate(x).advance(starts[parts] * x.itemsize) for x in operands]
        entries += planner.locate(unit), planner.locate(out).advance(parts * out.strides[0])
        calls = Calls(_compile_moments(width), parts, 1, sizes[parts], entries)
        planner.add_pass(16 * int(sizes[parts].sum()), calls)
    return out


@cache
def _compile_moments(width: int) -> int:
    """Compile the stage that reads `width` elements at a time into that many of its lanes."""
    emitter = StageEmitter(len(_OPERAND_TYPES) + 2)
    builder, (*starts, unit, out) = emitter.builder, (start for start, _ in emitter.entries)
    vector = ir.VectorType(ir.DoubleType(), width)
    totals = [
        [cgutils.alloca_once_value(builder, vector(None)) for _ in range(_MOMENT_COUNT)]
        for _ in range(_COMPONENT_COUNT)
    ]
    units = emit_shuffle(builder, [0] * width, unit.load(ir.VectorType(vector.element, 1)))
    with emitter.columns.emit_loop(width) as index:
        operands = [
            Lanes(
                builder,
                (start + index * dtype.itemsize).load(
                    ir.VectorType(get_element_type(dtype), width)
                ),
                dtype,
            )
            for start, dtype in zip(starts, _OPERAND_TYPES, strict=True)
        ]
        operands.append(Lanes(builder, units, np.float64))
        components = _split_components(*operands)
        for i, (pointers, x) in enumerate(zip(totals, components, strict=True)):
            moments = [Lanes(builder, builder.load(pointer), np.float64) for pointer in pointers]
            first = 0 if i < _ERROR_COUNT else _MOMENT_COUNT - 1  # the others need only Σe²
            updated = _update_moments(moments, x)
            for pointer, moment in zip(pointers[first:], updated[first:], strict=True):
                builder.store(moment.value, pointer)
    for i, pointer in enumerate(pointer for pointers in totals for pointer in pointers):
        indices = [min(lane, width) for lane in range(_LANE_COUNT)]  # the other lanes are 0
        (out + 8 * _LANE_COUNT * i).store(
            emit_shuffle(builder, indices, builder.load(pointer), vector(None))
        )
    return emitter.compile()
