"""List a model's inputs, outputs, operators and types, and each runtime's coverage of its layers.

With --runtime, also give the reason for each layer that is rewritten, rejected or not modelled.
"""

import argparse

from acl_explore.commands._networks import add_model_arguments, load_model
from acl_explore.commands._options import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--runtime", "-r", help="default: every runtime")


def run(args: argparse.Namespace) -> int:
    from acl_explore.core.runtime import all_runtimes
    from acl_explore.networks.coverage import ModelInfo

    info = ModelInfo(load_model(args.model), [args.runtime] if args.runtime else all_runtimes())
    if args.json:
        print_json(info.to_json())
    else:
        title, _, coverage = repr(info).partition("\n")
        print(title, info.format_contents(), coverage, sep="\n\n")
    return 0
