"""Random cases of the weighted layers, as the two halves of a case file: `(spec, arrays)`."""

import copy

import numpy as np

from tests.support.random_choices import QUANTIZED_DTYPES, STORAGE_TYPES, choose_option

LAYERS = ("fully_connected", "conv2d", "depthwise_conv2d", "conv3d")
OPERATORS = (*LAYERS, "gemmlowp", "output_stage")
PER_CHANNEL = "QSYMM8_PER_CHANNEL"
_SUBSTITUTE_DTYPES = (
    *QUANTIZED_DTYPES, "QSYMM8", PER_CHANNEL, "QSYMM16", "U8", "S16", "S32", "F16", "F32",
)  # fmt: skip
CHANNEL_AXIS = {"fully_connected": 0, "conv2d": 0, "depthwise_conv2d": 3, "conv3d": 4}


def generate_case_spec(rng, op, dtypes=QUANTIZED_DTYPES, extreme=False):
    """Return a well-formed case of `op`, whose input has one of `dtypes`.

    `extreme` adds scales, offsets and padding that no converter would emit.
    """
    dtype = choose_option(rng, *dtypes)
    if op == "gemmlowp":
        return _generate_gemmlowp(rng, dtype, extreme)
    if op == "output_stage":
        return _generate_output_stage(rng, dtype, extreme)
    x_shape, weight_shape, output_shape, attrs = (
        _generate_dense_geometry if op == "fully_connected" else _generate_window_geometry
    )(rng, op, extreme)
    attrs["activation"] = choose_option(
        rng, None, None, "RELU", "RELU6", "RELU_N1_TO_1" if extreme else None
    )
    channels = output_shape[-1]
    depth = int(np.prod(weight_shape)) // channels
    if dtype in QUANTIZED_DTYPES:
        types, output, arrays = _generate_quantized_tensors(
            rng, op, dtype, x_shape, weight_shape, channels, depth, extreme
        )
    else:
        shapes = {"x": x_shape, "weights": weight_shape, "bias": (channels,)}
        types, output = {name: {"dtype": dtype} for name in shapes}, {"dtype": dtype}
        log_deviation = (
            choose_option(rng, 0, 0, 1) if dtype == "F16" else choose_option(rng, 0, 0, 1, 4)
        )
        arrays = {
            name: (
                rng.normal(choose_option(rng, 0, 0, 1), 1, shape)
                * np.exp(rng.normal(0, log_deviation, shape))
            ).astype(STORAGE_TYPES[dtype])
            for name, shape in shapes.items()
        }
    if rng.random() < 0.15:
        del types["bias"], arrays["bias"]
    return _build_spec(op, types, output, output_shape, attrs), arrays


def mutate_case(rng, spec, arrays):
    """Return the case with one type, shape or attribute changed at random."""
    spec, arrays = copy.deepcopy(spec), dict(arrays)
    name = choose_option(rng, *spec["inputs"])
    mutation = choose_option(
        rng, "type", "type", "output type", "extent", "extent", "rank", "output extent"
    )
    if mutation == "type":
        dtype = choose_option(rng, *_SUBSTITUTE_DTYPES)
        spec["inputs"][name] = _generate_type(rng, dtype)
        if dtype == PER_CHANNEL:
            axis = CHANNEL_AXIS.get(spec["op"], 1) if name == "weights" else arrays[name].ndim - 1
            spec["inputs"][name] |= {"scale": [0.01] * arrays[name].shape[axis], "axis": axis}
        arrays[name] = _generate_codes(rng, dtype, arrays[name].shape)
    elif mutation == "output type":
        dtype = choose_option(rng, *(dtype for dtype in _SUBSTITUTE_DTYPES if dtype != PER_CHANNEL))
        spec["output"] = {**_generate_type(rng, dtype), "shape": spec["output"]["shape"]}
    elif mutation == "extent":
        axis = rng.integers(arrays[name].ndim)
        arrays[name] = np.concatenate([arrays[name], arrays[name].take([0], axis)], axis)
    elif mutation == "rank":
        arrays[name] = np.stack([arrays[name]] * 2)
        if "axis" in spec["inputs"][name]:
            spec["inputs"][name]["axis"] += 1
    else:
        spec["output"]["shape"][rng.integers(len(spec["output"]["shape"]))] += 1
    return spec, arrays


def _build_spec(op, inputs, output, shape, attrs):
    return {
        "format": 1,
        "op": op,
        "inputs": inputs,
        "output": {**output, "shape": list(shape)},
        "attrs": attrs,
    }


def _generate_channel_count(rng, limit=40):
    """Return a count below 5, a multiple of the vector length, or any count below `limit`."""
    return int(
        choose_option(
            rng,
            rng.integers(1, 5),
            choose_option(rng, 8, 16, 32),
            rng.integers(1, limit),
            rng.integers(1, limit),
        )
    )


def _generate_scale(rng):
    """Half of the scales are powers of two, which produce exact ties."""
    return float(
        np.float32(choose_option(rng, 2.0 ** -rng.integers(3, 9), np.exp(rng.uniform(-6, -2))))
    )


