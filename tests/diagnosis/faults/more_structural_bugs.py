"""A second set of structural kernel bugs that the structural causes were developed on."""

# ruff: noqa: E501

from functools import partial

import numpy as np

import acl_explore as ax
from tests.diagnosis.faults.loop_kernels import RealKernel, create_tensor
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
    corrupt_input,
)


def run_with(kernel, name, function):
    """Run with `function` applied to a copy of the codes of the input `name`."""
    case, tensor = kernel.case, kernel.case.inputs[name]
    kernel.case = case.replace(**{name: ax.Tensor(function(tensor.data.copy()), tensor.type)})
    output, kernel.case = kernel.run(), case
    return output


def build_concatenation(x):
    rng = np.random.default_rng(1)
    others = (ax.Tensor(rng.permuted(x.data, axis=1), x.type) for _ in range(2))
    return ax.concatenate([x, *others])


def build_gemmlowp(x):
    b = create_tensor(np.random.default_rng(1), (x.shape[1], 12), x.dtype)
    return ax.gemmlowp(*(ax.Tensor(t.data, t.dtype(t.scale, -t.offset)) for t in (x, b)))


def multiply_matrices(kernel, a_columns=np.s_[:], b_rows=np.s_[:]):
    a, b = (t.data.astype(np.int32) + t.offset for t in kernel.case.inputs.values())
    return a[:, a_columns] @ b[b_rows]


def compute_running_softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True).cumsum(0)


def compute_short_softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers[:, :-1].sum(-1, keepdims=True)


CONV_5X5, STRIDED_DEPTHWISE = partial(CONV, size=5), partial(DEPTHWISE, stride=2)
GEMMLOWP = partial(RealKernel, build=build_gemmlowp, shape=(10, 24))
CONCATENATE = partial(RealKernel, build=build_concatenation, shape=(6, 10, 8))
PAD = partial(RealKernel, build=partial(ax.pad, padding=[(0, 0), (1, 2), (2, 1)]), shape=(4, 6, 7))
TANH = partial(RealKernel, build=partial(ax.activation, activation="TANH"), shape=(16, 24))
LANE_ORDER = np.array([1, 3, 0, 2])

