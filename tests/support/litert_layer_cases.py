"""Random cases of transpose_conv2d, matmul, the reductions and the resizes, for LiteRT."""

import math
from functools import partial

import numpy as np

import acl_explore as ax
from acl_explore.core.types.dtypes import (
    ASYMMETRIC_8,
    F16,
    F32,
    QASYMM8,
    QASYMM8_SIGNED,
    QSYMM16,
    S32,
    S64,
)
from acl_explore.operators.transpose_conv import compute_cropping
from tests.support.litert_recurrent_cases import generate_lstm, generate_svdf
from tests.support.sampler import Sampler


def generate_transpose_conv(sampler):
    draw = sampler.draw_integer
    size, kernel, stride = (np.array([draw(1, n), draw(1, n)]) for n in (6, 5, 3))
    if sampler.draw_flag(0.3):
        kernel = stride * draw(1, 2)
    depth, channel_count = (sampler.choose(1, 3, 8, 16, draw(1, 35)) for _ in range(2))
    full_size = (size - 1) * stride + kernel
    extra = sampler.choose(0, 0, sampler.rng.integers(stride))
    output_size = sampler.choose(full_size + extra, size * stride - extra)
    attrs = {"stride": stride, **compute_cropping(full_size.tolist(), output_size.tolist())}
    if sampler.draw_flag(0.03):
        attrs |= sampler.choose({"dilation": 2}, {"output_padding": draw(0, 3)})
    x_shape, weights_shape = (
        (sampler.choose(1, 1, 2), *size, depth),
        (channel_count, *kernel, depth),
    )
    return sampler.draw_layer("transpose_conv2d", x_shape, weights_shape, 0, **attrs)


def generate_matmul(sampler):
    draw = sampler.draw_integer
    rows, depth, columns = (sampler.choose(1, 4, 16, draw(1, 40)) for _ in range(3))
    batch = [draw(1, 3) for _ in range(sampler.choose(0, 1, 1, 2, 2, 3))]
    attrs = {"transpose_a": sampler.draw_flag(0.3), "transpose_b": sampler.draw_flag(0.4)}
    shapes = {}
    for name, matrix in {"a": (rows, depth), "b": (depth, columns)}.items():
        axes = [1 if sampler.draw_flag(0.2) else n for n in batch]
        axes = axes[draw(0, len(axes)) :] if sampler.draw_flag(0.25) else axes
        shapes[name] = *axes, *matrix[:: -1 if attrs[f"transpose_{name}"] else 1]
    max_distance = sampler.choose(2**16, 2**16, 20, 3)
    a = sampler.draw_tensor(shapes["a"], max_distance=max_distance)
    b_type = sampler.draw_type(dtype=sampler.weight_dtype)
    is_hybrid = a.dtype is F32 and b_type.dtype is not F32
    if b_type.scale and sampler.draw_flag(0.6 if a.dtype.bits == 8 else 0.95):
        b_type = b_type.dtype(b_type.scale)
    if b_type.dtype.bits == 8 and sampler.draw_flag(0.4 if is_hybrid else 0.02):
        b_type = sampler.draw_per_channel_type(
            shapes["b"], len(shapes["b"]) - 1 - attrs["transpose_b"]
        )
    b = sampler.draw_tensor(shapes["b"], b_type, max_distance)
    attrs["asymmetric_inputs"] = is_hybrid and sampler.draw_flag(0.5)
    case = ax.Case("matmul", {"a": a, "b": b}, F32, attrs)
    if a.dtype is F32:
        return case
    if a.dtype.bits == 8 and sampler.draw_flag(0.15):
        symmetric = {"a": ax.Tensor(a.data, a.dtype(a.scale))} if sampler.draw_flag(0.6) else {}
        return case.replace(out=sampler.choose(S32, F32, F16), **symmetric)
    return case.replace(out=draw_covering_type(sampler, case))


def draw_covering_type(sampler, case):
    """Return an output type whose range is near that of the result."""
    magnitude = np.abs(case.reference()).max() or 1
    return sampler.draw_type(magnitude / 2 ** (sampler.dtype.bits - 1))


