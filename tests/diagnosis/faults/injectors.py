"""Bug injectors, by cause.

Each takes a CaseSpec, a `run` function (a real library or the NumPy kernel) and a random generator.
It returns the wrong output, or None if it does not apply. Only the NumPy kernel accepts options.
"""

from collections import defaultdict

import numpy as np

from tests.diagnosis.faults.case_specs import BINARY
from tests.diagnosis.faults.numpy_kernel import (
    BOUNDS,
    LAYERS,
    NONLINEAR_FUNCTIONS,
    CaseSpec,
    compute_output,
)
from tests.support.random_choices import QUANTIZED_DTYPES, choose_option

INJECTORS = defaultdict(list)


def register_injector(cause):
    return INJECTORS[cause].append


def _choose_tensor(case_spec, rng, dtypes=QUANTIZED_DTYPES, names=None):
    names = [
        n
        for n in names or (*case_spec.spec["inputs"], "out")
        if case_spec.get_type(n)["dtype"] in dtypes
    ]
    return choose_option(rng, *names) if names else None


def _is_float(case_spec):
    return case_spec.get_type("out")["dtype"] == "F32"


@register_injector("rounding")
def use_other_rounding(case_spec, run, rng):
    rounding = choose_option(rng, "even", "away", "up", "float32", "twice", "truncate", "floor")
    return None if _is_float(case_spec) else compute_output(case_spec, rounding)


@register_injector("overflow")
def wrap_output(case_spec, run, rng):
    return (
        run(case_spec.with_attrs(overflow="WRAP"))
        if case_spec.op in BINARY
        else run(case_spec, wrap=True)
    )


@register_injector("overflow")
def sum_in_int16(case_spec, run, rng):
    def saturate_pairs(x, w):
        raw = (x + case_spec.get_type("x")["offset"]) * (
            w + case_spec.get_type("weights").get("offset", 0)
        )
        sums = np.add.reduceat(raw, range(0, raw.shape[-1], 2), -1)
        return (x * w).sum(-1) + (sums.clip(-32768, 32767) - sums).sum(-1)

    def wrap_total(x, w):
        return (x * w).sum(-1).astype(np.int64).astype(np.int16)

    return (
        run(case_spec, sum_products=choose_option(rng, saturate_pairs, wrap_total))
        if case_spec.op in LAYERS and not _is_float(case_spec)
        else None
    )


@register_injector("offset")
def change_offset(case_spec, run, rng):
    if name := _choose_tensor(case_spec, rng):
        offset = case_spec.get_type(name)["offset"]
        new_offset = choose_option(
            rng, -offset, 0, offset + choose_option(rng, -1, 1), offset + int(rng.integers(-30, 30))
        )
        return run(case_spec.with_type(name, offset=new_offset))


@register_injector("scale")
def change_scale(case_spec, run, rng):
    if name := _choose_tensor(case_spec, rng, (*QUANTIZED_DTYPES, "QSYMM16")):
        factor = choose_option(
            rng, 2, 0.5, 255 / 256, 1.1, rng.uniform(0.4, 0.97), rng.uniform(1.02, 3)
        )
        return run(
            case_spec.with_type(
                name, scale=float(np.float32(case_spec.get_type(name)["scale"] * factor))
            )
        )
    if case_spec.op == "multiply":
        return run(case_spec.with_attrs(scale=case_spec.attrs["scale"] / 2))


@register_injector("scale")
def collapse_channel_scales(case_spec, run, rng):
    if case_spec.op in LAYERS and "axis" in case_spec.get_type("weights"):
        scales = case_spec.get_type("weights")["scale"]
        variants = [[one] * len(scales) for one in (scales[0], max(scales))]
        return run(
            case_spec.with_type(
                "weights", scale=choose_option(rng, *variants, rng.permutation(scales).tolist())
            )
        )


@register_injector("scale")
def truncate_multiplier(case_spec, run, rng):
    if case_spec.op in LAYERS and "axis" not in case_spec.get_type("weights"):
        multiplier = (
            case_spec.get_type("x")["scale"]
            * case_spec.get_type("weights")["scale"]
            / case_spec.get_type("out")["scale"]
        )
        fraction, steps = np.frexp(multiplier)[0], 2 ** choose_option(rng, 4, 7, 8)
        scale = case_spec.get_type("x")["scale"] * np.floor(fraction * steps) / steps / fraction
        return run(case_spec.with_type("x", scale=float(np.float32(scale))))


