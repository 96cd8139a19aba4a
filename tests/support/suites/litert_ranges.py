"""LiteRT and XNNPACK on the whole float32 range, and on accumulators near the int32 limits."""

from functools import partial

import numpy as np

import acl_explore as ax
from tests.support import litert_cases, litert_layer_cases
from tests.support.fuzzing import Suite
from tests.support.oracle.litert import TARGETS, is_available, open_oracle
from tests.support.suites import pointwise

FLOAT_OPS = "add", "subtract", "multiply", "activation", "softmax", "pool2d"
BASE_GENERATORS = {
    **{op: generator for op, generator in pointwise.GENERATORS.items() if op != "cast"},
    **dict.fromkeys(FLOAT_OPS, litert_cases.GENERATORS["float"]),
    **{op: litert_layer_cases.GENERATORS[op] for op in ("reduce_max", "arg_max")},
}


def draw_floats(rng, shape):
    """Return log-uniform magnitudes of either sign, in one of several ranges of exponents."""
    low, high = rng.choice([(-152, 127.9), (-152, 127.9), (-152, -120), (-120, 79), (-3, 7)])
    return np.float32(rng.choice([-1, 1], shape) * 2 ** rng.uniform(low, high, shape))


def generate_float_case(rng, op):
    case = BASE_GENERATORS[op](rng)
    while case.op != op or case.dtypes[0] is not ax.F32:
        case = BASE_GENERATORS[op](rng)
    arrays = {name: draw_floats(rng, tensor.shape) for name, tensor in case.inputs.items()}
    if case.attrs.get("aliased_inputs"):
        arrays["b"] = arrays["a"]
    if op in ("sqrt", "rsqrt"):
        arrays["x"] = np.abs(arrays["x"])
    if op in ("divide", "floor_divide"):
        arrays["b"] = np.where(arrays["b"] == 0, np.float32(1), arrays["b"])
    return case.replace(**{name: ax.Tensor(array) for name, array in arrays.items()})


def generate_output_stage(rng):
    """A multiplier above 1 takes some of the products beyond int32."""
    sums = rng.integers(2**17 - 2**31, 2**31 - 2**17, (40, 1), np.int32)
    multiplier = float(np.float32(rng.uniform(0.5, 3)))
    return ax.output_stage(sums, multiplier, out=ax.QASYMM8_SIGNED(1, rng.integers(-128, 128)))


GENERATORS = {op: partial(generate_float_case, op=op) for op in BASE_GENERATORS}
SUITE = Suite(
    GENERATORS | {"output_stage": generate_output_stage}, TARGETS, open_oracle, is_available
)
