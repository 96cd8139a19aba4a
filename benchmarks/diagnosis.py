"""The cost of diagnosing MobileNet v2's largest layers, against 200 runs of each."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import acl_explore as ax
from benchmarks.timing import Measurement, measure_best_times

BUDGET_RUN_COUNT = 200
LAYERS = {"most outputs": (112, 16, 96), "most weights": (7, 320, 1280)}


def create_pointwise_case(size: int, input_channels: int, output_channels: int) -> ax.Case:
    rng = np.random.default_rng(0)
    x = ax.encode(rng.normal(0, 3, (1, size, size, input_channels)), ax.QASYMM8)
    weights = ax.encode(
        rng.normal(0, 0.8 / input_channels**0.5, (output_channels, 1, 1, input_channels)),
        ax.QASYMM8,
    )
    bias = ax.Tensor(rng.normal(2000, 3000, output_channels).astype(np.int32))
    return ax.conv2d(x, weights, bias, ax.QASYMM8(6 / 255, 0), activation="RELU6")


def generate_faulty_outputs(case: ax.Case) -> Iterator[tuple[str, np.ndarray]]:
    rng, x, expected = np.random.default_rng(0), case.inputs["x"], case.run().data

    def run_with_input_type(**fields: float) -> np.ndarray:
        return case.replace(x=ax.Tensor(x.data, replace(x.type, **fields))).run().data

    yield "another runtime", case.run("litert-reference").data
    yield "truncation", case.run(ax.what_if(rounding="TO_ZERO")).data
    yield "an offset off by 3", run_with_input_type(offset=x.offset + 3)
    yield "a scale off by 3.7%", run_with_input_type(scale=x.scale * 1.03713)
    yield "no bias", case.replace(bias=None).run().data
    yield "NCHW", expected.transpose(0, 3, 1, 2).copy()
    yield (
        "unfinished",
        np.where(np.arange(expected.size) < expected.size * 0.6, expected.ravel(), 0).astype(
            expected.dtype
        ),
    )
    yield (
        "±1 noise",
        (expected + rng.integers(-1, 2, expected.shape)).clip(0, 255).astype(expected.dtype),
    )
    yield "random", rng.integers(0, 256, expected.shape).astype(expected.dtype)


def run_benchmarks() -> Iterator[Measurement]:
    for layer, sizes in LAYERS.items():
        case = create_pointwise_case(*sizes)
        for bug, observed in generate_faulty_outputs(case):
            times = measure_best_times(
                {"run": case.run, "diagnose": partial(ax.diagnose, case, observed)}, 0.3
            )
            budget = {f"{BUDGET_RUN_COUNT} runs": BUDGET_RUN_COUNT * times["run"]}
            yield Measurement(f"diagnose, {layer}: {bug}", times["diagnose"], budget, 1)
