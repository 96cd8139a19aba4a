"""What the timing view compares with: the real libraries, and this machine's throughput."""

import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from acl_explore.core.case import Case
from acl_explore.core.recipes.accumulate import Accumulate
from acl_explore.core.runtime import Runtime
from acl_explore.core.samples import sample
from acl_explore.core.threads import using_threads
from acl_explore.core.timing import Measurement, measure_call
from acl_explore.core.types.dtypes import QASYMM8_SIGNED
from acl_explore.networks.network import Network

_ARCHITECTURE = "arm64" if platform.machine().lower() in ("arm64", "aarch64") else "x86"
_PEAK_MATRIX_SHAPE = 256, 1024  # the operands fit in a level 2 cache


class Throughput(NamedTuple):
    rate: float
    limit: float
    unit: str
    description: str  # how `limit` was measured


@contextmanager
def _discard_native_stderr() -> Iterator[None]:
    saved_descriptor = os.dup(2)
    try:
        with open(os.devnull, "wb") as sink:
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        os.dup2(saved_descriptor, 2)
        os.close(saved_descriptor)


def _prepare_litert(case: Case) -> Callable[[], object]:
    from ai_edge_litert.interpreter import Interpreter

    network = Network.from_case(case)
    interpreter = Interpreter(model_content=network.to_tflite(), num_threads=1)
    with _discard_native_stderr():  # LiteRT logs each delegate, which a notebook shows in red
        interpreter.allocate_tensors()
    arrays = (case.inputs[name].data for name in network.layers[0].sources)
    for details, array in zip(interpreter.get_input_details(), arrays, strict=True):
        interpreter.set_tensor(details["index"], array.reshape(details["shape"]))
    return interpreter.invoke


def _prepare_onnxruntime(case: Case) -> Callable[[], object]:
    import onnxruntime

    from acl_explore.networks.onnx.case_export import export_case  # onnx is slow to import

    model, feeds = export_case(case)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return partial(session.run, None, feeds)


_PEERS = {
    "LiteRT": ("ai_edge_litert", "xnnpack", _prepare_litert),
    "ONNX Runtime": ("onnxruntime", "onnxruntime", _prepare_onnxruntime),
}


def time_peer_libraries(case: Case) -> tuple[dict[str, Measurement], list[str]]:
    """Time `case` on one thread of each installed library. The notes name those left out."""
    measurements, notes = {}, []
    for name, (module_name, library, prepare_call) in _PEERS.items():
        if not find_spec(module_name):
            notes.append(f"{name} is not installed")
            continue
        try:
            case.recipe(f"{library}-{_ARCHITECTURE}")  # an invalid case can abort the process
            measurements[name] = measure_call(prepare_call(case))
        except Exception:  # the errors of ONNX Runtime have no narrower base class
            notes.append(f"{name} is not timed for this case")
    return measurements, notes


def measure_throughput(case: Case, runtime: Runtime, seconds: float) -> Throughput:
    """Compare one call of `seconds` with the peak rate of sums of products, or of copying."""
    output = case.run(runtime).data
    steps = case.recipe(runtime).steps
    if accumulate := next((step for step in steps if isinstance(step, Accumulate)), None):
        mac_count = output.size * accumulate.depth
        description = "limit: this host's peak, on an int8 matrix product in cache"
        return Throughput(mac_count / seconds / 1e9, _measure_peak_gmacs(), "GMAC/s", description)
    byte_count = output.nbytes + sum(array.nbytes for array in case.arrays.values())
    source, destination = np.ones((2, max(byte_count // 2, 1)), np.uint8)
    copy_seconds = measure_call(partial(np.copyto, destination, source)).median
    rate, limit = (byte_count / time / 1e9 for time in (seconds, copy_seconds))
    return Throughput(rate, limit, "GB/s", "limit: a copy that moves as many bytes")


def _measure_peak_gmacs() -> float:
    row_count, depth = _PEAK_MATRIX_SHAPE
    x = weights = sample("normal", _PEAK_MATRIX_SHAPE, QASYMM8_SIGNED(1 / 127))
    case = Case("fully_connected", {"x": x, "weights": weights}, QASYMM8_SIGNED(1))
    with using_threads(1):
        return row_count**2 * depth / measure_call(case.run).minimum / 1e9
