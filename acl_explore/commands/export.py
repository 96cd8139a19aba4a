"""Write a case's inputs, parameters and expected output as a C99 header."""

import argparse
from pathlib import Path

import acl_explore as ax
from acl_explore.commands._options import add_case_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_case_options(parser, has_json=False)
    group = parser.add_mutually_exclusive_group()
    group.add_argument("header", metavar="HEADER", nargs="?", help="default: CASE with suffix .h")
    group.add_argument("--output", "-o", help="the same as HEADER")
    parser.add_argument("--name", help="the prefix of the C names; default: the header's file name")


def run(args: argparse.Namespace) -> int:
    path = args.header or args.output or Path(args.case).with_suffix(".h")
    ax.Case.load(args.case).export_c_header(path, args.runtime, name=args.name)
    print(f"Wrote {path}")
    return 0
