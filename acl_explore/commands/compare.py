"""Show where two runtimes differ on a model, layer by layer.

"Caused" is the difference when both are given the same input; "inherited" comes from earlier
layers. The exit code is 0 if every layer agrees, 1 if any differs, and 3 if the compared layers
agree but an opaque layer left some out.
"""

import argparse
from pathlib import Path

from acl_explore.commands._networks import (
    add_network_options,
    add_supply_option,
    load_network,
    read_array,
    read_supplied,
)
from acl_explore.commands._options import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_network_options(parser)
    description = "a photo, a sample's name or an .npy array; one for each of the model's inputs"
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help=description)
    parser.add_argument("--runtimes", metavar=("A", "B"), nargs=2, required=True)
    add_supply_option(parser)


def run(args: argparse.Namespace) -> int:
    network = load_network(args)
    if len(args.inputs) != len(network.input_names):
        raise ValueError(
            f"got {len(args.inputs)} inputs; the model has {len(network.input_names)}: "
            f"{network.input_names}"
        )
    inputs = [read_array(x) if _is_array(x) else network.preprocess(x) for x in args.inputs]
    comparison = network.compare(inputs, *args.runtimes, supplied=read_supplied(args))
    runs = comparison.first, comparison.second
    left_out = runs[0].left_out | runs[1].left_out
    if args.json:
        layers = [
            {"layer": index, "op": layer.op, "name": layer.name, "tensor": layer.output}
            | {part: value._asdict() for part, value in comparison.layers[index]._asdict().items()}
            for index, layer in enumerate(comparison.network.layers)
        ]
        print_json(
            {
                "model": network.name,
                "runtimes": [each.runtime.name for each in runs],
                "agree": not (comparison.causes or left_out),
                "first_inexact_layers": [each.first_inexact_layer for each in runs],
                "causes": comparison.causes,
                "not_compared": comparison.not_compared,
                "left_out": left_out,
                "layers": layers,
                "notes": [*runs[0].notes(), *runs[1].notes()],
            }
        )
    else:
        print(comparison)
        if not _is_array(args.inputs[0]):
            print(f"Preprocessing: {network.preprocessing}.")
    return 1 if comparison.causes else 3 if left_out else 0


def _is_array(path: str) -> bool:
    return Path(path).suffix.lower() == ".npy"
