"""A NumPy kernel for every operator, independent of the package, with options that inject bugs."""

import copy
from typing import NamedTuple

import numpy as np

from tests.support.random_choices import STORAGE_TYPES

LAYERS = ("fully_connected", "conv2d", "depthwise_conv2d", "conv3d")
BOUNDS = {None: (-np.inf, np.inf), "RELU": (0, np.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}
NONLINEAR_FUNCTIONS = {
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "TANH": np.tanh,
    "HARD_SWISH": lambda x: x * np.clip(x + 3, 0, 6) / 6,
}
ROUNDINGS = {
    "even": np.rint,
    "away": lambda x: np.sign(x) * np.floor(np.abs(x) + 0.5),
    "up": lambda x: np.floor(x + 0.5),
    "float32": lambda x: np.rint(x.astype(np.float32)),
    "twice": lambda x: np.sign(x) * np.floor(np.abs(x) + 0.5),
    "truncate": np.trunc,
    "floor": np.floor,
}


class CaseSpec(NamedTuple):
    """The JSON specification and the arrays of a case file."""

    spec: dict
    arrays: dict

    @property
    def op(self):
        return self.spec["op"]

    @property
    def attrs(self):
        return self.spec["attrs"]

    def get_type(self, name):
        return self.spec["output"] if name == "out" else self.spec["inputs"][name]

    def with_type(self, name, **fields):
        case_spec = CaseSpec(copy.deepcopy(self.spec), dict(self.arrays))
        case_spec.get_type(name).update(fields)
        return case_spec

    def with_attrs(self, **attrs):
        return CaseSpec(self.spec | {"attrs": self.attrs | attrs}, self.arrays)

    def with_data(self, name, data):
        stored = np.ascontiguousarray(data).astype(STORAGE_TYPES[self.get_type(name)["dtype"]])
        return CaseSpec(self.spec, self.arrays | {name: stored})


def subtract_offset(case_spec, name):
    return case_spec.arrays[name].astype(np.float64) - case_spec.get_type(name).get("offset", 0)


def get_scale(case_spec, name):
    scale, axis = (
        np.array(case_spec.get_type(name).get("scale", 1.0)),
        case_spec.get_type(name).get("axis"),
    )
    if axis is None or name == "weights":
        return scale
    return scale.reshape(-1, *[1] * (case_spec.arrays[name].ndim - 1 - axis))


def extract_windows(x, size, attrs, fill):
    """(batch, *positions, windows, channels)."""
    x = np.pad(x, [(0, 0), *attrs["padding"], (0, 0)], constant_values=fill)
    dilation = attrs.get("dilation", [1] * len(size))
    spans = [(n - 1) * d + 1 for n, d in zip(size, dilation, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(x, spans, range(1, x.ndim - 1))
    steps = (1, *attrs["stride"], 1, *dilation)
    view = view[tuple(slice(None, None, step) for step in steps)]
    return view.reshape(*view.shape[: x.ndim], -1).swapaxes(-1, -2)


def get_factors(case_spec, fill=0):
    """Inputs and weights, minus their offsets, such that (x * w).sum(-1) is the accumulator."""
    x, w = subtract_offset(case_spec, "x"), subtract_offset(case_spec, "weights")
    if case_spec.op == "fully_connected":
        return x[:, None], w
    windows = extract_windows(
        x, w.shape[:3] if case_spec.op == "conv3d" else w.shape[1:3], case_spec.attrs, fill
    )
    if case_spec.op == "depthwise_conv2d":
        windows = windows.repeat(w.shape[-1] // x.shape[-1], -1)
        return windows.swapaxes(-1, -2), w.reshape(-1, w.shape[-1]).T
    w = w.reshape(-1, w.shape[-1]).T if case_spec.op == "conv3d" else w.reshape(len(w), -1)
    return windows.reshape(*windows.shape[:-2], 1, -1), w


def compute_accumulator(case_spec, fill=0, sum_products=None):
    x, w = get_factors(case_spec, fill)
    total = sum_products(x, w) if sum_products else np.einsum("...k,...k->...", x, w)
    return total + case_spec.arrays.get("bias", 0)


def compute_real_result(case_spec, fill=0, sum_products=None):
    op, attrs = case_spec.op, case_spec.attrs
    if op in LAYERS:
        return (
            compute_accumulator(case_spec, fill, sum_products)
            * get_scale(case_spec, "x")
            * get_scale(case_spec, "weights")
        )
    if op == "gemmlowp":
        a, b = (
            case_spec.arrays[name].astype(np.int64) + case_spec.get_type(name)["offset"]
            for name in "ab"
        )
        return (a @ b).astype(np.float64)
    x, *rest = (
        subtract_offset(case_spec, name) * get_scale(case_spec, name)
        for name in case_spec.spec["inputs"]
    )
    if op in ("add", "subtract"):
        return x + rest[0] if op == "add" else x - rest[0]
    if op == "multiply":
        return x * rest[0] * attrs["scale"]
    if op == "pool2d" and attrs["kind"] == "MAX":
        return extract_windows(x, attrs["size"], attrs, -np.inf).max(-2)
    if op == "pool2d":
        is_valid = extract_windows(
            np.ones_like(x), attrs["size"], attrs, not attrs["exclude_padding"]
        )
        return extract_windows(x, attrs["size"], attrs, 0).sum(-2) / is_valid.sum(-2)
    if op == "mean":
        return x.mean(tuple(attrs["axes"]), keepdims=attrs["keep_dims"])
    if op == "softmax":
        powers = np.exp(attrs["beta"] * (x - x.max(-1, keepdims=True)))
        return powers / powers.sum(-1, keepdims=True)
    return (
        NONLINEAR_FUNCTIONS[attrs["activation"]](x)
        if attrs.get("activation") in NONLINEAR_FUNCTIONS
        else x
    )


def multiply_high(total, multiplier):
    """Return gemmlowp's rounded high product, divided by 2^shift but not yet rounded."""
    fraction, exponent = np.frexp(multiplier)
    scaled = total.astype(np.int64) * 2 ** np.maximum(exponent, 0)
    high = (scaled * np.rint(fraction * 2**31).astype(np.int64) + 2**30) // 2**31
    return high / 2.0 ** np.maximum(-exponent, 0)


def compute_output(case_spec, rounding="even", wrap=False, fill=0, sum_products=None):
    """`fill` is the padding's code minus the offset. `sum_products(x, w)` is the dot product."""
    out = case_spec.spec["output"]
    storage, scale, offset = (
        np.dtype(STORAGE_TYPES[out["dtype"]]),
        out.get("scale", 1),
        out.get("offset", 0),
    )
    low, high = BOUNDS.get(case_spec.attrs.get("activation"), BOUNDS[None])
    codes = compute_real_result(case_spec, fill, sum_products) / scale
    if storage.kind == "f":
        return codes.clip(low, high).astype(storage)
    if case_spec.op in LAYERS and rounding in ("twice", "float32"):
        total = compute_accumulator(case_spec, fill, sum_products)
        multiplier = get_scale(case_spec, "x") * get_scale(case_spec, "weights") / scale
        single = total.astype(np.float32) * multiplier.astype(np.float32)
        codes = multiply_high(total, multiplier) if rounding == "twice" else single
    if (
        "scale" not in out
        and case_spec.op == "multiply"
        and rounding in ("even", "away", "up", "float32", "twice")
    ):
        rounding = "truncate"  # a plain integer multiply has a rounding attribute
    codes = ROUNDINGS[rounding](codes).clip(np.rint(low / scale), np.rint(high / scale)) + offset
    if not wrap and case_spec.attrs.get("overflow") != "WRAP":
        codes = codes.clip(np.iinfo(storage).min, np.iinfo(storage).max)
    return codes.astype(np.int64).astype(storage)
