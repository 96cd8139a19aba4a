"""Runs a case or a model file on the real TFLite Micro, from its Python wheel."""

from contextlib import contextmanager
from importlib.util import find_spec

import numpy as np

import acl_explore as ax
from acl_explore.core.runtime import find_runtime
from acl_explore.runtimes.litert.common import compute_activation_bounds
from tests.support.oracle import litert, remote
from tests.support.oracle.tflite_micro_interpreter import invoke_model

TARGET = find_runtime("tflite-micro").name
# A layer's multiplier is x's scale times the weights' over the output's. With this factor in the
# first, two float32 scales give multipliers that use all 31 bits.
MULTIPLIER_FACTOR = 127


def is_available(target=TARGET):
    return find_spec("tflite_micro") is not None


def compute_activation_codes(case):
    """Return the `bounds` that are equivalent to the fused activation of `case`."""
    dtype = case.output.dtype
    return tuple(int(code) for code in compute_activation_bounds(case).clip(dtype.low, dtype.high))


def convert_bounds(case):
    """Return the layer with a fused activation in place of its `bounds`, or None if none fits."""
    for activation in ("RELU", "RELU6", "RELU_N1_TO_1", None):
        candidate = case.replace(activation=activation, bounds=None)
        if compute_activation_codes(candidate) == case.attrs["bounds"]:
            return candidate
    return None


def convert_output_stage(case):
    """Return a convolution whose zero weights leave each x + bias as one channel's sum.

    Each integer multiplier must be a multiple of MULTIPLIER_FACTOR from 2^30, and the output's
    scale must have at most 17 significant bits.
    """
    multiplier, shift = case.attrs["multiplier"], case.attrs["shift"]
    factor = 1 if shift is None else MULTIPLIER_FACTOR
    scales = np.ldexp(np.divide(multiplier, factor), 0 if shift is None else -31 - np.array(shift))
    scales = np.broadcast_to(scales, case.shape).ravel()
    assert np.array_equal(scales, scales.astype(np.float32))
    sums = case.arrays["x"] + case.arrays.get("bias", 0)
    return ax.conv2d(
        ax.Tensor(np.zeros((1, 1, 1, 1)), case.output.dtype(factor * case.output.scale)),
        ax.Tensor(np.zeros((sums.size, 1, 1, 1)), ax.QSYMM8(scales, axis=0)),
        ax.Tensor(sums.ravel(), case.inputs["x"].dtype),
        case.output,
        bounds=case.attrs["bounds"],
    )


class Oracle(litert.Oracle):
    def run_model(self, content, inputs, target, preserve_all_tensors=True, thread_count=1):
        """Return the computed tensors by index. Raises `remote.Raised` or `remote.Crashed`."""
        process = self.processes.setdefault(TARGET, remote.Remote(remote.HOST))
        graph = ax.Network.load(content).graph
        computed = [index for node in graph.nodes for index in node.outputs]
        arrays = {str(position): np.asarray(x) for position, x in enumerate(inputs)}
        results = process.call(
            invoke_model,
            {"model": np.frombuffer(content, np.uint8), **arrays},
            input_count=len(inputs),
            tensor_indices=computed if preserve_all_tensors else graph.outputs,
        )
        return {int(index): array for index, array in results.items()}

    def query_kernel(self, case):
        """Return `query`'s response. The real kernel applies `bounds` and integer multipliers."""
        layer = convert_output_stage(case) if case.op == "output_stage" else case
        if layer.attrs.get("bounds") and (layer := convert_bounds(layer)) is None:
            return None
        response = self.query(layer, TARGET)
        return response.reshape(case.shape) if isinstance(response, np.ndarray) else response


@contextmanager
def open_oracle(target):
    """The `open_oracle` of a fuzzing `Suite`."""
    with Oracle() as oracle:
        yield oracle.query_kernel
