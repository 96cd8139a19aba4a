"""Run a case on every target, and group the targets by identical output.

The baseline is --runtime, or else the first of --targets. Exits with 1 if the outputs differ.
"""

import argparse

import acl_explore as ax
from acl_explore.commands._options import add_case_options, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_case_options(parser)
    parser.add_argument("--targets", nargs="+", metavar="TARGET", help="default: every target")


def run(args: argparse.Namespace) -> int:
    baseline = args.runtime or (args.targets[0] if args.targets else None)
    comparison = ax.compare_runtimes(ax.Case.load(args.case), baseline, targets=args.targets)
    if args.json:
        print_json(comparison.to_json())
    else:
        print(comparison)
    if not comparison.groups:
        raise ValueError("no target gives an output for this case")
    return int(len(comparison.groups) > 1)
