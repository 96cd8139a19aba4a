"""Random single-operator cases that a .tflite file can hold."""

from functools import partial

import numpy as np

import acl_explore as ax
from acl_explore.core.recipes.quantization import encode_multiplier
from acl_explore.core.types.dtypes import (
    ASYMMETRIC_8,
    F16,
    F32,
    QASYMM4_SIGNED,
    QASYMM8_SIGNED,
    QASYMM16_SIGNED,
    QSYMM4,
    QSYMM8,
    QSYMM16,
    S32,
    S64,
)
from tests.support.sampler import FUSED_ACTIVATIONS, Sampler


def generate_quantize(sampler):
    shape, output, rng = sampler.draw_shape(), sampler.draw_type(), sampler.rng
    limit = 2**output.dtype.bits * 9 // 4
    codes = rng.integers(-limit, limit, shape) / 2 + sampler.choose(0, 0, 1) * rng.normal(
        size=shape
    )
    x = (codes * output.scale).astype(np.float32)
    neighbours = np.nextafter(x, np.float32(sampler.choose(-1e9, 1e9)))
    x = np.where(rng.random(shape) < 0.3, neighbours, x)
    if sampler.draw_flag(0.1):
        special_values = np.float32([np.nan, np.inf, -np.inf, 1e30, -1e30, 1e6, -1e6])
        x = np.where(rng.random(shape) < 0.3, rng.choice(special_values, shape), x)
    if sampler.draw_flag(0.1):
        axis = sampler.draw_integer(0, len(shape) - 1)
        output = sampler.draw_per_channel_type(shape, axis, output.scale)
    return ax.quantize(x, output)


def generate_requantize(sampler):
    x = sampler.draw_tensor(sampler.draw_shape())
    dtypes = ASYMMETRIC_8 if x.dtype.bits == 8 else (QSYMM16, QASYMM8_SIGNED, QASYMM16_SIGNED, S32)
    dtype = sampler.choose(*dtypes * 4, QSYMM16)
    if dtype is S32:
        return ax.quantize(x, S32(sampler.draw_scale(x.scale)))
    output = sampler.draw_type(x.scale * 2.0 ** (x.dtype.bits - dtype.bits), dtype)
    return ax.quantize(x, dtype(x.scale, output.offset) if sampler.draw_flag(0.15) else output)


def generate_dequantize(sampler):
    shape, type = (
        sampler.draw_shape(),
        sampler.draw_type(dtype=F16 if sampler.dtype is F32 else None),
    )
    if sampler.draw_flag(0.1):
        type = sampler.draw_per_channel_type(shape, sampler.draw_integer(0, len(shape) - 1))
        if sampler.draw_flag(0.5):
            offsets = sampler.rng.integers(0, 8, len(type.scale))
            type = sampler.choose(*ASYMMETRIC_8, QASYMM4_SIGNED)(type.scale, offsets, type.axis)
    elif sampler.draw_flag(0.1):
        type = QASYMM4_SIGNED(sampler.draw_scale(), sampler.draw_integer(-8, 7))
    return ax.dequantize(sampler.draw_tensor(shape, type))


def generate_binary(sampler, op):
    shapes, attrs = [sampler.draw_shape()] * 2, {"activation": sampler.choose(*FUSED_ACTIVATIONS)}
    if sampler.draw_flag(0.5):
        shapes = [[1 if sampler.draw_flag(0.25) else n for n in shape] for shape in shapes]
        shapes = [
            shape[sampler.draw_integer(0, len(shape) - 1) if sampler.draw_flag(0.25) else 0 :]
            for shape in shapes
        ]
    a, b = map(sampler.draw_tensor, shapes)
    if sampler.dtype.bits == 8 and sampler.draw_flag(0.1):  # every pair of codes
        codes = np.arange(256).astype(sampler.dtype.storage)
        arrays = np.meshgrid(codes, codes, indexing="ij", sparse=sampler.draw_flag(0.5))
        a, b = ax.Tensor(arrays[0], a.type), ax.Tensor(arrays[1], b.type)
    elif op == "multiply" and sampler.draw_flag(0.15):
        b, attrs["aliased_inputs"] = a, True
    if not sampler.dtype.is_quantized:
        return ax.Case(op, {"a": a, "b": b}, sampler.dtype, attrs)
    if op != "multiply" and sampler.dtype.bits == 16:
        attrs["power_of_two_scales"] = sampler.draw_flag(0.5)
    product_scale = a.scale * b.scale * 2**sampler.dtype.bits / sampler.choose(2, 16)
    output = sampler.draw_type(product_scale if op == "multiply" else a.scale + b.scale)
    if op == "multiply" and sampler.draw_flag(0.1):  # an output whose calibrated range was empty
        output = output.dtype(output.scale / 2 ** sampler.draw_integer(30, 100), output.offset)
        attrs["activation"] = sampler.choose(None, "RELU")
    if attrs.get("power_of_two_scales") and sampler.draw_flag(0.7):
        output = QSYMM16(max(a.scale, b.scale))
    return ax.Case(op, {"a": a, "b": b}, output, attrs)


