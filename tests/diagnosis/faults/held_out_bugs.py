"""Structural kernel bugs that were written after the structural causes, only to measure them."""

# ruff: noqa: E501

from functools import partial

import numpy as np

import acl_explore as ax
from tests.diagnosis.faults.loop_kernels import RealKernel, create_tensor
from tests.diagnosis.faults.more_structural_bugs import (
    CONCATENATE,
    CONV_5X5,
    GEMMLOWP,
    STRIDED_DEPTHWISE,
    TANH,
    multiply_matrices,
    run_with,
)
from tests.diagnosis.faults.structural_bugs import (
    ADD,
    AVG_POOL,
    BATCHED,
    CONV,
    DEPTHWISE,
    DILATED,
    FC,
    FC_ROW,
    MAX_POOL,
    MEAN,
    MULTIPLY,
    POINTWISE,
    SOFTMAX,
    STRIDED,
    SUBTRACT,
    Bug,
    assign,
    compute_softmax,
)


def build_conv3d(x):
    return ax.conv3d(
        x, create_tensor(np.random.default_rng(2), (3, 3, 3, 4, 6), x.dtype), padding=1
    )


def build_float_layer(x):
    rng = np.random.default_rng(3)
    return ax.fully_connected(
        *map(np.float32, (x.real, rng.normal(size=(20, 36)), rng.normal(size=20)))
    )


def build_broadcast_add(x):
    return ax.add(x, create_tensor(np.random.default_rng(4), x.shape[-1:], x.dtype))


def run_model_with(kernel, name, function):
    """Run the baseline's own model, with `function` applied to the codes of the input `name`."""
    tensor = kernel.case.inputs[name]
    return kernel.case.replace(**{name: ax.Tensor(function(tensor.data), tensor.type)}).run().data


def multiply_floats(kernel, function=lambda products: products.sum(-1)):
    x, weights, bias = kernel.case.arrays.values()
    return function(x[:, None] * weights) + bias


CONV3D = partial(RealKernel, build=build_conv3d, shape=(1, 4, 5, 5, 4))
FLOAT_FC = partial(RealKernel, build=build_float_layer, shape=(6, 36))
BROADCAST_ADD = partial(RealKernel, build=build_broadcast_add, shape=(9, 24))
QUANTIZE = partial(
    RealKernel, build=lambda x: ax.quantize(np.float32(x.real), x.dtype), shape=(12, 32)
)

