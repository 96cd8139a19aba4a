"""Well-formed cases of each operator, whose outputs use most of their range."""

import numpy as np

from tests.diagnosis.faults.numpy_kernel import LAYERS, CaseSpec, compute_real_result
from tests.support.random_choices import QUANTIZED_DTYPES, STORAGE_TYPES, choose_option
from tests.support.weighted_cases import CHANNEL_AXIS, PER_CHANNEL

BINARY = ("add", "subtract", "multiply")
OPERATORS = (
    *("quantize", "dequantize", *BINARY, *LAYERS),
    *("gemmlowp", "pool2d", "mean", "softmax", "activation"),
)
FLOAT_OPERATORS = (*BINARY, *LAYERS, "pool2d", "softmax")
SIZES = {"small": (3, 5), "medium": (5, 12), "large": (24, 40)}  # of each axis


def generate_case_spec(rng, op, size="medium", floats=False):
    dtype = "F32" if floats else choose_option(rng, *QUANTIZED_DTYPES)
    if not floats and op in BINARY and rng.random() < 0.15:
        dtype = choose_option(rng, "S16", "U8", "QSYMM16")
    shapes, attrs = _generate_geometry(rng, op, *SIZES[size])
    types = {name: _generate_type(rng, "F32" if op == "quantize" else dtype) for name in shapes}
    if op in LAYERS[1:3] and not floats and rng.random() < 0.4:
        scales = np.float32(rng.uniform(0.004, 0.02, shapes["bias"])).tolist()
        types["weights"] = {"dtype": PER_CHANNEL, "scale": scales, "axis": CHANNEL_AXIS[op]}
    elif op in LAYERS and dtype == "QASYMM8_SIGNED":
        types["weights"]["offset"] = 0
    arrays = {
        name: _generate_data(rng, types[name]["dtype"], shape) for name, shape in shapes.items()
    }
    if op in LAYERS and not floats:
        depth = arrays["weights"].size // shapes["bias"][0]
        types["bias"] = {"dtype": "S32"}
        arrays["bias"] = rng.normal(0, 2500 * depth**0.5, shapes["bias"]).astype(np.int32)
    if op == "multiply" and dtype in ("S16", "U8"):
        attrs["scale"] = 2.0 ** -(7 if dtype == "U8" else 14)
    case_spec = CaseSpec(
        {"format": 1, "op": op, "inputs": types, "output": {}, "attrs": attrs}, arrays
    )
    real = compute_real_result(case_spec)
    case_spec.spec["output"] = _fit_output_type(rng, case_spec, dtype, real) | {
        "shape": list(real.shape)
    }
    return case_spec


def _generate_type(rng, dtype):
    if not dtype.startswith("Q"):
        return {"dtype": dtype}
    scale = float(
        np.float32(
            choose_option(rng, rng.uniform(0.01, 0.08), rng.uniform(0.01, 0.08), 0.05, 2**-5)
        )
    )
    if dtype == "QSYMM16":
        return {"dtype": dtype, "scale": scale / 128, "offset": 0}
    return {
        "dtype": dtype,
        "scale": scale,
        "offset": int(rng.integers(-50, 50)) + 128 * (dtype == "QASYMM8"),
    }


def _generate_data(rng, dtype, shape):
    if dtype == "F32":
        return rng.normal(0, 2, shape).astype(np.float32)
    info = np.iinfo(STORAGE_TYPES[dtype])
    return rng.integers(info.min + (dtype == PER_CHANNEL), info.max + 1, shape).astype(info.dtype)