def generate_fully_connected(sampler):
    choose, draw_integer = sampler.choose, sampler.draw_integer
    row_count = choose(1, 1, draw_integer(2, 9))
    depth = choose(draw_integer(1, 9), draw_integer(1, 200))
    channel_count = choose(draw_integer(1, 5), draw_integer(1, 70), draw_integer(1, 70))
    rows = choose(*[[row_count]] * 3, [row_count, 1, 1], [1, row_count])
    is_dynamic_range = sampler.dtype is F32 and sampler.weight_dtype is not None
    attrs = {"asymmetric_inputs": is_dynamic_range and sampler.draw_flag(0.5)}
    return sampler.draw_layer("fully_connected", [*rows, depth], [channel_count, depth], 0, **attrs)


def _generate_convolution(sampler, op, input_channel_count, weights_shape, channel_axis):
    choose, draw_integer = sampler.choose, sampler.draw_integer
    sizes = [choose(1, *[draw_integer(1, 12)] * 5) for _ in range(2)]
    stride = choose([1, 1], [1, 1], [2, 2], [2, 2], [draw_integer(1, 3), draw_integer(1, 3)])
    dilation = [draw_integer(1, 3), draw_integer(1, 3)] if sampler.draw_flag(0.15) else [1, 1]
    padding = sampler.draw_padding(sizes, weights_shape[1:3], stride, dilation)
    attrs = {"stride": stride, "padding": padding, "dilation": dilation}
    x_shape = [choose(1, 1, 2), *sizes, input_channel_count]
    return sampler.draw_layer(op, x_shape, weights_shape, channel_axis, **attrs)


