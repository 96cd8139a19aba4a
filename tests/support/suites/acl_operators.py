"""Transposed convolution, matmul, resizing, reductions and the other operators on the real ACL."""

from dataclasses import replace
from functools import partial

import numpy as np

import acl_explore as ax
from acl_explore.core.operator_schema import find_operator
from acl_explore.runtimes.acl.pointwise import ACTIVATION_OPS, BINARY_OPS, UNARY_OPS
from tests.support.random_choices import choose_option
from tests.support.suites import acl, rearrangement

DTYPES = *[ax.QASYMM8, ax.QASYMM8_SIGNED] * 3, ax.F32, ax.F32, ax.F16


def generate_type(rng, dtype):
    """Powers of two produce exact ties, and short decimals near ties."""
    if not dtype.is_quantized:
        return dtype()
    scales = 2.0 ** rng.integers(-7, -2), 0.01 * rng.integers(1, 6), rng.uniform(0.005, 0.2)
    scale = choose_option(rng, *scales)
    return dtype(scale, 0 if dtype.is_symmetric else int(rng.integers(dtype.low, dtype.high + 1)))


def generate_tensor(rng, shape, dtype):
    """A fifth of the integer tensors have only a few values, the minimum among them."""
    if dtype.is_float:
        return ax.Tensor(rng.normal(0, 3, shape), dtype)
    high = dtype.low + 3 if rng.random() < 0.2 else dtype.high
    return ax.Tensor(rng.integers(dtype.low, high + 1, shape), generate_type(rng, dtype))


def generate_length(rng):
    return int(choose_option(rng, 1, 3, 16, *rng.integers(1, 50, 3)))


def mutate_output(rng, case):
    """Return `case`; one in twenty gets an output of another dtype."""
    if rng.random() > 0.05:
        return case
    return case.replace(out=generate_type(rng, choose_option(rng, *DTYPES, ax.S32, ax.QSYMM16)))


def generate_transposed_convolution(rng):
    dtype, kernel_size = choose_option(rng, *DTYPES), rng.integers(1, 6, 2)
    if rng.random() < 0.6:
        kernel_size[1] = kernel_size[0]
    x = generate_tensor(
        rng, (rng.integers(1, 3), *rng.integers(1, 6, 2), generate_length(rng)), dtype
    )
    weights = generate_tensor(rng, (rng.integers(1, 20), *kernel_size, x.shape[3]), dtype)
    if dtype.is_quantized and rng.random() < 0.4:
        scales = 0.01 * rng.lognormal(0, 0.5, len(weights))
        weights = ax.Tensor(weights.data.view(np.int8), ax.QSYMM8_PER_CHANNEL(scales, axis=0))
    bias = rng.normal(0, 1 if dtype.is_float else 999, len(weights))
    bias = bias.astype(dtype.storage if dtype.is_float else np.int32)
    padding = rng.integers(0, kernel_size[:, None] + (rng.random() < 0.1), (2, 2))
    attrs = {"stride": rng.integers(1, 4, 2), "padding": choose_option(rng, padding, "same", 0)}
    if rng.random() < 0.05:
        attrs |= choose_option(rng, {"dilation": 2}, {"activation": "RELU"})
    case = ax.transpose_conv2d(x, weights, choose_option(rng, bias, bias, None), **attrs)
    return generate_transposed_convolution(rng) if case.shape_error else mutate_output(rng, case)


def generate_matmul(rng):
    dtype, batch = choose_option(rng, *DTYPES), tuple(rng.integers(1, 4, rng.integers(3)))
    row_count, depth, column_count = (generate_length(rng) for _ in range(3))
    transpose_a, transpose_b = (rng.random(2) < 0.3).tolist()
    a = generate_tensor(rng, (*batch, *(row_count, depth)[:: 1 - 2 * transpose_a]), dtype)
    batch = () if rng.random() < 0.1 else batch
    b = generate_tensor(rng, (*batch, *(depth, column_count)[:: 1 - 2 * transpose_b]), dtype)
    return mutate_output(rng, ax.matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b))


def generate_resize(rng, op):
    dtype = choose_option(rng, *DTYPES * 3, ax.U8, ax.QSYMM16)
    shape = rng.integers(1, 3), *rng.integers(1, 9, 2), generate_length(rng)
    x = generate_tensor(rng, shape, dtype)
    size = choose_option(rng, rng.integers(1, 14, 2), np.multiply(shape[1:3], 2))
    flags = choose_option(
        rng,
        *[(), ("align_corners",), ("half_pixel_centers",)] * 9,
        ("align_corners", "half_pixel_centers"),
    )
    output = choose_option(rng, x.type, generate_type(rng, dtype))
    return mutate_output(rng, getattr(ax, op)(x, size, output, **dict.fromkeys(flags, True)))


