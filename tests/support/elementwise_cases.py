"""Random elementwise cases: extreme scales and offsets, ties, NaN and infinity, every tail
length, every broadcast and every combination of types.
"""

import numpy as np

import acl_explore as ax
from tests.support.random_choices import QUANTIZED_DTYPES, choose_option

OPERATORS = ("multiply", "multiply", "add", "subtract", "quantize", "dequantize")
_UNIFORM_SIGNATURES = [
    (t, t, t)
    for t in (*QUANTIZED_DTYPES * 4, "QSYMM16", "QSYMM16", "U8", "S16", "S32", "F32", "F16")
]
_MIXED_SIGNATURES = (
    "U8 U8 S16,U8 S16 S16,S16 U8 S16,S16 S16 S32,QSYMM16 QSYMM16 S32,QASYMM8 QASYMM8 QSYMM16"
)
_SUBSTITUTE_DTYPES = [t for t in ax.DType if not t.is_feature and t != "QSYMM8_PER_CHANNEL"]
_SIGNATURES = {
    "multiply": [*_UNIFORM_SIGNATURES, *map(str.split, _MIXED_SIGNATURES.split(","))],
    "add": _UNIFORM_SIGNATURES,
    "subtract": _UNIFORM_SIGNATURES,
    "quantize": [
        (x, y)
        for x in ("F32", "F32", "F16", *QUANTIZED_DTYPES)
        for y in (*QUANTIZED_DTYPES, "QASYMM16", "QSYMM8")
    ],
    "dequantize": [
        (x, y)
        for x in (*QUANTIZED_DTYPES, "QSYMM8", "QSYMM8_PER_CHANNEL", "QSYMM16", "S32")
        for y in ("F32", "F16")
    ],
}


def generate_case(rng, op=None):
    """Return a `Case` of `op` (default: any). About a tenth have an invalid type or shape."""
    op = op or choose_option(rng, *OPERATORS)
    signature = [ax.DType(name) for name in choose_option(rng, *_SIGNATURES[op])]
    if rng.random() < 0.06:
        signature[rng.integers(len(signature))] = choose_option(rng, *_SUBSTITUTE_DTYPES)
    shapes = _generate_shapes(rng, len(signature) - 1)
    scale_mode = choose_option(
        rng, "typical", "typical", "ties", "near ties", "near ties", "wide", "extreme"
    )
    types = [_generate_type(rng, dtype, scale_mode, shapes[0]) for dtype in signature]
    if op == "multiply" and all(t.scale for t in types) and scale_mode != "extreme":
        ratio = choose_option(
            rng, 2.0 ** rng.integers(-16, 3), 1 / rng.integers(1, 300), rng.lognormal(-4, 2)
        )
        types[2] = signature[2](types[0].scale * types[1].scale / ratio, types[2].offset)
    if op == "quantize" and all(t.scale for t in types) and rng.random() < 0.25:
        types[1] = signature[1](types[0].scale, types[1].offset)
    names = "x" if len(shapes) == 1 else "ab"
    inputs = {
        name: ax.Tensor(_generate_data(rng, tensor_type, shape, types[-1]), tensor_type)
        for name, tensor_type, shape in zip(names, types, shapes, strict=False)
    }
    case = ax.Case(op, inputs, types[-1], _generate_attrs(rng, op, signature[0]))
    if case.shape_error or rng.random() < 0.01:
        return ax.Case(
            op, inputs, types[-1], case.attrs, shape=(*shapes[0][:-1], shapes[0][-1] + 1)
        )
    return case


def _generate_shapes(rng, count):
    shape = (
        *rng.integers(1, 4, choose_option(rng, 0, 1, 1, 2, 3, 5)).tolist(),
        int(rng.integers(1, 70)),
    )
    while np.prod(shape) > 600:
        shape = (1, *shape[2:]) if len(shape) > 2 else shape[1:]
    if count == 1 or rng.random() < 0.4:
        return [shape] * count
    shapes = [tuple(1 if rng.random() < 0.3 else n for n in shape) for _ in range(2)]
    shapes = [s[rng.integers(len(s)) :] if rng.random() < 0.2 else s for s in shapes]
    return [shapes[0], (*shapes[1][:-1], 71)] if rng.random() < 0.03 else shapes


