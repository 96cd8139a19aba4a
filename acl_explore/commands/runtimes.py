"""List the targets, or print how each one rounds each operator.

With --rules, the table is read from the recipes of each operator's example, as Markdown.
"""

import argparse

import acl_explore as ax


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rules", action="store_true", help="runtime × operator × rounding rule")


def run(args: argparse.Namespace) -> int:
    from acl_explore.commands._rule_table import format_rule_table

    print(format_rule_table() if args.rules else "\n\n".join(map(repr, ax.all_targets().values())))
    return 0