@register_injector("signedness")
def flip_input_signedness(case_spec, run, rng):
    if name := _choose_tensor(case_spec, rng, names=case_spec.spec["inputs"]):
        data = case_spec.arrays[name]
        other = data.view("i1" if data.dtype == "u1" else "u1")
        if rng.random() < 0.5:
            return run(case_spec.with_data(name, data.view("u1") ^ 0x80))
        dtype = QUANTIZED_DTYPES[data.dtype == "u1"]
        return run(case_spec.with_type(name, dtype=dtype).with_data(name, other))


@register_injector("signedness")
def read_weights_unsigned(case_spec, run, rng):
    if case_spec.op in LAYERS and "axis" in case_spec.get_type("weights"):
        return compute_output(
            CaseSpec(
                case_spec.spec,
                case_spec.arrays | {"weights": case_spec.arrays["weights"].view("u1")},
            )
        )


@register_injector("signedness")
def flip_output_signedness(case_spec, run, rng):
    if _choose_tensor(case_spec, rng, names=["out"]):
        out = run(case_spec)
        other = "i1" if out.dtype == "u1" else "u1"
        flipped = out.view("u1") ^ 0x80
        return choose_option(rng, out.view(other), flipped.view(other), flipped.view(out.dtype))


def _permute_axes(data, rng):
    if data.ndim < 2:
        return data
    first, last = np.moveaxis(data, -1, data.ndim > 3), np.moveaxis(data, 0, -1)
    planar = np.moveaxis(data.reshape(first.shape), data.ndim > 3, -1)
    return choose_option(
        rng, first, first, planar, last, data.swapaxes(-2, -3 + 2 * (data.ndim == 2))
    )


@register_injector("layout")
def transpose_input(case_spec, run, rng):
    name = choose_option(rng, *(name for name in case_spec.arrays if name != "bias"))
    data = case_spec.arrays[name]
    return run(case_spec.with_data(name, _permute_axes(data, rng).reshape(data.shape)))


@register_injector("layout")
def transpose_output(case_spec, run, rng):
    out = _permute_axes(expected := run(case_spec), rng)
    return choose_option(rng, out, out.reshape(expected.shape), out.ravel())


@register_injector("padding")
def pad_with_code_zero(case_spec, run, rng):
    if "padding" in case_spec.attrs and not _is_float(case_spec):
        x = np.pad(case_spec.arrays["x"], [(0, 0), *case_spec.attrs["padding"], (0, 0)])
        return run(case_spec.with_data("x", x).with_attrs(padding=[[0, 0]] * (x.ndim - 2)))


@register_injector("padding")
def move_padding(case_spec, run, rng):
    if "padding" in case_spec.attrs:
        rearranged = [[sum(pair), 0] for pair in case_spec.attrs["padding"]]
        return run(case_spec.with_attrs(padding=rearranged))


@register_injector("padding")
def count_padding(case_spec, run, rng):
    return run(case_spec.with_attrs(exclude_padding=False)) if case_spec.op == "pool2d" else None