def generate_conv2d(sampler):
    choose, draw_integer = sampler.choose, sampler.draw_integer
    size = choose([1, 1], [3, 3], [draw_integer(1, 5), draw_integer(1, 5)])
    depth, group_count = choose(1, 3, draw_integer(1, 20)), choose(1, 1, 1, draw_integer(2, 5))
    channel_count = group_count * choose(1, *[draw_integer(1, 35 // group_count)] * 5)
    weights_shape = [channel_count, *size, depth]
    return _generate_convolution(sampler, "conv2d", depth * group_count, weights_shape, 0)


def generate_depthwise_conv2d(sampler):
    choose, draw_integer = sampler.choose, sampler.draw_integer
    depth = choose(8 * draw_integer(1, 9), draw_integer(1, 35))
    size = choose([3, 3], [3, 3], [draw_integer(1, 6), draw_integer(1, 6)])
    weights_shape = [1, *size, depth * choose(1, 1, 1, 1, 2, 3)]
    return _generate_convolution(sampler, "depthwise_conv2d", depth, weights_shape, 3)


def generate_conv3d(sampler):
    size, depth, channel_count = np.array_split(sampler.rng.integers(1, 4, 5), [3, 4])
    x_shape = [sampler.choose(1, 2), *(size + sampler.rng.integers(0, 4, 3)), *depth]
    stride = sampler.rng.integers(1, 3, 3)
    attrs = {
        "stride": stride,
        "padding": sampler.draw_padding(x_shape[1:4], size, stride, (1,) * 3),
    }
    return sampler.draw_layer("conv3d", x_shape, [*size, *depth, *channel_count], 4, **attrs)


def generate_pool2d(sampler):
    choose, draw_integer = sampler.choose, sampler.draw_integer
    shape = [choose(1, 2), draw_integer(1, 10), draw_integer(1, 10), draw_integer(1, 35)]
    size = choose(shape[1:3], [1, 1], *[[draw_integer(1, 5), draw_integer(1, 5)]] * 4)
    stride = [draw_integer(1, 3), draw_integer(1, 3)]
    x, padding = sampler.draw_tensor(shape), sampler.draw_padding(shape[1:3], size, stride)
    attrs = {"kind": choose("AVG", "MAX"), "size": size, "stride": stride, "padding": padding}
    output = sampler.draw_type() if sampler.draw_flag(0.1) else x.type
    return ax.Case("pool2d", {"x": x}, output, {**attrs, "activation": choose(*FUSED_ACTIVATIONS)})


def generate_mean(sampler):
    draw_integer, axes = sampler.draw_integer, [1, 2]
    shape = [sampler.choose(1, 2), draw_integer(1, 8), draw_integer(1, 8), draw_integer(1, 70)]
    if sampler.draw_flag(0.4):
        shape = sampler.draw_shape()
        axes = sorted({draw_integer(0, len(shape) - 1) for _ in range(draw_integer(1, 3))})
    x = sampler.draw_tensor(shape)
    output = x.type if sampler.draw_flag(0.3) else sampler.draw_type(x.scale)
    return ax.Case("mean", {"x": x}, output, {"axes": axes, "keep_dims": sampler.draw_flag(0.5)})


def _draw_probability_type(sampler):
    dtype = sampler.dtype
    if not dtype.is_quantized:
        return dtype()
    scale, offset = (1 / 256, dtype.low) if dtype.bits == 8 else (2**-15, 0)
    other = sampler.draw_type(scale)
    return sampler.choose(*[dtype(scale, offset)] * 8, other, dtype(scale, other.offset))


def generate_softmax(sampler):
    shape = sampler.choose(*[sampler.draw_shape()[-3:]] * 9, [1, sampler.draw_integer(300, 1100)])
    code_count = 2**sampler.dtype.bits
    max_distance = code_count // sampler.choose(1, 8, 80)
    x = sampler.draw_tensor(shape, sampler.draw_type(20 / code_count), max_distance)
    output = _draw_probability_type(sampler)
    if x.dtype.bits == 8 and sampler.draw_flag(0.1):
        output = sampler.choose(QASYMM16_SIGNED(2**-16, -(2**15)), QSYMM16(2**-15))
    return ax.Case(
        "softmax", {"x": x}, output, {"beta": sampler.choose(1, 1, sampler.draw_scale(1))}
    )


def generate_activation(sampler):
    functions = "RELU", "RELU6", "RELU_N1_TO_1", "LOGISTIC", "TANH", "HARD_SWISH"
    function, x = sampler.choose(*functions), sampler.draw_tensor(sampler.draw_shape())
    output = sampler.draw_type(1 / 128 if function == "TANH" else x.scale)
    if function == "LOGISTIC" or (function == "TANH" and x.dtype.bits == 16):
        output = _draw_probability_type(sampler)
    return ax.Case("activation", {"x": x}, output, {"activation": function})


def generate_layout(sampler):
    shape, op = sampler.draw_shape(), sampler.choose("reshape", "pad", "concatenate")
    x = sampler.draw_tensor(shape)

    def draw_similar_type():
        return sampler.draw_type(x.scale) if sampler.draw_flag(0.15) else x.type

    if op == "reshape":
        new_shape = sampler.choose([-1], shape[::-1], [1] * sampler.draw_integer(1, 5) + [-1])
        return ax.Case(op, {"x": x}, draw_similar_type(), {"new_shape": new_shape})
    if op == "pad":
        attrs = {"padding": sampler.rng.integers(0, 3, (len(shape), 2))}
        attrs["value"] = sampler.choose(None, None, sampler.draw_integer(0, 100))
        return ax.Case(op, {"x": x}, draw_similar_type(), attrs)
    axis, tensors = sampler.draw_integer(-len(shape), len(shape) - 1), [x]
    for _ in range(sampler.draw_integer(0, 6)):
        shape[axis] = sampler.draw_integer(1, 20)
        tensors.append(sampler.draw_tensor(shape, draw_similar_type()))
    return ax.concatenate(tensors, draw_similar_type(), axis=axis)


def generate_output_stage(sampler):
    """Each factor is a float32, so that a convolution with that scale can reproduce it."""
    shape = sampler.draw_integer(1, 40), sampler.draw_integer(1, 3)
    typical_factor = 2.0 ** sampler.draw_integer(-12, 0)
    factors = np.float32([sampler.draw_scale(typical_factor) for _ in range(shape[-1])])
    factors = np.float64(sampler.choose(factors, factors[0]))
    multiplier = sampler.choose((factors, None), encode_multiplier(factors))
    max_sum = int(min(2**sampler.dtype.bits / typical_factor, 2**29))
    x, bias = (sampler.draw_tensor(s, S32(), max_sum) for s in (shape, shape[-1:]))
    bounds = np.sort(sampler.rng.integers(sampler.dtype.low, sampler.dtype.high, 2))
    return ax.output_stage(
        x,
        multiplier[0],
        None if multiplier[1] is None else -multiplier[1],
        bias=sampler.choose(bias, None),
        out=sampler.draw_type(1),
        bounds=sampler.choose(bounds, None, None),
    )


def mutate_case(sampler, case):
    """Change one type or attribute to a value that LiteRT may reject."""
    unsupported_attrs = {
        "multiply": {"scale": 0.5},
        "add": {"overflow": "WRAP"},
        "pool2d": {"exclude_padding": False},
    }
    if case.op in unsupported_attrs and sampler.draw_flag(0.3):
        return case.replace(**unsupported_attrs[case.op])
    name, type = sampler.choose(*case.types.items())
    if type.axis is not None:  # a channel with a subnormal scale
        type = type.dtype([1e-40, *type.scale[1:]], type.offset, type.axis)
    elif type.dtype in ASYMMETRIC_8 and not case.attrs.get("aliased_inputs") and case.op != "pad":
        type = sampler.draw_type(type.scale, sampler.choose(*ASYMMETRIC_8, QSYMM8))
    if name not in case.inputs:
        return case.replace(out=type)
    return case.replace(**{name: ax.Tensor(case.inputs[name].data.view(type.dtype.storage), type)})


def _generate_case(generators, dtypes, weight_dtype, rng):
    sampler = Sampler(rng, dtypes, weight_dtype)
    case = sampler.choose(*generators)(sampler)
    return mutate_case(sampler, case) if sampler.draw_flag(0.05) else case


_PRODUCTS = {"fully_connected": generate_fully_connected, "conv2d": generate_conv2d}
_LAYERS = _PRODUCTS | {"depthwise_conv2d": generate_depthwise_conv2d}
_BINARY = {op: partial(generate_binary, op=op) for op in ("add", "subtract", "multiply")}
_CONVERSIONS = {"quantize": generate_quantize, "requantize": generate_requantize}
_OTHERS = {
    "dequantize": generate_dequantize,
    "pool2d": generate_pool2d,
    "mean": generate_mean,
    "softmax": generate_softmax,
    "activation": generate_activation,
    "layout": generate_layout,
}


def _create_kind(generators, dtypes, weight_dtype=None):
    return partial(_generate_case, tuple(generators.values()), dtypes, weight_dtype)


GENERATORS = {
    **{
        name: _create_kind({name: generator}, ASYMMETRIC_8)
        for name, generator in (_CONVERSIONS | _BINARY | _LAYERS | _OTHERS).items()
    },
    "output_stage": _create_kind({"output_stage": generate_output_stage}, [*ASYMMETRIC_8, QSYMM16]),
    "int16_layer": _create_kind(_LAYERS, [QSYMM16]),
    "int16_binary": _create_kind(_BINARY, [QSYMM16]),
    "int16_other": _create_kind(_CONVERSIONS | _OTHERS, [QSYMM16]),
    "int4_layer": _create_kind(_LAYERS, [QASYMM8_SIGNED] * 4 + [F32], QSYMM4),
    "int4_product": _create_kind(_PRODUCTS, [QSYMM16, F32], QSYMM4),
    "dynamic_range": _create_kind(_LAYERS, [F32], QASYMM8_SIGNED),
    "float": _create_kind(_BINARY | _LAYERS | _OTHERS | {"conv3d": generate_conv3d}, [F32]),
    "integer": _create_kind(_BINARY | {"layout": generate_layout}, [S32, S64]),
}