# fmt: off
HELD_OUT_BUGS = {
    "middle kernel column skipped": Bug(CONV_5X5, "kernel column 2", lambda k: k.run(k.kx != 2)),
    "channel loop steps by 8 but loads 4": Bug(POINTWISE, "left out", lambda k: k.run(k.ic % 8 < 4)),
    "tail loop redoes the last channel": Bug(CONV, "twice", lambda k: k.run(1 + (k.ic == k.channels - 1))),
    "second accumulator never added": Bug(FC, "left out", lambda k: k.run(k.k // 8 % 2 == 0)),
    "kernel loop is triangular": Bug(DILATED, "left out", lambda k: k.run(k.kx >= k.ky)),
    "one product subtracted": Bug(DEPTHWISE, "tap|weights", lambda k: k.run(1 - 2 * (k.ky * 3 + k.kx == 5))),
    "conv3d skips the last depth slice": Bug(CONV3D, "left out.*depth", lambda k: run_model_with(k, "weights", lambda w: assign(w, 2, k.case.inputs["weights"].offset))),
    "float loop skips the last product": Bug(FLOAT_FC, "left out", lambda k: multiply_floats(k, lambda p: p[..., :-1].sum(-1))),
    "float accumulator not reset": Bug(FLOAT_FC, "not reset", lambda k: multiply_floats(k, lambda p: p.sum(-1).cumsum(-1))),
    "float weights lanes swapped": Bug(FLOAT_FC, "order", lambda k: run_model_with(k, "weights", lambda w: w[:, np.arange(36) ^ 2])),
    "mean skips the first column": Bug(MEAN, "left out|column 0", lambda k: k.quantize(k.x[:, :, 1:].sum((1, 2)) / 25)),
    "mean divides by one too few": Bug(MEAN, "multiplier", lambda k: k.quantize(k.x.sum((1, 2)) / 24)),
    "average counts the first tap twice": Bug(AVG_POOL, "twice", lambda k: k.run(1 + (k.ky + k.kx == 0))),
    "softmax skips the last row": Bug(SOFTMAX, "written|hold", lambda k: assign(k.quantize(compute_softmax(k.x)), -1, 0)),
    "softmax reuses the first row's input": Bug(SOFTMAX, "row index", lambda k: k.quantize(compute_softmax(k.x[[0] * 12]))),
    "first output column not written": Bug(STRIDED, "written", lambda k: assign(k.run(), np.s_[:, :, 0], 0)),
    "weight pointer starts 4 early": Bug(FC, "4 elements early", lambda k: k.run(w_address=k.oc * k.depth + k.k - 4)),
    "weight pointer not rewound for the next row": Bug(FC, "weights", lambda k: k.run(w_address=((k.oc + k.row) % k.oc.size) * k.depth + k.k)),
    "weight pointer skips the tail of each row": Bug(FC_ROW, "stride", lambda k: k.run(w_address=k.oc * (k.depth - 4) + k.k)),
    "weight pointer not advanced between vectors": Bug(FC_ROW, "mod 8", lambda k: k.run(w_address=k.oc * k.depth + k.k % 8)),
    "four filters share the first of their block": Bug(STRIDED, "block of 4", lambda k: k.run(w_address=k.get_w_address(oc=k.oc & ~3))),
    "kernel rows rotated by a ring buffer": Bug(DEPTHWISE, "kernel row", lambda k: k.run(w_address=k.get_w_address(ky=(k.ky + 1) % 3))),
    "depthwise weights one channel late": Bug(STRIDED_DEPTHWISE, "late|ahead", lambda k: k.run(w_address=k.get_w_address() + 1)),
    "input pointer one pixel late": Bug(POINTWISE, "late|shifted", lambda k: k.run(address=k.get_x_address() + k.channels)),
    "input pixel stride one too long": Bug(POINTWISE, "stride", lambda k: k.run(address=(k.iy * k.width + k.ix) * (k.channels + 1) + k.ic)),
    "input batch stride is one row": Bug(BATCHED, "stride", lambda k: k.run(address=k.get_x_address(n=0) + k.n * k.width * k.channels)),
    "input channel pointer not advanced": Bug(CONV, "channel index|not advance from one input channel", lambda k: k.run(channel=0 * k.ic)),
    "pool row stride uses the height": Bug(MAX_POOL, "stride", lambda k: k.run(address=(k.iy * (k.width - 2) + k.ix) * k.channels + k.oc)),
    "bias indexed by the pixel": Bug(POINTWISE, "bias", lambda k: k.finish(k.accumulate(), k.bias[k.ox[..., 0, 0, 0] % len(k.bias)])),
    "broadcast operand restarts every 16": Bug(BROADCAST_ADD, "mod 16", lambda k: run_model_with(k, "b", lambda b: b[np.arange(24) % 16])),
    "operand advanced twice": Bug(ADD, "twice as fast", lambda k: k.run(a_address=2 * k.i % k.i.size)),
    "high half of the input vector never loaded": Bug(FC, "input.*(order|mod|place)", lambda k: k.run(x_address=k.row * k.depth + (k.k & ~8))),
    "even and odd weights separated": Bug(FC, "order", lambda k: k.run(w_address=k.oc * k.depth + (k.k & ~15) + np.r_[0:16:2, 1:16:2][k.k % 16])),
    "pack instruction crosses 128-bit lanes": Bug(QUANTIZE, "order", lambda k: k.quantize(k.x).reshape(-1, 8, 4)[:, [0, 2, 4, 6, 1, 3, 5, 7]].ravel()),
    "2x2 output tile transposed": Bug(GEMMLOWP, "transpos|order", lambda k: multiply_matrices(k).reshape(5, 2, 6, 2).transpose(0, 3, 2, 1).ravel()),
    "output rows stored in swapped pairs": Bug(FC, "row", lambda k: k.run()[np.minimum(k.row.ravel() ^ 1, k.row.max())]),
    "output stored one pixel late": Bug(MAX_POOL, "shifted|behind|early", lambda k: np.roll(k.run(), k.channels)),
    "first output vector stored throughout": Bug(MULTIPLY, "mod 16|advance", lambda k: k.run().ravel()[k.i % 16]),
    "concatenation copies the first operand each time": Bug(CONCATENATE, "x0 was read|mod 8", lambda k: np.tile(k.case.arrays["x0"], 3)),
    "two threads without a halo": Bug(CONV_5X5, "halo", lambda k: k.run((k.iy >= k.height // 2) == (k.oy >= k.height // 2))),
    "pooling column tiles without a halo": Bug(partial(AVG_POOL, stride=1), "halo", lambda k: k.run(is_valid=k.is_inside(k.iy, k.ix) & (k.ix // 5 == k.ox // 5))),
    "second thread ignores the output offset": Bug(FC, "offset", lambda k: k.store((k.accumulate() + k.bias) * k.multiplier - k.case.output.offset * (k.oc[..., 0] >= k.oc.size // 2))),
    "four accumulators not reset between blocks": Bug(FC, "not reset", lambda k: k.finish(k.accumulate().reshape(k.row.size, -1, 4).cumsum(1).reshape(k.case.shape))),
    "accumulator not reset between batch items": Bug(BATCHED, "not reset", lambda k: k.finish(k.accumulate().cumsum(0))),
    "gemmlowp accumulator not reset": Bug(GEMMLOWP, "not reset", lambda k: multiply_matrices(k).cumsum(1, np.int32)),
    "one weight sign-flipped": Bug(POINTWISE, r"weights\[", lambda k: run_with(k, "weights", lambda w: assign(w, (2, 0, 0, 5), ~w[2, 0, 0, 5] ^ 32))),
    "one filter zeroed": Bug(CONV, "channel 5", lambda k: run_with(k, "weights", lambda w: assign(w, 5, 0))),
    "one input row overwritten by the previous": Bug(DEPTHWISE, "row", lambda k: run_with(k, "x", lambda x: assign(x, np.s_[:, 4], x[:, 3]))),
    "weight bit stuck at 1": Bug(FC, "bit 5.*weights", lambda k: run_with(k, "weights", lambda w: w | 32)),
    "low output nibble lost": Bug(TANH, "stuck at 0", lambda k: k.quantize(np.tanh(k.x)) >> 4 << 4),
    "stride 3 for stride 2": Bug(STRIDED, "stride", lambda k: k.run(iy=3 * k.oy + k.ky - k.top, ix=3 * k.ox + k.kx - k.left)),
    "stride and dilation exchanged": Bug(STRIDED, "stride|dilation", lambda k: k.run(iy=k.oy + 2 * k.ky - k.top, ix=k.ox + 2 * k.kx - k.left)),
    "maximum for average": Bug(AVG_POOL, "MAX", lambda k: k.case.replace(kind="MAX").run().data),
    "softmax beta doubled": Bug(SOFTMAX, "beta|scale", lambda k: k.quantize(compute_softmax(2 * k.x))),
    "logistic for tanh": Bug(TANH, "LOGISTIC", lambda k: k.quantize(1 / (1 + np.exp(-k.x)))),
    "operands exchanged": Bug(SUBTRACT, "swapped|order", lambda k: k.run(function=lambda a, b: b - a)),
}
# fmt: on
