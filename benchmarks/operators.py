"""Every operator, in both 8-bit types, small and large, on every runtime that runs it.

Each case gives two rows: `acl-neon` against the fastest peer, and the slowest model against NumPy.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

import acl_explore as ax
from acl_explore.core.recipes.execution import COMPILE_AFTER_RUN_COUNT
from acl_explore.networks.onnx.case_export import Inexpressible
from benchmarks.limits import create_limit_runners
from benchmarks.peers import create_litert_runner, create_numpy_runner, create_onnxruntime_runner
from benchmarks.timing import Measurement, measure_best_times


def generate_cases(dtype: ax.DType, image_size: int, channels: int) -> Iterator[ax.Case]:
    rng = np.random.default_rng(0)

    def create_tensor(*shape: int) -> ax.Tensor:
        offset = 0 if dtype.low else 121
        return ax.Tensor(rng.integers(dtype.low + 1, dtype.high + 1, shape), dtype(0.02, offset))

    x, y, matrix = (
        create_tensor(1, image_size, image_size, channels),
        create_tensor(1, image_size, image_size, channels),
        create_tensor(image_size, 9 * channels),
    )
    yield from (ax.multiply(x, y), ax.add(x, y), ax.subtract(x, y), ax.quantize(x.real, x.type))
    yield ax.dequantize(x)
    yield ax.fully_connected(matrix, create_tensor(5 * channels, 9 * channels))
    yield ax.gemmlowp(matrix, create_tensor(9 * channels, 5 * channels))
    yield ax.output_stage(ax.Tensor(x.data.astype(np.int32) * 99), 0.007, out=x.type)
    yield ax.conv2d(x, create_tensor(channels, 3, 3, channels), padding="same")
    yield ax.depthwise_conv2d(x, create_tensor(1, 3, 3, channels), padding="same")
    yield ax.conv3d(
        create_tensor(1, 5, image_size // 3, image_size // 3, channels),
        create_tensor(3, 3, 3, channels, channels),
        padding="same",
    )
    yield ax.pool2d(x, "AVG", 3, stride=2)
    pooled = ax.pool2d(x, "MAX")
    yield ax.max_unpool(pooled.run(), ax.max_indices(pooled), image=(image_size, image_size))
    yield from (ax.mean(x), ax.softmax(matrix), ax.activation(x, "LOGISTIC"))
    yield from (ax.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), ax.concatenate([x, y]))


def create_peer_runners(case: ax.Case) -> dict[str, Callable[[], object]]:
    peers = {"NumPy": create_numpy_runner(case)}
    for name, runtime, create_runner in (
        ("ONNX Runtime", "onnxruntime-x86", create_onnxruntime_runner),
        ("LiteRT", "xnnpack-x86", create_litert_runner),
    ):
        # A ValueError means that the peer's file format has no such operator.
        with suppress(ax.Rejected, ax.NotModelled, Inexpressible, ValueError):
            case.recipe(runtime)
            peers[name] = create_runner(case)
    return peers


def run_benchmarks() -> Iterator[Measurement]:
    for size, image_size, channels in (("small", 9, 6), ("large", 110, 72)):
        for dtype in (ax.QASYMM8, ax.QASYMM8_SIGNED):
            for case in generate_cases(dtype, image_size, channels):
                runners, peers = {}, create_peer_runners(case)
                for runtime in ax.all_runtimes():
                    with suppress(ax.Rejected, ax.NotModelled):
                        # A small case is compiled only after this many runs.
                        for _ in range(COMPILE_AFTER_RUN_COUNT):
                            case.run(runtime)
                        runners[runtime] = partial(case.run, runtime)
                limits = create_limit_runners([case], next(iter(runners)))
                times = measure_best_times(runners | peers | limits, seconds=0.3)
                limit_times = {limit: times.pop(limit) for limit in limits}
                peer_times = {peer_name: times.pop(peer_name) for peer_name in peers}
                name, slowest = f"{case.op} {dtype} {size}", max(times, key=times.__getitem__)
                if "acl-neon" in times:
                    yield Measurement(
                        f"{name}, acl-neon", times["acl-neon"], peer_times, None, limit_times
                    )
                yield Measurement(
                    f"{name}, {slowest}",
                    times[slowest],
                    {"NumPy": peer_times["NumPy"]},
                    1,
                    limit_times,
                )
