"""Cases and helpers that the diagnoser's tests share."""

import numpy as np

import acl_explore as ax


def create_codes(shape, seed=0, type=None):
    data = np.random.default_rng(seed).integers(0, 256, shape)
    return ax.Tensor(data, type or ax.QASYMM8(0.02, 120))


def create_convolution(image_size=9, **attrs):
    weights = create_codes((12, 3, 3, 5), 1, ax.QASYMM8(0.011, 131))
    bias = np.random.default_rng(2).integers(-9000, 9000, 12).astype(np.int32)
    x, out = create_codes((1, image_size, image_size, 5)), ax.QASYMM8(0.13, 100)
    return ax.conv2d(x, weights, bias, out, padding="same", **attrs)


def replace_input_type(case, **fields):
    x = case.inputs["x"]
    type = x.dtype(fields.get("scale", x.scale), fields.get("offset", x.offset))
    return case.replace(x=ax.Tensor(x.data, type))


def get_outcome(diagnosis):
    return diagnosis.verdict, diagnosis.findings[0].cause


def compute_exact_codes(case):
    return case.reference() / case.output.scale


def convert_to_codes(case, values):
    return np.clip(values + case.output.offset, 0, 255).astype(np.uint8)


def create_float_layer(dtype, depth=1200):
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(6, depth)), rng.normal(size=(9, depth)) / depth**0.5
    x, weights, bias = (ax.Tensor(real, dtype) for real in (x, weights, rng.normal(size=9)))
    return ax.fully_connected(x, weights, bias, dtype)