def _generate_scale(rng, scale_mode):
    if scale_mode == "ties":
        return 2.0 ** rng.integers(-8, 1)
    if scale_mode == "near ties":
        return choose_option(rng, 1, 2, 3, 5, 10, 20, 50, 100) * 0.001
    return 10.0 ** rng.uniform(
        *{"typical": (-2.5, -1), "wide": (-6, 3), "extreme": (-42, 36)}[scale_mode]
    )


def _generate_type(rng, dtype, scale_mode, shape):
    if dtype == "QSYMM8_PER_CHANNEL":
        axis = -3 if len(shape) >= 3 and rng.random() < 0.5 else -1
        return dtype(
            [_generate_scale(rng, scale_mode) for _ in range(shape[axis])], axis=axis % len(shape)
        )
    if not dtype.is_quantized:
        return dtype()
    if dtype.is_symmetric:
        return dtype(_generate_scale(rng, scale_mode))
    in_range_offset = int(rng.integers(dtype.low, dtype.high + 1))
    out_of_range_offset = int(rng.integers(-1, 2) * 2 ** rng.uniform(7, 31))
    return dtype(
        _generate_scale(rng, scale_mode),
        choose_option(rng, *[in_range_offset] * 8, 0, dtype.low, dtype.high, out_of_range_offset),
    )


def _generate_data(rng, tensor_type, shape, output_type):
    dtype = tensor_type.dtype
    if not dtype.is_float:
        max_distance = int(choose_option(rng, 2**32, 2**32, 2**16, 300, 12))
        low, high = (
            max(dtype.low, tensor_type.offset - max_distance),
            min(dtype.high, tensor_type.offset + max_distance),
        )
        codes = rng.integers(*((low, high + 1) if low <= high else (dtype.low, dtype.high)), shape)
        return np.where(rng.random(shape) < 0.1, rng.choice([dtype.low, dtype.high], shape), codes)
    with np.errstate(all="ignore"):
        ties = (rng.integers(-600, 600, shape) / 2 * (output_type.scale or 1)).astype(dtype.storage)
        candidates = [
            ties,
            np.nextafter(ties, rng.choice([-np.inf, np.inf], shape).astype(dtype.storage)),
            rng.normal(0, 100, shape) * (output_type.scale or 0.01),
            rng.normal(size=shape) * 10.0 ** rng.uniform(-45, 39, shape),
            rng.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, dtype.high, dtype.low], shape),
        ]
        selector = rng.choice(5, shape, p=[0.3, 0.25, 0.3, 0.1, 0.05])
        return np.choose(selector, candidates).astype(dtype.storage)


def _generate_attrs(rng, op, dtype):
    if op in ("quantize", "dequantize"):
        return {}
    attrs = {
        "overflow": "WRAP" if rng.random() < (0.1 if dtype.is_quantized else 0.5) else "SATURATE"
    }
    if op == "multiply":
        power, nearest = (
            2.0 ** -rng.integers(0, 17),
            choose_option(rng, "TO_NEAREST_UP", "TO_NEAREST_EVEN"),
        )
        invalid_scale = choose_option(
            rng, 0, 0.5, 1.000001, 3, rng.lognormal(-2, 3), 10 ** rng.uniform(-30, 30)
        )
        attrs["scale"], attrs["rounding"] = choose_option(
            rng,
            *[(1, "TO_ZERO"), (power, "TO_ZERO"), (1 / 255, nearest)] * 2,
            (1 / 255 + rng.uniform(-2e-5, 2e-5), nearest),
            (
                choose_option(rng, invalid_scale, invalid_scale, power, 1 / 255),
                choose_option(rng, "TO_ZERO", nearest, nearest),
            ),
        )
    return attrs