# fmt: off
MORE_DEVELOPMENT_BUGS = {
    "5x5 kernel run as its central 3x3": Bug(CONV_5X5, "left out|in effect zero", lambda k: k.run((abs(k.ky - 2) < 2) & (abs(k.kx - 2) < 2))),
    "first tap counted twice": Bug(DEPTHWISE, "tap 0.*twice", lambda k: k.run(1 + (k.ky + k.kx == 0))),
    "only the first 4 input channels summed": Bug(STRIDED, "left out", lambda k: k.run(k.ic < 4)),
    "upper half of each vector of 8 dropped": Bug(FC, "left out", lambda k: k.run(k.k % 8 < 4)),
    "reduction loop runs one past the end": Bug(FC, "past|beyond|extra", lambda k: k.finish(k.accumulate() + (k.load("x", (k.row + 1) * k.depth) * k.load("weights", (k.oc + 1) * k.depth))[..., 0])),
    "split-K drops the second half": Bug(FC_ROW, "left out", lambda k: k.run(k.k < k.depth // 2)),
    "split-K adds the bias in each part": Bug(FC, "bias.*twice", lambda k: k.finish(k.accumulate(), 2 * k.bias)),
    "gemmlowp skips the last k": Bug(GEMMLOWP, "left out", lambda k: multiply_matrices(k, np.s_[:-1], np.s_[:-1])),
    "gemmlowp rows of b swapped in pairs": Bug(GEMMLOWP, r"\[1, 0\]", lambda k: multiply_matrices(k, b_rows=np.arange(24) ^ 1)),
    "last output column skips the right tap": Bug(partial(CONV, padding="valid"), "left out", lambda k: k.run((k.ox < k.ox.max()) | (k.kx < 2))),
    "bounds check excludes the last input row": Bug(CONV, "row", lambda k: k.run(k.iy < k.height - 1)),
    "bounds check excludes input column 0": Bug(DEPTHWISE, "column", lambda k: k.run(k.ix > 0)),
    "height and width swapped in the bounds check": Bug(CONV, "bound|row|column", lambda k: k.run(is_valid=k.is_inside(k.iy, k.ix) & (k.iy < 7) & (k.ix < 7))),
    "no bounds check on rows between batch items": Bug(BATCHED, "bounds check", lambda k: k.run(is_valid=k.is_inside(0, k.ix))),
    "filter pointer advanced before use": Bug(CONV, "weights.*(ahead|late)", lambda k: k.run(w_address=k.get_w_address(oc=k.oc + 1))),
    "last filter repeats the one before": Bug(POINTWISE, "weights", lambda k: k.run(w_address=k.get_w_address(oc=np.minimum(k.oc, k.oc.max() - 1)))),
    "filter stride omits the kernel width": Bug(CONV, "stride", lambda k: k.run(w_address=k.get_w_address() - k.oc * 6 * k.channels)),
    "kernel column pointer not advanced": Bug(DEPTHWISE, "kernel column", lambda k: k.run(w_address=k.get_w_address(kx=0))),
    "kernel mirrored horizontally": Bug(CONV, "kernel column.*reverse", lambda k: k.run(w_address=k.get_w_address(kx=2 - k.kx))),
    "depthwise filter pointer reset every 8 channels": Bug(partial(DEPTHWISE, multiplier=2), "mod 8", lambda k: k.run(w_address=k.get_w_address(oc=k.oc % 8))),
    "weight rows read with an aligned stride": Bug(POINTWISE, "stride|twice as fast", lambda k: k.run(w_address=k.oc * 16 + k.ic)),
    "input row stride uses the output width": Bug(STRIDED, "stride", lambda k: k.run(address=(k.iy * k.ox.size + k.ix) * k.channels + k.ic)),
    "line buffer one row stale": Bug(DEPTHWISE, "row|early", lambda k: run_with(k, "x", lambda x: x[:, np.maximum(np.arange(k.height) - 1, 0)])),
    "input pointer not advanced for each kernel row": Bug(partial(CONV, padding="valid"), "dilation|kernel row", lambda k: k.run(iy=k.oy + 0 * k.ky)),
    "horizontal stride ignored": Bug(STRIDED_DEPTHWISE, "stride", lambda k: k.run(ix=k.ox + k.kx - k.left)),
    "dilation applied to rows only": Bug(DILATED, "dilation", lambda k: k.run(ix=k.ox + k.kx - k.left)),
    "window starts one pixel to the right": Bug(CONV, "padding|late|ahead", lambda k: k.run(ix=k.ix + 1)),
    "weight lanes in an arbitrary order": Bug(FC, "order", lambda k: k.run(w_address=k.oc * k.depth + (k.k & ~3) + LANE_ORDER[k.k % 4])),
    "output channels in an arbitrary order": Bug(POINTWISE, "order", lambda k: k.run()[..., (k.oc.ravel() & ~3) + LANE_ORDER[k.oc.ravel() % 4]]),
    "bias lanes swapped in pairs": Bug(CONV, "bias", lambda k: k.finish(k.accumulate(), k.bias[k.oc.ravel() ^ 1])),
    "multipliers swapped in pairs": Bug(lambda rng: next(k for k in iter(partial(CONV, rng), None) if np.ndim(k.multiplier)), "scales", lambda k: k.store((k.accumulate() + k.bias) * k.multiplier[k.oc.ravel() ^ 1])),
    "operand bytes reversed in each word": Bug(SUBTRACT, r"a's.*\[3, 2, 1, 0\]", lambda k: k.run(a_address=k.i ^ 3)),
    "low half stored twice": Bug(MULTIPLY, "mod 8|order|in place", lambda k: k.run().ravel()[k.i & ~8]),
    "last output row repeats the one before": Bug(CONV, "row", lambda k: k.run()[:, np.minimum(k.oy.ravel(), k.oy.max() - 1)]),
    "two output tiles exchanged": Bug(DEPTHWISE, "row", lambda k: k.run()[:, np.r_[4:8, 0:4, 8 : k.height]]),
    "odd output rows not written": Bug(AVG_POOL, "written", lambda k: assign(k.run(), np.s_[:, 1::2], 0)),
    "2-D tiles without a halo": Bug(CONV, "halo", lambda k: k.run((k.iy // 4 == k.oy // 4) & (k.ix // 4 == k.ox // 4))),
    "only the lower halo missing": Bug(CONV, "halo|left out", lambda k: k.run(k.iy // 4 <= k.oy // 4)),
    "strided tiles without a halo": Bug(STRIDED_DEPTHWISE, "halo", lambda k: k.run(k.iy // 4 == k.oy // 2)),
    "accumulator not reset between rows": Bug(FC, "not reset", lambda k: k.finish(k.accumulate().cumsum(0))),
    "accumulator not reset between pixels": Bug(POINTWISE, "not reset", lambda k: k.finish(k.accumulate().reshape(-1, k.oc.size).cumsum(0).reshape(k.case.shape))),
    "mean accumulator not reset between batch items": Bug(MEAN, "not reset", lambda k: k.quantize(k.x.mean((1, 2)).cumsum(0))),
    "softmax sum not reset between rows": Bug(SOFTMAX, "not reset", lambda k: k.quantize(compute_running_softmax(k.x))),
    "softmax sum omits the last element": Bug(SOFTMAX, "left out", lambda k: k.quantize(compute_short_softmax(k.x))),
    "softmax over the whole tensor": Bug(SOFTMAX, "whole|axis|axes", lambda k: k.quantize(compute_softmax(k.x.ravel()))),
    "pool divides by the full window at the border": Bug(AVG_POOL, "padding", lambda k: k.run(count=9)),
    "max pool skips the first tap": Bug(MAX_POOL, "left out", lambda k: k.run(k.ky + k.kx > 0)),
    "pool window 2x2 in place of 3x3": Bug(AVG_POOL, "size", lambda k: k.run(is_valid=k.is_inside(k.iy, k.ix) & (k.ky < 2) & (k.kx < 2))),
    "minimum for maximum": Bug(MAX_POOL, "min", lambda k: k.store(np.where(k.gather()[1], k.gather()[0], 999).min((-3, -2, -1)))),
    "one corrupt fully connected weight": Bug(partial(FC, row_count=8), r"weights\[", lambda k: corrupt_input(k, "weights")),
    "first 4 weights overwritten": Bug(CONV, "weights|left out", lambda k: run_with(k, "weights", lambda w: assign(w, np.s_[0, 0, 0, :4], 0))),
    "last input pixel not copied": Bug(CONV, r"input|x\[", lambda k: run_with(k, "x", lambda x: assign(x, np.s_[0, -1, -1], 0))),
    "input bit stuck at 0": Bug(DEPTHWISE, "bit 2.*input", lambda k: run_with(k, "x", lambda x: x ^ (x & 4))),
    "output sign bit stuck at 0": Bug(ADD, "bit 7", lambda k: k.run() & 127),
    "absolute difference for subtract": Bug(SUBTRACT, "abs", lambda k: k.run(function=lambda a, b: abs(a - b))),
    "multiply for add": Bug(ADD, "multiply", lambda k: k.run(function=np.multiply)),
    "concatenation operands rotated": Bug(CONCATENATE, "order|index", lambda k: np.roll(k.case.run().data, 8, -1)),
    "concatenation on the wrong axis": Bug(CONCATENATE, "axis", lambda k: k.case.replace(axis=1).run().data.ravel()),
    "pad amounts exchanged": Bug(PAD, "padding", lambda k: k.case.replace(padding=[(0, 0), (2, 1), (1, 2)]).run().data),
    "table index off by one": Bug(TANH, "offset", lambda k: k.quantize(np.tanh(k.x + k.case.inputs["x"].scale))),
}
# fmt: on
