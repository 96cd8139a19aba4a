"""Realistic structural kernel bugs, on which the structural causes were developed."""

# ruff: noqa: E501

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import acl_explore as ax
from tests.diagnosis.faults.loop_kernels import (
    Convolution,
    Depthwise,
    Elementwise,
    FullyConnected,
    Pooling,
    RealKernel,
)


class Bug(NamedTuple):
    """`phrase` is a regular expression that a correct finding contains."""

    create_kernel: Callable
    phrase: str
    compute_output: Callable  # takes the kernel


def assign(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def corrupt_input(kernel, name, run=None):
    """Run with the bit 0x40 flipped in one element of the input `name`."""
    case, tensor = kernel.case, kernel.case.inputs[name]
    data = tensor.data.copy()
    data.flat[kernel.draw(0, data.size - 1)] ^= 0x40
    kernel.case = case.replace(**{name: ax.Tensor(data, tensor.type)})
    output, kernel.case = (run or kernel.run)(), case
    return output


def compute_softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


CONV, DEPTHWISE, FC = Convolution, Depthwise, FullyConnected
STRIDED, DILATED = partial(CONV, stride=2), partial(CONV, dilation=2)
POINTWISE, BATCHED, FC_ROW = partial(CONV, size=1), partial(CONV, batch=2), partial(FC, row_count=1)
MAX_POOL, AVG_POOL = partial(Pooling, kind="MAX"), partial(Pooling, kind="AVG")
ADD, SUBTRACT, MULTIPLY = (partial(Elementwise, op=op) for op in ("add", "subtract", "multiply"))
SOFTMAX = partial(RealKernel, build=ax.softmax, shape=(12, 16))
MEAN = partial(RealKernel, build=lambda x: ax.mean(x, out=x.dtype), shape=(4, 5, 5, 24))

# fmt: off
DEVELOPMENT_BUGS = {
    # Loop bounds.
    "last kernel row skipped": Bug(CONV, "left out.*kernel row 2", lambda k: k.run(k.ky < 2)),
    "first kernel column skipped": Bug(CONV, "left out.*kernel column 0", lambda k: k.run(k.kx > 0)),
    "last tap skipped": Bug(CONV, "left out.*tap", lambda k: k.run(k.ky * 3 + k.kx < 8)),
    "centre tap skipped": Bug(DEPTHWISE, "left out.*tap", lambda k: k.run(k.ky * 3 + k.kx != 4)),
    "last input channel skipped": Bug(CONV, "left out.*input channel", lambda k: k.run(k.ic < k.channels - 1)),
    "odd input channels skipped": Bug(POINTWISE, "left out.*mod 2", lambda k: k.run(k.ic % 2 == 0)),
    "first product skipped": Bug(FC_ROW, "left out", lambda k: k.run(k.k > 0)),
    "last vector skipped": Bug(FC, "left out", lambda k: k.run(k.k < k.depth - 16)),
    "last vector counted twice": Bug(FC, "twice", lambda k: k.run(1 + (k.k >= k.depth - 4))),
    "one lane of four not reduced": Bug(FC, "left out.*mod 4", lambda k: k.run(k.k % 4 != 3)),
    "last output row not written": Bug(CONV, "row.*not written", lambda k: assign(k.run(), np.s_[:, -1], 0)),
    "last output channel not written": Bug(CONV, "channel.*not written", lambda k: assign(k.run(), np.s_[..., -1], 0)),
    "pool window one row short": Bug(MAX_POOL, r"size.*\(2, 3\)|left out", lambda k: k.run(k.ky < 2)),
    "pool sum skips last column": Bug(AVG_POOL, "left out", lambda k: k.run(k.kx < 2)),
    "mean skips last row": Bug(MEAN, "left out.*row 4", lambda k: k.quantize(k.x[:, :-1].sum((1, 2)) / 25)),
    # Pointers.
    "filter pointer not advanced": Bug(CONV, "weights.*not advance", lambda k: k.run(w_address=k.get_w_address(oc=0))),
    "filter pointer reset for each block": Bug(CONV, "weights.*mod 4", lambda k: k.run(w_address=k.get_w_address(oc=k.oc % 4))),
    "odd channels reuse the even filter": Bug(FC, "weights.*block of 2", lambda k: k.run(w_address=(k.oc & ~1) * k.depth + k.k)),
    "kernel row pointer not advanced": Bug(CONV, "weights.*kernel row", lambda k: k.run(w_address=k.get_w_address(ky=0))),
    "weight pointer starts one late": Bug(CONV, "weights.*1 element", lambda k: k.run(w_address=k.get_w_address() + 1)),
    "weight row stride one too long": Bug(FC, "weights.*stride", lambda k: k.run(w_address=k.oc * (k.depth + 1) + k.k)),
    "input pointer starts one late": Bug(CONV, "input.*1 element", lambda k: k.run(address=k.get_x_address() + 1)),
    "input row stride one pixel short": Bug(CONV, "input.*stride", lambda k: k.run(address=k.get_x_address() - k.iy * k.channels)),
    "input batch pointer not advanced": Bug(BATCHED, "batch item", lambda k: k.run(n=0)),
    "input row pointer not advanced": Bug(FC, "row", lambda k: k.run(x_address=k.k)),
    "input pointer not advanced between vectors": Bug(FC, "input.*mod 16", lambda k: k.run(x_address=k.row * k.depth + k.k % 16)),
    "no bounds check on columns": Bug(CONV, "bounds check", lambda k: k.run(is_valid=k.is_inside(k.iy, 0))),
    "bias pointer reset for each block": Bug(CONV, "bias", lambda k: k.finish(k.accumulate(), np.resize(k.bias[:4], len(k.bias)))),
    "depthwise reads channel 0": Bug(DEPTHWISE, "input.*channel", lambda k: k.run(channel=0 * k.oc)),
    "depth multiplier uses modulo": Bug(partial(DEPTHWISE, multiplier=2), "channel", lambda k: k.run(channel=k.oc % k.channels)),
    "operand pointer not advanced": Bug(ADD, "b.*(mod 16|advance)", lambda k: k.run(b_address=k.i % 16)),
    "operand pointer one late": Bug(MULTIPLY, "b.*1 element", lambda k: k.run(b_address=k.i + 1)),
    "pool channel pointer not advanced": Bug(MAX_POOL, "mod 4", lambda k: k.run(channel=k.oc % 4)),
    # Lanes.
    "weight lanes interleaved": Bug(CONV, r"\[0, 2, 1, 3\]", lambda k: k.run(w_address=k.get_w_address(ic=k.ic & ~3 | np.array([0, 2, 1, 3])[k.ic % 4]))),
    "input lanes reversed": Bug(FC, r"\[3, 2, 1, 0\]", lambda k: k.run(x_address=k.row * k.depth + (k.k ^ 3))),
    "output pairs swapped": Bug(CONV, r"output.*\[1, 0\]", lambda k: k.run()[..., k.oc.ravel() ^ 1]),
    "output halves swapped": Bug(ADD, r"\[8, 9, 10", lambda k: k.run().ravel()[k.i ^ 8]),
    "output not deinterleaved": Bug(FC, r"output.*\[0, 2, 4, 6, 1, 3, 5, 7\]", lambda k: k.run().reshape(-1, 8)[:, [0, 2, 4, 6, 1, 3, 5, 7]]),
    "output column repeated": Bug(DEPTHWISE, "output.*column", lambda k: k.run()[:, :, k.ox.ravel() & ~1]),
    "output rows upside down": Bug(AVG_POOL, "revers.*row|row.*revers", lambda k: k.run()[:, ::-1]),
    # Tiles.
    "row tiles without a halo": Bug(CONV, "halo", lambda k: k.run(k.iy // 4 == k.oy // 4)),
    "column tiles without a halo": Bug(DEPTHWISE, "halo", lambda k: k.run(k.ix // 4 == k.ox // 4)),
    "pooling tiles without a halo": Bug(partial(MAX_POOL, stride=1), "halo", lambda k: k.run(k.iy // 6 == k.oy // 6)),
    "second tile has no bias": Bug(CONV, "rows.*bias", lambda k: k.finish(k.accumulate(), k.bias * (k.oy[..., 0, 0, 0] < 4))),
    # Accumulators.
    "accumulator not reset between channels": Bug(CONV, "not reset.*channel", lambda k: k.finish(k.accumulate().cumsum(-1))),
    "accumulator not reset between columns": Bug(DEPTHWISE, "not reset.*column", lambda k: k.finish(k.accumulate().cumsum(2))),
    "accumulator never reset": Bug(FC_ROW, "not reset", lambda k: k.finish((k.accumulate() + k.bias).cumsum(-1), 0)),
    "pool sum not reset": Bug(partial(AVG_POOL, size=2), "not reset", lambda k: k.store(k.reduce().cumsum(2))),
    "running maximum not reset": Bug(MAX_POOL, "not reset", lambda k: k.store(np.maximum.accumulate(k.reduce(), 2))),
    "accumulator overwritten for each kernel row": Bug(CONV, "left out.*kernel rows 0 to 1", lambda k: k.run(k.ky == 2)),
    # Corruption.
    "one corrupt weight": Bug(CONV, r"weights\[", lambda k: corrupt_input(k, "weights")),
    "one corrupt depthwise weight": Bug(DEPTHWISE, r"weights\[", lambda k: corrupt_input(k, "weights")),
    "one corrupt input": Bug(CONV, r"x\[", lambda k: corrupt_input(k, "x")),
    "one corrupt fully connected input": Bug(FC, r"x\[", lambda k: corrupt_input(k, "x")),
    "one corrupt bias": Bug(CONV, "bias", lambda k: k.finish(k.accumulate(), assign(k.bias, 3, k.bias[3] + 9000))),
    "output bit stuck at 1": Bug(CONV, "bit 3.*output.*stuck at 1", lambda k: k.run() | 8),
    "output bit stuck at 0": Bug(ADD, "bit 0.*output.*stuck at 0", lambda k: k.run() >> 1 << 1),
    # Parameters and operators.
    "stride ignored": Bug(STRIDED, "stride", lambda k: k.run(iy=k.oy + k.ky - k.top, ix=k.ox + k.kx - k.left)),
    "dilation ignored": Bug(DILATED, "dilation", lambda k: k.run(iy=k.oy + k.ky - k.top, ix=k.ox + k.kx - k.left)),
    "dilation ignored, padding recomputed": Bug(DILATED, "dilation", lambda k: k.run(iy=k.oy + k.ky - 1, ix=k.ox + k.kx - 1)),
    "padding not subtracted": Bug(CONV, "padding", lambda k: k.run(iy=k.oy + k.ky, ix=k.ox + k.kx)),
    "average for maximum": Bug(MAX_POOL, "AVG", lambda k: k.case.replace(kind="AVG").run().data),
    "pool stride ignored": Bug(partial(MAX_POOL, size=2), "stride", lambda k: k.run(iy=k.oy + k.ky, ix=k.ox + k.kx)),
    "add for subtract": Bug(SUBTRACT, "add", lambda k: k.run(function=np.add)),
    "same operand read twice": Bug(MULTIPLY, "both operands", lambda k: k.run(function=lambda a, b: a * a)),
    "softmax beta ignored": Bug(partial(SOFTMAX, build=partial(ax.softmax, beta=0.5)), "beta|scale", lambda k: k.quantize(compute_softmax(k.x))),
    "mean over the wrong axes": Bug(partial(MEAN, shape=(4, 6, 6, 6)), "axes", lambda k: k.quantize(k.x.mean((2, 3)))),
}
# fmt: on
