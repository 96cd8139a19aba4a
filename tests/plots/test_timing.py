"""The timing view and its measurements."""

from importlib.util import find_spec

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.core.recipes.execution import plan_execution
from acl_explore.core.timing import _use_numpy_sums
from acl_explore.operators.examples import build_example
from acl_explore.plots.peer_timing import time_peer_libraries


def test_timings_resize_the_data_and_exclude_compilation():
    timings = ax.time_kernels(build_example("fully_connected")[0], sizes=[12, 1200])
    assert [point.elements for point in timings] == [12, 1200] and timings.all_numpy
    assert timings.compilation > 0 and "Compiling took" in repr(timings)


@pytest.mark.parametrize("op", ["pad", "reshape", "multiply"])
def test_timings_include_the_case_and_other_sizes(op, monkeypatch):
    case, _ = build_example(op)
    if op == "multiply":
        case = ax.multiply(*[ax.sample("normal", (1, 56, 56, 32), ax.QASYMM8)] * 2)
    monkeypatch.setattr("acl_explore.core.timing.DEFAULT_SIZES", (256, 4096))
    monkeypatch.setattr("acl_explore.core.timing._MAX_NUMPY_SECONDS", np.inf)
    timings = ax.time_kernels(case)
    assert len(timings) == 3 and case.run().data.size in [point.elements for point in timings]
    axes = ax.plots.timing(case).axes[0]
    assert len(axes.get_xticks()) and len(axes.get_yticks())


@pytest.mark.parametrize("op", ["multiply", "conv2d"])
def test_installed_libraries_are_timed(op):
    measurements, notes = time_peer_libraries(build_example(op)[0])
    modules = {"LiteRT": "ai_edge_litert", "ONNX Runtime": "onnxruntime"}
    assert set(measurements) == {name for name, module in modules.items() if find_spec(module)}
    assert len(notes) == len(modules) - len(measurements)


@pytest.mark.parametrize("op", ["matmul", "depthwise_conv2d", "transpose_conv2d"])
def test_timed_numpy_steps_compute_the_same_output(op):
    case, _ = build_example(op)
    run_numpy = plan_execution(case.recipe().rewrite(_use_numpy_sums), compiled=False)
    assert np.array_equal(run_numpy(case.arrays), case.run().data)
