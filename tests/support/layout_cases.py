"""Random reshape, pad and concatenate cases, some of which a runtime should reject."""

import acl_explore as ax
from tests.support.random_choices import choose_option

OPERATORS = ("reshape", "pad", "concatenate", "concatenate")


def _generate_type(rng, dtype):
    if not dtype.is_quantized:
        return dtype()
    tie_scale = 2.0 ** rng.integers(-7, -3) * choose_option(rng, 1, 1, 3, 0.1)
    scale = choose_option(
        rng, tie_scale, tie_scale, tie_scale, rng.uniform(0.005, 0.1), 2 ** rng.uniform(-20, 20)
    )
    return dtype(scale, int(rng.integers(dtype.low, dtype.high + 1)))


def _generate_tensor(rng, shape, tensor_type):
    if tensor_type.dtype.is_float:
        return ax.Tensor(rng.integers(-99, 99, shape) / 4, tensor_type)
    return ax.Tensor(
        rng.integers(max(tensor_type.dtype.low, -128), min(tensor_type.dtype.high, 255) + 1, shape),
        tensor_type,
    )


def generate_case(rng, op):
    dtype = choose_option(
        rng, *[ax.QASYMM8] * 4, *[ax.QASYMM8_SIGNED] * 3, ax.F32, choose_option(rng, ax.U8, ax.S32)
    )
    tensor_type = _generate_type(rng, dtype)
    outer_shape = rng.integers(1, 4, choose_option(rng, 0, 1, 2, 3, 3, 3, 4, 5)).tolist()
    shape = [*outer_shape, choose_option(rng, 1, 3, 16, int(rng.integers(1, 40)))]
    output_type = choose_option(
        rng,
        *[tensor_type] * 12,
        _generate_type(rng, dtype),
        _generate_type(rng, dtype),
        _generate_type(rng, ax.QASYMM8),
    )
    if op == "reshape":
        new_shape = choose_option(
            rng, [-1], [1, -1], rng.permutation(shape).tolist(), [-1, shape[-1]]
        )
        return ax.Case(
            op,
            {"x": _generate_tensor(rng, shape, tensor_type)},
            output_type,
            {"new_shape": new_shape},
        )
    if op == "pad":
        padding = [choose_option(rng, [0, 0], rng.integers(0, 3, 2).tolist()) for _ in shape]
        value = choose_option(rng, None, None, int(rng.integers(max(dtype.low, -128), 128)))
        return ax.Case(
            op,
            {"x": _generate_tensor(rng, shape, tensor_type)},
            output_type,
            {"padding": padding, "value": value},
        )
    axis, has_uniform_types = int(rng.integers(-len(shape), len(shape))), rng.random() < 0.3
    inputs = {}
    for i in range(choose_option(rng, 1, 2, 2, 2, 3, 3, 4, 7)):
        input_shape = shape.copy()
        input_shape[axis] = int(rng.integers(1, shape[axis] + 3))
        inputs[f"x{i}"] = _generate_tensor(
            rng,
            input_shape,
            tensor_type if has_uniform_types or rng.random() < 0.3 else _generate_type(rng, dtype),
        )
    return ax.Case(op, inputs, output_type, {"axis": axis})