def generate_reduction(rng, op):
    shape = [*rng.integers(1, 5, rng.integers(5)), generate_length(rng)]
    axis = int(rng.integers(-len(shape), len(shape)))
    if len(shape) < 4:
        shape[axis] = generate_length(rng)
    x = generate_tensor(rng, shape, dtype := choose_option(rng, *DTYPES, ax.S32))
    if op == "arg_max":
        return mutate_output(rng, ax.arg_max(x, axis))
    if op == "reduce_sum" and dtype.is_quantized:  # so that the sums do not all saturate
        codes = (x.offset + rng.integers(-9, 10, shape)).clip(dtype.low, dtype.high)
        x = ax.Tensor(codes, x.type)
    axes = (0, -1) if len(shape) > 1 and rng.random() < 0.03 else axis
    output = choose_option(rng, x.type, x.type, generate_type(rng, dtype))
    return mutate_output(rng, getattr(ax, op)(x, axes, output, keep_dims=bool(rng.integers(2))))


def generate_rearrangement(rng, op):
    """S64 has no ACL model, and ACL's tile misreads an x of more than 4 dimensions."""
    while True:
        case = rearrangement.generate_case(rng, op)
        if not case.features and (op != "tile" or len(case.shape) <= 4 or rng.random() < 0.05):
            return case


def generate_operand(rng, shape, dtype):
    """A fifth of the float tensors include NaN, infinities, zeros and extreme values."""
    tensor = generate_tensor(rng, shape, dtype)
    if dtype is ax.S32:
        return ax.Tensor(tensor.data >> rng.integers(0, 32, shape), dtype)
    if not dtype.is_float or rng.random() < 0.8:
        return tensor
    info = np.finfo(dtype.storage)
    special_values = [np.nan, np.inf, -np.inf, 0, -0.0, info.max, 3 * info.smallest_subnormal, 300]
    values = np.where(rng.random(shape) < 0.3, rng.choice(special_values, shape), tensor.data)
    return ax.Tensor(values, dtype)


def generate_pointwise(rng, op):
    dtype, operator = choose_option(rng, *DTYPES * 2, ax.S16, ax.S32, ax.QSYMM16), find_operator(op)
    if op in ("sqrt", "square", "divide") and rng.random() < 0.7:
        dtype = choose_option(rng, ax.F32, ax.F16, *[ax.S32] * (op == "divide"))
    shape = (*rng.integers(1, 4, rng.integers(4)).tolist(), generate_length(rng))
    shapes = [shape, [choose_option(rng, n, n, 1) for n in shape[rng.integers(len(shape)) :]]]
    pairs = zip(operator.inputs, shapes[:: choose_option(rng, 1, 1, -1)], strict=False)
    inputs = {name: generate_operand(rng, shape, dtype) for name, shape in pairs}
    attrs = {
        "alpha": choose_option(rng, 0.1, 0.25, 0, rng.uniform(-2, 2)),
        "approximate": bool(rng.random() < 0.05),
        "activation": "RELU" if rng.random() < 0.05 else None,
    }
    output_type = generate_type(rng, dtype)
    if op == "cast":
        output_type = generate_type(rng, choose_option(rng, *DTYPES[4:], ax.U8, ax.S16, ax.S32))
    elif dtype.is_quantized and op == "squared_difference":
        output_type = dtype(output_type.scale * 8, output_type.offset)
    case = ax.Case(op, inputs, output_type, {name: attrs[name] for name in operator.attrs})
    return mutate_output(rng, case)


SUITE = replace(
    acl.SUITE,
    generators={
        "transpose_conv2d": generate_transposed_convolution,
        "matmul": generate_matmul,
        **{
            op: partial(generate, op=op)
            for ops, generate in (
                (("resize_bilinear", "resize_nearest"), generate_resize),
                ((*ACTIVATION_OPS, *UNARY_OPS, *BINARY_OPS, "cast"), generate_pointwise),
                (("reduce_sum", "reduce_max", "arg_max"), generate_reduction),
                ([op for op in rearrangement.OPS if op != "gather_nd"], generate_rearrangement),
            )
            for op in ops
        },
    },
)
