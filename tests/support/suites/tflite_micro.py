"""TFLite Micro on single operators, mostly in the types that it supports."""

from functools import partial

import numpy as np

import acl_explore as ax
from tests.support import litert_cases, litert_layer_cases, litert_recurrent_cases
from tests.support.fuzzing import Suite
from tests.support.oracle import tflite_micro as oracle
from tests.support.sampler import FUSED_ACTIVATIONS, Sampler
from tests.support.suites import pointwise, rearrangement

INT8, INT16 = [ax.QASYMM8_SIGNED], [ax.QSYMM16]
LAYERS = ("fully_connected", "conv2d", "depthwise_conv2d")
BINARY = ("add", "subtract", "multiply")
OTHERS = ("quantize", "requantize", "dequantize", "pool2d", "mean", "softmax", "activation")


def generate_case(names, dtypes, rng, weight_dtype=None):
    """Return a case of one of LiteRT's generators. One in 50 has one type changed."""
    sampler = Sampler(rng, dtypes, weight_dtype)
    if (name := sampler.choose(*names)) in BINARY:
        case = litert_cases.generate_binary(sampler, name)
    else:
        case = getattr(litert_cases, f"generate_{name}")(sampler)
    return litert_cases.mutate_case(sampler, case) if sampler.draw_flag(0.02) else case


def generate_bounded_layer(rng):
    """Return a layer with `bounds` that a fused activation can express, as the oracle needs."""
    case = generate_case(LAYERS, INT8 + INT16, rng)
    if case.output.scale < 2**-20:
        return case
    return case.replace(activation=None, bounds=oracle.compute_activation_codes(case))


def generate_output_stage(rng):
    """Return a case that `oracle.convert_output_stage` can express."""
    sampler = Sampler(rng, INT8 + INT16)
    shape, dtype = sampler.draw_shape()[-2:], sampler.dtype
    sum_dtype = sampler.choose(ax.S32, ax.S64) if dtype.bits == 16 else ax.S32
    size = sampler.choose(None, shape[-1])
    base_shift = sampler.choose(sampler.draw_integer(-2, 4), sampler.draw_integer(0, 28))
    shift = base_shift + rng.integers(0, 4, size)
    multiplier = rng.integers(2**30 // oracle.MULTIPLIER_FACTOR + 1, 2**24, size)
    if sampler.has_binary_scales:
        multiplier = (multiplier >> 21) + 1 << 21
    multiplier = multiplier * oracle.MULTIPLIER_FACTOR
    if sampler.draw_flag(0.3):
        multiplier, shift = np.float32(np.ldexp(np.round(multiplier / 2**28), -3 - shift)), None
    limit = 2 ** min(
        dtype.bits + base_shift + 8 * sampler.is_extreme, sum_dtype.bits * 5 // 16 + 20
    )
    x, bias = (ax.Tensor(rng.integers(-limit, limit, s), sum_dtype) for s in (shape, shape[-1]))
    output = dtype(2.0 ** sampler.draw_integer(2 - dtype.bits, -2), sampler.draw_type().offset)
    activation = sampler.choose(*FUSED_ACTIVATIONS)
    clamp = ax.Case("add", {"a": x, "b": x}, output, {"activation": activation})
    bounds = activation and oracle.compute_activation_codes(clamp)
    bias = sampler.choose(None, bias)
    return ax.output_stage(x, multiplier, shift, bias=bias, out=output, bounds=bounds)


def generate_rearrangement(op, rng):
    """Return a case of a supported type, except for one in five."""
    while True:
        case = rearrangement.generate_case(rng, op)
        is_supported = case.dtypes[0] in (ax.QASYMM8_SIGNED, ax.F32)
        is_exportable = (
            op != "strided_slice" or len(case.shape) <= 4 or case.validate("tflite-micro")
        )
        if is_exportable and (is_supported or rng.random() < 0.15):
            return case


def draw_supported(generate, rng):
    """Return a case of `generate` that TFLite Micro's rules accept, except for about one in ten."""
    while (case := generate(rng)).validate(oracle.TARGET) and rng.random() > 0.03:
        pass
    return case


def generate_svdf(rng):
    """Return an integer layer whose bias has a scale. Half have an int8 state, some with offset."""
    sampler = Sampler(rng, INT8)
    case = litert_recurrent_cases.generate_svdf(sampler)
    if sampler.draw_flag(0.5):
        state, weights = case.inputs["state"], case.inputs["time_weights"]
        offset = sampler.choose(0, sampler.draw_integer(-20, 20))
        case = case.replace(
            state=ax.Tensor(state.data >> 8, INT8[0](state.scale * 64, offset)),
            time_weights=ax.Tensor(weights.data >> 8, ax.QSYMM8(weights.scale * 256)),
        )
    if (bias := case.arrays.get("bias")) is None:
        return case
    scale = case.inputs["state"].scale * case.inputs["time_weights"].scale
    bias = bias >> 14 if case.inputs["state"].dtype.bits == 8 else bias
    return case.replace(bias=ax.Tensor(bias, ax.S32(scale * sampler.choose(*[1] * 20, 2))))


def generate_lstm(rng):
    """Return a layer with int8, int16 or float activations."""
    sampler = Sampler(rng, [*INT8 * 3, ax.F32])
    case = litert_recurrent_cases.generate_lstm(sampler)
    if sampler.dtype is ax.F32 or sampler.draw_flag(0.6):
        return case
    inputs = {
        n: ax.Tensor(x.data * np.int64(256), ax.S64) for n, x in case.inputs.items() if "bias" in n
    }
    for name in ("x", "output_state"):
        x = case.inputs[name]
        inputs[name] = sampler.draw_tensor(x.shape, ax.QSYMM16(x.scale / 256))
    return case.replace(out=inputs["output_state"].type, **inputs)


UNFILTERED_GENERATORS = {
    **pointwise.GENERATORS,
    **litert_layer_cases.GENERATORS,
    "svdf": generate_svdf,
    "lstm": generate_lstm,
}
del UNFILTERED_GENERATORS[
    "lstm-float"
]  # its hybrid layers are misread, and `generate_lstm` has the rest
GENERATORS = {
    **{name: partial(draw_supported, generate) for name, generate in UNFILTERED_GENERATORS.items()},
    **{name: partial(generate_case, [name], INT8) for name in (*LAYERS, *BINARY, *OTHERS)},
    "layout": partial(generate_case, ["layout"], [*INT8, *INT16, ax.F32, ax.S32, ax.S64]),
    **{op: partial(generate_rearrangement, op) for op in rearrangement.OPS},
    "int16_layer": partial(generate_case, LAYERS, INT16),
    "int16_binary": partial(generate_case, BINARY, INT16),
    "int16_other": partial(generate_case, OTHERS, INT16),
    "int4_layer": partial(generate_case, LAYERS, INT8 * 9 + INT16, weight_dtype=ax.QSYMM4),
    "float": partial(generate_case, (*LAYERS, *BINARY, *OTHERS[2:]), [ax.F32]),
    "other_type": lambda rng: litert_cases.GENERATORS[
        rng.choice(["requantize", "dequantize", "integer", "dynamic_range", "conv2d", "pool2d"])
    ](rng),
    "bounds": generate_bounded_layer,
    "output_stage": generate_output_stage,
}
SUITE = Suite(GENERATORS, [oracle.TARGET], oracle.open_oracle, oracle.is_available)
