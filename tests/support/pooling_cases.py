"""Random cases of pool2d, max_unpool, mean, softmax and activation, as `(spec, arrays)`."""

import copy

import numpy as np

from tests.support.random_choices import QUANTIZED_DTYPES, STORAGE_TYPES, choose_option

OPERATORS = ("pool2d", "max_unpool", "mean", "softmax", "activation")
ACTIVATIONS = ("RELU", "RELU6", "LOGISTIC", "TANH", "HARD_SWISH")
_EXCLUDED_DTYPES = ("QSYMM8_PER_CHANNEL", "F16", "S8", "U16", "U32")
# The output's scale and offset, where the function's range fixes them.
_FIXED_OUTPUTS = {
    "LOGISTIC": {"QASYMM8": (2**-8, 0), "QASYMM8_SIGNED": (2**-8, -128), "QSYMM16": (2**-15, 0)},
    "TANH": {"QASYMM8": (2**-7, 128), "QASYMM8_SIGNED": (2**-7, 0), "QSYMM16": (2**-15, 0)},
}


def generate_case_spec(rng, op, dtypes=QUANTIZED_DTYPES, extreme=False):
    """Return a well-formed case of `op`, whose input has one of `dtypes`.

    `extreme` adds scales, offsets, padding and floats that no converter would emit.
    """
    x = _generate_type(rng, choose_option(rng, *dtypes), extreme)
    generators = {
        "pool2d": _generate_pool2d,
        "max_unpool": _generate_unpool,
        "mean": _generate_mean,
        "softmax": _generate_softmax,
    }
    shape, output_shape, attrs = generators.get(op, _generate_activation)(rng, extreme)
    output = _generate_rescaled_type(rng, x, extreme) if rng.random() < 0.55 else x
    function = "LOGISTIC" if op == "softmax" else attrs.get("activation")
    if fixed_output := _FIXED_OUTPUTS.get(function, {}).get(x["dtype"]):
        output = {**x, "scale": fixed_output[0], "offset": fixed_output[1]}
    types, arrays = {"x": x}, {"x": _generate_values(rng, x, shape, extreme)}
    if op == "max_unpool":
        types["indices"] = {"dtype": "S32"}
        arrays["indices"] = _generate_indices(rng, shape, output_shape)
    spec = {"op": op, "inputs": types, "output": {**output, "shape": list(output_shape)}}
    return {"format": 1, **spec, "attrs": attrs}, arrays


def mutate_case(rng, spec, arrays):
    """Return the case with one type, shape or attribute changed at random."""
    spec, arrays = copy.deepcopy(spec), dict(arrays)
    name, output = choose_option(rng, *spec["inputs"]), spec["output"]
    other_type = _generate_type(
        rng, choose_option(rng, *(t for t in STORAGE_TYPES if t not in _EXCLUDED_DTYPES))
    )
    mutation = choose_option(
        rng, "input type", "output type", "both types", "quantisation", "extent", "other"
    )
    if mutation in ("input type", "both types"):
        spec["inputs"][name] = other_type
        arrays[name] = (
            np.nan_to_num(arrays[name]).clip(0, 100).astype(STORAGE_TYPES[other_type["dtype"]])
        )
    if mutation in ("output type", "both types"):
        spec["output"] = {**other_type, "shape": output["shape"]}
    elif mutation == "quantisation" and "scale" in output:
        output |= choose_option(
            rng, {"scale": output["scale"] * 2}, {"offset": output["offset"] ^ 1}
        )
        output["offset"] *= output["dtype"] != "QSYMM16"
    elif mutation == "extent" and output["shape"]:
        output["shape"][rng.integers(len(output["shape"]))] += 1
    elif mutation == "other" and "size" in spec["attrs"]:
        spec["attrs"]["size"][rng.integers(2)] += int(choose_option(rng, 1, 20))
    elif mutation == "other" and spec["op"] != "mean":
        leading_shape = [choose_option(rng, 1, 2), *[1] * (4 - arrays["x"].ndim)]
        arrays["x"] = np.ascontiguousarray(
            np.broadcast_to(arrays["x"], leading_shape + output["shape"])
        )
        output["shape"] = leading_shape + output["shape"]
    return spec, arrays