@register_injector("broadcast")
def misalign_broadcast(case_spec, run, rng):
    if (
        case_spec.op in BINARY
        and (b := case_spec.arrays["b"]).size < (a := case_spec.arrays["a"]).size
    ):
        variants = [np.resize(b, a.shape), b.ravel().repeat(a.size // b.size).reshape(a.shape)]
        variants += [b.reshape(-1, *[1] * n) for n in range(a.ndim) if a.shape[-1 - n] == b.size]
        return run(case_spec.with_data("b", choose_option(rng, *variants)))


@register_injector("broadcast")
def add_bias_by_row(case_spec, run, rng):
    if case_spec.op == "fully_connected":
        rows = np.resize(case_spec.arrays["bias"], len(case_spec.arrays["x"]))
        return compute_output(case_spec.with_data("bias", rows[:, None]))


@register_injector("bias")
def change_bias(case_spec, run, rng):
    if (bias := case_spec.arrays.get("bias")) is not None:
        variants = 0 * bias, 0 * bias, 2 * bias, -bias, np.roll(bias, 1), rng.permutation(bias)
        return run(
            case_spec.with_data("bias", choose_option(rng, *variants, bias * rng.uniform(0.1, 0.7)))
        )


@register_injector("activation")
def change_activation(case_spec, run, rng):
    if case_spec.op in (*LAYERS, "activation"):
        choices = (
            (*NONLINEAR_FUNCTIONS, "RELU", "RELU6") if case_spec.op == "activation" else BOUNDS
        )
        return run(case_spec.with_attrs(activation=choose_option(rng, *choices)))


@register_injector("tail")
def change_tail(case_spec, run, rng):
    out, lanes = run(case_spec).copy(), choose_option(rng, 16, 16, 8, 4)
    factories = [lambda: np.zeros_like(out)]
    if not _is_float(case_spec):
        factories += [
            lambda: compute_output(case_spec, "truncate"),
            lambda: compute_output(case_spec, wrap=True),
        ]
        factories += [lambda: compute_output(case_spec.with_type("out", offset=0))]
    other = choose_option(rng, *factories)()
    row = choose_option(rng, out.size, out.shape[-1])
    if row > lanes:
        start = row - row % lanes
        out.reshape(-1, row)[:, start:] = other.reshape(-1, row)[:, start:]
        return out


@register_injector("tail")
def truncate_dot_product(case_spec, run, rng):
    def sum_products(x, w):
        return (x * w)[..., : w.shape[-1] // lanes * lanes].sum(-1)

    lanes = choose_option(rng, 4, 8, 16)
    if (
        case_spec.op in ("fully_connected", "conv2d")
        and case_spec.arrays["weights"][0].size > lanes
    ):
        return run(case_spec, sum_products=sum_products)


@register_injector("capture")
def leave_suffix_unwritten(case_spec, run, rng):
    out = run(case_spec).copy()
    start = int(out.size * choose_option(rng, 0, 0.5, rng.uniform(0.2, 0.8)))
    out.reshape(-1)[start:] = choose_option(rng, 0, 0, np.uint8(0xCD).astype(out.dtype))
    return out


@register_injector("capture")
def pad_rows(case_spec, run, rng):
    out = run(case_spec)
    if out.size > out.shape[-1]:
        extra = choose_option(rng, -out.shape[-1] % 16 or 16, int(rng.integers(1, 9)))
        buffer = rng.integers(
            0, choose_option(rng, 1, 100), (*out.shape[:-1], out.shape[-1] + extra)
        )
        buffer = buffer.astype(out.dtype)
        buffer[..., : out.shape[-1]] = out
        return choose_option(
            rng, buffer, buffer.ravel(), buffer.ravel()[: out.size].reshape(out.shape)
        )


@register_injector("precision")
def reduce_precision(case_spec, run, rng):
    def round_to_bfloat16(x):
        return ((x.view("u4") + 0x7FFF + (x.view("u4") >> 16 & 1)) & 0xFFFF0000).view("f4")

    convert, stage = (
        choose_option(rng, round_to_bfloat16, lambda x: x.astype("f2").astype("f4")),
        rng.integers(3),
    )
    for name in case_spec.arrays if stage else ():
        case_spec = case_spec.with_data(name, convert(case_spec.arrays[name]))
    return run(case_spec) if stage == 1 else convert(run(case_spec))


@register_injector("precision")
def compute_in_float32(case_spec, run, rng):
    if case_spec.op == "softmax":
        powers = np.exp(np.float32(case_spec.attrs["beta"]) * case_spec.arrays["x"])
        return powers / powers.sum(-1, keepdims=True)


@register_injector("precision")
def sum_in_float16(case_spec, run, rng):
    def sum_products(x, w):
        return np.cumsum(x.astype("f2") * w.astype("f2"), -1, "f2")[..., -1]

    return (
        run(case_spec, sum_products=sum_products).astype("f2").astype("f4")
        if case_spec.op in LAYERS
        else None
    )


@register_injector("noise")
def inject_noise(case_spec, run, rng):
    return add_noise(run(case_spec), rng)


def add_noise(out, rng):
    fraction = choose_option(rng, 1 / out.size, 0.02, 0.1, 0.3, 0.6, 1)
    is_hit = rng.permutation(np.arange(out.size) < max(fraction * out.size, 1)).reshape(out.shape)
    if out.dtype.kind == "f":
        return out + is_hit * rng.normal(0, choose_option(rng, 1e-3, 0.1, 3), out.shape).astype(
            out.dtype
        )
    info = np.iinfo(out.dtype)
    variants = (
        out + is_hit * rng.choice([-1, 1], out.shape),
        out + is_hit * rng.choice([-1, 1], out.shape),
        out + is_hit * rng.normal(0, choose_option(rng, 2, 20), out.shape).round(),
        np.where(is_hit, rng.integers(info.min, info.max + 1, out.shape), out),
        rng.permutation(out.ravel()).reshape(out.shape),
    )
    return choose_option(rng, *variants).clip(info.min, info.max).astype(out.dtype)
