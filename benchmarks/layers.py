"""Weighted layers through `case.run`, against ONNX Runtime, and on two cores against one."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import acl_explore as ax
from acl_kernels.threads import CORE_COUNT, using_threads
from benchmarks.limits import compare_case
from benchmarks.peers import create_onnxruntime_runner
from benchmarks.timing import Measurement, compare_with_peers
from tests.support.onnx_builder import ModelBuilder
from tests.support.oracle.onnx_session import create_session

Shape = tuple[int, ...]

# The types of the input and the weights, and a runtime that supports them.
TYPES = {
    "u8×u8": (ax.QASYMM8(0.02, 119), ax.QASYMM8(0.01, 131), "acl-neon"),
    "s8×s8": (ax.QASYMM8_SIGNED(0.02, -9), ax.QASYMM8_SIGNED(0.01, 0), "acl-neon"),
    "u8×s8": (ax.QASYMM8(0.02, 119), ax.QASYMM8_SIGNED(0.01, 0), "onnxruntime-x86"),
}
MATMUL_SHAPES = [
    (256, 1024, 1024),
    (333, 777, 555),
    (64, 300, 100),
    (4, 2048, 512),
    (1, 1280, 1001),
]
BATCHED_MATMUL_SHAPES = [((384, 512), (512, 512)), ((12, 128, 64), (12, 64, 128))]
CONVOLUTIONS = [
    ("conv3d", (1, 16, 16, 16, 16), (3, 3, 3, 16, 32), 2),
    ("conv3d", (2, 9, 21, 19, 5), (3, 3, 3, 5, 21), 2),
    ("conv3d", (1, 8, 14, 14, 64), (3, 3, 3, 64, 64), 2),
    ("conv2d", (1, 57, 57, 64), (96, 3, 3, 64), 1),
    ("depthwise_conv2d", (1, 75, 75, 88), (1, 5, 5, 88), 1),
]
LARGE_LAYERS = [
    ("fully_connected", (1000, 2000), (1500, 2000)),
    ("conv2d", (1, 150, 150, 128), (128, 3, 3, 128)),
    ("conv3d", (1, 40, 40, 40, 32), (3, 3, 3, 32, 64)),
]


def create_layer(op: str, x_shape: Shape, weights_shape: Shape, types: str) -> ax.Case:
    rng = np.random.default_rng(0)
    x, weights = (
        ax.Tensor(rng.integers(type.dtype.low, type.dtype.high + 1, shape), type)
        for type, shape in zip(TYPES[types], (x_shape, weights_shape), strict=False)
    )
    attrs = {} if op in ("fully_connected", "matmul") else {"padding": "same"}
    return getattr(ax, op)(x, weights, out=x.dtype(0.5, x.offset), **attrs)


def create_qlinear_matmul_runner(case: ax.Case) -> Callable[[], object]:
    """Run one QLinearMatMul node, whose weights ONNX Runtime packs once."""
    x, weights = case.inputs.values()
    a, b, out = (
        (np.float32(type.scale), type.dtype.storage(type.offset))
        for type in (x.type, weights.type, case.output)
    )
    builder, feeds = ModelBuilder(), {"x": x.data}
    y = builder.add_node("QLinearMatMul", "x", *a, weights.data.T, *b, *out)
    inference_session = create_session(builder.build_model(feeds, [y]).SerializeToString())
    return lambda: inference_session.run(None, feeds)


def run_on_threads(case: ax.Case, count: int) -> object:
    with using_threads(count):
        return case.run()


def run_benchmarks() -> Iterator[Measurement]:
    for types, (*_, runtime) in TYPES.items():
        for rows, depth, columns in MATMUL_SHAPES:
            case = create_layer("fully_connected", (rows, depth), (columns, depth), types)
            name = f"fully_connected {types} {rows}×{depth}×{columns}"
            peers = {"ONNX Runtime": create_qlinear_matmul_runner(case)}
            yield compare_case(name, case, runtime, peers, 1)
        for op, x_shape, weights_shape, target in CONVOLUTIONS:
            case = create_layer(op, x_shape, weights_shape, types)
            name = f"{op} {types} {'×'.join(map(str, x_shape))} → {case.shape[-1]}"
            peers = {"ONNX Runtime": create_onnxruntime_runner(case)}
            yield compare_case(name, case, runtime, peers, target)
        for shapes in BATCHED_MATMUL_SHAPES:
            case = create_layer("matmul", *shapes, types)
            name = f"matmul {types} {'×'.join(map(str, shapes[0]))} → {case.shape[-1]}"
            yield compare_case(
                name, case, "onnxruntime-x86", {"ONNX Runtime": create_onnxruntime_runner(case)}, 1
            )
    for op, x_shape, weights_shape in LARGE_LAYERS if CORE_COUNT > 1 else ():
        case = create_layer(op, x_shape, weights_shape, "u8×u8")
        peers = {"one core": partial(run_on_threads, case, 1)}
        yield compare_with_peers(
            f"{op} on two cores", partial(run_on_threads, case, 2), peers, 1.7, seconds=3
        )
