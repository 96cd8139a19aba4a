"""Runs a case or a model file on the real LiteRT. arm-python.sh installs the arm64 build.

with Oracle() as oracle:
    oracle.query(case, "xnnpack-arm64:cortex-a53")
    oracle.run_model(content, [x], "litert-x86")
"""

from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec

import numpy as np
import pytest

import acl_explore as ax
from acl_explore.core.runtime import all_targets, find_runtime
from acl_explore.core.targets import Target
from acl_explore.operators.matrices import get_stage_multiplier
from tests.support.fuzzing import CheckedOutput, Crash
from tests.support.oracle import remote
from tests.support.oracle.litert_interpreter import invoke_model

KERNELS = {  # by library
    "litert-reference": "reference",
    "litert-x86": "optimised",
    "litert-arm64": "optimised",
    "xnnpack-x86": "xnnpack",
    "xnnpack-arm64": "xnnpack",
}
TARGETS = [name for name in all_targets() if Target.parse(name).library in KERNELS]


def get_platform(target):
    """Return the architecture and the CPU (None: the host's) that run the real `target`."""
    architecture, cpu = remote.split_target(target)
    is_host = architecture == "x86" and cpu == find_runtime("litert-x86").target.cpu
    return architecture, None if is_host and remote.HOST == "x86" else cpu


def is_available(target):
    """Return whether this machine can run the real `target`."""
    architecture, cpu = get_platform(target)
    is_installed = architecture != remote.HOST or find_spec("ai_edge_litert")
    return bool(is_installed) and remote.is_available(architecture, cpu)


def skip_unless_available(target):
    """Skip the current test if this machine cannot run the real `target`."""
    if not is_available(target):
        is_optional = target.endswith("cascadelake")  # qemu does not emulate AVX-512
        pytest.skip(f"{'optional: ' * is_optional}this machine cannot run the real {target}")


def _unpack_int4(array):
    return array.astype(np.int8) if array.dtype.name == "int4" else array


class Oracle:
    """Starts one process for each CPU.

    `delegated_outputs` holds the indices of the tensors that the delegate's partitions wrote in
    the last run, and `is_delegated` whether the output of the last query is among them.
    """

    def __init__(self):
        self.processes, self.delegated_outputs, self.is_delegated = {}, set(), False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            process.close()

    def run_model(self, content, inputs, target, preserve_all_tensors=True, thread_count=1):
        """Return the computed tensors by index. Raises `remote.Raised` or `remote.Crashed`."""
        platform = get_platform(target)
        process = self.processes.setdefault(platform, remote.Remote(*platform))
        arrays = {str(position): _unpack_int4(np.asarray(x)) for position, x in enumerate(inputs)}
        results = process.call(
            invoke_model,
            {"model": np.frombuffer(content, np.uint8), **arrays},
            kernels=KERNELS[Target.parse(target).library],
            preserve_all_tensors=preserve_all_tensors,
            thread_count=thread_count,
        )
        self.delegated_outputs = set(results.pop("delegated").tolist())
        return {int(index): array for index, array in results.items()}

    def query(self, case, target, thread_count=1):
        """Return the output of `case`, the reason why it is rejected (a str), or a `Crash`."""
        if case.op == "output_stage":
            return self._query_output_stage(case, target)
        try:
            network = ax.Network.from_case(case)
            (node,) = network.graph.nodes
            inputs = [case.arrays[name] for name in node.sources]
            tensors = self.run_model(network.to_tflite(), inputs, target, False, thread_count)
        except (ValueError, remote.Raised) as error:
            return f"{type(error).__name__}: {error}"[:160]
        except remote.Crashed as error:
            return Crash(str(error))
        ((index, output),) = tensors.items()
        self.is_delegated = index in self.delegated_outputs
        if output.dtype != case.output.dtype.storage or output.shape != case.shape:
            return f"the output is {output.dtype} of shape {output.shape}"
        return output

    def _query_output_stage(self, case, target):
        """Run each channel as a convolution of zeros, whose biases are its accumulators."""
        dtype, columns = case.output.dtype, []
        sums = (case.arrays["x"] + case.arrays.get("bias", 0)).reshape(-1, case.shape[-1])
        factors = np.broadcast_to(get_stage_multiplier(case), case.shape[-1])
        x = ax.Tensor(np.full((1, 2, 1, 2), 0 if dtype.low else 1), dtype(1, 0 if dtype.low else 1))
        for biases, factor in zip(sums.T, factors, strict=True):
            weights_dtype = ax.QASYMM8_SIGNED if dtype.low else dtype
            weights = ax.Tensor(np.ones((len(biases), 1, 1, 2)), weights_dtype(factor))
            layer = ax.conv2d(x, weights, biases.copy(), dtype(1, case.output.offset))
            if not isinstance(output := self.query(layer, target), np.ndarray):
                return output
            columns.append(output[0, 0, 0].clip(*case.attrs["bounds"] or (None, None)))
        return np.stack(columns, -1).reshape(case.shape)

    def query_with_partition_check(self, case, target):
        """Return `query`'s response. A kernel's name must start with "xnn" if it is delegated."""
        output = self.query(case, target)
        if not isinstance(output, np.ndarray):
            return output
        is_delegated = self.is_delegated
        message = f"the delegate {'takes' if is_delegated else 'does not take'} this node"
        return CheckedOutput(
            output,
            lambda recipe: message if recipe.kernel.startswith("xnn") != is_delegated else None,
        )


@contextmanager
def open_oracle(target):
    """The `open_oracle` of a fuzzing `Suite`, for any operator that can be exported."""
    with Oracle() as oracle:
        yield partial(oracle.query_with_partition_check, target=target)