def _generate_scale(rng, exponent):
    """Powers of two and short fractions produce ties, which distinguish the rounding modes."""
    fraction = choose_option(rng, 1, 1, 1.5, 1.25, *rng.uniform(1, 2, 4))
    return float(np.float32(fraction * 2.0**exponent))


def _generate_type(rng, dtype, extreme=False):
    if not dtype.startswith("Q"):
        return {"dtype": dtype}
    info = np.iinfo(STORAGE_TYPES[dtype])
    exponent = rng.integers(-20, 8) if extreme and rng.random() < 0.2 else rng.integers(-7, -1)
    offset = choose_option(rng, 0, info.min, info.max, *rng.integers(info.min, info.max + 1, 7))
    if extreme and rng.random() < 0.05:
        offset = rng.integers(-300, 400)
    offset = int(offset) if dtype.startswith("QASYMM") else 0
    return {
        "dtype": dtype,
        "scale": _generate_scale(rng, exponent - info.bits + 8),
        "offset": offset,
    }


def _generate_rescaled_type(rng, x, extreme):
    if "scale" not in x:
        return x
    output = _generate_type(rng, x["dtype"], extreme)
    max_exponent = 40 if extreme and rng.random() < 0.15 else 2
    scale = np.float32(x["scale"]) * np.float32(
        _generate_scale(rng, rng.integers(-max_exponent, max_exponent))
    )
    return output | choose_option(
        rng, {}, {"scale": float(scale)}, {"scale": float(scale)}, {"scale": x["scale"]}
    )


def _generate_values(rng, tensor_type, shape, extreme):
    storage = np.dtype(STORAGE_TYPES[tensor_type["dtype"]])
    if storage.kind == "f":
        log_deviation = choose_option(rng, 0, 0, 1, 3 if extreme and storage.itemsize == 4 else 1)
        values = rng.normal(0, 3, shape) * np.exp(rng.normal(0, log_deviation, shape))
        if extreme and rng.random() < 0.15:
            special_values = rng.choice(
                [np.inf, -np.inf, np.nan, 0, -0.0, 88.5, -88.5, 1e-40, -104], shape
            )
            values = np.where(rng.random(shape) < 0.05, special_values, values)
        return values.astype(storage)
    info = np.iinfo(storage)
    codes = rng.integers(info.min, info.max + 1, shape)
    mode = choose_option(rng, "uniform", "uniform", "uniform", "narrow", "narrow", "peak", "limits")
    if mode == "limits":
        codes = rng.choice([info.min, info.max], shape)
    elif mode != "uniform":
        center = choose_option(rng, tensor_type["offset"], codes.flat[0])
        nearby_codes = center + rng.integers(-1, 2, shape) * rng.integers(
            choose_option(rng, 2, 20), size=shape
        )
        codes = np.where((mode == "peak") & (rng.random(shape) < 0.03), codes, nearby_codes)
    return codes.clip(info.min, info.max).astype(storage)


def _generate_channel_count(rng):
    return int(choose_option(rng, 1, 3, 16, *rng.integers(1, 24, 4), rng.integers(24, 90)))


