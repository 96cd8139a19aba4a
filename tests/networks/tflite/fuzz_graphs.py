"""Compare random graphs of elementwise operators with the default interpreter, which fuses them.

python -m tests.networks.tflite.fuzz_graphs --graphs 2000 --seed 7 --targets xnnpack-arm64
"""

import argparse
import sys
from collections import Counter

import numpy as np

from acl_explore.networks.tflite.reader import FileGraph
from acl_explore.networks.tflite.writer import encode_model
from tests.networks.tflite.fuzz_files import compare_file
from tests.support.fuzzing import Outcome
from tests.support.oracle import litert
from tests.support.sampler import Sampler
from tests.support.synthetic_models import ModelBuilder

SHAPE = 1, 8, 8, 8
UNARY = "TANH", "TANH", "QUANTIZE", "QUANTIZE", "RELU", "HARD_SWISH", "RESHAPE", "MAX_POOL_2D"
UNARY += "LEAKY_RELU", "ABS"
BINARY = "MUL", "MUL", "MUL", "ADD", "SUB"


def _add_random_operator(model, sampler, activations):
    def add_output():
        return model.add_activation(SHAPE, sampler.draw_scale(0.03), sampler.draw_integer(90, 160))

    name = sampler.choose(*UNARY, *BINARY * 2, "CONV_2D", "DEQUANTIZE", "MAXIMUM", "MINIMUM")
    if name == "CONV_2D":
        return model.add_convolution(SHAPE[-1], activation=sampler.choose(0, 1))
    if name == "RESHAPE":
        return model.add_reshape(SHAPE)
    if name == "MAX_POOL_2D":
        return model.add_pool(name, (1, 1), (1, 1), SHAPE)
    if name == "DEQUANTIZE":
        model.add_operator(name, [], model.add_tensor("FLOAT32", SHAPE))
        return model.add_operator("QUANTIZE", [], add_output())
    if name == "LEAKY_RELU":
        return model.add_operator(name, [], add_output(), "LeakyReluOptions", Alpha=0.25)
    if name in ("MAXIMUM", "MINIMUM"):
        constant = model.add_constant(())
        model.replace_tensor(constant, scales=model.x.scales, offsets=model.x.offsets)
        return model.add_operator(name, [constant], model.add_same_type_tensor(SHAPE))
    if name == "ABS" and model.type == "UINT8":
        name = "TANH"
    if name in UNARY:
        return model.add_operator(name, [], add_output())
    constant = model.add_constant(sampler.choose((), (1,), SHAPE[-1:]))
    other = sampler.choose(model.current, model.current, sampler.choose(*activations), constant)
    options = {"FusedActivationFunction": sampler.choose(0, 0, 0, 1, 3)}
    return model.add_operator(name, [other], add_output(), f"{name.title()}Options", **options)


def generate_graph(rng):
    """Return the bytes of a file, and a description of its operators."""
    sampler = Sampler(rng)
    sampler.has_binary_scales, sampler.is_extreme = True, False
    model = ModelBuilder(SHAPE, sampler.choose("INT8", "UINT8"), seed=rng.integers(2**31))
    model.replace_tensor(0, scales=[sampler.draw_scale(0.03)])
    activations = [model.current]
    for _ in range(sampler.choose(2, 3, 4, 6, 14)):
        model.current = sampler.choose(*activations[-1:] * 6, sampler.choose(*activations))
        activations.append(_add_random_operator(model, sampler, activations))
    used = {index for operator in model.operators for index in operator.inputs}
    outputs = tuple(i for i in activations[1:] if i not in used or sampler.draw_flag(0.1))
    graph = FileGraph(tuple(model.tensors), tuple(model.operators), (0,), outputs)
    description = "; ".join(
        f"{op.outputs[0]} = {op.name}{op.inputs} {op.options.get('FusedActivationFunction', '')}"
        for op in graph.operators
    )
    return encode_model(graph), f"{description}; outputs {outputs}"


def compare_graphs(oracle, target, seed, graph_count):
    """Yield an `Outcome` and a message for each graph."""
    for index in range(graph_count):
        content, description = generate_graph(np.random.default_rng([seed, index]))
        outcome, message = compare_file(oracle, content, target)
        yield outcome, f"graph {index} on {target}: {message}: {description}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--targets", nargs="+", default=["xnnpack-x86"])
    options, counts = parser.parse_args(), Counter()
    with litert.Oracle() as oracle:
        for target in options.targets:
            for outcome, message in compare_graphs(oracle, target, options.seed, options.graphs):
                counts[str(outcome)] += 1
                if outcome is Outcome.MISMATCH:
                    print(message, flush=True)
    print(dict(counts))
    return Outcome.MISMATCH in counts


if __name__ == "__main__":
    sys.exit(main())
