"""The other elementwise operators and data movement, against LiteRT's optimised kernels."""

from collections.abc import Iterator

import numpy as np
from ai_edge_litert.interpreter import OpResolverType

import acl_explore as ax
from benchmarks.limits import compare_case
from benchmarks.peers import create_litert_runner
from benchmarks.timing import Measurement

SHAPE = 1, 128, 128, 64


def generate_cases() -> Iterator[ax.Case]:
    rng, int8 = np.random.default_rng(0), ax.QASYMM8_SIGNED(0.03, -20)
    x, y = (ax.Tensor(rng.integers(-128, 128, SHAPE), int8) for _ in range(2))
    positive = ax.Tensor(rng.integers(1, 128, SHAPE), int8)
    wide = ax.Tensor(rng.integers(1, 2**15, SHAPE), ax.QSYMM16(2**-13))
    real = ax.Tensor(rng.uniform(0.1, 4, SHAPE))
    for function in ax.leaky_relu, ax.gelu, ax.absolute, ax.exp, ax.sqrt, ax.rsqrt, ax.negate:
        yield from map(function, (positive if "sqrt" in function.__name__ else x, wide, real))
    yield from (ax.square(real), ax.cast(x, ax.F32), ax.floor_divide(real, real))
    yield ax.prelu(x, ax.sample("ramp", 64, ax.QASYMM8_SIGNED))
    yield from (ax.maximum(x, y), ax.squared_difference(x, y), ax.divide(x, positive))
    yield from (ax.maximum(real, real), ax.squared_difference(real, real), ax.divide(real, real))
    yield from (
        ax.transpose(x, (0, 3, 1, 2)),
        ax.transpose(x, (0, 2, 1, 3)),
        ax.transpose(real, (0, 3, 1, 2)),
    )
    yield from (ax.strided_slice(x, np.s_[:, 1:, ::2]), ax.strided_slice(x, np.s_[:, :, :, :32]))
    yield from (ax.tile(x, (1, 1, 2, 2)), ax.gather(x, rng.integers(0, 128, 200), 2))
    yield ax.gather_nd(x, rng.integers(0, (1, 128, 128), (20_000, 3)))
    yield from (ax.space_to_depth(x), ax.depth_to_space(x))
    yield from (ax.space_to_batch(x, 2, 1), ax.batch_to_space(ax.space_to_batch(x).run(), 2, 1))


def run_benchmarks() -> Iterator[Measurement]:
    for case in generate_cases():
        peer = create_litert_runner(case, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
        name = f"{case.op}, {case.dtypes[0]} to {'×'.join(map(str, case.shape))}"
        yield compare_case(name, case, "litert-x86", {"LiteRT": peer}, 1, 0.1)