def _generate_type(rng, dtype, has_out_of_range_offset=False):
    if not dtype.startswith("Q"):
        return {"dtype": dtype}
    info = np.iinfo(STORAGE_TYPES[dtype])
    offset = choose_option(rng, 0, info.min, info.max, *rng.integers(info.min, info.max + 1, 5))
    if has_out_of_range_offset:
        offset = rng.integers(*choose_option(rng, (-300, 400), (-300, 400), (-(10**6), 10**6)))
    return {
        "dtype": dtype,
        "scale": _generate_scale(rng),
        "offset": int(offset) if dtype in QUANTIZED_DTYPES else 0,
    }


def _generate_codes(rng, dtype, shape):
    if dtype.startswith("F"):
        return rng.normal(size=shape).astype(STORAGE_TYPES[dtype])
    info = np.iinfo(STORAGE_TYPES[dtype])
    if rng.random() < 0.1:
        return rng.choice([info.min, info.max], shape).astype(STORAGE_TYPES[dtype])
    return rng.integers(info.min, info.max + 1, shape).astype(STORAGE_TYPES[dtype])


def _generate_codes_near_offset(rng, tensor_type, shape, max_distance):
    """Return codes within `max_distance` of the offset, for multipliers above 1."""
    info = np.iinfo(STORAGE_TYPES[tensor_type["dtype"]])
    codes = tensor_type["offset"] + rng.integers(-max_distance, max_distance + 1, shape)
    return codes.clip(info.min, info.max).astype(info.dtype)


def _generate_quantized_tensors(rng, op, dtype, x_shape, weight_shape, channels, depth, extreme):
    x, weights, output = (
        _generate_type(rng, dtype, extreme and rng.random() < 0.03) for _ in range(3)
    )
    scale = weights["scale"]
    if op in ("conv2d", "depthwise_conv2d") and rng.random() < 0.4:
        max_exponent = choose_option(rng, 1, 3, 24 if extreme else 3)
        scales = scale * 2.0 ** choose_option(rng, rng.uniform, rng.integers)(
            -max_exponent, max_exponent, channels
        )
        weights = {
            "dtype": PER_CHANNEL,
            "scale": np.float32(scales).tolist(),
            "offset": 0,
            "axis": CHANNEL_AXIS[op],
        }
    elif op == "conv2d" and dtype == "QASYMM8" and extreme and rng.random() < 0.2:
        weights = _generate_type(rng, "QASYMM8_SIGNED") | {"scale": scale}
    max_distance = choose_option(rng, 1, 2, 8, 0, 0, 0)
    if max_distance:
        arrays = {
            "x": _generate_codes_near_offset(rng, x, x_shape, max_distance),
            "weights": _generate_codes_near_offset(rng, weights, weight_shape, max_distance),
        }
    else:
        arrays = {
            "x": _generate_codes(rng, dtype, x_shape),
            "weights": _generate_codes(rng, weights["dtype"], weight_shape),
        }
    typical_sum = (max_distance or 100) ** 2 * depth**0.5
    multiplier = 60 / typical_sum * 2 ** rng.uniform(-2, 1)
    arrays["bias"] = rng.normal(0, typical_sum / 2, channels).astype("i4")
    if extreme and rng.random() < 0.3:
        multiplier = 2 ** rng.uniform(-45, 36)
    if extreme and rng.random() < 0.2:
        arrays["bias"] = _generate_codes(rng, "S32", channels)
    if rng.random() < 0.4:
        multiplier = 2 ** np.round(np.log2(multiplier))
    output["scale"] = float(np.float32(x["scale"] * scale / multiplier))
    return {"x": x, "weights": weights, "bias": {"dtype": "S32"}}, output, arrays


def _generate_dense_geometry(rng, op, extreme):
    rows, outputs = (
        int(choose_option(rng, 1, rng.integers(1, 14))),
        _generate_channel_count(rng, 70),
    )
    input_kind = (
        choose_option(rng, "matrix", "matrix", "image", "sequence") if extreme else "matrix"
    )
    features = (
        [int(n) for n in rng.integers(1, 6, 3)]
        if input_kind == "image"
        else [_generate_channel_count(rng, 150)]
    )
    batch = [int(rng.integers(1, 4)), rows] if input_kind == "sequence" else [rows]
    weight_shape = (outputs, int(np.prod(features)))
    if extreme and rng.random() < 0.3:
        return (*batch, *features), weight_shape[::-1], (*batch, outputs), {"transposed": True}
    return (*batch, *features), weight_shape, (*batch, outputs), {}


