"""Mutate .tflite files, and compare what happens to each with the real LiteRT.

    python -m tests.networks.tflite.fuzz_files --files 5000 --seed 7 --targets xnnpack-x86

A file must give the library's output, a rejection that the library shares, or NotModelled.
"""

import argparse
import sys
import time
import traceback
from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np

import acl_explore as ax
from acl_explore.networks.tflite import schema
from acl_explore.networks.tflite.operator_mapping import get_import_mappings
from acl_explore.networks.tflite.reader import decode_model
from acl_explore.networks.tflite.writer import encode_model
from tests.support.fuzzing import Outcome, generate_case, is_small_case
from tests.support.oracle import litert, remote
from tests.support.recorded import have_same_bits
from tests.support.suites.litert import SUITE
from tests.support.synthetic_models import MODEL_BUILDERS, generate_inputs

INTEGERS = 0, 1, 2, 3, 5, 8, 100, -1, -2, 127, 255, 2**15, 2**31 - 1, -(2**31)
SCALES = 0, -1, 1e-45, 1e-20, 1e20, 3e38, np.inf, np.nan, 1, 1 / 256
_ENUM_OPTIONS = "Padding", "FusedActivationFunction", "WeightsFormat", "QuantizedBiasType"


def corrupt_bytes(content, rng):
    """Overwrite a few words or bytes, and sometimes truncate the file."""
    corrupted = bytearray(content)
    for offset in rng.integers(0, len(content) // 4, rng.integers(1, 4)) * 4:
        word = np.int32(rng.choice(INTEGERS)).tobytes() if rng.random() < 0.7 else rng.bytes(1)
        corrupted[offset : offset + len(word)] = word
    return bytes(corrupted[: len(content) if rng.random() < 0.9 else rng.integers(len(content))])


def mutate_field(content, rng):
    """Return a well-formed file with one changed field, and a description of the change."""
    graph = decode_model(content)
    name, draw_change = (
        ("tensors", _draw_tensor_change)
        if rng.random() < 0.6
        else ("operators", _draw_operator_change)
    )
    records = list(getattr(graph, name))
    index = rng.integers(len(records))
    change = draw_change(records[index], rng, graph)
    records[index] = replace(records[index], **change)
    description = f"{graph.operators[-1].name}: {name}[{index}] has {change}"
    return encode_model(replace(graph, **{name: tuple(records)})), description


def _draw_tensor_change(tensor, rng, graph):
    count, is_small = int(rng.choice([0, 1, 1, 1, 2, 4])), np.prod(tensor.shape) <= 8
    changes = [
        {"type": str(rng.choice(list(schema.STORAGE)))},
        {"shape": tuple(rng.choice([1, 1, 2, 3, 4, 8], rng.integers(0, 7)).tolist())},
        {"shape": tuple(rng.permutation(tensor.shape or (1,)).tolist())},
        {"shape": (1, *tensor.shape)},
        {"scales": rng.choice(SCALES, count), "offsets": [0] * count},
        {"scales": np.multiply(tensor.scales, rng.choice([1.001, 2, 1000]))},
        {"scales": (), "offsets": ()},
        {"axis": int(rng.integers(-1, 5))},
        {"offsets": rng.choice(INTEGERS, len(tensor.offsets))},
        {"offsets": tensor.offsets[: rng.integers(2)]},
        {"data": rng.choice(INTEGERS[:9], tensor.shape) if is_small else None},
        {"is_variable": True},
    ]
    return changes[rng.integers(len(changes))]


def _draw_operator_change(operator, rng, graph):
    inputs, options = list(operator.inputs), dict(operator.options)
    inputs[rng.integers(len(inputs))] = int(rng.integers(-1, len(graph.tensors)))
    if options and isinstance(options[key := str(rng.choice(list(options)))], int):
        is_flag = isinstance(options[key], bool)
        values = (0, 1) if is_flag else range(7) if key in _ENUM_OPTIONS else INTEGERS
        options[key] = int(rng.choice(values))
    changes = [
        {"name": str(rng.choice(list(get_import_mappings())))},
        {"inputs": tuple(inputs)},
        {"inputs": operator.inputs[: rng.integers(3)]},
        {"inputs": (*operator.inputs, -1)},
        {"outputs": (int(rng.integers(len(graph.tensors))),)},
        {"table": None, "options": {}},
        {"version": int(rng.integers(0, 20))},
        *[{"options": options}] * 4,
    ]
    return changes[rng.integers(len(changes))]


@cache
def get_network_files():
    return [build_model() for build_model in MODEL_BUILDERS[3:]]


def generate_valid_file(rng):
    """Return a file with one operator, or sometimes with a network."""
    if rng.random() < 0.1:
        return get_network_files()[rng.integers(len(get_network_files()))]
    while True:
        case = generate_case(SUITE, str(rng.choice(list(SUITE.generators))), 0, rng.integers(2**31))
        if (
            case.op != "output_stage"
            and is_small_case(case, 20_000)
            and not case.validate("litert-x86")
        ):
            return ax.Network.from_case(case).to_tflite()


def run_file(content, target):
    """Return the inputs (None if unknown), and the run or an expected error."""
    inputs = None
    try:
        network = ax.Network.load(content)
        if not set(network.graph.inputs) <= network.tensors.keys():
            raise ax.NotModelled("an input's type is not supported")
        run = network.run(inputs := generate_inputs(network), target)
        assert [output.shape for output in run.outputs] == [
            network.graph.tensors[index].shape for index in network.outputs
        ]
    except (ax.FormatError, ax.Rejected, ax.NotModelled) as error:
        return inputs, error
    except ValueError as error:
        if "indices[" not in str(error):  # a random input may be an index out of range
            raise
        return inputs, error
    return inputs, run


def compare_file(oracle, content, target):
    """Return an `Outcome` and a message."""
    inputs, run = run_file(content, target)
    if isinstance(run, ax.NotModelled):
        return Outcome.NOT_MODELLED, str(run)
    try:
        tensors = oracle.run_model(content, inputs or [], target, preserve_all_tensors=False)
    except (remote.Raised, remote.Crashed) as error:
        if isinstance(run, Exception):
            return Outcome.REJECTED, ""
        return Outcome.MISMATCH, f"the model runs, but the library fails: {error}"
    if isinstance(run, Exception):
        return Outcome.MISMATCH, f"the library runs, but the model fails: {run}"
    if run.first_inexact_layer is not None:
        return Outcome.BOUNDED, ""
    if all(have_same_bits(run.arrays[index], array) for index, array in tensors.items()):
        return Outcome.EXACT, ""
    return Outcome.MISMATCH, "the outputs differ"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--targets", nargs="+", default=["litert-reference", "litert-x86", "xnnpack-x86"]
    )
    options, counts, max_seconds = parser.parse_args(), Counter(), 0.0
    with litert.Oracle() as oracle:
        for index in range(options.files):
            rng = np.random.default_rng([options.seed, index])
            valid_content, target = generate_valid_file(rng), str(rng.choice(options.targets))
            content, description = mutate_field(valid_content, rng)
            start = time.process_time()
            try:
                run_file(corrupt_bytes(valid_content, rng), target)
                outcome, message = compare_file(oracle, content, target)
            except Exception:
                outcome, message = Outcome.MISMATCH, traceback.format_exc(-2)
            max_seconds = max(max_seconds, time.process_time() - start)
            counts[str(outcome)] += 1
            if outcome is Outcome.MISMATCH:
                print(f"file {index} on {target}, {description}: {message}", flush=True)
    print(dict(counts), f"maximum CPU time {max_seconds:.2f} s")
    return Outcome.MISMATCH in counts


if __name__ == "__main__":
    sys.exit(main())
