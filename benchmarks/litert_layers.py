"""Transposed convolution, matmul, reductions, resizing, SVDF and LSTM, against LiteRT's kernels."""

from collections.abc import Callable, Iterator

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import acl_explore as ax
from acl_explore.core.types.shapes import Shape
from benchmarks.limits import compare_case
from benchmarks.timing import Measurement

RUNTIME = "litert-x86"
INT8, UINT8 = ax.QASYMM8_SIGNED(0.02, -9), ax.QASYMM8(0.02, 119)
INT16, WEIGHTS = ax.QSYMM16(2**-12), ax.QSYMM8(0.001)
TYPES = {"s8": INT8, "u8": UINT8, "s16": INT16}


def create_tensor(shape: Shape, type: ax.TensorType) -> ax.Tensor:
    dtype = type.dtype
    return ax.Tensor(np.random.default_rng(0).integers(dtype.low + 1, dtype.high + 1, shape), type)


def create_optimised_runner(case: ax.Case) -> Callable[[], object]:
    """Use LiteRT's own kernels. The inputs are set once and the output is not copied."""
    network = ax.Network.from_case(case)
    interpreter = Interpreter(
        model_content=network.to_tflite(),
        num_threads=1,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], case.arrays[detail["name"]])
    return interpreter.invoke


def iterate_weighted_cases(type: ax.TensorType) -> Iterator[tuple[str, ax.Case]]:
    out = type.dtype(type.scale * 8, type.offset)
    for size, depth, kernel, channel_count in (64, 64, 2, 32), (48, 64, 3, 64), (40, 128, 4, 64):
        x = create_tensor((1, size, size, depth), type)
        weights = create_tensor(
            (channel_count, kernel, kernel, depth), UINT8 if type is UINT8 else WEIGHTS
        )
        case = ax.transpose_conv2d(x, weights, out=out, stride=2, padding="same")
        yield f"{kernel}×{kernel} → {channel_count}", case
    for batch, rows, depth, columns in (
        () if type is UINT8 else ((12, 128, 64, 128), (1, 384, 512, 512))
    ):
        a, b = (
            create_tensor((batch, rows, depth), type),
            create_tensor((batch, depth, columns), type),
        )
        yield f"→ {columns}", ax.matmul(a, b, out)


def iterate_unweighted_cases(type: ax.TensorType) -> Iterator[tuple[str, ax.Case]]:
    x = create_tensor((1, 160, 160, 64), type)
    for axes in (1, 2), (3,):
        yield f"over {axes}", ax.reduce_sum(x, axes, type.dtype(type.scale * 20, type.offset))
        yield f"over {axes}", ax.reduce_max(x, axes)
    if type is not INT16:
        yield "over 3", ax.arg_max(create_tensor((1, 513, 513, 21), type))
        yield "over 1", ax.arg_max(create_tensor((1, 9216, 136), type), 1)
    for shape, size in ((1, 96, 96, 64), 192), ((1, 33, 33, 21), 513), ((1, 720, 720, 3), 500):
        x = create_tensor(shape, type)
        yield f"→ {size}", ax.resize_bilinear(x, size, half_pixel_centers=True)
        yield f"→ {size}", ax.resize_nearest(x, size)


def iterate_recurrent_cases() -> Iterator[tuple[str, ax.Case]]:
    x, weights = create_tensor((16, 512), INT8), create_tensor((1024, 512), WEIGHTS)
    yield "→ 1024", ax.svdf(x, weights, create_tensor((1024, 32), INT16), None, INT8, state=INT16)
    for batch, cell_count in (1, 512), (16, 256):
        x = create_tensor((batch, 50, cell_count), INT8)
        gates = [create_tensor((cell_count, cell_count), WEIGHTS)] * 4
        yield f"→ {cell_count}", ax.lstm(x, gates, gates, [np.zeros(cell_count, np.int32)] * 4)


def run_benchmarks() -> Iterator[Measurement]:
    for type_name, type in TYPES.items():
        recurrent_cases = iterate_recurrent_cases() if type is INT8 else ()
        for text, case in (
            *iterate_weighted_cases(type),
            *iterate_unweighted_cases(type),
            *recurrent_cases,
        ):
            shape = "×".join(map(str, next(iter(case.inputs.values())).shape))
            name = f"{case.op} {type_name} {shape} {text}"
            peers = {"LiteRT": create_optimised_runner(case)}
            yield compare_case(name, case, RUNTIME, peers, 1, seconds=0.2)
