"""Follow one output element through every step."""

import argparse
import re

import acl_explore as ax
from acl_explore.commands._options import add_case_options, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_case_options(parser)
    parser.add_argument(
        "index",
        metavar="INDEX",
        nargs="+",
        help="the element in NumPy's order, as 0,3,17; one number is a flat index",
    )


def run(args: argparse.Namespace) -> int:
    components = re.findall(r"[^\s,()\[\]]+", " ".join(args.index))
    if not components or not all(re.fullmatch(r"-?[0-9]+", component) for component in components):
        raise ValueError(f"the index must be integers, as in 0,3,17, not {' '.join(args.index)!r}")
    index = [int(component) for component in components]
    trace = ax.Case.load(args.case).trace(index if len(index) > 1 else index[0], args.runtime)
    if not args.json:
        print(trace)
        return 0
    steps = [
        {
            "name": step.name,
            "formula": step.formula,
            "value": step.value,
            "dtype": step.value.dtype.name,
            "details": {detail.name: detail.value for detail in step.details},
        }
        for step in trace
    ]
    location = {"runtime": trace.runtime, "kernel": trace.recipe.kernel, "index": trace.element}
    print_json({**location, "steps": steps, "exact": trace.exact, "notes": list(trace.notes())})
    return 0