def _generate_pool2d(rng, extreme):
    is_square = rng.random() < 0.7  # runtimes have specialised kernels for square windows

    def choose_per_axis(*choices):
        return (
            [choose_option(rng, *choices)] * 2
            if is_square
            else [choose_option(rng, *choices) for _ in "hw"]
        )

    size, stride = choose_per_axis(1, 2, 2, 3, 3, 3, 4, 5, 7, 11), choose_per_axis(1, 1, 1, 2, 2, 3)
    mode = choose_option(rng, "valid", "same", "same", "global", "any" if extreme else "valid")
    extents, padding, output_extents = [], [], []
    for k, s in zip(size, stride, strict=True):
        extent = k if mode == "global" else int(rng.integers(1, 9)) + (k - 1) * (mode == "valid")
        total_padding = max((-(-extent // s) - 1) * s + k - extent, 0) if mode == "same" else 0
        axis_padding = [total_padding // 2, total_padding - total_padding // 2]
        if mode == "any":
            axis_padding = rng.integers(0, k + choose_option(rng, 0, 0, 1, 2), 2).tolist()
            extent = max(extent, k - sum(axis_padding))
        extents.append(extent)
        padding.append(axis_padding)
        output_extents.append((extent + sum(axis_padding) - k) // s + 1)
    attrs = {"kind": choose_option(rng, "AVG", "AVG", "MAX"), "size": size, "stride": stride}
    attrs["padding"] = padding
    if extreme and rng.random() < 0.3:
        attrs["exclude_padding"] = False
    if extreme and rng.random() < 0.1:
        attrs["activation"] = choose_option(rng, "RELU", "RELU6", "RELU_N1_TO_1")
    batch, channels = choose_option(rng, 1, 1, 2, 3), _generate_channel_count(rng)
    return (batch, *extents, channels), (batch, *output_extents, channels), attrs


def _generate_unpool(rng, extreme):
    shape = (
        choose_option(rng, 1, 1, 2, 3),
        *rng.integers(2, 6, 2).tolist(),
        _generate_channel_count(rng),
    )
    stride = [choose_option(rng, 2, 2, 1, 3) for _ in "hw"]
    padding = rng.integers(0, 1 + extreme, (2, 2)).tolist()
    output_extents = [
        (n - 1) * s + 2 - sum(p) for n, s, p in zip(shape[1:3], stride, padding, strict=True)
    ]
    attrs = {"size": [2, 2], "stride": stride, "padding": padding}
    return shape, (shape[0], *output_extents, shape[3]), attrs


def _generate_indices(rng, shape, output_shape):
    """Return indices anywhere in one output image, so that some are duplicates."""
    return rng.integers(0, np.prod(output_shape[1:]), shape).astype("i4")


def _generate_mean(rng, extreme):
    rank = int(choose_option(rng, 4, 4, rng.integers(1, 6 if extreme else 5)))
    shape = (*rng.integers(1 if extreme else 2, 8, rank - 1).tolist(), _generate_channel_count(rng))
    axes = rng.permutation(rank)[: choose_option(rng, 1, 1, 2, rng.integers(1, rank + 1))].tolist()
    if rank == 4 and rng.random() < 0.4:
        shape, axes = (choose_option(rng, 1, 1, 2), *shape[1:]), [1, 2]
    attrs = {"axes": axes, "keep_dims": len(axes) == rank or rng.random() < 0.5}
    output_shape = np.zeros(shape).sum(tuple(axes), keepdims=attrs["keep_dims"]).shape
    return shape, output_shape, attrs


def _generate_softmax(rng, extreme):
    width = choose_option(rng, 2, 10, 16, *rng.integers(1, 70, 4), rng.integers(70, 1100))
    shape = (*rng.integers(1, 5, rng.integers(4 if width < 70 else 2)).tolist(), int(width))
    beta = choose_option(rng, 1.0, 1.0, 1.0, 0.5, 2.0, float(np.float32(rng.uniform(0.05, 4))))
    if extreme and rng.random() < 0.1:
        beta = choose_option(rng, 0.0, -1.0, -0.125, 1000.0)
    return shape, shape, {"beta": beta}


def _generate_activation(rng, extreme):
    shape = (*rng.integers(1, 6, rng.integers(4)).tolist(), _generate_channel_count(rng))
    attrs = {"activation": choose_option(rng, *ACTIVATIONS)}
    if extreme and rng.random() < 0.25:
        low, high = np.float32(rng.uniform([-4, -1], [1, 8])).tolist()
        attrs = choose_option(
            rng,
            {"activation": "RELU_N1_TO_1"},
            {"activation": "BOUNDED_RELU", "a": high},
            {"activation": "LU_BOUNDED_RELU", "a": high, "b": low},
        )
    return shape, shape, attrs
