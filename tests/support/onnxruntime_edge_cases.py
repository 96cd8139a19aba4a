"""Cases that depend on the last bit of a float or on an overflow, which random ones seldom do.

Each generator takes a NumPy generator, the operator's name and an 8-bit dtype.
"""

import numpy as np

import acl_explore as ax
from acl_explore.operators.weighted import LAYERS
from tests.support.random_choices import choose_option


def _generate_type(rng, dtype, scale):
    return dtype(scale, int(rng.integers(dtype.low, dtype.high + 1)))


def _generate_tensor(rng, dtype, scale, shape):
    codes = rng.integers(dtype.low, dtype.high + 1, shape)
    return ax.Tensor(codes, _generate_type(rng, dtype, scale))


def _generate_binary(rng, op, dtype):
    """Scales in simple ratios put many results next to a tie, for each way to broadcast."""
    unit = rng.uniform(0.001, 0.1)
    if op != "multiply" and rng.random() < 0.3:  # ratios beyond the arm64 kernel's fixed point
        steps = rng.integers(-20, 21, choose_option(rng, (40,), (40, 1)))
        a = ax.Tensor(128 + steps, ax.QASYMM8(unit * 300.5, 128))
        b = ax.Tensor(128 + (-steps if op == "add" else steps), ax.QASYMM8(unit * 300, 128))
        if rng.random() < 0.5:  # a scalar `a`
            a, b = ax.Tensor(a.data.flat[0], a.type), ax.Tensor(b.data.flat[:1].repeat(2), b.type)
        return ax.Case(op, {"a": a, "b": b}, ax.QASYMM8(unit, 128))
    shapes = (), (1, 1), (40,), (40,), (12, 1), (12, 1), (12, 40), (9, 1, 1)
    a, b = (
        _generate_tensor(rng, dtype, unit * rng.choice([1, 3, 5, 7]), choose_option(rng, *shapes))
        for _ in "ab"
    )
    output_scale = unit * choose_option(rng, 6, 6, 10)
    if op == "multiply":
        output_scale = a.scale * b.scale * choose_option(rng, 6, 10, 14, 30, 50)
    return ax.Case(op, {"a": a, "b": b}, _generate_type(rng, dtype, output_scale))


def _generate_pooling(rng, op, dtype):
    x = _generate_tensor(rng, dtype, rng.uniform(0.001, 0.1), (1, 6, 6, 8))
    output = _generate_type(rng, dtype, x.scale * choose_option(rng, 1, 1, 1, 0.5, 3, 1e-7, 1e-9))
    if op == "mean":
        return ax.Case(op, {"x": x}, output, {"axes": choose_option(rng, [1], [2], [1, 2])})
    size = choose_option(rng, [2, 2], [2, 3], [1, 2], [6, 6])
    padding = choose_option(rng, 0, [0, [0, 1]])
    return ax.Case(op, {"x": x}, output, {"size": size, "padding": padding})


def _generate_softmax(rng, op, dtype):
    """Equal values make exact ties; many levels show the error of the table and of the sum."""
    row_length = int(choose_option(rng, 1, 2, 4, 6, 10, 14, 700))
    x = _generate_tensor(rng, dtype, 2 ** rng.uniform(-9, -2), (2, row_length))
    if row_length < 700:
        x = ax.Tensor(np.repeat(x.data[:, :1], row_length, 1), x.type)
    level_count = row_length * (rng.integers(120) + 0.5)
    output = dtype(1 / (level_count + 0.25), dtype.low + choose_option(rng, 0, 1))
    return ax.Case(op, {"x": x}, output)


def _generate_activation(rng, op, dtype):
    """The output's LSB is about one ULP of the float32 result."""
    function = choose_option(rng, "LOGISTIC", "TANH", "HARD_SWISH")
    wide_type = ax.QSYMM16(rng.uniform(0.999, 1) * 1e-4)
    if function == "LOGISTIC":
        codes = rng.integers(dtype.low, dtype.high + 1, 256)
        x = ax.Tensor(codes, dtype(rng.uniform(0.06, 0.1), dtype.high))
        output = dtype(2.0**-25, dtype.low + 3)
    elif function == "TANH":
        x, output = ax.Tensor(rng.integers(-(2**15), 2**15, 900), wide_type), ax.QSYMM16(2.0**-15)
    else:
        x, output = ax.Tensor(rng.integers(-30000, -29700, 256), wide_type), ax.QSYMM16(2.0**-21)
    return ax.Case(op, {"x": x}, output, {"activation": function})


