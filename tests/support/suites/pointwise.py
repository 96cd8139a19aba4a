"""The other elementwise operators on LiteRT and XNNPACK."""

from functools import partial

import numpy as np

import acl_explore as ax
from acl_explore.core.operator_schema import find_operator
from acl_explore.runtimes.litert.unary import STORAGE_TYPES
from tests.support.fuzzing import Suite
from tests.support.oracle.litert import TARGETS, is_available, open_oracle
from tests.support.sampler import Sampler

DTYPES = [ax.QASYMM8, ax.QASYMM8_SIGNED, ax.QASYMM8_SIGNED, ax.QSYMM16, ax.F32, ax.S32]
CAST_DTYPES = [ax.U8, ax.S8, ax.S16, ax.S32, ax.S64, ax.F32, ax.QASYMM8]


def draw_operand(sampler, op, name, shape):
    """Return a tensor that is, nine times in ten, within the operator's domain."""
    if name == "alpha" and sampler.dtype is ax.QSYMM16:
        tensor = sampler.draw_tensor(shape, sampler.draw_type(0.01, ax.QASYMM8_SIGNED))
    elif sampler.dtype.is_quantized:
        tensor = sampler.draw_tensor(shape)
    else:
        values = sampler.rng.normal(0, 3 if sampler.dtype.is_float else 3000, shape)
        tensor = ax.Tensor(values.astype(sampler.dtype.storage))
    if sampler.draw_flag(0.1):
        return tensor
    codes = tensor.codes
    if op in ("sqrt", "rsqrt"):
        codes = np.abs(codes) if tensor.dtype.is_float else np.maximum(codes, tensor.offset)
    if op in ("divide", "floor_divide") and name == "b":
        zero_code = tensor.offset if op == "divide" else 0
        codes = np.where(codes == zero_code, 2 if zero_code == 1 else 1, codes)
    return ax.Tensor(codes, tensor.type)


def generate_case(rng, op):
    sampler, operator = Sampler(rng, DTYPES), find_operator(op)
    shapes = [shape := sampler.draw_shape(), [sampler.choose(n, n, 1) for n in shape]]
    shapes[1] = shapes[1][sampler.draw_integer(0, len(shape) - 1) :]
    if op != "prelu" and sampler.draw_flag(0.2):
        shapes.reverse()
    pairs = zip(operator.inputs, shapes, strict=False)
    inputs = {name: draw_operand(sampler, op, name, shape) for name, shape in pairs}
    attrs = {
        "alpha": sampler.choose(0.1, 0.2, 0.25, 0.01, 0, rng.uniform(-2, 2)),
        "approximate": sampler.draw_flag(0.5),
        "activation": sampler.choose(None, None, "RELU", "RELU6", "RELU_N1_TO_1"),
    }
    case = ax.Case(op, inputs, sampler.draw_type(), {name: attrs[name] for name in operator.attrs})
    if sampler.dtype.is_quantized and sampler.draw_flag(0.7):
        values = np.r_[case.reference().ravel(), 1]
        case = case.replace(out=ax.fit(values.clip(-1e4, 1e4), sampler.dtype))
    return case


def generate_cast(rng):
    x, out = (CAST_DTYPES[index] for index in rng.integers(len(CAST_DTYPES), size=2))
    x, out = (dtype(0.5, 3) if dtype.is_quantized else dtype() for dtype in (x, out))
    limits = (out if x.dtype.is_float else x).dtype
    values = rng.uniform(
        max(limits.low, -(2**30)), min(limits.high - 1, 2**30), rng.integers(1, 40)
    )
    return ax.cast(ax.Tensor(values.astype(x.dtype.storage), x), out)


GENERATORS = {op: partial(generate_case, op=op) for op in STORAGE_TYPES} | {"cast": generate_cast}
SUITE = Suite(GENERATORS, TARGETS, open_oracle, is_available)