def _generate_window_geometry(rng, op, extreme):
    rank = 3 if op == "conv3d" else 2
    max_kernel_size = 3 if op == "conv3d" else 5
    is_square = rng.random() < 0.6  # runtimes have specialised kernels for square windows

    def choose_per_axis(*choices):
        return (
            [choose_option(rng, *choices)] * rank
            if is_square
            else [choose_option(rng, *choices) for _ in range(rank)]
        )

    kernel, stride = (
        choose_per_axis(1, 2, 3, 3, 3, max_kernel_size),
        choose_per_axis(1, 1, 1, 2, 2, 3),
    )
    dilation = (
        choose_per_axis(1, 2, 3)
        if rng.random() < (0.05 if op == "conv3d" else 0.25)
        else [1] * rank
    )
    padding_mode = choose_option(rng, "valid", "same", "same", "any")
    extents, padding, output_extents = [], [], []
    for k, s, d in zip(kernel, stride, dilation, strict=True):
        dilated_size = (k - 1) * d + 1
        extent = int(rng.integers(1, 5 if op == "conv3d" else 11)) + (
            dilated_size - 1 if padding_mode == "valid" else 0
        )
        total_padding = (
            max((-(-extent // s) - 1) * s + dilated_size - extent, 0)
            if padding_mode == "same"
            else 0
        )
        axis_padding = [total_padding // 2, total_padding - total_padding // 2]
        if padding_mode == "any":
            axis_padding = rng.integers(0, dilated_size + 2 * extreme, 2).tolist()
            extent = max(extent, dilated_size - sum(axis_padding))
        extents.append(extent)
        padding.append(axis_padding)
        output_extents.append((extent + sum(axis_padding) - dilated_size) // s + 1)
    batch, inputs, outputs = (
        choose_option(rng, 1, 1, 1, 2, 3),
        _generate_channel_count(rng),
        _generate_channel_count(rng),
    )
    if op == "depthwise_conv2d":
        outputs = inputs * choose_option(rng, 1, 1, 1, 2, 3, 8 if inputs < 9 else 1)
    weight_shape = {
        "conv2d": (outputs, *kernel, inputs),
        "depthwise_conv2d": (1, *kernel, outputs),
        "conv3d": (*kernel, inputs, outputs),
    }[op]
    attrs = {"stride": stride, "padding": padding, "dilation": dilation}
    return (batch, *extents, inputs), weight_shape, (batch, *output_extents, outputs), attrs


def _generate_gemmlowp(rng, dtype, extreme):
    rows, depth, columns = (
        int(rng.integers(1, 14)),
        _generate_channel_count(rng, 150),
        _generate_channel_count(rng, 70),
    )
    batch = choose_option(rng, (), (), (int(rng.integers(1, 4)),))
    b_dtype = (
        choose_option(rng, dtype, dtype, dtype, *QUANTIZED_DTYPES, "QSYMM8") if extreme else dtype
    )
    types = {
        "a": _generate_type(rng, dtype, rng.random() < 0.5),
        "b": _generate_type(rng, b_dtype, rng.random() < 0.5),
    }
    arrays = {
        "a": _generate_codes(rng, dtype, (*batch, rows, depth)),
        "b": _generate_codes(rng, b_dtype, (depth, columns)),
    }
    return _build_spec("gemmlowp", types, {"dtype": "S32"}, (*batch, rows, columns), {}), arrays


def _generate_output_stage(rng, dtype, extreme):
    output = _generate_type(
        rng, choose_option(rng, dtype, dtype, "QSYMM16"), extreme and rng.random() < 0.1
    )
    shape = (*rng.integers(1, 4, rng.integers(3)).tolist(), _generate_channel_count(rng))
    shift = int(rng.integers(-35, 45) if extreme and rng.random() < 0.4 else rng.integers(-3, 14))
    max_distance = (
        2**30 if extreme and rng.random() < 0.3 else int(np.clip(2.0 ** (shift + 8), 2, 2**30))
    )
    arrays = {
        name: rng.integers(-max_distance, max_distance, s).astype("i4")
        for name, s in [("x", shape), ("bias", shape[-1:])]
    }
    if extreme and rng.random() < 0.1:
        arrays["x"] = _generate_codes(rng, "S32", shape)
    if rng.random() < 0.4:
        del arrays["bias"]
    significand = int(choose_option(rng, 2**30, 2**31 - 1, *rng.integers(2**30, 2**31, 3)))
    attrs = {"multiplier": significand, "shift": shift}
    if extreme and rng.random() < 0.1:
        attrs["multiplier"] = int(choose_option(rng, 0, -(2**31), rng.integers(-(2**31), 2**31)))
    elif rng.random() < 0.5:
        attrs = {"multiplier": float(np.float32(significand * 2.0 ** (-31 - shift)))}
    if rng.random() < 0.4:
        info = np.iinfo(STORAGE_TYPES[output["dtype"]])
        margin = 100 * (extreme and rng.random() < 0.3)
        bounds = sorted(rng.integers(info.min - margin, info.max + margin + 1, 2).tolist())
        attrs["bounds"] = bounds[::-1] if extreme and rng.random() < 0.05 else bounds
    return _build_spec(
        "output_stage", {name: {"dtype": "S32"} for name in arrays}, output, shape, attrs
    ), arrays
