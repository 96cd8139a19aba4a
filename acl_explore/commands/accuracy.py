"""Find which layer makes a quantised model less accurate than its float original, and try fixes.

Without --reference, only the activations' error can be measured.
"""

import argparse
import sys

from acl_explore.commands._networks import add_network_options, load_network
from acl_explore.commands._options import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_network_options(parser)
    parser.add_argument("dataset", metavar="DATASET", help="an .npy, an .npz or an image directory")
    parser.add_argument("--reference", metavar="MODEL", help="the float original")
    parser.add_argument("--labels", metavar="FILE", help="each sample's class: .npy, or one a line")
    default = "default: litert-reference, or onnxruntime-x86 for an .onnx file"
    parser.add_argument("--runtime", "-r", help=default)
    description = "the number of samples for the experiments; default: %(default)s"
    parser.add_argument("--max-samples", metavar="N", type=int, default=32, help=description)
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--no-fixes", action="store_true", help="only rank the sources of error")
    group.add_argument("--save", metavar="FILE", help="write the model with the best fix")


def run(args: argparse.Namespace) -> int:
    from acl_explore.core.text_formatting import Lines, format_text_table
    from acl_explore.networks.accuracy.debugging import debug_accuracy

    options = {"labels": args.labels, "max_samples": args.max_samples}
    report = debug_accuracy(
        load_network(args), args.dataset, args.reference, args.runtime, **options
    )
    if args.json:
        print_json(report.to_json(includes_fixes=not args.no_fixes))
    elif args.no_fixes:
        table = format_text_table(report.iterate_rows(), report.header).split("\n")
        print(Lines([report.title(), *table, *report.describe_findings()]))
    else:
        print(report)
    if args.save:
        if not report.suggested_fixes:
            raise ValueError(f"no fix improves the model, so {args.save} was not written")
        fix = report.suggested_fixes[0]
        fix.network.save(args.save)
        print(Lines([f"Wrote {args.save}, with {fix.description}"]), file=sys.stderr)
    return 0
