"""Elementwise operators through `case.run`, the analysis, and building a small case."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import acl_explore as ax
from acl_explore.networks.onnx.case_export import export_case
from benchmarks.limits import compare_case
from benchmarks.peers import create_litert_runner, create_numpy_runner, create_onnxruntime_runner
from benchmarks.timing import Measurement, compare_with_peers
from tests.support.oracle.onnx_session import create_session

SHAPES = {
    "1M": ((1000, 1000), (1000, 1000)),
    "1M, odd": ((997, 1013), (997, 1013)),
    "1M × row": ((1000, 1000), (1000,)),
    "1M × column": ((1000, 1000), (1000, 1)),
    "1M × channels": ((1, 104, 104, 96), (96,)),
    "photo × mask": ((600, 555, 3), (600, 555, 1)),
    "30k": ((173, 173), (173, 173)),
}


def create_binary_case(op: str, dtype: ax.DType, shapes: tuple[tuple[int, ...], ...]) -> ax.Case:
    rng = np.random.default_rng(0)
    a, b = (ax.encode(rng.normal(0.3, 1, shape), dtype) for shape in shapes)
    return getattr(ax, op)(ax.Tensor(a.data, a.type), ax.Tensor(b.data, b.type))


def analyse_with_numpy(case: ax.Case) -> object:
    """Compute the statistics of `case.analyse()` for a multiply, also in float64."""
    out = case.output
    ideal = out.to_codes(case.inputs["a"].real * case.inputs["b"].real)
    high, low = ideal > out.dtype.high + 0.5, ideal < out.dtype.low - 0.5
    error, clipped = (create_numpy_runner(case)() - ideal).ravel(), (high | low).ravel()
    parts = error, np.where(clipped, 0, error), error[clipped]
    magnitudes = [np.abs(part) for part in parts]
    moments = [
        (s.max(initial=0), s.sum(), p.sum(), p @ p) for p, s in zip(parts, magnitudes, strict=True)
    ]
    signal = (ideal - out.offset).ravel()
    return (
        high.view(np.int8) - low,
        np.count_nonzero(high),
        np.count_nonzero(low),
        moments,
        signal @ signal,
    )


def benchmark_case(name: str, case: ax.Case) -> Measurement:
    peers = {
        "ONNX Runtime": create_onnxruntime_runner(case),
        "LiteRT": create_litert_runner(case),
        "NumPy": create_numpy_runner(case),
    }
    return compare_case(name, case, "acl-neon", peers, 2)


def run_benchmarks() -> Iterator[Measurement]:
    for op in ("multiply", "add", "subtract"):
        for name, shapes in SHAPES.items():
            yield benchmark_case(f"{op} QASYMM8 {name}", create_binary_case(op, ax.QASYMM8, shapes))
        yield benchmark_case(
            f"{op} QASYMM8_SIGNED 1M", create_binary_case(op, ax.QASYMM8_SIGNED, SHAPES["1M"])
        )
    for name in ("1M", "1M, odd", "30k"):
        case = ax.quantize(np.random.default_rng(0).normal(size=SHAPES[name][0]))
        yield benchmark_case(f"quantize {name}", case)
        yield benchmark_case(f"dequantize {name}", ax.dequantize(case.run()))

    case = create_binary_case("multiply", ax.QASYMM8, SHAPES["1M"])
    case = case.replace(out=ax.QASYMM8(case.output.scale / 3, 100))
    yield compare_with_peers(
        "analyse a multiply of 1M", case.analyse, {"NumPy": partial(analyse_with_numpy, case)}, 4
    )

    small = create_binary_case("multiply", ax.QASYMM8, ((16,), (16,)))
    model, feeds = export_case(small)

    def build_and_run() -> object:
        a, b = (ax.Tensor(codes, ax.QASYMM8(0.02, 100)) for codes in small.arrays.values())
        return ax.multiply(a, b, ax.QASYMM8(0.05, 90)).run()

    peers = {"ONNX Runtime": lambda: create_session(model).run(None, feeds)}
    yield compare_with_peers("build and run a case of 16", build_and_run, peers, 2)
