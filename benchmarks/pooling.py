"""Pooling, mean, softmax and activations through `case.run`, against NumPy and ONNX Runtime."""

from collections.abc import Callable, Iterator
from functools import partial, reduce

import numpy as np

import acl_explore as ax
from acl_explore.core.types.shapes import Shape
from benchmarks.limits import compare_case
from benchmarks.peers import create_onnxruntime_runner
from benchmarks.timing import Measurement

INPUT_TYPE, RESCALED_TYPE = ax.QASYMM8(0.05, 120), ax.QASYMM8(0.04, 100)


def create_tensor(shape: Shape) -> ax.Tensor:
    return ax.Tensor(np.random.default_rng(0).integers(0, 256, shape, np.uint8), INPUT_TYPE)


def _quantize(real: np.ndarray, factor: float, offset: float) -> np.ndarray:
    scaled = real.astype(np.float32, copy=False) * np.float32(factor)
    scaled += np.float32(offset)
    return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)


def _requantize(case: ax.Case, total: np.ndarray, count: int) -> np.ndarray:
    """Requantise a sum of `count` quantised or real values to their mean."""
    scale, offset = (1, 0) if total.dtype.kind == "f" else (INPUT_TYPE.scale, INPUT_TYPE.offset)
    ratio = scale / case.output.scale
    return _quantize(total, ratio / count, case.output.offset - offset * ratio)


def _compute_pool(case: ax.Case, x: np.ndarray) -> np.ndarray:
    """An average includes its padding here, so NumPy needs no per-window counts."""
    size, stride = case.attrs["size"], case.attrs["stride"]
    if size == x.shape[1:3]:
        return _compute_mean(case, x)
    if np.any(case.attrs["padding"]):
        x = np.pad(x, ((0, 0), *case.attrs["padding"], (0, 0)))
    height, width = case.shape[1:3]
    taps = [x[:, i :: stride[0], j :: stride[1]][:, :height, :width] for i, j in np.ndindex(size)]
    if case.attrs["kind"] == "MAX":
        return reduce(np.maximum, taps)
    total = taps[0].astype(np.promote_types(x.dtype, np.uint16))
    for tap in taps[1:]:
        total += tap
    return _requantize(case, total, len(taps))


def _compute_mean(case: ax.Case, x: np.ndarray) -> np.ndarray:
    total = x.sum((1, 2), x.dtype if x.dtype.kind == "f" else np.int32)
    return _requantize(case, total, x.size // total.size)


def _compute_softmax(case: ax.Case, x: np.ndarray) -> np.ndarray:
    scale = 1 if x.dtype.kind == "f" else INPUT_TYPE.scale
    powers = np.exp((x.max(-1, keepdims=True) - x) * np.float32(-scale))
    powers *= 256 / powers.sum(-1, keepdims=True)
    return np.rint(powers, out=powers).clip(0, 255, out=powers).astype(np.uint8)


def create_numpy_runner(case: ax.Case, runtime: str = "acl-neon") -> Callable[[], object]:
    """Follow the runtime's method in efficient NumPy: close, but not bit-exact."""
    x = case.arrays["x"]
    if case.op == "activation":
        return partial(case.replace(x=ax.Tensor(np.arange(256), INPUT_TYPE)).run().data.take, x)
    run = {"pool2d": _compute_pool, "mean": _compute_mean, "softmax": _compute_softmax}[case.op]
    if runtime == "acl-reference" and (case.op == "softmax" or case.attrs.get("kind") == "AVG"):
        return lambda: run(case, (x - np.float32(INPUT_TYPE.offset)) * np.float32(INPUT_TYPE.scale))
    return partial(run, case, x)


def generate_cases() -> Iterator[tuple[str, ax.Case]]:
    final_features, early_features, photo = (
        create_tensor((1, 7, 7, 1280)),
        create_tensor((1, 112, 112, 64)),
        create_tensor((1, 512, 512, 3)),
    )
    yield "global AVG pool 7×7×1280", ax.pool2d(final_features, "AVG", None)
    yield "mean of 7×7×1280", ax.mean(final_features)
    yield "softmax 1001", ax.softmax(create_tensor((1, 1001)))
    yield (
        "MAX pool 3×3 stride 2, 112×112×64",
        ax.pool2d(early_features, "MAX", 3, stride=2, padding="same"),
    )
    yield "AVG pool 3×3, 112×112×64", ax.pool2d(early_features, "AVG", 3, stride=1, padding="same")
    yield (
        "AVG pool 2×2 to another scale, 112×112×64",
        ax.pool2d(early_features, "AVG", 2, RESCALED_TYPE),
    )
    yield "MAX pool 2×2, 512×512×3", ax.pool2d(photo, "MAX", 2)
    yield "AVG pool 3×3, 512×512×3", ax.pool2d(photo, "AVG", 3, stride=1, padding="same")
    yield "mean of 112×112×64", ax.mean(early_features)
    yield "softmax 1000×1001", ax.softmax(create_tensor((1000, 1001)))
    yield "softmax 50,000×21", ax.softmax(create_tensor((50_000, 21)))
    for function in ("RELU", "LOGISTIC"):
        yield f"{function} 1M", ax.activation(create_tensor((1 << 20,)), function)


def run_benchmarks() -> Iterator[Measurement]:
    for name, case in generate_cases():
        is_large = case.arrays["x"].size > 100_000  # the rest are timed for their cost per call
        for runtime in ("acl-neon", "acl-reference"):
            peers = {"NumPy": create_numpy_runner(case, runtime)}
            yield compare_case(
                f"{name}, {runtime}", case, runtime, peers, 1 if is_large else None, seconds=0.2
            )
        peers = {"ONNX Runtime": create_onnxruntime_runner(case)}
        yield compare_case(f"{name}, acl-neon", case, "acl-neon", peers, seconds=0.1)