def _generate_layer(rng, op, dtype):
    has_ties = op == "conv3d" or rng.random() < (0.2 if op == "depthwise_conv2d" else 0.4)
    return (_generate_layer_with_ties if has_ties else _generate_layer_at_limits)(rng, op, dtype)


def _generate_layer_with_ties(rng, op, dtype):
    """Small sums, and a multiplier of a sixth or a tenth that is computed from inexact scales."""
    x_scale, weight_scale = rng.uniform(0.001, 0.1, 2)
    kernel = (1,) * {"fully_connected": 0, "conv3d": 3}.get(op, 2)
    channels = choose_option(rng, 3, 8, 16)
    shapes = {"depthwise_conv2d": (1, 1, 1, channels), "conv3d": (*kernel, channels, 8)}
    codes = rng.integers(-1, 2, shapes.get(op, (8, *kernel, channels)))
    x = _generate_tensor(rng, dtype, x_scale, (12, *kernel, channels))
    weights = ax.Tensor(codes, ax.QASYMM8_SIGNED(weight_scale))
    output = _generate_type(rng, dtype, x.scale * weights.scale * choose_option(rng, 6, 10))
    return ax.Case(op, {"x": x, "weights": weights}, output)


def _generate_layer_at_limits(rng, op, dtype):
    """Codes at the ends of their range, where a kernel's 16-bit partial sums would overflow."""
    x_type = choose_option(rng, _generate_type(rng, dtype, 1), dtype(1, dtype.low))
    signed = ax.QASYMM8_SIGNED
    asymmetric_types = signed(1, choose_option(rng, -128, -1, 127)), _generate_type(rng, dtype, 1)
    weight_type = choose_option(rng, *[signed(1)] * 4, *asymmetric_types)
    input_count, output_count = rng.choice([1, 2, 7, 8, 12, 16, 16, 24, 32, 33, 40, 64, 72, 128], 2)
    kernel = choose_option(rng, (1, 1), (1, 2), (2, 2), (3, 3), (3, 3), (3, 3), (1, 9), (5, 5))
    image, attrs = (1, max(kernel[0] - 1, 2), kernel[1] + 1), {"padding": 1}
    if op == "fully_connected":
        shapes, attrs = [(choose_option(rng, 1, 5), input_count), (output_count, input_count)], {}
    elif op == "depthwise_conv2d":
        shapes = (*image, input_count), (1, *kernel, input_count * rng.choice([1, 1, 1, 1, 2]))
    else:
        group_count = rng.choice([1, 1, 1, 2, 8]) if input_count < 33 else 1
        output_count = min(output_count, 16) * group_count
        shapes = (*image, input_count * group_count), (output_count, *kernel, input_count)
    inputs = {
        name: ax.Tensor(rng.choice([t.dtype.low, t.dtype.high], shape, p=[0.7, 0.3]), t)
        for name, t, shape in zip(("x", "weights"), (x_type, weight_type), shapes, strict=True)
    }
    if rng.random() < 0.15 and (dtype.low == 0 or weight_type.dtype is signed):
        return ax.Case(op, inputs, ax.S32, attrs)
    max_value = np.abs(ax.Case(op, inputs, ax.F32, attrs).reference()).max()
    return ax.Case(op, inputs, dtype(1 + max_value / 120, dtype.low + 128), attrs)


EDGE_CASE_GENERATORS = {
    **dict.fromkeys(LAYERS, _generate_layer),
    **dict.fromkeys(("add", "subtract", "multiply"), _generate_binary),
    **dict.fromkeys(("pool2d", "mean"), _generate_pooling),
    "softmax": _generate_softmax,
    "activation": _generate_activation,
}