def draw_unchanged_type(sampler, x):
    """Return x's type or, rarely, another."""
    return sampler.draw_type() if sampler.draw_flag(0.04) else x.type


def generate_reduction(sampler, op):
    x = sampler.draw_tensor(sampler.draw_shape(), max_distance=sampler.choose(2**31, 2**16, 20, 3))
    rank = x.data.ndim
    axes = sampler.rng.permutation(rank)[: sampler.draw_integer(1, rank)]
    axes = [int(axis) - rank * sampler.draw_flag(0.3) for axis in axes]
    if op == "arg_max":
        return ax.Case(op, {"x": x}, sampler.choose(S32, S64), {"axis": axes[0]})
    case = ax.Case(op, {"x": x}, x.type, {"axes": axes, "keep_dims": sampler.draw_flag(0.5)})
    if op == "reduce_max" or sampler.draw_flag(0.1):
        return case.replace(out=draw_unchanged_type(sampler, x))
    return case.replace(out=draw_covering_type(sampler, case))


def generate_resize(sampler, op):
    draw = sampler.draw_integer
    lengths = [draw(1, 12), sampler.choose(draw(1, 12), draw(1, 50))]
    sampler.rng.shuffle(lengths)
    factor = sampler.choose(2, 2, 3, 4, 8, 0.5, 1.5)
    size = sampler.choose(
        [math.ceil(n * factor) for n in lengths],
        [math.ceil((n - 1) * factor) + 1 for n in lengths],
        [draw(1, 30), draw(1, 30)],
        [draw(1, 3), draw(1, 400)],
    )
    shape = sampler.choose(1, 1, 2), *lengths, sampler.choose(1, 3, 8, 16, draw(1, 20))
    x = sampler.draw_tensor(shape, max_distance=sampler.choose(2**16, 2**16, 3))
    mode = sampler.choose(*[(False, False), (True, False), (False, True)] * 6, (True, True))
    attrs = {"size": size, "align_corners": mode[0], "half_pixel_centers": mode[1]}
    return ax.Case(op, {"x": x}, draw_unchanged_type(sampler, x), attrs)


def create_generator(generate, *schemes):
    """Return a generator that draws one of `schemes`: the activations' dtypes, and the weights'."""
    return lambda rng: generate(Sampler(rng, *schemes[rng.integers(len(schemes))]))


_INT8, _INT16, _FLOAT = (ASYMMETRIC_8,), ((QSYMM16,),), ((F32,),)
_HYBRID, _INTEGER = ((F32,), QASYMM8_SIGNED), ((S32, S64),)
_ANY = _INT8, _INT8, _INT8, _INT8, _INT16, _FLOAT, _INTEGER

GENERATORS = {
    "transpose_conv2d": create_generator(generate_transpose_conv, _INT8, _INT8, _INT16),
    "transpose_conv2d-float": create_generator(generate_transpose_conv, _FLOAT, _HYBRID),
    "matmul": create_generator(
        generate_matmul,
        *[((QASYMM8_SIGNED,) * 12 + (QASYMM8,),)] * 3,
        _INT16,
        ((QSYMM16,), QASYMM8_SIGNED),
    ),
    "matmul-float": create_generator(generate_matmul, _FLOAT, _HYBRID, _HYBRID),
    "svdf": create_generator(generate_svdf, ((QASYMM8_SIGNED,),)),
    "svdf-float": create_generator(generate_svdf, _FLOAT, _HYBRID),
    "lstm": create_generator(generate_lstm, ((QASYMM8_SIGNED,),)),
    "lstm-float": create_generator(generate_lstm, _FLOAT, _HYBRID),
    **{
        op: create_generator(partial(generate_reduction, op=op), *_ANY)
        for op in ("reduce_sum", "reduce_max", "arg_max")
    },
    **{
        op: create_generator(partial(generate_resize, op=op), *_ANY)
        for op in ("resize_bilinear", "resize_nearest")
    },
}