def _fit_output_type(rng, case_spec, dtype, real):
    op, function = case_spec.op, case_spec.attrs.get("activation")
    if op in ("dequantize", "gemmlowp") or not dtype.startswith("Q"):
        return {"dtype": {"dequantize": "F32", "gemmlowp": "S32"}.get(op, dtype)}
    lowest = int(np.iinfo(STORAGE_TYPES[dtype]).min)
    if op == "softmax" or function == "LOGISTIC":
        return {"dtype": dtype, "scale": 2**-8, "offset": lowest}
    if function == "TANH":
        return {"dtype": dtype, "scale": 2**-7, "offset": lowest + 128}
    if op in ("pool2d", "mean", "activation") and rng.random() < 0.7:
        return dict(case_spec.get_type("x"))
    low, high = min(real.min(), 0), max(real.max(), 0)
    if dtype == "QSYMM16":
        return {"dtype": dtype, "scale": float(np.float32(max(-low, high) / 40000)), "offset": 0}
    scale = float(np.float32((high - low) / 255 * rng.uniform(0.6, 1.1)))
    offset = int(np.clip(128 - (low + high) / 2 / scale, 0, 255)) + lowest
    return {"dtype": dtype, "scale": scale, "offset": offset}


def _generate_geometry(rng, op, min_length, max_length):
    def draw_length():
        return int(rng.integers(min_length, max_length + 1))

    image = (1, draw_length(), draw_length(), draw_length())
    if op in BINARY:
        shape = choose_option(
            rng,
            image,
            (draw_length(), draw_length() + 16),
            (draw_length(),) * 2,
            (draw_length(),) * 3,
        )
        b_shape = choose_option(rng, shape, shape, shape[-1:], (*shape[:-1], 1), (shape[-2], 1))
        attrs = {"scale": 1.0, "rounding": "TO_ZERO"} if op == "multiply" else {}
        return {"a": shape, "b": b_shape}, attrs | {"overflow": "SATURATE"}
    if op == "gemmlowp":
        return {"a": (draw_length(), image[1] * 2), "b": (image[1] * 2, draw_length())}, {}
    activation = {"activation": choose_option(rng, None, None, "RELU", "RELU6")}
    if op == "fully_connected":
        depth, outputs = draw_length() * 4, draw_length() * 2
        shapes = {"x": (draw_length(), depth), "weights": (outputs, depth), "bias": (outputs,)}
        return shapes, activation
    if op not in (*LAYERS, "pool2d"):
        attrs = {
            "mean": {"axes": [1, 2], "keep_dims": True},
            "softmax": {"beta": choose_option(rng, 1.0, 1.0, 0.5)},
            "activation": {
                "activation": choose_option(rng, "RELU", "RELU6", "LOGISTIC", "TANH", "HARD_SWISH")
            },
        }
        shape = (
            (4, *image[1:3], 8 + draw_length())
            if op == "mean"
            else choose_option(rng, image, (draw_length(), 2 * draw_length()))
        )
        return {"x": shape}, attrs.get(op, {})
    rank, k, stride = (
        3 if op == "conv3d" else 2,
        choose_option(rng, 2, 3, 3),
        choose_option(rng, 1, 1, 2),
    )
    padding = (
        choose_option(rng, (0, 0), (1, 1), (0, 1), (0, 1))
        if k == 3
        else choose_option(rng, (0, 0), (0, 1))
    )
    attrs = {"stride": [stride] * rank, "padding": [list(padding)] * rank}
    x, outputs = (1, *[3] * (rank - 2), image[1] + 1, image[2] + 1, image[3]), draw_length()
    if op == "pool2d":
        kind = {
            "kind": choose_option(rng, "AVG", "AVG", "MAX"),
            "size": [k, k],
            "exclude_padding": True,
        }
        return {"x": x}, attrs | kind
    if op == "depthwise_conv2d":
        outputs = x[-1] * choose_option(rng, 1, 1, 2)
    weights = {
        "conv2d": (outputs, k, k, x[-1]),
        "depthwise_conv2d": (1, k, k, outputs),
        "conv3d": (k, k, k, x[-1], outputs),
    }
    shapes = {"x": x, "weights": weights[op], "bias": (outputs,)}
    return shapes, attrs | activation | {"dilation": [1] * rank}
