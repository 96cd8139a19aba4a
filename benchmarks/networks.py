"""MobileNet v2 with every layer's output kept, against LiteRT's three kernel sets.

The published models are read from $ACL_EXPLORE_MODELS, and omitted if they are not there.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import acl_explore as ax
from benchmarks.limits import create_limit_runners
from benchmarks.timing import Measurement, compare_with_peers

MODELS = {
    "uint8": "mobilenet_v2_1.0_224_quant.tflite",
    "int8": "tf2_mobilenet_v2_1.0_224_ptq.tflite",
}
# Each set of kernels, the runtime that models it, and the target.
KERNELS = [
    ("LiteRT reference", OpResolverType.BUILTIN_REF, "litert-reference", 25),
    ("LiteRT optimised", OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, "litert-x86", 3),
    ("XNNPACK", OpResolverType.AUTO, "xnnpack-x86", 2),
    ("XNNPACK", OpResolverType.AUTO, "acl-neon", 2),
]


def create_litert_runner(
    path: Path, kernels: OpResolverType, x: np.ndarray
) -> Callable[[], object]:
    """LiteRT keeps only the final output, which is its fastest mode."""
    interpreter = Interpreter(str(path), num_threads=1, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    return interpreter.invoke


def run_benchmarks() -> Iterator[Measurement]:
    for types, file in MODELS.items():
        if not (path := Path(os.environ.get("ACL_EXPLORE_MODELS", ""), file)).exists():
            continue
        network = ax.Network.load(path)
        x = np.asarray(network.preprocess("cat"))
        for kernel_name, kernels, runtime, target in KERNELS:
            candidate, peers = (
                partial(network.run, x, runtime),
                {kernel_name: create_litert_runner(path, kernels, x)},
            )
            name = f"MobileNet v2 {types} as {runtime}"
            cases = [case for each in candidate().plan.executors for case in each.cases]
            limits = create_limit_runners(cases, runtime)
            yield compare_with_peers(name, candidate, peers, target, 3, limits)
