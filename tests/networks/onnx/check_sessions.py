"""Compare random quantised CNNs with the real ONNX Runtime: the outputs, and which nodes fuse.

    python -m tests.networks.onnx.check_sessions [--targets ...] [--networks N] [--seed N]

Each network is quantised in eight ways. The exit status is 1 if any mismatches.
"""

import argparse
import itertools
import re
import sys
from collections import Counter
from functools import cache

import numpy as np
import onnx

import acl_explore as ax
from tests.support.onnx_networks import build_random_cnn, quantize_model
from tests.support.oracle.onnx_session import optimize_model
from tests.support.oracle.remote import Raised, Remote, split_target
from tests.support.recorded import have_same_bits
from tests.support.suites.onnxruntime import SUITE, run_remotely

SCHEMES = list(itertools.product(("QDQ", "QOperator"), ("uint8", "int8"), (False, True)))
FUSED_OPS = (
    "Conv", "MatMul", "Add", "Mul", "Concat", "AveragePool", "GlobalAveragePool", "Sigmoid",
    "Softmax", "LeakyRelu",
)  # fmt: skip


@cache
def generate_model(seed, form, dtype, per_channel):
    """Return a quantised CNN's bytes, and its inputs by name."""
    rng = np.random.default_rng(seed)
    x = rng.normal(0, 1, (1 + seed % 2, 3, 24, 24)).astype(np.float32)
    model = quantize_model(build_random_cnn(seed), [{"image": x}], form, dtype, per_channel)
    return model, {"image": np.float32(x + rng.normal(0, 0.2, x.shape))}


def describe_mismatch(python, target, model, feeds):
    """Return how the model differs from a session in the process `python`, or None."""
    expected_outputs = run_remotely(python, model, feeds)
    run = ax.Network.load(model).run(feeds, target)
    for output, expected in zip(run.outputs, expected_outputs, strict=True):
        if not have_same_bits(output.data, expected):
            return f"{np.sum(output.data != expected)} of {expected.size} outputs differ"
    optimized = python.call(optimize_model, {"model": np.frombuffer(model, np.uint8)})["model"]
    before, after = (
        Counter(node.op_type for node in onnx.load_from_string(bytes(content)).graph.node)
        for content in (model, optimized)
    )
    notes = " ".join(note for node in run.plan.graph.nodes for note in node.notes)
    reported = Counter(re.findall(r"fused into (\w+)", notes))
    for kernel in "QGemm", *(f"QLinear{op}" for op in FUSED_OPS):
        if reported[kernel] != (expected := after[kernel] - before[kernel]):
            return f"{reported[kernel]} groups are fused into {kernel}; expected {expected}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--targets", nargs="+", default=[*filter(SUITE.is_available, SUITE.targets)]
    )
    parser.add_argument("--networks", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    pythons = {target: Remote(*split_target(target)) for target in options.targets}
    counts = Counter()
    for seed in range(options.seed, options.seed + options.networks):
        for scheme in SCHEMES:
            model, feeds = generate_model(seed, *scheme)
            for target, python in pythons.items():
                try:
                    message = describe_mismatch(python, target, model, feeds)
                except Raised as error:
                    counts[target, f"rejected by the library: {str(error)[-80:]}"] += 1
                    continue
                counts[target, "MISMATCH" if message else "exact"] += 1
                if message:
                    print(target, seed, *scheme, message, flush=True)
    for python in pythons.values():
        python.close()
    for (target, outcome), count in sorted(counts.items()):
        print(target, count, outcome)
    return int(any(outcome == "MISMATCH" for _, outcome in counts))


if __name__ == "__main__":
    sys.exit(main())
