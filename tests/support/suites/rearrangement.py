"""The rearrangement operators on LiteRT and XNNPACK."""

from functools import partial

import numpy as np

import acl_explore as ax
from tests.support.fuzzing import Suite
from tests.support.oracle.litert import TARGETS, is_available, open_oracle

DTYPES = [ax.QASYMM8, ax.QASYMM8_SIGNED, ax.QSYMM16, ax.F32, ax.S32, ax.S64]


def generate_type(rng, dtype):
    if not dtype.is_quantized:
        return dtype()
    offset = 0 if dtype.is_symmetric else rng.integers(dtype.low, dtype.high + 1)
    return dtype(rng.uniform(0.01, 1), offset)


def generate_tensor(rng, shape):
    dtype = DTYPES[rng.integers(len(DTYPES))]
    codes = rng.integers(max(dtype.low, -1000), min(dtype.high, 1000), shape)
    return ax.Tensor(codes, generate_type(rng, dtype))


def generate_shape(rng, min_rank=1, max_rank=6):
    return tuple(rng.integers(1, 5, rng.integers(min_rank, max_rank + 1)).tolist())


def generate_slice(rng, length):
    while True:
        ends = (None if rng.random() < 0.3 else rng.integers(-length - 1, length + 2) for _ in "ab")
        if range(length)[entry := slice(*ends, rng.choice([1, 1, 1, 1, 2, 3, -1, -2]))]:
            return entry


def generate_operator_case(rng, op):
    shape, block = generate_shape(rng), rng.integers(1, 4, 2)
    image = np.array(generate_shape(rng, 4, 4))
    border = rng.integers(0, block[:, None], (2, 2))
    border[:, 1] = rng.integers(0, block - border[:, 0])
    match op:
        case "transpose":
            axes = rng.permutation(len(shape)) - len(shape) * rng.integers(2)
            return ax.transpose(generate_tensor(rng, shape), axes)
        case "strided_slice":
            slices = [generate_slice(rng, length) for length in shape]
            return ax.strided_slice(generate_tensor(rng, shape), slices)
        case "tile":
            return ax.tile(generate_tensor(rng, shape), rng.integers(1, 3, len(shape)))
        case "gather":
            axis = rng.integers(len(shape := shape[:4]))
            batch_dims = rng.integers(axis + 1)
            indices = rng.integers(0, shape[axis], shape[:batch_dims] + generate_shape(rng, 0, 2))
            indices = ax.Tensor(indices, ax.S64 if rng.integers(2) else ax.S32)
            axis -= len(shape) * rng.integers(2)
            return ax.gather(generate_tensor(rng, shape), indices, axis, batch_dims=batch_dims)
        case "gather_nd":
            count = rng.integers(1, len(shape := shape[:4]) + 1)
            indices = rng.integers(0, shape[:count], (*generate_shape(rng, 0, 2), count))
            return ax.gather_nd(generate_tensor(rng, shape), indices)
        case "space_to_depth":
            x = generate_tensor(rng, image * [1, block[0], block[0], 1])
            return ax.space_to_depth(x, block[0])
        case "depth_to_space":
            x = generate_tensor(rng, image * [1, 1, 1, block[0] ** 2])
            return ax.depth_to_space(x, block[0])
        case "space_to_batch":
            x = generate_tensor(rng, image * [1, *block, 1] - [0, *border.sum(1), 0])
            return ax.space_to_batch(x, block, border)
    return ax.batch_to_space(generate_tensor(rng, image * [block.prod(), 1, 1, 1]), block, border)


def generate_case(rng, op):
    """Return a valid case; one in ten has an output of another scale and offset."""
    case = generate_operator_case(rng, op)
    return case.replace(out=generate_type(rng, case.output.dtype)) if rng.random() < 0.1 else case


OPS = [
    *("transpose", "strided_slice", "tile", "gather", "gather_nd"),
    *("space_to_depth", "depth_to_space", "space_to_batch", "batch_to_space"),
]
SUITE = Suite({op: partial(generate_case, op=op) for op in OPS}, TARGETS, open_oracle, is_available)
